"""The running hub, as routes see it."""

import asyncio
import contextlib
import sqlite3
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine
from functools import partial
from typing import Any, Concatenate, ParamSpec, TypeVar
from weakref import WeakValueDictionary

import msgspec

from hub.broadcast.alerts import AlertFeed
from hub.broadcast.live import LiveFeed
from hub.dialects.reader import Frame, FrameReader
from hub.engine.changes import Changes, Receipt
from hub.engine.engine import Engine
from hub.engine.records import Batch, Configure, Joined, Left, Record, Rollcall
from hub.engine.state import LlmCall
from hub.history import alerts as stored_alerts
from hub.history.recorder import Recorder
from hub.history.store import Saved, Store
from hub.log import Log, UnavailableError
from hub.service import batches, prices, pulse
from hub.service.clock import Clock
from hub.service.delivery import Deliveries
from hub.service.driver import Driver
from hub.service.metrics import Metrics
from hub.service.producer import Producer
from hub.service.sequencer import Awaited, Sequencer
from hub.settings import Settings
from hub.wire.clean import Cleaner
from hub.wire.frames import IngestResult, Limits
from hub.wire.redact import Redactor

P = ParamSpec("P")
T = TypeVar("T")

# Larger frames are read in a thread, so that timers and viewers go on meanwhile.
LARGE_FRAME = 128 * 1024
# Larger ones are read one at a time, since each takes many times its size in memory.
_HUGE_FRAME = 1024 * 1024
_GOODBYE_SECONDS = 0.5


