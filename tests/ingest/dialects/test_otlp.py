import gzip
import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from google.protobuf import json_format
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from hub.ingest.convert import read_event
from hub.ingest.dialects.base import decode_state, encode_state
from hub.ingest.dialects.otlp import body as otlp_body
from hub.ingest.dialects.otlp.body import JSON, PROTOBUF
from hub.ingest.dialects.otlp.trace import Trace, translate
from hub.testing import Hub
from hub.wire.base import InvalidInputError
from tests.hubs import ThreadHub
from tests.ingest.dialects.runtimes import (
    RECORDINGS,
    any_json,
    any_text,
    body_of,
    live,
    model_calls,
    parse,
    post,
    runs,
    tools,
)


@pytest.fixture(scope="module")
def hub():
    with Hub() as started:
        yield started


@pytest.fixture
def source(request):
    return request.node.name


def recording(name):
    return (RECORDINGS / "otlp" / f"{name}.pb").read_bytes()


def export(hub, body, form=PROTOBUF, encoding="identity", **params):
    headers = {"Content-Type": form, "Content-Encoding": encoding}
    return post(hub, "/v1/traces", body, headers, **params)


def as_protobuf(hub, source, body):
    response = export(hub, body, source=source)
    assert (response.status_code, response.content) == (200, b"")
    assert response.headers["content-type"] == PROTOBUF


def as_gzipped_json(hub, source, body):
    text = json_format.MessageToJson(ExportTraceServiceRequest.FromString(body))
    response = export(hub, gzip.compress(text.encode()), JSON, "gzip", source=source)
    assert (response.status_code, response.json()) == (200, {})


def a_span_at_a_time_and_each_twice(hub, source, body):
    request = ExportTraceServiceRequest.FromString(body)
    spans = request.resource_spans[0].scope_spans[0].spans
    for data in [span.SerializeToString() for span in spans]:
        del spans[:]
        spans.add().ParseFromString(data)
        as_protobuf(hub, source, request.SerializeToString())
        as_protobuf(hub, source, request.SerializeToString())


@pytest.fixture(params=[as_protobuf, as_gzipped_json, a_span_at_a_time_and_each_twice])
def replay(request, hub, source):
    def replay(name):
        request.param(hub, source, recording(name))
        assert live(hub, source=source) == []
        (run,) = runs(hub, source=source)
        assert (run["agent"], run["prompt"]) == ("planner", "Plan a day in Northville")
        assert len(run["turns"]) == 1
        return run

    return replay


def counts(run):
    return run["llmCalls"], run["toolCalls"], run["usage"]["input"], run["usage"]["output"]


def test_parallel_tools(replay):
    run = replay("pydantic-ai-parallel-tools")
    assert (run["status"], run["output"]) == ("completed", "It is sunny.")
    assert counts(run) == (2, 2, 116, 24)
    tides = run["calls"][2]
    assert (tides["args"], tides["result"]) == ({"city": "Northville"}, {"high": "06:10"})
    assert tides["durationMs"] == pytest.approx(1002.8, abs=0.2)
    assert run["durationMs"] == pytest.approx(1054.5, abs=0.2)


def test_tool_error(replay):
    run = replay("pydantic-ai-tool-error")
    assert (run["status"], run["error"]) == ("failed", "ValueError: station offline")
    assert tools(run) == [("boom", "error")]


def test_a_tool_that_ends_after_its_run(replay):
    assert tools(replay("pydantic-ai-cancel")) == [("get_tides", "error")]


def test_a_cancelled_tool_is_no_failure(replay, hub, source):
    (call,) = (c for c in replay("pydantic-ai-cancel")["calls"] if c["kind"] == "tool")
    assert call["cancelled"]
    assert hub.get("/api/stats/errors", source=source)["total"] == 0


def test_approval(replay):
    run = replay("pydantic-ai-approval")
    assert counts(run) == (1, 0, 55, 5)
    assert run["outcome"] == "Stopped for approval of book_trip"


