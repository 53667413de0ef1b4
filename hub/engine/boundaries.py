"""What model calls, tool calls, turns and waits share: opening, pausing and closing."""

from typing import Any

from hub.engine import call_rules, streaming
from hub.engine.state import (
    AnyBoundary,
    LlmCall,
    Moment,
    Run,
    ToolCall,
    Turn,
    Wait,
    pair,
    trim,
)
from hub.engine.world import World
from hub.wire.base import InvalidInputError
from hub.wire.history import CallOutcome

WHOLE_RUN = "*"
_MAX_INTERRUPTED = 1000


def key_of(branch: str, name: str) -> str:
    return pair(branch, name) if branch else ":" + name


def slot_of(kind: type[AnyBoundary], key: str) -> str:
    """A key that is unique across the kinds."""
    return kind.__name__ + key


def table_of(run: Run, kind: type[AnyBoundary]) -> dict[str, Any]:
    if kind is ToolCall:
        return run.tools
    if kind is LlmCall:
        return run.llm
    return run.turns if kind is Turn else run.waits


def all_open(run: Run) -> list[AnyBoundary]:
    return [*run.llm.values(), *run.tools.values(), *run.turns.values(), *run.waits.values()]


def make_room(
    world: World, run: Run, kind: type[AnyBoundary], key: str, moment: Moment
) -> tuple[int, int]:
    """Clear the key for a new boundary, and give the two numbers that it gets."""
    limit = world.state.policy.limits.open_boundaries
    if (old := table_of(run, kind).get(key)) is not None:
        close(world, run, old, moment, "interrupted")
    elif len(run.llm) + len(run.tools) + len(run.turns) + len(run.waits) >= limit:
        raise InvalidInputError(f"the run already has {limit} open boundaries, which is the limit")
    world.state.boundary_count += 1
    run.boundaries += 1
    return world.state.boundary_count, run.boundaries


def add(world: World, run: Run, boundary: AnyBoundary) -> None:
    table_of(run, type(boundary))[boundary.key] = boundary
    world.touch(run, boundary)
    if run.waits and isinstance(boundary, LlmCall | ToolCall):
        _follow_waits(world, run, boundary, boundary.start)


def close(
    world: World, run: Run, boundary: AnyBoundary, moment: Moment, outcome: CallOutcome
) -> None:
    """End an open boundary, or give an interrupted one its true end."""
    kind, was_open = type(boundary), boundary.end is None
    if was_open:
        del table_of(run, kind)[boundary.key]
        if boundary.paused is not None:
            _stop_pause(boundary, moment)
        if kind is Turn:
            # It began as minus what the run had waited by then.
            boundary.waited_offset += waited_offset(run, moment)
    boundary.end, boundary.outcome = moment, outcome
    took = moment.offset - boundary.start.offset - boundary.waited_offset
    boundary.duration = took if took > 0 else 0
    world.touch(run, boundary)
    if type(boundary) is Wait:
        _sync_pauses(world, run, boundary, moment)
        return
    if type(boundary) is LlmCall:
        streaming.seal(world, boundary)
    if outcome == "interrupted":
        run.interrupted[slot_of(kind, boundary.key)] = boundary
        trim(run.interrupted, _MAX_INTERRUPTED)
        if isinstance(boundary, LlmCall):
            world.make_searchable(run, streaming.full_text(boundary))
    if was_open and kind is not Turn:
        call_rules.unwatch(world, run, boundary)
        if run.alerts:
            call_rules.resolve_call(world, run, boundary, outcome)
        if kind is ToolCall and (wait := run.waits.get(boundary.key)):
            close(world, run, wait, moment, "interrupted" if outcome == "interrupted" else "ok")


def interrupt_all(world: World, run: Run, moment: Moment, branch: str | None = None) -> None:
    """Close everything, or only the calls of one branch."""
    for boundary in all_open(run):
        is_call = isinstance(boundary, LlmCall | ToolCall)
        if boundary.end is None and (branch is None or (is_call and boundary.branch == branch)):
            close(world, run, boundary, moment, "interrupted")


def waited_offset(run: Run, moment: Moment) -> float:
    ongoing = 0 if run.waiting is None else max(0, moment.offset - run.waiting.offset)
    return run.waited_offset + ongoing


def add_wait(world: World, run: Run, wait: Wait) -> None:
    add(world, run, wait)
    _sync_pauses(world, run, wait, wait.start)


def watch(world: World, run: Run, call: LlmCall | ToolCall) -> None:
    if isinstance(call, LlmCall):
        call_rules.watch_llm(world, run, call)
    elif call.paused is None:
        samples = world.state.samples.get(pair(run.agent, call.name))
        call_rules.watch_tool(world, run, call, samples)


def _sync_pauses(world: World, run: Run, wait: Wait, moment: Moment) -> None:
    calls: list[LlmCall | ToolCall] = []
    if wait.key == WHOLE_RUN:
        calls = [*run.llm.values(), *run.tools.values()]
    elif wait.key in run.tools:
        calls = [run.tools[wait.key]]
    for call in calls:
        _follow_waits(world, run, call, moment)


def _follow_waits(world: World, run: Run, call: LlmCall | ToolCall, moment: Moment) -> None:
    waits = WHOLE_RUN in run.waits or (type(call) is ToolCall and call.key in run.waits)
    if waits == (call.paused is not None):
        return
    if waits:
        call.paused = moment
        call_rules.unwatch(world, run, call)
    else:
        _stop_pause(call, moment)
        watch(world, run, call)
    world.touch(run, call)


def _stop_pause(boundary: AnyBoundary, moment: Moment) -> None:
    if (paused := boundary.paused) is None:
        return
    waited = max(0, moment.at - paused.at)
    boundary.paused = None
    boundary.waited_ms += waited
    boundary.waited_offset += max(0, moment.offset - paused.offset)
    if isinstance(boundary, LlmCall):
        boundary.last_token_at = min(boundary.last_token_at + waited, moment.at)
