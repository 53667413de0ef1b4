"""What each type of event does to the boundaries of its run.

Ends may come late, early or twice, and each must count once. `_ended_by` decides which boundary an
end belongs to: the open one, one that was interrupted earlier, or one that has yet to start.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec.structs import replace

from hub.engine import views
from hub.engine.alerts.causes import NO_WORDS, was_cancelled
from hub.engine.calls import boundaries, costs, duplicates, text, timing, updates
from hub.engine.calls.boundaries import key_of, slot_of
from hub.engine.changes import DecisionChange, InputChange
from hub.engine.context import FoldContext
from hub.engine.control import durable, edits, waits
from hub.engine.previews import BRIEF_BYTES
from hub.engine.runs import totals
from hub.engine.state import (
    ERROR_CHARS,
    WHOLE_RUN,
    AnyBoundary,
    Call,
    End,
    LlmCall,
    Moment,
    Run,
    ToolCall,
    Totals,
    Turn,
    Wait,
    keepable,
    trim,
)
from hub.parsing.units import clip, clip_middle
from hub.wire import events
from hub.wire.events import Event

SUMMARY_CHARS = 300
_MAX_EARLY_ENDS = 100
_MAX_RECENT_ENDS = 32
ONE_TOOL_CALL = Totals(tool_calls=1)
_encode = msgspec.json.Encoder().encode
_CallEnd = events.LlmEndPayload | events.ToolEndPayload


def _run_start(ctx: FoldContext, run: Run, event: events.RunStart, moment: Moment) -> None:
    if event.payload.controls is not None:
        run.controls = tuple(event.payload.controls)
        durable.offer_answer(run)
    if event.payload.name:
        run.name = clip(event.payload.name, SUMMARY_CHARS)


def _run_end(ctx: FoldContext, run: Run, event: events.RunEnd, moment: Moment) -> None:
    if outcome := event.payload.outcome:
        run.outcome = clip_middle(outcome, ERROR_CHARS)
    _keep_error(run, event.payload.error or None)


def _fatal(ctx: FoldContext, run: Run, event: events.Fatal, moment: Moment) -> None:
    _keep_error(run, event.payload.error)


def _keep_error(run: Run, error: bool | str | None) -> None:
    if isinstance(error, str) and run.error is None:
        run.error = clip_middle(error, ERROR_CHARS)


def _turn_start(ctx: FoldContext, run: Run, event: events.TurnStart, moment: Moment) -> None:
    payload, branch = event.payload, event.meta.branch
    key = key_of(branch, str(payload.turn_index))
    numbers = boundaries.make_room(ctx, run, Turn, key, moment)
    turn = Turn(*numbers, key, branch, moment, index=payload.turn_index, prompt=payload.user_prompt)
    # Waits from before this turn must not count against it, so start from their negative total.
    turn.waited_offset = -boundaries.waited_offset(run, moment)
    boundaries.add(ctx, run, turn)
    if turn.prompt:
        run.prompt = clip(turn.prompt, SUMMARY_CHARS)
    _pair_early_end(ctx, run, turn)


def _turn_end(ctx: FoldContext, run: Run, event: events.TurnEnd, moment: Moment) -> None:
    payload, branch = event.payload, event.meta.branch
    turn = _ended_by(run, Turn, key_of(branch, str(payload.turn_index)), event)
    if turn is None:
        return
    was_open = turn.end is None
    turn.final = payload.final_content
    boundaries.close(ctx, run, turn, moment, "ok")
    if turn.final:
        run.output = clip(turn.final, SUMMARY_CHARS)
    if was_open and not any(other.branch == branch for other in run.turns.values()):
        boundaries.interrupt_all(ctx, run, moment, branch)


def _llm_start(ctx: FoldContext, run: Run, event: events.LlmStart, moment: Moment) -> Event | None:
    payload, meta = event.payload, event.meta
    key = key_of(meta.branch, meta.runtime_stage_id)
    numbers = boundaries.make_room(ctx, run, LlmCall, key, moment)
    call = LlmCall(*numbers, key, meta.branch, moment, stage=meta.runtime_stage_id)
    call.model, call.provider, call.iteration = payload.model, payload.provider, payload.iteration
    call.cache_apart, call.thinking_apart = payload.cache_apart, payload.thinking_apart
    call.last_token_at, call.stall_after = moment.at, payload.stall_after_ms
    run.llm_calls += 1
    run.model = call.model or run.model
    boundaries.add(ctx, run, call)
    totals.add(ctx, run, Totals(llm_calls=1))
    _pair_early_end(ctx, run, call)
    if payload.input is None:
        return None
    place = call.serial, views.ref(run), call.n, run.events + 1, run.host
    ctx.tracker.changes.inputs.append(InputChange(*place, payload.input, payload.input_ref))
    return replace(event, payload=replace(payload, input=None, input_ref=None))


def _llm_progress(ctx: FoldContext, run: Run, event: events.LlmProgress, moment: Moment) -> None:
    if call := run.llm.get(key_of(event.meta.branch, event.meta.runtime_stage_id)):
        message = event.payload.message and clip(event.payload.message, SUMMARY_CHARS)
        if message != call.progress:
            ctx.tracker.mark(run, call)
        call.progress, call.progressed, call.last_token_at = message, True, moment.at
        ctx.rules.on_output(run, call)
        ctx.rules.arm_call(run, call)


def _llm_end(ctx: FoldContext, run: Run, event: events.LlmEnd, moment: Moment) -> End | None:
    payload, meta = event.payload, event.meta
    call = _ended_by(run, LlmCall, key_of(meta.branch, meta.runtime_stage_id), event)
    if call is None:
        return None
    if payload.denied:
        # It was never made, so it used nothing, and its cost is not unknown.
        _deny(ctx, run, call, moment, payload)
        return None
    call.content, call.stop_reason = payload.content, payload.stop_reason
    call.tool_calls = payload.tool_calls
    if payload.model and payload.model != call.model:
        call.requested_model, call.model = call.model, payload.model
        if call.requested_model and not run.imported:
            ctx.blocks.note_answer(call.requested_model, payload.model)
    call.provider = payload.provider or call.provider
    run.model = payload.model or run.model
    _finish(ctx, run, call, moment, payload)
    answer = text.full_text(call) if call.content is None else call.content
    if answer:
        run.output = clip(answer, SUMMARY_CHARS)
    first = None if payload.duplicate else duplicates.take_first(ctx.state, call, payload, moment)
    if payload.duplicate or first:
        return replace(event, payload=duplicates.discount(ctx, run, call, payload, first))
    call.tier, call.other_fees = payload.tier, payload.other_fees
    more = costs.charge(ctx, run, call, payload.usage, payload.cost_usd)
    more.without_usage, more.unpriced = int(call.usage is None), int(call.unpriced)
    totals.add(ctx, run, more)
    duplicates.remember(ctx.state, run, call, payload, moment)
    if payload.provisional:
        updates.expect(run, call)
    if run.end is None:
        run.last_llm = call
        ctx.rules.on_call_end(run, call)
    return None


def _llm_cost(ctx: FoldContext, run: Run, event: events.LlmCost, moment: Moment) -> None:
    key, more = key_of(event.meta.branch, event.meta.runtime_stage_id), Totals()
    last = run.last_llm if run.last_llm and run.last_llm.key == key else None
    call = run.llm.get(key) or last
    if call is None:
        more.cost = costs.add_cost(ctx, run, event.payload.cost_usd)
    else:
        was_unpriced = call.unpriced
        so_far = (call.cost or 0) if call.cost_given else 0
        more.cost = costs.set_cost(ctx, run, call, so_far + event.payload.cost_usd, given=True)
        if call.end:
            more.unpriced = -min(run.totals.unpriced, was_unpriced - call.unpriced)
        updates.sync_copies(run, call)
        ctx.tracker.mark(run, call)
    totals.add(ctx, run, more)


def _tool_start(ctx: FoldContext, run: Run, event: events.ToolStart, moment: Moment) -> Event:
    earlier = run.tools.get(key_of(event.meta.branch, event.payload.tool_call_id))
    if earlier is not None:
        event = edits.mask_start(ctx, earlier, event)
    _start_tool(ctx, run, event, moment)
    return event


def _start_tool(ctx: FoldContext, run: Run, event: events.ToolStart, moment: Moment) -> None:
    payload, branch = event.payload, event.meta.branch
    if payload.not_dispatched is not None and payload.not_dispatched is not False:
        return
    key, name = key_of(branch, payload.tool_call_id), payload.tool_name
    announced = run.tools.get(key)
    if announced and announced.pending:
        changed = _encode((announced.name, announced.args)) != _encode((name, payload.args))
        announced.name, announced.args = name, compact(payload.args)
        announced.threshold = announced.slow_after = payload.slow_after_ms
        announced.begun_wall = moment.wall
        if not ctx.state.replays_old_entry:
            ctx.rules.on_call_restated(run, announced)
        ctx.tracker.mark(run, announced)
        if payload.pending:
            boundaries.note_new_arguments(ctx, run, announced, changed=changed)
        else:
            boundaries.begin(ctx, run, announced, moment)
        return
    if run.waits and key not in run.tools and not payload.pending:
        # It waited for approval before it began, and now it has begun.
        boundaries.close_waits_on(ctx, run, key, moment)
    numbers = boundaries.make_room(ctx, run, ToolCall, key, moment)
    call = ToolCall(*numbers, key, branch, moment, call_id=payload.tool_call_id, name=name)
    call.args, call.decision_id = compact(payload.args), payload.decision_id
    call.slow_after, call.pending = payload.slow_after_ms, bool(payload.pending)
    run.tool_calls += 1
    ctx.counters(run).tool_calls += 1
    boundaries.add(ctx, run, call)
    if run.waits:
        boundaries.note_new_arguments(ctx, run, call, changed=False)
    totals.add(ctx, run, ONE_TOOL_CALL)
    if run.early_ends:
        _pair_early_end(ctx, run, call)


def compact(args: Any) -> Any:
    encoded = _encode(args)
    return keepable(encoded) if len(encoded) > BRIEF_BYTES else args


def _tool_progress(ctx: FoldContext, run: Run, event: events.ToolProgress, moment: Moment) -> None:
    if call := run.tools.get(key_of(event.meta.branch, event.payload.tool_call_id)):
        call.progress = event.payload.message
        ctx.tracker.mark(run, call)


def _tool_end(ctx: FoldContext, run: Run, event: events.ToolEnd, moment: Moment) -> End | None:
    payload = event.payload
    if payload.not_dispatched is not None and payload.not_dispatched is not False:
        return None
    key = key_of(event.meta.branch, payload.tool_call_id)
    call = _ended_by(run, ToolCall, key, event)
    if call is None:
        if key not in run.tools:
            boundaries.close_waits_on(ctx, run, key, moment)
        return None
    call.result = payload.result
    call.args = payload.args if call.args is None else call.args
    if payload.denied:
        _deny(ctx, run, call, moment, payload)
    else:
        _finish(ctx, run, call, moment, payload)
    corrected = None
    if call.duration_includes_waits and payload.duration_ms is not None:
        call.duration = max(0, payload.duration_ms - call.waited_offset)
        corrected = replace(event, payload=replace(payload, duration_ms=call.duration))
    # Learning from a call that was cut short would raise the threshold each time that a rule acts.
    cut_short = payload.timed_out or call.cancelled or (call.asked_to_stop and payload.error)
    if not (call.denied or call.untimed or call.was_suspended or cut_short):
        timing.learn(ctx.state, run.agent, call.name, call.duration)
    if run.end is None:
        ctx.rules.on_call_end(run, call)
    return corrected


def _deny(ctx: FoldContext, run: Run, call: Call, moment: Moment, payload: _CallEnd) -> None:
    """It never ran, so it is no failure, and says nothing of how long such a call takes."""
    call.denied = run.had_denial = True
    boundaries.close(ctx, run, call, moment, "error")
    call.error = payload.error if payload.error and payload.error is not True else "denied"


def _finish(ctx: FoldContext, run: Run, call: Call, moment: Moment, payload: _CallEnd) -> None:
    boundaries.close(ctx, run, call, moment, "error" if payload.error else "ok")
    if payload.duration_ms is not None:
        call.duration = payload.duration_ms
    if payload.error:
        call.error = NO_WORDS if payload.error is True else payload.error
        if not was_cancelled(run, call):
            run.errors += 1
            ctx.counters(run).errors += 1
        elif isinstance(call, ToolCall):
            call.cancelled = True
            return
    ctx.tracker.finished.append(call.serial)


def _wait_keys(event: events.WaitStart | events.WaitEnd) -> tuple[str, str]:
    """A wait's key and its scope. Without a `waitId` they are the same: one wait for each scope."""
    call_id, wait_id = event.payload.tool_call_id, event.payload.wait_id
    scope = key_of(event.meta.branch, call_id) if call_id else WHOLE_RUN
    return f"#{wait_id}" if wait_id else scope, scope


