"""A request that a span and a client both report."""

import pytest

from hub.engine import records
from tests.engine.bench import Bench, rule
from tests.support import event

CLIENT = {"agent": "client", "concurrent": True, "labels": {"user": "ana"}}
SPANS = {"agent": "spans", "concurrent": True}


def report(run, meta, response):
    end = {"usage": {"input": 10, "output": 5}, "costUsd": 1, "responseId": response}
    return event("llm_start", run, meta), event("llm_end", run, fromSpan=run == "span", **end)


def spend(bench, response, span_first, parent=None):
    tree = {"parentRunId": parent} if parent else {}
    reports = [report("client", CLIENT | tree, response), report("span", SPANS | tree, response)]
    for events in reversed(reports) if span_first else reports:
        bench.send(*events)
        bench.restart()


@pytest.mark.parametrize("span_first", [False, True])
@pytest.mark.parametrize(
    ("limit", "parent"),
    [
        (rule("budget_exceeded", agent="client", cost_usd=1.5), None),
        (rule("budget_exceeded", agent="client", tokens=20), None),
        (rule("budget_exceeded", agent="top", cost_usd=1.5), "top"),
        (rule("spend_exceeded", by="label:user", cost_usd=1.5), None),
        (rule("spend_exceeded", by="all", cost_usd=1.5), None),
    ],
    ids=["cost", "tokens", "a parent of both", "a label of one", "the whole hub"],
)
def test_each_limit_counts_it_once_whichever_comes_first(limit, parent, span_first):
    bench = Bench(rules=(limit,))
    bench.send(event("run_start", "top", {"agent": "top"}))
    spend(bench, "first", span_first, parent)
    assert bench.heard() == []
    spend(bench, "second", span_first, parent)
    assert [state for _, state in bench.heard()] == ["firing"]
    assert bench.run("client")["costUsd"] + bench.run("span")["costUsd"] == 2


def test_a_deleted_run_is_not_remembered_for_its_responses(bench):
    bench.send(*report("span", SPANS, "first"), event("run_end", "span"))
    bench.apply(records.DeleteRuns([records.RunName(bench.run("span")["id"], "w1", "span")]))
    assert bench.engine.state.responses == {}


@pytest.mark.parametrize(("more", "unpriced"), [({}, 0), ({"webSearches": 5}, 1)])
def test_fees_that_an_earlier_span_missed_make_the_cost_a_lower_bound(bench, more, unpriced):
    usage = {"input": 1000, "output": 5}
    for run, meta, used in ("span", SPANS, usage), ("client", CLIENT, usage | more):
        end = event("llm_end", run, usage=used, responseId="same", fromSpan=run == "span")
        bench.send(event("llm_start", run, meta, model="listed"), end)
    assert (bench.run("span")["costUsd"], bench.run("client")["costUsd"]) == (1, 0)
    assert bench.run("client")["unpricedCalls"] == unpriced
