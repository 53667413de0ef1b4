"""The bodies of OTLP/HTTP: trace exports in, and the specification's replies out."""

import base64
import re
from dataclasses import dataclass, field
from typing import Any

import msgspec

from hub.wire.base import InvalidInputError, Wire
from hub.wire.convert import convert
from hub.wire.decode import Unreadable, read_values, repair
from hub.wire.spans import Span

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

_PARENT_IS_REMOTE = 0x200
_STATUS_ERROR = 2
# gRPC's codes for the statuses that mean more than a bad request.
_RPC_CODES = {413: 8, 415: 12, 503: 14}
_INVALID_ARGUMENT = 3
_HEX = re.compile(r"(?:[0-9a-fA-F]{16}){1,2}")


class UnsupportedError(InvalidInputError):
    """The body is in a form that this hub cannot read."""


@dataclass
class Export:
    # Each span with its `service.name`.
    spans: list[tuple[str | None, Span]] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)

    def add(self, resource: dict[str, Any], span: Span) -> None:
        if len(span.trace_id) != 32 or len(span.span_id) != 16:
            self.refusals.append("a span needs a trace id of 16 bytes and a span id of 8")
            return
        service = resource.get("service.name")
        self.spans.append((service if isinstance(service, str) and service else None, span))


def form_of(content_type: str) -> str | None:
    media_type = content_type.partition(";")[0].strip().lower()
    return {PROTOBUF: PROTOBUF, "application/protobuf": PROTOBUF, JSON: JSON}.get(media_type)


def read_export(body: bytes, form: str | None) -> Export:
    if form is None:
        raise UnsupportedError(f"Content-Type must be {PROTOBUF} or {JSON}")
    return _read_protobuf(body) if form == PROTOBUF else _read_json(body)


def success_body(form: str | None, refusals: list[str]) -> bytes:
    """An `ExportTraceServiceResponse`, which is empty unless spans were refused."""
    rejected, reason = len(refusals), refusals[0] if refusals else ""
    if form == PROTOBUF:
        return _delimited(1, _numbered(1, rejected, reason)) if rejected else b""
    partial = {"rejectedSpans": str(rejected), "errorMessage": reason}
    return msgspec.json.encode({"partialSuccess": partial} if rejected else {})


def failure_body(form: str | None, status: int, message: str) -> bytes:
    """A `google.rpc.Status`. In JSON it also has the `error` of the hub's other routes."""
    code = _RPC_CODES.get(status, _INVALID_ARGUMENT)
    if form == PROTOBUF:
        return _numbered(1, code, message)
    return msgspec.json.encode({"code": code, "message": message, "error": message})


# Replies are encoded here so that a hub without the protobuf library can still say so.


def _numbered(field_number: int, number: int, text: str) -> bytes:
    """The shape of both replies: a number, then a message in the next field."""
    return (
        _varint(field_number << 3) + _varint(number) + _delimited(field_number + 1, text.encode())
    )


def _delimited(field_number: int, data: bytes) -> bytes:
    return _varint(field_number << 3 | 2) + _varint(len(data)) + data


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _local_parent(parent_id: str, flags: int) -> str | None:
    return parent_id if parent_id.strip("0") and not flags & _PARENT_IS_REMOTE else None


def _read_protobuf(body: bytes) -> Export:
    try:
        from google.protobuf.message import DecodeError
        from opentelemetry.proto.trace.v1.trace_pb2 import TracesData
    except ImportError:
        raise UnsupportedError(
            "this hub reads OTLP as JSON only: install livehub with its otlp extra for protobuf"
        ) from None
    try:
        # The same bytes as ExportTraceServiceRequest, with fewer modules to load.
        request = TracesData.FromString(body)
    except DecodeError:
        raise InvalidInputError("the body is not an OTLP trace export in protobuf") from None
    export = Export()
    for group in request.resource_spans:
        resource = _protobuf_attributes(group.resource.attributes)
        for sent in (span for scope in group.scope_spans for span in scope.spans):
            raised = [event.attributes for event in sent.events if event.name == "exception"]
            span = Span(
                trace_id=sent.trace_id.hex(),
                span_id=sent.span_id.hex(),
                parent_id=_local_parent(sent.parent_span_id[:8].hex(), sent.flags),
                name=sent.name,
                start_ns=sent.start_time_unix_nano,
                end_ns=sent.end_time_unix_nano,
                attributes=_protobuf_attributes(sent.attributes),
                failed=sent.status.code == _STATUS_ERROR,
                status_message=sent.status.message,
                exception=_protobuf_attributes(raised[-1]) if raised else None,
            )
            export.add(resource, span)
    return export