def _wait_start(ctx: FoldContext, run: Run, event: events.WaitStart, moment: Moment) -> Event:
    payload = event.payload
    key, scope = _wait_keys(event)
    is_new = key not in run.waits or waits.is_asked_anew(
        ctx.state, run.waits[key], ctx.epoch, payload
    )
    if is_new and run.end is None:
        numbers = boundaries.make_room(ctx, run, Wait, key, moment)
        wait = Wait(*numbers, key, event.meta.branch, moment, scope=scope)
        wait.id = waits.new_id(ctx.state, run, wait, payload.wait_id)
        wait.named, wait.epoch = bool(payload.wait_id), ctx.epoch
        wait.call_id, wait.reason = payload.tool_call_id, payload.reason
        wait.ask, wait.options = payload.ask, payload.options
        wait.answerable = payload.answerable is not False
        wait.editable = payload.editable and payload.tool_call_id is not None
        wait.durable, wait.call_digest = payload.durable, payload.call_digest
        wait.together = payload.durable and payload.together
        boundaries.add(ctx, run, wait)
        durable.offer_answer(run)
        if wait.durable and scope in run.tools:
            run.tools[scope].held_durably = True
        if wait.durable and run.session_id is None:
            # Its process will go on to other runs, which must not reset this one.
            ctx.runs.update(run, guarded=False)
    elif key in run.waits and payload.answerable is not None:
        run.waits[key].answerable = payload.answerable
        ctx.tracker.mark(run, run.waits[key])
    # With the digest, a viewer could test guesses at a masked argument.
    return replace(event, payload=replace(payload, call_digest=None))


