import pytest

from hub.engine.policy import Price
from hub.wire.frames import Limits
from tests.engine.bench import SECOND, Bench
from tests.support import event, tool_end, tool_start


def at(wall, **meta):
    return {"wallClockMs": wall, **meta}


def token(content, **payload):
    return event("token", content=content, **payload)


def test_kinds_and_branches_have_their_own_keys(bench):
    bench.send(
        event("turn_start"),
        event("llm_start", meta={"runtimeStageId": "0"}),
        tool_start("0", "left", meta={"branch": "a"}),
        tool_start("0", "right", meta={"branch": "b"}),
        tool_end("0", meta={"branch": "a"}),
    )
    run = bench.run()
    assert (run["inTurn"], run["llmInFlight"], run["toolNames"]) == (True, True, ["right"])


def test_a_run_shows_the_call_and_turn_that_started_last(bench):
    bench.send(event("run_start"))
    assert (bench.run()["partial"], bench.run()["turnIndex"], bench.status()) == ("", -1, "idle")
    for index, stage in enumerate("ab"):
        bench.send(event("turn_start", turnIndex=index))
        bench.send(event("llm_start", meta={"runtimeStageId": stage}))
    for stage in "ba":
        bench.send(event("token", meta={"runtimeStageId": stage}, content=stage))
    assert (bench.run()["partial"], bench.run()["turnIndex"]) == ("b", 1)


def test_a_start_on_an_open_key_replaces_the_call(bench):
    bench.send(event("llm_start"), token("old"), event("llm_start"), token("new"))
    assert bench.run()["partial"] == "new"
    bench.send(event("llm_end"), event("llm_end"))
    assert [(c["content"], c["outcome"]) for c in bench.calls()] == [
        ("old", "interrupted"),
        ("new", "ok"),
    ]


def test_a_token_or_end_with_nothing_open_opens_nothing(bench):
    bench.send(token("x"), event("llm_end"), tool_end(), event("turn_end"))
    assert (bench.status(), bench.calls()) == ("idle", [])


def test_only_the_last_turn_of_a_branch_takes_its_calls(bench):
    other = {"branch": "other"}
    bench.send(event("turn_start"), event("turn_start", turnIndex=1), tool_start())
    bench.send(event("turn_start", meta=other), tool_start(name="kept", meta=other))
    bench.send(event("turn_end", turnIndex=1))
    assert bench.run()["toolNames"] == ["search", "kept"]
    bench.send(event("turn_end"))
    assert bench.outcomes() == ["interrupted", None]


@pytest.mark.parametrize("flag", [True, {}, 0, "", {"pausedCall": 1}])
def test_not_dispatched_opens_and_closes_nothing(bench, flag):
    bench.send(tool_start("c0"), tool_start(notDispatched=flag), tool_end("c0", notDispatched=flag))
    assert (bench.outcomes(), bench.engine.state.samples) == ([None], {})


@pytest.mark.parametrize("flag", [None, False])
def test_null_or_false_is_dispatched(bench, flag):
    bench.send(tool_start(notDispatched=flag), tool_end(notDispatched=flag))
    assert bench.outcomes() == ["ok"]


@pytest.mark.parametrize(("start", "outcome"), [(10, "ok"), (40, "ok"), (41, None)])
def test_an_end_that_overtook_its_start_pairs_with_it(bench, start, outcome):
    bench.send(tool_end(meta=at(40), result="r"), tool_start(meta=at(start)))
    (call,) = bench.calls()
    assert (call["outcome"], call["durationMs"]) == (outcome, 40 - start if outcome else None)


def test_a_repeated_end_closes_no_later_call(bench):
    first = [tool_start(meta=at(10)), tool_end(meta=at(10))]
    bench.send(*first, first[1], tool_start(meta=at(10)))
    assert bench.outcomes() == ["ok", None]
    bench.send(tool_end(meta=at(20)), tool_start(meta=at(30)), tool_end(meta=at(20)))
    assert bench.outcomes() == ["ok", "ok", None]


def test_an_older_end_repeated_closes_no_later_call(bench):
    for began in (0, 20):
        bench.send(tool_start(meta=at(began)), tool_end(meta=at(began + 10)))
    bench.send(tool_start(meta=at(40)), tool_end(meta=at(10)))
    assert bench.outcomes() == ["ok", "ok", None]


