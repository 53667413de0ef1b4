import json
import random

import pytest

from hub.history.query.figures import intervals
from tests.cli.commands import livehub
from tests.history.worked_case import EVENING, model_call
from tests.support import DATA, call, event, tool_end, tool_start


def send_version(hub, version, *, count=40, cost=1.0, failing=0, tools=1):
    """Each run hands its work to a sub-agent, and takes a second or a little more."""
    events = []
    for n in range(count):
        run, sub = f"{version}-{n}", f"{version}-{n}-sub"
        start, end = (
            {"recordedAtMs": at, "wallClockMs": at} for at in (EVENING, EVENING + 1000 + n)
        )
        meta = {"agent": "planner", "concurrent": True, "labels": {"version": version}}
        events += [event("run_start", run, start | meta)]
        events += [event("run_start", sub, start | {"agent": "helper", "parentRunId": run})]
        events += model_call(sub, "homemade", cost and cost + n % 2, start)
        for _ in range(tools):
            events += [tool_start(run=sub, meta=start), tool_end(run=sub, meta=start)]
        status = "failed" if n < failing else "completed"
        events += [event("run_end", sub, end), event("run_end", run, end, status=status)]
    hub.send(events)


def measures(hub, **query):
    found = hub.get("/api/stats/compare", **query)["measures"]
    return {each["name"]: (each["a"], each["b"], each["verdict"]) for each in found}


def test_versions_are_compared_by_their_top_level_runs_with_sub_agents(start_hub):
    hub = start_hub("--retain", "9999d")
    send_version(hub, "1", tools=3)
    send_version(hub, "2", cost=2, failing=20)
    send_version(hub, "unpriced", cost=None)
    send_version(hub, "young", count=12, failing=12)
    hub.send([event("run_start", "live", {"labels": {"version": "2"}})])
    expected = {
        "costUsd": (1.5, 2.5, "higher"),
        "durationMs": (1019.5, 1019.5, "unclear"),
        "failed": (0, 0.5, "higher"),
        "interrupted": (0, 0, "unclear"),
        "toolCalls": (3, 1, "lower"),
    }
    assert measures(hub, a="1", b="2") == measures(hub, a="1", b="2", agent="planner") == expected
    side = hub.get("/api/stats/compare", a="1", b="2")["b"]
    assert side == {"key": "2", "runs": 40, "unended": 1, "unpricedCalls": 0}
    assert measures(hub, a="1", b="unpriced")["costUsd"] == (1.5, None, "unknown")
    young = measures(hub, a="1", b="young")
    assert (young["costUsd"][2], young["failed"][2]) == ("too_few", "higher")
    assert measures(hub, a="1", b="absent")["failed"] == (0, None, "too_few")
    assert call(hub, "GET", "/api/stats/compare?by=day&a=1&b=2").status_code == 400


def test_a_version_that_is_dearer_with_prices_missing_is_still_dearer(start_hub):
    hub = start_hub("--retain", "9999d")
    for version, cost in ("cheap", 1), ("gaps", 3), ("dear", 5):
        send_version(hub, version, cost=cost)
    hub.send(model_call("gaps-0-sub", "homemade", None, {"recordedAtMs": EVENING}))

    def cost(a, b):
        found = hub.get("/api/stats/compare", a=a, b=b)["measures"][0]
        return found["verdict"], found["low"], found["high"]

    assert cost("cheap", "gaps") == ("higher", pytest.approx(1.69, abs=0.01), None)
    assert cost("gaps", "cheap") == ("lower", None, pytest.approx(-1.69, abs=0.01))
    assert cost("dear", "gaps") == cost("gaps", "dear") == ("unknown", None, None)
    assert "Higher (by at least $1.69)" in livehub(hub.url, "compare", "cheap", "gaps").out


def test_sub_agents_do_not_make_a_version_look_safer(shared_hub):
    lines = (DATA / "inputs" / "versions.jsonl").read_text().splitlines()
    shared_hub.send([json.loads(line) for line in lines])
    (group,) = shared_hub.get("/api/stats/usage", by="label:version")["groups"]
    assert (group["runs"], group["subRuns"], group["failed"], group["ended"]) == (5, 20, 2, 5)


SAMPLES = {
    "long tails": (
        intervals.of_means,
        intervals.MIN_FOR_MEANS,
        lambda dice: dice.lognormvariate(0, 1.5),
    ),
    "rare failures": (
        intervals.of_shares,
        intervals.MIN_FOR_SHARES,
        lambda dice: dice.random() < 0.01,
    ),
    "common failures": (
        intervals.of_shares,
        intervals.MIN_FOR_SHARES,
        lambda dice: dice.random() < 0.4,
    ),
}


@pytest.mark.parametrize("kind", SAMPLES)
@pytest.mark.parametrize("times_larger", [1, 20])
def test_alike_versions_are_told_apart_one_time_in_a_hundred_at_most(kind, times_larger):
    (interval, fewest, draw), dice = SAMPLES[kind], random.Random(1)
    population = [draw(dice) for _ in range(10_000)]
    wrong = 0
    for _ in range(1000):
        low, high = interval(*(dice.choices(population, k=fewest * k) for k in (times_larger, 1)))
        wrong += not low <= 0 <= high
    assert wrong <= 10
