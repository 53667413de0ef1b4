"""What every part of the state is built from."""

from itertools import islice
from typing import Any

import msgspec

from hub.wire.base import Number


class Data(msgspec.Struct, omit_defaults=True, gc=False):
    """State has no cycles, so the garbage collector need not walk it."""


class Moment(Data, array_like=True):
    at: int  # by the hub's clock
    offset: Number  # from the run's start, by the producer's clock where it gave one
    wall: Number | None = None


def join_key(first: str, second: str) -> str:
    """One key for two texts, whatever characters they hold."""
    return f"{len(first)}:{first}{second}"


def keepable(encoded: bytes) -> msgspec.Raw:
    """A copy of exact size, for keeping. msgspec's encoder allocates up to 50% more."""
    return msgspec.Raw(bytes(memoryview(encoded)))


def trim(table: dict[Any, Any], limit: int) -> None:
    """Drop the oldest entries, a tenth at a time: a dict is slow to lose its first one by one."""
    if len(table) > limit:
        for key in list(islice(table, len(table) - limit + limit // 10)):
            del table[key]
