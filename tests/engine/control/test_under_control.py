"""A run is under control for as long as it works, whatever gaps its events or its link have."""

import random

import pytest

from hub.engine import records
from hub.wire.commands import NewCommand
from tests.engine.bench import DAY, HOUR, MINUTE, SECOND, Bench, rule
from tests.support import event, tool_end, tool_start

ALL = ["cancel", "cancel_call", "pause", "answer"]
CLIENT = {"concurrent": True}
WORK = tool_start(), tool_end()


def start(run="r1", meta=None, controls=ALL, **payload):
    return event("run_start", run, meta, controls=controls, **payload)


def opened(run="r1", wall=1, **meta):
    """As the Python client opens a run."""
    return start(run, {**CLIENT, "wallClockMs": wall, **meta}, held=True)


def command(bench, action, run="r1", **fields):
    """The command for the latest run of that name, or why it was refused."""
    summary = [each.summary for each in bench.runs.values() if each.summary.run_id == run][-1]
    new, name = NewCommand(action, **fields), (summary.source, run)
    receipt = bench.apply(records.SendCommand(summary.id, new, "on-call", name=name))
    return receipt.command or receipt.refusals[0][1]


def frames(bench, source="w1"):
    store = bench.engine.context.commands
    return [store.frame_of(each) for each in store.pending_by_source.get(source, {}).values()]


def pending(bench, source="w1"):
    return [(frame.action, frame.run_id) for frame in frames(bench, source)]


def statuses(bench):
    return [change.summary.status for change in bench.runs.values()]


def drop(bench, ms=35 * SECOND):
    bench.leave()
    bench.advance(ms)
    bench.join()


@pytest.mark.parametrize(
    "opener", [tool_start("c2"), event("llm_start"), event("turn_start"), event("wait_start")]
)
@pytest.mark.parametrize("gap", [lambda bench: bench.advance(HOUR), drop])
def test_an_inferred_end_is_undone_by_what_opens(gap, opener):
    bench = Bench(rules=(rule("budget_exceeded", cost_usd=5, action="cancel"),))
    bench.send(start(), *WORK, event("llm_cost", costUsd=4))
    gap(bench)
    bench.restart()
    bench.join()
    bench.send(event("token", content="late"), tool_end())
    assert bench.status() == "completed"
    bench.send(opener)
    run = bench.run()
    assert (run["id"], run["controls"], run["totalCostUsd"]) == ("hub-1", ALL, 4)
    assert (run["endedAtMs"], run["endReason"], run["disconnectedAtMs"]) == (None, None, None)
    bench.send(event("llm_cost", costUsd=2))
    assert pending(bench) == [("cancel", "r1")]


@pytest.mark.parametrize(
    ("ending", "status"),
    [
        (event("run_end"), "completed"),
        (event("run_end", status="cancelled"), "cancelled"),
        (event("error.fatal", error="boom"), "failed"),
    ],
)
def test_the_producers_own_end_replaces_an_inferred_one_and_is_final(bench, ending, status):
    bench.send(start(), *WORK)
    bench.advance(HOUR)
    bench.send(ending, tool_start("c2"))
    assert (bench.status(), bench.run()["endReason"], pending(bench)) == (status, None, [])


@pytest.mark.parametrize("rest", [0, HOUR])
def test_a_run_that_its_runner_has_left_stays_ended_and_is_told_to_stop(bench, rest):
    bench.send(start(), *WORK)
    bench.advance(rest)
    bench.send(tool_start(run="r2"))
    assert pending(bench) == []
    bench.send(tool_start("c2"), tool_start("c3"))
    assert (statuses(bench), pending(bench)) == (["completed", "running"], [("cancel", "r1")])


@pytest.mark.parametrize("opening", [opened(), start(meta=CLIENT)], ids=["held", "released client"])
def test_a_run_that_a_connected_client_holds_is_never_completed(bench, opening):
    bench.send(opening, *WORK, epoch="e", seq=1)
    bench.advance(DAY)
    drop(bench, SECOND)
    bench.advance(DAY)
    assert bench.status() == "idle"
    bench.advance(7 * DAY)
    assert (bench.status(), pending(bench)) == ("interrupted", [])
    bench.send(tool_start("c2"), epoch="e", seq=2)
    assert bench.status() == "running"


@pytest.mark.parametrize(
    ("epoch", "expected"), [("e", ["idle", "running"]), ("other", ["completed", "lost"])]
)
def test_only_the_same_process_brings_back_the_runs_that_it_left(bench, epoch, expected):
    bench.send(opened(), opened("r2"), tool_start(run="r2"), epoch="e", seq=1)
    drop(bench)
    bench.send(epoch=epoch, seq=2)
    assert statuses(bench) == expected
    bench.advance(5 * MINUTE)
    assert (("tool_slow", "firing") in bench.heard()) == (epoch == "e")


