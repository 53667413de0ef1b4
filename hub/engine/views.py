"""The engine's runs and boundaries as values, in their public shapes."""

from typing import Any

from msgspec import UNSET
from msgspec.structs import asdict

from hub.engine.calls import text
from hub.engine.changes import BoundaryChange, RunChange, RunRef
from hub.engine.state import AnyBoundary, LlmCall, Run, ToolCall, Turn, Wait
from hub.parsing.units import clip
from hub.wire.commands import CUT_CALL, Command
from hub.wire.history import LlmSpan, Span, ToolSpan, TurnSpan, WaitSpan
from hub.wire.live import LiveLlm, LiveRun, LiveTool, LiveTurn, LiveWait, RunSummary


def ref(run: Run) -> RunRef:
    return RunRef(run.n, run.id, run.agent, run.session_id, run.names)


def run_change(run: Run) -> RunChange:
    waits = [_live_wait(wait) for wait in run.waits.values()]
    arrived_at = run.last_seen if run.imported else 0
    return RunChange(ref(run), summary(run), waits, _pending(run), run.first_offset, arrived_at)


def boundary_change(run: Run, item: AnyBoundary) -> BoundaryChange:
    return BoundaryChange(run.n, span(item), None if item.end else _LIVE[type(item)](item))


def summary(run: Run) -> RunSummary:
    end = run.end
    reason = next(iter(run.waits.values())).reason if run.waits else None
    return RunSummary(
        id=run.id,
        run_id=run.run_id,
        source=run.source,
        agent=run.agent,
        session_id=run.session_id,
        parent_id=run.parent_id,
        parent_tool_call_id=run.parent_tool_call_id,
        status=run.status,
        name=run.name,
        labels=run.labels,
        prompt=run.prompt,
        output=run.output,
        model=run.model,
        outcome=run.outcome,
        error=run.error,
        end_reason=run.end_reason,
        started_at_ms=run.started_at,
        ended_at_ms=max(end.at, run.started_at) if end else None,
        duration_ms=max(0, end.offset - run.first_offset - run.waited_offset) if end else None,
        waiting_since_ms=run.waiting.at if run.waiting else None,
        wait_reason=reason and clip(reason, 1000),
        usage=run.usage,
        cost_usd=run.cost,
        llm_calls=run.llm_calls,
        tool_calls=run.tool_calls,
        errors=run.errors,
        waited_ms=run.waited_offset if end else 0,
        lost_at_ms=run.lost_at if run.status == "lost" else None,
        disconnected_at_ms=None if end else run.disconnected_at,
        total_cost_usd=run.totals.cost,
        total_usage=run.totals.usage,
        unpriced_calls=run.totals.unpriced,
        calls_without_usage=run.totals.without_usage,
        controls=run.controls,
    )


def live_run(run: Run) -> LiveRun:
    llm = [_live_llm(call) for call in run.llm.values()]
    tools = [_live_tool(call) for call in run.tools.values()]
    turns = [_live_turn(turn) for turn in run.turns.values()]
    names = [tool.tool_name for tool in tools if tool.state == "executing"]
    return LiveRun(
        **asdict(summary(run)),
        llm=llm,
        tools=tools,
        turns=turns,
        waits=[_live_wait(wait) for wait in run.waits.values()],
        pending_commands=_pending(run),
        llm_in_flight=bool(llm),
        partial=llm[-1].partial if llm else "",
        tool_executing=bool(names),
        tool_names=names,
        in_turn=bool(turns),
        turn_index=turns[-1].turn_index if turns else -1,
    )


def _live_llm(call: LlmCall) -> LiveLlm:
    return LiveLlm(
        *_opened(call),
        model=call.model,
        provider=call.provider,
        iteration=call.iteration,
        partial=text.partial(call),
        thinking=text.partial(call, thinking=True),
        tokens=call.tokens,
        progress=call.progress,
    )