def test_openinference(replay):
    run = replay("openinference-langchain-tool")
    assert (run["status"], run["sessionId"]) == ("completed", "thread-1")
    assert counts(run) == (2, 1, 22, 6)
    assert (run["calls"][1]["toolName"], run["calls"][1]["result"]) == ("get_weather", "sunny")
    assert model_calls(run)[1]["content"] == "All done"


def test_a_retry_counts_once_when_it_races_and_after_a_restart():
    body = recording("pydantic-ai-parallel-tools")
    with Hub() as hub:
        with ThreadPoolExecutor() as pool:
            answers = list(pool.map(lambda _: export(hub, body).status_code, range(4)))
        hub.kill()
        hub.start()
        assert [*answers, export(hub, body).status_code] == [200] * 5
        (run,) = runs(hub)
        assert (run["source"], counts(run)) == ("demo-agent", (2, 2, 116, 24))


def span(number, parent, operation=None, trace=1, error=None, **attributes):
    """A span in OTLP's JSON. One that starts later ends earlier, as children do."""
    attributes = {"operation_name": operation, **attributes}
    return {
        "traceId": f"{trace:032X}",
        "spanId": f"{number:016X}",
        "parentSpanId": f"{parent:016X}" if parent else "",
        "name": f"span {number}",
        "startTimeUnixNano": str(10**18 + number * 10**6),
        "endTimeUnixNano": 10**18 + (1000 - number) * 10**6,
        "status": {"code": 2, "message": error} if error else {},
        "attributes": [
            {"key": "gen_ai." + key.replace("_", "."), "value": {"stringValue": value}}
            for key, value in attributes.items()
            if value
        ],
    }


@pytest.fixture(params=["together", "apart"])
def send(request, hub, source):
    def send(*spans):
        for group in [spans] if request.param == "together" else [[one] for one in spans]:
            assert export(hub, body_of(*group), JSON, source=source).json() == {}
        return runs(hub, source=source)

    return send


def test_a_nested_agent_is_a_child_of_its_tool_call(send):
    found = send(
        span(3, 2, "chat", agent_name="outer"),
        span(7, 6, "chat", agent_name="inner"),
        span(6, 5),
        span(5, 4, "invoke_agent", agent_name="inner"),
        span(4, 2, "execute_tool", tool_name="delegate", tool_call_id="c1", agent_name="outer"),
        span(2, 1, "invoke_agent", agent_name="outer"),
        span(1, None),
    )
    inner, outer = sorted(found, key=lambda run: run["agent"])
    assert (inner["parentId"], inner["parentToolCallId"]) == (outer["id"], "c1")
    assert (inner["llmCalls"], outer["llmCalls"], outer["parentId"]) == (1, 1, None)
    assert {inner["status"], outer["status"]} == {"completed"}


def test_calls_with_no_agent_belong_to_their_root(send):
    (run,) = send(
        span(3, 2, "execute_tool", tool_name="a", tool_call_id="same"),
        span(4, 1, "execute_tool", tool_name="b", tool_call_id="same"),
        span(2, 1),
        span(1, None, error="HTTP 500"),
    )
    assert (run["name"], run["status"], run["error"]) == ("span 1", "failed", "HTTP 500")
    assert tools(run) == [("a", "ok"), ("b", "ok")]


def test_json_in_an_attribute_keeps_what_strict_json_has_no_room_for(hub, send):
    arguments = r'{"a": NaN, "b": -1e999, "c": "half \ud83d", "d": null}'
    (run,) = send(span(1, None, "execute_tool", tool_name="t", tool_call_arguments=arguments))
    (call,) = hub.get(f"/api/runs/{run['id']}")["calls"]
    assert call["args"] == {"a": "NaN", "b": "-1e999", "c": "half \ufffd", "d": None}


def test_a_lone_call_under_a_remote_parent_is_a_whole_run(send):
    (run,) = send(span(2, 1, "chat") | {"flags": 0x300})
    assert (run["status"], run["llmCalls"]) == ("completed", 1)


def test_a_model_call_that_is_traced_twice_counts_once(send):
    (run,) = send(span(3, 2, "chat"), span(2, 1, "chat"), span(1, None, "invoke_agent"))
    assert run["llmCalls"] == 1


