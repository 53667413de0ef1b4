"""What model calls cost, from prices that are in the log.

A cost that the producer gives always wins. Otherwise the list price applies, which the hub logs
ahead of the call's end (see `service/prices.py`). A price in the settings covers unlisted models.
"""

from hub.engine.context import FoldContext
from hub.engine.policy import DAY, Price, matches
from hub.engine.records import ListPrices, Rate
from hub.engine.state import LlmCall, Run, State, join_key, trim
from hub.wire.events import Usage

_MAX_MODELS = 2000


def price_key(model: str, provider: str | None) -> str:
    return join_key(provider or "", model)


def set_list_prices(state: State, record: ListPrices) -> None:
    for key, rates in record.rates.items():
        state.list_prices.pop(key, None)
        state.list_prices[key] = rates
    trim(state.list_prices, _MAX_MODELS + 2 * len(record.rates))


def estimate(state: State, call: LlmCall) -> float | None:
    """None if the call's usage or its model's price is unknown."""
    usage, model = call.usage, call.model
    if usage is None or not model:
        return None
    if rates := state.list_prices.get(price_key(model, call.provider)):
        applying = (rate for rate in reversed(rates) if _applies(rate, usage, call.start.at))
        return _cost(next(applying, rates[0]).price, usage)
    own = (price for pattern, price in state.policy.prices if matches(pattern, model))
    return None if (price := next(own, None)) is None else _cost(price, usage)


def _applies(rate: Rate, usage: Usage, at: int) -> bool:
    start, end = rate.daily or (0, DAY - 1)
    in_hours = (at - start) % DAY < (end - start) % DAY or rate.daily is None
    input_tokens = max(usage.input, usage.cache_read + usage.cache_write)
    return in_hours and at >= rate.since and input_tokens >= rate.min_input


def _cost(price: Price, usage: Usage) -> float:
    per_million = (
        max(0, usage.input - usage.cache_read - usage.cache_write) * price.input
        + usage.cache_read * (price.input if price.cache_read is None else price.cache_read)
        + usage.cache_write * (price.input if price.cache_write is None else price.cache_write)
        + usage.output * price.output
    )
    return round(per_million / 1e6 + price.request, 12)


def set_cost(ctx: FoldContext, run: Run, call: LlmCall, cost: float, *, given: bool) -> None:
    add_cost(ctx, run, cost - (call.cost or 0))
    call.cost, call.cost_given = cost, given


def add_cost(ctx: FoldContext, run: Run, more: float) -> None:
    run.cost = max(0.0, round((run.cost or 0) + more, 12))
    ctx.counters(run).cost += more
