"""Prometheus counters of what model calls have used, by agent, model and some chosen labels."""

import operator
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from prometheus_client.core import CounterMetricFamily, Metric

from hub.engine.changes import Changes
from hub.wire.history import LlmSpan
from hub.wire.live import RunSummary

# Agents choose these names, so only the first few combinations get series of their own.
MAX_SERIES = 500
_MAX_NAME_CHARS = 120
_TOKENS = ("input", "output", "cache_read", "cache_write", "thinking")
_NO_TOKENS = (0.0,) * len(_TOKENS)
_tokens_of = operator.attrgetter(*_TOKENS)
_COUNTERS = {
    "llm_calls": "Finished model calls.",
    "llm_unpriced_calls": "Model calls whose cost is not fully known.",
    "cost_usd": "What model calls cost, as far as that is known.",
}


class UsageMetrics:
    """Keeps plain sums, because the library is slow to find a series."""

    def __init__(self, labels: Sequence[str]) -> None:
        # By the name that Prometheus can take.
        self._labels = {"label_" + re.sub(r"(?a)\W", "_", name): name for name in labels}
        # By the counter's name, and then by the values of its labels.
        self._sums = {name: defaultdict[tuple[str, ...], float](float) for name in _COUNTERS}
        # Of each kind in `_TOKENS`.
        self._tokens: dict[tuple[str, ...], tuple[float, ...]] = {}
        # Each series, with how far a lowered cost has left it ahead. A counter cannot go down.
        self._overcounted: dict[tuple[str, ...], float] = {}

    def observe(self, changes: Changes) -> None:
        sums = self._sums
        for n, model, more in changes.costs:
            key = self._key(changes.runs[n].summary, model)
            due = more - self._overcounted[key]
            self._overcounted[key] = max(0, -due)
            sums["cost_usd"][key] += max(0, due)
        for n, call in _finished_model_calls(changes):
            key = self._key(changes.runs[n].summary, call.model)
            sums["llm_calls"][key] += 1
            sums["llm_unpriced_calls"][key] += call.unpriced
            if call.usage:
                tokens = self._tokens.get(key, _NO_TOKENS)
                self._tokens[key] = tuple(map(operator.add, tokens, _tokens_of(call.usage)))

    def read(self) -> Iterator[Metric]:
        labels = ["agent", "model", *self._labels]
        for name, meaning in _COUNTERS.items():
            family = CounterMetricFamily(f"livehub_{name}", meaning, labels=labels)
            for key, total in self._sums[name].items():
                family.add_metric(key, total)
            yield family
        family = CounterMetricFamily(
            "livehub_llm_tokens", "Reported tokens.", labels=[*labels, "kind"]
        )
        for key, totals in self._tokens.items():
            for kind, total in zip(_TOKENS, totals, strict=True):
                family.add_metric((*key, kind), total)
        yield family

    def _key(self, run: RunSummary, model: str | None) -> tuple[str, ...]:
        names = run.agent, model or "", *[run.labels.get(n, "") for n in self._labels.values()]
        if names in self._overcounted:
            return names
        key = tuple(
            n if len(n) <= _MAX_NAME_CHARS and n.isprintable() else "(other)" for n in names
        )
        if key not in self._overcounted and len(self._overcounted) >= MAX_SERIES:
            key = ("(other)",) * len(key)
        self._overcounted.setdefault(key, 0)
        return key


def _finished_model_calls(changes: Changes) -> Iterator[tuple[int, LlmSpan]]:
    """Each with the number of its run, which `changes.finished` does not give."""
    finished = {id(call) for call in changes.finished if type(call) is LlmSpan}
    if not finished:
        return
    for change in changes.boundaries.values():
        if type(change.span) is LlmSpan and id(change.span) in finished:
            yield change.run, change.span