def _live_tool(call: ToolCall) -> LiveTool:
    return LiveTool(
        *_opened(call),
        tool_call_id=call.call_id,
        tool_name=call.name,
        args=call.args,
        state="waiting" if call.paused else "executing",
        threshold_ms=call.threshold,
        progress=call.progress,
        waited_ms=call.waited_ms,
        waiting_since_ms=call.paused.at if call.paused else None,
        background=call.background,
    )


def _live_turn(turn: Turn) -> LiveTurn:
    return LiveTurn(*_opened(turn), turn_index=turn.index, user_prompt=turn.prompt)


def _live_wait(wait: Wait) -> LiveWait:
    return LiveWait(
        *_opened(wait),
        wait_id=wait.id,
        tool_call_id=wait.call_id,
        reason=wait.reason,
        ask=wait.ask,
        options=wait.options,
        answered_by=wait.answered_by,
        durable=wait.durable,
        together=wait.together,
        editable=wait.editable,
        edited_args=wait.edited_args,
        original_args=wait.original_args,
        refusal=wait.refusal,
        **_answer_fields(wait),
    )


def _answer_fields(wait: Wait) -> dict[str, Any]:
    return {
        "answerable": wait.answerable and not wait.process_gone,
        "resolution": wait.resolution,
        "resolved_by": wait.resolved_by,
        "process_gone": wait.process_gone,
        "approve_refusal": CUT_CALL if wait.is_cut else None,
        "pause": wait.is_pause,
    }


def _pending(run: Run) -> list[Command]:
    return [command for command, _ in run.commands.values()]


def _opened(item: AnyBoundary) -> tuple[int, str, int]:
    return item.n, item.branch, item.start.at


_LIVE: dict[type, Any] = {
    LlmCall: _live_llm,
    ToolCall: _live_tool,
    Turn: _live_turn,
    Wait: _live_wait,
}


def span(item: AnyBoundary) -> Span:
    start, end = item.start, item.end
    ended_at = end_offset = None
    if end is not None:
        ended_at = end.at if end.at > start.at else start.at
        end_offset = end.offset if end.offset > start.offset else start.offset
    # The fields of `Span`. Tool calls are the most numerous, so all of theirs go by position.
    shared = (
        item.n,
        item.branch,
        item.outcome,
        start.at,
        ended_at,
        start.offset,
        end_offset,
        item.duration,
    )
    if isinstance(item, ToolCall):
        return ToolSpan(
            *shared,
            item.name,
            item.call_id,
            item.args,
            item.result,
            item.error,
            item.progress,
            item.threshold,
            item.decision_id,
            item.denied,
            item.cancelled,
            item.not_started and item.outcome == "interrupted",
        )
    if isinstance(item, LlmCall):
        return LlmSpan(
            *shared,
            model=item.model,
            provider=item.provider,
            iteration=item.iteration,
            content=text.full_text(item) if item.content is None else item.content,
            thinking=text.full_text(item, thinking=True),
            tokens=item.tokens,
            first_token_ms=item.first_token_ms,
            usage=item.usage,
            cost_usd=item.cost,
            stop_reason=item.stop_reason,
            tool_calls=item.tool_calls,
            error=item.error,
            denied=item.denied or UNSET,
            cost_partial=item.cost_partial or UNSET,
            requested_model=item.requested_model or UNSET,
            duplicate=item.duplicate or UNSET,
        )
    if isinstance(item, Turn):
        return TurnSpan(
            *shared, turn_index=item.index, user_prompt=item.prompt, final_content=item.final
        )
    return WaitSpan(
        *shared,
        tool_call_id=item.call_id,
        reason=item.reason,
        wait_id=item.id,
        ask=item.ask,
        options=item.options,
        answer=item.answer,
        durable=item.durable or UNSET,
        edited_args=item.edited_args or UNSET,
        original_args=item.original_args or UNSET,
        **_answer_fields(item),
    )
