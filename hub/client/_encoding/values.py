"""Copies any Python value into plain JSON.

It never raises, never consumes an iterator, and stops at a budget of bytes, so a huge value costs
the agent no more than one at the limit. Whatever is left out is marked. Binary content becomes
a media part, whose bytes have a budget of their own.
"""

import base64
import codecs
import dataclasses
import datetime
import enum
import math
import numbers
from collections import deque
from collections.abc import Iterable, Mapping
from collections.abc import Set as AbstractSet
from itertools import islice
from typing import Any

from hub.parsing import media

_MAX_DEPTH = 48
_MAX_KEY_BYTES = 1024
# Room for marks and punctuation, so that the hub need not cut again and hide the first size.
_RESERVED_BYTES = 512
# Each field of a structure may keep this much, even when another has used up the budget.
_SHORT_TEXT = 64
# Python refuses to write integers of more than 4,300 digits.
_MAX_INTEGER_BITS = 14_000
# JavaScript rounds a larger integer, so the page would show other digits.
_MAX_EXACT_INTEGER_BITS = 53
_MAX_CHARACTER_BYTES = 4
_MAX_PLAIN_NUMBER = 2**64
# The longest such number, with the punctuation around it.
_MAX_NUMBER_BYTES = 32
# Fewer bytes than this, such as a digest, are more useful spelt out.
_MIN_MEDIA_BYTES = 65
_PRINTABLE_MODULES = frozenset({"decimal", "fractions", "ipaddress", "pathlib", "uuid"})


class MediaRoom:
    """How much more base64 an event may carry. A part that does not fit goes without its bytes."""

    __slots__ = ("left",)

    def __init__(self, half_frame: int) -> None:
        # An event's text may take the other half of a frame, and a little more.
        self.left = half_frame * 7 // 8


def snapshot(value: Any, limit: int, *, exact: bool = False, room: MediaRoom | None = None) -> Any:
    """A copy made of JSON's types, visibly cut at about `limit` bytes. It never raises.

    `exact` keeps every field of a record, and every digit of an integer, and makes no media parts.
    """
    return _Copier(limit - _RESERVED_BYTES, exact, room).copy(value)


def needs_no_copy(value: Any, limit: int) -> bool:
    """Whether `value` is small, and made of JSON's own types. Most values are.

    Looking is much faster than copying. It raises for a key that is not text.
    """
    room = limit - _RESERVED_BYTES
    level = [value]
    for _ in range(_MAX_DEPTH):
        below: list[Any] = []
        for item in level:
            kind = type(item)
            if kind is str:
                room -= len(item) if item.isascii() else len(item) * _MAX_CHARACTER_BYTES
            elif kind is dict or kind is list:
                room -= len(item) * _MAX_NUMBER_BYTES
                if room < 0:
                    return False
                if kind is dict:
                    below.append("".join(item))
                below += item.values() if kind is dict else item
            elif kind is int or kind is float:
                if not -_MAX_PLAIN_NUMBER < item < _MAX_PLAIN_NUMBER:
                    return False
            elif kind is not bool and item is not None:
                return False
        if not below:
            return room >= 0
        level = below
    return False


def as_text(value: Any, limit: int) -> str:
    """`value` as valid text of at most about `limit` bytes. It never raises."""
    try:
        return _cut(value if type(value) is str else _plain_str(value), limit)
    except Exception:
        return _unreadable(value)


def describe(error: BaseException) -> str:
    message = as_text(error, 8192)
    return f"{type(error).__name__}: {message}" if message else type(error).__name__


def _plain_str(value: Any) -> str:
    # `str()` may hand back a subclass, which the encoder refuses.
    return str.__str__(value if isinstance(value, str) else str(value))


def _cut(text: str, limit: int) -> str:
    if text.isascii():
        if len(text) <= limit:
            return text
        return f"{text[: max(0, limit - 64)]}… [cut: {len(text)} bytes in all]"
    head = text[:limit]
    try:
        data = head.encode()
    except UnicodeEncodeError:
        head = head.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        data = head.encode()
    if len(text) <= limit and len(data) <= limit:
        return head
    kept = data[: max(0, limit - 64)].decode(errors="ignore")
    return f"{kept}… [cut: {len(text)} characters in all]"


def _unreadable(value: Any) -> str:
    return f"<unreadable {type(value).__name__}>"


