import pytest

from tests.support import PATIENCE, call, event, only_run, tool_end, tool_start

OWN = {"concurrent": True}


def run_ids(hub, **filters):
    return [run["runId"] for run in hub.get("/api/runs", **filters)["runs"]]


def test_pages_are_stable_while_runs_arrive(shared_hub):
    hub = shared_hub
    hub.send([event("run_end", f"p{n}") for n in range(120)], source="paging")
    seen, cursor = [], ""
    while cursor is not None:
        page = hub.get("/api/runs", source="paging", cursor=cursor)
        seen, cursor = [*seen, [run["runId"] for run in page["runs"]]], page["next"]
        hub.send([event("run_end", f"new{len(seen)}")], source="paging")
    assert [len(page) for page in seen] == [50, 50, 20]
    assert [id for page in seen for id in page] == [f"p{n}" for n in reversed(range(120))]


def test_filters(shared_hub):
    hub = shared_hub
    hub.send([tool_start(run="f1", meta={"agent": "a", "sessionId": "s"})], source="filters")
    first = only_run(hub, source="filters")["startedAtMs"]
    hub.wait_for(lambda: hub.get("/api/live")["atMs"] > first)
    hub.send([event("error.fatal", "f2", {"agent": "b"})], source="filters")
    for filters, expected in [
        ({}, ["f2", "f1"]),
        ({"agent": "a"}, ["f1"]),
        ({"sessionId": "s"}, ["f1"]),
        ({"runId": "f2"}, ["f2"]),
        ({"status": "running"}, ["f1"]),
        ({"status": "failed,lost"}, ["f2"]),
        ({"since": first + 1}, ["f2"]),
        ({"until": first}, ["f1"]),
        ({"limit": 1}, ["f2"]),
    ]:
        assert run_ids(hub, source="filters", **filters) == expected, filters
    buckets = hub.get("/api/runs/histogram", source="filters")["buckets"]
    assert (sum(b["runs"] for b in buckets), sum(b["failed"] for b in buckets)) == (2, 1)


@pytest.mark.parametrize("query", ["status=done", "limit=0", "since=yesterday", "cursor=x"])
def test_a_bad_filter_is_named(shared_hub, query):
    answer = call(shared_hub, "GET", f"/api/runs?{query}")
    assert answer.status_code == 400
    assert answer.json()["error"].startswith(query.partition("=")[0] + ":")
    assert answer.json()["error"].endswith(f"; got {query.partition('=')[2]!r}")


@pytest.fixture(scope="module")
def searchable(shared_hub):
    def send(*events):
        shared_hub.send(events, source="search")

    send(event("turn_start", "a", OWN, userPrompt="When is high tide at the Café? 庭園の水やり"))
    shared_hub.get("/api/runs")
    send(tool_start("c1", "get_weather", "a"), tool_end("c1", "a", result={"sky": "overcast"}))
    send(event("llm_start", "b", OWN), *(event("token", "b", content=t) for t in ("Lav", "ender")))
    send(event("llm_end", "b"), tool_start(run="b"), tool_end(run="b", error="probe offline"))
    send(event("error.fatal", "c", OWN, error='left\0right NOT "quoted" tide'))
    send(*(event("run_end", f"filler{n}", OWN) for n in range(600)))
    return shared_hub


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("TIDE", ["c", "a"]),
        ("tide get_weather", ["a"]),
        ("tide lavender", []),
        ("cafe", ["a"]),
        ("庭園", ["a"]),
        ("overcast", ["a"]),
        ("lavender offline", ["b"]),
        ("laven", []),
        ("laven*", ["b"]),
        ("right", ["c"]),
        ('NOT "quoted', ["c"]),
        ("tide OR probe", []),
        ("( tide -", ["c", "a"]),
        *[
            (odd, [])
            for odd in ('"', "*", "text:x", "'; DROP TABLE runs", "\0", "NEAR(", "^a" * 999)
        ],
    ],
)
def test_anything_typed_is_a_search(searchable, words, expected):
    assert run_ids(searchable, source="search", q=words) == expected


def test_detail_and_events_show_text_that_is_still_streaming(shared_hub):
    hub = shared_hub
    tokens = [event("token", content=f"{n} ") for n in range(500)]
    hub.send([event("llm_start"), *tokens], source="streaming")
    text = "".join(f"{n} " for n in range(500))
    run = only_run(hub, source="streaming")
    assert [(c["content"], c["outcome"], c["durationMs"]) for c in run["calls"]] == [
        (text, None, None)
    ]
    events = hub.get(f"/api/runs/{run['id']}/events")["events"]
    assert "".join(e["payload"]["content"] for e in events[1:]) == text
    assert sum(e["payload"].get("count", 1) for e in events[1:]) == 500
    assert len(events) < 20


def test_events_page_and_keep_unknown_types(shared_hub):
    hub = shared_hub
    hub.send([event("note", n=n) for n in range(300)], source="events")
    path, seen, cursor = f"/api/runs/{only_run(hub, source='events')['id']}/events", [], ""
    while cursor is not None:
        page = hub.get(path, cursor=cursor, limit=128)
        seen, cursor = seen + page["events"], page["next"]
    assert [(e["type"], e["payload"]["n"]) for e in seen] == [("note", n) for n in range(300)]


def test_costs_come_from_the_price_list_and_add_up(shared_hub):
    usage = {"input": 1_000_000, "cacheRead": 400_000, "output": 100_000}
    calls = [("gpt-4o", "openai"), ("gpt-4o", "my-gateway"), ("home-made", None)]
    for model, provider in calls:
        start = event("llm_start", model=model, provider=provider)
        shared_hub.send([start, event("llm_end", usage=usage)], source="cost")
    run = only_run(shared_hub, source="cost")
    assert [c["costUsd"] for c in run["calls"]] == [3.0, 3.0, None]
    assert (run["costUsd"], run["usage"]["input"]) == (6.0, 3_000_000)


