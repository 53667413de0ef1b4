import contextlib
import json
import queue
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websockets.sync.client import connect

from hub.engine.records import EventBatch
from hub.ingest.dialects.ag_ui.dialect import read_events
from hub.ingest.dialects.ag_ui.events import Translator
from hub.ingest.dialects.ag_ui.run import OpenRun, Stream
from hub.ingest.dialects.base import decode_state, encode_state
from hub.testing import Hub
from hub.wire.base import InvalidInputError
from tests.engine.bench import SECOND, Bench
from tests.ingest.dialects.runtimes import (
    RECORDINGS,
    any_json,
    live,
    model_calls,
    parse,
    post,
    refusals_of,
    runs,
    tools,
)


@pytest.fixture(scope="module")
def hub():
    with Hub("--slow-default", "300ms", "--slow-min-samples", "200") as started:
        yield started


@pytest.fixture
def source(request):
    return request.node.name.replace(" ", "-")


def recording(name):
    return (RECORDINGS / "ag-ui" / name).read_bytes()


def event(kind, **fields):
    return {"type": kind, **fields}


def started(run="r1", thread="t1", **fields):
    return event("RUN_STARTED", runId=run, threadId=thread, **fields)


def finished(run="r1", **fields):
    return event("RUN_FINISHED", runId=run, **fields)


def call(call_id, name, **fields):
    return [
        event("TOOL_CALL_START", toolCallId=call_id, toolCallName=name, **fields),
        event("TOOL_CALL_END", toolCallId=call_id, **fields),
    ]


def send(hub, source, *events, **params):
    response = post(hub, "/api/ag-ui", json.dumps(events), source=source, **params)
    assert response.json() == {"accepted": len(events), "rejected": []}


def as_one_body(hub, source, body):
    answer = post(hub, "/api/ag-ui", body, source=source).json()
    assert answer == {"accepted": body.count(b"\n"), "rejected": []}


def a_request_an_event(hub, source, body):
    for line in body.splitlines():
        send(hub, source, json.loads(line))


def a_frame_an_event(hub, source, body):
    with connect(f"{hub.ws_url}/ws/ag-ui?source={source}") as socket:
        assert json.loads(socket.recv())["type"] == "hello"
        for line in body.splitlines():
            socket.send(line.decode())
        # Frames are read in order, so this refusal comes once the rest is queued for the log.
        socket.send("not JSON")
        assert "invalid JSON" in json.loads(socket.recv())["reason"]
    # This joins the same queue, and is answered only once it has been applied.
    assert hub.send([], "fence") == {"accepted": 0, "rejected": []}


@pytest.fixture(params=[as_one_body, a_request_an_event, a_frame_an_event])
def replay(request, hub, source):
    def replay(name):
        request.param(hub, source, recording(f"{name}.jsonl"))
        (run,) = runs(hub, source=source)
        return run

    return replay


def test_parallel_tools(replay):
    run = replay("parallel-tools")
    assert (run["status"], run["sessionId"]) == ("completed", "thread-1")
    assert tools(run) == [("get_weather", "ok"), ("get_tides", "ok")]
    weather, tides, answer = run["calls"]
    assert (weather["args"], weather["result"]) == ({"city": "Northville"}, "sunny")
    assert tides["durationMs"] == 1009
    assert answer["content"] == "It is sunny."


@pytest.mark.parametrize("name", ["testmodel", "tool-retry"])
def test_completed_recordings(replay, name):
    run = replay(name)
    assert (run["status"], run["llmCalls"], run["toolCalls"]) == ("completed", 1, 1)


@pytest.mark.parametrize(
    ("name", "error"), [("tool-error", "station offline"), ("model-error", "model stream broke")]
)
def test_failed_recordings(replay, name, error):
    run = replay(name)
    assert (run["status"], run["error"]) == ("failed", error)


def test_approval_waits(replay, hub, source):
    assert replay("approval")["status"] == "waiting"
    (run,) = live(hub, source=source)
    assert [(tool["toolName"], tool["state"]) for tool in run["tools"]] == [
        ("book_trip", "waiting")
    ]


