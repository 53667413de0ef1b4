"""OTLP/HTTP. What is known of each trace is saved by source and trace id."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable, Iterator

from starlette.responses import Response

from hub.ingest.dialects.base import Dialect, SourceQuery, json_response, state_key
from hub.ingest.dialects.otlp import body
from hub.ingest.dialects.otlp.trace import HeldCalls, Trace, translate
from hub.ingest.frame import ParsedFrame
from hub.parsing.decode import Json
from hub.spans.reading import Span
from hub.wire.base import ForbiddenError
from hub.wire.events import RunEnd
from hub.wire.frames import Refusal

# A span that ended longer ago than this comes from a file or a backlog, and is history.
_OLD_MS = 3_600_000


class Otlp(Dialect):
    """What the routes for traces and for logs share."""

    name = "otlp"
    source_in_body = True
    gives = Json

    def reply(self) -> Response:
        return body.success(self.content_type, [r.reason for r in self.result.rejected])

    def error_reply(self, status: int, message: str) -> Response:
        return body.failure(self.content_type, status, message)


class _TracesQuery(SourceQuery):
    # Answer in JSON whatever the request is in, and with counts that OTLP's answer lacks.
    report: bool = False


class OtlpTraces(Otlp):
    path = "/v1/traces"
    query_type = _TracesQuery
    state_holds_content = False
    operation_id = "post_traces"
    # As the specification recommends. An exporter drops a batch that gets 413.
    max_body_bytes = 64 * 1024 * 1024
    _spans = _ignored = 0

    def reply(self) -> Response:
        if not self.query.report:
            return super().reply()
        answer = body.success_in_json([refusal.reason for refusal in self.result.rejected])
        return json_response(answer | {"spans": self._spans, "ignoredSpans": self._ignored}, 200)

    def error_reply(self, status: int, message: str) -> Response:
        wants_json = getattr(self.query, "report", False)
        return body.failure(body.JSON if wants_json else self.content_type, status, message)

    async def receive(self, data: bytes) -> None:
        # In a thread even if it is small, because the first one loads the protobuf library.
        export = await asyncio.to_thread(body.read_export, data, self.content_type)
        self._spans = len(export.spans) + len(export.refusals)
        if export.refusals:
            self.hub.note_refused(self.source, export.refusals[0])
        by_source: dict[str, dict[str, list[Span]]] = defaultdict(lambda: defaultdict(list))
        for service, span in await self.wanted(export.spans):
            source = self.query.source or (service or self.name)[: self.hub.cleaner.limits.id_chars]
            by_source[source][span.trace_id].append(span)
        self._refuse(export.refusals)
        forbidden = []
        for source, spans in by_source.items():
            self.source = source
            try:
                await self._store(spans, len(data))
            except ForbiddenError as error:
                forbidden.append(error)
                self._refuse([str(error)] * sum(map(len, spans.values())))
        if forbidden and len(forbidden) == len(by_source):
            raise forbidden[0]

    async def wanted(self, spans: body.ServiceSpans) -> body.ServiceSpans:
        """A subclass may leave some out."""
        return spans

    def _refuse(self, reasons: Iterable[str]) -> None:
        self.result.rejected += [Refusal(None, reason) for reason in reasons]

    async def _store(self, by_trace: dict[str, list[Span]], size: int) -> None:
        self.hub.check_source(self.source)
        # Oldest first, since a trace may go on with a call that an earlier one held back.
        ordered = sorted(by_trace.items(), key=lambda item: item[1][0].start_ns)
        spans = {state_key(self.name, self.source, id): own for id, own in ordered}
        kinds: dict[str, type] = dict.fromkeys(spans, Trace)
        held_key = state_key(f"{self.name}-held", self.source)
        if any(span.may_have_waited for own in spans.values() for span in own):
            kinds[held_key] = HeldCalls
        old_before_ns = (self.hub.now() - _OLD_MS) * 10**6
        async with self.hold(kinds) as saved:
            unsaved = {key: own for key, own in spans.items() if saved[key] is None}
            for key in await self._forgotten(unsaved, old_before_ns):
                del spans[key]
            traces = {key: saved[key] or Trace() for key in spans}
            held = saved.get(held_key) or HeldCalls()
            held_before = dict(held.run_by_call_id)
            changed: dict[str, object] = {}
            causes: list[Span] = []

            def events() -> Iterator[Json]:
                """A trace at a time, so that each is checked before the next is built."""
                for key, trace in traces.items():
                    caused = translate(spans[key], trace, held)
                    if caused is not None:
                        changed[key] = trace
                    for span, event in caused or ():
                        if 0 < span.end_ns < old_before_ns:
                            _date(event, span)
                        causes.append(span)
                        yield event

            # `Span` gives JSON events, because the client's span processor uses it too.
            frame = await self.parse(size, events(), lambda event: (event,))
            if held.run_by_call_id != held_before:
                changed[held_key] = held
            ignored = sum(
                span.role == "other" and span.span_id not in traces[key].nodes
                for key in spans
                for span in spans[key]
            )
            self._ignored += ignored
            if not changed and not ignored:
                return
            frame.ignored = ignored
            _restore_interrupted(frame, causes)
            result = await self.commit(frame, size, changed)
        # A span counts once, however many of its events were refused.
        why = {causes[r.index].run_id: r.reason for r in result.rejected if r.index is not None}
        self._refuse(why.values())

    async def _forgotten(self, unsaved: dict[str, list[Span]], old_before_ns: int) -> list[str]:
        """The keys of old traces that were taken so long ago that only history knows them."""
        old = {own[0].trace_id: k for k, own in unsaved.items() if own[0].end_ns < old_before_ns}
        known = await self.hub.known_traces(self.source, list(old)) if old else ()
        return [old[trace_id] for trace_id in known]


def _date(event: Json, cause: Span) -> None:
    """With a recorded time, an event is taken as an export's is: dated, and with no alert."""
    meta = event["meta"]
    meta["recordedAtMs"] = int(meta.get("wallClockMs", cause.end_ns / 1e6))


def _restore_interrupted(frame: ParsedFrame, causes: list[Span]) -> None:
    """No producer's event may give this status, so it is set after the events are checked."""
    for index, event in zip(frame.indexes or (), frame.events, strict=True):
        if type(event) is RunEnd and causes[index].was_interrupted:
            event.payload.status = "interrupted"
