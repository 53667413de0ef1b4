"""Looks up list prices in genai-prices, off the event loop, and puts them in the log.

The fold cannot use the library: it is slow to load, and two nodes with different versions of it
would disagree about costs and budget alerts. So a model's prices are logged ahead of the first
event that needs them, and the fold only multiplies.
"""

import asyncio
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from itertools import starmap
from typing import Any

from msgspec.structs import replace

from hub.engine.calls.boundaries import key_of
from hub.engine.calls.costs import price_key
from hub.engine.engine import Engine
from hub.engine.policy import DAY, Price
from hub.engine.records import Entry, EventBatch, ListPrices, Rate
from hub.engine.state import trim
from hub.project.prices import model_names
from hub.wire.events import LlmEnd, LlmStart

_MAX_NAME_CHARS = 200
_MAX_CACHED = 2000
_MAX_STARTED = 10_000
_ANY_DAY = date(2000, 1, 1)
# For each field of `Price`, the library's name for it.
_UNITS = {
    name: f"{name}_mtok"
    for name in (
        *("input", "output", "input_audio", "output_audio"),
        *("cache_read", "cache_write", "cache_write_1h"),
    )
}
Model = tuple[str, str | None]


# A model call's source, run id, branch and stage.
_CallKey = tuple[str, str, str, str]


class PriceLookup:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._cache: dict[str, list[Rate]] = {}
        # Models whose calls have started while the library was loading.
        self._wanted: dict[str, Model] = {}
        # The model and provider of calls that have started here, which the fold may not have seen.
        self._started: dict[_CallKey, tuple[str | None, str | None]] = {}
        self._loading: asyncio.Task[object] | None = None

    async def needed_by(self, batch: EventBatch) -> ListPrices | None:
        """The record to log ahead of a batch, if the log lacks prices for its model calls."""
        calls = [e for e in batch.events if type(e) is LlmStart or type(e) is LlmEnd]
        if not calls:
            return None
        logged = self._engine.state.list_prices
        for model, provider in self._models(batch.source, calls):
            key = price_key(model, provider)
            if key not in self._cache or self._cache[key] != logged.get(key):
                self._wanted[key] = model, provider
        if not self._wanted:
            return None
        self._loading = self._loading or asyncio.create_task(
            asyncio.to_thread(_find, "gpt-4o", None)
        )
        # Loading takes half a second. Only an end needs a price, so starts and tokens do not wait.
        if not self._loading.done() and all(type(event) is LlmStart for event in calls):
            return None
        # They stay wanted until they are found, so that another producer's end waits for them too.
        wanted = dict(self._wanted)
        rates = {key: self._cache[key] for key in wanted if key in self._cache}
        missing = {key: model for key, model in wanted.items() if key not in rates}
        if missing:
            rates |= await asyncio.to_thread(lambda: {k: _rates(*m) for k, m in missing.items()})
        self._cache |= rates
        trim(self._cache, _MAX_CACHED)
        self._wanted = {key: model for key, model in self._wanted.items() if key not in rates}
        return ListPrices(rates)

    async def complete(self, entry: Entry[Any]) -> None:
        """Format 1 logged no prices, so put them ahead of such an entry's records."""
        if entry.version == 1:
            batches = [record for record in entry.records if type(record) is EventBatch]
            found = [await self.needed_by(batch) for batch in batches]
            entry.records[:0] = filter(None, found)

    def _models(self, source: str, events: list[LlmStart | LlmEnd]) -> Iterable[Model]:
        """The models that these calls name, once each."""
        named: dict[tuple[str | None, str | None], None] = {}
        for event in events:
            meta, model, provider = event.meta, event.payload.model, event.payload.provider
            host = meta.source or source
            call_key = host, meta.run_id, meta.branch, meta.runtime_stage_id
            if type(event) is LlmStart:
                self._started[call_key] = model, provider
                named[model, provider] = None
            else:
                started = self._started.pop(call_key, None)
                asked, first_provider = started or self._open(*call_key)
                provider = provider or first_provider
                named[model, provider] = named[asked, provider] = None
        trim(self._started, _MAX_STARTED)
        return [(model, provider) for model, provider in named if model]

    def _open(
        self, host: str, run_id: str, branch: str, stage: str
    ) -> tuple[str | None, str | None]:
        """The model and provider of a call that started on another node, or before a restart."""
        run = self._engine.runs.by_source.get(host, {}).get(run_id)
        call = run.llm.get(key_of(branch, stage)) if run else None
        return (call.model, call.provider) if call else (None, None)


