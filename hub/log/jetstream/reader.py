"""Gives every entry of a stream exactly once, in order, or raises `ExpiredError`.

The stream republishes each message once it is stored, which is enough for a hub that is up to
date. A hub that is behind, or missed some, asks for them by number. There is no JetStream consumer,
and so nothing to create or repair when a server dies.
"""

import asyncio
import contextlib
import struct
from collections.abc import AsyncIterator

from nats.aio.msg import Msg
from nats.js.errors import NotFoundError

from hub.log.jetstream.connection import Connection
from hub.wire.base import UnavailableError

# An entry is one or more messages, among those of other hubs. Each starts with whether more
# follow, and the position of the one before, or 0. The entry's position is that of its last.
PART = struct.Struct("!?Q")
_MAX_BUFFER_BYTES = 16 * 1024 * 1024
_MAX_UNFINISHED_BYTES = 64 * 1024 * 1024
_MAX_PREFETCH = 64
_QUIET_SECONDS = 2
_RETRY_SECONDS = 0.05


class ExpiredError(Exception):
    """The stream has dropped something that is needed to get past `position`."""

    def __init__(self, position: int) -> None:
        self.position = position


class EntryReader:
    def __init__(self, connection: Connection, stream: str, subject: str) -> None:
        # The highest position known to be stored, and the highest that has been dealt with.
        self.head = self.position = 0
        self._connection, self._stream, self._subject = connection, stream, subject
        self._buffer: dict[int, bytes] = {}
        self._buffer_bytes = 0
        self._unfinished: dict[int, bytes] = {}
        self._grew = asyncio.Event()
        self._advanced = asyncio.Event()

    async def on_stored(self, message: Msg) -> None:
        position = (message.headers or {}).get("Nats-Sequence", "")
        if position.isdecimal():
            self.offer(int(position), message.data)

    def offer(self, position: int, message: bytes) -> None:
        if self._buffer_bytes < _MAX_BUFFER_BYTES:
            self._keep(position, message)
        self.note_head(position)

    def note_head(self, position: int) -> None:
        self.head = max(self.head, position)
        self._grew.set()

    def _keep(self, position: int, message: bytes) -> None:
        if position > self.position and position not in self._buffer:
            self._buffer[position] = message
            self._buffer_bytes += len(message)

    async def reach(self, position: int) -> None:
        """Wait until every entry up to a position has been dealt with."""
        if position > self.head:
            self.note_head(position)
        while self.position < position:
            self._advanced.clear()
            await self._advanced.wait()

    async def entries(self, after: int) -> AsyncIterator[tuple[int, bytes]]:
        self.position = after
        self._buffer, self._buffer_bytes = {}, 0
        while True:
            position = self.position + 1
            while position not in self._buffer:
                await self._look_for(position)
            message = self._buffer[position]
            if PART.unpack_from(message)[0]:
                self._keep_part(position, message)
            else:
                yield position, await self._assemble(position, message)
            self._buffer_bytes -= len(self._buffer.pop(position))
            self.position = position
            self._advanced.set()

    def _keep_part(self, position: int, message: bytes) -> None:
        # A hub that dies half-way through an entry leaves parts that nothing will claim.
        if sum(map(len, self._unfinished.values())) > _MAX_UNFINISHED_BYTES:
            self._unfinished.clear()
        self._unfinished[position] = message

    async def _assemble(self, position: int, message: bytes) -> bytes:
        parts = [message[PART.size :]]
        while previous := PART.unpack_from(message)[1]:
            message = self._unfinished.pop(previous, b"")
            while not message:
                message = await self._fetch(previous, needed_for=position)
            parts.append(message[PART.size :])
        return b"".join(reversed(parts))

    async def _look_for(self, position: int) -> None:
        if self.head < position:
            self._grew.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_QUIET_SECONDS):
                    await self._grew.wait()
                    return
        message = await self._fetch(position, needed_for=position)
        if not message:
            return
        self._keep(position, message)
        self.note_head(position)
        following = range(position + 1, min(self.head, position + _MAX_PREFETCH) + 1)
        async with asyncio.TaskGroup() as group:
            for missing in following:
                if missing not in self._buffer:
                    group.create_task(self._prefetch(missing))

    async def _prefetch(self, position: int) -> None:
        with contextlib.suppress(ExpiredError):
            message = await self._fetch(position, needed_for=position)
            if message:
                self._keep(position, message)

    async def _fetch(self, position: int, *, needed_for: int) -> bytes:
        """Empty, after a pause, if it cannot be had just now: the replica that answers may lag."""
        with contextlib.suppress(UnavailableError):
            async with self._connection.jetstream() as js:
                with contextlib.suppress(NotFoundError):
                    found = await js.get_msg(
                        self._stream, position, self._subject, direct=True, next=True
                    )
                    if found.seq != position:
                        raise ExpiredError(needed_for)
                    return found.data or b""
        await asyncio.sleep(_RETRY_SECONDS)
        return b""
