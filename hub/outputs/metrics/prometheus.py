"""Prometheus metrics. Some count what this process has seen; the rest are read from state."""

import asyncio
from collections import Counter as Tally
from collections.abc import Sequence
from functools import partial
from itertools import product

import prometheus_client as prometheus
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric
from prometheus_client.registry import Collector

from hub.engine.alerts.rules import KINDS
from hub.engine.changes import Changes
from hub.engine.state import State
from hub.outputs.metrics.durations import DurationMetrics
from hub.outputs.metrics.usage import UsageMetrics
from hub.wire.alerts import SEVERITIES, Target
from hub.wire.status import ExportStatus

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_LAG_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0)

prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]


class _Reading(Collector):
    """Metrics as they stood at one moment, so that another thread can write them out."""

    def __init__(self, *metrics: Metric) -> None:
        self._metrics = metrics

    def collect(self) -> Sequence[Metric]:
        return self._metrics


class ProcessMetrics:
    """What all the projects of a node share."""

    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        self._registry.register(prometheus.PROCESS_COLLECTOR)
        self.lag = Histogram(
            "livehub_event_loop_lag_seconds",
            "How late a timer ran.",
            registry=self._registry,
            buckets=_LAG_SECONDS,
        )

    async def render(self) -> bytes:
        return await asyncio.to_thread(prometheus.generate_latest, self._registry)


class Metrics:
    def __init__(self, state: State, ready: asyncio.Event, labels: Sequence[str] = ()) -> None:
        self._state, self._ready = state, ready
        self._registry = CollectorRegistry()
        self._durations, self._usage = DurationMetrics(), UsageMetrics(labels)
        self._announced: Tally[tuple[str, str]] = Tally()
        self._attempts: Tally[tuple[str, str]] = Tally()

    def observe(self, changes: Changes) -> None:
        # What a restart replays was counted by the process before.
        if not self._ready.is_set():
            return
        if changes.costs or changes.finished:
            self._usage.observe(changes)
            self._durations.observe(changes.finished)
        for _, alert in changes.announced:
            self._announced[alert.kind, alert.state] += 1
        for delivery in changes.deliveries:
            self._attempts[delivery.target, delivery.state] += 1

    async def render(
        self,
        *,
        healthy: bool,
        connections: dict[str, int],
        targets: list[Target],
        export: ExportStatus,
    ) -> bytes:
        """Every series that can exist is there from the start, so that rates see its first rise."""
        registry = CollectorRegistry()
        registry.register(self._registry)
        registry.register(_Reading(*self._durations.read(), *self._usage.read()))
        gauge = partial(Gauge, namespace="livehub", registry=registry)
        counter = partial(Counter, namespace="livehub", registry=registry)
        gauge("healthy", "1 while the hub can do its job.").set(healthy)
        metric = gauge("connections", "Open connections.", ["kind"])
        for kind, count in connections.items():
            metric.labels(kind).set(count)

        totals = self._state.counters
        counter("events", "Events taken.").inc(totals.events)
        counter("refused_events", "Events and frames refused.").inc(totals.refused)
        counter("tokens", "Tokens that models produced.").inc(totals.tokens)

        statuses = Tally(run.status for run in self._state.runs.values())
        metric = gauge("runs", "Runs that have not ended.", ["status"])
        for status in ("running", "waiting", "idle", "lost"):
            metric.labels(status).set(statuses[status])
        live = [run for run in self._state.runs.values() if run.status != "lost"]
        metric = gauge("open_calls", "Calls open in live runs.", ["kind"])
        metric.labels("llm").set(sum(len(run.llm) for run in live))
        metric.labels("tool").set(sum(len(run.tools) for run in live))

        firing = Tally((f.alert.kind, f.alert.severity) for f in self._state.firing.values())
        metric = gauge("alerts_firing", "Alerts firing, silenced or not.", ["kind", "severity"])
        for key in product(KINDS, SEVERITIES):
            metric.labels(*key).set(firing[key])
        incidents = Tally(each.public.severity for each in self._state.incidents.values())
        metric = gauge("incidents_firing", "Incidents firing, silenced or not.", ["severity"])
        for severity in SEVERITIES:
            metric.labels(severity).set(incidents[severity])
        changes = counter("alert_changes", "Changes announced.", ["kind", "state"])
        for change in product(KINDS, ("firing", "resolved")):
            changes.labels(*change).inc(self._announced[change])

        attempts = counter("deliveries", "Attempts to deliver a change.", ["target", "state"])
        metric = gauge("delivery_backlog", "Changes that a target is behind.", ["target"])
        for target in targets:
            metric.labels(target.name).set(target.behind)
            for state in ("delivered", "retrying", "failed"):
                attempts.labels(target.name, state).inc(self._attempts[target.id, state])
        if export.state != "off":
            gauge("otlp_export_up", "1 unless the collector is failing.").set(export.error is None)
            gauge("otlp_export_given_up_runs", "Runs that it may lack.").set(export.given_up_runs)
            gauge("otlp_export_backlog", "Ended runs that it has yet to take.").set(export.behind)
            counter("otlp_export_runs", "Runs that it has taken.").inc(export.exported_runs)
            counter("otlp_export_rejected_spans", "Spans it refused.").inc(export.rejected_spans)
        return await asyncio.to_thread(prometheus.generate_latest, registry)
