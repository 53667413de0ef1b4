"""The bodies of OTLP/HTTP: trace and log exports in, and the specification's replies out."""

import base64
import contextlib
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any, NamedTuple

from starlette.exceptions import HTTPException
from starlette.responses import Response

from hub.ingest.convert import convert
from hub.ingest.dialects.base import json_response
from hub.parsing.decode import Json, as_object, objects_in, read_values, readable, repair
from hub.spans.reading import Span
from hub.wire.base import InvalidInputError, Wire

PROTOBUF = "application/x-protobuf"
JSON = "application/json"

_PROTOBUF_TYPES = (PROTOBUF, "application/protobuf")
_PARENT_IS_REMOTE = 0x200
_STATUS_ERROR = (2, "STATUS_CODE_ERROR")
# gRPC's codes for the statuses that mean more than a bad request.
_RPC_CODES = {413: 8, 415: 12, 503: 14}
_INVALID_ARGUMENT = 3
_HEX = re.compile(r"(?:[0-9a-fA-F]{16}){1,2}")
_INTEGER = re.compile(r"-?[0-9]{1,20}")
_UNDERSCORE = re.compile(r"_([a-z])")
# The query APIs of Jaeger (v3) and Tempo (v2) put a trace under one of these.
_ENVELOPES = ("result", "trace")
_LISTS = ("resourceSpans", "batches", "scopeSpans", "instrumentationLibrarySpans", "spans")
_DESCRIPTIONS = ("resource", "scope", "instrumentationLibrary", "schemaUrl")


def success(content_type: str, refusals: list[str]) -> Response:
    """An `ExportTraceServiceResponse`, which is empty unless spans were refused."""
    if content_type not in _PROTOBUF_TYPES:
        return json_response(success_in_json(refusals), 200)
    answer = _protobuf(content_type).success(len(refusals), refusals[0] if refusals else "")
    return Response(answer, media_type=PROTOBUF)


def success_in_json(refusals: list[str]) -> Json:
    if not refusals:
        return {}
    return {"partialSuccess": {"rejectedSpans": str(len(refusals)), "errorMessage": refusals[0]}}


def failure(content_type: str, status: int, message: str) -> Response:
    """A `google.rpc.Status`. In JSON it also has the `error` of the hub's other routes."""
    code = _RPC_CODES.get(status, _INVALID_ARGUMENT)
    # A hub that cannot read protobuf says so in JSON.
    with contextlib.suppress(HTTPException):
        return Response(_protobuf(content_type).status(code, message), status, media_type=PROTOBUF)
    return json_response({"code": code, "message": message, "error": message}, status)


class _Attributed(Wire):
    name: str | None = None
    attributes: list[Json] | None = None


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
    scope: _Attributed | None = None
    instrumentation_library: _Attributed | None = None
    # Read one at a time, so that a bad span costs only itself.
    spans: list[Any] | None = None


class _ResourceSpans(Wire):
    resource: _Attributed | None = None
    scope_spans: list[_ScopeSpans] | None = None
    # Its name before OTLP 1.0, which Grafana still saves.
    instrumentation_library_spans: list[_ScopeSpans] | None = None


class _Request(Wire):
    resource_spans: list[_ResourceSpans] | None = None
    # Tempo's name for them.
    batches: list[_ResourceSpans] | None = None


class _LogRecord(_Attributed):
    body: Any = None


class _ScopeLogs(Wire):
    log_records: list[_LogRecord] | None = None


class _ResourceLogs(Wire):
    scope_logs: list[_ScopeLogs] | None = None


class _LogsRequest(Wire):
    resource_logs: list[_ResourceLogs] | None = None


# Each span with its `service.name`.
ServiceSpans = list[tuple[str | None, Span]]


class Export(NamedTuple):
    spans: ServiceSpans
    refusals: list[str]


def read_export(body: bytes, content_type: str) -> Export:
    export = Export([], [])
    if content_type == JSON:
        sent = _json_spans(body, export.refusals)
    else:
        sent = _protobuf(content_type).spans(body)
    for resource, span, flags in sent:
        if len(span.trace_id) != 32 or len(span.span_id) != 16:
            export.refusals.append("a span needs a trace id of 16 bytes and a span id of 8")
            continue
        parent_id = (span.parent_id or "")[:16]
        is_root = flags & _PARENT_IS_REMOTE or not parent_id.strip("0")
        named = resource.get("service.name")
        service = named if isinstance(named, str) else None
        span.parent_id = None if is_root else parent_id
        export.spans.append((service, span))
    return export


