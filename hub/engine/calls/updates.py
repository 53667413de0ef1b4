"""What a producer learns of a call apart from its start and its end.

A model call's usage may come after the call, or even its run, has ended. It still counts once, and
the call then leaves the counts of calls without usage and without a price.
"""

from itertools import islice

from msgspec.structs import replace

from hub.engine.calls import costs
from hub.engine.calls.boundaries import key_of, slot_of
from hub.engine.context import FoldContext
from hub.engine.runs import totals
from hub.engine.state import LlmCall, Moment, Run, Text, trim
from hub.wire import events

# A run keeps its latest provisional calls whole. Of earlier ones it keeps only the figures.
_MAX_WHOLE = 64
_MAX_PROVISIONAL = 2000
# The `n` of a call that can no longer be written to history.
_NOT_WHOLE = 0


def expect(run: Run, call: LlmCall) -> None:
    """Keep an ended call for its update."""
    run.provisional.pop(call.key, None)
    run.provisional[call.key] = call
    for older in list(islice(reversed(run.provisional.values()), _MAX_WHOLE, _MAX_WHOLE + 1)):
        run.provisional[older.key] = _without_text(older)
    trim(run.provisional, _MAX_PROVISIONAL)


def _without_text(call: LlmCall) -> LlmCall:
    empty = replace(call, text=Text(), thought=Text(), content=None, tool_calls=None, error=None)
    return replace(empty, n=_NOT_WHOLE)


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
    if not isinstance(call, LlmCall):
        # The call is not remembered, but what it used still counts toward its run.
        call = LlmCall(0, _NOT_WHOLE, key, "", moment, outcome="ok")
    call.model = call.model or payload.model
    if call.n != _NOT_WHOLE:
        if payload.content is not None and call.end is not None:
            call.content = payload.content
        sync_copies(run, call)
        ctx.tracker.mark(run, call)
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
