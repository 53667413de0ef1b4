import csv
import io
from datetime import datetime

import pytest

from tests.history.worked_case import EVENING, HOUR, model_call, send_worked_case
from tests.hubs import ThreadHub
from tests.support import call, event, only_run


@pytest.fixture(scope="module")
def hub():
    with ThreadHub("--retain", "9999d") as hub:
        send_worked_case(hub)
        yield hub


def usage(hub, *fields, **query):
    groups = call(hub, "GET", "/api/stats/usage", params=query).json()["groups"]
    return [(group["key"], *(group[field] for field in fields)) for group in groups]


def run_ids(hub, **query):
    return [run["runId"] for run in call(hub, "GET", "/api/runs", params=query).json()["runs"]]


def test_each_grouping_counts_each_call_once_dearest_first(hub):
    fields = "runs", "llmCalls", "costUsd", "unpricedCalls"
    assert usage(hub, *fields, by="agent") == [
        ("planner", 4, 5, 7.5, 0),
        ("helper", 1, 2, 0.25, 1),
        ("=cron", 1, 0, None, 0),
    ]
    assert usage(hub, *fields, by="model") == [
        ("large", 3, 3, 6.0, 0),
        ("small", 2, 3, 1.75, 0),
        ("homemade", 1, 1, None, 1),
    ]
    assert usage(hub, *fields, by="sessionId") == [
        (None, 3, 2, 5.0, 0),
        ("tides", 2, 5, 2.75, 1),
    ]
    for by in ("agent", "model", "sessionId", "day", "label:version", "label:unused"):
        total = hub.get("/api/stats/usage", by=by)["total"]
        assert (total["costUsd"], total["llmCalls"], total["usage"]["input"]) == (7.75, 7, 7000)


def test_a_label_compares_versions(hub):
    assert usage(hub, "runs", "failed", "p50Ms", "p95Ms", "costUsd", by="label:version") == [
        ("1.10", 2, 1, 10_000, 30_000, 5.0),
        ("1.9", 2, 0, 4000, 2 * HOUR, 2.75),
        (None, 1, 0, 1000, 1000, None),
    ]


def test_a_day_is_the_viewers_and_goes_by_when_each_call_started(hub):
    fields = "runs", "costUsd"
    assert usage(hub, *fields, by="day") == [("2026-03-08", 4, 6.0), ("2026-03-07", 2, 1.75)]
    assert usage(hub, *fields, by="day", tz="Asia/Kathmandu") == [("2026-03-08", 5, 7.75)]
    assert usage(hub, *fields, by="day", tz="America/New_York") == [
        ("2026-03-08", 3, 5.0),
        ("2026-03-07", 2, 2.75),
    ]


@pytest.mark.parametrize("by", ["agent", "model", "sessionId", "day", "label:version"])
def test_each_group_leads_to_just_its_runs(hub, by):
    for key, runs, sub_runs in usage(hub, "runs", "subRuns", by=by):
        name, _, label = by.partition(":")
        query = {"without": by} if key is None else {name: f"{label}:{key}" if label else key}
        assert len(run_ids(hub, **query)) == runs + sub_runs, key


def test_filters_choose_runs_for_lists_and_sums_alike(hub):
    for query, runs, cost in [
        ({"label": "version:1.9"}, {"ask", "sub", "again"}, 2.75),
        ({"label": ["version:1.10", "team:a:b"]}, {"good"}, 1.0),
        ({"model": "homemade"}, {"sub"}, 0.25),
        ({"status": "failed"}, {"bad"}, 4.0),
        ({"q": "tomorrow"}, {"again"}, 1.5),
        ({"since": EVENING + 9 * HOUR, "agent": "planner"}, {"good", "bad"}, 5.0),
        ({"label": "version:2"}, set(), None),
        ({"q": "?"}, set(), None),
    ]:
        for sort in ("newest", "oldest", "cost", "duration"):
            assert set(run_ids(hub, sort=sort, **query)) == runs, (query, sort)
        get = lambda path: call(hub, "GET", path, params=query).json()  # noqa: B023, E731
        assert get("/api/stats/usage")["total"]["costUsd"] == cost, query
        assert sum(b["runs"] for b in get("/api/runs/histogram")["buckets"]) == len(runs)


