"""Turns loosely written JSON into wire types, or says which field is wrong.

Every event that comes out of here can be written to the log and read back from it.
"""

from collections.abc import Container
from functools import cache
from typing import Any, TypeVar, get_origin

import msgspec

from hub.parsing.decode import DECODE_ERRORS, Json, as_object, as_text, explain, repair
from hub.wire.base import MAX_NUMBER, InvalidInputError
from hub.wire.events import NATIVE_TYPES, BaseEvent, Event, Meta, Other, SplitToken, Token

T = TypeVar("T")

# Only the hub ends a run in these ways, so only an export may say so.
EXPORT_ONLY_STATUSES = ("interrupted", "lost")
_IDS = frozenset(
    "runId agent sessionId parentRunId parentToolCallId parentSource resumesRunId branch "  # noqa: SIM905
    "runtimeStageId source toolCallId waitId commandId epoch decisionId".split()
)
_ANY_VALUE = frozenset(
    {"args", "result", "answer", "toolCalls", "input", "output", "actualResult", "metadata"}
)
# Refusing an end because its error is an object would leave the call hanging.
_PROSE = frozenset({"userPrompt", "finalContent", "message", "reason", "outcome", "error"})
# Too large for any limit to be taken as met.
_UNKNOWN_SIZE = MAX_NUMBER
_decode_event = msgspec.json.Decoder(Event).decode


def _digits(value: Any) -> Any:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return str(value) if type(value) in (int, float) else value


def _normalize(fields: Any, keep_null: str = "", as_sent: Container[str] = _ANY_VALUE) -> Any:
    """Null means absent, and an id that is a number is its digits."""
    if not isinstance(fields, dict):
        return {} if fields is None else fields
    normal = {}
    for key, value in fields.items():
        if value is None and key != keep_null:
            continue
        if key in _IDS:
            value = _digits(value)
        elif key in _PROSE and not isinstance(value, str | bool):
            value = as_text(value)
        elif key == "labels" and isinstance(value, dict):
            value = {name: _label(label) for name, label in value.items() if label is not None}
        elif key == "usage":
            value = _normalize(value, as_sent=())
        elif key == "alternatives" and isinstance(value, list):
            value = [_normalize(item) if isinstance(item, dict) else item for item in value]
        elif type(value) is float and value.is_integer() and abs(value) < MAX_NUMBER:
            value = value if key in as_sent else int(value)
        normal[key] = value
    return normal


def _label(value: Any) -> Any:
    return as_text(value) if isinstance(value, bool) else _digits(value)


@cache
def _choices(kind: Any) -> dict[str, list[Any]]:
    """The words that each field takes, for the fields that take only fixed words."""
    structs = msgspec.json.schema(kind).get("$defs", {}).values()
    fields = [field for struct in structs for field in struct.get("properties", {}).items()]
    return {name: schema["enum"] for name, schema in fields if "enum" in schema}


def convert(value: Any, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        reason = explain(error)
    choices = _choices(kind).get(reason.partition(":")[0].rpartition(".")[2], ())  # type: ignore[arg-type]
    words = ", ".join(str(word) for word in choices if word not in EXPORT_ONLY_STATUSES)
    raise InvalidInputError(f"{reason}; expected one of {words}" if words else reason)


def read_body(value: Any, kind: type[T]) -> T:
    """A request's body. `threadId` is another name for `sessionId`."""
    if get_origin(kind) is dict:
        # Its keys are the sender's own names, not fields.
        return convert(repair(value), kind)
    if isinstance(value, dict) and value.get("sessionId") is None and "threadId" in value:
        value = {**value, "sessionId": value["threadId"]}
    return convert(value and _normalize(repair(value), keep_null="input"), kind)


def read_meta(meta: Any) -> Meta:
    return convert({"meta": _normalize(repair(meta))}, BaseEvent).meta


def read_event(value: Json) -> Event:
    """The one repair step for an event. A type that the hub does not know gives `Other`."""
    name, payload = value.get("type"), value.get("payload")
    if not isinstance(name, str) or not name:
        raise InvalidInputError('type is required, as text such as "tool_start"')
    if name not in NATIVE_TYPES:
        return Other(read_meta(value.get("meta")), repair(name), repair(payload))
    content = as_object(payload).get("content")
    halves: tuple[int | None, int | None] = (None, None)
    if name == "token" and isinstance(content, str):
        content, halves = _without_halves(content)
        payload = {**as_object(payload), "content": content}
    elif name == "llm_end" and isinstance(content, list | dict):
        payload = {**as_object(payload), "content": as_text(repair(content))}
    fields = {
        "payload": _normalize(repair(payload), "input"),
        "meta": _normalize(repair(value.get("meta"))),
    }
    event: Event = convert(fields, NATIVE_TYPES[name])
    if isinstance(event, Token) and any(halves):
        return SplitToken(event.meta, event.payload, *halves)
    return event


def check_event(event: Event | Json) -> tuple[Event, int]:
    """A validated copy of an event that the hub's code has built, and its size in bytes."""
    try:
        encoded = msgspec.json.encode(event)
        return _decode_event(encoded), len(encoded)
    except DECODE_ERRORS:
        repaired = read_event(event if isinstance(event, dict) else msgspec.to_builtins(event))
        return repaired, _UNKNOWN_SIZE


def _without_halves(text: str) -> tuple[str, tuple[int | None, int | None]]:
    leading = trailing = None
    if text and "\udc00" <= text[0] <= "\udfff":
        leading, text = ord(text[0]), text[1:]
    if text and "\ud800" <= text[-1] <= "\udbff":
        trailing, text = ord(text[-1]), text[:-1]
    return text, (leading, trailing)
