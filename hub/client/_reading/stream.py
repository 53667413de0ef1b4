"""Follows one of the hub's WebSocket feeds through outages, for `Reader` and for `livehub top`.

It reconnects until the hub refuses for good or the deadline passes. `query` is called at each
connection, so its owner can give a cursor and miss nothing.
"""

import asyncio
import time
from collections.abc import AsyncGenerator, Callable, Generator
from dataclasses import dataclass

import msgspec
from websockets.asyncio.client import connect

from hub.client._encoding.events import Json
from hub.client._transport.address import Failover, Query
from hub.client._transport.http import proxy_of
from hub.client._transport.socket import (
    CONNECTION_ERRORS,
    PING_AFTER,
    Socket,
    final_refusal,
    socket_log,
)

TIMEOUT = 5.0


@dataclass
class FrameStream:
    failover: Failover
    path: str
    query: Callable[[], Query]
    # Called once for each outage, with the address and the cause.
    on_outage: Callable[[str, Exception], None]
    # The `time.monotonic()` at which to raise `TimeoutError`. Its owner may move it.
    deadline: float = float("inf")

    def frames(self) -> Generator[Json, None, None]:
        while True:
            socket = Socket(self.failover.current, self.path, self.query(), self._wait(TIMEOUT))
            try:
                socket.open()
                while wait := self._wait(PING_AFTER):
                    yield from map(self._decode, socket.receive(wait))
                raise TimeoutError
            except CONNECTION_ERRORS as error:
                delay = self._retry_after(error)
            finally:
                socket.release()
            time.sleep(delay)

    async def frames_async(self) -> AsyncGenerator[Json, None]:
        while True:
            address = self.failover.current
            try:
                async with connect(
                    address.socket_url(self.path, self.query()),
                    additional_headers=address.headers,
                    proxy=proxy_of(address),
                    logger=socket_log,
                    max_size=None,
                    open_timeout=self._wait(TIMEOUT),
                    ping_interval=TIMEOUT / 2,
                    ping_timeout=TIMEOUT,
                    close_timeout=0.2,
                ) as socket:
                    while True:
                        async with asyncio.timeout(self._wait(86_400)):
                            message = await socket.recv()
                        yield self._decode(message)
            except CONNECTION_ERRORS as error:
                await asyncio.sleep(self._retry_after(error))

    def _decode(self, message: str | bytes) -> Json:
        self.failover.succeeded()
        return msgspec.json.decode(message, type=Json)

    def _wait(self, seconds: float) -> float:
        """That long, or less if the deadline comes first."""
        return max(0.0, min(seconds, self.deadline - time.monotonic()))

    def _retry_after(self, error: Exception) -> float:
        refusal = final_refusal(error, self.failover.current)
        if refusal is not None:
            raise refusal from None
        if time.monotonic() >= self.deadline:
            raise TimeoutError(f"no alert came from {self.failover.current.url} in time") from error
        if not self.failover.failures:
            self.on_outage(self.failover.current.url, error)
        return self._wait(self.failover.failed())