def test_a_replaced_calls_end_may_come_after_its_replacements(bench):
    bench.send(tool_start(meta=at(0)), tool_start(meta=at(20)), *[tool_end(meta=at(30))] * 2)
    assert bench.outcomes() == ["interrupted", "ok"]
    bench.send(tool_end(meta=at(10), error=500))
    assert [call["error"] for call in bench.calls()] == ["500", None]


def test_a_late_end_goes_to_the_call_that_was_replaced(bench):
    bench.send(tool_start(meta=at(10)), tool_start(meta=at(30)), tool_end(meta=at(20)))
    assert bench.outcomes() == ["ok", None]


def test_a_late_end_replaces_an_interrupted_outcome(bench):
    bench.send(tool_start(), event("run_end", status="cancelled"))
    assert bench.outcomes() == ["interrupted"]
    bench.send(tool_end(error="boom", durationMs=7))
    (call,) = bench.calls()
    assert (call["outcome"], call["error"], call["durationMs"]) == ("error", "boom", 7)
    assert bench.status() == "cancelled"


def test_events_for_an_ended_run_reopen_nothing(bench):
    bench.send(event("run_end"), tool_start(), event("wait_start"), event("error.fatal"))
    assert (bench.status(), bench.outcomes()) == ("completed", ["interrupted"])
    assert (bench.engine.state.runs, bench.engine.next_deadline()) == ({}, None)
    assert len(bench.events[1]) == 4


def test_fatal_closes_everything(bench):
    bench.send(event("turn_start"), event("llm_start"), tool_start(meta={"branch": "b"}))
    bench.send(event("error.fatal", error="out of cheese"))
    run = bench.run()
    assert (run["status"], run["error"]) == ("failed", "out of cheese")
    assert run["llm"] == run["tools"] == run["turns"] == []


@pytest.mark.parametrize(
    ("tokens", "partials", "final"),
    [
        (["a\ud83c", "\udf31b"], ["a", "a🌱b"], "a🌱b"),
        (["\ud83c", "", "\udf31\ud83c", "\udf3e"], ["", "", "🌱", "🌱🌾"], "🌱🌾"),
        (["\ud83c", "x", "\udf31"], ["", "\ufffdx", "\ufffdx\ufffd"], "\ufffdx\ufffd"),
        (["x\ud83c"], ["x"], "x\ufffd"),
    ],
)
def test_split_characters_are_joined(bench, tokens, partials, final):
    bench.send(event("llm_start"))
    for content, partial in zip(tokens, partials, strict=True):
        bench.send(token(content))
        assert bench.run()["partial"] == partial
    bench.send(event("llm_end"))
    assert [(c["content"], c["tokens"]) for c in bench.calls()] == [(final, len(tokens))]


def test_a_credential_streamed_slowly_is_masked_in_the_final_text(bench):
    bench.send(event("llm_start"))
    for piece in ("Use", " Bearer", " abc", "123", "def456", " now"):
        bench.send(token(piece))
        bench.advance(2 * SECOND)
    bench.send(event("run_end"))
    assert bench.calls()[0]["content"] == "Use Bearer [redacted] now"


def test_the_rest_of_a_key_is_masked_when_its_start_alone_was(bench):
    key = "sk-proj-" + "h1Jc5Fs0Ga" * 6
    bench.send(event("llm_start"), token(f"Use {key[:50]}"), token(key[50:]), token(" now"))
    bench.send(event("run_end"))
    assert bench.calls()[0]["content"] == "Use [redacted] now"
    assert "h1Jc" not in str(bench.events)


@pytest.mark.parametrize("text", ["[redacted]_final-v2.txt", "AKIAIOSFODNN7EXAMPLQ/2024/s3"])
def test_text_after_a_whole_mask_is_kept(bench, text):
    bench.send(event("llm_start"), token(f"See {text}"), token(" "))
    bench.advance(2 * SECOND)
    bench.send(token("now"), event("run_end"))
    masked = text.replace("AKIAIOSFODNN7EXAMPLQ", "[redacted]")
    assert bench.calls()[0]["content"] == f"See {masked} now"


