"""What model calls, tool calls, turns and waits share: opening, pausing and closing.

A boundary is open exactly while it is in one of its run's four tables. A call is paused exactly
while it is pending, or a wait holds up that call or the whole run. Its timer runs only while it is
open and not paused, and its duration leaves the pauses out.
"""

from typing import Any

from hub.engine.calls import streaming
from hub.engine.context import FoldContext
from hub.engine.control import waits
from hub.engine.runs import suspension
from hub.engine.state import (
    WHOLE_RUN,
    AnyBoundary,
    Call,
    LlmCall,
    Moment,
    Run,
    ToolCall,
    Turn,
    Wait,
    join_key,
    trim,
)
from hub.wire.base import InvalidInputError
from hub.wire.history import CallOutcome

_MAX_INTERRUPTED = 1000
_TABLES = {LlmCall: "llm", ToolCall: "tools", Turn: "turns", Wait: "waits"}


def key_of(branch: str, name: str) -> str:
    return join_key(branch, name) if branch else ":" + name


def slot_of(kind: type[AnyBoundary], key: str) -> str:
    """A key that is unique across the kinds."""
    return kind.__name__ + key


def table_of(run: Run, kind: type[AnyBoundary]) -> dict[str, Any]:
    table: dict[str, Any] = getattr(run, _TABLES[kind])
    return table


def all_open(run: Run) -> list[AnyBoundary]:
    return [*run.calls, *run.turns.values(), *run.waits.values()]


def make_room(
    ctx: FoldContext, run: Run, kind: type[AnyBoundary], key: str, moment: Moment
) -> tuple[int, int]:
    """Clear the key for a new boundary, and give the two numbers that it gets."""
    limit = ctx.state.policy.limits.open_boundaries
    table = table_of(run, kind)
    if key in table:
        close(ctx, run, table[key], moment, "interrupted")
    elif len(run.llm) + len(run.tools) + len(run.turns) + len(run.waits) >= limit:
        raise InvalidInputError(f"the run already has {limit} open boundaries, which is the limit")
    ctx.state.boundary_count += 1
    run.boundaries += 1
    return ctx.state.boundary_count, run.boundaries


def add(ctx: FoldContext, run: Run, boundary: AnyBoundary) -> None:
    table_of(run, type(boundary))[boundary.key] = boundary
    ctx.tracker.mark(run, boundary)
    if type(boundary) is ToolCall or type(boundary) is LlmCall:
        if _is_held(run, boundary):
            boundary.paused = boundary.start
        elif boundary.start.at < ctx.state.suspension[1] and not run.imported:
            suspension.allow_for(ctx.state, boundary)
        ctx.rules.on_call_start(run, boundary)
        ctx.calls_to_arm.append((run, boundary))
    elif type(boundary) is Wait:
        run.waits_by_scope.setdefault(boundary.scope, []).append(boundary.key)
        waits.note_cut(run, boundary)
        _sync_pauses(ctx, run, boundary, boundary.start)
    elif type(boundary) is Turn:
        ctx.rules.on_turn_start(run, boundary)


def note_new_arguments(ctx: FoldContext, run: Run, call: ToolCall, *, changed: bool) -> None:
    """The waits that hold up a call now ask about these arguments, and no earlier answer counts."""
    for key in run.waits_by_scope.get(call.key, ()):
        wait = run.waits[key]
        waits.note_cut(run, wait)
        if changed and not ctx.state.replays_old_entry and not wait.confirmed:
            ctx.commands.take_back_answer(run, wait, "the call changed before the answer came")
            wait.id = f"~{wait.n}.{run.events}"
        ctx.tracker.mark(run, wait)


def begin(ctx: FoldContext, run: Run, call: ToolCall, moment: Moment) -> None:
    """Let a pending call run."""
    close_waits_on(ctx, run, call.key, moment)
    call.pending = False
    if not _is_held(run, call):
        _stop_pause(call, moment)
        ctx.rules.arm_call(run, call)


