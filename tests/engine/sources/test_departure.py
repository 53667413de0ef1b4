"""A source with more runs than one tick deals with."""

from collections import Counter

import pytest

from tests.engine.bench import MINUTE, SECOND, Bench
from tests.support import event, tool_start

RUNS = 450


@pytest.fixture
def bench():
    bench = Bench(lost_after=10 * SECOND)
    meta = {"concurrent": True}
    busy = [event("turn_start", f"busy-{n}", meta) for n in range(RUNS)]
    idle = [event("run_start", f"idle-{n}", meta) for n in range(RUNS)]
    bench.send(*busy, *idle, epoch="first", seq=1)
    return bench


def statuses(bench):
    return Counter(run.summary.status for run in bench.runs.values())


@pytest.mark.parametrize("clean", [True, False])
@pytest.mark.parametrize("restarts", [True, False])
def test_its_leaving_reaches_every_run_in_small_steps_with_one_alert(bench, clean, restarts):
    changed = []
    bench.listeners.append(lambda _, changes: changed.append(len(changes.runs)))
    bench.leave(clean=clean)
    if restarts:
        bench.restart()
    bench.advance(25 * SECOND)
    assert statuses(bench) == {"lost": RUNS, "completed": RUNS}
    assert max(changed) < RUNS
    (alert,) = bench.announced
    assert (alert.kind, alert.evidence["runs"]) == ("source_lost", RUNS)


def test_a_process_that_returns_between_two_steps_keeps_its_runs(bench):
    bench.leave()
    bench.join()
    bench.send(epoch="first", seq=2)
    bench.advance(MINUTE)
    assert statuses(bench)["running"] == RUNS
    assert not any(run.summary.disconnected_at_ms for run in bench.runs.values())


def test_another_process_that_comes_between_two_steps_gets_none_of_them(bench):
    bench.leave()
    bench.join()
    bench.send(epoch="second", seq=1)
    cut_off = [run.summary for run in bench.runs.values() if run.summary.disconnected_at_ms]
    assert sum(run.status == "running" for run in cut_off) == RUNS


def test_a_run_that_goes_on_over_http_between_two_steps_is_not_lost(bench):
    bench.leave()
    bench.send(tool_start("a", run=f"busy-{RUNS - 1}"), socket=False)
    bench.advance(15 * SECOND)
    assert statuses(bench) == {"lost": RUNS - 1, "running": 1, "completed": RUNS}
