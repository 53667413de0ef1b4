"""Keeps a run under control when its producer goes on after the run's end.

Work that opens under the name of an ended run meets one of three fates:

- The hub had only inferred the end, from idleness. The end is undone, and it is the same run.
- A client has opened the name anew, or an export brings a namesake. That is a new run.
- The hub had ended the run for good. The producer is told to stop.

An export's run shares nothing with a run of its name that happened here.
"""

from hub.engine.context import FoldContext
from hub.engine.control import issuing
from hub.engine.records import RecallRuns, RestingRun
from hub.engine.runs import lifecycle
from hub.engine.runs.idleness import is_inferred
from hub.engine.runs.index import digest_key, runner_of
from hub.engine.state import Link, Moment, Run, Source, Totals, join_key
from hub.parsing.units import clip
from hub.wire import events
from hub.wire.base import InvalidInputError
from hub.wire.events import Event

OPENERS = (events.RunStart, events.TurnStart, events.LlmStart, events.ToolStart, events.WaitStart)
# What changes the totals of a run's ancestors.
_SPENDING = (*OPENERS, events.LlmEnd, events.LlmCost, events.LlmUpdate)


def holds_open(event: events.RunStart) -> bool:
    """Whether a client opens a run with this event, and will itself say when that ends."""
    if event.payload.held is not None:
        return event.payload.held
    # No newer run will end such a run, and its producer is there to listen for a cancel.
    return event.meta.concurrent and "cancel" in (event.payload.controls or ())


def after_end(ctx: FoldContext, run: Run, event: Event, at: int, link: Link) -> Run | None:
    """The run that an event under an ended run's name belongs to. None if it starts a new one."""
    if isinstance(event, events.RunStart) and event.payload.reopened:
        # An export repeats what the hub that it came from did.
        if run.imported and run.end_reason is None:
            lifecycle.reopen(ctx, run, link)
        return run
    is_own_work = isinstance(event, OPENERS) and event.meta.recorded_at_ms is None
    if _starts_another_import(run, event) or (run.imported and is_own_work):
        ctx.runs.forget(run)
        return None
    if is_inferred(run.end_reason):
        if isinstance(event, OPENERS):
            _undo_end(ctx, run, at, link)
        elif isinstance(event, events.RunEnd | events.Fatal):
            _take_true_end(ctx, run, event, at, link)
    elif _obeys_parents_cancel(run, event):
        _reopen(ctx, run, at, link)
    if run.end is None:
        return run
    if _opens_anew(run, event):
        ctx.commands.on_name_reused(run)
        ctx.runs.forget(run)
        return None
    opens_work = isinstance(event, OPENERS) and not isinstance(event, events.RunStart)
    if opens_work and not run.imported:
        issuing.stop_late_work(ctx.commands, run, event)
    return run


def note_work(ctx: FoldContext, run: Run, event: Event, at: int) -> None:
    """A live run has an event. Note who holds the run, and keep its ancestors live too."""
    if type(event) is events.RunStart and holds_open(event):
        run.held, run.opened_wall = True, event.meta.wall_clock_ms
    if run.parent_id is not None and isinstance(event, _SPENDING) and not run.imported:
        _reopen_ancestors(ctx, run, at)


def _reopen_ancestors(ctx: FoldContext, run: Run, at: int) -> None:
    """A run whose descendant works is not over, and its budget must see what that one spends."""
    for ancestor in reversed(ctx.runs.ancestors_of(run)):
        if is_inferred(ancestor.end_reason):
            # Its socket may have closed since it ended, which only live runs are told.
            link = Link.HTTP if ancestor.link is Link.HTTP else Link.DISCONNECTED
            _undo_end(ctx, ancestor, at, link)


def process_returned(ctx: FoldContext, source: Source, epoch: str) -> None:
    """A process is back after a long gap, so the runs that it left open are still going on."""
    for run in ctx.runs.hosted_by(source.name):
        # A run that was lost while it waited comes back through `presence.py`.
        was_working = run.status == "lost" and not run.waits
        if was_working and run.link is Link.DISCONNECTED and run.epoch == epoch:
            lifecycle.note_event(ctx, run, Link.SOCKET)
    for run_id in [run_id for run_id, holder in source.resting.items() if holder == epoch]:
        del source.resting[run_id]
        held = ctx.runs.find(source.name, run_id)
        if held is not None and is_inferred(held.end_reason):
            _undo_end(ctx, held, ctx.state.now, Link.SOCKET)


def _undo_end(ctx: FoldContext, run: Run, at: int, link: Link) -> None:
    """What would have ended the run meanwhile, had it been live, makes its end final instead."""
    ctx.tracker.mark(run)
    if run.guarded and run.runner in ctx.runs.current:
        run.was_reset = True
        run.end_reason = lifecycle.RESET
    elif ancestor := _ended_badly_over(ctx, run):
        run.end_reason = lifecycle.parent_ended(ancestor.status)
    else:
        _reopen(ctx, run, at, link)