def test_a_hanging_tool_alerts_and_a_waiting_one_does_not(hub):
    as_one_body(hub, "waits", recording("approval.jsonl"))
    send(hub, "hangs", started(), *call("c1", "stuck"))
    hub.wait_for(lambda: hub.get("/api/alerts", kind="tool_slow", agent="hangs")["alerts"])
    assert hub.get("/api/alerts", kind="tool_slow", agent="waits")["alerts"] == []


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
def test_server_sent_events(hub, source, line_end):
    body = b": keep-alive\n\nevent: message\n" + recording("parallel-tools.sse") + b"data: [DONE]\n"
    answer = post(hub, "/api/ag-ui", body.replace(b"\n", line_end), source=source).json()
    assert answer == {"accepted": 19, "rejected": []}
    (run,) = runs(hub, source=source)
    assert (run["status"], run["output"]) == ("completed", "It is sunny.")


def test_a_piped_stream_shows_before_it_ends(hub, source):
    body, chunks = recording("parallel-tools.sse"), queue.Queue()
    middle = body.index(b"TOOL_CALL_RESULT")
    with ThreadPoolExecutor() as pool:
        sending = pool.submit(post, hub, "/api/ag-ui", iter(chunks.get, None), source=source)
        try:
            chunks.put(body[:middle])
            hub.wait_for(lambda: [r for r in live(hub, source=source) if len(r["toolNames"]) == 2])
            chunks.put(body[middle:] + b"data: {broken")
        finally:
            chunks.put(None)
        answer = sending.result().json()
    assert (answer["accepted"], [refusal["index"] for refusal in answer["rejected"]]) == (19, [19])
    assert [run["status"] for run in runs(hub, source=source)] == ["completed"]


@pytest.mark.parametrize("first", [as_one_body, a_frame_an_event])
@pytest.mark.parametrize("second", [as_one_body, a_frame_an_event])
def test_the_threads_next_run_resumes_an_interrupt(hub, source, first, second):
    first(hub, source, recording("approval.jsonl"))
    result = event("TOOL_CALL_RESULT", toolCallId="call_0", content="booked")
    resumed = [started("r2", "thread-1"), *call("call_0", "book_trip"), result, finished("r2")]
    second(hub, source, b"".join(json.dumps(item).encode() + b"\n" for item in resumed))
    (run,) = runs(hub, source=source)
    assert (run["status"], tools(run)) == ("completed", [("book_trip", "ok")])


def test_a_stream_and_an_interrupt_outlive_a_restart():
    with Hub() as hub:
        as_one_body(hub, "paused", recording("approval.jsonl"))
        send(hub, "split", started(), *call("c1", "search"))
        hub.kill()
        hub.start()
        send(hub, "split", event("TOOL_CALL_RESULT", toolCallId="c1"), finished())
        result = event("TOOL_CALL_RESULT", toolCallId="call_0")
        send(hub, "paused", started("r2", "thread-1"), result, finished("r2"))
        assert [tools(run) for run in runs(hub)] == [[("book_trip", "ok")], [("search", "ok")]]


def test_named_streams_of_one_source_stay_apart(hub, source):
    for name in "ab":
        send(hub, source, started(name, name), stream=name, agent="guide")
    for name in "ab":
        send(hub, source, *call("c1", f"tool_{name}"), stream=name)
    found = {run["runId"]: (run["agent"], run["toolNames"]) for run in live(hub, source=source)}
    assert found == {"a": ("guide", ["tool_a"]), "b": ("guide", ["tool_b"])}


def test_a_whole_run_leaves_an_unfinished_stream_alone(hub, source):
    send(hub, source, started("slow", "t1"))
    send(hub, source, started("quick", "t2"), finished("quick"))
    send(hub, source, *call("c1", "search"))
    assert [(r["runId"], r["toolNames"]) for r in live(hub, source=source)] == [
        ("slow", ["search"])
    ]


def test_chunks_and_reasoning(hub, source):
    send(
        hub,
        source,
        started(input={"messages": [{"role": "user", "content": [{"text": "Tides?"}]}]}),
        event("REASONING_MESSAGE_CHUNK", messageId="m0", delta="Hmm."),
        event("TEXT_MESSAGE_CHUNK", messageId="m1", delta="Let me \ud83c"),
        event("TEXT_MESSAGE_CHUNK", delta="\udf0a look"),
        event("TOOL_CALL_CHUNK", toolCallId="c1", toolCallName="search", delta='{"q": {}'),
        event("TOOL_CALL_CHUNK", delta="}"),
    )
    (run,) = runs(hub, source=source)
    answer, search = run["calls"]
    assert (answer["thinking"], answer["content"]) == ("Hmm.", "Let me 🌊 look")
    assert (run["prompt"], answer["outcome"]) == ("Tides?", "ok")
    assert (search["args"], search["outcome"]) == ({"q": {}}, None)


