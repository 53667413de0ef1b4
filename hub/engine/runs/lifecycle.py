"""Every transition of a run's status, and of its link to its source.

The status follows what is open, until something ends the run:

          something opens            a wait opens
    idle <---------------> running <---------------> waiting
          nothing is open   |   ^    the last one ends
            source is gone  |   |  any event
                            v   |
                            lost

    waiting <--> lost                                  see `presence.py`
    running or idle --> waiting                        its worker is gone: see `durable.py`
    any of these --> completed, failed or cancelled    its producer says so
    any of these --> completed if idle, else           a newer run on its runner
                     interrupted
    any of these --> interrupted                       its parent ended badly
    any of these --> see `_on_silence`                 nothing was heard for too long
    ended        --> idle                              see `reopening.py`

The link says how the hub would learn that the producer is gone. An event over a socket makes it
`SOCKET`, and one over HTTP makes it `HTTP`, whatever it was. Its source's sockets do the rest:

              closes                   a socket of that name opens
    SOCKET ----------> DISCONNECTED <------------------------------> RECONNECTED
       ^                              it closes, or is another process    |
       +-------------------------- it is the same process ----------------+

A source may have thousands of runs, so its leaving reaches them in steps, a tick apart.

The guarantee: a run that has not ended always has a timer, so none stays as it is for ever,
unless a durable wait keeps it open. Nothing outside this module sets `status` or `link`.
"""

import sys
from typing import Literal

from hub.engine.alerts.rules.dispatch import RETRY_MS
from hub.engine.calls import boundaries, streaming
from hub.engine.context import FoldContext
from hub.engine.control import durable, issuing
from hub.engine.runs.idleness import IDLE, SOURCE_LEFT, is_inferred
from hub.engine.state import Link, Moment, Run, Source, trim
from hub.engine.timers import RUN, SOURCE, WAITS
from hub.parsing.units import say_duration
from hub.wire.events import Event, Meta, RunEnd, RunEndPayload
from hub.wire.live import RunStatus

_MAX_LOST_RUNS = 10_000
_MISSED_HEARTBEATS = 3
_MAX_RESTING_A_SOURCE = 10_000
# A source's leaving reaches this many of its runs a tick, so that other work goes on meanwhile.
_RUNS_A_STEP = 200
RESET = "a new run started on its runner"

_LinkEvent = Literal["opened", "same process", "other process"]
_LINK_CHANGES: dict[tuple[Link, _LinkEvent], Link] = {
    (Link.DISCONNECTED, "opened"): Link.RECONNECTED,
    (Link.RECONNECTED, "same process"): Link.SOCKET,
    # A process that only shares the name of the one before knows nothing of its runs.
    (Link.RECONNECTED, "other process"): Link.DISCONNECTED,
}
_HAS_SOCKET = (Link.SOCKET, Link.RECONNECTED)


def _on_silence(ctx: FoldContext, run: Run) -> tuple[int, RunStatus]:
    """How long a run may go without an event, and what it then becomes."""
    policy = ctx.state.policy
    if run.status == "idle" and not (run.held and run.link in _HAS_SOCKET):
        if run.held and run.disconnected_at is not None:
            # However long it has rested, its client gets time to connect again.
            until_gone = run.disconnected_at + policy.lost_after - run.last_seen
            return max(policy.idle_after, until_gone), "completed"
        return policy.idle_after, "completed"
    if run.status == "running" and run.link not in _HAS_SOCKET:
        if run.heartbeat_ms is not None:
            return heartbeat_limit(ctx, run.heartbeat_ms), "lost"
        return policy.silent_after, "lost"
    return policy.abandon_after, "interrupted"


def heartbeat_limit(ctx: FoldContext, every_ms: int) -> int:
    return max(ctx.state.policy.lost_after, _MISSED_HEARTBEATS * every_ms)


# What a run's own events do.


def note_event(ctx: FoldContext, run: Run, link: Link) -> None:
    """An event came for the run, over this kind of link."""
    run.last_seen = ctx.state.now
    if run.status == "lost":
        _set_status(ctx, run, "waiting" if run.waits else "running", run.last)
        arm(ctx, run)
        for boundary in boundaries.all_open(run):
            ctx.tracker.mark(run, boundary)
        for call in run.calls:
            ctx.rules.arm_call(run, call)
    if run.link is not link and run.end is None:
        _set_link(ctx, run, link)


def note_heartbeat(ctx: FoldContext, run: Run, link: Link, every_ms: int | None) -> None:
    """The producer is alive. Its silence from now on means that it has gone, unless `None`."""
    run.heartbeat_ms = every_ms
    ctx.tracker.mark(run)
    note_event(ctx, run, link)
    ctx.runs_to_arm[run.n] = run