@pytest.mark.parametrize("before_the_end", [True, False])
def test_a_cancel_outlasts_a_gap(bench, before_the_end):
    bench.send(opened(), *WORK)
    bench.leave()
    bench.advance(SECOND if before_the_end else MINUTE)
    cancel = command(bench, "cancel")
    bench.advance(HOUR)
    bench.restart()
    assert (bench.status(), command(bench, "cancel")) == ("completed", cancel)
    assert "has ended" in command(bench, "cancel_call", tool_call_id="c1")
    bench.join()
    bench.send(tool_start("c2"))
    assert [each["id"] for each in bench.run()["pendingCommands"]] == [cancel.id]


def test_a_child_at_work_brings_its_resting_parent_back_under_its_budget():
    bench = Bench(rules=(rule("budget_exceeded", agent="boss", cost_usd=5, action="cancel"),))
    bench.send(start(meta={"agent": "boss"}), event("llm_cost", costUsd=4))
    bench.advance(HOUR)
    bench.send(start("child", {"parentRunId": "r1"}), event("llm_cost", "child", costUsd=2))
    assert (bench.status(), pending(bench)) == ("idle", [("cancel", "r1"), ("cancel", "child")])


def test_a_resting_child_does_not_outlive_its_cancelled_parent(bench):
    bench.send(start(), tool_start(), start("child", {"parentRunId": "r1"}))
    bench.advance(HOUR)
    bench.send(event("run_end", status="cancelled"), tool_start(run="child"))
    assert bench.run("child")["endReason"] == "its parent was cancelled"
    assert pending(bench) == [("cancel", "child")]


@pytest.mark.parametrize("work", [[tool_start()], []], ids=["lost", "seems completed"])
def test_deleting_a_run_in_a_gap_stops_its_process_and_leaves_no_run_behind(bench, work):
    bench.send(opened(), *work)
    drop(bench)
    bench.apply(records.DeleteRuns([records.RunName("hub-1", "w1", "r1")]))
    (frame,) = frames(bench)
    bench.send(event("command_result", commandId=frame.id, status="applied"))
    assert (frame.action, pending(bench), bench.engine.state.runs) == ("cancel", [], {})


@pytest.mark.parametrize(
    "end",
    [
        lambda bench: command(bench, "end"),
        lambda bench: bench.send(event("error.fatal", "parent", error="boom")),
        lambda bench: bench.advance(8 * DAY),
    ],
    ids=["end", "parent", "time limit"],
)
@pytest.mark.parametrize(
    ("controls", "wait", "action"),
    [
        (ALL, {"waitId": "pause-1"}, "cancel"),
        (ALL, {"waitId": "w", "ask": "approval"}, "cancel"),
        (["answer"], {"waitId": "w", "ask": "approval"}, "deny"),
        (["pause"], {"waitId": "pause-1"}, "resume"),
    ],
)
def test_a_held_process_is_released_when_the_hub_ends_its_run(bench, end, controls, wait, action):
    bench.send(start("parent", controls=[]), tool_start(run="parent"))
    bench.send(start("r1", {"parentRunId": "parent"}, controls), event("wait_start", **wait))
    end(bench)
    bench.restart()
    (frame,) = frames(bench)
    assert (frame.action, frame.run_id, statuses(bench)[1]) == (action, "r1", "interrupted")
    bench.send(event("command_result", commandId=frame.id, status="applied"))
    assert (bench.commands[frame.id].state, len(bench.runs)) == ("applied", 2)


def test_the_guard_stops_the_run_that_it_interrupts(bench):
    bench.send(start(), tool_start(), start("r2"))
    assert pending(bench) == [("cancel", "r1")]


def test_a_name_that_a_client_opens_anew_is_a_new_run(bench):
    bench.send(opened(), opened("child", parentRunId="r1"), event("run_end"))
    bench.send(opened())
    assert statuses(bench) == ["completed", "idle"]
    bench.send(opened(wall=2), event("wait_start", waitId="w", ask="approval"))
    assert statuses(bench) == ["completed", "idle", "waiting"]
    command(bench, "cancel")
    assert [(frame.run_id, frame.start_wall_clock_ms) for frame in frames(bench)] == [("r1", 2)]


def test_a_cancel_for_an_ended_run_does_not_pass_to_the_next_of_its_name(bench):
    bench.send(opened())
    command(bench, "end")
    bench.send(opened(wall=2))
    assert (statuses(bench), pending(bench)) == (["interrupted", "idle"], [])


