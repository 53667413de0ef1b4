"""Durations and sizes, as people write and read them."""

import re

from hub.wire.base import MAX_NUMBER, InvalidInputError

_MS = {"ms": 1, "s": 1000, "m": 60_000, "h": 3_600_000, "d": 86_400_000}
_BYTES = {
    "b": 1,
    **{f"{prefix}b": 1000 ** (power + 1) for power, prefix in enumerate("kmgt")},
    **{f"{prefix}ib": 1024 ** (power + 1) for power, prefix in enumerate("kmgt")},
}
_AMOUNT = re.compile(r"\s*([0-9]{1,15}(?:\.[0-9]{1,9})?)\s*([a-z]*)\s*")


def _scaled(text: str, units: dict[str, int]) -> int | None:
    match = _AMOUNT.fullmatch(text.lower())
    if match is None or match[2] not in units:
        return None
    amount = round(float(match[1]) * units[match[2]])
    return amount if amount <= MAX_NUMBER else None


def parse_duration(text: str) -> int:
    """Milliseconds in `500ms`, `2s`, `5m`, `1.5h` or `7d`."""
    ms = 0 if text.strip() == "0" else _scaled(text, _MS)
    if ms is None:
        raise InvalidInputError(f"expected a duration such as 500ms, 2s, 5m or 7d, got {text!r}")
    return ms


def write_duration(ms: int) -> str:
    """The shortest exact text that `parse_duration` reads back."""
    unit = next(unit for unit in reversed(_MS) if ms % _MS[unit] == 0)
    return f"{ms // _MS[unit]}{unit}"


def parse_size(text: str) -> int:
    """Bytes in `4096`, `256KiB` or `5GB`."""
    size = _scaled(text, {"": 1, **_BYTES})
    if size is None:
        raise InvalidInputError(f"expected a size such as 256KiB, 16MiB or 5GB, got {text!r}")
    return size


def say_duration(ms: float) -> str:
    for unit, size, limit in (("ms", 1, 1000), ("s", 1000, 120), ("min", 60_000, 120)):
        if ms / size < limit:
            return f"{round(ms / size, 1 if ms / size < 10 else 0):g} {unit}"
    hours = ms / 3_600_000
    return f"{round(hours, 1):g} h" if hours < 48 else f"{round(hours / 24, 1):g} d"


def say_dollars(amount: float, unlike: float | None = None) -> str:
    """In cents, or with as many more digits as tell it from zero and from another amount."""
    digits = 2 if amount >= 1 or amount == round(amount, 2) else 3
    while digits < 12 and round(amount, digits) in (0, round(unlike or 0, digits)) and amount:
        digits += 1
    return f"${amount:,.{digits}f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def clip(text: str, chars: int) -> str:
    return text if len(text) <= chars else text[: chars - 1] + "…"


def clip_middle(text: str, chars: int) -> str:
    """For an error, whose cause may be in its first line or, as in a traceback, in its last."""
    half = (chars - 3) // 2
    return text if len(text) <= chars else f"{text[:half]} … {text[-half:]}"
