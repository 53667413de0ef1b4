"""A run's status is what its producer said, whatever else arrives around that."""

import pytest

from hub.ingest import slips
from tests.engine.bench import START, Bench, rule
from tests.support import event, tool_start


@pytest.mark.parametrize(
    ("ending", "status", "error"),
    [
        ({"error": "boom"}, "failed", "boom"),
        ({"error": {"code": 7}, "status": "completed"}, "failed", '{"code":7}'),
        ({"error": True}, "failed", None),
        ({"error": "stopped", "status": "cancelled"}, "cancelled", "stopped"),
        *(({"error": none}, "completed", None) for none in (False, None, "")),
    ],
)
def test_an_end_with_an_error_is_a_failure(ending, status, error):
    bench = Bench(rules=(rule("run_failed"),))
    bench.send(event("turn_start"), event("run_end", **ending))
    assert (bench.status(), bench.run()["error"]) == (status, error)
    assert (("run_failed", "firing") in bench.heard()) == (status == "failed")


def test_a_failure_under_a_key_that_an_event_does_not_have_is_told():
    (told,) = slips.inside(event("turn_end", error="boom"))
    assert "payload.error is not a field" in told
    assert slips.inside(event("tool_end", toolCallId="c", isError=True))
    assert not slips.inside(event("turn_end", error=None))


@pytest.mark.parametrize(
    ("parent", "child"), [("cancelled", "cancelled"), ("failed", "interrupted")]
)
def test_a_child_that_obeys_the_cancel_after_its_parent_is_cancelled_too(bench, parent, child):
    start = event(
        "run_start", "child", {"parentRunId": "r1", "parentSource": "w1"}, controls=["cancel"]
    )
    bench.send(event("turn_start"))
    bench.send(start, tool_start(run="child"), source="w2")
    bench.send(event("run_end", status=parent))
    bench.restart()
    bench.send(event("run_end", "child", status="cancelled"), source="w2")
    assert (bench.status("child"), bench.engine.state.runs) == (child, {})


def exported(type, number, run="r1", started=START - 1000, **meta):
    place = {"source": "w1", "recordedAtMs": started, "recordedPlace": [started, number]}
    return event(type, run, {**place, "concurrent": True, **meta})


def test_an_import_waits_for_a_live_run_of_its_name(bench):
    child = {"parentRunId": "r1", "parentSource": "w1"}
    export = [exported("turn_start", 1), exported("run_end", 2)]
    export += [exported("turn_start", 1, "kid", **child), exported("run_end", 2, "kid", **child)]
    bench.send(tool_start())
    refusals = bench.send(*export, source="file").refusals
    assert ["is live on this hub" in reason for _, reason in refusals] == [True] * 4
    assert (bench.status(), bench.outcomes()) == ("running", [None])
    bench.send(event("run_end", status="failed"))
    assert bench.send(export[1], source="file").refusals
    assert bench.send(*export, source="file") is None
    own, imported, kid = (change.summary for change in bench.runs.values())
    assert (own.status, imported.status, kid.parent_id) == ("failed", "completed", imported.id)


def test_nothing_else_merges_with_an_imported_run(bench):
    later = {"started": START - 500}
    namesake = exported("turn_start", 1, **later), exported("run_end", 2, **later)
    bench.send(exported("turn_start", 1), *namesake, source="file")
    bench.send(tool_start())
    statuses = [change.summary.status for change in bench.runs.values()]
    assert statuses == ["interrupted", "completed", "running"]
