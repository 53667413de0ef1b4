"""The engine's runs and boundaries in their public shapes."""

from typing import Any

from hub.engine import streaming
from hub.engine.state import AnyBoundary, LlmCall, Run, ToolCall, Turn, Wait
from hub.wire.history import LlmSpan, Span, ToolSpan, TurnSpan, WaitSpan
from hub.wire.live import LiveLlm, LiveRun, LiveTool, LiveTurn, RunSummary
from hub.wire.units import clip


def _summary_fields(run: Run) -> tuple[Any, ...]:
    end, reason = run.end, next((wait.reason for wait in run.waits.values()), None)
    return (
        run.id,
        run.run_id,
        run.source,
        run.agent,
        run.session_id,
        run.parent_id,
        run.parent_tool_call_id,
        run.status,
        run.name,
        run.labels,
        run.prompt,
        run.output,
        run.model,
        run.outcome,
        run.error,
        run.end_reason,
        run.started_at,
        None if end is None else max(end.at, run.started_at),
        None if end is None else max(0, end.offset - run.first_offset - run.waited_offset),
        None if run.waiting is None else run.waiting.at,
        reason and clip(reason, 1000),
        run.usage,
        run.cost,
        run.llm_calls,
        run.tool_calls,
        run.errors,
    )


def summary(run: Run) -> RunSummary:
    return RunSummary(*_summary_fields(run))


def live_run(run: Run) -> LiveRun:
    llm = [live_llm(call) for call in run.llm.values()]
    tools = [live_tool(call) for call in run.tools.values()]
    turns = [live_turn(turn) for turn in run.turns.values()]
    names = [tool.tool_name for tool in tools if tool.state == "executing"]
    return LiveRun(  # type: ignore[misc]
        *_summary_fields(run),
        llm=llm,
        tools=tools,
        turns=turns,
        llm_in_flight=bool(llm),
        partial=llm[-1].partial if llm else "",
        tool_executing=bool(names),
        tool_names=names,
        in_turn=bool(turns),
        turn_index=turns[-1].turn_index if turns else -1,
    )


def live_llm(call: LlmCall) -> LiveLlm:
    return LiveLlm(
        call.n,
        call.branch,
        call.start.at,
        call.model,
        call.provider,
        call.iteration,
        streaming.partial(call),
        streaming.partial(call, thinking=True),
        call.tokens,
    )


def live_tool(call: ToolCall) -> LiveTool:
    return LiveTool(
        call.n,
        call.branch,
        call.start.at,
        call.call_id,
        call.name,
        call.args,
        "executing" if call.paused is None else "waiting",
        call.threshold,
        call.progress,
        call.waited_ms,
        None if call.paused is None else call.paused.at,
    )


def live_turn(turn: Turn) -> LiveTurn:
    return LiveTurn(turn.n, turn.branch, turn.start.at, turn.index, turn.prompt)


def span(item: AnyBoundary) -> Span:
    start, end = item.start, item.end
    shared = (
        item.n,
        item.branch,
        item.outcome,
        start.at,
        None if end is None else end.at if end.at > start.at else start.at,
        start.offset,
        None if end is None else end.offset if end.offset > start.offset else start.offset,
        item.duration,
    )
    if type(item) is ToolCall:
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
        )
    if type(item) is LlmCall:
        return LlmSpan(
            *shared,
            item.model,
            item.provider,
            item.iteration,
            streaming.full_text(item) if item.content is None else item.content,
            streaming.full_text(item, thinking=True),
            item.tokens,
            item.first_token_ms,
            item.usage,
            item.cost,
            item.stop_reason,
            item.error,
        )
    if type(item) is Turn:
        return TurnSpan(*shared, item.index, item.prompt, item.final)
    assert isinstance(item, Wait)
    return WaitSpan(*shared, item.call_id, item.reason)