def read_logs(body: bytes, content_type: str) -> list[tuple[Any, Json]]:
    """The body and the attributes of each log record."""
    if content_type != JSON:
        return list(_protobuf(content_type).logs(body))
    return [
        (_value(record.body), _attributes(record.attributes))
        for message in _json_messages(body)
        for group in convert(message, _LogsRequest).resource_logs or ()
        for scope in group.scope_logs or ()
        for record in scope.log_records or ()
    ]


def _protobuf(content_type: str) -> ModuleType:
    """Loaded only when it is needed, since its library is optional."""
    if content_type not in _PROTOBUF_TYPES:
        raise HTTPException(415, f"Content-Type must be {PROTOBUF} or {JSON}")
    try:
        from hub.ingest.dialects.otlp import protobuf
    except ImportError:
        advice = "install livehub with its otlp extra for protobuf"
        raise HTTPException(415, f"this hub reads OTLP as JSON only: {advice}") from None
    return protobuf


def _json_messages(body: bytes) -> list[Any]:
    return [repair(readable(value)) for value in read_values(body)]


def _json_spans(body: bytes, refusals: list[str]) -> Iterator[tuple[Json, Span, int]]:
    messages, found = [_request_in(message) for message in _json_messages(body)], False
    for resource, scope in _scopes(messages):
        library = scope.scope or scope.instrumentation_library or _Attributed()
        for sent in scope.spans or ():
            found = True
            try:
                fields = convert(sent, _Span)
                yield resource, _json_span(fields, library.name or ""), _unsigned(fields.flags)
            except InvalidInputError as error:
                refusals.append(str(error))
    if not found and (stray := next(filter(None, map(_stray_key, messages)), None)):
        advice = ". Of Jaeger, use /api/v3/traces/ID" if stray == "data" else ""
        raise InvalidInputError(
            f"no span was found: the body has {stray[:80]!r}, "
            f"where OTLP has resourceSpans, scopeSpans and spans{advice}"
        )


def _request_in(message: Any) -> Any:
    fields = as_object(message)
    for name in _ENVELOPES:
        fields = as_object(fields.get(name)) or fields
    if "resource_spans" in fields:
        return _in_camel_case(fields)
    return fields or message


def _in_camel_case(value: Any) -> Any:
    """Protobuf's printers may keep the fields' own names. What users name is never a key here."""
    if isinstance(value, list):
        return [_in_camel_case(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {_UNDERSCORE.sub(lambda m: m[1].upper(), k): _in_camel_case(v) for k, v in value.items()}


def _scopes(messages: list[Any]) -> Iterator[tuple[Json, _ScopeSpans]]:
    for message in messages:
        request = convert(message, _Request)
        for group in request.resource_spans or request.batches or ():
            resource = _attributes(group.resource and group.resource.attributes)
            for scope in group.scope_spans or group.instrumentation_library_spans or ():
                yield resource, scope


def _stray_key(holder: Json) -> str | None:
    """In a request without spans, a key which shows that it is not merely empty."""
    for key, value in holder.items():
        if key in _LISTS:
            if stray := next(filter(None, map(_stray_key, objects_in(value))), None):
                return stray
        elif key not in _DESCRIPTIONS:
            return key
    return None


def _json_span(sent: _Span, scope: str) -> Span:
    status = sent.status or _Status()
    return Span(
        # Backends print a trace id of 8 bytes without the zeros before it.
        trace_id=_hex(sent.trace_id.zfill(32) if len(sent.trace_id) == 16 else sent.trace_id),
        span_id=_hex(sent.span_id),
        parent_id=_hex(sent.parent_span_id or ""),
        name=sent.name or "",
        start_ns=_unsigned(sent.start_time_unix_nano),
        end_ns=_unsigned(sent.end_time_unix_nano),
        attributes=_attributes(sent.attributes),
        failed=status.code in _STATUS_ERROR,
        status_message=status.message or "",
        events=[(event.name or "", _attributes(event.attributes)) for event in sent.events or ()],
        scope=scope,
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
        number = int(value or 0)
    except ValueError:
        number = -1
    if not 0 <= number < 2**64:
        raise InvalidInputError(f"times and flags must be whole numbers, not {str(value)[:40]!r}")
    return number


def _attributes(pairs: Any) -> Json:
    return {str(pair.get("key", "")): _value(pair.get("value")) for pair in objects_in(pairs)}


def _value(any_value: Any) -> Any:
    """OTLP wraps each value in an object whose one key names its type."""
    for kind, held in as_object(any_value).items():
        if kind == "intValue" and isinstance(held, str) and _INTEGER.fullmatch(held):
            return int(held)
        if kind == "arrayValue":
            return [_value(item) for item in objects_in(as_object(held).get("values"))]
        if kind == "kvlistValue":
            return _attributes(as_object(held).get("values"))
        return held
    return None
