"""What a producer says of a call or a run beside its start and its end."""

import pytest

from tests.engine.bench import DAY, HOUR, MINUTE, SECOND, rule
from tests.support import event, tool_end, tool_start

USAGE = {"input": 1000, "output": 5}


def test_late_usage_is_priced_and_counts_once_even_after_the_run_and_a_restart(bench):
    bench.send(event("llm_start", model="listed"), event("llm_end", provisional=True))
    bench.send(event("run_end"))
    bench.restart()
    bench.send(event("llm_update", usage=USAGE), event("llm_update", usage=USAGE, content="Hi"))
    (call,), run = bench.calls(), bench.run()
    assert (call["content"], call["usage"]["input"], call["costUsd"]) == ("Hi", 1000, 1)
    assert (run["status"], run["usage"]["input"], run["costUsd"]) == ("completed", 1000, 1)


@pytest.mark.parametrize("count", [12, 100])
@pytest.mark.parametrize("at_its_end", [USAGE, None])
def test_each_of_many_provisional_calls_counts_once(bench, count, at_its_end):
    stages = [{"runtimeStageId": str(n)} for n in range(count)]
    for stage in stages:
        bench.send(event("llm_start", meta=stage, model="listed"))
        bench.send(event("llm_end", meta=stage, usage=at_its_end, provisional=True))
    bench.restart()
    bench.send(*(event("llm_update", meta=stage, usage=USAGE) for stage in stages * 2))
    run = bench.run()
    assert (run["usage"]["input"], run["costUsd"], run["unpricedCalls"]) == (1000 * count, count, 0)
    assert [call["costUsd"] for call in bench.calls()[-12:]] == [1] * 12


def test_usage_of_a_call_that_is_not_remembered_counts_toward_its_run(bench):
    bench.configure(rules=[rule("budget_exceeded", cost_usd=1)])
    bench.send(event("llm_start"), event("llm_end"), event("llm_update", usage=USAGE, costUsd=2))
    assert (bench.calls()[0]["usage"], bench.run()["usage"]["input"]) == (None, 1000)
    assert bench.heard() == [("budget_exceeded", "firing")]


def test_a_call_may_be_allowed_a_longer_silence(bench):
    bench.send(event("llm_start", stallAfterMs=10 * MINUTE), event("token", content="Let me"))
    bench.advance(10 * MINUTE - 1)
    assert bench.heard() == []
    bench.advance(1)
    assert bench.heard() == [("llm_stalled", "firing")]


def test_a_call_in_the_background_outlives_its_turn_but_not_its_run(bench):
    bench.send(
        event("turn_start"), tool_start(), event("tool_update", toolCallId="c1", background=True)
    )
    bench.send(event("turn_end"))
    assert (bench.status(), bench.outcomes()) == ("running", [None])
    bench.send(event("run_end"))
    assert bench.outcomes() == ["interrupted"]


def test_an_untimed_call_is_no_longer_slow_or_unusual(bench):
    for _ in range(20):
        bench.send(tool_start(), tool_end(durationMs=1))
    bench.configure(rules=[rule("tool_loop", enabled=False)])
    bench.send(tool_start())
    bench.advance(3 * MINUTE)
    bench.send(event("tool_update", toolCallId="c1", untimed=True))
    bench.advance(HOUR)
    bench.send(tool_end())
    assert bench.heard()[-2:] == [("tool_slow", "expected"), ("tool_unusual", "expected")]
    assert [samples.longest for samples in bench.engine.state.samples.values()] == [1]


def test_a_call_that_timed_out_teaches_no_threshold(bench):
    bench.send(tool_start(), tool_end(timedOut=True, durationMs=HOUR))
    assert (bench.outcomes(), bench.engine.state.samples) == (["ok"], {})


def test_heartbeats_start_no_run_and_their_end_loses_one(bench):
    beat = event("run_heartbeat", everyMs=5000)
    bench.send(beat, event("your_turn_end"), socket=False)
    assert bench.runs == {}
    bench.send(event("turn_start"), beat, socket=False)
    bench.advance(30 * SECOND - 1)
    assert bench.status() == "running"
    bench.advance(1)
    assert (bench.status(), len(bench.events[1])) == ("lost", 1)


def test_a_hub_that_was_asleep_first_listens_for_a_heartbeat(bench):
    bench.send(event("turn_start"), event("run_heartbeat", everyMs=5000), socket=False)
    bench.now += HOUR
    bench.advance(29 * SECOND)
    assert bench.status() == "running"
    bench.advance(2 * SECOND)
    assert bench.status() == "lost"


@pytest.mark.parametrize("ending", ["prompted", "expired"])
def test_your_turn_outlives_its_run_with_the_end_of_the_answer(bench, ending):
    said = "Details. " * 100 + "Shall I go on?"
    bench.send(event("run_start", name="Tides"), event("llm_start"), event("token", content=said))
    bench.send(event("llm_end"), event("your_turn_start"), event("run_end"))
    (alert,) = bench.announced
    assert (alert.title, alert.evidence["lastWords"]) == ("Tides", "…" + said[-299:])
    bench.restart()
    bench.send(event("your_turn_end")) if ending == "prompted" else bench.advance(7 * DAY)
    assert bench.heard() == [("your_turn", "firing"), ("your_turn", ending)]