def close(
    ctx: FoldContext, run: Run, boundary: AnyBoundary, moment: Moment, outcome: CallOutcome
) -> None:
    """End an open boundary, or give an interrupted one its true end."""
    kind, was_open = type(boundary), boundary.end is None
    if was_open:
        del table_of(run, kind)[boundary.key]
        if boundary.paused is not None:
            _stop_pause(boundary, moment)
        if kind is Turn:
            boundary.waited_offset += waited_offset(run, moment)
    boundary.end, boundary.outcome = moment, outcome
    took = moment.offset - boundary.start.offset - boundary.waited_offset
    boundary.duration = took if took > 0 else 0
    ctx.tracker.mark(run, boundary)
    if type(boundary) is Wait:
        waits.note_end(boundary)
    if was_open and run.alerts:
        ctx.rules.resolve_about(run, boundary, outcome)
    if was_open and run.commands and isinstance(boundary, ToolCall | Wait):
        ctx.commands.on_close(run, boundary)
    if type(boundary) is Wait:
        _release(ctx, run, boundary, moment)
        return
    if type(boundary) is LlmCall:
        streaming.seal(ctx, run, boundary)
    if outcome == "interrupted":
        run.interrupted[slot_of(kind, boundary.key)] = boundary
        trim(run.interrupted, _MAX_INTERRUPTED)
    if was_open and type(boundary) is Turn and run.end is None:
        ctx.rules.on_turn_end(run, boundary)
    if was_open and (type(boundary) is ToolCall or type(boundary) is LlmCall):
        ctx.rules.disarm_call(run, boundary)
        if kind is ToolCall and run.waits:
            ending: CallOutcome = "interrupted" if outcome == "interrupted" else "ok"
            close_waits_on(ctx, run, boundary.key, moment, ending)


def close_waits_on(
    ctx: FoldContext, run: Run, scope: str, moment: Moment, outcome: CallOutcome = "ok"
) -> None:
    for key in list(run.waits_by_scope.get(scope, ())):
        close(ctx, run, run.waits[key], moment, outcome)


def interrupt_all(ctx: FoldContext, run: Run, moment: Moment, branch: str | None = None) -> None:
    """Close everything, or only the calls of one branch that are not in the background."""
    for boundary in all_open(run):
        in_background = type(boundary) is ToolCall and boundary.background
        is_call = isinstance(boundary, Call) and not in_background
        if boundary.end is None and (branch is None or (is_call and boundary.branch == branch)):
            # If the hub ends the run, its worker may have started the call and never said.
            if type(boundary) is ToolCall and boundary.held_durably and run.end_reason is None:
                boundary.not_started = boundary.pending
            close(ctx, run, boundary, moment, "interrupted")


def waited_offset(run: Run, moment: Moment) -> float:
    ongoing = 0 if run.waiting is None else max(0, moment.offset - run.waiting.offset)
    return run.waited_offset + ongoing


def _release(ctx: FoldContext, run: Run, wait: Wait, moment: Moment) -> None:
    run.waits_by_scope[wait.scope].remove(wait.key)
    if not run.waits_by_scope[wait.scope]:
        del run.waits_by_scope[wait.scope]
        _sync_pauses(ctx, run, wait, moment)
    if run.end is None:
        ctx.rules.on_wait_end(run, wait)


def _is_held(run: Run, call: Call) -> bool:
    scopes = run.waits_by_scope
    return WHOLE_RUN in scopes or (type(call) is ToolCall and (call.pending or call.key in scopes))


def _sync_pauses(ctx: FoldContext, run: Run, wait: Wait, moment: Moment) -> None:
    """Pause or resume the calls in a wait's scope."""
    for call in run.calls if wait.scope == WHOLE_RUN else [run.tools.get(wait.scope)]:
        if call is None or _is_held(run, call) == (call.paused is not None):
            continue
        if call.paused is None:
            call.paused = moment
            ctx.rules.disarm_call(run, call)
        else:
            _stop_pause(call, moment)
            ctx.rules.arm_call(run, call)
        ctx.tracker.mark(run, call)


def _stop_pause(boundary: AnyBoundary, moment: Moment) -> None:
    if (paused := boundary.paused) is None:
        return
    waited = max(0, moment.at - paused.at)
    boundary.paused = None
    boundary.waited_ms += waited
    boundary.waited_offset += max(0, moment.offset - paused.offset)
    if isinstance(boundary, LlmCall):
        boundary.last_token_at = min(boundary.last_token_at + waited, moment.at)