def test_usage_and_cancellation(hub, source):
    usage = [{"model": "m", "inputTokens": 9, "outputTokens": 2, "cachedInputTokens": 4}] * 2
    send(hub, source, started(), finished(usage=usage, outcome={"type": "cancelled"}))
    (run,) = runs(hub, source=source)
    assert run["status"] == "cancelled"
    assert [run["usage"][part] for part in ("input", "output", "cacheRead")] == [18, 4, 8]


def test_subagents_and_spawned_runs_are_children(hub, source):
    send(
        hub,
        source,
        started(),
        *call("c1", "delegate"),
        event("SUBAGENT_STARTED", subagentRunId="s1", name="scout", parentToolCallId="c1"),
        event("SUBAGENT_STARTED", subagentRunId="s2", name="critic"),
        event("TEXT_MESSAGE_CHUNK", subagentRunId="s1", messageId="m", delta="Found it"),
        event("SUBAGENT_FINISHED", subagentRunId="s1"),
        event("SUBAGENT_ERROR", subagentRunId="s2", message="no budget"),
        started("r2", parentRunId="r1"),
        finished("r2"),
        event("TOOL_CALL_RESULT", toolCallId="c1"),
        finished(),
    )
    parent, scout, critic, spawned = runs(hub, source=source)
    assert (parent["status"], tools(parent)) == ("completed", [("delegate", "ok")])
    assert {run["parentId"] for run in (scout, critic, spawned)} == {parent["id"]}
    assert (scout["agent"], scout["parentToolCallId"]) == ("scout", "c1")
    assert [answer["content"] for answer in model_calls(scout)] == ["Found it"]
    assert (critic["status"], critic["error"]) == ("failed", "no budget")


def test_a_suspended_subagent_waits_and_resumes(hub, source):
    inner = {"subagentRunId": "s1"}
    interrupt = {"type": "interrupt", "interrupts": [{"id": "i", "toolCallId": "c1", **inner}]}
    send(
        hub,
        source,
        started(),
        event("SUBAGENT_STARTED", name="scout", **inner),
        *call("c1", "pay", **inner),
        event("SUBAGENT_FINISHED", outcome={"type": "suspended"}, **inner),
        finished(outcome=interrupt),
    )
    assert [run["status"] for run in runs(hub, source=source)] == ["waiting", "waiting"]
    send(hub, source, started("r2"), event("SUBAGENT_STARTED", name="scout", **inner))
    assert [run["status"] for run in runs(hub, source=source)] == ["running", "running"]
    send(hub, source, event("TOOL_CALL_RESULT", toolCallId="c1", **inner), finished("r2"))
    parent, scout = runs(hub, source=source)
    assert (parent["status"], scout["status"]) == ("completed", "completed")
    assert tools(scout) == [("pay", "ok")]


def test_a_stream_that_starts_with_an_error_is_a_failed_run(hub, source):
    for message in ("no such agent", "no key"):
        send(hub, source, event("RUN_ERROR", message=message))
    failures = [(run["status"], run["error"]) for run in runs(hub, source=source)]
    assert failures == [("failed", "no such agent"), ("failed", "no key")]
    alerts = [a["kind"] for a in hub.get("/api/alerts")["alerts"] if a["source"] == source]
    assert set(alerts) == {"run_failed"}


SPEAKS = event("TEXT_MESSAGE_CONTENT", messageId="m", delta="Let me see")
THINKS = event("REASONING_MESSAGE_CONTENT", messageId="t", delta="Hm")
DRAFTS = event("TOOL_CALL_START", toolCallId="c", toolCallName="write")


@pytest.mark.parametrize("opening", [SPEAKS, THINKS], ids=["text", "reasoning"])
@pytest.mark.parametrize(
    ("going_on", "stalls"),
    [
        (event("TOOL_CALL_ARGS", toolCallId="c", delta="x"), False),
        (event("TOOL_CALL_CHUNK", toolCallId="c", toolCallName="write", delta="x"), False),
        (event("TOOL_CALL_END", toolCallId="c"), False),
        (event("REASONING_MESSAGE_CONTENT", messageId="t", delta=""), False),
        (event("REASONING_ENCRYPTED_VALUE", encryptedValue="x"), False),
        (event("STATE_DELTA", delta=[]), True),
    ],
    ids=lambda value: value["type"] if isinstance(value, dict) else "",
)
def test_a_model_stalls_only_while_nothing_of_its_work_comes(opening, going_on, stalls):
    bench, translator = Bench(), Translator([], {})
    for value in [started(), opening, DRAFTS, *[going_on] * 3]:
        bench.apply(EventBatch("w1", parse([value], translator.translate).events, True))
        bench.advance(25 * SECOND)
    assert ("llm_stalled" in [alert.kind for alert in bench.announced]) is stalls