class Hub:
    def __init__(
        self, settings: Settings, log: Log, store: Store, saved: Saved, *, demo: bool = False
    ) -> None:
        self.settings, self.log, self._store = settings, log, store
        self.history_since_ms = saved.since_ms
        self.engine = Engine(prices.list_price, saved.checkpoint)
        self.clock = Clock(self.engine.state.now)
        redactor = Redactor(settings.redact_pattern, enabled=settings.redact)
        self.cleaner = Cleaner(settings.limits, redactor)
        self.reader = FrameReader(self.cleaner)
        self._memo_cleaner = Cleaner(Limits(value_bytes=settings.max_frame, depth=200), redactor)
        self.sequencer = Sequencer(log, self.clock, self._call_roll)
        self.recorder = Recorder(
            store,
            self.engine,
            position=saved.position,
            log_bytes=store.retention.log_bytes,
            clock=self.clock,
            on_checkpoint=log.release,
        )
        self.driver = Driver(self.engine, log, self.sequencer, self.recorder, self.clock)
        self.driver.listeners.append(self._publish)
        self.live = LiveFeed(self.engine, self.clock, lambda: self.problem, demo=demo)
        self.alerts = AlertFeed(
            log.id,
            self.engine.state,
            self.clock,
            lambda n: self.read(stored_alerts.changes_after, n),
            lambda after, head: self.read(stored_alerts.firing_at, after, head),
            settings.ping_interval,
        )
        self.deliveries = Deliveries(
            settings, self.engine.state, self.alerts, partial(self.commit, patient=True), self.clock
        )
        self.pulse = pulse.PulseMeter()
        self.sockets: Counter[str] = Counter()
        # Set once all that the log held at start-up has been folded.
        self.ready = asyncio.Event()
        # Set when this hub can follow its log no further, and must be closed and opened again.
        self.spent = asyncio.Event()
        self.metrics = Metrics(self.engine.state, self.ready)
        self.driver.listeners.append(self.metrics.observe)
        self._closing = False
        self._reading_huge = asyncio.Lock()
        self._locks: WeakValueDictionary[tuple[str, ...], asyncio.Lock] = WeakValueDictionary()
        self._checkpoint_position = saved.checkpoint_position

    @property
    def problem(self) -> str | None:
        """Why the hub cannot do its job, if it cannot."""
        starting = None if self.ready.is_set() else "the hub is catching up with its log"
        return self.sequencer.problem or self.recorder.problem or starting

    @property
    def lease_holder(self) -> bool | None:
        """Whether this is the hub of a cluster that delivers alerts. None for a single hub."""
        return None

    def tasks(self) -> list[Coroutine[Any, Any, None]]:
        """What runs for as long as the hub does."""
        return [
            self.driver.run(self._checkpoint_position),
            self.sequencer.run(),
            self.recorder.run(),
            self._start(),
            self.metrics.watch_loop(),
            self._deliver(),
        ]

    async def started(self) -> None:
        """A hub that cannot write starts all the same, to say why and to recover."""
        while not (self.ready.is_set() or self.spent.is_set()):
            if self.sequencer.problem or self.recorder.problem:
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(0.1):
                    await self.ready.wait()

    async def sync(self) -> None:
        """Take in what other hubs on the log have acknowledged. A single hub has it all."""

    def while_in_step(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Ends its block with `UnavailableError` if the peer would do better at another hub."""
        return contextlib.nullcontext()

    async def _deliver(self) -> None:
        await self.deliveries.run()

    async def _start(self) -> None:
        self.sequencer.submit(Configure(self.log.id[:6], self.settings.policy))
        # Ahead of any event in the log, so that not even a crash lets a new target miss an alert.
        if self.deliveries.targets:
            self.sequencer.submit(self.deliveries.enlistment)
        await self.commit(self._roll(), patient=True)
        self.ready.set()
        self.driver.start_timers()
        while True:
            self.pulse.sample(self.engine.state.totals, self.clock())
            self.live.heartbeat()
            await asyncio.sleep(pulse.STEP_MS / 1000)

    def _roll(self) -> Rollcall:
        return Rollcall(self.log.node, list(self.sockets), grace=True)

    def _goodbye(self) -> Record:
        return Rollcall(self.log.node, [])

    def _call_roll(self) -> None:
        self.sequencer.submit(self._roll())

    def _publish(self, changes: Changes) -> None:
        self.live.publish(changes)
        if changes.announced:
            self.alerts.publish(changes.announced)
        if any(type(boundary) is LlmCall for _, boundary in changes.boundaries.values()):
            prices.warm_up()

    def begin_closing(self) -> None:
        self._closing = True
        self.driver.stop_timers()
        self.alerts.close()

    async def close(self) -> None:
        """Tell the log that this node's sources are gone. They did not leave by choice."""
        self.begin_closing()
        with contextlib.suppress(TimeoutError, UnavailableError):
            async with asyncio.timeout(_GOODBYE_SECONDS):
                await self.commit(self._goodbye())

    async def commit(
        self, record: Record, *, patient: bool = False, weight: int = 8
    ) -> Receipt | None:
        """Return once a record is stored and applied. Unless `patient`, fail in an outage."""
        if not patient and (problem := self.problem):
            raise UnavailableError(problem)
        awaited = Awaited(patient=patient)
        self.sequencer.submit(record, awaited, weight)
        return await awaited.result

    async def read(
        self,
        query: Callable[Concatenate[sqlite3.Connection, P], T],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Run a history query that sees everything acknowledged so far."""
        await self.sync()
        await self.recorder.catch_up()
        try:
            return await self._store.read(query, *args, **kwargs)
        except sqlite3.DatabaseError as error:
            raise UnavailableError(f"cannot read history: {error}") from error

    async def sized(self, size: int, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Do work on input of this size, without holding up the loop."""
        if size <= LARGE_FRAME:
            return work(*args, **kwargs)
        async with self._reading_huge if size > _HUGE_FRAME else contextlib.nullcontext():
            return await asyncio.to_thread(work, *args, **kwargs)

    async def read_frame(self, data: bytes | str) -> Frame:
        return await self.sized(len(data), self.reader.read, data)

    def connect(self, source: str) -> Producer:
        self.sockets[source] += 1
        if self.sockets[source] == 1:
            self.sequencer.submit(Joined(self.log.node, source))
        return Producer(source, self.sequencer, self.recorder.healthy)

    def disconnect(self, source: str, *, clean: bool) -> None:
        self.sockets[source] -= 1
        if not self.sockets[source]:
            del self.sockets[source]
            self.sequencer.submit(Left(self.log.node, source, clean and not self._closing))

    async def ingest(
        self, source: str, events: list[Any], memos: dict[str, str | None] | None = None
    ) -> IngestResult:
        """Take a dialect's native events, and with them what it wants to remember."""
        if len(events) > 500:
            frame = await asyncio.to_thread(self.reader.read_objects, events)
        else:
            frame = self.reader.read_objects(events)
        masked = {key: text and self._mask_memo(text) for key, text in (memos or {}).items()}
        return await self.ingest_frame(source, frame, 0, masked)

    async def ingest_frame(
        self, source: str, frame: Frame, size: int, memos: dict[str, str | None] | None = None
    ) -> IngestResult:
        if frame.numbering.seq is None:
            return await self._commit_frame(source, frame, size, memos)
        # A later batch must not overtake an earlier one's parts, which would then be duplicates.
        async with self._lock("batch", source, frame.numbering.epoch):
            return await self._commit_frame(source, frame, size, memos)

    def _lock(self, *name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    async def _commit_frame(
        self, source: str, frame: Frame, size: int, memos: dict[str, str | None] | None
    ) -> IngestResult:
        accepted, rejected, notices = frame.accepted, list(frame.refusals), []
        parts = batches.split(frame, source, size, socket=False)
        parts[-1][0].memos = memos or None
        for number, (batch, weight, indexes) in enumerate(parts):
            # Once one part is in, the rest must follow, or a retry would repeat it.
            receipt = await self.commit(batch, patient=number > 0, weight=weight)
            if receipt is not None:
                refused = {r.index: r for r in batches.refusals(indexes, receipt)}
                accepted -= len(refused)
                rejected += refused.values()
                notices += receipt.notices
        rejected.sort(key=lambda refusal: (refusal.index is None, refusal.index))
        return IngestResult(max(0, accepted), rejected, notices or None)

    def _mask_memo(self, text: str) -> str:
        return msgspec.json.encode(self._memo_cleaner.value(msgspec.json.decode(text))).decode()

    @contextlib.asynccontextmanager
    async def memo(self, key: str) -> AsyncIterator[str | None]:
        """What a dialect last stored under a key. Others who want that key wait their turn."""
        async with self._lock("memo", key):
            await self.sync()
            yield self.engine.state.memos.get(key.partition(":")[0], {}).get(key)

    def note_refused(self, source: str, reason: str) -> None:
        """Show an operator that something was refused before it became events."""
        if self.problem is None:
            reasons = (self.cleaner.text(reason[:500]),)
            self.sequencer.submit(Batch(source, [], refused=1, reasons=reasons))
