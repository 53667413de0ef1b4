"""Readers for plain values, which come as text from flags and variables, or typed from TOML."""

import math
import re
from collections.abc import Callable, Collection

from hub.parsing.units import parse_duration
from hub.wire.base import MAX_NUMBER, InvalidInputError

_TRUE, _FALSE = ("true", "yes", "on", "1"), ("false", "no", "off", "0")


def text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InvalidInputError("expected text that is not empty")
    return value.strip()


def duration(value: object) -> int:
    return parse_duration(str(value))


def positive_duration(value: object) -> int:
    ms = duration(value)
    if ms == 0:
        raise InvalidInputError("expected a duration above zero")
    return ms


def whole(least: int, most: int = MAX_NUMBER) -> Callable[[object], int]:
    def read(value: object) -> int:
        digits = str(value).strip()
        if not re.fullmatch("[0-9]{1,15}", digits) or not least <= int(digits) <= most:
            extent = f"of {least} or more" if most == MAX_NUMBER else f"from {least} to {most}"
            raise InvalidInputError(f"expected a whole number {extent}, got {value!r}")
        return int(digits)

    return read


def number(value: object) -> float:
    try:
        amount = float(str(value))
    except ValueError:
        amount = math.nan
    if not 0 <= amount <= 1e9:
        raise InvalidInputError(f"expected a number from 0 to a billion, got {value!r}")
    return amount


def switch(value: object) -> bool:
    word = str(value).strip().lower()
    if word not in _TRUE + _FALSE:
        raise InvalidInputError(f"expected true or false, got {value!r}")
    return word in _TRUE


def one_of(words: Collection[str]) -> Callable[[object], str]:
    def read(value: object) -> str:
        if not isinstance(value, str) or value not in words:
            raise InvalidInputError(f"expected one of {', '.join(words)}; got {value!r}")
        return value

    return read
