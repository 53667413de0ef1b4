"""What model calls cost, from prices that are in the log.

The first of these that exists sets a call's cost:

1. The cost that its producer gives.
2. A price in the settings that has `override`.
3. The list price, if the list has the very name that a price in the settings would match.
4. A price in the settings, for the model that answered or the one that was asked for.
5. The list price of the model that answered, under any spelling.

If something that was billed has no known price, the cost is the least that the call can have cost,
and the call counts as unpriced. Budgets then still count the part that is known.

The hub logs list prices ahead of the call's end: see `project/prices/lookup.py`.
"""

from typing import NamedTuple

from hub.engine.context import FoldContext
from hub.engine.policy import DAY, Price, matches
from hub.engine.records import ListPrices, Rate
from hub.engine.state import LlmCall, Run, State, Totals, join_key, trim
from hub.wire.events import Usage

_MAX_MODELS = 2000
# List prices are for these service tiers.
_STANDARD_TIERS = frozenset({"", "auto", "default", "standard", "standard_only", "on_demand"})
# These cost more than the list says. Any other may cost less, so the list is no bound for it.
_DEARER_TIERS = frozenset({"priority", "fast", "ultrafast", "performance"})


class Estimate(NamedTuple):
    usd: float
    partial: bool


def price_key(model: str, provider: str | None) -> str:
    return join_key(provider or "", model)


def set_list_prices(state: State, record: ListPrices) -> None:
    for key, rates in record.rates.items():
        state.list_prices.pop(key, None)
        state.list_prices[key] = rates
    trim(state.list_prices, _MAX_MODELS + 2 * len(record.rates))


def estimate(state: State, call: LlmCall) -> Estimate | None:
    """None if the call's usage or its model's price is unknown."""
    usage, model = call.usage, call.model
    if usage is None or not model:
        return None
    rates = state.list_prices.get(price_key(model, call.provider))
    tier = (call.tier or "").lower()
    is_dearer = tier in _DEARER_TIERS
    if not is_dearer and tier not in _STANDARD_TIERS:
        rates = None
    if state.policy.prices and (own := _own_price(state, call, model)):
        name, price = own
        listed = state.list_prices.get(price_key(name, call.provider))
        if price.override or not rates or not listed or listed[0].respelt:
            return _cost(price, usage, partial=False)
    if not rates:
        return None
    applying = (rate for rate in reversed(rates) if _applies(rate, usage, call.start.at))
    rate = next(applying, rates[0])
    return _cost(rate.price, usage, partial=is_dearer or rate.resold)


def _own_price(state: State, call: LlmCall, model: str) -> tuple[str, Price] | None:
    """The price in the settings for a call, with the name that it matched."""
    names = (model, call.requested_model) if call.requested_model else (model,)
    own = [(n, price) for n in names for glob, price in state.policy.prices if matches(glob, n)]
    return min(own, key=lambda found: not found[1].override, default=None)


def _applies(rate: Rate, usage: Usage, at: int) -> bool:
    start, end = rate.daily or (0, DAY - 1)
    in_hours = (at - start) % DAY < (end - start) % DAY or rate.daily is None
    return in_hours and at >= rate.since and usage.input >= rate.min_input


def _cost(price: Price, usage: Usage, *, partial: bool) -> Estimate:
    write = price.input if price.cache_write is None else price.cache_write
    for_an_hour = usage.cache_write_1h or 0
    per_million = (
        max(0, usage.input - usage.cache_read - usage.cache_write) * price.input
        + usage.cache_read * (price.input if price.cache_read is None else price.cache_read)
        + (usage.cache_write - for_an_hour) * write
        + for_an_hour * (write if price.cache_write_1h is None else price.cache_write_1h)
        + usage.output * price.output
    )
    # Audio has been counted as text so far. No count says how much of it was cached, so take the
    # cheapest case: as much as can have been.
    heard, spoken = usage.input_audio or 0, usage.output_audio or 0
    cached = usage.cache_read + usage.cache_write
    if price.input_audio is not None:
        per_million += max(0, heard - cached) * (price.input_audio - price.input)
    if price.output_audio is not None:
        per_million += spoken * (price.output_audio - price.output)
    fees = price.request + (usage.web_searches or 0) * (price.web_search or 0)
    left_out = (
        (heard and (cached or price.input_audio is None))
        or (spoken and price.output_audio is None)
        or (usage.web_searches and price.web_search is None)
    )
    return Estimate(round(per_million / 1e6 + fees, 12), partial or bool(left_out))


def charge(
    ctx: FoldContext, run: Run, call: LlmCall, usage: Usage | None, cost: float | None
) -> Totals:
    """Give a model call its usage and cost, and return what that adds to its run.

    Only the first usage that a call is given counts.
    """
    more = Totals()
    if usage is not None and call.usage is None:
        more.usage = call.usage = usage.with_whole_totals(call.cache_apart, call.thinking_apart)
        run.usage += call.usage
        # A producer that asks for a longer silence has said that its tokens are not all of them.
        if not call.tokens or call.stall_after is not None:
            ctx.counters(run).tokens += max(0, call.usage.output - call.tokens)
    if cost is not None:
        more.cost = set_cost(ctx, run, call, cost, given=True)
    elif not call.cost_given and (price := estimate(ctx.state, call)) is not None:
        more.cost = set_cost(ctx, run, call, price.usd, given=False)
        call.cost_partial |= price.partial
    return more


def set_cost(ctx: FoldContext, run: Run, call: LlmCall, cost: float, *, given: bool) -> float:
    """Returns what this adds to the run's cost."""
    more = cost - (call.cost or 0)
    call.cost, call.cost_given = cost, given
    call.cost_partial = call.other_fees
    return add_cost(ctx, run, more, call.model)


def add_cost(ctx: FoldContext, run: Run, more: float, model: str | None = None) -> float:
    ctx.tracker.changes.costs.append((run.n, model, more))
    run.cost = max(0.0, round((run.cost or 0) + more, 12))
    ctx.counters(run).cost += more
    ctx.rules.on_cost(run, more)
    return more