def follow_boundaries(ctx: FoldContext, run: Run, moment: Moment) -> None:
    """Derive the status of a live run from what is open."""
    status: RunStatus = (
        "waiting" if run.waits else "running" if run.tools or run.llm or run.turns else "idle"
    )
    if status != run.status:
        _set_status(ctx, run, status, moment)
    # A rule's deadline may depend on what has just opened or closed.
    ctx.runs_to_arm[run.n] = run


def status_given_by(end: Event) -> RunStatus:
    return end.payload.status if isinstance(end, RunEnd) else "failed"


def end(ctx: FoldContext, run: Run, event: Event, moment: Moment) -> None:
    """Its producer ends a run. Unless it completed, its descendants are interrupted."""
    status = status_given_by(event)
    if status != "lost":
        ctx.counters(run).errors += status == "failed"
        _end_one(ctx, run, status, moment)
        ctx.commands.on_run_end(run)
        _interrupt_descendants(ctx, run, on_purpose=status == "cancelled")
    elif run.status == "running":
        lose(ctx, [run], "was lost before the export")


def end_by_hub(
    ctx: FoldContext, run: Run, status: RunStatus, reason: str, *, on_purpose: bool = False
) -> None:
    if is_inferred(reason) and _wait_for_another_worker(ctx, run):
        return
    _end_one_by_hub(ctx, run, status, reason, keep_cancel=not ctx.state.replays_old_entry)
    if not is_inferred(reason):
        _interrupt_descendants(ctx, run, on_purpose=on_purpose)
    elif run.held and run.link is Link.DISCONNECTED and run.epoch:
        resting = ctx.state.sources[run.host].resting
        resting[run.latest_run_id] = run.epoch
        trim(resting, _MAX_RESTING_A_SOURCE)


def reopen(ctx: FoldContext, run: Run, link: Link) -> None:
    """Undo a run's end. Nothing is open in it, so it is idle."""
    before = run.status
    ctx.runs.forget(run)
    run.status = "idle"
    run.end = run.end_reason = None
    run.last_seen = ctx.state.now
    ctx.runs.add(run)
    ctx.commands.on_reopen(run)
    ctx.rules.on_status_change(run, before)
    _set_link(ctx, run, link)


def parent_ended(status: RunStatus) -> str:
    return "its parent " + ("failed" if status == "failed" else f"was {status}")


def _interrupt_descendants(ctx: FoldContext, run: Run, *, on_purpose: bool) -> None:
    """A durable wait outlives an ancestor's failure, as it does its own process."""
    if run.status == "completed":
        return
    for child in ctx.runs.family_of(run)[1:]:
        if on_purpose or not durable.keeps_open(child):
            _end_one_by_hub(ctx, child, "interrupted", parent_ended(run.status), keep_cancel=True)


def _end_one_by_hub(
    ctx: FoldContext, run: Run, status: RunStatus, reason: str, *, keep_cancel: bool
) -> None:
    """Its producer knows nothing of this end, so it is told, unless it had nothing to do."""
    held_by = list(run.waits.values())
    _end_one(ctx, run, status, _add_run_end(ctx, run, status, reason))
    ctx.commands.on_run_end(run, by_hub=keep_cancel)
    if not ctx.state.replays_old_entry and status != "completed" and not is_inferred(reason):
        issuing.release(ctx.commands, run, held_by)


def reset(ctx: FoldContext, run: Run) -> None:
    """The run-id guard: a runner does one run at a time, and has started another."""
    run.was_reset = True
    status: RunStatus = "completed" if run.status == "idle" else "interrupted"
    end_by_hub(ctx, run, status, RESET)


# What its source's sockets do.


def source_connected(ctx: FoldContext, source: Source) -> None:
    if source.departure in ("closed", "dropped"):
        # Who has come is not known yet, so no run may keep its link to the socket that closed.
        _disconnect_runs(ctx, source, sys.maxsize)
    source.departure = None
    ctx.timers.cancel((SOURCE, 0, source.name))
    ctx.rules.on_source_connect(source)
    hosted = ctx.runs.hosted_by(source.name)
    for run in hosted:
        if run.disconnected_at is not None:
            run.disconnected_at = None
            ctx.tracker.mark(run)
    working = [r for r in hosted if r.status == "running" or (r.status == "idle" and r.held)]
    source.unverified |= _change_links(ctx, working, "opened")
    if not ctx.state.replays_old_entry and (source.resting or source.name in ctx.runs.lost_by_host):
        source.unverified = True


def source_verified(ctx: FoldContext, source: Source, *, same_process: bool) -> None:
    """The first batch on a new socket shows, by its epoch, which process is sending."""
    source.unverified = False
    runs = ctx.runs.hosted_by(source.name)
    _change_links(ctx, runs, "same process" if same_process else "other process")


