"""Live state for viewers: a snapshot, then deltas on a short tick.

Viewers with the same filter share each encoded frame. Each has a queue capped in bytes; one that
overflows is emptied, and its viewer gets a new snapshot when it next reads.
"""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from hub.broadcast.deltas import DeltaBuilder
from hub.engine import views
from hub.engine.changes import Changes, RunRef
from hub.engine.engine import Engine
from hub.wire.alerts import Alert
from hub.wire.base import Frozen
from hub.wire.live import Delta, Heartbeat, LiveState, Snapshot

QUEUE_BYTES = 2 * 1024 * 1024
_TICK_SECONDS = 0.015
# More than a send costs, so that a crowd of viewers leaves time for producers.
_TICK_SECONDS_A_VIEWER = 0.000025
SendNow = Callable[[str], bool]
_encode = msgspec.json.Encoder().encode


class LiveFilter(Frozen, frozen=True):
    source: str | None = None
    agent: str | None = None
    session_id: str | None = None
    run_id: str | None = None

    def admits(self, item: RunRef | Alert) -> bool:
        agents = [item.agent] if isinstance(item, RunRef) else item.agents
        if self.agent not in (None, *agents) or self.session_id not in (None, item.session_id):
            return False
        # A resumed run answers to each name that it has had.
        names = item.names if isinstance(item, RunRef) else [(item.source, item.run_id or "")]
        return any(self.source in (None, s) and self.run_id in (None, id) for s, id in names)


_EVERYTHING = LiveFilter()


class Viewer:
    """`send_now` sends a frame if it can without waiting, which spares waking a task for it."""

    def __init__(self, snapshot: Callable[[], str], send_now: SendNow | None = None) -> None:
        self._send_now = send_now
        self._snapshot = snapshot
        self._loop = asyncio.get_running_loop()
        self._frames: deque[str] = deque()
        # Pending while the viewer's task has sent everything and waits for more.
        self._waiter: asyncio.Future[None] | None = None
        self.queued_bytes = 0
        self.needs_snapshot = True

    def offer(self, frame: str) -> None:
        if self.needs_snapshot:
            return
        caught_up = self._waiter is not None and not self._waiter.done()
        if caught_up and self._send_now is not None and self._send_now(frame):
            return
        if self.queued_bytes and self.queued_bytes + len(frame) > QUEUE_BYTES:
            self.start_over()
            return
        self._frames.append(frame)
        self.queued_bytes += len(frame)
        self._wake()

    def start_over(self) -> None:
        self._frames.clear()
        self.queued_bytes, self.needs_snapshot = 0, True
        self._wake()

    def _wake(self) -> None:
        if self._waiter is not None and not self._waiter.done():
            self._waiter.set_result(None)

    async def next_frame(self) -> str:
        while not self._frames and not self.needs_snapshot:
            self._waiter = self._loop.create_future()
            await self._waiter
        if self.needs_snapshot:
            snapshot = self._snapshot()
            self.needs_snapshot = False
            return snapshot
        frame = self._frames.popleft()
        self.queued_bytes -= len(frame)
        return frame


class LiveFeed:
    def __init__(
        self,
        engine: Engine,
        clock: Callable[[], int],
        problem: Callable[[], str | None],
        *,
        demo: bool = False,
    ) -> None:
        self.viewers = 0
        self._engine, self._clock, self._problem, self._demo = engine, clock, problem, demo
        self._channels: dict[LiveFilter, set[Viewer]] = {}
        self._builder = DeltaBuilder()
        self._snapshots: dict[LiveFilter, str] = {}
        self._tick: asyncio.TimerHandle | None = None
        self._flushed_at = 0.0

    def state(self, wanted: LiveFilter) -> LiveState:
        state, index = self._engine.state, self._engine.runs
        runs = list(state.runs.values())
        if wanted.source is not None and wanted.run_id is not None:
            run = index.by_source.get(wanted.source, {}).get(wanted.run_id)
            runs = [] if run is None else [run]
        runs = [run for run in runs if run.status != "lost" and wanted.admits(index.refs[run.n])]
        return LiveState(
            self._clock(),
            [views.live_run(run) for run in runs],
            [firing.alert for firing in state.firing.values() if wanted.admits(firing.alert)],
        )

    @contextmanager
    def watch(self, wanted: LiveFilter, send_now: SendNow | None = None) -> Iterator[Viewer]:
        viewer = Viewer(lambda: self._snapshot(wanted), send_now)
        self._channels.setdefault(wanted, set()).add(viewer)
        self.viewers += 1
        try:
            yield viewer
        finally:
            self.viewers -= 1
            self._channels[wanted].discard(viewer)
            if not self._channels[wanted]:
                del self._channels[wanted]
                self._snapshots.pop(wanted, None)
            if not self._channels:
                self._builder = DeltaBuilder()

    def publish(self, changes: Changes) -> None:
        if not self._channels:
            return
        self._snapshots.clear()
        self._builder.add(changes)
        if changes.renamed:
            for wanted, viewers in self._channels.items():
                if wanted != _EVERYTHING:
                    for viewer in viewers:
                        viewer.start_over()
        if self._tick is None and self._builder:
            tick = max(_TICK_SECONDS, self.viewers * _TICK_SECONDS_A_VIEWER)
            wait = self._flushed_at + tick - time.monotonic()
            self._tick = asyncio.get_running_loop().call_later(max(0, wait), self.flush)

    def flush(self) -> None:
        if self._tick is not None:
            self._tick.cancel()
        self._tick, self._flushed_at = None, time.monotonic()
        if not self._builder:
            return
        delta, now = self._builder.take(), self._clock()
        for wanted, viewers in self._channels.items():
            whole = wanted == _EVERYTHING
            runs = [patch for run, patch in delta.runs if whole or wanted.admits(run)]
            text = [text for run, text in delta.text if whole or wanted.admits(run)]
            alerts = [alert for alert in delta.alerts if wanted.admits(alert)]
            if runs or text or alerts or delta.deleted:
                frame = _encode(Delta(now, runs, text, alerts, delta.deleted)).decode()
                for viewer in viewers:
                    viewer.offer(frame)

    def heartbeat(self) -> None:
        self._snapshots.clear()
        frame = _encode(Heartbeat(self._clock(), self._problem())).decode()
        for viewers in self._channels.values():
            for viewer in viewers:
                viewer.offer(frame)

    def _snapshot(self, wanted: LiveFilter) -> str:
        # The next delta must start exactly where this snapshot ends.
        self.flush()
        if wanted not in self._snapshots:
            state = self.state(wanted)
            snapshot = Snapshot(state.at_ms, state.runs, state.alerts, self._problem(), self._demo)
            self._snapshots[wanted] = _encode(snapshot).decode()
        return self._snapshots[wanted]