def test_traces_of_one_session_do_not_reset_each_other(send):
    named = {"agent_name": "planner", "conversation_id": "s1"}
    calls = [span(2, 1, "chat", trace, **named) for trace in (1, 2)]
    assert [run["status"] for run in send(*calls)] == ["running", "running"]
    agents = [span(1, None, "invoke_agent", trace, **named) for trace in (1, 2)]
    assert [run["status"] for run in send(*agents)] == ["completed", "completed"]


def test_other_traces_leave_nothing(send):
    assert send(span(2, 1), span(1, None)) == []


def test_every_kind_of_value_reads_the_same_from_protobuf_and_json():
    request = ExportTraceServiceRequest.FromString(recording("pydantic-ai-tool-error"))
    add = request.resource_spans[0].scope_spans[0].spans[0].attributes.add
    add(key="none")
    add(key="bytes").value.bytes_value = b"\xff\x00"
    add(key="large").value.int_value = -(2**62)
    add(key="nan").value.double_value = float("nan")
    add(key="list").value.array_value.values.add().bool_value = False
    add(key="map").value.kvlist_value.values.add(key="half").value.double_value = 0.5
    read = otlp_body.read_export(request.SerializeToString(), PROTOBUF)
    assert read == otlp_body.read_export(json_format.MessageToJson(request).encode(), JSON)
    added = list(read.spans[0][1].attributes.values())[-6:]
    assert added == [None, "/wA=", -(2**62), "NaN", [False], {"half": 0.5}]


def test_bad_spans_are_a_partial_success(hub, source):
    spans = [span(1, None, "chat"), span(2, None) | {"spanId": "xyz"}, 7]
    spans.append(span(3, None, "execute_tool", 2, tool_name="n" * 2000))
    partial = export(hub, body_of(*spans), JSON, source=source).json()["partialSuccess"]
    assert partial["rejectedSpans"] == "3"
    assert "hexadecimal" in partial["errorMessage"]
    assert sum(run["llmCalls"] for run in runs(hub, source=source)) == 1

    request = ExportTraceServiceRequest.FromString(recording("pydantic-ai-tool-error"))
    request.resource_spans[0].scope_spans[0].spans[0].span_id = b""
    answer = export(hub, request.SerializeToString(), source=source).content
    partial = ExportTraceServiceResponse.FromString(answer).partial_success
    assert (partial.rejected_spans, "span id" in partial.error_message) == (1, True)


@pytest.mark.parametrize(
    ("body", "form", "encoding", "status", "cause"),
    [
        (b"\xff\xff", PROTOBUF, "identity", 400, "protobuf"),
        (b"{", JSON, "identity", 400, "invalid JSON"),
        (b'{"resourceSpans": 1}', JSON, "identity", 400, "resourceSpans"),
        (b"{}", "text/plain", "identity", 415, "Content-Type"),
        (b"{}", JSON, "br", 415, "Content-Encoding"),
        (b"{}", JSON, "gzip", 400, "gzip"),
        (gzip.compress(b"{}", mtime=0)[:-4], JSON, "gzip", 400, "whole"),
        (gzip.compress(bytes(65 * 2**20), mtime=0), PROTOBUF, "gzip", 413, "limit"),
    ],
    ids=range(8),
)
def test_failures_come_as_a_status_in_the_requests_form(hub, body, form, encoding, status, cause):
    response = export(hub, body, form, encoding)
    assert response.status_code == status
    if form == PROTOBUF:
        # google.rpc.Status keeps its message in field 2, as a span's status does.
        assert cause in Status.FromString(response.content).message
    else:
        assert cause in response.json()["message"]


def test_without_the_extra_json_works_and_protobuf_says_what_to_install(tmp_path):
    hide = "import sys; sys.modules['google.protobuf'] = sys.modules['opentelemetry'] = None"
    (tmp_path / "sitecustomize.py").write_text(hide)
    with Hub(env={"PYTHONPATH": str(tmp_path)}) as hub:
        refused = export(hub, recording("pydantic-ai-cancel"))
        assert refused.status_code == 415
        assert "otlp extra" in refused.json()["message"]
        assert export(hub, body_of(span(1, None, "chat")), JSON).status_code == 200
        assert [(run["source"], run["llmCalls"]) for run in runs(hub)] == [("otlp", 1)]


