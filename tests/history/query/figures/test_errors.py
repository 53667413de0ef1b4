import pytest

from hub.client import Reader
from tests.history.worked_case import EVENING, HOUR
from tests.support import call, event, only_run, tool_end, tool_start

OVERLOADED = "Error code: 529 - overloaded, request req_{}A1b2"


def failing_tool(run, error, tool="fetch", meta=None, **end):
    return [
        tool_start(name=tool, run=run, meta=meta),
        tool_end("c1", run, meta, error=error, **end),
    ]


def failing_model(run, error, meta=None):
    return [event("llm_start", run, meta, model="large"), event("llm_end", run, meta, error=error)]


def fails(run, error, meta=None):
    if error is None:
        return [event("run_end", run, meta, status="failed")]
    return [event("error.fatal", run, meta, error=error)]


def causes(hub, **query):
    groups = hub.get("/api/stats/errors", **query)["groups"]
    return [(group["toolName"] or group["model"], group["count"]) for group in groups]


def run_ids(hub, **query):
    return {run["runId"] for run in hub.get("/api/runs", **query)["runs"]}


def send_outage(hub):
    """A model fails in three runs, an hour apart. A tool fails twice, and another in its words."""
    for n, (agent, version) in enumerate([("writer", "1"), ("planner", "2"), ("planner", "2")]):
        at = {"recordedAtMs": EVENING + n * HOUR, "wallClockMs": EVENING + n * HOUR}
        meta = {**at, "agent": agent, "concurrent": True, "labels": {"version": version}}
        tool = "search" if n == 2 else "fetch"
        hub.send(failing_tool(f"r{n}", f"timed out after {n + 5} s", tool, meta))
        hub.send(failing_model(f"r{n}", OVERLOADED.format(n), meta))
        hub.send(fails(f"r{n}", OVERLOADED.format(n), meta))


def test_each_cause_has_its_count_trend_agents_versions_and_an_example(start_hub):
    hub = start_hub("--retain", "9999d")
    send_outage(hub)
    answer = hub.get("/api/stats/errors", since=EVENING, until=EVENING + 24 * HOUR - 1)
    assert (causes(hub), answer["total"]) == ([("large", 3), ("fetch", 2), ("search", 1)], 6)
    top, fetch, search = answer["groups"]
    assert (top["agents"], top["versions"], top["runs"]) == (["planner", "writer"], ["2", "1"], 3)
    assert (top["firstAtMs"], top["lastAtMs"]) == (EVENING, EVENING + 2 * HOUR)
    assert top["trend"] == [1, 1, 1] + [0] * 21
    example = hub.get(f"/api/runs/{top['example']['run']}/calls/{top['example']['n']}")
    assert example["error"] == top["message"] == OVERLOADED.format(2)

    assert fetch["fingerprint"] == search["fingerprint"]
    assert run_ids(hub, error=fetch["fingerprint"]) == {"r0", "r1", "r2"}
    assert run_ids(hub, error=fetch["fingerprint"], tool="fetch", sort="cost") == {"r0", "r1"}
    assert run_ids(hub, tool="search") == {"r2"}
    assert causes(hub, agent="writer", tool="fetch") == [("fetch", 1)]
    assert [group.count for group in Reader(hub.url).errors(label="version:2")] == [2, 1, 1]

    later = hub.get("/api/stats/errors", since=EVENING + 1, limit=1)
    assert (later["total"], later["truncated"]) == (4, True)
    assert [(g["count"], g["firstAtMs"], g["firstEverAtMs"]) for g in later["groups"]] == [
        (2, EVENING + HOUR, EVENING)
    ]
    assert call(hub, "DELETE", "/api/runs", params={"tool": "fetch"}).json()["deleted"] == 2
    assert sorted(causes(hub)) == [("large", 1), ("search", 1)]


LONG = "\n".join(["Build started"] * 100 + ["error: no such crate"] + ["Cleaning up"] * 100)
CHILD = {"parentRunId": "r1"}
BLAMED = {
    "its call's error": ([*failing_tool("r1", "no route"), *fails("r1", "no route")], "fetch", 1),
    "a long one": ([*failing_tool("r1", LONG), *fails("r1", LONG)], "fetch", 1),
    "wrapped": (
        [
            *failing_model("r1", "529 the servers are busy"),
            *fails("r1", "Gave up: 529 the servers are busy"),
        ],
        "large",
        1,
    ),
    "no words of its own": ([*failing_tool("r1", "no route"), *fails("r1", None)], "fetch", 1),
    "the call had none": ([*failing_tool("r1", True), *fails("r1", "no route")], "fetch", 1),
    "a call cut short": ([tool_start(name="fetch"), *fails("r1", "out of memory")], "fetch", 1),
    "a late end": (
        [tool_start(name="fetch"), *fails("r1", "no route"), tool_end(error="no route")],
        "fetch",
        1,
    ),
    "its sub-agent's": (
        [
            event("run_start"),
            *failing_model("sub", "no quota", CHILD),
            *fails("sub", "no quota"),
            *fails("r1", "no quota"),
        ],
        "large",
        2,
    ),
    "nothing else": (fails("r1", "bad plan"), None, 1),
}


@pytest.mark.parametrize("case", BLAMED)
def test_a_failed_run_is_grouped_as_its_incident_is(shared_hub, case):
    hub, (events, subject, count) = shared_hub, BLAMED[case]
    for each in events:
        hub.send([each], source=case)
        # A query stores each event in a write of its own.
        found = causes(hub, source=case)
    assert found == [(subject, count)]
    (group,) = hub.get("/api/stats/errors", source=case)["groups"]
    alert = only_run(hub, source=case, runId="r1")["alerts"][0]
    assert (alert["toolName"] or alert["model"]) == subject
    assert alert["fingerprint"] == group["fingerprint"]


def test_a_handled_error_and_a_later_failure_are_two_and_a_denial_is_none(shared_hub):
    events = [
        *failing_tool("r1", "not allowed", "deploy", denied=True),
        *failing_tool("r1", "cancelled", "build"),
        *failing_tool("r1", "no route"),
        *fails("r1", "bad plan"),
    ]
    shared_hub.send(events, source="handled")
    assert set(causes(shared_hub, source="handled")) == {("fetch", 1), (None, 1)}
    assert run_ids(shared_hub, tool="deploy") == {"r1"}


@pytest.mark.parametrize("log", ["", "Retrying\n" * 10_000], ids=["short", "long"])
def test_a_tool_that_says_why_in_its_result_is_grouped_by_that(shared_hub, log):
    hub, source = shared_hub, f"results of {len(log)}"
    for result in ("error: 503 for item 1", "error: no route", "error: 503 for item 2"):
        hub.send(failing_tool("r1", True, result=log + result), source=source)
    hub.send(fails("r1", None), source=source)
    groups = hub.get("/api/stats/errors", source=source)["groups"]
    found = [(group["message"], group["count"]) for group in groups]
    assert found == [("error: 503 for item 2", 2), ("error: no route", 1)]
    assert only_run(hub, source=source)["alerts"][0]["fingerprint"] == groups[0]["fingerprint"]
