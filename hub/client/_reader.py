"""Reads live state and follows alerts, for services that act on what agents do."""

import asyncio
import functools
import ssl
import time
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from typing import Any

import httpx2
import msgspec
import websockets.asyncio.client
from websockets.exceptions import InvalidStatus, WebSocketException

from hub.client._address import Addresses, HubError, log, socket_log
from hub.client._socket import PING_AFTER, Socket, reason_in
from hub.wire import alerts
from hub.wire.live import LiveRun

_TIMEOUT = 5.0
# Statuses that say "not now". Any other refusal would only be repeated.
_PASSING = (408, 429)


class Alert(alerts.Alert, kw_only=True, frozen=True):
    """One change of an alert: it has fired, or it has been resolved."""

    # Plain text, so that a newer hub's kinds do not break an older reader.
    kind: str  # type: ignore[assignment]


class _Live(msgspec.Struct):
    runs: list[LiveRun]


class Reader:
    """Reads from a hub. Unlike `Client`, it raises `HubError` when it cannot.

    `url` (default `HUB_URL`) is one address, or several to fail over between. `token` defaults to
    `HUB_TOKEN`.
    """

    def __init__(self, url: str | Sequence[str] | None = None, *, token: str | None = None) -> None:
        self._addresses = Addresses(url, token)

    def live(
        self,
        *,
        source: str | None = None,
        agent: str | None = None,
        session_id: str | None = None,
        run_id: str | None = None,
    ) -> list[LiveRun]:
        """The runs that are running, waiting or idle now."""
        query = _query(source=source, agent=agent, sessionId=session_id, runId=run_id)
        addresses = self._addresses
        problems = []
        with httpx2.Client(verify=_tls(), trust_env=False, timeout=_TIMEOUT) as http:
            first = addresses.urls.index(addresses.current)
            for url in addresses.urls[first:] + addresses.urls[:first]:
                try:
                    response = http.get(f"{url}/api/live", params=query, headers=addresses.headers)
                    if response.status_code == 200:
                        return msgspec.json.decode(response.content, type=_Live).runs
                    _raise_if_final(url, response.status_code, response.content)
                    problems.append(f"{url} answered {response.status_code}")
                except (httpx2.HTTPError, msgspec.DecodeError) as error:
                    problems.append(f"{url}: {error}")
                addresses.failed()
        raise HubError(f"cannot read live state ({'; '.join(problems)})")

    async def live_async(
        self,
        *,
        source: str | None = None,
        agent: str | None = None,
        session_id: str | None = None,
        run_id: str | None = None,
    ) -> list[LiveRun]:
        """As `live`, without blocking the event loop."""
        return await asyncio.to_thread(
            self.live, source=source, agent=agent, session_id=session_id, run_id=run_id
        )

    def alerts(
        self,
        *,
        kind: str | Sequence[str] | None = None,
        agent: str | None = None,
        severity: str | Sequence[str] | None = None,
        after: str | None = None,
        on_gap: Callable[[], object] | None = None,
        timeout: float | None = None,
    ) -> "AlertStream":
        """What is firing, or with `after` what has changed since that cursor; then each change.

        `on_gap` is called when the hub no longer has the changes that were missed. What is firing
        follows. `TimeoutError` is raised after `timeout` seconds without an alert.
        """
        query = _query(kind=kind, agent=agent, severity=severity)
        return AlertStream(self._addresses.copy(), query, after, on_gap, timeout)


class AlertStream:
    """Use it in `for` or `async for`. It reconnects by itself and goes on from `cursor`."""

    def __init__(
        self,
        addresses: Addresses,
        query: dict[str, str],
        cursor: str | None,
        on_gap: Callable[[], object] | None,
        timeout: float | None,
    ) -> None:
        # Store it once an alert is dealt with, and pass it as `after` in the next process.
        self.cursor = cursor
        self._addresses = addresses
        self._query = query
        self._on_gap = on_gap
        self._timeout = timeout
        self._waiting_since = 0.0

    def __iter__(self) -> Generator[Alert, None, None]:
        self._waiting_since = time.monotonic()
        messages = self._messages()
        try:
            for message in messages:
                if alert := self._read(message):
                    yield alert
                    self._waiting_since = time.monotonic()
        finally:
            messages.close()

    async def __aiter__(self) -> AsyncGenerator[Alert, None]:
        self._waiting_since = time.monotonic()
        messages = self._messages_async()
        try:
            async for message in messages:
                if alert := self._read(message):
                    yield alert
                    self._waiting_since = time.monotonic()
        finally:
            await messages.aclose()

    def _messages(self) -> Generator[str | bytes, None, None]:
        while True:
            socket = Socket(self._url(), min(_TIMEOUT, self._timeout or _TIMEOUT))
            try:
                socket.open(self._addresses.headers)
                while (left := self._time_left()) != 0:
                    yield from socket.receive(min(PING_AFTER, left or PING_AFTER))
                raise TimeoutError
            except (OSError, EOFError, WebSocketException) as error:
                delay = self._retry_after(error)
            finally:
                socket.release()
            time.sleep(delay)

    async def _messages_async(self) -> AsyncGenerator[str | bytes, None]:
        while True:
            try:
                async with websockets.asyncio.client.connect(**self._connection()) as socket:
                    while True:
                        async with asyncio.timeout(self._time_left()):
                            message = await socket.recv()
                        yield message
            except (OSError, EOFError, WebSocketException) as error:
                await asyncio.sleep(self._retry_after(error))

    def _url(self) -> str:
        return self._addresses.socket_url("/ws/alerts", self._query | _query(after=self.cursor))

    def _connection(self) -> dict[str, Any]:
        return {
            "uri": self._url(),
            "additional_headers": self._addresses.headers,
            "proxy": None,
            "logger": socket_log,
            "max_size": None,
            "open_timeout": min(_TIMEOUT, self._timeout or _TIMEOUT),
            "ping_interval": _TIMEOUT / 2,
            "ping_timeout": _TIMEOUT,
            "close_timeout": 1,
        }

    def _time_left(self) -> float | None:
        if self._timeout is None:
            return None
        return max(0.0, self._waiting_since + self._timeout - time.monotonic())

    def _retry_after(self, error: Exception) -> float:
        url = self._addresses.current
        if isinstance(error, InvalidStatus):
            _raise_if_final(url, error.response.status_code, bytes(error.response.body))
        left = self._time_left()
        if left == 0:
            raise TimeoutError(f"no alert came from {url} in {self._timeout} seconds") from error
        if not self._addresses.failures:
            log.warning("Livehub: no alerts from %s (%s); trying again", url, error)
        delay = self._addresses.failed()
        return delay if left is None else min(delay, left)

    def _read(self, message: str | bytes) -> Alert | None:
        self._addresses.succeeded()
        frame = msgspec.json.decode(message)
        kind = frame.get("type")
        alert = msgspec.convert(frame["alert"], Alert) if kind == "alert" else None
        if kind in ("alert", "heartbeat"):
            self.cursor = frame["cursor"]
        elif kind == "gap":
            log.warning("Livehub: some alert changes were missed; what is firing follows")
            if self._on_gap is not None:
                self._on_gap()
        return alert


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()


def _query(**values: str | Sequence[str] | None) -> dict[str, str]:
    return {
        name: value if isinstance(value, str) else ",".join(value)
        for name, value in values.items()
        if value is not None
    }


def _raise_if_final(url: str, status: int, body: bytes) -> None:
    if 400 <= status < 500 and status not in _PASSING:
        reason = reason_in(body) or "check the address and HUB_TOKEN"
        raise HubError(f"{url} answered {status}: {reason}")
