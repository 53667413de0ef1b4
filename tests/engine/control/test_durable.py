"""Durable waits in the fold: claims, lost workers, and the timers that must leave them alone."""

import pytest

from hub.engine import records
from hub.wire.commands import NewCommand
from tests.engine.bench import DAY, HOUR, MINUTE, SECOND, Bench
from tests.support import event, tool_end, tool_start


def ask(bench, *ids, run="r1", meta=None, **wait):
    """A process leaves a run waiting on these calls, and exits."""
    meta = {"agent": "billing", **(meta or {})}
    for id in ids or ["c1"]:
        bench.send(
            tool_start(id, "refund", run, meta, args={"amount": 40}, pending=True),
            event("wait_start", run, meta, waitId=f"w-{id}", toolCallId=id, durable=True, **wait),
            epoch="e1",
        )
    bench.leave(clean=True)


def send(bench, action="approve", wait="w-c1", run="r1"):
    new = NewCommand(action, wait_id=wait if action != "end" else None)
    return bench.apply(records.SendCommand(bench.run(run)["id"], new, "ana")).command.id


def claim(bench, id, source="w2", epoch="e2"):
    return bench.apply(records.ClaimCommand(id, source, epoch)).frame


def resume(bench, source="w2", epoch="e2", resumes="r1", call=True):
    bench.join(source)
    meta = {"agent": "billing", "resumesRunId": resumes}
    work = [tool_start("c1", "refund", f"r-{source}", args={"amount": 40})] if call else []
    bench.send(event("run_start", f"r-{source}", meta), *work, source=source, epoch=epoch)


def settle(bench, id, status="applied", source="w2", epoch="e2", run="r-w2", **more):
    result = event("command_result", run, commandId=id, status=status, **more)
    bench.send(result, source=source, epoch=epoch)


def offer(bench, id):
    return bench.apply(records.OfferCommand(id, "ana")).command


@pytest.fixture
def bench():
    return Bench()


def test_it_outlasts_every_timer_before_and_after_its_answer(bench):
    bench.send(event("run_heartbeat", everyMs=1000))
    ask(bench)
    bench.advance(20 * DAY)
    bench.restart()
    id = send(bench)
    bench.advance(20 * DAY)
    bench.restart()
    assert claim(bench, id).wait_id == "w-c1"
    resume(bench)
    assert (bench.status(), bench.commands[id].state) == ("running", "pending")
    settle(bench, id)
    bench.send(tool_end("c1", "r-w2"), event("run_end", "r-w2"), source="w2", epoch="e2")
    assert (len(bench.runs), bench.status(), bench.outcomes()) == (1, "completed", ["ok"])
    assert bench.heard() == [
        *(("input_needed", "firing"), ("input_needed", "approved")),
        *(("answer_ready", "firing"), ("answer_ready", "claimed")),
    ]
    assert not bench.engine.state.pending_commands


def test_the_next_run_of_its_process_does_not_reset_it(bench):
    ask(bench)
    ask(bench, run="r2")
    assert (bench.status("r1"), bench.status("r2")) == ("waiting", "waiting")


@pytest.mark.parametrize(("end", "status"), [("failed", "waiting"), ("cancelled", "interrupted")])
def test_only_a_parent_that_is_stopped_on_purpose_takes_it_along(bench, end, status):
    bench.send(event("turn_start", "parent"))
    ask(bench, meta={"parentRunId": "parent"})
    bench.send(event("run_end", "parent", status=end))
    assert bench.status() == status


def test_one_process_gets_the_claim_and_only_it_can_settle(bench):
    ask(bench)
    id = send(bench)
    settle(bench, id, "refused", source="w1", epoch="e9", run="r1")
    assert claim(bench, id) == claim(bench, id) is not None
    assert claim(bench, id, epoch="other") is claim(bench, id, source="w3") is None
    settle(bench, id, "refused", epoch="other")
    settle(bench, id, source="w3")
    assert (bench.commands[id].state, offer(bench, id), len(bench.runs)) == ("pending", None, 1)


