"""Whether the process behind a wait is still there to take an answer.

The guarantee: the hub offers an answerable wait for no longer than `lost_after` once its process
is known to be away. Its pending answer then expires, and a run with only such waits is lost. The
waits open again only if that same process returns.

Processes may share a source's name, so each is known by the epoch of its batches. A socket that
has sent nothing yet could be any of them. That keeps a wait open, but only until an answer has
gone unconfirmed for `lost_after`. A process with no socket and no heartbeats cannot be known to be
away. Its wait stays open, and an answer that it leaves unconfirmed for `silent_after` expires.

A durable wait needs no process. What is watched there is the worker that has claimed its answer.
"""

from hub.engine.context import FoldContext
from hub.engine.control import claims, durable, waits
from hub.engine.records import UNKNOWN_EPOCH
from hub.engine.runs import lifecycle
from hub.engine.state import Link, Run, Source, Wait
from hub.engine.timers import RUN, WAITS
from hub.parsing.units import say_duration
from hub.wire.events import CommandResultPayload

_NEVER_CONFIRMED = "the agent's process went away before it confirmed this"
_NEVER_FETCHED = "the agent never confirmed this"
_TAKEN_ELSEWHERE = "the agent stopped taking answers from the hub before it confirmed this"


def on_events(ctx: FoldContext, run: Run) -> None:
    """The batch that was just folded had events for this run, which has waits."""
    for wait in list(run.waits.values()):
        if wait.durable:
            claims.note_return(ctx, run, wait, ctx.epoch)
        elif wait.epoch in ("", ctx.epoch):
            wait.by_socket = run.link is Link.SOCKET
            _note_return(ctx, run, wait)
        if not ctx.state.replays_old_entry and not _is_offered(run, wait):
            ctx.commands.take_back_answer(run, wait, _TAKEN_ELSEWHERE)
    watch(ctx, run)


def on_sockets(ctx: FoldContext, source: Source, *, unknown_closed: bool = False) -> None:
    """The source's sockets have changed. `unknown_closed` if one left without sending anything."""
    for run in [run for run in ctx.runs.hosted_by(source.name) if run.waits]:
        for wait in list(run.waits.values()):
            if wait.claim_epoch and waits.has_socket(source, wait.claim_epoch):
                claims.note_return(ctx, run, wait, wait.claim_epoch)
            if not wait.by_socket:
                continue
            was_here = wait.away_since is None
            # With no epoch, a process is taken to be here until its source has no socket.
            is_here = (
                waits.has_socket(source, wait.epoch) if wait.epoch else was_here and source.nodes
            )
            if is_here and not was_here:
                _note_return(ctx, run, wait)
            elif not is_here and (was_here or unknown_closed):
                wait.away_since = ctx.state.now
                ctx.tracker.mark(run)
        watch(ctx, run)


def is_from_bystander(ctx: FoldContext, run: Run, result: CommandResultPayload) -> bool:
    """Every process of a source gets its commands, and refuses those for runs that it lacks.

    Such a refusal must neither settle another process's answer, nor revive that one's lost run.
    """
    if result.status != "refused" or not ctx.epoch:
        return False
    command = ctx.commands.awaiting_result(result.command_id)
    wait = waits.find(run, command.wait_id) if command else None
    if wait is None and run.status == "lost":
        wait = next(iter(run.waits.values()), None)
    return wait is not None and wait.epoch not in ("", ctx.epoch)


def watch(ctx: FoldContext, run: Run) -> None:
    """Set the run's timer for the first of its waits to lose its process."""
    if ctx.state.replays_old_entry:
        return
    for wait in run.waits.values():
        deadline = _deadline(ctx, run, wait)
        due = deadline[0] if deadline else _answer_deadline(ctx, run, wait)
        if due is not None:
            ctx.timers.no_later_than((RUN, run.n, WAITS), due)
    if any(wait.durable for wait in run.waits.values()):
        ctx.rules.on_answers_change(run)


def on_timer(ctx: FoldContext, run: Run) -> None:
    """The timer may be early, since a deadline moves later without notice."""
    why = None
    for wait in run.waits.values():
        deadline = _deadline(ctx, run, wait)
        if deadline is not None and deadline[0] <= ctx.state.now:
            why = deadline[1]
            wait.process_gone = True
            ctx.commands.take_back_answer(run, wait, _NEVER_CONFIRMED)
            ctx.tracker.mark(run, wait)
        due = _answer_deadline(ctx, run, wait)
        if due is not None and due <= ctx.state.now:
            if wait.durable:
                claims.check_claimer(ctx, run, wait)
            else:
                ctx.commands.take_back_answer(run, wait, _NEVER_FETCHED)
    if why is not None and all(wait.process_gone for wait in run.waits.values()):
        lifecycle.lose(ctx, [run], why)
    watch(ctx, run)


def _deadline(ctx: FoldContext, run: Run, wait: Wait) -> tuple[int, str] | None:
    """When the wait's process will count as gone, and what its source will then have done."""
    if wait.durable or wait.process_gone or not _is_offered(run, wait):
        return None
    state = ctx.state
    deadlines = []
    # Time in which the hub could hear nothing counts against no process.
    earliest = max(state.listening_since, state.suspension[1])
    since = wait.away_since
    if since is not None and waits.has_socket(state.sources[run.host], UNKNOWN_EPOCH):
        answer = state.pending_commands.get(wait.answered_by or "")
        since = max(since, answer.created_at_ms) if answer else None
    if since is not None:
        limit = state.policy.lost_after
        why = f"left and stayed away for {say_duration(limit)}"
        deadlines.append((max(since, earliest) + limit, why))
    if run.heartbeat_ms is not None:
        limit = lifecycle.heartbeat_limit(ctx, run.heartbeat_ms)
        why = f"sent no heartbeat for {say_duration(limit)}"
        deadlines.append((max(run.last_seen, earliest) + limit, why))
    return min(deadlines, default=None)


def _answer_deadline(ctx: FoldContext, run: Run, wait: Wait) -> int | None:
    """When to doubt the pending answer of a wait whose own process is not watched."""
    state = ctx.state
    earliest = max(state.listening_since, state.suspension[1])
    if wait.durable:
        claim = durable.claim_of(run, wait)
        if claim is None or claim.stuck:
            return None
        return max(wait.claimer_seen_at, earliest) + state.policy.lost_after
    answer = state.pending_commands.get(wait.answered_by or "")
    if answer is None or wait.by_socket or run.heartbeat_ms is not None:
        return None
    return max(answer.created_at_ms, earliest) + state.policy.silent_after


def _note_return(ctx: FoldContext, run: Run, wait: Wait) -> None:
    wait.away_since = None
    ctx.tracker.mark(run)
    if wait.process_gone:
        wait.process_gone = False
        ctx.tracker.mark(run, wait)
        if run.status == "lost":
            lifecycle.note_event(ctx, run, Link.SOCKET)
        run.last_seen = ctx.state.now


def _is_offered(run: Run, wait: Wait) -> bool:
    return wait.answerable and "answer" in run.controls
