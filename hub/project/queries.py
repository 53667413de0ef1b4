"""Answers questions about the hub, in public shapes. Nothing here changes state."""

import difflib
from collections import Counter
from typing import ParamSpec, TypeVar

import msgspec

from hub import __version__
from hub.engine import sign_outs, views
from hub.engine.alerts.rules.tool_slow import ToolSlow
from hub.engine.calls import streaming, timing
from hub.history import lanes
from hub.history.query.alerts.alerts import list_deliveries
from hub.history.query.filters import RunFilter
from hub.history.query.paging import Page
from hub.history.query.runs import matches, runs
from hub.outputs.notify.driver import Deliveries
from hub.project.pipeline.pipeline import Pipeline
from hub.wire.alerts import DeliveryList, Silence
from hub.wire.decisions import Threshold, Timing
from hub.wire.events import NATIVE_TYPES
from hub.wire.history import EventList, LlmCallDetail, MatchList, RunDetail, RunList, Span, ToolSpan
from hub.wire.status import Health, ProjectStatus, SourceList, SourceStatus, TokenRole, UnknownType

P = ParamSpec("P")
T = TypeVar("T")

_MAX_SOURCES = 500
_MAX_THRESHOLDS = 1000


class Queries:
    def __init__(self, pipeline: Pipeline, deliveries: Deliveries) -> None:
        self._pipeline, self._engine, self._deliveries = pipeline, pipeline.engine, deliveries

    def now(self) -> int:
        return self._pipeline.clock()

    async def history(self, query: lanes.Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._pipeline.read(query, *args, **kwargs)

    def health(self) -> Health:
        pipeline, problem = self._pipeline, self._pipeline.problem
        return Health(
            status="unavailable" if problem else "ok",
            version=__version__,
            error=problem,
            history_since_ms=pipeline.history_since_ms,
            lease_holder=pipeline.topology.holds_lease(),
        )

    def status(self, name: str, role: TokenRole) -> ProjectStatus:
        state = self._engine.state
        runs = Counter(run.status for run in state.runs.values())
        counts = runs["running"], runs["waiting"], len(state.firing)
        return ProjectStatus(name, role, *counts, self._needs_attention(), self._pipeline.problem)

    def _needs_attention(self) -> bool:
        state = self._engine.state
        alerts = [firing.alert for firing in state.firing.values()]
        if any(not alert.silenced and alert.acknowledged_at_ms is None for alert in alerts):
            return True
        # A wait needs someone before its alert fires. After that, the alert stands for it.
        seen = {alert.run for alert in alerts if alert.kind == "input_needed"}
        return any(run.status == "waiting" and run.id not in seen for run in state.runs.values())

    def sources(self) -> SourceList:
        state, hosted = self._engine.state, self._engine.runs.by_host
        latest = sorted(
            state.sources.values(), key=lambda s: (not s.nodes, -(s.last_event_at or 0))
        )
        sources = [
            SourceStatus(
                name=source.name,
                connected=bool(source.nodes),
                last_event_at_ms=source.last_event_at,
                last_event_type=source.last_event_type,
                events=source.events,
                refused=source.refused,
                dropped=source.dropped,
                ignored=source.ignored,
                live_runs=sum(r.status != "lost" for r in hosted.get(source.name, {}).values()),
            )
            for source in latest[:_MAX_SOURCES]
        ]
        unknown = [
            UnknownType(
                name, seen.count, seen.source, seen.last_at, _nearest_type(name), seen.sources
            )
            for name, seen in reversed(state.unknown.items())
        ]
        return SourceList(sources, state.refused[::-1], unknown)

    async def deliveries(self, alert_id: str | None) -> DeliveryList:
        targets, telling = self._deliveries.describe(), self._deliveries.telling_changes()
        return DeliveryList(targets, *await self.history(list_deliveries, alert_id, telling))

    def silences(self) -> list[Silence]:
        return list(reversed(self._engine.state.silences.values()))

    def has_signed_out(self, name: str, session: str, expires_at: int) -> bool:
        return sign_outs.has_ended(self._engine.state, name, session, expires_at)

    def timing(self, agent: str) -> dict[str, Timing]:
        return timing.export_timing(self._engine.state, agent)

    def thresholds(self, agent: str | None, tool: str | None) -> list[Threshold]:
        latest = (s for s in reversed(self._engine.state.samples.values()) if s.count or s.imported)
        wanted = [s for s in latest if agent in (None, s.agent) and tool in (None, s.tool)]
        rule = self._engine.context.rules.get(ToolSlow)
        return [rule.describe(s) for s in wanted[:_MAX_THRESHOLDS]]

    def is_unended(self, id: str) -> bool:
        return self._engine.runs.by_id(id) is not None

    async def search(self, wanted: RunFilter, page: runs.RunPage) -> RunList:
        query = lanes.report(matches.list_found)
        found, is_behind = await self._pipeline.search(query, wanted, page)
        return msgspec.structs.replace(found, index_behind=is_behind)

    async def matches(self, id: str, q: str) -> MatchList | None:
        found, is_behind = await self._pipeline.search(lanes.report(matches.all_in_run), id, q)
        return found and msgspec.structs.replace(found, index_behind=is_behind)

    async def run_detail(
        self, id: str, after: int = 0, values: runs.Values = "bounded"
    ) -> RunDetail | None:
        query = lanes.download(runs.run_detail) if values == "whole" else runs.run_detail
        return await self.history(query, id, after, self._streaming(id), values)

    async def call_detail(self, id: str, n: int) -> LlmCallDetail | ToolSpan | None:
        return await self.history(runs.call_detail, id, n, self._streaming(id))

    def _streaming(self, id: str) -> dict[int, Span]:
        run = self._engine.runs.by_id(id)
        return {call.n: views.span(call) for call in run.llm.values()} if run else {}

    async def run_events(self, id: str, page: Page, with_input: bool) -> EventList | None:
        listed = await self.history(runs.list_events, id, page, with_input)
        run = self._engine.runs.by_id(id)
        if listed is None or run is None or listed.next is not None:
            return listed
        last = listed.events[-1].n if listed.events else int(page.cursor or 0)
        if last == run.events:
            # The latest tokens are still being merged, and have no row yet.
            calls = [run.llm[key] for key in run.streaming if key in run.llm and run.llm[key].chunk]
            for n, call in enumerate(calls, last + 1):
                event = msgspec.to_builtins(streaming.chunk_event(run, call))
                listed.events.append(runs.stored_event(n, call.chunk_at, event))
        return listed


def _nearest_type(name: str) -> str | None:
    return next(iter(difflib.get_close_matches(name[:40].lower(), NATIVE_TYPES, 1, 0.7)), None)