def translate_one_by_one(bodies, form):
    events, saved = [], None
    for body in bodies:
        spans = [found for _, found in otlp_body.read_export(body, form).spans]
        trace = decode_state(saved, Trace) or Trace()
        if (caused := translate(spans, trace)) is not None:
            events += [event for _, event in caused]
            saved = encode_state(trace)
    return events


ATTRIBUTES = [
    *("gen_ai.agent.name", "gen_ai.input.messages", "gen_ai.output.messages", "final_result"),
    *("gen_ai.usage.input_tokens", "operation.cost", "gen_ai.response.finish_reasons", "metadata"),
    *("gen_ai.tool.call.arguments", "output.value", "openinference.span.kind", "session.id"),
    *("gen_ai.system_instructions", "gen_ai.tool.definitions", "gen_ai.tool.call.result", "tags"),
    *("ai.prompt", "ai.prompt.messages", "ai.response.toolCalls", "ai.telemetry.metadata.a"),
    *("gcp.vertex.agent.llm_request", "gcp.vertex.agent.llm_response", "traceloop.entity.input"),
    *("gen_ai.prompt.0", "gen_ai.completion.0.tool_calls", "llm.input_messages.0.message.contents"),
]
odd_values = st.one_of(
    # Short enough to be an id, since a longer one is rightly refused.
    st.builds(lambda value: {"stringValue": json.dumps(value)[:1000]}, any_json),
    st.dictionaries(st.sampled_from(["intValue", "arrayValue", "kvlistValue"]), any_json),
    any_json,
)
odd_spans = st.builds(
    lambda base, key, value, odd: {
        **base,
        "attributes": [*base["attributes"], {"key": key, "value": value}],
        **odd,
    },
    st.builds(
        span,
        st.integers(1, 6),
        st.integers(0, 6),
        st.sampled_from([None, "chat", "execute_tool", "invoke_agent"]),
        error=st.none() | any_text,
    ),
    st.sampled_from(ATTRIBUTES),
    odd_values,
    st.dictionaries(st.sampled_from([*span(1, 1), "flags", "events"]), any_json, max_size=1),
)


@given(st.lists(st.lists(odd_spans, min_size=1, max_size=3), min_size=1, max_size=3))
def test_any_spans_give_valid_events_and_repeats_give_none(groups):
    bodies = [body_of(*group) for group in groups]
    once = translate_one_by_one(bodies, JSON)
    assert parse(once, lambda event: [read_event(event)]).refusals == []
    twice = translate_one_by_one([body for body in bodies for _ in range(2)], JSON)
    assert json.dumps(twice) == json.dumps(once)


@given(st.integers(0, 5000), st.binary(min_size=1, max_size=4), st.sampled_from([PROTOBUF, JSON]))
def test_a_damaged_body_is_read_or_refused(position, damage, form):
    body = recording("pydantic-ai-tool-error") if form == PROTOBUF else body_of(span(1, 0, "chat"))
    position %= len(body)
    try:
        damaged = body[:position] + damage + body[position + len(damage) :]
        events = translate_one_by_one([damaged], form)
    except InvalidInputError:
        return
    assert parse(events, lambda event: [read_event(event)]).refusals == []


def marked(base, **attributes):
    pairs = [{"key": key, "value": {"stringValue": str(v)}} for key, v in attributes.items()]
    return base | {"attributes": base["attributes"] + pairs}


def openinference(number, parent, kind, name="", **attributes):
    return marked(span(number, parent), **{"openinference.span.kind": kind}, **attributes) | {
        "name": name
    }


TOKENS = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
COUNTED = {"llm.token_count.prompt": 100, "llm.token_count.completion": 10}


