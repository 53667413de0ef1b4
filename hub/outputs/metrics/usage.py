"""Prometheus counters of what model calls have used, by agent, model and some chosen labels."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, partial

from prometheus_client import CollectorRegistry, Counter

from hub.engine.changes import Changes
from hub.wire.history import LlmSpan
from hub.wire.live import RunSummary

# Agents choose these names, so only the first few combinations get series of their own.
MAX_SERIES = 500
_MAX_NAME_CHARS = 120
_TOKENS = ("input", "output", "cache_read", "cache_write", "thinking")


class UsageMetrics:
    def __init__(self, registry: CollectorRegistry, labels: Sequence[str]) -> None:
        # By the name that Prometheus can take.
        self._labels = {"label_" + re.sub(r"(?a)\W", "_", name): name for name in labels}
        names = ["agent", "model", *self._labels]
        counter = partial(Counter, namespace="livehub", registry=registry, labelnames=names)
        self._calls = counter("llm_calls", "Finished model calls.")
        self._unpriced = counter("llm_unpriced_calls", "Model calls whose cost is not fully known.")
        self._cost = counter("cost_usd", "What model calls cost, as far as that is known.")
        self._tokens = counter("llm_tokens", "Reported tokens.", labelnames=[*names, "kind"])
        # Each series, with how far a lowered cost has left it ahead. A counter cannot go down.
        self._overcounted: dict[tuple[str, ...], float] = {}

    def observe(self, changes: Changes) -> None:
        # Summed first, because the library is slow to find a series.
        rises = defaultdict[tuple[Counter, tuple[str, ...]], float](float)
        key_of = cache(lambda n, model: self._key(changes.runs[n].summary, model))
        for n, model, more in changes.costs:
            key = key_of(n, model)
            due = more - self._overcounted[key]
            self._overcounted[key] = max(0, -due)
            rises[self._cost, key] += max(0, due)
        for n, call in _finished_model_calls(changes):
            key = key_of(n, call.model)
            rises[self._calls, key] += 1
            rises[self._unpriced, key] += call.unpriced
            if call.usage:
                for kind in _TOKENS:
                    rises[self._tokens, (*key, kind)] += getattr(call.usage, kind)
        for (counter, key), rise in rises.items():
            counter.labels(*key).inc(rise)

    def _key(self, run: RunSummary, model: str | None) -> tuple[str, ...]:
        names = run.agent, model or "", *(run.labels.get(n, "") for n in self._labels.values())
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
