"""Tolerant JSON reading: a strict fast path, then a slow one that repairs what it can."""

import codecs
import json
import math
import re
from dataclasses import dataclass
from typing import Any

import msgspec

from hub.wire.base import InvalidInputError

TOO_DEEP = "[cut: nested too deeply]"
DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)

# Deep enough for any allowed value, and shallow enough for Python's own parser.
_PARSEABLE_DEPTH = 300
_MOST_VALUES = 500_000
# Two bytes of JSON can take a hundred in memory. Real events have fewer than one of these in 16.
_MOST_CONTAINERS = 1_000_000
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[{\n'))
_QUOTED = re.compile(rb'"([^"\n]*)"?')
_MOST_BROKEN_BLOCKS = 20
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")
_strict = msgspec.json.Decoder()


@dataclass(frozen=True)
class Unreadable:
    """Stands where a value should have been."""

    reason: str


def _integer(digits: str) -> int | str:
    # Python refuses to convert more digits than this; as text they are all kept.
    return int(digits) if len(digits) <= 4000 else digits


def _decimal(digits: str) -> float | str:
    value = float(digits)
    return value if math.isfinite(value) else digits


_lenient = json.JSONDecoder(parse_constant=str, parse_int=_integer, parse_float=_decimal)


def to_utf8(data: bytes) -> bytes:
    """UTF-8 without a byte-order mark, from UTF-8 or UTF-16."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", errors="replace").encode()
    if len(data) > 3 and 0 in data[:2] and data[:2] != b"\0\0":
        return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", "replace").encode()
    return data.removeprefix(codecs.BOM_UTF8)


def check_density(data: bytes) -> None:
    """Refuse JSON that would swell to many times its size, before any of it is built."""
    most = max(_MOST_CONTAINERS, len(data) // 16)
    count = data.count(b"[") + data.count(b"{") if len(data) > most else 0
    if count <= most:
        return
    bare = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    count -= sum(len(quoted[1]) for quoted in _QUOTED.finditer(bare.replace(b'""', b"")))
    if count > most:
        raise InvalidInputError(f"more than {most:,} arrays and objects came at once; send fewer")


def read_value(data: bytes) -> Any:
    """One JSON value, or `Unreadable`."""
    check_density(data := to_utf8(data))
    return _read_one(data.decode(errors="replace"))


def read_values(data: bytes) -> list[Any]:
    """The values in one JSON value, an array, or JSON Lines, with `Unreadable` for broken ones.

    `NaN` and `Infinity` become those strings. Half characters stay: see `repair`.
    """
    check_density(data := to_utf8(data))
    try:
        values = [_strict.decode(data)]
    except DECODE_ERRORS:
        values = _read_leniently(data.decode(errors="replace"))
    if sum(len(value) if type(value) is list else 1 for value in values) > _MOST_VALUES:
        raise InvalidInputError(f"more than {_MOST_VALUES:,} events came at once; send fewer")
    return [item for value in values for item in (value if type(value) is list else [value])]


def _read_leniently(text: str) -> list[Any]:
    whole = _read_one(text)
    if not isinstance(whole, Unreadable):
        return [whole]
    if text.count("\n") > _MOST_VALUES:
        raise InvalidInputError(f"more than {_MOST_VALUES:,} lines came at once; send fewer")
    values: list[Any] = []
    broken_blocks = position = 0
    while position < len(text):
        # Not splitlines(), which also splits at U+2028 inside strings.
        end = text.find("\n", position)
        end = len(text) if end < 0 else end
        line = text[position:end].strip(" \t\r\ufeff")
        if line in ("{", "[") and broken_blocks < _MOST_BROKEN_BLOCKS:
            value, end = _read_block(text, text.index(line, position))
            broken_blocks += isinstance(value, Unreadable)
            values.append(value)
        elif line:
            values.append(_read_one(line))
        position = end + 1
    return values


def _read_block(text: str, start: int) -> tuple[Any, int]:
    """A pretty-printed value, and where it ends."""
    try:
        value, end = _lenient.raw_decode(text, start)
    except (ValueError, RecursionError) as error:
        following = text.find("\n{", start)
        return _broken(error), len(text) if following < 0 else following
    return value, end - 1


def _read_one(text: str) -> Any:
    try:
        try:
            return _lenient.decode(text)
        except RecursionError:
            return _lenient.decode(_flatten(text))
    except (ValueError, RecursionError) as error:
        return _broken(error)


def _broken(error: Exception) -> Unreadable:
    if isinstance(error, json.JSONDecodeError):
        problem = error.msg.removesuffix(" at").lower()
        return Unreadable(f"invalid JSON: {problem} at character {error.colno} of the line")
    return Unreadable("invalid JSON: its nesting is too deep")


def _flatten(text: str) -> str:
    """The same JSON, with a mark in place of whatever nests too deeply to parse."""
    kept: list[str] = []
    depth = start = 0
    for token in _STRING_OR_BRACKET.finditer(text):
        if token[0] in ("[", "{"):
            depth += 1
            if depth == _PARSEABLE_DEPTH:
                kept += text[start : token.start()], f'"{TOO_DEEP}"'
        elif token[0] in ("]", "}"):
            if depth == _PARSEABLE_DEPTH:
                start = token.end()
            depth -= 1
    return "".join(kept) + (text[start:] if depth < _PARSEABLE_DEPTH else "")


def whole_characters(text: str) -> str:
    """The text with surrogate pairs joined, and U+FFFD for each stray half."""
    if text.isascii() or not _SURROGATE.search(text):
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def repair(value: Any, depth: int = _PARSEABLE_DEPTH // 2) -> Any:
    """A decoded value, fit to write as strict JSON in valid UTF-8. Sound parts are not copied."""
    if isinstance(value, str):
        return whole_characters(value)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if not isinstance(value, dict | list):
        return value
    if depth == 0:
        return TOO_DEEP
    copy = (
        [repair(item, depth - 1) for item in value]
        if isinstance(value, list)
        else {whole_characters(key): repair(item, depth - 1) for key, item in value.items()}
    )
    return value if copy == value else copy


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def explain(error: msgspec.ValidationError) -> str:
    """A validation error as `field: what is wrong`."""
    problem, _, place = str(error).partition(" - at `$")
    field = place.rstrip("`").lstrip(".")
    if missing := re.fullmatch(r"Object missing required field `(.+)`", problem):
        return f"{field}.{missing[1]} is required".lstrip(".")
    problem = problem.replace("`", "").replace("str of length >= 1", "text that is not empty")
    problem = problem[:1].lower() + problem[1:300]
    return f"{field}: {problem}" if field else problem
