"""Live state for viewers: a snapshot, then deltas on a short tick.

A snapshot's values are bounded (see `engine/previews.py`), and it is built in slices, so that a
large state does not hold up the loop. Viewers with the same filter share each encoded frame.

A viewer's queue holds a little more than its last snapshot took, so one that can read faster than
state changes catches up. One whose queue overflows gets a new snapshot when it next reads.
"""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec

from hub.engine import previews, views
from hub.engine.blocks.enforcement import list_blocks
from hub.engine.changes import Changes, RunRef
from hub.engine.engine import Engine
from hub.outputs.broadcast.deltas import DeltaBuilder
from hub.wire.alerts import Alert, Incident
from hub.wire.base import Frozen
from hub.wire.blocks import Block
from hub.wire.live import Delta, Heartbeat, LiveRun, LiveState, Snapshot

QUEUE_BYTES = 2 * 1024 * 1024
_TICK_SECONDS = 0.008
# More than a send costs, so that a crowd of viewers leaves time for producers.
_TICK_SECONDS_A_VIEWER = 0.000025
_RUNS_AT_ONCE, _RUNS_A_SLICE = 500, 100
# Below this many runs and bytes of values, a thread would cost more than it spares the loop.
_FEW_RUNS, _FEW_BYTES = 200, 256 * 1024
# A change brings a confirmation from every source, and viewers need not see each one arrive.
_BLOCKS_SECONDS = 0.1
_SOURCES_A_BLOCK = 20
SendNow = Callable[[bytes], bool]
_encode = msgspec.json.Encoder().encode


class LiveFilter(Frozen, frozen=True):
    source: str | None = None
    agent: str | None = None
    session_id: str | None = None
    run_id: str | None = None
    brief: bool = False

    @property
    def key(self) -> tuple[str, str | None]:
        """Its narrowest condition. Whatever it admits has this among its `_keys`."""
        for name in ("run_id", "session_id", "agent", "source"):
            if getattr(self, name) is not None:
                return name, getattr(self, name)
        return _ANY

    def admits(self, item: RunRef | Alert | Incident) -> bool:
        if isinstance(item, Incident):
            # It spans sources and runs, and keeps a list only of its agents.
            is_narrower = (self.source, self.session_id, self.run_id) != (None, None, None)
            return not is_narrower and (self.agent is None or self.agent in item.agents)
        agents, names = _agents_and_names(item)
        if self.agent not in (None, *agents) or self.session_id not in (None, item.session_id):
            return False
        return any(self.source in (None, s) and self.run_id in (None, id) for s, id in names)


_ANY = ("", None)


def _agents_and_names(item: RunRef | Alert) -> tuple[list[str], Iterable[tuple[str, str]]]:
    """A name is a source and a run id. A resumed run answers to each name that it has had."""
    if isinstance(item, RunRef):
        return [item.agent], item.names
    return item.agents, [(item.source, item.run_id or "")]


def _keys(item: RunRef | Alert | Incident) -> set[tuple[str, str | None]]:
    if isinstance(item, Incident):
        return {("agent", agent) for agent in item.agents}
    agents, names = _agents_and_names(item)
    keys: set[tuple[str, str | None]] = {("agent", agent) for agent in agents}
    for source, run_id in names:
        keys |= {("source", source), ("run_id", run_id)}
    return keys | {("session_id", item.session_id)}


class Viewer:
    """`send_now` sends a frame if it can without waiting, which spares waking a task for it."""

    def __init__(
        self, snapshot: "Callable[[Viewer], Awaitable[bytes]]", send_now: SendNow | None = None
    ) -> None:
        self._send_now = send_now
        self._snapshot = snapshot
        self._loop = asyncio.get_running_loop()
        self._frames: deque[bytes] = deque()
        # Pending while the viewer's task has sent everything and waits for more.
        self._waiter: asyncio.Future[None] | None = None
        self.queued_bytes = self._snapshot_bytes = 0
        self.needs_snapshot = True

    def offer(self, frame: bytes) -> None:
        if self.needs_snapshot:
            return
        caught_up = self._waiter is not None and not self._waiter.done()
        if caught_up and self._send_now is not None and self._send_now(frame):
            return
        if (
            self.queued_bytes
            and self.queued_bytes + len(frame) > QUEUE_BYTES + self._snapshot_bytes
        ):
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

    async def next_frame(self) -> bytes:
        while not self._frames and not self.needs_snapshot:
            self._waiter = self._loop.create_future()
            await self._waiter
        if self.needs_snapshot:
            # Deltas already gather while it is being encoded.
            self._snapshot_bytes = previews.LIVE_BYTES
            snapshot = await self._snapshot(self)
            self._snapshot_bytes = len(snapshot)
            return snapshot
        frame = self._frames.popleft()
        self.queued_bytes -= len(frame)
        return frame


