"""Brings what producers send within the limits, and masks its credentials."""

from typing import Any

import msgspec

from hub.wire import events
from hub.wire.base import InvalidInputError
from hub.wire.decode import TOO_DEEP
from hub.wire.frames import Limits
from hub.wire.redact import MASK, Redactor

_ID_FIELDS = frozenset(
    {"tool_call_id", "tool_name", "decision_id", "session_id", "model", "provider"}
)
_MOST_LABELS = 64
_MARK_BYTES = 48
_encode = msgspec.json.Encoder().encode


def cut_mark(size: int) -> str:
    return f"… [cut: {size} bytes in all]"


def cut_text(text: str, limit: int) -> str:
    """At most `limit` bytes. The mark fits inside, so cutting twice changes nothing."""
    if len(text) * 4 <= limit:
        return text
    data = text.encode()
    if len(data) <= limit:
        return text
    return data[: max(0, limit - _MARK_BYTES)].decode(errors="ignore") + cut_mark(len(data))


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(word.title() for word in rest)


class Cleaner:
    """Cleans freshly decoded values in place. `small` says that no size limit can be passed."""

    def __init__(self, limits: Limits, redactor: Redactor) -> None:
        self.limits = limits
        self.redactor = redactor

    def event(self, event: events.Event, *, small: bool = False) -> None:
        meta = event.meta
        if meta.labels or (not small and len(_encode(meta)) > self.limits.id_chars):
            self._meta(meta)
        if type(event) is events.Token:
            content = event.payload.content
            if len(content) >= self.redactor.shortest:
                event.payload.content = self.text(content)
        elif type(event) is events.Other:
            self._check_id("type", event.name)
            event.payload = self.value(event.payload, small=small)
        else:
            self.fields(event.payload, "payload.", small=small)
            if type(event) is events.RunEnd and meta.recorded_at_ms is None:
                _check_status(event.payload.status)

    def fields(self, struct: Any, prefix: str = "", *, small: bool = False) -> None:
        for name in struct.__struct_fields__:
            value = getattr(struct, name)
            kind = type(value)
            if name in _ID_FIELDS:
                if not small and value is not None:
                    self._check_id(prefix + _camel(name), value)
            elif kind is str:
                setattr(struct, name, self.text(value))
            elif kind is dict or kind is list:
                setattr(struct, name, self._container(prefix, name, value, small))

    def text(self, text: str) -> str:
        return self.redactor.text(cut_text(text, self.limits.value_bytes))

    def value(self, value: Any, *, small: bool = False) -> Any:
        value = self._masked(value, self.limits.depth)
        limit = self.limits.value_bytes
        if small or type(value) is str or len(whole := _encode(value)) <= limit:
            return value
        # Keep the structure if shortening its strings is enough.
        if len(whole) < 16 * limit:
            for share in (limit // 2, limit // 16, limit // 256):
                shorter = _with_short_strings(value, max(share, 2 * _MARK_BYTES))
                if len(_encode(shorter)) <= limit:
                    return shorter
        return cut_text(whole.decode(), limit)

    def _container(self, prefix: str, name: str, value: Any, small: bool) -> Any:
        if name not in ("alternatives", "selected_tools"):
            return self.value(value, small=small)
        # These keep their type, so they cannot become a cut string.
        if len(_encode(value)) > self.limits.value_bytes:
            raise InvalidInputError(
                f"{prefix}{_camel(name)} is over the limit of {self.limits.value_bytes} bytes"
            )
        if name == "alternatives":
            for alternative in value:
                self.fields(alternative)
        return value

    def _masked(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is str:
            return self.redactor.text(cut_text(value, self.limits.value_bytes - _MARK_BYTES))
        if kind is not dict and kind is not list:
            return value
        if depth == 0:
            return TOO_DEEP
        if kind is list:
            return [self._masked(item, depth - 1) for item in value]
        hides = self.redactor.hides
        for key, item in value.items():
            value[key] = MASK if hides(key, item) else self._masked(item, depth - 1)
        return value

    def _meta(self, meta: events.Meta) -> None:
        for name in meta.__struct_fields__:
            if isinstance(value := getattr(meta, name), str):
                self._check_id(f"meta.{_camel(name)}", value)
        labels = meta.labels or {}
        if len(labels) > _MOST_LABELS:
            raise InvalidInputError(f"meta.labels has more than {_MOST_LABELS} names")
        for key, text in labels.items():
            self._check_id("a name in meta.labels", key)
            masked = MASK if self.redactor.hides(key, text) else self.text(text)
            labels[key] = cut_text(masked, 4 * self.limits.id_chars)

    def _check_id(self, field: str, value: str) -> None:
        if len(value) > self.limits.id_chars:
            raise InvalidInputError(
                f"{field} has {len(value)} characters; the limit is {self.limits.id_chars}"
            )


def _check_status(status: str) -> None:
    if status in ("interrupted", "lost"):
        raise InvalidInputError(
            f"payload.status: expected completed, failed or cancelled, got {status!r}"
        )


def _with_short_strings(value: Any, limit: int) -> Any:
    if isinstance(value, dict):
        return {key: _with_short_strings(item, limit) for key, item in value.items()}
    if isinstance(value, list):
        return [_with_short_strings(item, limit) for item in value]
    return cut_text(value, limit) if isinstance(value, str) else value
