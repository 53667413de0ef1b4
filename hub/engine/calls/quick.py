"""A short way through a replay for the commonest two events: a tool's start, and then its success.

Rules see just what `handlers.py` would have shown them. But the call enters no table and gets no
timer, which is safe because its run does nothing else meanwhile, and no deadline comes first.
"""

from typing import Any

from hub.engine.alerts.rules.base import Rule
from hub.engine.calls import handlers, timing
from hub.engine.calls.boundaries import key_of, slot_of
from hub.engine.context import FoldContext
from hub.engine.runs import totals
from hub.engine.state import Run, ToolCall
from hub.wire.events import ToolEnd, ToolStart


def is_plain_pair(start: ToolStart, end: ToolEnd) -> bool:
    """Whether these are the two ends of one call, which just ran and worked."""
    began, ended = start.payload, end.payload
    if began.tool_call_id != ended.tool_call_id or start.meta.branch != end.meta.branch:
        return False
    if began.pending or began.not_dispatched is not None or ended.not_dispatched is not None:
        return False
    in_order = (start.meta.wall_clock_ms or 0) <= (end.meta.wall_clock_ms or 0)
    return in_order and not (ended.error or ended.denied or ended.timed_out)


def start(
    ctx: FoldContext, run: Run, at: int, event: ToolStart, ends_at: int, timed_by: list[Rule[Any]]
) -> ToolCall | None:
    """None if the call must go the usual way after all."""
    payload, branch, state = event.payload, event.meta.branch, ctx.state
    key = key_of(branch, payload.tool_call_id)
    # With something else open, the call changes nothing about the run's status.
    is_working = run.status == "running" and (run.turns or run.tools or run.llm)
    if not is_working or run.early_ends or run.interrupted or key in run.tools:
        return None
    moment = run.moment_at(at, event.meta.wall_clock_ms)
    call = ToolCall(
        state.boundary_count + 1,
        run.boundaries + 1,
        key,
        branch,
        moment,
        call_id=payload.tool_call_id,
        name=payload.tool_name,
        slow_after=payload.slow_after_ms,
    )
    if payload.args is not None:
        call.args = handlers.compact(payload.args)
    ctx.rules.on_call_start(run, call)
    for rule in timed_by:
        due = rule.call_deadline(run, call)
        if due is not None and due <= max(ends_at, state.now):
            return None
    state.boundary_count, run.boundaries = call.serial, call.n
    run.tool_calls += 1
    run.last, run.last_seen = moment, state.now
    totals.add(ctx, run, handlers.ONE_TOOL_CALL)
    return call


def end(
    ctx: FoldContext, run: Run, at: int, event: ToolEnd, call: ToolCall, *, learns: bool
) -> None:
    payload, wall = event.payload, event.meta.wall_clock_ms
    moment = run.moment_at(at, wall)
    if wall is not None:
        handlers.remember_end(run, slot_of(ToolCall, call.key), wall)
    call.end, call.outcome, call.result = moment, "ok", payload.result
    if call.args is None:
        call.args = payload.args
    if payload.duration_ms is None:
        call.duration = max(0, moment.offset - call.start.offset)
    else:
        call.duration = payload.duration_ms
    if learns:
        timing.learn(ctx.state, run.agent, call.name, call.duration)
    if run.end is None:
        run.last = moment
        ctx.rules.on_call_end(run, call)