@pytest.mark.parametrize(
    ("first", "second", "calls", "tokens"),
    [
        (marked(span(2, 1, "chat"), **TOKENS), openinference(3, 1, "LLM", **COUNTED), 1, 100),
        (span(2, 1, "chat"), openinference(3, 1, "LLM", **COUNTED), 1, 100),
        (span(2, 1, "chat", response_id="a"), span(3, 1, "chat", response_id="a"), 1, 0),
        (marked(span(2, 1, "chat"), **TOKENS), marked(span(3, 1, "chat"), **TOKENS), 2, 200),
        (
            marked(span(2, 1, "chat", response_id="a"), **TOKENS),
            openinference(3, 1, "LLM", **COUNTED, **{"gen_ai.response.id": "b"}),
            2,
            200,
        ),
    ],
    ids=["two conventions", "one has no usage", "one id", "parallel", "two ids"],
)
def test_sibling_spans_of_one_model_call_count_once(send, first, second, calls, tokens):
    (run,) = send(first, second, span(1, None, "invoke_agent"))
    assert (run["llmCalls"], run["usage"]["input"]) == (calls, tokens)


def test_a_model_call_that_is_traced_again_outside_its_agent_counts_once(hub, source):
    inside, outside = span(3, 2, "chat"), openinference(4, 1, "LLM", **COUNTED)
    spans = inside, outside, span(2, 1, "invoke_agent"), span(1, None)
    export(hub, body_of(*spans), JSON, source=source)
    (run,) = runs(hub, source=source)
    assert (run["name"], run["llmCalls"], run["usage"]["input"]) == ("span 2", 1, 100)


def test_an_agent_s_inner_steps_are_no_runs_but_its_sub_agents_are(send):
    found = send(
        openinference(3, 2, "LLM"),
        openinference(2, 1, "AGENT", "Planner.run_agent_step"),
        openinference(4, 1, "AGENT", "Planner.parse_output"),
        openinference(6, 1, "AGENT", "RunnableAssign<agent_scratchpad>"),
        openinference(7, 1, "AGENT", "ToolsAgentOutputParser"),
        openinference(5, 1, "AGENT", "Reader.run"),
        openinference(1, None, "AGENT", "Planner.run"),
    )
    assert {run["agent"]: run["llmCalls"] for run in found} == {"Planner.run": 1, "Reader.run": 0}


def test_audio_and_searches_are_priced_or_mark_the_cost(send):
    audio = {"gen_ai.usage.audio.input_tokens": 40, "gen_ai.usage.audio.output_tokens": 5}
    searches = {"gen_ai.usage.details.web_search_requests": 2}
    call = span(1, None, "chat", request_model="claude-sonnet-4-5")
    (run,) = send(marked(call, **TOKENS, **audio, **searches))
    assert run["usage"].items() >= {"inputAudio": 40, "outputAudio": 5, "webSearches": 2}.items()
    assert (run["costUsd"], run["unpricedCalls"]) == (pytest.approx(0.02045), 1)


def test_a_long_trace_keeps_its_sub_agents_and_counts_once_when_it_is_sent_again():
    agents = [span(n, 1, "invoke_agent") | {"endTimeUnixNano": 0} for n in range(2, 1502)]
    bodies = [body_of(*agents[n : n + 100]) for n in range(0, 1500, 100)]
    bodies.append(body_of(span(1, None, "invoke_agent")))
    events = translate_one_by_one(bodies * 2, JSON)
    assert sum(event["type"] == "run_end" for event in events) == 1501
    assert len({e["meta"]["runId"] for e in events if "parentRunId" in e["meta"]}) == 1500


ONE_SPAN = [span(1, None, "chat")]
SNAKE_CASE = {"trace_id": "ab" * 16, "span_id": "cd" * 8, "attributes": ONE_SPAN[0]["attributes"]}


@pytest.mark.parametrize(
    "saved",
    [
        {"batches": [{"instrumentationLibrarySpans": [{"spans": ONE_SPAN}]}]},
        {"batches": [{"scopeSpans": [{"spans": ONE_SPAN}]}]},
        {"trace": json.loads(body_of(*ONE_SPAN)), "metrics": {"inspectedBytes": "1"}},
        {"result": json.loads(body_of(*ONE_SPAN))},
        {"resource_spans": [{"scope_spans": [{"spans": [SNAKE_CASE]}]}]},
    ],
    ids=["grafana", "tempo", "tempo v2", "jaeger v3", "snake case"],
)
def test_a_trace_as_a_backend_saves_it(hub, source, saved):
    assert export(hub, json.dumps(saved).encode(), JSON, source=source).json() == {}
    assert [run["llmCalls"] for run in runs(hub, source=source)] == [1]