class LiveFeed:
    def __init__(
        self,
        engine: Engine,
        clock: Callable[[], int],
        trouble: Callable[[], tuple[str | None, str | None]],
        *,
        demo: bool = False,
    ) -> None:
        """`trouble` gives the hub's problem and its warning."""
        self.viewers = 0
        self._engine, self._clock, self._trouble, self._demo = engine, clock, trouble, demo
        self._channels: dict[LiveFilter, set[Viewer]] = {}
        # The filters in use by their keys, so that a change is tested only against likely ones.
        self._filters: dict[tuple[str, str | None], set[LiveFilter]] = {}
        self._builder = DeltaBuilder()
        # The snapshots that are still true, or will be once they have been encoded.
        self._snapshots: dict[LiveFilter, asyncio.Future[bytes]] = {}
        self._viewing_many = asyncio.Lock()
        self._changed_meanwhile: set[int] | None = None
        self._tick: asyncio.TimerHandle | None = None
        self._flushed_at = 0.0
        self._told_blocks: list[Block] = []
        self._blocks_tick: asyncio.TimerHandle | None = None

    async def state(self, wanted: LiveFilter) -> bytes:
        """A `LiveState`, as JSON."""
        runs = await self._view(wanted)
        state = LiveState(self._clock(), runs, self._alerts(wanted), self._blocks())
        state.incidents = self._incidents(wanted)
        return await _bounded(state, wanted.brief)

    @contextmanager
    def watch(self, wanted: LiveFilter, send_now: SendNow | None = None) -> Iterator[Viewer]:
        viewer = Viewer(partial(self._snapshot, wanted), send_now)
        self._channels.setdefault(wanted, set()).add(viewer)
        self._filters.setdefault(wanted.key, set()).add(wanted)
        self.viewers += 1
        try:
            yield viewer
        finally:
            self.viewers -= 1
            self._channels[wanted].discard(viewer)
            if not self._channels[wanted]:
                del self._channels[wanted]
                self._snapshots.pop(wanted, None)
                self._filters[wanted.key].discard(wanted)
                if not self._filters[wanted.key]:
                    del self._filters[wanted.key]
            if not self._channels:
                self._builder = DeltaBuilder()

    def publish(self, changes: Changes) -> None:
        if self._changed_meanwhile is not None:
            self._changed_meanwhile.update(changes.run_numbers())
        if not self._channels:
            return
        self._snapshots.clear()
        self._builder.add(changes)
        if (changes.blocks_changed or changes.blocks_confirmed) and self._blocks_tick is None:
            loop = asyncio.get_running_loop()
            self._blocks_tick = loop.call_later(_BLOCKS_SECONDS, self._flush_blocks)
        for run in (changes.runs[n].ref for n in changes.renamed):
            # A run with no agent of its own had its source's name, and may have left that filter.
            for key in _keys(run) | {("agent", run.names[0][0])}:
                for wanted in self._filters.get(key, ()):
                    for viewer in self._channels[wanted]:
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
        parts, now = self._builder.take(), self._clock()
        deltas = defaultdict[LiveFilter, Delta](lambda: Delta(now, [], [], [], parts.deleted))
        unfiltered = self._filters.get(_ANY, set())
        for name in ("runs", "text", "alerts", "incidents"):
            items, subjects = getattr(parts, name)
            if not items:
                continue
            for wanted in unfiltered:
                setattr(deltas[wanted], name, items)
            if len(self._channels) == len(unfiltered):
                continue
            for about, patch in zip(subjects, items, strict=True):
                for key in self._filters.keys() & _keys(about):
                    for wanted in filter(lambda each: each.admits(about), self._filters[key]):
                        getattr(deltas[wanted], name).append(patch)
        for wanted in self._channels if parts.deleted else list(deltas):
            delta = deltas[wanted]
            if wanted.brief:
                delta.runs = [_brief(patch) for patch in delta.runs]
            frame = _encode(delta)
            for viewer in self._channels[wanted]:
                viewer.offer(frame)

    def _flush_blocks(self) -> None:
        if self._blocks_tick is not None:
            self._blocks_tick.cancel()
        self._blocks_tick = None
        blocks = self._blocks() if self._channels else []
        if blocks != self._told_blocks:
            self._told_blocks = blocks
            self._snapshots.clear()
            self._tell_all(Delta(self._clock(), [], [], [], blocks=blocks))

    def _blocks(self) -> list[Block]:
        return list_blocks(self._engine.context, self._clock(), _SOURCES_A_BLOCK)

    def heartbeat(self) -> None:
        self._snapshots.clear()
        # Who enforces a block also changes as sources come, go and fall silent.
        self._flush_blocks()
        self._tell_all(Heartbeat(self._clock(), *self._trouble()))

    def _tell_all(self, message: Delta | Heartbeat) -> None:
        frame = _encode(message)
        for viewers in self._channels.values():
            for viewer in viewers:
                viewer.offer(frame)

    async def _snapshot(self, wanted: LiveFilter, viewer: Viewer) -> bytes:
        runs = None if wanted in self._snapshots else await self._view(wanted)
        # Nothing waits from here until the viewer's queue is open, so the next delta starts
        # exactly where this snapshot ends.
        self.flush()
        if runs is not None and wanted not in self._snapshots:
            self._flush_blocks()
            state = self._clock(), runs, self._alerts(wanted), self._told_blocks
            problem, warning = self._trouble()
            snapshot = Snapshot(*state, problem=problem, warning=warning, demo=self._demo)
            snapshot.incidents = self._incidents(wanted)
            self._snapshots[wanted] = asyncio.ensure_future(_bounded(snapshot, wanted.brief))
        viewer.needs_snapshot = False
        return await asyncio.shield(self._snapshots[wanted])

    async def _view(self, wanted: LiveFilter) -> list[LiveRun]:
        """The runs that a filter admits, all as they are at the moment when this returns."""
        index, runs = self._engine.runs, self._engine.state.runs

        def admitted(numbers: Iterable[int]) -> list[int]:
            live = (n for n in numbers if n in runs and runs[n].status != "lost")
            return [n for n in live if wanted.key is _ANY or wanted.admits(index.refs[n])]

        named = (each.get(wanted.run_id or "") for each in index.by_source.values())
        numbers = admitted(runs if wanted.run_id is None else sorted({r.n for r in named if r}))
        if len(numbers) <= _RUNS_AT_ONCE:
            return [views.live_run(runs[n]) for n in numbers]
        async with self._viewing_many:
            seen: dict[int, LiveRun] = {}
            changed = self._changed_meanwhile = set()
            try:
                numbers = list(runs)
                for at in range(0, len(numbers), _RUNS_A_SLICE):
                    part = admitted(numbers[at : at + _RUNS_A_SLICE])
                    changed.difference_update(part)
                    seen |= {n: views.live_run(runs[n]) for n in part}
                    await asyncio.sleep(0)
            finally:
                self._changed_meanwhile = None
            for n in changed:
                seen.pop(n, None)
            seen |= {n: views.live_run(runs[n]) for n in admitted(changed)}
            return [seen[n] for n in sorted(seen)]

    def _incidents(self, wanted: LiveFilter) -> list[Incident]:
        incidents = (each.public for each in self._engine.state.incidents.values())
        return list(filter(wanted.admits, incidents))

    def _alerts(self, wanted: LiveFilter) -> list[Alert]:
        return [f.alert for f in self._engine.state.firing.values() if wanted.admits(f.alert)]


