"""A dialect's state as the text that the hub keeps for it between requests."""

import json
from typing import TypeVar

import msgspec

T = TypeVar("T")


def write_memo(state: object) -> str:
    # Unlike msgspec, json can write half a character.
    return json.dumps(msgspec.to_builtins(state), separators=(",", ":"))


def read_memo(text: str | None, kind: type[T]) -> T | None:
    """None if nothing was kept, or if masking or an upgrade changed its shape."""
    try:
        return None if text is None else msgspec.convert(json.loads(text), kind)
    except ValueError:
        return None
