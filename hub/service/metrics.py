"""Prometheus metrics. Counting is plain arithmetic; the library is loaded at the first scrape."""

import asyncio
import time
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, product
from typing import TYPE_CHECKING, Any

from hub.engine.changes import Changes
from hub.engine.policy import DEFAULTS
from hub.engine.state import State
from hub.wire.alerts import SEVERITIES, Target

if TYPE_CHECKING:
    from prometheus_client import Metric

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
# Agents choose tool names, so only the first few become labels.
MOST_TOOLS = 50
_LONGEST_TOOL = 80
_OTHER = "(other)"
_CALL_SECONDS = (0.01, 0.05, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0)
_LAG_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)
_LAG_STEP_SECONDS = 0.25

Labels = tuple[str, ...]


class _Histogram:
    def __init__(self, bounds: tuple[float, ...] = _CALL_SECONDS) -> None:
        self._bounds, self._counts, self.sum = bounds, [0] * (len(bounds) + 1), 0.0

    def observe(self, seconds: float) -> None:
        self._counts[bisect_left(self._bounds, seconds)] += 1
        self.sum += seconds

    def buckets(self) -> list[tuple[str, float]]:
        return list(zip([*map(str, self._bounds), "+Inf"], accumulate(self._counts), strict=True))


class Metrics:
    def __init__(self, state: State, ready: asyncio.Event) -> None:
        self._state, self._ready = state, ready
        self._tool_names: set[str] = set()
        self._tools: defaultdict[Labels, _Histogram] = defaultdict(_Histogram)
        self._models = {(outcome,): _Histogram() for outcome in ("ok", "error")}
        self._lag = _Histogram(_LAG_SECONDS)
        self._announced: Counter[Labels] = Counter(
            dict.fromkeys(product(DEFAULTS, ("firing", "resolved")), 0)
        )
        self._attempts: Counter[Labels] = Counter()

    def observe(self, changes: Changes) -> None:
        # What a restart replays was counted by the process before.
        if not self._ready.is_set():
            return
        names = self._tool_names
        for tool in changes.finished:
            if (name := tool.name) not in names:
                if len(names) < MOST_TOOLS and len(name) <= _LONGEST_TOOL and name.isprintable():
                    names.add(name)
                else:
                    name = _OTHER
            self._tools[name, "error" if tool.error else "ok"].observe((tool.duration or 0) / 1000)
        for call in changes.answered:
            self._models["error" if call.error else "ok",].observe((call.duration or 0) / 1000)
        for _, alert in changes.announced:
            self._announced[alert.kind, alert.state] += 1
        for delivery in changes.deliveries:
            self._attempts[delivery.target, delivery.state] += 1

    async def watch_loop(self) -> None:
        while True:
            due = time.monotonic() + _LAG_STEP_SECONDS
            await asyncio.sleep(_LAG_STEP_SECONDS)
            self._lag.observe(max(0, time.monotonic() - due))

    async def render(
        self, *, healthy: bool, connections: Mapping[str, int], targets: list[Target]
    ) -> bytes:
        library = await asyncio.to_thread(_load)
        families = [
            _gauge("healthy", "1 while the hub can do its job.", healthy),
            _gauge("connections", "Open connections.", _by_one(connections), "kind"),
            *self._of_work(),
            *self._of_alerts(targets),
            _histogram("event_loop_lag_seconds", "How late a timer ran.", {(): self._lag}),
        ]

        def write() -> bytes:
            process = library.PROCESS_COLLECTOR.collect()
            return bytes(library.generate_latest(_Snapshot([*families, *process])))

        return await asyncio.to_thread(write)

    def _of_work(self) -> Iterator["Metric"]:
        totals, runs = self._state.totals, self._state.runs.values()
        yield _counter("events", "Events taken.", totals.events)
        yield _counter("refused_events", "Events and frames refused.", totals.refused)
        yield _counter("tokens", "Tokens that models produced.", totals.tokens)
        statuses = dict.fromkeys(("running", "waiting", "idle", "lost"), 0)
        calls = {"llm": 0, "tool": 0}
        for run in runs:
            statuses[run.status] += 1
            if run.status != "lost":
                calls["llm"] += len(run.llm)
                calls["tool"] += len(run.tools)
        yield _gauge("runs", "Runs that have not ended.", _by_one(statuses), "status")
        yield _gauge("open_calls", "Calls open in live runs.", _by_one(calls), "kind")
        yield _histogram(
            "tool_duration_seconds", "Finished tool calls.", self._tools, "tool", "outcome"
        )
        yield _histogram("llm_duration_seconds", "Finished model calls.", self._models, "outcome")

    def _of_alerts(self, targets: list[Target]) -> Iterator["Metric"]:
        firing: Counter[Labels] = Counter(dict.fromkeys(product(DEFAULTS, SEVERITIES), 0))
        firing.update((f.alert.kind, f.alert.severity) for f in self._state.firing.values())
        yield _gauge("alerts_firing", "Alerts firing, silenced or not.", firing, "kind", "severity")
        yield _counter("alert_changes", "Changes announced.", self._announced, "kind", "state")
        attempts: dict[Labels, int] = {
            (target.name, state): self._attempts[target.id, state]
            for target, state in product(targets, ("delivered", "retrying", "failed"))
        }
        yield _counter("deliveries", "Attempts to deliver a change.", attempts, "target", "state")
        behind = _by_one({target.name: target.behind for target in targets})
        yield _gauge("delivery_backlog", "Changes that a target is behind.", behind, "target")


class _Snapshot(list["Metric"]):
    def collect(self) -> Iterable["Metric"]:
        return self


def _load() -> Any:
    import prometheus_client.core

    return prometheus_client


def _by_one(values: Mapping[str, int]) -> dict[Labels, int]:
    return {(label,): value for label, value in values.items()}


def _filled(family: Any, values: Mapping[Labels, int] | int) -> Any:
    for labels, value in values.items() if isinstance(values, Mapping) else [((), values)]:
        family.add_metric(labels, value)
    return family


def _counter(name: str, help: str, values: Mapping[Labels, int] | int, *labels: str) -> Any:
    return _filled(_load().core.CounterMetricFamily(f"livehub_{name}", help, labels=labels), values)


def _gauge(name: str, help: str, values: Mapping[Labels, int] | int, *labels: str) -> Any:
    return _filled(_load().core.GaugeMetricFamily(f"livehub_{name}", help, labels=labels), values)


def _histogram(name: str, help: str, values: Mapping[Any, _Histogram], *labels: str) -> Any:
    family = _load().core.HistogramMetricFamily(f"livehub_{name}", help, labels=labels)
    for key, histogram in values.items():
        family.add_metric(key, histogram.buckets(), histogram.sum)
    return family