class _Copier:
    __slots__ = ("exact", "left", "path", "room")

    def __init__(self, budget: int, exact: bool, room: MediaRoom | None) -> None:
        self.exact = exact
        self.room = room
        self.left = budget
        self.path: list[int] = []

    def copy(self, value: Any) -> Any:
        kind = type(value)
        if kind is str:
            if len(value) > _SHORT_TEXT and value.startswith("data:") and not self.exact:
                found = media.from_data_url(value)
                if found is not None:
                    return self._media(found)
            if len(value) <= self.left and value.isascii():
                self.left -= len(value) + 3
                return value
            return self._text(value)
        self.left -= 6
        if value is None or kind is bool:
            return value
        if kind is int:
            bits = value.bit_length()
            if self.exact and bits > _MAX_EXACT_INTEGER_BITS:
                return self._text(str(value) if bits <= _MAX_INTEGER_BITS else hex(value))
            if bits > _MAX_INTEGER_BITS:
                return self._text(f"<an integer of {bits} bits>")
            self.left -= bits // 3
            return value
        if kind is float:
            self.left -= 18
            if math.isfinite(value):
                return value
            return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        if id(value) in self.path:
            return self._text("[cycle]")
        if len(self.path) >= _MAX_DEPTH:
            return self._text("[cut: nested too deeply]")
        self.path.append(id(value))
        try:
            if kind is dict:
                return self._mapping(value)
            return self._items(value, len(value)) if kind is list else self._object(value)
        except Exception:
            return self._text(_unreadable(value))
        finally:
            self.path.pop()

    def _text(self, text: str) -> str:
        text = _cut(text, max(self.left, _SHORT_TEXT))
        self.left -= 3 + (len(text) if text.isascii() else len(text.encode()))
        return text

    def _media(self, found: media.Media) -> dict[str, Any]:
        # Its id must stay whole, however little of the budget is left.
        part = self._fields(found.part) | {key: found.part[key] for key in media.PART_KEYS}
        part.pop("…", None)
        size = len(found.data or b"") * 4 // 3
        if found.data and self.room and size < self.room.left:
            self.room.left -= size
            part["data"] = base64.b64encode(found.data).decode()
        return part

    def _mapping(self, value: Mapping[Any, Any]) -> dict[str, Any]:
        may_be_media = len(value) < 16 and not media.TELLING_KEYS.isdisjoint(value)
        found = media.from_part(value) if may_be_media and not self.exact else None
        return self._fields(value) if found is None else self._media(found)

    def _fields(self, value: Mapping[Any, Any]) -> dict[str, Any]:
        copied: dict[str, Any] = {}
        items = value.items()
        # Listing the items first keeps another thread's changes from breaking the loop.
        for key, item in list(items if len(value) < 64 else islice(items, abs(self.left) // 8 + 8)):
            if self.left < -_RESERVED_BYTES // 2:
                break
            plain = type(key) is str and len(key) < _MAX_KEY_BYTES and key.isascii()
            name = key if plain else as_text(key, _MAX_KEY_BYTES)
            if name in copied:
                name = f"{name} ({len(copied)})"
            self.left -= len(name) + 3
            copied[name] = self.copy(item)
        if len(copied) < len(value):
            copied["…"] = f"[cut: {len(value)} items in all]"
        return copied

    def _items(self, value: Iterable[Any], count: int) -> list[Any]:
        copied = []
        for item in value:
            if self.left < 0:
                copied.append(f"… [cut: {count} items in all]")
                break
            copied.append(self.copy(item))
        return copied

    def _bytes(self, value: bytes | bytearray | memoryview) -> Any:
        view = memoryview(value)
        head = bytes(view[: max(self.left, _SHORT_TEXT) // 4])
        try:
            # The cut may fall inside a character.
            text = codecs.getincrementaldecoder("utf-8")().decode(head, len(head) == view.nbytes)
            is_binary = False
        except UnicodeDecodeError:
            text, is_binary = repr(head), view.nbytes >= _MIN_MEDIA_BYTES
        if (is_binary or media.sniff(head)) and not self.exact:
            return self._media(media.from_bytes(value))
        if len(head) < view.nbytes:
            text = f"{text[: max(self.left - 128, 0)]}… [cut: {view.nbytes} bytes in all]"
        return self._text(text)

    def _object(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, enum.Enum):
            return self.copy(value.value)
        if isinstance(value, str):
            return self._text(_plain_str(value))
        if (names := _field_names(value, self.exact)) is not None:
            return self._mapping({name: getattr(value, name, None) for name in names})
        if isinstance(value, Mapping):
            return self._mapping(value)
        if self.exact and isinstance(value, set | frozenset):
            # A set's own order differs from one process to the next.
            return sorted(self._items(value, len(value)), key=repr)
        if isinstance(value, list | tuple | AbstractSet | deque):
            return self._items(value, len(value))
        if isinstance(value, bytes | bytearray | memoryview):
            return self._bytes(value)
        if isinstance(value, datetime.date | datetime.time):
            return self._text(value.isoformat())
        if kind.__module__.partition(".")[0] in _PRINTABLE_MODULES or kind is datetime.timedelta:
            return self._text(_plain_str(value))
        if isinstance(value, numbers.Real):
            return self.copy(int(value) if isinstance(value, numbers.Integral) else float(value))
        # Iterators land here too: reading one would take its items from the agent.
        return self._text(_plain_str(repr(value)))


def _field_names(value: Any, every: bool) -> list[str] | None:
    """A record's fields. Only `every` has those that its author keeps out of `repr` or dumps."""
    kind = type(value)
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if every or field.repr]
    fields = getattr(kind, "__pydantic_fields__", None)
    if isinstance(fields, dict):
        shown = [name for name, field in fields.items() if field.repr and not field.exclude]
        return [*(fields if every else shown), *(value.__pydantic_extra__ or ())]
    names = getattr(kind, "_fields" if isinstance(value, tuple) else "__struct_fields__", None)
    return None if names is None else list(names)
