"""Time in which the hub was suspended counts toward no limit, and teaches no threshold."""

import pytest

from tests.engine.bench import HOUR, MINUTE, SECOND, Bench, rule
from tests.support import event, tool_end, tool_start


@pytest.mark.parametrize("socket", [True, False])
def test_a_night_asleep_raises_no_alert_and_teaches_nothing(socket):
    bench = Bench(rules=(rule("budget_exceeded", duration=HOUR),))
    bench.send(tool_start(), event("llm_start"), event("token", content="a"), socket=socket)
    bench.advance(10 * SECOND)
    bench.suspend(9 * HOUR)
    bench.advance(10 * SECOND)
    assert (bench.status(), bench.run()["tools"][0]["waitedMs"]) == ("running", 9 * HOUR)
    bench.send(tool_end(durationMs=9 * HOUR), event("llm_end"), socket=socket)
    assert (bench.heard(), bench.engine.state.samples) == ([], {})


def test_a_call_that_really_hangs_alerts_once_its_waking_time_is_up(bench):
    bench.send(tool_start())
    bench.advance(MINUTE)
    bench.suspend(HOUR)
    bench.advance(MINUTE - 1)
    assert bench.heard() == []
    bench.advance(1)
    assert bench.heard() == [("tool_slow", "firing")]


def test_a_start_that_slept_in_its_producers_buffer_is_not_overdue(bench):
    bench.suspend(HOUR)
    bench.send(tool_start(meta={"wallClockMs": 5000}), sent_at_ms=5010 + HOUR)
    bench.advance(MINUTE)
    bench.send(tool_end())
    assert (bench.heard(), bench.engine.state.samples) == ([], {})


def test_a_source_keeps_its_time_to_return(bench):
    bench.send(tool_start())
    bench.leave()
    bench.suspend(HOUR)
    bench.advance(29 * SECOND)
    assert bench.status() == "running"
    bench.advance(SECOND)
    assert bench.status() == "lost"
