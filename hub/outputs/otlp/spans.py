"""Builds OTLP requests from history, a bounded part at a time.

Ids come from the hub's ids alone, so a run that is sent twice has the same ones. A sub-agent is in
its root's trace, under the tool call that started it. A run's own span follows those of its calls,
as it would from a tracer.
"""

import hashlib
import sqlite3
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, ArrayValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from hub import __version__
from hub.history import inputs
from hub.history.keys import number_in
from hub.history.query.runs import endings, runs
from hub.outputs.otlp import attributes
from hub.parsing.decode import Json, as_text
from hub.wire.history import LlmSpan, RunDetail, ToolSpan

_MAX_REQUEST_BYTES = 1024 * 1024
_MAX_REQUEST_SPANS = 512
# The name by which tracers, and so other hubs, know a cancellation.
_CANCELLED = "CancelledError"


class SourceSpan(NamedTuple):
    source: str
    # The hub's id for its run.
    run: str
    span: Span


class SpanReader:
    """The spans of some runs. `take` is a history query, and gives none once all are taken."""

    def __init__(self, ids: Iterable[str], content: bool) -> None:
        self._ids, self._content = deque(ids), content
        self._current = ""
        self._waiting: deque[Callable[[sqlite3.Connection], SourceSpan]] = deque()

    def take(self, db: sqlite3.Connection) -> list[SourceSpan]:
        taken: list[SourceSpan] = []
        room = _MAX_REQUEST_BYTES
        # A large run may be deleted between two of its parts.
        if self._waiting and runs.find_run(db, self._current) is None:
            self._waiting.clear()
        while (self._waiting or self._ids) and room > 0 and len(taken) < _MAX_REQUEST_SPANS:
            if self._waiting:
                taken.append(self._waiting.popleft()(db))
                room -= taken[-1].span.ByteSize()
            elif run := runs.run_detail(db, self._ids.popleft(), 0, {}, "whole"):
                if run.ended_at_ms is None:
                    # Its end has been undone since it was queued. Its true end queues it again.
                    continue
                self._current = run.id
                trace = _id(endings.root_of(db, run), 16)
                calls = [c for c in run.calls if not (isinstance(c, LlmSpan) and c.duplicate)]
                self._waiting += (partial(self._of_call, run, trace, call) for call in calls)
                self._waiting.append(partial(self._of_run, run, trace))
        return taken

    def _of_call(
        self, run: RunDetail, trace: bytes, call: LlmSpan | ToolSpan, db: sqlite3.Connection
    ) -> SourceSpan:
        if isinstance(call, ToolSpan):
            name, kind = f"execute_tool {call.tool_name}", Span.SPAN_KIND_INTERNAL
            found = attributes.of_tool_call(run, call, self._content)
        else:
            name, kind = (
                f"chat {call.requested_model or call.model or ''}".strip(),
                Span.SPAN_KIND_CLIENT,
            )
            sent = inputs.of_call(db, number_in(run.id), call.n)
            found = attributes.of_model_call(run, call, self._content, sent.input if sent else {})
        span = Span(name=name, kind=kind, span_id=_id(f"{run.id}/{call.n}"), trace_id=trace)
        span.parent_span_id = _id(run.id)
        self._finish(span, found, call.outcome or "interrupted", call.error)
        return _placed(run, span, call.offset_ms, _end_of(call))

    def _of_run(self, run: RunDetail, trace: bytes, db: sqlite3.Connection) -> SourceSpan:
        span = Span(name=f"invoke_agent {run.agent}", span_id=_id(run.id), trace_id=trace)
        span.kind = Span.SPAN_KIND_INTERNAL
        if run.parent_id is not None:
            call = endings.starting_call(db, run)
            span.parent_span_id = _id(run.parent_id if call is None else f"{run.parent_id}/{call}")
        self._finish(span, attributes.of_run(run, self._content), run.status, run.error)
        ends = map(_end_of, (*run.calls, *run.turns, *run.waits))
        return _placed(run, span, 0, max([run.duration_ms or 0, *ends]))

    def _finish(self, span: Span, found: Json, outcome: str, error: str | None) -> None:
        if outcome == "interrupted":
            # How it would have ended is not known, so its status stays unset.
            found["livehub.status"] = outcome
        elif outcome not in ("ok", "completed"):
            is_cancelled = outcome == "cancelled"
            found["error.type"] = _CANCELLED if is_cancelled else "_OTHER"
            message = _CANCELLED if is_cancelled else (self._content and error) or "failed"
            span.status.CopyFrom(Status(code=Status.STATUS_CODE_ERROR, message=message))
        span.attributes.extend(_key_values(found))


def _id(name: str, size: int = 8) -> bytes:
    return hashlib.blake2b(name.encode(), digest_size=size).digest()


def _end_of(step: Any) -> float:
    """A producer with no clock of its own may still have reported a duration."""
    return float(max(step.end_offset_ms or 0, step.offset_ms + (step.duration_ms or 0)))


def _placed(run: RunDetail, span: Span, start_ms: float, end_ms: float) -> SourceSpan:
    span.start_time_unix_nano, span.end_time_unix_nano = (
        min(max(0, run.started_at_ms * 10**6 + round(ms * 10**6)), 2**63 - 1)
        for ms in (start_ms, end_ms)
    )
    return SourceSpan(run.source, run.id, span)


def _key_values(found: Json) -> list[KeyValue]:
    return [KeyValue(key=k, value=_value(v)) for k, v in found.items() if v is not None]


def _value(value: Any) -> AnyValue:
    if type(value) is int and abs(value) < 2**63:
        return AnyValue(int_value=value)
    if type(value) is bool:
        return AnyValue(bool_value=value)
    if type(value) is float:
        return AnyValue(double_value=value)
    if type(value) is tuple:
        return AnyValue(array_value=ArrayValue(values=map(_value, value)))
    return AnyValue(string_value=as_text(value))


def encode_request(spans: list[SourceSpan]) -> bytes:
    request = service.ExportTraceServiceRequest()
    for source, own in groupby(spans, lambda each: each.source):
        resource = request.resource_spans.add()
        resource.resource.attributes.extend(_key_values({"service.name": source}))
        scope = resource.scope_spans.add(spans=[each.span for each in own])
        scope.scope.name, scope.scope.version = "livehub", __version__
    return bytes(request.SerializeToString())