@pytest.mark.parametrize(
    ("answer", "denied"),
    [
        ({"status": "resolved", "payload": {"approved": True}}, False),
        ({"status": "resolved", "payload": {"approved": False}}, True),
        ({"status": "cancelled"}, True),
    ],
)
def test_an_approval_shows_its_arguments_and_a_refusal_is_a_denial(hub, source, answer, denied):
    arguments = event("TOOL_CALL_ARGS", toolCallId="c", delta='{"path": "a.txt"}')
    asks = {"type": "interrupt", "interrupts": [{"id": "i", "toolCallId": "c"}]}
    send(hub, source, started(thread=source), DRAFTS, arguments, finished(outcome=asks))
    ((tool,),) = [run["tools"] for run in live(hub, source=source)]
    assert (tool["state"], tool["args"]) == ("waiting", {"path": "a.txt"})
    resumed = started("r2", source, input={"resume": [{"interruptId": "i", **answer}]})
    send(hub, source, resumed, event("TOOL_CALL_RESULT", toolCallId="c"), finished("r2"))
    ((done,),) = [run["calls"] for run in runs(hub, source=source)]
    assert (done["outcome"], bool(done.get("denied"))) == ("error" if denied else "ok", denied)


# As ag-ui-langgraph 0.0.47 sends them, around a call that LangChain holds for approval.
HELD = json.dumps({"action_requests": [{"name": "book", "description": "Approve book?"}]})
WANTED = {"role": "assistant", "toolCalls": [{"id": "c"}]}
UNNAMED_INTERRUPT = {"type": "interrupt", "interrupts": [{"reason": "langgraph:interrupt"}]}


def interrupted(thread, value=HELD, **ending):
    asks = event("CUSTOM", name="on_interrupt", value=value)
    return [started(thread=thread), *call("c", "book"), asks, finished(**ending)]


def snapshot(*messages):
    return event("MESSAGES_SNAPSHOT", messages=messages)


@pytest.mark.parametrize("ending", [{}, {"outcome": UNNAMED_INTERRUPT}], ids=["plain", "outcome"])
@pytest.mark.parametrize(
    ("value", "reason"), [(HELD, "Approve book?"), ("Port?", "Port?")], ids=["approval", "question"]
)
def test_langgraphs_interrupt_event_makes_the_run_wait(hub, source, value, reason, ending):
    send(hub, source, *interrupted(source, value, **ending))
    assert [(r["status"], r["waitReason"]) for r in live(hub, source=source)] == [
        ("waiting", reason)
    ]
    result = event("TOOL_CALL_RESULT", toolCallId="c")
    send(hub, source, started("r2", source), *call("c", "book"), result, finished("r2"))
    (run,) = runs(hub, source=source)
    assert (run["status"], tools(run)) == ("completed", [("book", "ok")])


@pytest.mark.parametrize("error", ["error", None])
def test_a_resumed_call_takes_its_result_from_a_snapshot(hub, source, error):
    earlier = {"role": "tool", "toolCallId": "c", "content": "of an earlier turn"}
    send(hub, source, *interrupted(source))
    send(hub, source, started("r2", source), snapshot(WANTED, earlier, WANTED))
    assert [run["toolNames"] for run in live(hub, source=source)] == [["book"]]
    answer = {**earlier, "content": "Not today", "error": error}
    send(hub, source, snapshot(WANTED, earlier, WANTED, answer), finished("r2"))
    ((done,),) = [run["calls"] for run in runs(hub, source=source)]
    assert (done["result"], bool(done.get("denied"))) == ("Not today", bool(error))


@pytest.mark.parametrize(
    ("then", "hangs"),
    [([], True), (call("c", "book"), True), ([SPEAKS], False), ([THINKS], False)],
    ids=["silence", "announced again", "text", "reasoning"],
)
def test_a_resumed_call_hangs_only_until_the_model_goes_on(then, hangs):
    bench, translator = Bench(), Translator([], {})
    values = [*interrupted("t1"), started("r2"), *then]
    bench.apply(EventBatch("w1", parse(values, translator.translate).events, True))
    bench.advance(10 * 60 * SECOND)
    assert ("tool_slow" in [alert.kind for alert in bench.announced]) is hangs


