"""Two-way channels between hubs, over the NATS connection that each already has.

A channel gives its messages in order, and with none missing, or it breaks. NATS may drop a message
in silence, so each is numbered, and an idle channel says every second how far it has got. A sender
waits while its reader is a megabyte behind.
"""

import asyncio
import contextlib
import secrets
import struct
from collections import deque
from collections.abc import Callable
from enum import IntEnum

from nats.aio.msg import Msg

from hub.log.jetstream.connection import Connection
from hub.wire.base import UnavailableError

# The channel, the kind, how many parts the sender has sent before, and how many bytes it has read.
_HEADER = struct.Struct("!8sBQQ")
_WINDOW_BYTES = 1024 * 1024
_OPEN_SECONDS = 1
_SILENT_SECONDS = 6
_BROKEN = "the node that holds this project has stopped answering"


class _Kind(IntEnum):
    OPEN = 0
    PART = 1
    LAST_PART = 2
    PROGRESS = 3
    END = 4


class Channel:
    def __init__(self, connection: Connection, id: bytes, subject: str) -> None:
        self.id, self._connection, self._subject = id, connection, subject
        self.is_open = True
        self._is_broken = self._is_mid_message = False
        self._parts: deque[tuple[_Kind, bytes]] = deque()
        self._message = bytearray()
        self._parts_sent = self._parts_received = 0
        self._bytes_sent = self._bytes_peer_read = self._bytes_read = self._bytes_reported = 0
        self._silent_seconds = 0
        self._sending = asyncio.Lock()
        self._arrived, self._has_room = asyncio.Event(), asyncio.Event()

    async def send(self, message: bytes) -> None:
        """Raises `UnavailableError` once the channel has ended or broken."""
        async with self._sending:
            if self._is_mid_message:
                # Its sender was cancelled, and this message must not be taken for the rest.
                await self.close(broken=True)
            size = self._connection.part_bytes
            for start in range(0, len(message), size):
                while self.is_open and self._bytes_sent - self._bytes_peer_read > _WINDOW_BYTES:
                    self._has_room.clear()
                    await self._has_room.wait()
                if not self.is_open:
                    raise UnavailableError(_BROKEN)
                part = message[start : start + size]
                self._bytes_sent += len(part)
                self._is_mid_message = start + size < len(message)
                await self._publish(_Kind.PART if self._is_mid_message else _Kind.LAST_PART, part)

    async def receive(self) -> bytes | None:
        """The next message, or None if the peer has closed. Raises if the channel has broken."""
        while True:
            while not self._parts:
                if self._is_broken:
                    raise UnavailableError(_BROKEN)
                if not self.is_open:
                    return None
                self._arrived.clear()
                await self._arrived.wait()
            # First, so that a reader that is cancelled here loses nothing.
            if self._bytes_read - self._bytes_reported > _WINDOW_BYTES // 4:
                await self._report()
            kind, part = self._parts.popleft()
            self._bytes_read += len(part)
            self._message += part
            if kind is _Kind.LAST_PART:
                message, self._message = bytes(self._message), bytearray()
                return message

    async def close(self, *, broken: bool = False) -> None:
        """With `broken`, whoever still reads this end gets an error."""
        if self.is_open:
            self._end(broken=broken)
            with contextlib.suppress(UnavailableError):
                await self._publish(_Kind.END)

    def deliver(self, kind: _Kind, parts_before: int, bytes_read: int, part: bytes) -> None:
        if not self.is_open:
            return
        if parts_before != self._parts_received or kind is _Kind.END:
            self._end(broken=parts_before != self._parts_received)
            return
        self._silent_seconds, self._bytes_peer_read = 0, bytes_read
        self._has_room.set()
        if kind is not _Kind.PROGRESS:
            self._parts_received += 1
            self._parts.append((kind, part))
            self._arrived.set()

    async def keep_alive(self) -> None:
        """Call this each second. It counts calls, so a pause here is not the peer's silence."""
        self._silent_seconds += 1
        if self._silent_seconds > _SILENT_SECONDS:
            self._end(broken=True)
        else:
            await self._report()

    async def _report(self) -> None:
        with contextlib.suppress(UnavailableError):
            await self._publish(_Kind.PROGRESS)

    async def _publish(self, kind: _Kind, part: bytes = b"") -> None:
        header = _HEADER.pack(self.id, kind, self._parts_sent, self._bytes_read)
        self._bytes_reported = self._bytes_read
        if part:
            self._parts_sent += 1
        try:
            async with self._connection.core() as client:
                await client.publish(self._subject, header + part)
        except UnavailableError:
            self._end(broken=True)
            raise

    def _end(self, *, broken: bool) -> None:
        if self.is_open:
            self.is_open, self._is_broken = False, broken
            self._arrived.set()
            self._has_room.set()


class Channels:
    """One hub's ends of its channels."""

    def __init__(
        self,
        connection: Connection,
        stream: str,
        node: str,
        accept: Callable[[str, Channel], bool],
    ) -> None:
        """`accept` is given the topic of a channel that another hub opens, and may refuse it."""
        self._connection, self._stream, self._node, self._accept = connection, stream, node, accept
        self._open: dict[bytes, Channel] = {}

    def _subject(self, node: str) -> str:
        return f"{self._stream}.node.{node}"

    async def listen(self) -> None:
        """Call this on each new connection."""
        async with self._connection.core() as client:
            await client.subscribe(self._subject(self._node), cb=self._on_message)

    async def open(self, node: str, topic: str) -> Channel | None:
        """None if that hub refuses. Nothing has been asked of it yet, so another may be tried."""
        channel = Channel(self._connection, secrets.token_bytes(8), self._subject(node))
        opening = _HEADER.pack(channel.id, _Kind.OPEN, 0, 0) + f"{self._node} {topic}".encode()
        async with self._connection.core() as client:
            answer = await client.request(self._subject(node), opening, _OPEN_SECONDS)
        if not answer.data:
            return None
        self._open[channel.id] = channel
        return channel

    async def _on_message(self, message: Msg) -> None:
        id, kind, parts_before, bytes_read = _HEADER.unpack_from(message.data)
        rest = message.data[_HEADER.size :]
        if kind == _Kind.OPEN:
            peer, topic = rest.decode().split(" ")
            channel = Channel(self._connection, id, self._subject(peer))
            if self._accept(topic, channel):
                self._open[id] = channel
            await message.respond(b"yes" if id in self._open else b"")
        elif id in self._open:
            self._open[id].deliver(_Kind(kind), parts_before, bytes_read, rest)

    async def close(self) -> None:
        """Break those that are still open, and tell their peers."""
        for channel in list(self._open.values()):
            await channel.close(broken=True)

    async def keep_alive(self) -> None:
        while True:
            await asyncio.sleep(1)
            self._open = {id: channel for id, channel in self._open.items() if channel.is_open}
            for channel in list(self._open.values()):
                await channel.keep_alive()
