"""Trying a rule on history gives what a hub that had the rule really raised.

The same seeded fleet is played to two engines on a fake clock. One has the rule. The other has no
rule, and its history is written to a file, on which the rule is then tried.
"""

import random
import sqlite3

import pytest

from hub.engine.alerts.rules import KINDS
from hub.engine.policy import RuleTable
from hub.engine.replay import Setup
from hub.history.replay import replay
from hub.history.schema import FILE, SCHEMA
from hub.history.sql import insert, replace
from hub.history.write import rows
from tests.engine.bench import HOUR, MINUTE, SECOND, START, Bench, rule
from tests.support import event, tool_end, tool_start

RUNS, LENGTH = 120, 3 * HOUR
RULES = [
    rule("tool_slow"),
    rule("tool_slow", tool="build", after=20 * SECOND),
    rule("tool_slow", agent="agent-1", after=9 * SECOND, override=True),
    rule("tool_unusual", multiplier=0.5, min_samples=5, after=SECOND),
    rule("llm_stalled", after=20 * SECOND, first_token_after=40 * SECOND),
    rule("tool_loop", repeats=2),
    rule("input_needed", after=45 * SECOND),
    rule("your_turn"),
    rule("budget_exceeded", cost_usd=4),
    rule("budget_exceeded", duration=3 * MINUTE, tool_calls=6),
    rule("spend_exceeded", cost_usd=12, window=10 * MINUTE),
    rule("spend_exceeded", cost_usd=30, by="label:customer"),
    rule("run_failed", agent="agent-0", enabled=False),
    rule("error_rate", rate=0.2, min_calls=6, window=10 * MINUTE),
]


def one_run(dice, number):
    """Each step is a pause and an event. With no event, the run's process dies."""
    run = f"r{number}"
    meta = {"agent": f"agent-{number % 3}", "labels": {"customer": f"c{number % 4}"}}
    family = {"parentRunId": f"r{number - 1}", "parentSource": f"source-{number - 1}"}
    yield 0, event("run_start", run, meta | (family if number % 5 == 4 else {"concurrent": True}))
    if number % 2:
        # Inside a turn, most tool calls take a replay's short way.
        yield 0, event("turn_start", run)
    for step in range(dice.randrange(2, 14)):
        took, id = dice.choice([1, 1, 2, 3, 5, 8, 30, 70, 200]) * SECOND + 17, f"c{step}"
        if dice.random() < 0.35:
            yield 50, event("llm_start", run, model="listed")
            for pause in (dice.choice([300, took]), 40, 40, dice.choice([40, took])):
                yield pause, event("token", run, content=" word")
            yield 40, event("llm_end", run, usage={"input": dice.randrange(3000), "output": 4})
            continue
        own = {"slowAfterMs": 25 * SECOND} if dice.random() < 0.2 else {}
        name, asks = dice.choice(["build", "search"]), dice.random() < 0.2
        start = tool_start(id, name, run, args={"page": dice.randrange(2)}, **own)
        if asks:
            yield 50, tool_start(id, name, run, pending=True)
            yield 0, event("wait_start", run, toolCallId=id)
        yield dice.choice([10, 60]) * SECOND if asks else 50, start
        if dice.random() < 0.02:
            yield 100, None
            yield 10 * MINUTE, event("run_end", run, status="cancelled")
            return
        yield took, tool_end(id, run, result="same", error=dice.random() < 0.4 and "exit 1")
    if dice.random() < 0.2:
        yield 50, event("your_turn_start", run)
    yield 50, event("run_end", run, status=dice.choice(["completed"] * 4 + ["failed"]))


def play(bench):
    dice, steps, at = random.Random(1), [], START
    for number in range(RUNS):
        # A child starts just after its parent.
        began = at = at + 500 if number % 5 == 4 else START + dice.randrange(LENGTH)
        for pause, one in one_run(dice, number):
            at += pause
            steps.append((at, f"source-{number}", one))
        at = began
    for at, source, one in sorted(steps, key=lambda step: step[0]):
        bench.advance(at - bench.now)
        if one is None:
            bench.leave(source)
            continue
        if one["type"] == "run_start":
            bench.join(source)
        bench.send(one, source=source)
    bench.advance(MINUTE)


def write(db, changes):
    replace(db, "runs", [rows.run_row(run) for run in changes.runs.values()])
    insert(db, "INSERT INTO events", rows.event_rows(changes))
    insert(db, "REPLACE INTO alerts", map(rows.alert_row, changes.alerts.values()))
    spans = [(serial, 0, b.span.started_at_ms, b"") for serial, b in changes.boundaries.items()]
    insert(db, "REPLACE INTO spans (serial, n, at, body)", spans)


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    db = sqlite3.connect(":memory:")
    empty = SCHEMA.open(tmp_path_factory.mktemp("replay") / FILE, 2**20)
    empty.backup(db)
    empty.close()
    bench = Bench(slow_floor=SECOND)
    bench.listeners.append(lambda _, changes: write(db, changes))
    play(bench)
    yield db, bench
    db.close()


def test_every_kind_that_can_be_tried_is_tried_here():
    assert {one["kind"] for one in RULES} == {k for k, one in KINDS.items() if one.replayable}


@pytest.mark.parametrize("table", RULES, ids=[one["kind"] for one in RULES])
def test_a_rule_that_is_tried_raises_what_a_live_hub_with_it_did(past, table):
    db, without = past
    live = Bench(slow_floor=SECOND, rules=(table,))
    play(live)
    # The period that starts midway needs what was learned and spent before it.
    for since in (START, START + LENGTH // 2):
        raised = [
            alert
            for alert in live.announced
            if (alert.kind, alert.state) == (table["kind"], "firing") and alert.fired_at_ms >= since
        ]
        tables = [RuleTable("tried", table, table)]
        *_, result = replay(
            db, Setup.of(without.engine.state, table["kind"], tables, since, live.now)
        )
        assert result.fired == len(raised) > 0
        assert result.runs == list(dict.fromkeys(alert.run for alert in reversed(raised)))[:20]