def source_disconnected(ctx: FoldContext, source: Source, *, clean: bool) -> None:
    source.departure = "closed" if clean else "dropped"
    _disconnect_runs(ctx, source, _step_size(ctx))


def _disconnect_runs(ctx: FoldContext, source: Source, most: int) -> None:
    # A waiting run keeps its link when a socket opens, and only loses its `disconnected_at`.
    hosted = ctx.runs.hosted_by(source.name)
    runs = [run for run in hosted if run.disconnected_at is None and run.link is not Link.HTTP]
    for run in runs[:most]:
        # After a dropped connection, an idle run may be between two calls, so it gets more time.
        if source.departure == "closed" and run.status == "idle" and run.link in _HAS_SOCKET:
            end_by_hub(ctx, run, "completed", SOURCE_LEFT)
        if run.end is None:
            _set_link(ctx, run, Link.DISCONNECTED)
    if len(runs) > most:
        _set_source_timer(ctx, source, 1)
        return
    source.departure = None
    if source.name in ctx.runs.by_host:
        _set_source_timer(ctx, source, ctx.state.policy.lost_after)


def _step_size(ctx: FoldContext) -> int:
    return sys.maxsize if ctx.state.replays_old_entry else _RUNS_A_STEP


def _set_source_timer(ctx: FoldContext, source: Source, delay: int) -> None:
    ctx.timers.set((SOURCE, 0, source.name), ctx.state.now + delay)


# What time does.


def on_source_timer(ctx: FoldContext, source: Source) -> None:
    if source.departure in ("closed", "dropped"):
        _disconnect_runs(ctx, source, _step_size(ctx))
    else:
        _source_stayed_away(ctx, source, _step_size(ctx))


def _source_stayed_away(ctx: FoldContext, source: Source, most: int) -> None:
    """A waiting run is left to `presence.py`, since some waits outlive their process."""
    runs = [run for run in ctx.runs.hosted_by(source.name) if run.link is Link.DISCONNECTED]
    idle = [run for run in runs if run.status == "idle"]
    running = [run for run in runs if run.status == "running"]
    running = [run for run in running if not _wait_for_another_worker(ctx, run)]
    for run in idle[:most]:
        end_by_hub(ctx, run, "completed", SOURCE_LEFT)
    why = f"left and stayed away for {say_duration(ctx.state.policy.lost_after)}"
    _lose_each(ctx, running[:most], why)
    # One alert tells of them all, at the first step.
    if running and source.departure is None:
        ctx.rules.on_runs_lost(running, why)
    _limit_lost_runs(ctx)
    source.departure = None
    if max(len(idle), len(running)) > most:
        source.departure = "stayed away"
        _set_source_timer(ctx, source, 1)


def arm(ctx: FoldContext, run: Run, overdue_delay: int = 0) -> None:
    due, now = run.last_seen + _on_silence(ctx, run)[0], ctx.state.now
    due = min(due, ctx.rules.run_deadline(run) or due)
    ctx.timers.no_later_than((RUN, run.n, ""), due if due > now else now + overdue_delay)


def on_timer(ctx: FoldContext, run: Run) -> None:
    """Events do not move the run's timer, so it may fire early. It is then set again."""
    limit, status = _on_silence(ctx, run)
    if ctx.state.now - run.last_seen >= limit and run.status != "lost":
        if durable.keeps_open(run):
            run.last_seen = ctx.state.now
        # A parent is quiet while its children work.
        run.last_seen = max(member.last_seen for member in ctx.runs.family_of(run))
    if run.heartbeat_ms and status == "lost" and ctx.state.now - run.last_seen > 2 * limit:
        # The timer is this late only if the hub was down or asleep, and so could hear nothing.
        run.last_seen = ctx.state.now
    ctx.tracker.mark(run)
    quiet = ctx.state.now - run.last_seen
    if quiet < limit:
        ctx.rules.check_run(run)
    elif status == "lost":
        _lose_silent(ctx, run, quiet)
    else:
        how = IDLE if run.status == "idle" else "nothing was heard of it"
        end_by_hub(ctx, run, status, f"{how} for {say_duration(quiet)}")
    if run.end is None:
        arm(ctx, run, RETRY_MS)


def lose(ctx: FoldContext, runs: list[Run], why: str) -> None:
    """Take runs of one source out of live state. `why` says what that source did."""
    runs = [run for run in runs if not _wait_for_another_worker(ctx, run)]
    if not runs:
        return
    _lose_each(ctx, runs, why)
    ctx.rules.on_runs_lost(runs, why)
    _limit_lost_runs(ctx)


