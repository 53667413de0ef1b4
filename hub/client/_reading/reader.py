"""Reads live state and follows alerts, for services that act on what agents do."""

import asyncio
import copy
import math
import time
from collections.abc import AsyncGenerator, Callable, Generator, Sequence
from contextlib import aclosing, closing
from typing import TypeVar

import msgspec

from hub.client._encoding.events import Json
from hub.client._reading.stream import TIMEOUT, FrameStream
from hub.client._transport.address import Failover, HubError, Query, RefusedError, log
from hub.client._transport.http import HTTP_ERRORS, request
from hub.wire.alerts import Alert
from hub.wire.blocks import Block, BlockList
from hub.wire.errors import ErrorGroup, ErrorStats
from hub.wire.live import LiveRun

T = TypeVar("T")


class _Live(msgspec.Struct):
    runs: list[LiveRun]


class Reader:
    """Reads from a hub. Unlike `Client`, it raises `HubError` when it cannot.

    `url` (default `HUB_URL`) is one address, or several to fail over between. `token` defaults to
    `HUB_TOKEN`.
    """

    def __init__(self, url: str | Sequence[str] | None = None, *, token: str | None = None) -> None:
        self._failover = Failover(url, token)

    def live(
        self,
        *,
        source: str | None = None,
        agent: str | None = None,
        session_id: str | None = None,
        run_id: str | None = None,
    ) -> list[LiveRun]:
        """The runs that are running, waiting or idle now."""
        query = {"source": source, "agent": agent, "sessionId": session_id, "runId": run_id}
        return self._ask("/api/live", query, _Live, "read live state").runs

    def blocks(self) -> list[Block]:
        """The blocks in force, newest first."""
        return self._ask("/api/blocks", {}, BlockList, "read the blocks").blocks

    def errors(
        self,
        *,
        agent: str | None = None,
        tool: str | None = None,
        label: str | Sequence[str] | None = None,
        last_ms: int | None = None,
        limit: int | None = None,
    ) -> list[ErrorGroup]:
        """Failed calls and runs by cause, most frequent first. A label is `NAME:VALUE`."""
        query = {"agent": agent, "tool": tool, "label": label, "lastMs": last_ms, "limit": limit}
        return self._ask("/api/stats/errors", query, ErrorStats, "read the errors").groups

    def _ask(
        self, path: str, query: Query, shape: type[T], purpose: str, body: bytes | None = None
    ) -> T:
        """The answer of the first address that gives one. The request must be safe to repeat."""
        # Other threads may be asking too, so each call goes round the addresses on its own copy.
        failover = copy.copy(self._failover)
        problems = []
        for _ in failover.addresses:
            try:
                answer = request(failover.current, path, query, body, timeout=TIMEOUT)
                self._failover = failover
                return msgspec.json.decode(answer, type=shape)
            except (*HTTP_ERRORS, ValueError, msgspec.DecodeError, HubError) as error:
                if isinstance(error, RefusedError) and error.final:
                    raise
                problems.append(f"{failover.current.url}: {error}")
            failover.failed()
        raise HubError(f"cannot {purpose} ({'; '.join(problems)})")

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
        query = {"kind": _joined(kind), "agent": agent, "severity": _joined(severity)}
        return AlertStream(copy.copy(self._failover), query, after, on_gap, timeout)


class AlertStream:
    """Use it in `for` or `async for`. It reconnects by itself and goes on from `cursor`."""

    def __init__(
        self,
        failover: Failover,
        query: Query,
        cursor: str | None,
        on_gap: Callable[[], object] | None,
        timeout: float | None,
    ) -> None:
        # Store it once an alert is dealt with, and pass it as `after` in the next process.
        self.cursor = cursor
        self._on_gap = on_gap
        self._timeout = math.inf if timeout is None else timeout
        self._stream = FrameStream(
            failover, "/ws/alerts", lambda: {**query, "after": self.cursor}, self._warn
        )

    def __iter__(self) -> Generator[Alert, None, None]:
        self._restart_timeout()
        with closing(self._stream.frames()) as frames:
            for frame in frames:
                if alert := self._read(frame):
                    yield alert
                    self._restart_timeout()

    async def __aiter__(self) -> AsyncGenerator[Alert, None]:
        self._restart_timeout()
        async with aclosing(self._stream.frames_async()) as frames:
            async for frame in frames:
                if alert := self._read(frame):
                    yield alert
                    self._restart_timeout()

    def _restart_timeout(self) -> None:
        self._stream.deadline = time.monotonic() + self._timeout

    def _warn(self, url: str, error: Exception) -> None:
        log.warning("Livehub: no alerts from %s (%s); trying again", url, error)

    def _read(self, frame: Json) -> Alert | None:
        kind = frame.get("type")
        alert = msgspec.convert(frame["alert"], Alert) if kind == "alert" else None
        if kind in ("alert", "heartbeat"):
            self.cursor = frame["cursor"]
        elif kind == "gap":
            log.warning("Livehub: some alert changes were missed; what is firing follows")
            if self._on_gap is not None:
                self._on_gap()
        return alert


def _joined(words: str | Sequence[str] | None) -> str | None:
    return words if words is None or isinstance(words, str) else ",".join(words)
