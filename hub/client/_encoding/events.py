"""Turns events into bytes, with or without their content."""

import json
import time
from collections.abc import Mapping
from typing import Any

import msgspec

from hub.client._encoding.values import MediaRoom, as_text, needs_no_copy, snapshot

Json = dict[str, Any]

WITHHELD = "[withheld]"
# What `content=False` still sends. A field that is not listed here stays in the process.
_NAMES_AND_NUMBERS = frozenset(
    {
        *("name", "status", "turnIndex", "model", "provider", "iteration", "thinking", "count"),
        *("usage", "costUsd", "stopReason", "durationMs", "toolCallId", "toolName"),
        *("slowAfterMs", "decisionId", "decisionType", "selectedTools", "confidence", "sessionId"),
        *("waitId", "ask", "denied", "controls", "held", "pending", "answerable", "resolution"),
        *("secretDigest", "unfinished", "durable", "together", "callDigest"),
    }
)
_REQUIRED_CONTENT = {
    "token": {"content": ""},
    "decision": {"task": WITHHELD, "reasoning": WITHHELD},
}
_MAX_ID_BYTES = 1024

to_json = msgspec.json.Encoder().encode


class Copied(msgspec.Struct):
    """A payload's value that is a snapshot already, and need not be copied again."""

    value: Any


def now_ms() -> float:
    return time.time_ns() // 1000 / 1000


def as_id(value: Any) -> str | None:
    """A name or an id as the hub takes it. Empty means absent."""
    return None if value is None else as_text(value, _MAX_ID_BYTES) or None


def without_content(type: str, payload: Mapping[str, Any]) -> Json:
    kept = {key: value for key, value in payload.items() if key in _NAMES_AND_NUMBERS}
    for flag in ("error", "notDispatched"):
        if payload.get(flag):
            kept[flag] = True
    if type == "decision_outcome":
        kept["outcome"] = payload.get("outcome")
    return kept | _REQUIRED_CONTENT.get(type, {})


def encode_event(
    type: str, payload: Mapping[str, Any], meta: Json, limit: int, half_frame: int = 0
) -> bytes:
    """Copies the payload's values. `meta` must be plain JSON already."""
    return to_json(
        {"type": type, "payload": copy_payload(payload, limit, half_frame), "meta": meta}
    )


def copy_payload(payload: Mapping[str, Any], limit: int, half_frame: int = 0) -> Json:
    copied: Json = {}
    for key, value in payload.items():
        if value.__class__ is str and len(value) < 256 and value.isascii():
            copied[key] = value
        elif value.__class__ is Copied:
            copied[key] = value.value
        elif value is not None:
            # The hub takes media out of only these.
            room = MediaRoom(half_frame) if key in ("args", "result") else None
            copied[key] = encode_value(value, limit, room)
    return copied


def encode_value(value: Any, limit: int, room: MediaRoom | None = None) -> msgspec.Raw:
    """The JSON of a value's snapshot. It never raises."""
    try:
        if needs_no_copy(value, limit):
            return msgspec.Raw(to_json(value))
    except (TypeError, UnicodeError, RuntimeError):
        # It has an odd key or half a character, or another thread has just changed it.
        pass
    return msgspec.Raw(to_json(snapshot(value, limit, room=room)))


def strip_encoded(data: bytes) -> bytes:
    """The same event without content, for one that is too large to send whole."""
    event = json.loads(data)
    # A call must not look as if it had no arguments, or it could be approved unseen.
    shown = {"args", "reason"} & event["payload"].keys()
    marks = dict.fromkeys(shown, f"… [cut: {len(data)} bytes in all]")
    event["payload"] = without_content(event["type"], event["payload"]) | marks
    return to_json(event)
