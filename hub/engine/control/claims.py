"""Workers' claims on the answers to durable waits. `durable.py` has their states."""

from hub.engine.calls import boundaries
from hub.engine.context import FoldContext
from hub.engine.control import durable, waits
from hub.engine.records import ClaimCommand, OfferCommand
from hub.engine.runs import lifecycle
from hub.engine.sources.permissions import permits
from hub.engine.state import Link, Run, Wait
from hub.parsing.units import clip
from hub.wire.base import ConflictError
from hub.wire.commands import Command, CommandFrame
from hub.wire.events import CommandResult, Meta

_FAILURE_CHARS = 1000


def claim(ctx: FoldContext, record: ClaimCommand) -> CommandFrame:
    """The first worker to ask gets the answer, and any that go together with it."""
    command = ctx.commands.durable.get(record.id)
    if command is None or not permits(record.sources, command.source):
        raise ConflictError("this is no answer that waits for a worker")
    run, wait = ctx.commands.wait_of(command)
    if command.claimed_by is None and command.stuck:
        raise ConflictError("this answer is stuck, and an operator must offer it again")
    if command.claimed_by is None and not ctx.commands.is_ready(command):
        raise ConflictError("the run has other waits that must be answered first")
    claimer = record.source, record.epoch
    if command.claimed_by is not None and (command.claimed_by, wait.claim_epoch) != claimer:
        raise ConflictError("another worker has claimed this answer")
    group = _going_with(ctx, command)
    for each in group:
        _, each_wait = ctx.commands.wait_of(each)
        each_wait.claim_epoch, each_wait.claimer_seen_at = record.epoch, ctx.state.now
        if each.claimed_by is None:
            taken = {"claimed_by": record.source, "claimed_at_ms": ctx.state.now}
            ctx.commands.update(run, each_wait, **taken)
        elif not each_wait.reopened:
            ctx.commands.update(run, each_wait, stuck=False)
    frame = ctx.commands.frame_of(command)
    frame.others = [ctx.commands.frame_of(each) for each in group if each.id != command.id]
    return frame


def offer_again(ctx: FoldContext, record: OfferCommand) -> Command:
    command = ctx.commands.durable.get(record.id)
    if command is None or not command.stuck:
        raise ConflictError("only an answer that is stuck can be offered again")
    for each in _going_with(ctx, command):
        # Each answer that could make something run a second time needs an offer of its own.
        is_harmless = each.action == "deny" or each.call_ended
        if each.id != command.id and not (each.stuck and is_harmless):
            continue
        run, wait = ctx.commands.wait_of(each)
        # Its worker's return no longer closes it.
        wait.reopened = False
        unclaimed = {"claimed_by": None, "claimed_at_ms": None, "stuck": False, "reason": None}
        ctx.commands.update(run, wait, offers=each.offers + 1, **unclaimed)
    ctx.audit(record.by, "command.offer", command.run)
    return ctx.commands.durable[record.id]


def _going_with(ctx: FoldContext, command: Command) -> list[Command]:
    """The command and those that are claimed with it, in the order that they were asked."""
    run, wait = ctx.commands.wait_of(command)
    if not wait.together:
        return [command]
    group = {}
    for other, _ in run.commands.values():
        if other.durable and other.claimed_by == command.claimed_by:
            _, other_wait = ctx.commands.wait_of(other)
            if other_wait.together:
                group[other_wait.n] = other
    return [group[n] for n in sorted(group)]


def resumed_by(ctx: FoldContext, source: str, meta: Meta) -> Run | None:
    """The run that a worker goes on with, by the id that its claim gave it."""
    wanted = meta.resumes_run_id or meta.run_id
    for command in ctx.commands.claimed.get(source, {}).values():
        run, wait = ctx.commands.wait_of(command)
        is_named = command.run_id == wanted and meta.agent in (None, run.agent)
        if is_named and wait.end is None and meta.session_id in (None, run.session_id):
            return run
    return None


