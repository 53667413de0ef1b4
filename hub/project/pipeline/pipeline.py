"""The path of every change: into the log, through the engine, and on to history.

`commit` returns once a record is on disk and applied. `read` then sees it, because it waits for
history to catch up first. Ingest, queries and commands are all built on those two guarantees.
"""

import asyncio
import contextlib
import sqlite3
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, TypeVar

from hub.engine.changes import Changes, Receipt
from hub.engine.engine import Engine
from hub.engine.records import ConnectedSources, Entry, EventBatch, ForgetRuns, Record, Tick
from hub.engine.state import join_key
from hub.history.erase.deletion import Removed
from hub.history.lanes import Query
from hub.history.query.filters import RunFilter
from hub.history.store import Saved, Store
from hub.history.write.recorder import Recorder
from hub.log import Log, UnavailableError
from hub.project.pipeline.clock import Clock
from hub.project.pipeline.driver import Driver
from hub.project.pipeline.eraser import Eraser
from hub.project.pipeline.indexer import Indexer
from hub.project.pipeline.inputs import Inputs
from hub.project.pipeline.recall import Recall
from hub.project.pipeline.sequencer import Sequencer
from hub.project.pipeline.sockets import Sockets
from hub.project.pipeline.topology import CATCHING_UP, Topology
from hub.project.prices.lookup import PriceLookup

P = ParamSpec("P")
T = TypeVar("T")
_INDEX_BEHIND = "the search index is behind, so this would leave runs out; try again shortly"


class Pipeline:
    def __init__(
        self, log: Log, store: Store, saved: Saved, topology: Topology, is_alone: Callable[[], bool]
    ) -> None:
        """`is_alone` says whether no other project shares the event loop."""
        self.log, self.topology, self._store = log, topology, store
        self.history_since_ms, self._replay_after = saved.since_ms, saved.checkpoint_position
        self.engine = Engine(saved.checkpoint)
        self.clock = Clock(self.engine.state.now)
        self._prices = PriceLookup(self.engine)
        self.recall = Recall(self.engine, self.clock, self.read_written)
        self.sequencer = Sequencer(log, self.clock, on_recovery=self.report_sources)
        self.inputs = Inputs(store.retention.max_age_ms)
        self.recorder = Recorder(
            store,
            self.engine,
            saved=saved,
            clock=self.clock,
            on_checkpoint=log.release,
            on_unresolved=self.inputs.report_unresolved,
            on_removed=self._on_removed,
            on_expiring=self.inputs.withdraw,
            max_replay_bytes=topology.max_replay_bytes,
        )
        self.driver = Driver(
            self.engine, log, self.sequencer, self.recorder, self.clock, self._prices, is_alone
        )
        self.eraser = Eraser(store, self.recorder, log, self.engine.state)
        self._indexer = Indexer(store, self.clock)
        self.sockets = Sockets(log.node, self.sequencer.submit)
        # Set once all that the log held at start-up has been folded.
        self.ready = asyncio.Event()
        self.closing = False

    def tasks(self, publish: Callable[[Changes], None]) -> list[Coroutine[Any, Any, None]]:
        """What keeps the pipeline moving. `publish` gets the changes of each entry."""
        own = self.inputs, self.eraser, self.recall, self._indexer
        observers = [*(each.observe for each in own), publish]
        return [
            self.driver.run(self._replay_after, self._check_entry, observers),
            self.sequencer.run(),
            self.recorder.run(),
            self._indexer.run(),
            self.eraser.run(self.ready),
        ]

    def _check_entry(self, position: int, entry: Entry[Any]) -> None:
        # One time for all nodes: a slow clock must not stretch deadlines that a fast one set.
        self.clock.not_before(entry.at)
        if not self.ready.is_set():
            last_serial = self.engine.state.writers.get(entry.writer, 0)
            self.topology.check_backlog(position, entry, last_serial)

    @property
    def write_problem(self) -> str | None:
        return self.sequencer.problem or self.recorder.problem

    @property
    def problem(self) -> str | None:
        """Why the hub cannot do its job, if it cannot."""
        starting = None if self.ready.is_set() else CATCHING_UP
        return self.write_problem or self.topology.problem() or starting

    def _on_removed(self, removed: Removed) -> None:
        self.inputs.withdraw(removed.inputs)
        ended = self.engine.state.ended
        remembered = [run for run in removed.expired if join_key(run.source, run.run_id) in ended]
        if remembered:
            self.sequencer.submit(ForgetRuns(remembered))
        if removed.expired:
            self.eraser.note_expiry()

    def report_sources(self) -> None:
        """Tell the log who is connected here, after a time in which it could not be told."""
        self.sequencer.submit(self.connected_sources())

    def connected_sources(self) -> ConnectedSources:
        epochs = self.sockets.epochs()
        record = self.topology.connected_sources(list(epochs))
        record.epochs = epochs
        return record

    def check_clock(self) -> None:
        """A suspension goes into the log with the next entry, so make sure that there is one."""
        if self.clock.was_suspended() and self.problem is None:
            self.sequencer.submit(Tick())

    async def prepare(self, batch: EventBatch) -> None:
        """Call this just before submitting a batch, to log first what the fold will need."""
        for lookup in (self.recall, self._prices):
            record = await lookup.needed_by(batch)
            if record is not None:
                self.sequencer.submit(record)
        self.inputs.compact(batch)

    async def commit(
        self, record: Record, *, retry_on_outage: bool = False, weight: int = 8
    ) -> Receipt | None:
        """Return once a record is stored and applied, or raise `UnavailableError`."""
        if not retry_on_outage and self.problem:
            self.inputs.forget()
            raise UnavailableError(self.problem)
        outcomes: asyncio.Queue[Receipt | UnavailableError | None] = asyncio.Queue()
        on_dropped = None if retry_on_outage else outcomes.put_nowait
        self.sequencer.submit(record, outcomes.put_nowait, on_dropped, weight)
        outcome = await outcomes.get()
        if isinstance(outcome, UnavailableError):
            self.inputs.forget()
            raise outcome
        return outcome

    async def apply(self, record: Record) -> Receipt:
        """Commit a record that a person waits for. A fault of the fold is raised to them."""
        receipt = await self.commit(record) or Receipt()
        if receipt.error is not None:
            raise RuntimeError("the record is in the log, but could not be applied")
        return receipt

    async def sync(self) -> None:
        """Fold what the other nodes of a cluster have acknowledged so far."""
        if self.problem is None:
            with contextlib.suppress(UnavailableError):
                await self.topology.sync()

    async def read(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a history query that sees everything acknowledged so far.

        One that searches is refused while the index is behind: a total or a deletion that left
        runs out would look right. `search` is for a query that can say so.
        """
        await self.sync()
        await self.recorder.catch_up()
        searches = any(isinstance(arg, RunFilter) and arg.q for arg in args)
        if searches and not await self._indexer.catch_up():
            raise UnavailableError(_INDEX_BEHIND)
        return await self.read_written(query, *args, **kwargs)

    async def search(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> tuple[T, bool]:
        """A query's answer, and whether the index was still behind after a short wait."""
        await self.sync()
        await self.recorder.catch_up()
        is_behind = not await self._indexer.catch_up()
        return await self.read_written(query, *args, **kwargs), is_behind

    async def read_written(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query on history as far as it is written, which hurries no write."""
        try:
            return await self._store.read(query, *args, **kwargs)
        except sqlite3.DatabaseError as error:
            raise UnavailableError(f"cannot read history: {error}") from error