@pytest.mark.parametrize(
    ("sort", "expected"),
    [
        ("cost", ["bad", "again", "ask", "good", "sub", "idle"]),
        ("duration", ["again", "bad", "good", "ask", "sub", "idle"]),
        ("oldest", ["ask", "sub", "again", "good", "bad", "idle"]),
    ],
)
def test_sorted_lists_page(hub, sort, expected):
    seen, cursor = [], ""
    while cursor is not None:
        page = hub.get("/api/runs", sort=sort, limit=2, cursor=cursor)
        seen, cursor = seen + [run["runId"] for run in page["runs"]], page["next"]
    assert seen == expected


def test_a_shortened_answer_says_so_and_totals_everything(hub):
    answer = hub.get("/api/stats/usage", by="model", limit=1)
    assert (len(answer["groups"]), answer["truncated"]) == (1, True)
    assert answer["total"] == hub.get("/api/stats/usage")["total"]


def test_the_csv_keeps_text_as_text(hub):
    def rows(by):
        content = call(hub, "GET", "/api/stats/usage.csv", params={"by": by}).content
        return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))

    assert [(row["agent"], row["costUsd"]) for row in rows("agent")] == [
        ("planner", "7.5"),
        ("helper", "0.25"),
        ("'=cron", ""),
    ]
    assert [row["label:version"] for row in rows("label:version")] == ["'1.10", "'1.9", ""]


def test_the_histograms_days_begin_at_the_viewers_midnight(hub):
    week = {"since": EVENING, "until": EVENING + 70 * HOUR, "buckets": 3}
    buckets = hub.get("/api/runs/histogram", tz="America/New_York", **week)["buckets"]
    assert buckets[0]["startMs"] == datetime.fromisoformat("2026-03-07T00:00-05").timestamp() * 1000
    # The clocks go forward on the second day.
    assert [((b["endMs"] - b["startMs"]) / HOUR, b["runs"]) for b in buckets[:2]] == [
        (24, 3),
        (23, 3),
    ]


def test_facets_and_a_sessions_order(hub):
    assert hub.get("/api/facets") == {
        "models": ["homemade", "large", "small"],
        "labels": {"team": ["a:b"], "version": ["1.10", "1.9"]},
    }
    ask, sub, again = (only_run(hub, runId=name) for name in ("ask", "sub", "again"))
    assert (ask["previousId"], ask["nextId"]) == (None, again["id"])
    assert (again["previousId"], again["nextId"], sub["nextId"]) == (ask["id"], None, None)


@pytest.mark.parametrize(
    "query", ["by=colour", "tz=Mars/Base", "tz=../x", "label=version", "day=today", "without=x"]
)
def test_a_bad_parameter_is_named(hub, query):
    answer = call(hub, "GET", f"/api/stats/usage?{query}")
    assert answer.status_code == 400
    assert answer.json()["error"].startswith(query.partition("=")[0] + ": expected")


def test_sums_follow_late_labels_late_costs_and_deletion(shared_hub):
    hub, fields = shared_hub, ("llmCalls", "costUsd", "unpricedCalls")
    hub.send(model_call("r1", "odd\0name", None))
    assert usage(hub, *fields, by="model") == [("odd\0name", 1, None, 1)]
    hub.send([event("llm_cost", meta={"labels": {"v": "1"}}, costUsd=2)])
    hub.send([event("llm_cost", meta={"branch": "no call"}, costUsd=1), event("run_end")])
    assert usage(hub, *fields, by="model") == [("odd\0name", 1, 2, 0), (None, 0, 1, 0)]
    assert usage(hub, *fields, by="label:v") == [("1", 1, 3, 0)]
    call(hub, "DELETE", f"/api/runs/{only_run(hub)['id']}")
    assert usage(hub, by="day") == usage(hub, by="label:v") == []


def test_a_range_of_calls_lists_the_runs_that_usage_counts(hub):
    differs = False
    for start in range(-1, 8):
        for hours in (0.5, 24):
            since = EVENING + start * HOUR + 1
            within = {"since": since, "until": since + int(hours * HOUR)}
            groups = usage(hub, "runs", "subRuns", by="agent", **within)
            listed = run_ids(hub, rangeOf="calls", **within)
            assert len(listed) == sum(runs + sub_runs for _, runs, sub_runs in groups), within
            differs |= bool(set(listed) - set(run_ids(hub, **within)))
    assert differs
    everything = {"since": 1, "sort": "cost"}
    assert run_ids(hub, rangeOf="calls", **everything) == run_ids(hub, **everything)