def test_deleting_a_run_takes_it_out_of_everything(hub):
    decision = {"decisionId": "d", "task": "t", "decisionType": "rollback", "reasoning": "r"}
    hub.send([tool_start(name="rare"), tool_end(), event("decision", **decision)])
    path = f"/api/runs/{only_run(hub)['id']}"
    assert call(hub, "DELETE", path).status_code == 409
    hub.send([event("error.fatal"), tool_start(run="kept"), tool_end(run="kept")])
    assert call(hub, "DELETE", path).status_code == 204
    assert call(hub, "GET", path).status_code == call(hub, "DELETE", path).status_code == 404
    assert (run_ids(hub), run_ids(hub, q="rare")) == (["kept"], [])
    assert [tool["name"] for tool in hub.get("/api/stats/tools")["tools"]] == ["search"]
    assert hub.get("/api/decisions")["decisions"] == hub.get("/api/alerts")["alerts"] == []
    assert hub.get("/api/live")["alerts"] == []


def test_old_runs_expire_and_live_ones_stay(start_hub):
    hub = start_hub("--retain", "500ms")
    hub.send([tool_start(run="live", meta=OWN), tool_start(), tool_end(), event("run_end")])
    posted = {"sessionId": "s", "toolName": "t", "input": 1, "success": True, "durationMs": 1}
    call(hub, "POST", "/api/tool-executions", json=posted)
    hub.wait_for(lambda: hub.get("/api/stats/tools")["totalExecutions"] == 0, PATIENCE)
    assert run_ids(hub) == ["live"]


def test_a_live_run_that_fills_the_folder_costs_no_recent_decision(start_hub):
    hub = start_hub("--max-size", "1MB")
    decision = {"sessionId": "s", "task": "t", "decisionType": "rollback", "reasoning": "r"}
    call(hub, "POST", "/api/decisions", json=decision)
    hub.send([tool_start(str(n), args="x" * 50_000) for n in range(40)])
    hub.send([event("run_end", "ended", OWN)])
    hub.wait_for(lambda: run_ids(hub) == ["r1"], PATIENCE)
    assert (len(only_run(hub)["calls"]), hub.get("/api/stats/decisions")["total"]) == (40, 1)


def test_a_resumed_run_is_found_by_either_id(shared_hub):
    hub, session = shared_hub, {"agent": "asker", "sessionId": "resumed"}
    hub.send([event("wait_start", "before", session)], source="here")
    hub.send([tool_start(run="after", meta=session | {"resumesRunId": "before"})], source="there")
    assert run_ids(hub, runId="after") == run_ids(hub, runId="before") == ["before"]
    assert len(hub.get("/api/live", source="there", runId="after")["runs"]) == 1


def test_the_folder_stays_under_its_cap_and_keeps_the_newest(start_hub):
    cap = 10_000_000
    hub = start_hub("--max-size", "10MB")

    def size():
        return sum(path.stat().st_size for path in hub.data.iterdir())

    for batch in range(60):
        events = []
        for n in range(batch * 10, batch * 10 + 10):
            text = " ".join(f"w{n}x{i}" for i in range(1000))
            events += [event("turn_start", f"r{n}", userPrompt=text), event("run_end", f"r{n}")]
        hub.send(events)
        if batch % 10 == 9:
            hub.wait_for(lambda: size() < cap, PATIENCE)
    kept = run_ids(hub, limit=1000)
    assert 20 < len(kept) < 450
    assert kept == [f"r{599 - n}" for n in range(len(kept))]
    assert (run_ids(hub, q="w0x5"), run_ids(hub, q="w599x5")) == ([], ["r599"])


def test_ended_since_goes_by_the_end_and_not_the_start(shared_hub):
    hub = shared_hub
    events = [tool_start(run=run, meta=OWN) for run in ("long", "open")]
    hub.send([*events, event("run_end", "short", OWN)], source="ends")
    since = only_run(hub, source="ends", runId="short")["endedAtMs"] + 1
    hub.wait_for(lambda: hub.get("/api/live")["atMs"] > since)
    hub.send([event("run_end", "long", OWN)], source="ends")
    assert run_ids(hub, source="ends", endedSince=since) == ["long"]
    assert run_ids(hub, source="ends", endedSince=0) == ["short", "long"]


def test_agents_are_listed_once_each_in_order_up_to_a_limit(hub):
    assert hub.get("/api/agents") == {"agents": []}
    hub.send([event("run_end", f"r{n}", {"agent": agent}) for n, agent in enumerate("bab")])
    assert hub.get("/api/agents") == {"agents": ["a", "b"]}
    hub.send([event("run_end", f"c{n}", {"agent": f"c{n}"}) for n in range(1000)])
    assert len(hub.get("/api/agents")["agents"]) == 1000


def test_long_events_read_back_whether_or_not_they_were_compressed(shared_hub):
    results = ["tide " * 1000, "kelp " * 40_000, "wave " * 40_000]
    for n, result in enumerate(results):
        shared_hub.send([tool_start(str(n)), tool_end(str(n), result=result)], "compressed")
        id = only_run(shared_hub, source="compressed")["id"] if n != 1 else None
    events = shared_hub.get(f"/api/runs/{id}/events")["events"]
    assert [each["payload"]["result"] for each in events[1::2]] == results