async def _bounded(state: LiveState, brief: bool) -> bytes:
    """The state as JSON. This empties its list of runs."""

    def encode() -> bytes:
        runs, state.runs = state.runs, []
        previews.limit_runs(runs, brief=brief)
        # Runs are encoded and freed in slices, so that the event loop gets the GIL between them.
        head, opening, tail = _encode(state).partition(b'"runs":[')
        pieces = [head, opening]
        while runs:
            pieces.append(_encode(runs[:_RUNS_A_SLICE])[1:-1])
            del runs[:_RUNS_A_SLICE]
            pieces.append(b"," if runs else b"")
        return b"".join([*pieces, tail])

    calls = (tool.args for run in state.runs for tool in run.tools)
    is_small = len(state.runs) < _FEW_RUNS and sum(map(_raw_bytes, calls)) < _FEW_BYTES
    return encode() if is_small else await asyncio.to_thread(encode)


def _raw_bytes(value: object) -> int:
    return len(value) if isinstance(value, msgspec.Raw) else 0


def _brief(patch: Any) -> Any:
    lists = {name: getattr(patch, name) for name in ("llm", "tools", "turns", "waits")}
    shorter = {
        name: [previews.within(item, previews.BRIEF_BYTES) for item in items]
        for name, items in lists.items()
        if items
    }
    return msgspec.structs.replace(patch, **shorter)
