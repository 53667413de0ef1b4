"""Brings what producers send within the limits, and masks its credentials.

An id that is too long is refused, because a shortened one could name something else. Any other
value is cut, with a mark that gives its whole size. Masking comes before cutting, so a cut never
leaves half of a credential.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import compress, takewhile
from typing import Any, Literal, get_origin

import msgspec

from hub.ingest.convert import EXPORT_ONLY_STATUSES
from hub.ingest.masking.arguments import ArgumentRedactor
from hub.ingest.masking.key_formats import SHORTEST_KEY
from hub.ingest.masking.redact import MASK, Redactor
from hub.parsing.decode import TOO_DEEP
from hub.wire import events
from hub.wire.base import MAX_LABELS, InvalidInputError
from hub.wire.frames import Limits
from hub.wire.inputs import as_input, check_input

_ID_FIELDS = frozenset(
    {
        "tool_call_id",
        "wait_id",
        "command_id",
        "tool_name",
        "decision_id",
        "session_id",
        "secret_digest",
        "call_digest",
        "model",
        "provider",
    }
)
# A program is named within this many items of the start of a command line.
_PROGRAM_ITEMS = 8
_MARK_BYTES = 48
_MARK = re.compile(r"… \[cut: ([0-9]{1,15}) bytes in all\]\Z")
# Masking reads this far past a cut, so that a credential which straddles it is still known.
_LOOK_AHEAD = 4096
# Masks can be longer than what they hide, but not by this factor.
MASK_GROWTH = 16
_encode = msgspec.json.Encoder().encode


def cut_mark(size: int) -> str:
    return f"… [cut: {size} bytes in all]"


def _cut(text: str, limit: int, size: int) -> str:
    """At most `limit` bytes. The mark fits inside, so cutting twice changes nothing."""
    room = max(0, limit - _MARK_BYTES)
    return text[:room].encode()[:room].decode(errors="ignore") + cut_mark(size)


@cache
def _field_names(kind: type[msgspec.Struct]) -> list[tuple[str, str] | None]:
    """Each field's name in Python and in JSON. None for fixed words, which a mask would spoil."""
    fields = msgspec.structs.fields(kind)
    return [None if get_origin(f.type) is Literal else (f.name, f.encode_name) for f in fields]


def _filled_fields(struct: msgspec.Struct) -> Iterator[tuple[str, str]]:
    """The names of the fields that hold something to clean. Most hold nothing."""
    return filter(None, compress(_field_names(type(struct)), msgspec.structs.astuple(struct)))