def _wait_end(ctx: FoldContext, run: Run, event: events.WaitEnd, moment: Moment) -> None:
    key = _wait_keys(event)[0]
    if key in run.waits:
        ending = [run.waits[key]]
    else:
        # An end that names nothing closes every wait that its producer did not name.
        unnamed = (wait for wait in run.waits.values() if not wait.named)
        ending = [wait for wait in unnamed if key in (WHOLE_RUN, f"#{wait.id}")]
    for wait in ending:
        wait.answer, wait.unanswered = event.payload.answer, event.payload.resolution
        boundaries.close(ctx, run, wait, moment, "ok")


def _command_result(ctx: FoldContext, run: Run, event: events.CommandResult, _: Moment) -> None:
    ctx.commands.on_result(run, event.payload)


def _your_turn(ctx: FoldContext, run: Run, event: events.YourTurnStart, moment: Moment) -> None:
    last = run.last_llm
    said = last and (text.partial(last) if last.content is None else last.content)
    ctx.rules.on_your_turn_start(run, event.payload.message or said or run.output)


def _decision(
    ctx: FoldContext, run: Run, event: events.Decision | events.Outcome, moment: Moment
) -> None:
    given = event.payload
    decision = DecisionChange(
        given.decision_id, moment.at, given, views.ref(run), moment.offset, ctx.sources
    )
    ctx.tracker.changes.decisions.append(decision)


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
        remember_end(run, slot, wall)
    return found


