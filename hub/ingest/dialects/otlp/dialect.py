"""OTLP/HTTP. What is known of each trace is saved by source and trace id."""

import asyncio
from collections import defaultdict

from starlette.responses import Response

from hub.coding.dialects.logs import without_hooked_sessions
from hub.ingest.dialects.base import Dialect, state_key
from hub.ingest.dialects.otlp import body as otlp_body
from hub.ingest.dialects.otlp.trace import Trace, translate
from hub.parsing.decode import Json
from hub.spans.reading import Span
from hub.wire.base import ForbiddenError
from hub.wire.events import Event, RunEnd


class OtlpTraces(Dialect):
    """Take an OTLP/HTTP trace export, as protobuf or JSON."""

    name = "otlp"
    path = "/v1/traces"
    source_in_body = True
    state_holds_content = False
    operation_id = "post_traces"
    gives = Json
    # As the specification recommends. An exporter drops a batch that gets 413.
    max_body_bytes = 64 * 1024 * 1024

    async def receive(self, data: bytes) -> None:
        # In a thread even if it is small, because the first one loads the protobuf library.
        export = await asyncio.to_thread(otlp_body.read_export, data, self.content_type)
        if export.refusals:
            self.hub.note_refused(self.source, export.refusals[0])
        by_trace: dict[tuple[str, str], list[Span]] = defaultdict(list)
        by_source: dict[str, dict[str, list[Span]]] = defaultdict(dict)
        for service, span in await without_hooked_sessions(self, export.spans):
            source = self.query.source or (service or self.name)[: self.hub.cleaner.limits.id_chars]
            by_trace[source, span.trace_id].append(span)
        for (source, trace_id), of_trace in by_trace.items():
            by_source[source][state_key(self.name, source, trace_id)] = of_trace
        self._refusals = export.refusals
        forbidden = []
        for source, spans in by_source.items():
            self.source = source
            try:
                await self._store(spans, len(data))
            except ForbiddenError as error:
                forbidden.append(error)
                self._refusals += [str(error)] * sum(map(len, spans.values()))
        if forbidden and len(forbidden) == len(by_source):
            raise forbidden[0]

    async def _store(self, spans: dict[str, list[Span]], size: int) -> None:
        self.hub.check_source(self.source)
        async with self.hold(dict.fromkeys(spans, Trace)) as saved:
            traces = {key: saved[key] or Trace() for key in spans}
            events = await self.hub.offload(
                size, lambda: {key: translate(spans[key], traces[key]) for key in spans}
            )
            changed = {key: traces[key] for key in spans if events[key] is not None}
            ignored = sum(s.span_id not in traces[key].nodes for key in spans for s in spans[key])
            if not changed and not ignored:
                return
            caused = [pair for pairs in events.values() for pair in pairs or ()]
            # `Span` gives JSON events, because the client's span processor uses it too.
            frame = await self.parse(size, caused, lambda pair: pair[1:])
            frame.ignored = ignored
            _restore_interrupted(frame.events, caused)
            result = await self.commit(frame, size, changed)
        # A span counts once, however many of its events were refused.
        why = {caused[r.index][0].run_id: r.reason for r in result.rejected if r.index is not None}
        self._refusals += why.values()

    def reply(self) -> Response:
        return otlp_body.success(self.content_type, self._refusals)

    def error_reply(self, status: int, message: str) -> Response:
        return otlp_body.failure(self.content_type, status, message)


def _restore_interrupted(events: list[Event], caused: list[tuple[Span, Json]]) -> None:
    """No producer's event may give this status, so it is set after the events are checked."""
    runs = {
        e["meta"]["runId"] for span, e in caused if e["type"] == "run_end" and span.was_interrupted
    }
    for event in events if runs else ():
        if type(event) is RunEnd and event.meta.run_id in runs:
            event.payload.status = "interrupted"