def _reopen(ctx: FoldContext, run: Run, at: int, link: Link) -> None:
    lifecycle.reopen(ctx, run, link)
    # History holds the hub's own `run_end`, so the events must also tell that it was undone.
    payload = events.RunStartPayload(held=False, reopened=True)
    ctx.tracker.add_event(run, at, events.RunStart(events.Meta(run.run_id), payload))


def _obeys_parents_cancel(run: Run, event: Event) -> bool:
    """Parent and child stop at once, and the result must not depend on whose end comes first."""
    is_cancelled = isinstance(event, events.RunEnd) and event.payload.status == "cancelled"
    return is_cancelled and run.end_reason == lifecycle.parent_ended("cancelled")


def _ended_badly_over(ctx: FoldContext, run: Run) -> Run | None:
    for ancestor in ctx.runs.ancestors_of(run):
        badly = ancestor.status != "completed" and not is_inferred(ancestor.end_reason)
        if badly and ancestor.end is not None and ancestor.end.at >= run.started_at:
            return ancestor
    return None


def _take_true_end(ctx: FoldContext, run: Run, event: Event, at: int, link: Link) -> None:
    """The producer's word replaces the hub's guess, so that a failure never shows as a success."""
    if lifecycle.status_given_by(event) == run.status and not run.held:
        run.end_reason = None
    else:
        _undo_end(ctx, run, at, link)


def keep_import_apart(ctx: FoldContext, source: str, event: Event) -> None:
    """Raises `InvalidInputError` for an export's event that would join a run of this hub's own."""
    meta = event.meta
    run = ctx.runs.find(source, meta.run_id)
    parent = ctx.runs.find(meta.parent_source or source, meta.parent_run_id or "")
    for own in (run, parent):
        if own is not None and own.end is None and not own.imported:
            raise InvalidInputError(
                f"another run named {clip(own.run_id, 100)!r} is live on this hub: "
                "send the file again when it has ended"
            )
    if run is None:
        return
    if not _starts_another_import(run, event):
        if not run.imported:
            raise InvalidInputError("the start of its run is missing: send the whole file again")
    elif run.end is None:
        lifecycle.end_by_hub(ctx, run, "interrupted", "another run of its name was imported")


def _starts_another_import(run: Run, event: Event) -> bool:
    if event.meta.recorded_place is None:
        return False
    started_at, number = event.meta.recorded_place
    return number == 1 and started_at != run.started_at


def _opens_anew(run: Run, event: Event) -> bool:
    if not isinstance(event, events.RunStart) or not holds_open(event):
        return False
    # A start that is sent again has the time that it had before.
    wall = event.meta.wall_clock_ms
    return wall is not None and (run.opened_wall is None or wall > run.opened_wall)


def recall(ctx: FoldContext, record: RecallRuns) -> None:
    """Remember again, as ended, runs that only history still had."""
    for resting in record.runs:
        name = resting.summary.source, resting.summary.run_id
        if digest_key(join_key(*name)) not in ctx.state.deleted and ctx.runs.find(*name) is None:
            ctx.runs.remember(_as_run(resting))


def _as_run(resting: RestingRun) -> Run:
    summary = resting.summary
    ended_at = summary.ended_at_ms or summary.started_at_ms
    end = Moment(ended_at, resting.first_offset + (summary.duration_ms or 0) + summary.waited_ms)
    totals = Totals(summary.total_cost_usd, summary.total_usage, *resting.total_calls)
    totals.unpriced, totals.without_usage = summary.unpriced_calls, summary.calls_without_usage
    return Run(
        **{name: getattr(summary, name) for name in _AS_IN_SUMMARY},
        n=resting.n,
        runner=runner_of(summary.source, summary.agent, summary.session_id),
        host=summary.source,
        guarded=resting.guarded and summary.parent_id is None,
        aliases=[(summary.source, run_id) for run_id in resting.later_run_ids],
        parent_key=join_key(*resting.parent) if resting.parent else None,
        started_at=summary.started_at_ms,
        last=end,
        last_seen=ended_at,
        end=end,
        first_offset=resting.first_offset,
        waited_ms=int(summary.waited_ms),
        waited_offset=summary.waited_ms,
        cost=summary.cost_usd,
        totals=totals,
        boundaries=resting.boundaries,
        events=resting.events,
    )


_AS_IN_SUMMARY = (
    *("id", "source", "run_id", "agent", "session_id", "parent_id", "parent_tool_call_id"),
    *("status", "name", "labels", "prompt", "output", "model", "outcome", "error", "end_reason"),
    *("usage", "llm_calls", "tool_calls", "errors", "controls"),
)
