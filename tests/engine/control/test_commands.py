"""Commands in the fold: which are allowed, how they settle, and which the rules send."""

import pytest

from hub.engine import records
from hub.wire.alerts import Matchers, NewSilence
from hub.wire.commands import NewCommand
from tests.engine.bench import DAY, HOUR, MINUTE, Bench, rule
from tests.support import event, tool_end, tool_start

ALL = ["cancel", "cancel_call", "pause", "answer"]
APPROVAL = tool_start(), event("wait_start", waitId="w", toolCallId="c1", ask="approval")


def start(run="r1", meta=None, controls=ALL):
    return event("run_start", run, meta, controls=controls)


def send(bench, action, run="hub-1", **fields):
    """The command, or why it was refused."""
    receipt = bench.apply(records.SendCommand(run, NewCommand(action, **fields), "on-call"))
    return receipt.command or receipt.refusals[0][1]


def result(command, status="applied", run=None, **payload):
    return event(
        "command_result", run or command.run_id, commandId=command.id, status=status, **payload
    )


def pending(bench, source="w1"):
    commands = bench.engine.context.commands.pending_by_source.get(source, {})
    return [(command.action, command.run_id) for command in commands.values()]


def state(bench, command):
    return bench.commands[command.id].state


def test_a_run_that_was_asked_to_stop_runs_until_it_says_that_it_has(bench):
    bench.send(start(), tool_start())
    command = send(bench, "cancel")
    bench.restart()
    assert send(bench, "cancel") == command
    assert (bench.status(), pending(bench)) == ("running", [("cancel", "r1")])
    assert [each["id"] for each in bench.run()["pendingCommands"]] == [command.id]
    bench.send(result(command, reason="abandoned"))
    settled = bench.commands[command.id]
    assert (settled.state, settled.reason, settled.by) == ("applied", "abandoned", "on-call")
    assert (bench.status(), pending(bench), bench.run()["pendingCommands"]) == ("running", [], [])


@pytest.mark.parametrize(
    ("controls", "action", "fields", "reason"),
    [
        (["pause"], "cancel", {}, "does not offer cancel"),
        (["cancel"], "resume", {}, "does not offer pause"),
        (None, "approve", {"wait_id": "w"}, "does not offer answer"),
        (ALL, "approve", {"wait_id": "other"}, "no open wait"),
        (ALL, "cancel_call", {"tool_call_id": "other"}, "no open tool call"),
        (ALL, "end", {"run": "hub-2"}, "has ended"),
    ],
)
def test_what_the_run_cannot_take_is_refused(bench, controls, action, fields, reason):
    bench.send(start(controls=controls), *APPROVAL, event("run_end", "r2", {"concurrent": True}))
    assert reason in send(bench, action, **fields)
    assert bench.commands == {}


def test_the_first_answer_wins_unless_the_producer_refuses_it(bench):
    bench.send(start(), *APPROVAL)
    first = send(bench, "approve", wait_id="w")
    assert (first.tool_call_id, bench.run()["waits"][0]["answeredBy"]) == ("c1", first.id)
    assert "on-call has already approved this" in send(bench, "deny", wait_id="w")
    bench.send(result(first, "refused"))
    second = send(bench, "deny", wait_id="w", text="No")
    bench.send(result(second))
    assert "on-call has already denied this" in send(bench, "approve", wait_id="w")


@pytest.mark.parametrize(
    ("action", "fields", "ending"),
    [
        ("pause", {}, event("run_end")),
        ("cancel_call", {"tool_call_id": "c1"}, tool_end()),
        ("approve", {"wait_id": "w"}, event("wait_end", waitId="w")),
        # The same id then names another call, which nobody asked to give up.
        ("cancel_call", {"tool_call_id": "c1"}, tool_start()),
    ],
)
def test_a_command_expires_with_what_it_is_about_but_a_late_result_counts(
    bench, action, fields, ending
):
    bench.send(start(), *APPROVAL)
    command = send(bench, action, **fields)
    bench.send(ending)
    assert (state(bench, command), pending(bench)) == ("expired", [])
    bench.send(result(command), result(command, "refused"))
    assert state(bench, command) == "applied"


def test_only_the_runs_own_source_can_settle_its_command(bench):
    bench.send(start())
    command = send(bench, "pause")
    bench.send(result(command), source="w2")
    assert (state(bench, command), pending(bench, "w2")) == ("pending", [])


def test_a_cancel_reaches_descendants_even_after_the_hub_has_interrupted_them(bench):
    bench.send(start(), start("plain", {"parentRunId": "r1"}, controls=[]))
    bench.send(start("far", {"parentRunId": "plain", "parentSource": "w1"}), source="w2")
    bench.send(result(send(bench, "cancel")), event("run_end", status="cancelled"))
    bench.restart()
    assert (bench.status("far"), pending(bench), pending(bench, "w2")) == (
        "interrupted",
        [],
        [("cancel", "far")],
    )
    bench.advance(8 * DAY)
    assert (pending(bench, "w2"), bench.engine.next_deadline()) == ([], None)


def test_end_is_applied_at_once_even_for_a_lost_run(bench):
    bench.send(tool_start())
    bench.leave()
    bench.advance(MINUTE)
    assert (bench.status(), send(bench, "end").state) == ("lost", "applied")
    assert (bench.status(), bench.run()["endReason"]) == ("interrupted", "on-call ended it")
    assert bench.heard()[-1] == ("source_lost", "runs ended")


def test_a_command_follows_its_run_to_the_process_that_resumes_it(bench):
    runner = {"agent": "a", "sessionId": "s"}
    bench.send(start(meta=runner), *APPROVAL)
    send(bench, "cancel")
    bench.send(start("r2", {**runner, "resumesRunId": "r1"}), source="w2")
    assert (pending(bench), pending(bench, "w2")) == ([], [("cancel", "r2")])


def test_a_rule_acts_once_even_under_a_silence():
    bench = Bench(rules=(rule("tool_slow", action="cancel_call"),))
    bench.apply(records.AddSilence("s", NewSilence(Matchers(kind="*"), HOUR)))
    bench.send(start(), tool_start())
    bench.advance(2 * HOUR)
    (command,), (alert,) = bench.commands.values(), bench.announced
    assert (command.action, command.tool_call_id, command.by) == (
        "cancel_call",
        "c1",
        "rule:tool_slow",
    )
    assert alert.evidence["commandId"] == command.id


def test_an_alert_says_when_its_run_does_not_offer_the_action():
    bench = Bench(rules=(rule("budget_exceeded", cost_usd=1, action="cancel"),))
    bench.send(event("llm_cost", costUsd=2))
    assert bench.announced[0].message.endswith("because the run does not offer cancel.")
    assert bench.commands == {}


def test_a_sub_agent_is_stopped_at_its_budget_even_if_its_parent_cannot_be():
    bench = Bench(rules=(rule("budget_exceeded", cost_usd=1, action="cancel"),))
    bench.send(start(controls=[]), start("child", {"parentRunId": "r1"}))
    bench.send(event("llm_cost", "child", costUsd=2))
    assert pending(bench) == [("cancel", "child")]


def test_giving_up_slow_calls_does_not_raise_their_threshold():
    bench = Bench(rules=(rule("tool_slow", action="cancel_call"),))
    bench.send(start())
    for n in range(6):
        bench.send(tool_start(f"c{n}"))
        bench.advance(2 * MINUTE + 1)
        assert pending(bench) == [("cancel_call", "r1")]
        bench.send(result([*bench.commands.values()][-1]), tool_end(f"c{n}", error="given up"))