def on_result(ctx: FoldContext, source: str, event: CommandResult, at: int) -> None:
    """Settle a durable answer, whatever run id its worker sent. Only that worker may."""
    result = event.payload
    command = ctx.commands.durable[result.command_id]
    run, wait = ctx.commands.wait_of(command)
    is_claimer = command.claimed_by == source and _may_be(wait.claim_epoch, ctx.epoch)
    # A worker that was given up for lost may have done the work after all.
    was_done = result.status == "applied" and source == run.host and command.offers > 0
    if not (is_claimer or was_done):
        return
    # Its worker may have yet to resume it, and a settled wait no longer keeps it open.
    run.last_seen = ctx.state.now
    ctx.tracker.mark(run)
    ctx.tracker.add_event(run, at, event)
    if result.stuck and result.status == "refused" and wait.end is not None:
        durable.reopen_waits(ctx, run, clip(result.reason or "it failed", _FAILURE_CHARS))
        lifecycle.follow_boundaries(ctx, run, run.moment_at(ctx.state.now))
        return
    ctx.commands.on_result(run, result)
    if (wait.reopened or not is_claimer) and wait.confirmed and wait.end is None:
        _close_reopened(ctx, run, wait)
    is_handed_back = result.ask_again and result.status == "refused"
    if is_handed_back and wait.end is not None and run.end is None:
        durable.ask_again(ctx, run, wait).refusal = wait.refusal
        lifecycle.follow_boundaries(ctx, run, run.moment_at(ctx.state.now))
    ctx.rules.on_answers_change(run)
    lifecycle.arm(ctx, run)


def note_return(ctx: FoldContext, run: Run, wait: Wait, epoch: str) -> None:
    """This process of the run's host is there. If it is the stuck answer's worker, it goes on."""
    command = durable.claim_of(run, wait)
    if command is None or command.claimed_by != run.host or not _may_be(wait.claim_epoch, epoch):
        return
    wait.claimer_seen_at = ctx.state.now
    if wait.reopened:
        lifecycle.note_event(ctx, run, Link.HTTP if run.link is Link.HTTP else Link.SOCKET)
        _close_reopened(ctx, run, wait)
    elif command.stuck:
        ctx.commands.update(run, wait, stuck=False)


def _close_reopened(ctx: FoldContext, run: Run, wait: Wait) -> None:
    moment = run.moment_at(ctx.state.now)
    boundaries.close(ctx, run, wait, moment, "ok")
    lifecycle.follow_boundaries(ctx, run, moment)
    # This may be outside a batch, whose end would set the timer.
    lifecycle.arm(ctx, ctx.runs_to_arm.pop(run.n))


def check_claimer(ctx: FoldContext, run: Run, wait: Wait) -> None:
    """A worker has had `lost_after` to resume the run. Once it has, the run's own link tells."""
    command = durable.claim_of(run, wait)
    assert command is not None
    state = ctx.state
    source = state.sources.get(command.claimed_by or "")
    is_here = False
    if source is not None:
        has_socket = (
            waits.has_socket(source, wait.claim_epoch) if wait.claim_epoch else source.nodes
        )
        posts = state.now - (source.posted_at or 0) < state.policy.lost_after
        # Another process may post under the same name.
        is_here = bool(has_socket) or (posts and not wait.claim_epoch)
    # A process that lives on may still have dropped its claim, or be hanging.
    is_overdue = state.now - (command.claimed_at_ms or 0) >= state.policy.silent_after
    if is_here and not is_overdue:
        wait.claimer_seen_at = state.now
        ctx.tracker.mark(run)
    else:
        ctx.commands.update(run, wait, stuck=True)


def _may_be(epoch: str, other: str) -> bool:
    """Whether two epochs can be of one process. An empty one is unknown."""
    return epoch == other or not (epoch and other)