def remember_end(run: Run, slot: str, wall: float) -> None:
    """So that a repeat of it is known for one."""
    run.recent_ends.append((slot, wall))
    del run.recent_ends[:-_MAX_RECENT_ENDS]


def _pair_early_end(ctx: FoldContext, run: Run, boundary: AnyBoundary) -> None:
    end = run.early_ends.pop(slot_of(type(boundary), boundary.key), None)
    if end is None:
        return
    began, wall = boundary.start.wall, end.meta.wall_clock_ms
    if began is not None and wall is not None and wall >= began:
        HANDLERS[type(end)](ctx, run, end, run.moment_at(boundary.start.at, wall))


# A handler may return the event that history should keep in place of the one it got.
HANDLERS: dict[type, Callable[[FoldContext, Run, Any, Moment], Event | None]] = {
    events.RunStart: _run_start,
    events.RunEnd: _run_end,
    events.Fatal: _fatal,
    events.TurnStart: _turn_start,
    events.TurnEnd: _turn_end,
    events.LlmStart: _llm_start,
    events.LlmProgress: _llm_progress,
    events.LlmEnd: _llm_end,
    events.LlmUpdate: updates.llm_update,
    events.LlmCost: _llm_cost,
    events.ToolStart: _tool_start,
    events.ToolProgress: _tool_progress,
    events.ToolUpdate: updates.tool_update,
    events.ToolEnd: _tool_end,
    events.WaitStart: _wait_start,
    events.WaitEnd: _wait_end,
    events.CommandResult: _command_result,
    events.YourTurnStart: _your_turn,
    events.Decision: _decision,
    events.Outcome: _decision,
}
