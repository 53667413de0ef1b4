"""A change of the rules holds at once, whether it comes from the file or from the API."""

import json

import pytest

from hub.engine import records
from hub.engine.checkpoints import Checkpoint
from hub.engine.engine import Engine
from hub.engine.policy import Policy, RuleTable
from hub.engine.reconfiguration import MAX_ADDED_RULES
from tests.engine.bench import DAY, HOUR, MINUTE, SECOND, Bench, rule
from tests.support import event, tool_end, tool_start


def set_rule(bench, table, id="a"):
    is_new = id not in bench.engine.state.added_rules
    return bench.apply(records.SetRule(RuleTable(id, table, table, "ada"), is_new))


@pytest.fixture(params=["file", "api"])
def change(request, bench):
    """Makes its argument the only rule, or removes that."""

    def change(table=None):
        if request.param == "file":
            bench.configure(rules=(table,) if table else ())
        elif table:
            set_rule(bench, table)
        else:
            bench.apply(records.RemoveRule("a", "ada"))

    return change


def spend(bench, usd, run="r1"):
    meta = {"concurrent": True}
    bench.send(event("llm_start", run, meta), event("llm_end", run, meta, costUsd=usd))


def test_an_open_call_gets_a_lower_threshold_and_viewers_see_it(bench, change):
    bench.send(tool_start())
    bench.advance(10 * SECOND)
    change(rule("tool_slow", tool="search", after=15 * SECOND))
    assert bench.calls()[0]["thresholdMs"] == 15 * SECOND
    bench.advance(5 * SECOND - 1)
    assert bench.heard() == []
    bench.advance(1)
    assert bench.heard() == [("tool_slow", "firing")]


def test_a_higher_threshold_resolves_the_alert_until_it_is_passed_too(bench, change):
    bench.send(tool_start())
    bench.advance(3 * MINUTE)
    change(rule("tool_slow", after=150 * SECOND))
    assert bench.heard() == [("tool_slow", "firing")]
    change(rule("tool_slow", after=20 * MINUTE))
    bench.advance(17 * MINUTE - 1)
    assert bench.heard()[1:] == [("tool_slow", "rule changed")]
    bench.advance(1)
    assert bench.heard()[2:] == [("tool_slow", "firing")]


def test_only_override_beats_a_calls_own_threshold_which_then_comes_back(bench, change):
    bench.send(tool_start(slowAfterMs=HOUR))
    change(rule("tool_slow", after=MINUTE))
    assert bench.calls()[0]["thresholdMs"] == HOUR
    change(rule("tool_slow", after=MINUTE, override=True))
    bench.send(tool_start("c2", slowAfterMs=DAY))
    assert [call["thresholdMs"] for call in bench.calls()] == [MINUTE, MINUTE]
    bench.restart()
    change()
    assert [call["thresholdMs"] for call in bench.calls()] == [HOUR, DAY]


def test_another_tools_rule_leaves_a_learned_threshold_alone(bench, change):
    bench.send(tool_start("hung"))
    for id in "abc":
        bench.send(tool_start(id), tool_end(id, durationMs=HOUR))
    change(rule("tool_slow", tool="build", after=DAY))
    assert bench.calls()[0]["thresholdMs"] == 2 * MINUTE


def test_a_call_that_was_announced_first_has_a_threshold_once_it_begins(bench):
    bench.send(tool_start(pending=True))
    bench.advance(HOUR)
    bench.send(tool_start())
    bench.advance(2 * MINUTE)
    assert bench.heard() == [("tool_slow", "firing")]


@pytest.mark.parametrize(
    ("events", "strict", "lax"),
    [
        (
            [event("llm_start")],
            rule("llm_stalled", first_token_after=SECOND),
            rule("llm_stalled", first_token_after=HOUR),
        ),
        ([event("wait_start")], rule("input_needed", after=1), rule("input_needed", after=HOUR)),
        (
            [tool_start("a"), tool_start("b")],
            rule("budget_exceeded", calls=1),
            rule("budget_exceeded", calls=2),
        ),
        (
            [tool_start()],
            rule("budget_exceeded", duration=SECOND),
            rule("budget_exceeded", duration=HOUR),
        ),
        ([tool_start()], rule("tool_slow", after=1), rule("tool_slow", enabled=False)),
    ],
)
def test_a_live_run_follows_each_change(bench, change, events, strict, lax):
    bench.send(*events)
    bench.advance(5 * SECOND)
    change(strict)
    bench.advance(SECOND)
    change(strict | {"severity": "critical"})
    assert bench.heard() == [(strict["kind"], "firing")]
    change(lax)
    bench.advance(MINUTE)
    assert bench.heard()[1:] == [(strict["kind"], "rule changed")]