def test_the_wait_for_a_langgraph_approval_is_not_the_calls_time():
    bench, translator = Bench(), Translator([], {})
    for values, seconds in ((interrupted("t1"), 600), ([started("r2"), *call("c", "book")], 1)):
        bench.apply(EventBatch("w1", parse(values, translator.translate).events, True))
        bench.advance(seconds * SECOND)
    assert "tool_slow" not in [alert.kind for alert in bench.announced]
    bench.advance(600 * SECOND)
    assert "tool_slow" in [alert.kind for alert in bench.announced]


def test_usage_with_no_counts_is_unknown(hub, source):
    body = json.dumps([started(), finished(usage=[{"model": "gpt-4o"}])])
    assert "no usage" in post(hub, "/api/ag-ui", body, source=source).json()["notices"][0]
    (run,) = runs(hub, source=source)
    assert (run["calls"][0]["usage"], run["costUsd"], run["callsWithoutUsage"]) == (None, None, 1)


def test_a_bad_event_costs_only_itself(hub, source):
    lines = [
        event("TEXT_MESSAGE_CONTENT", messageId="m", delta="too early"),
        started(),
        event("STATE_DELTA", delta=[]),
        {"type": "tool_start"},
        *call("c" * 2000, "too_long"),
        event("TOOL_CALL_START", toolCallId="c1"),
        finished(),
    ]
    answer = post(hub, "/api/ag-ui", json.dumps(lines), source=source).json()
    reasons = {refusal["index"]: refusal["reason"] for refusal in answer["rejected"]}
    assert (answer["accepted"], list(reasons)) == (4, [0, 3, 5, 6])
    assert "RUN_STARTED" in reasons[0]
    assert "toolCallName" in reasons[6]
    assert [run["status"] for run in runs(hub, source=source)] == ["completed"]
    assert post(hub, "/api/ag-ui", "nonsense", source=source).status_code == 400


FIELDS = ["runId", "threadId", "messageId", "toolCallId", "toolCallName", "subagentRunId"]
KINDS = [
    *("RUN_STARTED", "RUN_FINISHED", "RUN_ERROR", "TOOL_CALL_RESULT", "REASONING_MESSAGE_CHUNK"),
    *(f"TEXT_MESSAGE_{part}" for part in ("START", "CONTENT", "END", "CHUNK")),
    *(f"TOOL_CALL_{part}" for part in ("START", "ARGS", "END", "CHUNK")),
    *(f"SUBAGENT_{part}" for part in ("STARTED", "FINISHED", "ERROR")),
    *("CUSTOM", "MESSAGES_SNAPSHOT"),
]
ODD_FIELDS = [*FIELDS, "delta", "timestamp", "outcome", "usage", "input", "result", "message"]
ODD_FIELDS += ["value", "content", "toolCalls"]
plausible_events = st.builds(
    lambda kind, name, delta, outcome, odd: {
        **dict.fromkeys(FIELDS, name),
        "type": kind,
        "delta": delta,
        "name": "on_interrupt",
        "messages": [{"role": "tool", "toolCallId": name, **odd}],
        "outcome": {"type": outcome, "interrupts": [odd]},
        **odd,
    },
    st.sampled_from(KINDS),
    st.sampled_from("ab"),
    st.sampled_from(["x", "{}", "\ud83d"]),
    st.sampled_from(["success", "interrupt", "suspended"]),
    st.dictionaries(st.sampled_from(ODD_FIELDS), any_json, max_size=1),
)


@settings(max_examples=50)
@given(st.lists(plausible_events, min_size=5, max_size=12))
def test_any_events_translate_the_same_however_they_are_split(events):
    values = read_events(json.dumps([started("a", "a"), *events]).encode())
    whole = parse(values, Translator([], {}).translate)
    split, stream, paused = [], Stream(), {}
    for value in values:
        split += parse([value], Translator(stream.runs, paused).translate).events
        stream = decode_state(encode_state(stream), Stream)
        paused = {key: decode_state(encode_state(run), OpenRun) for key, run in paused.items()}
    assert split == whole.events
    # Whatever is refused is refused by the translator, and none of its events is.
    given, translator = [], Translator([], {})
    for value in values:
        with contextlib.suppress(InvalidInputError):
            given.extend(translator.translate(value))
    assert refusals_of(given) == []


@given(st.lists(st.binary(max_size=9) | st.sampled_from([b"data:", b"\n\n", b"{}", b"[1]"])))
def test_any_bytes_are_read_or_refused(pieces):
    try:
        values = read_events(b"".join(pieces))
    except InvalidInputError:
        return
    assert parse(values, Translator([], {}).translate).refused == len(values)