def test_a_refusal_opens_the_wait_again(bench):
    ask(bench)
    id = send(bench)
    claim(bench, id)
    settle(bench, id, "refused", run="r1", reason="no checkpoint")
    (wait,) = bench.run()["waits"]
    assert (wait["answeredBy"], wait["refusal"], len(bench.runs)) == (None, "no checkpoint", 1)
    assert claim(bench, id) is None
    assert claim(bench, send(bench, "deny")).action == "deny"


def test_a_worker_that_has_resumed_can_have_it_asked_again(bench):
    ask(bench)
    id = send(bench)
    claim(bench, id)
    resume(bench, call=False)
    settle(bench, id, "refused", reason="no database", askAgain=True)
    bench.leave("w2", clean=True)
    bench.advance(20 * DAY)
    assert (bench.status(), bench.heard()[-1]) == ("waiting", ("input_needed", "firing"))
    assert claim(bench, send(bench), "w3").wait_id == "w-c1"


@pytest.mark.parametrize("dies", ["at once", "idle", "in the call", "cleanly"])
def test_a_lost_worker_leaves_it_stuck_until_an_operator_offers_it(bench, dies):
    ask(bench)
    id = send(bench)
    claim(bench, id)
    if dies != "at once":
        resume(bench, call=dies == "in the call")
        if dies != "in the call":
            bench.send(tool_end("c1", "r-w2"), source="w2", epoch="e2")
        bench.leave("w2", clean=dies == "cleanly")
    bench.advance(MINUTE)
    bench.restart()
    bench.advance(20 * DAY)
    assert (bench.status(), bench.commands[id].stuck) == ("waiting", True)
    assert bench.heard()[-1] == ("answer_stuck", "firing")
    assert claim(bench, id, "w3", "e3") is None

    assert offer(bench, id).offers == 1
    assert bench.heard()[-2:] == [("answer_ready", "firing"), ("answer_stuck", "offered again")]
    frame = claim(bench, id, "w3", "e3")
    resume(bench, "w3", "e3", frame.run_id)
    settle(bench, id, source="w3", epoch="e3", run="r-w3")
    assert (len(bench.runs), bench.status(), bench.commands[id].state) == (1, "running", "applied")


def test_a_worker_is_stuck_only_while_it_is_overdue_or_away(bench):
    ask(bench)
    id = send(bench)
    bench.apply(records.ConnectedSources("node", ["w2"], epochs={"w2": ["e2"]}))
    claim(bench, id)
    bench.advance(HOUR - MINUTE)
    assert not bench.commands[id].stuck
    bench.advance(2 * MINUTE)
    assert bench.heard()[-1] == ("answer_stuck", "firing")
    resume(bench)
    assert not bench.commands[id].stuck
    bench.leave("w2")
    bench.advance(MINUTE)
    assert bench.commands[id].stuck
    bench.apply(records.ConnectedSources("node", ["w2"], epochs={"w2": ["e2"]}))
    assert (bench.status(), bench.commands[id].stuck, offer(bench, id)) == ("running", False, None)


def test_a_late_result_withdraws_an_answer_that_was_offered_again(bench):
    ask(bench)
    id = send(bench)
    claim(bench, id)
    resume(bench)
    bench.leave("w2")
    bench.advance(MINUTE)
    offer(bench, id)
    settle(bench, id)
    assert (bench.commands[id].state, claim(bench, id, "w3")) == ("applied", None)
    assert not bench.run()["waits"]


def test_answers_that_go_together_are_claimed_as_one(bench):
    ask(bench, "c1", "c2", together=True)
    second = send(bench, "deny", "w-c2")
    assert claim(bench, second) is None
    assert bench.heard() == []
    first = send(bench)
    assert [other.id for other in claim(bench, second).others] == [first]
    assert claim(bench, first, "w3") is None
    resume(bench)
    bench.leave("w2")
    bench.advance(MINUTE)
    offer(bench, first)
    assert [other.id for other in claim(bench, first, "w3").others] == [second]


