"""OTLP's protobuf: plain values in, and replies out. Importing it needs the `otlp` extra.

A value comes out as it would from the same export in JSON. Protobuf's own converter does that too,
but takes ten times as long.
"""

import base64
import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import Span as SentSpan
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from hub.parsing.decode import Json
from hub.spans.reading import Span
from hub.wire.base import InvalidInputError

# These have the same bytes as an export's request.
_Data = TypeVar("_Data", TracesData, LogsData)
_ERROR = Status.STATUS_CODE_ERROR


def spans(body: bytes) -> Iterator[tuple[Json, Span, int]]:
    """Each span as it was sent, between its resource's attributes and its flags."""
    request = _parse(TracesData, body, "trace")
    if not any(scope.spans for group in request.resource_spans for scope in group.scope_spans):
        size = request.ByteSize()
        request.DiscardUnknownFields()
        if request.ByteSize() < size:
            raise InvalidInputError("no span was found: the body is some other protobuf message")
    for group in request.resource_spans:
        resource = _attributes(group.resource.attributes)
        for scope in group.scope_spans:
            library = scope.scope.name
            for sent in scope.spans:
                yield resource, _span(sent, library), sent.flags


def logs(body: bytes) -> list[tuple[Any, Json]]:
    return [
        (_value(record.body), _attributes(record.attributes))
        for group in _parse(LogsData, body, "log").resource_logs
        for scope in group.scope_logs
        for record in scope.log_records
    ]


def success(rejected: int, reason: str) -> bytes:
    partial = service.ExportTracePartialSuccess(rejected_spans=rejected, error_message=reason)
    reply = service.ExportTraceServiceResponse(partial_success=partial if rejected else None)
    return reply.SerializeToString()


def status(code: int, message: str) -> bytes:
    """`google.rpc.Status` is in another package, and this message has the same two fields."""
    reply = service.ExportTracePartialSuccess(rejected_spans=code, error_message=message)
    return reply.SerializeToString()


def _parse(kind: type[_Data], body: bytes, signal: str) -> _Data:
    try:
        return kind.FromString(body)
    except DecodeError:
        raise InvalidInputError(f"the body is not an OTLP {signal} export in protobuf") from None


def _span(sent: SentSpan, scope: str) -> Span:
    status, events = sent.status, sent.events
    return Span(
        trace_id=sent.trace_id.hex(),
        span_id=sent.span_id.hex(),
        parent_id=sent.parent_span_id.hex(),
        name=sent.name,
        start_ns=sent.start_time_unix_nano,
        end_ns=sent.end_time_unix_nano,
        attributes=_attributes(sent.attributes),
        failed=status.code == _ERROR,
        status_message=status.message,
        events=[(event.name, _attributes(event.attributes)) for event in events] if events else [],
        scope=scope,
    )


def _attributes(pairs: Iterable[KeyValue]) -> Json:
    found = {}
    for pair in pairs:
        # Most are text or counts, which are quicker to ask for than a value's kind.
        value = pair.value
        found[pair.key] = value.string_value or value.int_value or _value(value)
    return found


def _value(value: AnyValue) -> Any:
    kind = value.WhichOneof("value")
    held = getattr(value, kind) if kind else None
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    if isinstance(held, bytes):
        return base64.b64encode(held).decode()
    if isinstance(held, float) and not math.isfinite(held):
        return json.dumps(held)
    return held