@pytest.mark.parametrize(("version", "counts"), [(1, {10}), (3, {8, 9, 10})])
def test_streamed_text_is_cut_early_but_not_in_a_log_of_format_1(version, counts):
    bench, runs = Bench(), [f"r{n}" for n in range(250)]
    bench.version = version
    bench.send(
        *(event("llm_start", run) | {"meta": {"runId": run, "concurrent": True}} for run in runs)
    )
    for _ in range(11):
        bench.send(*(event("token", run, content="word ") for run in runs))
        bench.advance(100)
    assert {events[1].payload.count for events in bench.events.values()} == counts


def test_thinking_is_kept_apart(bench):
    bench.send(event("llm_start"), token("hm", thinking=True), token("Yes"))
    (call,) = bench.run()["llm"]
    assert (call["partial"], call["thinking"], call["tokens"]) == ("Yes", "hm", 2)


def test_a_long_answer_shows_its_tail_and_stores_its_start(bench):
    words = [f"{i:07}é " for i in range(40_000)]
    bench.send(event("llm_start"), *map(token, words))
    whole = "".join(words).encode()
    assert bench.run()["partial"] == whole[-65_536:].decode(errors="ignore")
    bench.send(event("llm_end"))
    assert bench.calls()[0]["content"] == whole[:262_144].decode() + "… [cut: 400000 bytes in all]"
    merged = [e.payload for e in bench.events[1][1:-1]]
    assert len(merged) == 40
    assert "".join(p.content for p in merged).encode() == whole


def test_durations_leave_out_waits(bench):
    bench.send(event("turn_start", meta=at(0)), tool_start(meta=at(0)))
    bench.send(event("wait_start", meta=at(10), toolCallId="c1"))
    bench.send(event("wait_end", meta=at(5010), toolCallId="c1"))
    bench.send(tool_end(meta=at(5030)), event("turn_end", meta=at(5040)))
    bench.send(event("run_end", meta=at(5050)))
    spans = bench.calls(kinds=("tool", "turn", "wait"))
    assert {s["kind"]: s["durationMs"] for s in spans} == {"turn": 40, "tool": 30, "wait": 5000}
    assert bench.run()["durationMs"] == 50


def test_without_a_producer_clock_durations_are_the_hubs(bench):
    bench.send(tool_start())
    bench.advance(3 * SECOND)
    bench.send(tool_end())
    assert bench.calls()[0]["durationMs"] == 3 * SECOND


def test_too_many_open_boundaries_are_refused_and_the_rest_count():
    bench = Bench(limits=Limits(open_boundaries=2))
    receipt = bench.send(*(tool_start(id) for id in "abc"), tool_end("a"), tool_start("d"))
    assert receipt.refusals == [(2, "the run already has 2 open boundaries, which is the limit")]
    assert [tool["toolCallId"] for tool in bench.run()["tools"]] == ["b", "d"]


@pytest.mark.parametrize(
    ("model", "given", "cost"),
    [("listed", 0.5, 0.5), ("listed", 0, 0), ("listed", None, 1), ("own-7b", None, 0.0015)],
)
def test_cost_is_the_producers_else_listed_else_configured(model, given, cost):
    prices = (("own-*", Price(2, 10, cache_read=0.5)), ("listed", Price(9, 9)))
    bench = Bench(prices=prices)
    usage = {"input": 1000, "cacheRead": 400, "output": 10}
    bench.send(event("llm_start", model=model), event("llm_end", usage=usage, costUsd=given))
    assert bench.run()["costUsd"] == bench.calls()[0]["costUsd"] == pytest.approx(cost)


def test_whole_numbers_may_be_written_with_a_point(bench):
    bench.send(event("llm_start", iteration=1.0), event("llm_end", usage={"input": 90000.0}))
    assert (bench.calls()[0]["iteration"], bench.run()["usage"]["input"]) == (1, 90000)


def test_an_unknown_models_cost_is_null(bench):
    bench.send(event("llm_start", model="new"), event("llm_end", usage={"input": 5}))
    assert bench.run()["costUsd"] is bench.calls()[0]["costUsd"] is None


def test_a_cost_reported_after_the_end_replaces_the_estimate(bench):
    bench.send(event("llm_start", model="listed"), event("llm_end", usage={"input": 1000}))
    bench.send(event("llm_cost", costUsd=0.25), event("llm_cost", costUsd=0.5))
    assert bench.run()["costUsd"] == bench.calls()[0]["costUsd"] == 0.75