def test_an_offer_lets_no_other_call_run_again(bench):
    ask(bench, "c1", "c2", "c3", together=True)
    ids = [send(bench, wait=f"w-c{n}") for n in (1, 2, 3)]
    claim(bench, ids[0])
    resume(bench)
    bench.send(tool_end("c1", run="r-w2"), source="w2", epoch="e2")
    bench.leave("w2")
    bench.advance(MINUTE)
    bench.restart()
    offer(bench, ids[1])
    assert [bench.commands[id].stuck for id in ids] == [False, False, True]
    assert claim(bench, ids[1], "w3") is None
    offer(bench, ids[2])
    frame = claim(bench, ids[0], "w3")
    assert [each.call_ended for each in (frame, *frame.others)] == [True, False, False]


@pytest.mark.parametrize("how", ["answers itself", "changes the call", "is ended"])
def test_an_answer_that_is_out_of_date_cannot_be_claimed(bench, how):
    ask(bench)
    id = send(bench)
    if how == "answers itself":
        resume(bench)
    elif how == "changes the call":
        bench.send(tool_start("c1", "refund", args={"amount": 4000}, pending=True), epoch="e9")
    else:
        send(bench, "end")
    assert (bench.commands[id].state, claim(bench, id), len(bench.runs)) == ("expired", None, 1)
    assert "answer_ready" not in [each.alert.kind for each in bench.engine.state.firing.values()]
    assert not bench.engine.state.pending_commands


def test_a_cancel_outranks_an_approval_that_no_worker_has(bench):
    bench.send(event("run_start", "parent", controls=["cancel"]), source="planner")
    ask(bench, meta={"parentRunId": "parent", "parentSource": "planner"})
    id = send(bench)
    send(bench, "cancel", None, "parent")
    assert (bench.commands[id].reason, claim(bench, id)) == ("the run was cancelled first", None)
    again = records.SendCommand(bench.run()["id"], NewCommand("approve", wait_id="w-c1"), "ana")
    assert "being cancelled" in bench.apply(again).refusals[0][1]
    assert claim(bench, send(bench, "deny"))


def test_a_restored_answer_holds_back_those_that_go_with_it(bench):
    ask(bench, "c1", "c2", together=True)
    first = send(bench)
    bench.apply(records.Configure("another log", bench.engine.state.policy))
    second = send(bench, wait="w-c2")
    assert claim(bench, first) is claim(bench, second) is None
    offer(bench, first)
    assert [other.id for other in claim(bench, second).others] == [first]


def test_no_worker_gets_an_answer_to_an_imported_run(bench):
    ask(bench, meta={"recordedAtMs": bench.now - DAY})
    assert claim(bench, send(bench)) is None


def test_an_answer_to_a_poller_that_never_confirms_it_expires(bench):
    waiting = event("run_start", controls=["answer"]), event("wait_start", waitId="w")
    bench.send(*waiting, source="poller", socket=False)
    id = send(bench, wait="w")
    bench.advance(HOUR - SECOND)
    assert bench.commands[id].state == "pending"
    bench.advance(SECOND)
    assert (bench.commands[id].state, bench.status()) == ("expired", "waiting")
    assert send(bench, "deny", "w")


@pytest.mark.parametrize("meta", [{}, {"sessionId": "s1"}])
def test_a_worker_that_settles_before_it_resumes_goes_on_with_the_same_run(bench, meta):
    ask(bench, meta=meta)
    bench.advance(7 * DAY - SECOND)
    id = send(bench)
    claim(bench, id)
    settle(bench, id, run="r1")
    bench.advance(MINUTE)
    resume(bench)
    bench.send(tool_end("c1", "r-w2"), event("run_end", "r-w2"), source="w2", epoch="e2")
    assert (len(bench.runs), bench.status(), bench.outcomes()) == (1, "completed", ["ok"])


@pytest.mark.parametrize(("starts", "ends"), [(False, True), (True, True), (False, False)])
def test_an_approved_call_that_its_worker_passed_over_says_so(bench, starts, ends):
    ask(bench)
    id = send(bench)
    claim(bench, id)
    resume(bench, call=starts)
    settle(bench, id)
    if ends:
        bench.send(event("run_end", "r-w2"), source="w2", epoch="e2")
    else:
        # A worker that is gone may have started it, and never said.
        send(bench, "end")
    (call,) = bench.calls()
    assert (call["outcome"], call.get("notStarted")) == ("interrupted", ends and not starts)
