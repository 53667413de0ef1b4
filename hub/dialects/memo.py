"""A dialect's state as the text that the hub keeps for it between requests."""

from typing import TypeVar

import msgspec

from hub.wire.decode import repair

T = TypeVar("T")


def write_memo(state: object) -> str:
    try:
        return msgspec.json.encode(state).decode()
    except UnicodeEncodeError:
        return msgspec.json.encode(repair(msgspec.to_builtins(state))).decode()


def read_memo(text: str | None, kind: type[T]) -> T | None:
    """None if nothing was kept, or if masking or an upgrade changed its shape."""
    try:
        return None if text is None else msgspec.json.decode(text, type=kind)
    except msgspec.DecodeError:
        return None
