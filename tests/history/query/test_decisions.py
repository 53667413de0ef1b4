import pytest

from tests.support import call, event, only_run, tool_end, tool_start

DECISION = {"task": "Find tides", "decisionType": "tool_selection", "reasoning": "It is fastest"}
EXECUTION = {"toolName": "search", "input": {"q": 1}, "success": True, "durationMs": 5}


def post(hub, path, status=201, **body):
    answer = call(hub, "POST", f"/api/{path}", json=body)
    assert answer.status_code == status, answer.text
    return answer.json()


def test_statistics_of_nothing_are_null(shared_hub):
    stats = shared_hub.get("/api/stats/decisions", sessionId="none")
    outcomes = ("success", "partial_success", "failure", "abandoned", "pending")
    assert stats == {
        "total": 0,
        "byType": {},
        "byOutcome": dict.fromkeys(outcomes, 0),
        "averageConfidence": None,
        "successRate": None,
    }
    assert shared_hub.get("/api/stats/tools", sessionId="none") == {
        "totalExecutions": 0,
        "uniqueTools": 0,
        "tools": [],
    }


def test_decisions_outcomes_and_their_statistics(shared_hub):
    hub = shared_hub
    ids = [
        post(hub, "decisions", **DECISION, threadId="s1", confidence=confidence)["id"]
        for confidence in (0.2, 1, None)
    ]
    post(hub, f"decisions/{ids[0]}/outcome", 200, outcome="failure", notes="first try")
    post(hub, f"decisions/{ids[0]}/outcome", 200, outcome="success", actualResult="06:10")
    post(hub, f"decisions/{ids[1]}/outcome", 200, outcome="partial_success")
    post(hub, "decisions/unknown/outcome", 404, outcome="success")
    listed = hub.get("/api/decisions", threadId="s1")["decisions"]
    assert [d["id"] for d in listed] == ids[::-1]
    assert (listed[2]["actualResult"], listed[2]["notes"]) == ("06:10", None)
    stats = hub.get("/api/stats/decisions", sessionId="s1")
    assert (stats["total"], stats["byType"], stats["successRate"]) == (
        3,
        {"tool_selection": 3},
        0.5,
    )
    assert (stats["averageConfidence"], stats["byOutcome"]["pending"]) == (pytest.approx(0.6), 1)


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("decisions", DECISION, "sessionId is required"),
        ("decisions", {**DECISION, "sessionId": "s", "confidence": 1.5}, "confidence"),
        ("decisions", {**DECISION, "sessionId": "s", "decisionType": "hunch"}, "error_recovery"),
        ("tool-executions", {**EXECUTION, "sessionId": "s", "durationMs": -1}, "durationMs"),
        ("tool-executions", {**EXECUTION, "sessionId": "s", "success": "yes"}, "success"),
    ],
)
def test_a_bad_body_names_its_field(shared_hub, path, body, named):
    assert named in post(shared_hub, path, 400, **body)["error"]


def test_default_list_sizes(shared_hub):
    meta = {"sessionId": "many"}
    shared_hub.send(
        [event("decision", meta=meta, decisionId=f"m{n}", **DECISION) for n in range(130)]
    )
    sizes = [
        len(shared_hub.get("/api/decisions", **query)["decisions"])
        for query in (meta, {}, {"limit": 120})
    ]
    assert sizes == [50, 100, 120]


def test_producers_that_pick_the_same_decision_id_do_not_collide(shared_hub):
    hub = shared_hub
    for source in ("one", "two"):
        meta = {"sessionId": source}
        hub.send([event("decision", meta=meta, decisionId="a/1", **DECISION)] * 2, source=source)
    for source, outcome in (("one", "success"), ("two", "failure")):
        used = [tool_start(name=source, decisionId="a/1"), tool_end()]
        hub.send(
            [*used, event("decision_outcome", decisionId="a/1", outcome=outcome)], source=source
        )
    for source, outcome in (("one", "success"), ("two", "failure")):
        run = only_run(hub, source=source)
        (decision,) = run["decisions"]
        (linked,) = hub.get("/api/tool-executions", decisionId=decision["id"])["executions"]
        assert (decision["outcome"], linked["toolName"]) == (outcome, source)
        assert run["calls"][0]["decisionId"] == decision["id"]
    post(hub, "decisions/a%2F1/outcome", 200, outcome="abandoned")
    assert hub.get("/api/decisions/a%2F1")["outcome"] == "abandoned"


def test_streamed_and_posted_calls_are_both_executions(hub):
    events = [event("run_start", meta={"sessionId": "s"})]
    for ms in range(10, 1000, 10):
        events += [tool_start(), tool_end(durationMs=ms, error=ms <= 100)]
    hub.send([*events, tool_start("open"), tool_start("skipped", notDispatched=True)])
    post(hub, "tool-executions", sessionId="s", **EXECUTION | {"durationMs": 1000})
    post(hub, "tool-executions", sessionId="other", **EXECUTION | {"toolName": "a\0b"})
    executions = hub.get("/api/tool-executions", sessionId="s", limit=2)["executions"]
    assert [(e["durationMs"], e["runId"]) for e in executions] == [(1000, None), (990, "r1")]
    (exact,) = hub.get("/api/stats/tools", sessionId="s")["tools"]
    figures = ("count", "successRate", "averageDurationMs", "p50Ms", "p95Ms")
    assert [exact[name] for name in figures] == [100, 0.9, 505, 500, 950]
    overall = hub.get("/api/stats/tools")
    assert [tool["name"] for tool in overall["tools"]] == ["search", "a\0b"]
    assert [overall["tools"][0][name] for name in figures] == pytest.approx(
        [100, 0.9, 505, 500, 950], rel=0.045
    )
    assert sum(bucket["count"] for bucket in exact["histogram"]) == 100


def test_timing_imports_and_exports(shared_hub):
    hub, imported = shared_hub, {"search": {"min": 5, "max": 90_000, "sum": 90_140, "n": 4}}
    assert call(hub, "PUT", "/api/timing?agent=timed", json=imported).json() == imported
    odd = dict.fromkeys(("message", "threadId"), imported["search"])
    assert call(hub, "PUT", "/api/timing?agent=odd", json=odd).json() == odd
    meta = {"agent": "timed"}
    hub.send([tool_start(meta=meta), tool_end(durationMs=2), tool_start("c2")], source="timing")
    assert hub.get("/api/timing", agent="timed") == {
        "search": {"min": 2, "max": 90_000, "sum": 90_142, "n": 5}
    }
    (threshold,) = hub.get("/api/thresholds", agent="timed")["thresholds"]
    assert threshold["reason"] == "2 times the longest of 5 calls (90 s)"
    assert hub.get("/api/live", agent="timed")["runs"][0]["tools"][0]["thresholdMs"] == 180_000


def test_a_cancelled_call_is_interrupted_and_no_failure(hub):
    events = [event("run_start", meta={"sessionId": "s"}), tool_start(), tool_end(durationMs=5)]
    hub.send([*events, tool_start(), tool_end(durationMs=9000, error="cancelled")])
    for wanted in ({}, {"sessionId": "s"}):
        stats = hub.get("/api/stats/tools", **wanted)
        (tool,) = stats["tools"]
        assert (tool["count"], tool["successRate"], tool["averageDurationMs"]) == (1, 1, 5)
        assert [calls["count"] for calls in stats["interrupted"]] == [1]