def _protobuf_attributes(pairs: Any) -> dict[str, Any]:
    return {pair.key: _protobuf_value(pair.value) for pair in pairs}


def _protobuf_value(value: Any) -> Any:
    match kind := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_protobuf_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _protobuf_attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
    return getattr(value, kind)


class _Pair(Wire):
    key: str = ""
    value: Any = None


class _Attributed(Wire):
    name: str | None = None
    attributes: list[_Pair] | None = None


class _Status(Wire):
    code: int | str | None = None
    message: str | None = None


class _Span(_Attributed):
    trace_id: str = ""
    span_id: str = ""
    parent_span_id: str | None = None
    flags: int | str | None = None
    start_time_unix_nano: int | float | str | None = None
    end_time_unix_nano: int | float | str | None = None
    events: list[_Attributed] | None = None
    status: _Status | None = None


class _ScopeSpans(Wire):
    # Read one at a time, so that a bad span costs only itself.
    spans: list[Any] | None = None


class _ResourceSpans(Wire):
    resource: _Attributed | None = None
    scope_spans: list[_ScopeSpans] | None = None


class _Request(Wire):
    resource_spans: list[_ResourceSpans] | None = None


def _read_json(body: bytes) -> Export:
    export = Export()
    for value in read_values(body):
        if isinstance(value, Unreadable):
            raise InvalidInputError(value.reason)
        for group in convert(repair(value), _Request).resource_spans or ():
            resource = _json_attributes(group.resource or _Attributed())
            for sent in (span for scope in group.scope_spans or () for span in scope.spans or ()):
                try:
                    export.add(resource, _json_span(convert(sent, _Span)))
                except InvalidInputError as error:
                    export.refusals.append(str(error))
    return export


def _json_span(sent: _Span) -> Span:
    raised = [event for event in sent.events or () if event.name == "exception"]
    status = sent.status or _Status()
    return Span(
        trace_id=_hex(sent.trace_id),
        span_id=_hex(sent.span_id),
        parent_id=_local_parent(_hex(sent.parent_span_id or "")[:16], _unsigned(sent.flags)),
        name=sent.name or "",
        start_ns=_unsigned(sent.start_time_unix_nano),
        end_ns=_unsigned(sent.end_time_unix_nano),
        attributes=_json_attributes(sent),
        failed=status.code in (_STATUS_ERROR, "STATUS_CODE_ERROR"),
        status_message=status.message or "",
        exception=_json_attributes(raised[-1]) if raised else None,
    )


def _hex(identifier: str) -> str:
    """OTLP's ids are hexadecimal, but protobuf's own JSON printers write base64."""
    if _HEX.fullmatch(identifier):
        return identifier.lower()
    try:
        return base64.b64decode(identifier, validate=True).hex()
    except ValueError:
        raise InvalidInputError(f"an id must be hexadecimal, not {identifier[:40]!r}") from None


def _unsigned(value: int | float | str | None) -> int:
    try:
        if 0 <= (number := int(value or 0)) < 2**64:
            return number
    except ValueError:
        pass
    raise InvalidInputError(f"times and flags must be whole numbers, not {str(value)[:40]!r}")


def _json_attributes(holder: _Attributed) -> dict[str, Any]:
    return {pair.key: _json_value(pair.value) for pair in holder.attributes or ()}


def _json_value(value: Any) -> Any:
    if not isinstance(value, dict) or not value:
        return None
    kind, held = next(iter(value.items()))
    if kind == "intValue" and isinstance(held, str) and re.fullmatch(r"-?[0-9]{1,20}", held):
        return int(held)
    if kind not in ("arrayValue", "kvlistValue"):
        return held
    items = held.get("values") if isinstance(held, dict) else None
    items = [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
    if kind == "arrayValue":
        return [_json_value(item) for item in items]
    return {str(item.get("key", "")): _json_value(item.get("value")) for item in items}
