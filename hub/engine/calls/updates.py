"""What a producer learns of a call apart from its start and its end.

A model call's usage may come after the call, or even its run, has ended. It still counts once, and
the call then leaves the counts of calls without usage and without a price.
"""

from hub.engine.calls import costs
from hub.engine.calls.boundaries import key_of, slot_of
from hub.engine.context import FoldContext
from hub.engine.runs import totals
from hub.engine.state import LlmCall, Moment, Run, trim
from hub.wire import events

_MAX_PROVISIONAL = 8


def expect(run: Run, call: LlmCall) -> None:
    """Keep an ended call for its update."""
    run.provisional[call.key] = call
    trim(run.provisional, _MAX_PROVISIONAL)


def sync_copies(run: Run, call: LlmCall) -> None:
    """A run may hold an ended call in two places, which after a restart are two copies."""
    if run.last_llm and run.last_llm.n == call.n:
        run.last_llm = call
    if (kept := run.provisional.get(call.key)) and kept.n == call.n:
        run.provisional[call.key] = call


def llm_update(ctx: FoldContext, run: Run, event: events.LlmUpdate, moment: Moment) -> None:
    payload, key = event.payload, key_of(event.meta.branch, event.meta.runtime_stage_id)
    call = (
        run.llm.get(key) or run.interrupted.get(slot_of(LlmCall, key)) or run.provisional.get(key)
    )
    if isinstance(call, LlmCall):
        call.model = call.model or payload.model
        if payload.content is not None and call.end is not None:
            call.content = payload.content
        sync_copies(run, call)
        ctx.tracker.mark(run, call)
    else:
        # The call is no longer remembered, but what it used still counts toward its run.
        call = LlmCall(0, 0, key, "", moment, outcome="ok", model=payload.model)
    run.model = run.model or call.model
    had_usage, was_unpriced = call.usage is not None, call.unpriced
    more = costs.charge(ctx, run, call, payload.usage, payload.cost_usd)
    if call.outcome in ("ok", "error"):
        more.without_usage = -min(run.totals.without_usage, (call.usage is not None) - had_usage)
        more.unpriced = -min(run.totals.unpriced, was_unpriced - call.unpriced)
    totals.add(ctx, run, more)


def tool_update(ctx: FoldContext, run: Run, event: events.ToolUpdate, moment: Moment) -> None:
    if call := run.tools.get(key_of(event.meta.branch, event.payload.tool_call_id)):
        call.background |= event.payload.background
        if event.payload.untimed:
            call.untimed, call.threshold = True, None
            ctx.rules.resolve_about(run, call, "expected")
        ctx.tracker.mark(run, call)
