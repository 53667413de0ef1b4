"""For any filter and range, the API, the CSV and the terminal give what a naive model does."""

import csv
import io
import random

import pytest

from tests.cli.commands import livehub
from tests.history.query.figures import fleet
from tests.support import call

FILTERS = [
    {"agent": "a"},
    {"sessionId": "s1"},
    {"status": "failed"},
    {"label": "version:1"},
    {"model": "m1"},
    {"tool": "read"},
]
OPTIONS = {"sessionId": "session"}
SUMS = "llmCalls", "inputTokens", "costUsd", "unpricedCalls"


def random_query(dice, runs):
    query = {"by": dice.choice(fleet.GROUPINGS), "tz": dice.choice(fleet.ZONES)}
    for chosen in dice.sample(FILTERS, dice.choice([0, 0, 1, 2])):
        query |= chosen
    # Edges fall on a call, or a millisecond to either side of one.
    times = [each.at for run in runs for each in run.calls]
    edges = sorted(dice.choice(times) + dice.choice([-1, 0, 1]) for _ in range(2))
    for name, edge in zip(("since", "until"), edges, strict=True):
        if dice.random() < 0.6:
            query[name] = edge
    return query


def flat(figures):
    return figures | {"inputTokens": figures["usage"]["input"]}


def check(hub, runs, query):
    expected = fleet.naive_usage(runs, query)
    names = [*next(iter(expected.values()), SUMS)]
    answer = hub.get("/api/stats/usage", **query)
    groups = {group["key"]: {n: flat(group)[n] for n in names} for group in answer["groups"]}
    assert groups == expected, query
    for name in SUMS:
        assert (flat(answer["total"])[name] or 0) == sum(g[name] or 0 for g in expected.values())

    dearest = hub.get("/api/stats/usage", **query, limit=1)
    assert (dearest["total"], dearest["truncated"]) == (answer["total"], len(expected) > 1), query
    assert dearest["groups"] == answer["groups"][:1], query

    text = call(hub, "GET", "/api/stats/usage.csv", params=query).content.decode("utf-8-sig")
    rows = {row[query["by"]].lstrip("'") or None: row for row in csv.DictReader(io.StringIO(text))}
    numbers = {k: {n: float(r[n]) if r[n] else None for n in names} for k, r in rows.items()}
    assert numbers == expected, query
    for key, row in rows.items():
        assert (row["costPartial"] == "true") == (expected[key]["unpricedCalls"] > 0)


def check_terminal(hub, runs, query):
    by = "session" if query["by"] == "sessionId" else query["by"]
    options = [
        f"--{OPTIONS.get(name, name)}={value}" for name, value in (query | {"by": by}).items()
    ]
    lines = livehub(hub.url, "stats", *options).out.replace("at least ", "").splitlines()
    printed = {cells[0]: cells[1:] for cells in map(str.split, lines)}
    for key, group in fleet.naive_usage(runs, query).items():
        count, second, *_, calls, tokens, _, cost = printed[key or "(none)"]
        sub_runs = int(second) if "SUB-RUNS" in lines[1] else 0
        assert (int(count), sub_runs) == (group["runs"], group["subRuns"])
        assert (int(calls), tokens) == (group["llmCalls"], f"{group['inputTokens']:,}")
        if group["costUsd"]:
            assert float(cost[1:]) == pytest.approx(group["costUsd"], abs=0.0051)


@pytest.mark.parametrize("seed", range(3))
def test_usage_is_what_a_naive_model_gives(start_hub, seed):
    dice, hub = random.Random(seed), start_hub("--retain", "9999d")
    runs = fleet.make_runs(dice, 40)
    for run in runs:
        # A run that ends would interrupt a sub-agent that has not.
        if any(ancestor.status for ancestor in run.ancestors()):
            run.status = run.status or "completed"
    hub.send(list(fleet.openings(runs)))
    for run in reversed(runs):
        hub.send(list(fleet.work(run)))
    for _ in range(25):
        check(hub, runs, random_query(dice, runs))

    ids = {run["runId"]: run["id"] for run in hub.get("/api/runs")["runs"]}
    for doomed in dice.sample([run for run in runs if run.status], 4):
        call(hub, "DELETE", f"/api/runs/{ids[doomed.name]}")
        runs = [run for run in runs if doomed not in (run, *run.ancestors())]
    for _ in range(15):
        check(hub, runs, random_query(dice, runs))
    for _ in range(3):
        check_terminal(hub, runs, random_query(dice, runs))