class Cleaner:
    """Cleans freshly decoded values in place. `small` says that no size limit can be passed."""

    def __init__(self, limits: Limits, redactor: Redactor) -> None:
        self.limits = limits
        self.redactor = redactor
        # An event of at most this size can pass no limit.
        self.small_bytes = min(limits.id_chars, limits.value_bytes // MASK_GROWTH)

    @cached_property
    def _for_arguments(self) -> "dict[bool, Cleaner]":
        """By whether the call is known to await approval."""
        patterns, enabled = self.redactor.patterns, self.redactor.enabled
        return {
            pending: Cleaner(
                self.limits, ArgumentRedactor(patterns, enabled=enabled, pending=pending)
            )
            for pending in (False, True)
        }

    def event(self, event: events.Event, small: bool = False) -> None:
        meta = event.meta
        small = small or len(_encode(event)) <= self.small_bytes
        if meta.labels or not small:
            self._meta(meta)
        if meta.parent_secret:
            # Whoever can read a run's events must not learn how to join its parent.
            meta.parent_secret = hashlib.sha256(meta.parent_secret.encode()).hexdigest()
        # The three commonest kinds are spelt out, which halves what they cost.
        if small and type(event) is events.ToolEnd and _is_plain_result(event.payload):
            event.payload.result = self._masked(event.payload.result, self.limits.depth)
        elif type(event) is events.ToolStart:
            start = event.payload
            cleaner = self._for_arguments[bool(start.pending or start.guarded)]
            if small and start.not_dispatched is None:
                start.args = cleaner._masked(start.args, self.limits.depth)
            else:
                cleaner.fields(start, "payload.", small=small)
        elif type(event) is events.Token or type(event) is events.SplitToken:
            content, limit = event.payload.content, self.limits.value_bytes
            if len(content) * 4 > limit and len(content.encode()) > limit:
                event.payload.content = self.text(content)
        elif type(event) is events.LlmStart:
            self._llm_start(event.payload, small)
        elif type(event) is events.WaitStart or type(event) is events.Pause:
            self._for_arguments[True].fields(event.payload, "payload.", small=small)
        elif type(event) is events.Other:
            self._check_id("type", event.name)
            event.payload = self.value(event.payload, small=small)
        else:
            self.fields(event.payload, "payload.", small=small)
            if type(event) is events.RunEnd and meta.recorded_at_ms is None:
                _check_status(event.payload.status)

    def fields(self, struct: Any, prefix: str = "", *, small: bool = False) -> None:
        for name, key in _filled_fields(struct):
            value = getattr(struct, name)
            kind = type(value)
            if name in _ID_FIELDS:
                if len(value) > self.limits.id_chars:
                    self._check_id(prefix + key, value)
            elif kind is str:
                setattr(struct, name, self.text(value))
            elif kind is dict or kind is list:
                setattr(struct, name, self._container(prefix, key, value, small))

    def text(self, text: str, limit: int = 0) -> str:
        limit = limit or self.limits.value_bytes
        if len(text) * 4 * MASK_GROWTH <= limit:
            return self.redactor.text(text)
        size = len(text.encode())
        masked = self.redactor.text(text[: limit + _LOOK_AHEAD])
        if size <= limit and (masked is text or len(masked.encode()) <= limit):
            return masked
        # Text that was cut before it came here says how large it once was.
        earlier = _MARK.search(text[-_MARK_BYTES:])
        return _cut(masked, limit, max(size, int(earlier[1])) if earlier else size)

    def value(self, value: Any, *, small: bool = False) -> Any:
        if type(value) is str:
            return self.text(value)
        limit = self.limits.value_bytes
        size = 0 if small else len(_encode(value))
        if size <= limit:
            value = self._masked(value, self.limits.depth)
            if size * MASK_GROWTH <= limit or len(_encode(value)) <= limit:
                return value
        # Keep the structure if shortening its strings is enough.
        for share in (limit // 2, limit // 16, limit // 256):
            excerpt = _Excerpt(self, max(share, 2 * _MARK_BYTES))
            shorter = self._masked(value, self.limits.depth, excerpt)
            if excerpt.room >= 0 and len(_encode(shorter)) <= limit:
                return shorter
        start = self._masked(value, self.limits.depth, _Excerpt(self, limit))
        return _cut(_encode(start).decode(), limit, size)

    def _llm_start(self, start: events.LlmStartPayload, small: bool) -> None:
        """Each message and each tool has the limit of a value, so a long input stays whole."""
        given, start.input = start.input, None
        self.fields(start, "payload.", small=small)
        if given is None and start.input_ref is None:
            return
        input = as_input({} if given is None else given)
        check_input(input, start.input_ref)
        for name, part in input.items():
            self._check_id("a name in payload.input", name)
            if name in ("messages", "tools") and type(part) is list:
                input[name] = [self.value(item, small=small) for item in part]
            else:
                hidden = self.redactor.hides(name, part)
                input[name] = MASK if hidden else self.value(part, small=small)
        start.input = input

    def _container(self, prefix: str, key: str, value: Any, small: bool) -> Any:
        if key == "controls":
            return list(dict.fromkeys(value))
        if key not in ("alternatives", "selectedTools", "options"):
            return self.value(value, small=small)
        # These keep their type, so they cannot become a cut string.
        if len(_encode(value)) > self.limits.value_bytes:
            raise InvalidInputError(
                f"{prefix}{key} is over the limit of {self.limits.value_bytes} bytes"
            )
        if key == "alternatives":
            for alternative in value:
                self.fields(alternative)
        return [self.text(option) for option in value] if key == "options" else value

    def _masked(
        self, value: Any, depth: int, excerpt: "_Excerpt | None" = None, program: Any = ""
    ) -> Any:
        """A masked copy of the value, or of as much of it as the excerpt has room for."""
        kind = type(value)
        if kind is str:
            return excerpt.text(value) if excerpt else self.redactor.text(value)
        if kind is not dict and kind is not list:
            return value
        if depth == 0:
            return TOO_DEEP
        members = excerpt.members(value) if excerpt else value
        if kind is list:
            for item in value:
                if type(item) is str and item[:1] == "-":
                    members = self._without_passwords(members, program)
                    break
            return [self._masked(item, depth - 1, excerpt) for item in members]
        copy: dict[str, Any] = {}
        hides = self.redactor.hides
        for key in members:
            item = value[key]
            name = key if len(key) < SHORTEST_KEY else self._name(key, len(copy))
            if hides(_name_of(value) if key == "value" else key, item):
                if self.redactor.masks_values_whole:
                    copy[name] = MASK
                    continue
                item = self._secret(item, depth - 1)
            if type(item) is str and excerpt is None:
                item = self.redactor.text(item)
            elif type(item) is not int:
                program = value.get("command") if key == "args" else ""
                item = self._masked(item, depth - 1, excerpt, program)
            copy[name] = item
        return copy

    def _name(self, key: str, place: int) -> str:
        """A key that holds a credential gets its place as well, so that no two become one."""
        masked = self.redactor.text(key)
        return key if masked == key else f"{masked} #{place + 1}"

    def _secret(self, value: Any, depth: int) -> Any:
        """A value under a telling name, with each of its parts masked as a credential."""
        kind = type(value)
        if kind is str:
            return value and self.redactor.secret(value)
        if kind is dict and depth:
            return {key: self._secret(item, depth - 1) for key, item in value.items()}
        if kind is list and depth:
            return [self._secret(item, depth - 1) for item in value]
        return MASK if kind is int or kind is float else value

    def _without_passwords(self, items: Iterable[Any], program: Any) -> Iterator[Any]:
        """A list may be a command line, in which a flag says that the next item is a password."""
        previous, names = "", [program[-40:]] if type(program) is str else []
        for item in items:
            word = item if type(item) is str else ""
            if word[:1] == "-" or (word and previous[:1] == "-"):
                start = self.redactor.secret_in_item(" ".join(names), previous[:200], word)
                if start is not None:
                    item = word[:start] + self.redactor.secret(word[start:])
            elif word and len(names) < _PROGRAM_ITEMS:
                names.append(word[-40:])
            previous = word
            yield item

    def _meta(self, meta: events.Meta) -> None:
        for name, key in _filled_fields(meta):
            if isinstance(value := getattr(meta, name), str):
                self._check_id(f"meta.{key}", value)
        labels = meta.labels or {}
        if len(labels) > MAX_LABELS:
            raise InvalidInputError(f"meta.labels has more than {MAX_LABELS} names")
        for key, text in labels.items():
            self._check_id("a name in meta.labels", key)
            limit = min(self.limits.value_bytes, max(4 * self.limits.id_chars, 2 * _MARK_BYTES))
            labels[key] = MASK if self.redactor.hides(key, text) else self.text(text, limit)

    def _check_id(self, field: str, value: str) -> None:
        if len(value) > self.limits.id_chars:
            raise InvalidInputError(
                f"{field} has {len(value)} characters; the limit is {self.limits.id_chars}"
            )


def _is_plain_result(end: events.ToolEndPayload) -> bool:
    return end.error is None and end.not_dispatched is None and end.args is None


def _check_status(status: str) -> None:
    if status in EXPORT_ONLY_STATUSES:
        raise InvalidInputError(
            f"payload.status: expected completed, failed or cancelled, got {status!r}"
        )


def _name_of(pair: dict[str, Any]) -> str:
    """Headers and variables often come as `{"name": …, "value": …}`."""
    name = pair.get("name") or pair.get("key")
    return name if type(name) is str else "value"


class _Excerpt:
    """Counts down the room in a value's limit, so that what cannot fit is never looked at."""

    def __init__(self, cleaner: Cleaner, string_bytes: int) -> None:
        self._cleaner, self._string_bytes = cleaner, string_bytes
        self.room = cleaner.limits.value_bytes

    def text(self, text: str) -> str:
        text = self._cleaner.text(text, self._string_bytes)
        self.room -= len(text)
        return text

    def members(self, container: list[Any] | dict[str, Any]) -> Iterator[Any]:
        """An array's items or an object's keys, for as long as there is room."""
        for member in takewhile(lambda _: self.room >= 0, container):
            self.room -= len(member) + 4 if type(container) is dict else 2
            yield member
