"""What keeps a durable wait's answer safe while its run changes hands.

An answer is `pending` from when a person gives it until a worker settles it:

                claim               its worker is lost
    unclaimed --------> claimed <----------------------> stuck
        ^                            that one returns      |
        +------------- an operator offers it again --------+

The guarantee: only an operator makes a claimed answer unclaimed, so it never runs twice by itself.
A stuck answer always has an open wait, so that people see it. An answer is stuck with no worker
if its worker has given it up, or in a restored backup. `claims.py` has the transitions that a
request causes.
"""

from hub.engine.calls import boundaries, streaming
from hub.engine.context import FoldContext
from hub.engine.state import Run, ToolCall, Wait
from hub.wire.commands import Command

_ASKED = (
    *("id", "named", "scope", "call_id", "reason", "ask", "options", "durable", "editable"),
    *("together", "call_digest", "claim_epoch", "answered_by", "resolution", "resolved_by"),
    *("edited_args", "original_args"),
)


def keeps_open(run: Run) -> bool:
    """Whether it has a durable wait that people or workers have yet to deal with."""
    return not run.imported and any(
        wait.durable and wait.answerable and not wait.confirmed for wait in run.waits.values()
    )


def offer_answer(run: Run) -> None:
    """A durable wait takes an answer whatever its process offers, since it needs none."""
    if "answer" not in run.controls and any(wait.durable for wait in run.waits.values()):
        run.controls = (*run.controls, "answer")


def claim_of(run: Run, wait: Wait) -> Command | None:
    """The wait's answer, if a worker has claimed it and not settled it."""
    command, _ = run.commands.get(wait.answered_by or "", (None, 0))
    return command if command is not None and command.claimed_by is not None else None


def reopen_waits(ctx: FoldContext, run: Run, failure: str | None = None) -> bool:
    """The run's process is gone, or has left it after a failure.

    False unless that was a worker with answers still to settle.
    """
    claimed = [each for each, _ in run.commands.values() if each.claimed_by == run.host]
    unsettled = [each for each in claimed if each.id in run.unconfirmed]
    if not unsettled:
        return False
    moment = run.moment_at(ctx.state.now)
    streaming.save_chunks(ctx, run)
    asked_about = {run.unconfirmed[command.id].scope for command in unsettled}
    for call in run.calls:
        if not (isinstance(call, ToolCall) and call.key in asked_about):
            boundaries.close(ctx, run, call, moment, "interrupted")
    for command in unsettled:
        wait = ask_again(ctx, run, run.unconfirmed.pop(command.id))
        if failure is None:
            wait.reopened = True
            ctx.commands.update(run, wait, stuck=True)
        else:
            _leave_to_operator(ctx, run, wait, failure)
    ctx.rules.on_answers_change(run)
    return True


def ask_again(ctx: FoldContext, run: Run, ended: Wait) -> Wait:
    """Open a copy of a wait that a worker ended by resuming the run."""
    moment = run.moment_at(ctx.state.now)
    numbers = boundaries.make_room(ctx, run, Wait, ended.key, moment)
    asked = {name: getattr(ended, name) for name in _ASKED}
    wait = Wait(*numbers, ended.key, ended.branch, moment, **asked)
    if wait.answered_by is None:
        wait.resolution = None
    boundaries.add(ctx, run, wait)
    offer_answer(run)
    return wait


def on_restore(ctx: FoldContext) -> None:
    """Workers may have acted on any pending answer since the backup was made."""
    for command in list(ctx.commands.durable.values()):
        run, wait = ctx.commands.wait_of(command)
        if wait.end is None:
            _leave_to_operator(ctx, run, wait, None)
            ctx.rules.on_answers_change(run)


def _leave_to_operator(ctx: FoldContext, run: Run, wait: Wait, reason: str | None) -> None:
    wait.reopened = False
    ctx.commands.update(run, wait, claimed_by=None, claimed_at_ms=None, stuck=True, reason=reason)