def _find(model: str, provider: str | None) -> Any:
    """The library's `model` and `provider`, if it has them."""
    import genai_prices

    try:
        return genai_prices.calc_price(genai_prices.Usage(), model, provider_id=provider)
    except (LookupError, ValueError):
        return None


def _listed_host(provider: str | None) -> str | None:
    """The library's name for a provider that is given by a name or by its address."""
    from genai_prices.data_snapshot import get_snapshot

    name, url = (None, provider) if model_names.is_address(provider) else (provider, None)
    try:
        return get_snapshot().find_provider(None, name, url).id
    except LookupError:
        return None


def _rates(model: str, provider: str | None) -> list[Rate]:
    if len(model) > _MAX_NAME_CHARS or model_names.is_local(model, provider):
        return []
    host = _listed_host(provider)
    is_unknown_host = host is None and model_names.is_address(provider)
    if model_names.is_address(provider):
        provider = host
    as_given = _find(model, provider) or _find(model, None)
    spellings = dict.fromkeys([(model, provider), *model_names.other_spellings(model, provider)])
    found = next(filter(None, starmap(_find, spellings)), as_given)
    if not found:
        return []
    # Any server that speaks OpenAI's protocol may be called `openai`.
    is_of_another_host = is_unknown_host or host not in (None, "openai", found.provider.id)
    if is_of_another_host and not model_names.is_proprietary(found.model.id):
        return []
    marks = {"respelt": is_unknown_host or not as_given, "resold": is_unknown_host}
    return [replace(rate, **marks) for rate in rates_of(found.model)]


def rates_of(model: Any) -> list[Rate]:
    """The periods and tiers of one of the library's models, as one list."""
    listed, rates = model.prices, []
    periods: list[tuple[Any, Any]]
    periods = (
        [(p.constraint, p.prices) for p in listed] if type(listed) is list else [(None, listed)]
    )
    for when, prices in periods:
        since = _ms(when.start_date, time()) if hasattr(when, "start_date") else 0
        hours = (when.start_time, when.end_time) if hasattr(when, "start_time") else None
        daily = hours and (_ms(_ANY_DAY, hours[0]) % DAY, _ms(_ANY_DAY, hours[1]) % DAY)
        units = {name: getattr(prices, unit) for name, unit in _UNITS.items()}
        starts = {tier.start + 1 for unit in units.values() for tier in getattr(unit, "tiers", ())}
        for tokens in sorted({0, *starts}):
            given = {name: _at(unit, tokens) for name, unit in units.items() if unit is not None}
            request = float(prices.requests_kcount or 0) / 1000
            fields: dict[str, Any] = {"input": 0, "output": 0, "request": request, **given}
            if prices.web_searches_kcount is not None:
                fields["web_search"] = _at(prices.web_searches_kcount, tokens) / 1000
            price = Price(**fields)
            rates.append(Rate(price, since, daily, tokens))
    return rates


def _at(unit: Any, input_tokens: int) -> float:
    """A unit's price for a call with this much input."""
    if not hasattr(unit, "tiers"):
        return float(unit)
    return float([unit.base, *(t.price for t in unit.tiers if input_tokens > t.start)][-1])


def _ms(day: date, at: time) -> int:
    return int(datetime.combine(day, at, at.tzinfo or UTC).timestamp() * 1000)
