"""One connection to NATS at a time, and failures in words that an operator can act on."""

import asyncio
import contextlib
import os
import random
import ssl
from collections import deque
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from nats import errors
from nats.aio.client import Client
from nats.js import JetStreamContext
from nats.js.errors import APIError, NoStreamResponseError, ServiceUnavailableError

from hub.versions import check_library
from hub.wire.base import UnavailableError

REQUEST_SECONDS = 2


@dataclass(frozen=True, repr=False)
class Broker:
    """How to reach NATS. An address may hold `user:password@` or `token@`."""

    urls: tuple[str, ...]
    credentials: Path | None = None
    tls: ssl.SSLContext | None = None


class _Client(Client):
    """This uses the library's private parts, so `hub.versions` bounds its version."""

    @property
    def is_lone_server(self) -> bool:
        return bool(self._server_info.get("jetstream")) and not self._server_info.get("cluster")

    async def _close(self, status: int, do_cbs: bool = True) -> None:
        # Nobody waits for what is unsent, and writing it to a dead socket would abort the close.
        self._pending, self._pending_data_size = [], 0
        await super()._close(status, do_cbs)


class Connection:
    """The library's own reconnection is off: it would send buffered requests long after their
    callers gave up, and it stays with a server that answers pings but has lost its peers.
    """

    def __init__(self, broker: Broker, name: str) -> None:
        check_library("nats-py")
        self._broker, self._name = broker, name
        self._urls = deque(random.sample(broker.urls, len(broker.urls)))
        self._client: _Client | None = None
        self._last_error: Exception | None = None
        self._problem = "there is no connection yet"

    @property
    def is_open(self) -> bool:
        return self._client is not None and self._client.is_connected

    @property
    def client(self) -> _Client:
        if self._client is None or not self._client.is_connected:
            raise UnavailableError(f"cannot reach NATS: {self._problem}")
        return self._client

    @property
    def part_bytes(self) -> int:
        """What fits in a message, with room for the headers that the server adds."""
        return min(256 * 1024, self.client.max_payload // 2)

    async def open(self) -> None:
        """Leave the present server, and try each in turn."""
        await self.close()
        for _ in range(len(self._urls)):
            self._urls.rotate()
            try:
                await self._connect(self._urls[0])
                self._problem = "the connection was lost"
                return
            # The library passes on whatever a bad credentials file or a strange server causes.
            except Exception as error:
                self._problem = _explain(self._last_error or error)
                await self.close()
        raise UnavailableError(f"cannot reach NATS: {self._problem}")

    async def _connect(self, url: str) -> None:
        parts = urlsplit(url)
        user, password = (text and unquote(text) for text in (parts.username, parts.password))
        self._client, self._last_error = _Client(), None
        async with _cancellable(), asyncio.timeout(3 * REQUEST_SECONDS):
            await self._client.connect(
                f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}",
                name=self._name,
                user=user if password else None,
                password=password,
                token=None if password else user,
                user_credentials=self._broker.credentials,
                tls=self._broker.tls,
                error_cb=self._on_error,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                connect_timeout=REQUEST_SECONDS,
                ping_interval=1,
                max_outstanding_pings=3,
            )

    async def _on_error(self, error: Exception) -> None:
        self._last_error = error

    @contextlib.asynccontextmanager
    async def jetstream(self) -> AsyncIterator[JetStreamContext]:
        async with self.core() as client:
            yield client.jetstream(timeout=REQUEST_SECONDS)

    @contextlib.asynccontextmanager
    async def core(self) -> AsyncIterator[Client]:
        """Inside, every failure of NATS becomes `UnavailableError`."""
        try:
            async with _cancellable():
                yield self.client
        # uvloop raises RuntimeError for a write to a socket that has closed.
        except (errors.Error, OSError, RuntimeError) as error:
            if not self.is_open:
                raise UnavailableError(f"cannot reach NATS: {self._problem}") from None
            # A forbidden request gets no answer; the reason comes separately.
            denial, self._last_error = self._last_error, None
            cause = denial if denial and "permissions violation" in str(denial) else error
            raise UnavailableError(f"cannot use NATS: {_explain(cause)}") from None

    async def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            # It waits to flush, which a frozen server never allows.
            with contextlib.suppress(errors.Error, OSError, RuntimeError):
                async with _cancellable(), asyncio.timeout(0.5):
                    await client.close()


@contextlib.asynccontextmanager
async def _cancellable() -> AsyncIterator[None]:
    """The library swallows a cancellation that comes while it flushes."""
    task = asyncio.current_task()
    assert task is not None
    before = task.cancelling()
    try:
        yield
    finally:
        if task.cancelling() > before:
            raise asyncio.CancelledError


def _explain(error: BaseException) -> str:
    """These words reach /healthz, which anyone may read, so they hold no credential."""
    match error:
        case APIError(description=str(description)):
            return description
        case NoStreamResponseError():
            return "the stream has no leader"
        case ServiceUnavailableError() | errors.NoRespondersError():
            return "JetStream is not enabled, or has no leader"
        case TimeoutError():
            return "it did not answer in time"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message}); see --nats-ca"
        case ssl.SSLError():
            return f"TLS failed ({error.reason}); see --nats-cert"
        case OSError(errno=int(number)) if number > 0:
            return os.strerror(number).lower()
        case OSError():
            return (error.strerror or "the connection failed").lower()
        case errors.Error():
            return str(error).removeprefix("nats: ").replace("'", "").lower()
    return f"the connection failed ({type(error).__name__})"
