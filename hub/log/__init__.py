"""The ordered, durable log that every change passes through before it is applied."""

from collections.abc import AsyncIterator
from typing import Protocol

from hub.wire.base import UnavailableError

__all__ = ["LeftBehindError", "Log", "UnavailableError"]


class LeftBehindError(UnavailableError):
    """This hub must take up a snapshot first, as it does in an ordinary move."""


class Log(Protocol):
    # Names this sequence of entries, so that a cursor from another is never mistaken for one here.
    id: str
    # Names this hub among those that share the log.
    node: str

    async def append(self, data: bytes) -> None:
        """Return once the entry is durable. After `UnavailableError` it may be, or not."""

    def follow(self, after: int) -> AsyncIterator[tuple[int, bytes]]:
        """Every entry past a position, in order and for ever, each with its own position."""

    async def release(self, position: int) -> None:
        """This hub has a checkpoint at the position, and needs no entry up to it again."""

    async def erase_released(self) -> None:
        """Leave no trace of the released entries in this hub's folder, or soon on NATS."""

    async def close(self) -> None: ...
