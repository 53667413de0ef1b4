"""Totals, budgets and labels across a run and its sub-agents, and limits on spending over time."""

import pytest

from hub.engine.policy import Price
from tests.engine.bench import HOUR, MINUTE, Bench, rule
from tests.support import event, tool_end, tool_start


def model_call(run, parent=None, meta=None, model="m", **end):
    meta = {"parentRunId": parent, "concurrent": True, **(meta or {})}
    return event("llm_start", run, meta, model=model), event("llm_end", run, meta, **end)


def totals(bench, run):
    run = bench.run(run)
    counts = run["unpricedCalls"], run["callsWithoutUsage"]
    return run["totalCostUsd"], run["totalUsage"]["input"], *counts


PARENT = model_call("boss", costUsd=1, usage={"input": 1})
CHILD = (*model_call("child", "boss", usage={"input": 10}), event("run_end", "child"))
GRANDCHILD = (*model_call("grandchild", "child", costUsd=0.25), event("run_end", "grandchild"))


@pytest.mark.parametrize(
    "order", [(PARENT, CHILD, GRANDCHILD), (GRANDCHILD, CHILD, PARENT), (GRANDCHILD, PARENT, CHILD)]
)
def test_totals_cover_all_descendants_in_any_order_of_arrival(bench, order):
    for events in order:
        bench.send(*events)
        bench.restart()
    assert totals(bench, "boss") == (1.25, 11, 1, 1)
    assert totals(bench, "child") == (0.25, 10, 1, 1)
    assert (bench.run("boss")["costUsd"], bench.run("child")["costUsd"]) == (1, None)


def test_a_cost_that_comes_after_the_end_prices_the_call(bench):
    bench.send(*model_call("r1", usage={"input": 5}))
    assert totals(bench, "r1") == (None, 5, 1, 0)
    bench.send(event("llm_cost", costUsd=0.5), event("llm_cost", costUsd=0.5))
    assert totals(bench, "r1") == (1, 5, 0, 0)


def test_runs_that_name_each_other_as_parents_count_no_call_twice(bench):
    bench.send(*model_call("a", "b", costUsd=1), *model_call("b", "a", costUsd=2))
    assert (totals(bench, "a")[0], totals(bench, "b")[0]) in ((3, 2), (1, 3))


def test_one_overspend_by_sub_agents_raises_one_alert_on_their_parent():
    bench = Bench(rules=(rule("budget_exceeded", cost_usd=1),))
    bench.send(tool_start(run="boss"))
    for n, cost in enumerate((0.75, 0.75, 1.5)):
        bench.send(*model_call(f"helper{n}", "boss", costUsd=cost))
    (alert,) = bench.announced
    assert (alert.run_id, alert.message) == (
        "boss",
        "w1 has spent $1.50, past its budget of $1.00.",
    )


@pytest.mark.parametrize(("key", "fires_at"), [("calls", 3), ("tool_calls", 5), ("llm_calls", 6)])
def test_a_budget_can_count_calls(key, fires_at):
    bench = Bench(rules=(rule("budget_exceeded", **{key: 2}),))
    for n in range(1, fires_at + 1):
        assert bench.announced == []
        tool = tool_start(run="child", meta={"parentRunId": "r1"})
        bench.send(event("run_start"), *([tool] if n % 2 else model_call("r1")))
    assert [(alert.kind, alert.run_id) for alert in bench.announced] == [("budget_exceeded", "r1")]


def test_an_overspend_of_less_than_a_cent_shows_in_the_message():
    bench = Bench(rules=(rule("budget_exceeded", cost_usd=100),))
    bench.send(*model_call("r1", costUsd=100.003))
    assert bench.announced[0].message == "w1 has spent $100.003, past its budget of $100.00."


def test_children_inherit_the_labels_that_they_do_not_set(bench):
    bench.send(event("run_start", "early", {"parentRunId": "r1"}), event("run_end", "early"))
    bench.send(event("run_start", meta={"labels": {"team": "a", "version": "1"}}))
    bench.send(event("run_start", "child", {"parentRunId": "r1", "labels": {"team": "b"}}))
    bench.send(event("turn_start", meta={"labels": {"user": "u"}}))
    assert bench.run("early")["labels"] == {"team": "a", "version": "1"}
    assert bench.run("child")["labels"] == {"team": "b", "version": "1", "user": "u"}


def test_spending_is_limited_over_a_window_for_each_agent_and_each_label():
    by_label = rule("spend_exceeded", cost_usd=5, by="label:team", severity="critical")
    bench = Bench(rules=(rule("spend_exceeded", cost_usd=3), by_label))

    def spend(run, agent, cost):
        meta = {"agent": agent, "labels": {"team": "red"}}
        bench.send(*model_call(run, meta=meta, costUsd=cost), event("run_end", run))

    spend("r1", "a", 2)
    bench.advance(2 * HOUR)
    spend("r2", "a", 2)
    bench.advance(30 * MINUTE)
    spend("r3", "b", 2.5)
    assert bench.announced == []
    bench.restart()
    spend("r4", "a", 1.25)
    spend("r5", "a", 0.25)
    assert [(alert.severity, alert.message) for alert in bench.announced] == [
        ("warning", "a has spent $3.25 in the last 60 min, past its limit of $3.00."),
        ("critical", "team=red has spent $5.75 in the last 60 min, past its limit of $5.00."),
    ]
    bench.advance(29 * MINUTE)
    assert len(bench.announced) == 2
    bench.advance(2 * MINUTE)
    assert bench.heard()[2:] == [("spend_exceeded", "expired")] * 2


def test_the_model_that_answered_sets_the_price(bench):
    bench.send(event("llm_start", model="asked"))
    bench.send(event("llm_end", model="listed", usage={"input": 2000}, toolCalls=[{"name": "t"}]))
    (call,) = bench.calls()
    assert (call["model"], call["costUsd"], call["toolCalls"]) == ("listed", 2, [{"name": "t"}])
    assert bench.run()["model"] == "listed"


@pytest.mark.parametrize(("override", "cost"), [(False, 1), (True, 0.002)])
def test_a_price_in_the_settings_beats_the_list_only_if_marked(override, cost):
    bench = Bench(prices=(("*", Price(1, 1)), ("listed", Price(2, 2, override=override))))
    bench.send(*model_call("r1", model="listed", usage={"input": 1000}))
    assert bench.run()["costUsd"] == cost


def test_a_part_that_exceeds_its_total_was_left_out_of_it(bench):
    usage = {"input": 10, "cacheRead": 500, "cacheWrite1h": 40, "output": 5, "thinking": 70}
    bench.send(*model_call("r1", usage=usage))
    assert bench.run()["usage"] == usage | {"input": 550, "cacheWrite": 40, "output": 75}


def test_missing_usage_brings_one_notice_and_is_not_zero(bench):
    assert bench.send(*model_call("r1", error="refused"), *model_call("r1", costUsd=1)) is None
    (notice,) = bench.send(*model_call("r2"), *model_call("r3")).notices
    assert "stream_usage=True" in notice
    assert bench.send(*model_call("r4")) is None
    assert (bench.calls("r2")[0]["usage"], totals(bench, "r2")) == (None, (None, 0, 1, 1))


def test_a_denied_call_is_no_failure_and_teaches_nothing(bench):
    bench.send(tool_start(), event("wait_start", toolCallId="c1"), tool_end(denied=True))
    (call,) = bench.calls()
    assert (call["outcome"], call["denied"], call["error"]) == ("error", True, "denied")
    assert (bench.run()["errors"], bench.status(), bench.engine.state.samples) == (0, "idle", {})