def test_turning_a_rule_off_resolves_alerts_that_outlive_their_runs(bench, change):
    bench.send(event("run_end", status="failed"))
    change(rule("run_failed", enabled=False))
    assert bench.heard() == [("run_failed", "firing"), ("run_failed", "rule changed")]


@pytest.mark.parametrize("edit", [{}, {"window": DAY}, {"window": 30 * MINUTE}])
def test_changing_a_spending_limit_keeps_what_has_been_spent(bench, change, edit):
    change(rule("spend_exceeded", cost_usd=10))
    spend(bench, 4)
    bench.restart()
    change(rule("spend_exceeded", cost_usd=5, **edit))
    assert bench.heard() == []
    spend(bench, 2)
    assert [alert.evidence["costUsd"] for alert in bench.announced] == [6]


def test_a_spending_alert_follows_its_limit(bench, change):
    change(rule("spend_exceeded", cost_usd=10))
    spend(bench, 8)
    change(rule("spend_exceeded", cost_usd=5))
    assert bench.heard() == [("spend_exceeded", "firing")]
    bench.send(event("run_end"))
    change(rule("spend_exceeded", cost_usd=7))
    assert len(bench.heard()) == 1
    change(rule("spend_exceeded", cost_usd=9))
    spend(bench, 2, "r2")
    change()
    states = [state for _, state in bench.heard()]
    assert states == ["firing", "rule changed", "firing", "rule changed"]


def test_two_limits_on_the_same_spending_count_it_once():
    bench = Bench(rules=(rule("spend_exceeded", cost_usd=5), rule("spend_exceeded", cost_usd=7)))
    spend(bench, 4)
    spend(bench, 2)
    assert [(a.evidence["costUsd"], a.evidence["limit"]) for a in bench.announced] == [(6, 5)]


def test_added_rules_come_after_the_files_and_outlast_a_reload_and_a_restart(bench):
    set_rule(bench, rule("tool_slow", after=MINUTE))
    bench.configure(rules=(rule("tool_slow", after=HOUR),))
    bench.restart()
    bench.send(tool_start())
    assert bench.calls()[0]["thresholdMs"] == MINUTE


def test_a_file_rule_keeps_its_id_when_it_is_edited_or_moved():
    build, other = rule("tool_slow", tool="build", after=1), rule("tool_slow", after=1)
    first = Policy(rules=(build, other, other)).rule_tables()
    second = Policy(rules=(other, build | {"after": 2})).rule_tables()
    assert len({table.id for table in first}) == 3
    assert [table.id for table in second] == [first[1].id, first[0].id]


def test_the_fold_refuses_one_rule_too_many_and_a_change_of_a_removed_one(bench):
    table = RuleTable("late", rule("tool_slow"), {})
    assert "removed" in bench.apply(records.SetRule(table)).refusals[0][1]
    bench.engine.state.added_rules = {str(n): table for n in range(MAX_ADDED_RULES)}
    assert "remove some" in bench.apply(records.SetRule(table, True)).refusals[0][1]
    assert len(bench.engine.state.added_rules) == MAX_ADDED_RULES


def test_spending_and_its_alert_are_read_from_a_released_checkpoint():
    limit = rule("spend_exceeded", cost_usd=5.0, by="label:user")
    bench = Bench(rules=(limit,))
    bench.send(event("run_start", meta={"labels": {"user": "u|1"}}))
    spend(bench, 6)
    checkpoint = bench.engine.checkpoint()
    state = json.loads(checkpoint.state) | {"version": 2}
    key = (
        "*|Options(enabled=True, severity='warning', action=None, cost_usd=5.0, window=3600000, "
        "by='label:user')|user=u|1"
    )
    state["rule_state"]["spend_exceeded"]["spent"] = {key: [[bench.now + MINUTE, 6.0]]}
    state["firing"]["hub-a1"]["runner"] = key
    bench.engine = Engine(Checkpoint(json.dumps(state).encode(), checkpoint.parts))
    spend(bench, 1)
    assert len(bench.announced) == 1
    bench.configure(rules=(limit | {"cost_usd": 7.5},))
    spend(bench, 1)
    assert [alert.evidence["costUsd"] for alert in bench.announced] == [6, 6, 8]
