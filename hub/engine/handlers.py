"""What each event does to the boundaries of its run."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from hub.engine import boundaries, call_rules, run_rules, streaming, timing
from hub.engine.boundaries import WHOLE_RUN, key_of, slot_of
from hub.engine.changes import StreamedDecision
from hub.engine.policy import matches
from hub.engine.state import (
    AnyBoundary,
    End,
    LlmCall,
    Moment,
    Run,
    ToolCall,
    Turn,
    Wait,
    pair,
    trim,
)
from hub.engine.world import World, moment_at
from hub.wire import events
from hub.wire.decode import as_text
from hub.wire.units import clip

SUMMARY_CHARS = 300
_SEARCHED_RESULT_CHARS = 2000
_MAX_EARLY_ENDS = 100
_MAX_RECENT_ENDS = 32


def _run_start(world: World, run: Run, event: events.RunStart, moment: Moment) -> None:
    if event.payload.name:
        run.name = clip(event.payload.name, SUMMARY_CHARS)
        world.make_searchable(run, run.name)


def _turn_start(world: World, run: Run, event: events.TurnStart, moment: Moment) -> None:
    payload, branch = event.payload, event.meta.branch
    key = key_of(branch, str(payload.turn_index))
    numbers = boundaries.make_room(world, run, Turn, key, moment)
    turn = Turn(*numbers, key, branch, moment, index=payload.turn_index, prompt=payload.user_prompt)
    turn.waited_offset = -boundaries.waited_offset(run, moment)
    boundaries.add(world, run, turn)
    if turn.prompt:
        run.prompt = clip(turn.prompt, SUMMARY_CHARS)
        world.make_searchable(run, turn.prompt)
    _pair_early_end(world, run, turn)


def _turn_end(world: World, run: Run, event: events.TurnEnd, moment: Moment) -> None:
    payload, branch = event.payload, event.meta.branch
    turn = _ended_by(run, Turn, key_of(branch, str(payload.turn_index)), event)
    if turn is None:
        return
    was_open = turn.end is None
    turn.final = payload.final_content
    boundaries.close(world, run, turn, moment, "ok")
    if turn.final:
        run.output = clip(turn.final, SUMMARY_CHARS)
        world.make_searchable(run, turn.final)
    if was_open and not any(other.branch == branch for other in run.turns.values()):
        boundaries.interrupt_all(world, run, moment, branch)


def _llm_start(world: World, run: Run, event: events.LlmStart, moment: Moment) -> None:
    payload, meta = event.payload, event.meta
    key = key_of(meta.branch, meta.runtime_stage_id)
    numbers = boundaries.make_room(world, run, LlmCall, key, moment)
    call = LlmCall(*numbers, key, meta.branch, moment, stage=meta.runtime_stage_id)
    call.model, call.provider, call.iteration = payload.model, payload.provider, payload.iteration
    call.last_token_at = moment.at
    run.llm_calls += 1
    run.model = call.model or run.model
    boundaries.add(world, run, call)
    call_rules.watch_llm(world, run, call)
    _pair_early_end(world, run, call)


def _llm_end(world: World, run: Run, event: events.LlmEnd, moment: Moment) -> None:
    payload, meta = event.payload, event.meta
    call = _ended_by(run, LlmCall, key_of(meta.branch, meta.runtime_stage_id), event)
    if call is None:
        return
    call.content, call.usage, call.stop_reason = payload.content, payload.usage, payload.stop_reason
    _finish(world, run, call, moment, payload)
    world.changes.answered.append(call)
    if not call.tokens and call.usage:
        world.totals(run).tokens += call.usage.output
    if text := streaming.full_text(call) if call.content is None else call.content:
        run.output = clip(text, SUMMARY_CHARS)
        world.make_searchable(run, text)
    if call.usage is not None:
        run.usage += call.usage
    if payload.cost_usd is not None:
        _set_cost(world, run, call, payload.cost_usd, given=True)
    elif not call.cost_given and (price := _price(world, call)) is not None:
        _set_cost(world, run, call, price, given=False)
    run.last_llm = call if run.end is None else None
    run_rules.check_spending(world, run)


def _llm_cost(world: World, run: Run, event: events.LlmCost, moment: Moment) -> None:
    key = key_of(event.meta.branch, event.meta.runtime_stage_id)
    last = run.last_llm if run.last_llm and run.last_llm.key == key else None
    if (call := run.llm.get(key) or last) is None:
        _add_cost(world, run, event.payload.cost_usd)
    else:
        so_far = (call.cost or 0) if call.cost_given else 0
        _set_cost(world, run, call, so_far + event.payload.cost_usd, given=True)
        world.touch(run, call)
    run_rules.check_spending(world, run)


def _set_cost(world: World, run: Run, call: LlmCall, cost: float, *, given: bool) -> None:
    _add_cost(world, run, cost - (call.cost or 0))
    call.cost, call.cost_given = cost, given


def _add_cost(world: World, run: Run, more: float) -> None:
    run.cost = max(0.0, round((run.cost or 0) + more, 12))
    world.totals(run).cost += more


def _price(world: World, call: LlmCall) -> float | None:
    if call.usage is None or not call.model:
        return None
    listed = world.price_list(call.model, call.provider, call.usage, call.start.at)
    prices = world.state.policy.prices
    price = next((price for pattern, price in prices if matches(pattern, call.model)), None)
    if listed is not None or price is None:
        return listed
    usage = call.usage
    return (
        max(0, usage.input - usage.cache_read - usage.cache_write) * price.input
        + usage.cache_read * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write * (price.input if price.cache_write is None else price.cache_write)
        + usage.output * price.output
    ) / 1e6


def _tool_start(world: World, run: Run, event: events.ToolStart, moment: Moment) -> None:
    payload, branch = event.payload, event.meta.branch
    if payload.not_dispatched is not None and payload.not_dispatched is not False:
        return
    key, name = key_of(branch, payload.tool_call_id), payload.tool_name
    if key in run.waits and key not in run.tools:
        # It waited for approval before it began, and now it has begun.
        boundaries.close(world, run, run.waits[key], moment, "ok")
    serial, n = boundaries.make_room(world, run, ToolCall, key, moment)
    samples = world.state.samples.get(pair(run.agent, name))
    call = ToolCall(
        serial,
        n,
        key,
        branch,
        moment,
        call_id=payload.tool_call_id,
        name=name,
        args=payload.args,
        decision_id=payload.decision_id,
        threshold=timing.slow_threshold(world, run.agent, name, samples, payload.slow_after_ms),
    )
    run.tool_calls += 1
    world.totals(run).tool_calls += 1
    boundaries.add(world, run, call)
    world.make_searchable(run, name)
    if call.paused is None:
        call_rules.watch_tool(world, run, call, samples)
    if run.early_ends:
        _pair_early_end(world, run, call)


def _tool_progress(world: World, run: Run, event: events.ToolProgress, moment: Moment) -> None:
    if call := run.tools.get(key_of(event.meta.branch, event.payload.tool_call_id)):
        call.progress = event.payload.message
        world.touch(run, call)


def _tool_end(world: World, run: Run, event: events.ToolEnd, moment: Moment) -> End | None:
    payload = event.payload
    if payload.not_dispatched is not None and payload.not_dispatched is not False:
        return None
    key = key_of(event.meta.branch, payload.tool_call_id)
    call = _ended_by(run, ToolCall, key, event)
    if call is None:
        if key in run.waits and key not in run.tools:
            boundaries.close(world, run, run.waits[key], moment, "ok")
        return None
    call.result = payload.result
    _finish(world, run, call, moment, payload)
    corrected = None
    if call.reports_waits and payload.duration_ms is not None:
        call.duration = max(0, payload.duration_ms - call.waited_offset)
        corrected = replace(event, payload=replace(payload, duration_ms=call.duration))
    world.changes.finished.append(call)
    timing.learn(world.state, run.agent, call.name, call.duration)
    if call.result is not None:
        world.make_searchable(run, as_text(call.result)[:_SEARCHED_RESULT_CHARS])
    if run.end is None and not run.imported:
        call_rules.check_loop(world, run, call)
    return corrected


def _finish(
    world: World,
    run: Run,
    call: LlmCall | ToolCall,
    moment: Moment,
    payload: events.LlmEndPayload | events.ToolEndPayload,
) -> None:
    boundaries.close(world, run, call, moment, "error" if payload.error else "ok")
    if payload.duration_ms is not None:
        call.duration = payload.duration_ms
    if payload.error:
        call.error = "failed" if payload.error is True else payload.error
        run.errors += 1
        world.totals(run).errors += 1
        world.make_searchable(run, call.error)


def _wait_key(event: events.WaitStart | events.WaitEnd) -> str:
    call_id = event.payload.tool_call_id
    return key_of(event.meta.branch, call_id) if call_id else WHOLE_RUN


def _wait_start(world: World, run: Run, event: events.WaitStart, moment: Moment) -> None:
    key, payload = _wait_key(event), event.payload
    if key not in run.waits and run.end is None:
        numbers = boundaries.make_room(world, run, Wait, key, moment)
        wait = Wait(*numbers, key, event.meta.branch, moment)
        wait.call_id, wait.reason = payload.tool_call_id, payload.reason
        boundaries.add_wait(world, run, wait)


def _wait_end(world: World, run: Run, event: events.WaitEnd, moment: Moment) -> None:
    key = _wait_key(event)
    if key in run.waits:
        boundaries.close(world, run, run.waits[key], moment, "ok")
    elif key == WHOLE_RUN:
        for wait in list(run.waits.values()):
            boundaries.close(world, run, wait, moment, "ok")


def _decision(
    world: World, run: Run, event: events.Decision | events.Outcome, moment: Moment
) -> None:
    world.changes.decisions.append(StreamedDecision(run, moment, event))


def _ended_by(run: Run, kind: type[AnyBoundary], key: str, end: End) -> Any:
    """The boundary that an end belongs to, if any. An end that may be early is kept."""
    slot, wall = slot_of(kind, key), end.meta.wall_clock_ms
    found = boundaries.table_of(run, kind).get(key)
    if wall is None:
        # Popped either way, or a repeat of this end would be taken for the replaced call's.
        replaced = run.interrupted.pop(slot, None)
        return found or replaced
    began = None if found is None else found.start.wall
    # An end from before the open one began is about an earlier holder of the key.
    if found is None or (began is not None and wall < began):
        if (slot, wall) in run.recent_ends:
            return None
        found = run.interrupted.pop(slot, found)
    if found is None:
        run.early_ends[slot] = end
        trim(run.early_ends, _MAX_EARLY_ENDS)
    else:
        run.recent_ends.append((slot, wall))
        del run.recent_ends[:-_MAX_RECENT_ENDS]
    return found


def _pair_early_end(world: World, run: Run, boundary: AnyBoundary) -> None:
    end = run.early_ends.pop(slot_of(type(boundary), boundary.key), None)
    began, wall = boundary.start.wall, end.meta.wall_clock_ms if end else None
    if end is not None and began is not None and wall is not None and wall >= began:
        HANDLERS[type(end)](world, run, end, moment_at(run, boundary.start.at, wall))


# A handler may return the event that history should keep in place of the one it got.
HANDLERS: dict[type, Callable[[World, Run, Any, Moment], End | None]] = {
    events.RunStart: _run_start,
    events.TurnStart: _turn_start,
    events.TurnEnd: _turn_end,
    events.LlmStart: _llm_start,
    events.LlmEnd: _llm_end,
    events.LlmCost: _llm_cost,
    events.ToolStart: _tool_start,
    events.ToolProgress: _tool_progress,
    events.ToolEnd: _tool_end,
    events.WaitStart: _wait_start,
    events.WaitEnd: _wait_end,
    events.Decision: _decision,
    events.Outcome: _decision,
}
