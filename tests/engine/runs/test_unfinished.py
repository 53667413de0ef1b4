"""A start that says what becomes of the run that its session has left unfinished."""

import pytest

from tests.support import event, tool_start

THREAD = {"agent": "planner", "sessionId": "t1", "concurrent": True}


def start(bench, meta=THREAD, **payload):
    bench.join("w2")
    bench.send(event("run_start", "r2", meta, **payload), source="w2")


@pytest.mark.parametrize("noticed_after", [0, 600_000])
def test_a_crashed_run_goes_on_and_its_alert_resolves(bench, noticed_after):
    bench.send(tool_start(meta=THREAD), epoch="e1")
    bench.leave()
    bench.advance(noticed_after)
    start(bench, unfinished="continue")
    bench.send(event("run_end", "r2"), source="w2")
    bench.advance(600_000)
    assert (len(bench.runs), bench.status()) == (1, "completed")
    assert bench.outcomes() == ["interrupted"]
    told = [state for kind, state in bench.heard() if kind == "source_lost"]
    assert told == (["firing", "source returned"] if noticed_after else [])


@pytest.mark.parametrize("unfinished", ["continue", "cancel"])
def test_a_run_whose_process_works_or_waits_is_left_alone(bench, unfinished):
    bench.send(tool_start(meta=THREAD), event("wait_start", waitId="w"), epoch="e1")
    start(bench, unfinished=unfinished)
    assert (len(bench.runs), bench.status()) == (2, "waiting")


@pytest.mark.parametrize(("session", "status"), [("t1", "cancelled"), ("t2", "waiting")])
def test_a_new_start_cancels_the_run_that_waits_on_its_session(bench, session, status):
    bench.send(event("wait_start", meta=THREAD))
    start(bench, {**THREAD, "sessionId": session}, unfinished="cancel")
    assert (bench.status("r1"), bench.status("r2")) == (status, "idle")


def test_a_resumed_runs_waits_get_their_answers(bench):
    bench.send(*(event("wait_start", meta=THREAD, waitId=id) for id in "ab"))
    start(bench, {**THREAD, "resumesRunId": "*"}, answers={"b": "Leith", "*": False})
    assert [wait["answer"] for wait in bench.calls(kinds=("wait",))] == [False, "Leith"]