def _lose_each(ctx: FoldContext, runs: list[Run], why: str) -> None:
    for run in runs:
        ctx.alerts.resolve_all(run, "lost")
        _lose_one(ctx, run, f"its source {why}")


def _wait_for_another_worker(ctx: FoldContext, run: Run) -> bool:
    """True if the process that is gone had claimed answers, which are now stuck."""
    if not durable.reopen_waits(ctx, run):
        return False
    _set_status(ctx, run, "waiting", run.moment_at(ctx.state.now))
    arm(ctx, run)
    return True


def _lose_silent(ctx: FoldContext, run: Run, quiet: int) -> None:
    if _wait_for_another_worker(ctx, run):
        return
    source = ctx.state.sources[run.host]
    source_quiet = min(quiet, ctx.state.now - (source.last_event_at or 0))
    if run.heartbeat_ms is not None:
        lose(ctx, [run], f"sent no heartbeat for {say_duration(quiet)}")
        return
    # The runs of a process that died were last heard at about the same time, though not exactly.
    if not source.nodes and source_quiet > quiet / 2:
        lose(ctx, [run], f"was silent for {say_duration(source_quiet)}")
        return
    # Its calls may be hanging in a process that is alive, so their alerts stand.
    _lose_one(ctx, run, f"it was quiet for {say_duration(quiet)}")
    ctx.rules.on_run_quiet(run)
    _limit_lost_runs(ctx)


def _limit_lost_runs(ctx: FoldContext) -> None:
    lost = ctx.runs.lost
    if len(lost) > _MAX_LOST_RUNS:
        for n in sorted(lost)[: len(lost) - _MAX_LOST_RUNS * 9 // 10]:
            if n in lost:
                end_by_hub(ctx, lost[n], "interrupted", "too many runs were lost")


# The steps that those share.


def _set_status(ctx: FoldContext, run: Run, status: RunStatus, moment: Moment) -> None:
    before = run.status
    if run.waiting is not None:
        run.waited_ms += max(0, moment.at - run.waiting.at)
        run.waited_offset = boundaries.waited_offset(run, moment)
    if before == "lost" and status in ("running", "waiting"):
        run.end_reason = None
    if before in ("idle", "running") and status in ("idle", "running"):
        # The commonest change, and no index depends on it.
        run.status = status
    else:
        ctx.runs.update(run, status=status, waiting=moment if status == "waiting" else None)
    ctx.rules.on_status_change(run, before)


def _lose_one(ctx: FoldContext, run: Run, reason: str) -> None:
    streaming.save_chunks(ctx, run)
    for call in run.calls:
        ctx.rules.disarm_call(run, call)
        ctx.tracker.mark(run, call)
    _set_status(ctx, run, "lost", run.last)
    arm(ctx, run)
    run.end_reason, run.lost_at = reason, ctx.state.now


def _set_link(ctx: FoldContext, run: Run, link: Link) -> None:
    run.link = link
    run.disconnected_at = ctx.state.now if link is Link.DISCONNECTED else None
    ctx.tracker.mark(run)
    arm(ctx, run)


def _change_links(ctx: FoldContext, runs: list[Run], event: _LinkEvent) -> bool:
    """True if any run's link changed."""
    changing = [run for run in runs if (run.link, event) in _LINK_CHANGES]
    for run in changing:
        _set_link(ctx, run, _LINK_CHANGES[run.link, event])
    return bool(changing)


def _add_run_end(ctx: FoldContext, run: Run, status: RunStatus, reason: str) -> Moment:
    """Put a `run_end` in history, so that the events alone tell how the run ended."""
    run.end_reason = reason
    streaming.save_all(ctx, run)
    at = run.last.at if status == "completed" else max(run.last.at, ctx.state.now)
    payload = RunEndPayload("completed" if status == "completed" else "interrupted")
    ctx.tracker.add_event(run, at, RunEnd(Meta(run.run_id), payload))
    return run.moment_at(at)


def _end_one(ctx: FoldContext, run: Run, status: RunStatus, moment: Moment) -> None:
    ctx.runs.update(run, end=moment, last_llm=None)
    ctx.timers.cancel((RUN, run.n, ""))
    ctx.timers.cancel((RUN, run.n, WAITS))
    boundaries.interrupt_all(ctx, run, moment)
    ctx.alerts.resolve_all(run, f"run {status}")
    _set_status(ctx, run, status, moment)
    if not is_inferred(run.end_reason):
        run.rule_state = {}
    if not run.interrupted:
        # These only protect interrupted calls from repeated ends, and ended runs are many.
        run.recent_ends = []
    parent = ctx.runs.by_id(run.parent_id)
    if parent is not None:
        parent.last_seen = max(parent.last_seen, run.last_seen)
        ctx.tracker.mark(parent)
