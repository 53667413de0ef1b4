"""Tells when an integration and an OpenTelemetry instrumentation report the same request.

Both have the response's id. Some servers repeat their ids, so the two reports must also agree on
the time and the tokens. Each is paired at most once.

Figures count the first report. Budgets and spending limits see the request in the runs of both,
whichever came first, and each counts it once.
"""

from msgspec.structs import replace

from hub.engine.calls import costs
from hub.engine.context import FoldContext
from hub.engine.runs import totals
from hub.engine.runs.index import digest_key
from hub.engine.state import LlmCall, Moment, Response, Run, State, Totals, trim
from hub.wire.events import LlmEndPayload, Usage

# Spans come a few seconds after their calls, so only the latest responses are needed.
_MAX_IDS = 10_000
_MAX_OF_AN_ID = 8
_SLACK_MS = 1000


def remember(state: State, run: Run, call: LlmCall, end: LlmEndPayload, moment: Moment) -> None:
    """Keep a first report. One without usage must not stop a better one from counting."""
    if not end.response_id or call.usage is None:
        return
    began, ended = _times(call, moment)
    used = call.usage.input, call.usage.output, call.cost
    response = Response(end.from_span, began, ended, (run.source, run.run_id), *used)
    key = digest_key(end.response_id)
    state.responses[key] = [*state.responses.pop(key, []), response][-_MAX_OF_AN_ID:]
    trim(state.responses, _MAX_IDS)


def take_first(state: State, call: LlmCall, end: LlmEndPayload, moment: Moment) -> Response | None:
    """The other side's report of this response, if that came first."""
    if not end.response_id:
        return None
    key = digest_key(end.response_id)
    start_ms, end_ms = _times(call, moment)
    usage = end.usage and end.usage.with_whole_totals(call.cache_apart, call.thinking_apart)
    earlier = state.responses.get(key, [])
    for other in earlier:
        overlap = other.start_ms - _SLACK_MS <= end_ms and start_ms <= other.end_ms + _SLACK_MS
        same_tokens = usage is None or usage.output == other.output
        if other.from_span != end.from_span and overlap and same_tokens:
            earlier.remove(other)
            if not earlier:
                del state.responses[key]
            return other
    return None


def _times(call: LlmCall, moment: Moment) -> tuple[float, float]:
    return call.start.wall or call.start.at, moment.wall or moment.at


def discount(
    ctx: FoldContext, run: Run, call: LlmCall, end: LlmEndPayload, first: Response | None
) -> LlmEndPayload:
    """Take a second report out of its run's figures. Returns its end as history keeps it."""
    # An export says what the hub that it came from found.
    missed_fees = end.other_fees and run.imported
    if first is not None:
        missed_fees = first.from_span and _costs_more(ctx.state, call, end, first)
    call.duplicate, call.usage, call.cost, call.cost_partial = True, Usage(), 0, missed_fees
    run.llm_calls, run.cost = run.llm_calls - 1, run.cost or 0
    totals.add(ctx, run, Totals(cost=0, llm_calls=-1, unpriced=int(missed_fees)))
    if first is not None:
        _charge_budgets(ctx, run, first)
    return replace(end, duplicate=True, other_fees=missed_fees)


def _costs_more(state: State, call: LlmCall, end: LlmEndPayload, first: Response) -> bool:
    """A client reads the whole response, while a span may lack its searches, audio or tier."""
    if first.cost is None or end.usage is None:
        return False
    usage = end.usage.with_whole_totals(call.cache_apart, call.thinking_apart)
    own = costs.estimate(state, replace(call, usage=usage, tier=end.tier))
    if end.cost_usd is not None:
        own = costs.Estimate(end.cost_usd, partial=False)
    return end.other_fees or (own is not None and (own.partial or own.usd > first.cost))


def _charge_budgets(ctx: FoldContext, run: Run, first: Response) -> None:
    """Hold the run of a second report, and its ancestors, to what the first report used."""
    counted_in = ctx.runs.find(*first.run)
    covered = [counted_in, *ctx.runs.ancestors_of(counted_in)] if counted_in else []
    numbers = {member.n for member in covered}
    # From the top down, so that a budget's alert is about the whole of an overspend.
    for member in reversed([run, *ctx.runs.ancestors_of(run)]):
        if member.n not in numbers:
            used = Totals(first.cost, Usage(first.input, first.output), llm_calls=1)
            used += member.counted_elsewhere or Totals()
            member.counted_elsewhere = used
            ctx.rules.on_usage(member)
    ctx.rules.on_cost(run, first.cost or 0, counted_in)
