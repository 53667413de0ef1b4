"""Reads JSON as people and programs really write it.

Any bytes give either values or a sentence that says what is wrong, in time and memory that grow no
faster than the input. A broken line costs only itself. Nothing is lost in silence: `NaN`,
`Infinity` and numbers too large for Python become text, and what nests too deeply becomes a mark.

Decoded text can still hold half a character, because a token that is split in two needs it. Pass a
value through `repair` before storing it.
"""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec

from hub.wire.base import MAX_NUMBER, InvalidInputError

Json = dict[str, Any]

TOO_DEEP = "[cut: nested too deeply]"
DECODE_ERRORS = (msgspec.DecodeError, UnicodeError, RecursionError)
MAX_VALUES = 500_000
# Two bytes of JSON can take a hundred in memory. Real events have fewer than one of these in 16.
MAX_CONTAINERS = 1_000_000

# Deep enough for any allowed value, and shallow enough for Python's own parser.
_PARSEABLE_DEPTH = 300
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[{\n'))
_QUOTED = re.compile(rb'"([^"\n]*)"?')
# Each failed attempt can read all the rest of the text.
_MAX_BROKEN_BLOCKS = 20
# Only \n ends a line. `splitlines` would also split at U+2028, which JSON strings may hold.
_LINE = re.compile(r"[^ \t\r\n\ufeff].*")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Unreadable:
    """Stands where a value should have been."""

    reason: str


def readable(value: Any) -> Any:
    """The value itself. If it is `Unreadable`, raises with its reason."""
    if isinstance(value, Unreadable):
        raise InvalidInputError(value.reason)
    return value


def _integer(digits: str) -> int | str:
    # Python refuses to convert more digits than this; as text they are all kept.
    return int(digits) if len(digits) <= 4000 else digits


def _decimal(digits: str) -> float | str:
    value = float(digits)
    return value if math.isfinite(value) else digits


_decoder = json.JSONDecoder(parse_constant=str, parse_int=_integer, parse_float=_decimal)
# `json.loads`, with text in place of the numbers that strict JSON has no room for.
loads = _decoder.decode


def to_text(data: bytes, errors: str = "replace") -> str:
    """Text from UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    return data.decode(json.detect_encoding(data), errors)


def check_density(data: bytes) -> None:
    """Refuse UTF-8 JSON that would swell to many times its size, before any of it is built."""
    limit = max(MAX_CONTAINERS, len(data) // 16)
    count = data.count(b"[") + data.count(b"{")
    if count <= limit:
        return
    # Brackets inside strings are only text, so take them off the count.
    bare = data.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    count -= sum(len(quoted[1]) for quoted in _QUOTED.finditer(bare.replace(b'""', b"")))
    if count > limit:
        raise InvalidInputError(f"more than {limit:,} arrays and objects came at once; send fewer")


def read_value(data: bytes) -> Any:
    """One JSON value. Raises `InvalidInputError` if the data is anything else."""
    text = to_text(data)
    check_density(text.encode())
    return readable(parse(text))


def read_values(data: bytes) -> list[Any]:
    """The values in one JSON value, an array, or JSON Lines, with `Unreadable` for broken ones."""
    text = to_text(data)
    check_density(text.encode())
    whole = parse(text)
    values = list(_read_lines(text)) if isinstance(whole, Unreadable) else [whole]
    if sum(len(value) if type(value) is list else 1 for value in values) > MAX_VALUES:
        raise InvalidInputError(f"more than {MAX_VALUES:,} events came at once; send fewer")
    return [item for value in values for item in (value if type(value) is list else [value])]


def _read_lines(text: str) -> Iterator[Any]:
    """One value a line, except that a bracket alone on its line opens a pretty-printed block."""
    if text.count("\n") > MAX_VALUES:
        raise InvalidInputError(f"more than {MAX_VALUES:,} lines came at once; send fewer")
    broken_blocks = position = 0
    while found := _LINE.search(text, position):
        line, position = found[0].rstrip(" \t\r\ufeff"), found.end()
        if line not in ("{", "[") or broken_blocks == _MAX_BROKEN_BLOCKS:
            yield parse(line)
            continue
        try:
            value, position = _decoder.raw_decode(text, found.start())
        except (ValueError, RecursionError) as error:
            value, broken_blocks = _broken(error), broken_blocks + 1
            next_block = text.find("\n{", position)
            position = len(text) if next_block < 0 else next_block
        yield value


def parse(text: str) -> Any:
    """The one JSON value in the text, or `Unreadable`."""
    try:
        try:
            return _decoder.decode(text)
        except RecursionError:
            return _decoder.decode(_flatten(text))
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
        return value if value.isascii() else whole_characters(value)
    if not isinstance(value, (dict, list)):
        is_infinite = isinstance(value, float) and not math.isfinite(value)
        return json.dumps(value) if is_infinite else value
    if depth == 0:
        return TOO_DEEP
    copy: Any
    if isinstance(value, list):
        copy = [repair(item, depth - 1) for item in value]
    else:
        copy = {}
        for key, item in value.items():
            is_sound = type(item) is str and item.isascii()
            name = key if key.isascii() else whole_characters(key)
            copy[name] = item if is_sound else repair(item, depth - 1)
    return value if copy == value else copy


def as_text(value: Any) -> str:
    """A string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def optional_text(value: Any) -> str | None:
    """Any decoded value as text that is fit to store. None stays None."""
    return None if value is None else as_text(repair(value))


def optional_amount(value: Any) -> float | None:
    """The value, if it is a number that an event can carry."""
    return value if type(value) in (int, float) and 0 <= value <= MAX_NUMBER else None


def as_object(value: Any) -> Json:
    """The value if it is an object, and else an empty one."""
    return value if isinstance(value, dict) else {}


def objects_in(value: Any) -> list[Json]:
    """The objects in an array. Any other value holds none."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def explain(error: msgspec.ValidationError) -> str:
    """A validation error as `field: what is wrong`. msgspec gives the field only as text."""
    problem, _, place = str(error).partition(" - at `$")
    field = place.rstrip("`").lstrip(".")
    if missing := re.fullmatch(r"Object missing required field `(.+)`", problem):
        return f"{field}.{missing[1]} is required".lstrip(".")
    problem = problem.replace("`", "").replace("str of length >= 1", "text that is not empty")
    problem = problem[:1].lower() + problem[1:300]
    return f"{field}: {problem}" if field else problem
