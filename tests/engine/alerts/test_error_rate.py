import random

import pytest

from hub.engine.alerts.rules.base import RULE_CHANGED
from tests.coding.replay import Replay, recording
from tests.engine.alerts.fleet import Fleet
from tests.engine.bench import HOUR, MINUTE, SECOND, rule
from tests.support import event, tool_end, tool_start


def calls(fleet, count, fail_every=0, tool="search", error="HTTP 502 from shard {n}", **more):
    for n in range(count):
        fails = fail_every and n % fail_every == 0
        fleet.work(tool=tool, error=error if fails else None, **more)
        fleet.advance(SECOND)


def test_a_tool_that_fails_half_the_time_fires_once_and_resolves_when_that_halves():
    fleet = Fleet()
    calls(fleet, 19, 2)
    assert fleet.announced == []
    fleet.restart()
    calls(fleet, 1)
    (alert,) = fleet.announced
    assert alert.message == (
        "search failed 10 of 20 calls (50%) in the last 5 min: HTTP 502 from shard 18"
    )
    assert (alert.severity, alert.tool_name, alert.run_id) == ("warning", "search", "r18")
    calls(fleet, 19)
    assert fleet.rate_alerts() == ["firing"]
    calls(fleet, 1)
    assert fleet.rate_alerts() == ["firing", "recovered"]


def test_it_resolves_when_too_few_calls_are_left_and_a_second_outage_fires_again():
    fleet = Fleet()
    for _ in range(2):
        calls(fleet, 40, 1)
        fleet.advance(5 * MINUTE - 25 * SECOND)
        assert fleet.rate_alerts()[-1] == "firing"
        fleet.advance(15 * SECOND)
    assert fleet.rate_alerts() == ["firing", "expired"] * 2


def test_two_runs_are_not_a_fleet():
    fleet = Fleet()
    for n in range(40):
        run, meta = "ab"[n % 2], {"concurrent": True}
        fleet.send(tool_start(run=run, meta=meta), tool_end(run=run, error="boom"))
    assert fleet.announced == []


@pytest.mark.parametrize(("fail_every", "heard"), [(3, []), (1, ["firing"])])
def test_the_share_must_be_twice_the_usual(fail_every, heard):
    fleet = Fleet()
    calls(fleet, 40, 4)
    fleet.advance(HOUR)
    calls(fleet, 30, fail_every)
    assert fleet.rate_alerts() == heard
    assert all("usually 25%" in alert.message for alert in fleet.announced)


@pytest.mark.parametrize(
    "stopped",
    [{"denied": True}, {"error": "cancelled"}, {"error": "cancelled", "tool": None}],
)
def test_denied_and_cancelled_calls_are_no_failures(stopped):
    fleet = Fleet()
    calls(fleet, 40, 1, **stopped)
    assert fleet.announced == []


@pytest.mark.parametrize(
    ("tool", "error", "fires"),
    [
        ("Bash", "Exit code 1\nFAILED tests/test_a.py::test_b", False),
        ("run_shell_command", "Exit Code: 2", False),
        ("exec_command", True, False),
        ("runTests", "3 failed, 20 passed", False),
        ("Bash", "The sandbox could not be started", True),
        ("deploy", "Exit code 1", True),
        ("latest_prices", "3 failed", True),
    ],
)
def test_commands_that_fail_are_no_failure_of_the_shell(tool, error, fires):
    for rules, expected in (((), fires), ((rule("error_rate", count_commands=True),), True)):
        fleet = Fleet(rules=rules)
        calls(fleet, 20, 1, tool, error)
        assert bool(fleet.announced) is expected


@pytest.mark.parametrize("program", ["claude-code", "gemini-cli"])
@pytest.mark.parametrize("count_commands", [False, True])
def test_it_is_quiet_on_many_real_coding_sessions_whose_command_fails(program, count_commands):
    replay = Replay(program, rules=(rule("error_rate", count_commands=count_commands),))
    for session in range(20):
        for line in recording(f"{program}/fail"):
            replay.take(line["payload"] | {"session_id": f"s{session}"})
    assert ("error_rate" in replay.fired()) is count_commands


def test_another_error_that_takes_over_gets_its_own_incident():
    fleet = Fleet()
    calls(fleet, 20, 1)
    calls(fleet, 50, 1, error="the index is gone")
    assert fleet.rate_alerts() == ["firing", "superseded", "firing"]
    assert fleet.titles() == ["search: the index is gone"]


@pytest.mark.parametrize(
    ("table", "fires_for"),
    [({"tool": "*"}, ["gpt-4o"]), ({"model": "gpt-*"}, ["search"]), ({"agent": "plan*"}, [])],
)
def test_a_table_chooses_tools_or_models(table, fires_for):
    fleet = Fleet(rules=(rule("error_rate", enabled=False, **table),))
    calls(fleet, 20, 1)
    calls(fleet, 20, 1, tool=None)
    assert [alert.tool_name or alert.model for alert in fleet.announced] == fires_for


def test_a_change_of_the_rule_resolves_only_what_no_longer_holds():
    fleet = Fleet()
    calls(fleet, 20, 2)
    fleet.configure(rules=(rule("error_rate", rate=0.4),))
    assert fleet.rate_alerts() == ["firing"]
    fleet.configure(rules=(rule("error_rate", rate=0.9),))
    assert fleet.rate_alerts() == ["firing", RULE_CHANGED]


def test_its_block_covers_the_tool_for_the_tables_agents():
    fleet = Fleet(rules=(rule("error_rate", agent="plan*", action="block"),))
    calls(fleet, 20, 1)
    (block,) = fleet.engine.context.alerts.blocks.in_force(fleet.now)
    assert block.matchers == {"toolName": "search", "agent": "plan*"}


def test_a_model_with_no_name_is_not_counted():
    fleet = Fleet()
    for n in range(30):
        fleet.send(event("llm_start", f"r{n}"), event("llm_end", f"r{n}", error="boom"))
    assert fleet.announced == []


def test_a_rule_for_some_agents_counts_only_their_calls():
    fleet = Fleet(rules=(rule("error_rate", agent="plan*", action="block"),))
    calls(fleet, 19, 1, agent="other")
    calls(fleet, 1)
    calls(fleet, 1, 1, agent="other")
    assert (fleet.rate_alerts(), fleet.engine.state.blocks.in_force) == (["firing"], {})
    calls(fleet, 19, 1)
    (block,) = fleet.engine.state.blocks.in_force.values()
    assert block.matchers == {"toolName": "search", "agent": "plan*"}
    assert [incident.alerts for incident in fleet.firing()] == [2]


def test_an_alert_that_keeps_coming_back_becomes_the_usual():
    fleet, chance = Fleet(), random.Random(1)
    for _ in range(3 * 360):
        fleet.work(tool="search", error="HTTP 502" if chance.random() < 0.5 else None)
        fleet.advance(10 * SECOND)
    fired = [alert.fired_at_ms for alert in fleet.announced if alert.state == "firing"]
    assert len(fired) > 2
    assert fired[-1] - fired[0] < 2 * HOUR
