"""A websocket client that costs almost nothing, so that the load does not crowd out the hub."""

import asyncio
import socket
import struct
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import msgspec

_TEXT, _CLOSE, _PING, _PONG = 0x1, 0x8, 0x9, 0xA


def frame(payload: bytes, opcode: int = _TEXT) -> bytes:
    """A client frame. Its mask is zero, which leaves the payload as it is."""
    size = len(payload)
    if size < 126:
        head = struct.pack("!BB", 0x80 | opcode, 0x80 | size)
    elif size < 65_536:
        head = struct.pack("!BBH", 0x80 | opcode, 0xFE, size)
    else:
        head = struct.pack("!BBQ", 0x80 | opcode, 0xFF, size)
    return head + bytes(4) + payload


class Socket(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, on_message: Callable[[bytes], None]) -> None:
        self.on_message = on_message
        self.opened = asyncio.Event()
        self._buffer = bytearray()

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        buffer += data
        if not self.opened.is_set():
            if (end := buffer.find(b"\r\n\r\n")) < 0:
                return
            del buffer[: end + 4]
            self.opened.set()
        while len(buffer) >= 2:
            size, start = buffer[1], {126: 4, 127: 10}.get(buffer[1], 2)
            if start > 2:
                size = int.from_bytes(buffer[2:start])
            if len(buffer) < start + size:
                return
            opcode, payload = buffer[0] & 0xF, bytes(buffer[start : start + size])
            del buffer[: start + size]
            if opcode == _TEXT:
                self.on_message(payload)
            elif opcode == _PING:
                self.transport.write(frame(payload, _PONG))

    def close(self) -> None:
        self.transport.write(frame(struct.pack("!H", 1000), _CLOSE))
        self.transport.close()


async def connect(url: str, on_message: Callable[[bytes], None], *, stall: bool = False) -> Socket:
    parts = urlsplit(url)
    raw = socket.socket()
    if stall:
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    raw.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    raw.connect((parts.hostname, parts.port))
    loop = asyncio.get_running_loop()
    transport, client = await loop.create_connection(lambda: Socket(on_message), sock=raw)
    client.transport = transport
    transport.write(
        f"GET {parts.path}?{parts.query} HTTP/1.1\r\nHost: {parts.netloc}\r\n"
        "Upgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
        "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n".encode()
    )
    await asyncio.wait_for(client.opened.wait(), 30)
    if stall:
        transport.pause_reading()
    return client


class Producer:
    """Sends numbered batches, and counts those acknowledged."""

    socket: Socket

    def __init__(self) -> None:
        self.sent = self.acked = 0
        self.on_command: Callable[[dict[str, Any]], object] = len
        self._progress = asyncio.Event()

    @classmethod
    async def open(cls, url: str, source: str) -> "Producer":
        producer = cls()
        producer.socket = await connect(f"{url}/ws/ingest?source={source}", producer._hear)
        return producer

    def _hear(self, message: bytes) -> None:
        reply = msgspec.json.decode(message)
        if reply["type"] == "rejected":
            raise RuntimeError(reply["reason"])
        if reply["type"] == "command":
            self.on_command(reply)
        if reply["type"] == "ack":
            self.acked = reply["seq"]
            self._progress.set()

    def send(self, *batches: bytes) -> None:
        """Each batch is its events' JSON, joined by commas."""
        numbered = enumerate(batches, self.sent + 1)
        self.sent += len(batches)
        self.socket.transport.write(
            b"".join(frame(b'{"epoch":"b","seq":%d,"events":[%b]}' % batch) for batch in numbered)
        )

    async def settle(self, in_flight: int = 0) -> None:
        """Wait until no more than this many batches are unacknowledged."""
        while self.sent - self.acked > in_flight:
            self._progress.clear()
            await asyncio.wait_for(self._progress.wait(), 60)