def test_an_approval_in_an_ended_run_is_denied_at_once(bench):
    bench.send(start(), event("run_end"), event("wait_start", waitId="w", ask="approval"))
    (frame,) = frames(bench)
    assert (frame.action, frame.wait_id, frame.text) == ("deny", "w", "the run has ended")


def test_a_cancel_call_names_the_start_of_its_call(bench):
    bench.send(start(), tool_start(meta={"wallClockMs": 5}, pending=True))
    bench.send(tool_start(meta={"wallClockMs": 9}))
    command(bench, "cancel_call", tool_call_id="c1")
    assert frames(bench)[0].start_wall_clock_ms == 9


def test_a_released_log_replays_as_it_was_and_its_idle_ends_can_then_be_undone(bench):
    bench.version, today = 2, bench.version
    bench.send(start(), start("r2", CLIENT), tool_start(run="r2"))
    bench.advance(HOUR)
    bench.send(tool_start())
    command(bench, "end", "r2")
    assert (statuses(bench), pending(bench)) == (["completed", "interrupted"], [])
    bench.version = today
    bench.restart()
    bench.send(tool_start("c2"))
    assert statuses(bench) == ["running", "interrupted"]


class Agent:
    """One run of a producer that buffers while its link is down, and obeys when it is up."""

    def __init__(self, bench, rng):
        self.bench, self.rng = bench, rng
        self.over_socket, self.holds = rng.random() < 0.8, rng.random() < 0.5
        self.working = "child" if rng.random() < 0.3 else "r1"
        self.buffer = [opened(agent="boss") if self.holds else start(meta={"agent": "boss"})]
        if self.working == "child":
            self.buffer.append(start("child", {"parentRunId": "r1"}))
        self.linked, self.seq = True, 0
        self.flush()

    def flush(self):
        if not self.linked:
            self.bench.join()
        self.linked, self.seq = True, self.seq + 1
        self.bench.send(*self.buffer, socket=self.over_socket, epoch="e", seq=self.seq)
        self.buffer = []

    def send(self, *events):
        self.buffer += events
        self.flush()

    def gap(self):
        bench, rng = self.bench, self.rng
        length = rng.choice([SECOND, 35 * SECOND, 11 * MINUTE, 2 * HOUR, DAY])
        kind = rng.choice(["silence", "drop", "restart", "suspension"])
        if kind == "drop":
            bench.leave()
        elif kind == "restart":
            bench.restart(down_for=rng.choice([0, HOUR]))
        elif kind == "suspension":
            bench.suspend(length)
        self.linked &= kind not in ("drop", "restart")
        bench.advance(length)

    def gaps(self):
        for _ in range(self.rng.randrange(3)):
            self.gap()


@pytest.mark.parametrize("seed", range(120))
def test_no_gap_takes_a_run_out_of_budgets_cancel_or_slow_alerts(seed):
    rng = random.Random(seed)
    budget = rng.randint(1, 6)
    bench = Bench(rules=(rule("budget_exceeded", agent="boss", cost_usd=budget, action="cancel"),))
    agent = Agent(bench, rng)
    run, cancel_at, cancelled = agent.working, rng.randrange(12), False
    for step in range(budget + 1):
        assert pending(bench) == []
        agent.gaps()
        if step == cancel_at:
            cancelled = command(bench, "cancel").state == "pending"
            agent.gaps()
        agent.flush()
        if agent.holds and agent.over_socket:
            assert bench.status() != "completed"
        agent.send(tool_start(f"c{step}", run=run, slowAfterMs=MINUTE))
        assert (bench.status(run), bench.run()["endedAtMs"]) == ("running", None)
        if cancelled:
            break
        if rng.random() < 0.5:
            if agent.over_socket:
                agent.gaps()
                agent.flush()
            bench.advance(2 * MINUTE)
            firing = [each.alert for each in bench.engine.state.firing.values()]
            assert [a.tool_call_id for a in firing if a.kind == "tool_slow"] == [f"c{step}"]
        agent.send(tool_end(f"c{step}", run), event("llm_cost", run, costUsd=1))
        assert bench.run()["totalCostUsd"] == step + 1
    assert ("cancel", "r1") in pending(bench)
    assert len(bench.runs) == (1 if run == "r1" else 2)


@pytest.mark.parametrize("forgotten", [False, True])
def test_a_resting_run_that_is_deleted_goes_on_under_control(bench, forgotten):
    bench.send(start(), *WORK)
    bench.advance(HOUR)
    name = records.RunName("hub-1", "w1", "r1")
    if forgotten:
        bench.engine.state.ended.clear()
        name = records.RunName("hub-1", "w1", "r1", tuple(ALL))
    bench.apply(records.DeleteRuns([name]))
    bench.restart()
    bench.send(tool_start("c2"))
    assert command(bench, "cancel").run == "hub-2"