@pytest.mark.parametrize(
    ("body", "form", "status"),
    [
        (b"", PROTOBUF, 200),
        (b"{}", JSON, 200),
        (b'{"resourceSpans": [{"resource": {}, "scopeSpans": [{"spans": []}]}]}', JSON, 200),
        (b'{"data": [{"traceID": "1", "spans": [{}]}]}', JSON, 400),
        (b'{"resourceSpans": [{"spanz": [{}]}]}', JSON, 400),
        (b'{"resourceLogs": [{}]}', JSON, 400),
        (b"\x22\x01x", PROTOBUF, 400),
    ],
)
def test_a_body_without_spans_is_refused_unless_it_is_empty(hub, body, form, status):
    response = export(hub, body, form)
    assert (response.status_code, b"no span" in response.content) == (status, status == 400)


@pytest.mark.parametrize(("minutes", "alerts"), [(59, 1), (61, 0)])
def test_an_old_trace_has_its_own_date_and_raises_no_alert(hub, source, minutes, alerts):
    ended = time.time_ns() - minutes * 60 * 10**9
    times = {"startTimeUnixNano": ended - 10**9, "endTimeUnixNano": ended}
    failed = span(1, None, "invoke_agent", error="Out of kelp", agent_name=source) | times
    export(hub, body_of(span(2, 1, "chat") | times, failed), JSON, source=source)
    (run,) = runs(hub, source=source)
    is_dated = abs(run["endedAtMs"] - ended / 1e6) < 1
    assert (is_dated, run["status"], run["durationMs"]) == (alerts == 0, "failed", 1000)
    assert sum(alert["agent"] == source for alert in hub.get("/api/alerts")["alerts"]) == alerts


def test_an_old_trace_that_only_history_remembers_counts_once(monkeypatch):
    monkeypatch.setattr("hub.engine.sources.intake._MAX_DIALECT_KEYS", 1)
    with ThreadHub() as hub:
        for trace in (1, 2, 1):
            export(hub, body_of(span(1, None, "chat", trace)), JSON)
        assert [run["llmCalls"] for run in runs(hub)] == [1, 1]


@pytest.mark.parametrize(
    ("address", "provider", "cost"),
    [
        ({"server.address": "api.cerebras.ai"}, "cerebras", 0.035),
        ({"gen_ai.openai.api_base": "https://api.cerebras.ai/v1/"}, "cerebras", 0.035),
        ({"server.address": "::1", "server.port": "11434"}, "ollama", None),
        ({"server.address": "llm.example", "server.port": "443"}, "https://llm.example", None),
        ({"server.address": "api.openai.com"}, "openai", 0.0039),
        ({"server.address": "[", "server.port": "99999"}, "openai", 0.0039),
    ],
)
def test_a_call_through_openais_sdk_gets_its_hosts_price(send, address, provider, cost):
    chat = span(1, 0, "chat", system="openai", request_model="gpt-oss-120b")
    for key, value in {"gen_ai.usage.input_tokens": "100000", **address}.items():
        chat["attributes"].append({"key": key, "value": {"stringValue": value}})
    (run,) = send(chat)
    (call,) = run["calls"]
    assert (call["provider"], call["costUsd"]) == (provider, cost)


def test_a_refused_span_is_shown_with_its_credentials_masked(hub, source):
    facts = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.call.arguments": '{"password": "correct-horse-9"}',
        "gen_ai.tool.name": "x" * 2000,
        "gen_ai.agent.name": "planner",
    }
    attributes = [{"key": key, "value": {"stringValue": text}} for key, text in facts.items()]
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "attributes": attributes}
    body = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}).encode()
    answer = export(hub, body, JSON, source=source).json()
    assert answer["partialSuccess"]["rejectedSpans"] == "1"
    (refused,) = (r for r in hub.get("/api/sources")["refused"] if r["source"] == source)
    assert "correct-horse-9" not in json.dumps(refused)
    assert (refused["type"], refused["agent"]) == ("tool_start", "planner")
