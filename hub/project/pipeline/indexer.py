"""Keeps the search index behind history by as little as ingest can spare.

Indexing shares history's one writing thread. While the hub is busy, indexing gets a small share of
the time, and catches up afterwards. A search that is waiting hurries it.
"""

import asyncio
import contextlib
import logging
import sqlite3
import time
from collections.abc import Callable
from typing import NamedTuple

from hub.engine.changes import Changes
from hub.history.erase import retention
from hub.history.store import Store
from hub.history.write import index

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 2
# Calls that are indexed together share a row, which makes the index smaller and quicker.
_GATHER_SECONDS = 2
_STEP_BYTES = 512 * 1024
# The hub is busy if, during a step, its other work takes this share of the step's CPU time.
_BUSY_SHARE = 0.3
_SHARE_WHEN_BUSY = 0.1


class _Step(NamedTuple):
    # The first that is left in the list, if any is.
    next_ticket: int | None
    seconds: float
    cpu_seconds: float


class Indexer:
    def __init__(self, store: Store, clock: Callable[[], int]) -> None:
        self._store, self._clock = store, clock
        self._step_bytes = min(_STEP_BYTES, store.retention.log_bytes)
        self._stepping = asyncio.Lock()
        self._has_work = asyncio.Event()
        self._is_failing = False

    def observe(self, changes: Changes) -> None:
        if changes.runs:
            self._has_work.set()

    async def catch_up(self) -> bool:
        """Index all that history holds now. False means that it took too long, or failed."""
        with contextlib.suppress(TimeoutError, sqlite3.Error, OSError):
            async with asyncio.timeout(PATIENCE_SECONDS):
                last = await self._store.read(index.last_ticket)
                while last is not None:
                    ticket = (await self._step()).next_ticket
                    if ticket is None or ticket > last:
                        break
                return True
        return False

    async def run(self) -> None:
        while True:
            await asyncio.sleep(_GATHER_SECONDS)
            # History may not have the latest changes yet, so those are left to another round.
            has_more = self._has_work.is_set()
            self._has_work.clear()
            try:
                await self._work_through()
            except (sqlite3.Error, OSError) as error:
                if not self._is_failing:
                    logger.warning("Cannot write the search index: %s. Retrying.", error)
                self._is_failing = True
            else:
                self._is_failing = False
                if not has_more:
                    await self._has_work.wait()

    async def _work_through(self) -> None:
        """Go on until a step empties the list, resting after each step while the hub is busy."""
        while True:
            began = time.process_time()
            step = await self._step()
            if step.next_ticket is None:
                return
            others = time.process_time() - began - step.cpu_seconds
            if others > _BUSY_SHARE * step.cpu_seconds:
                await asyncio.sleep(step.seconds / _SHARE_WHEN_BUSY)

    async def _step(self) -> _Step:
        # One at a time, so that many searches cannot crowd out the writer.
        async with self._stepping:
            return await self._store.write(self._index_some)

    def _index_some(self, db: sqlite3.Connection) -> _Step:
        began, cpu = time.monotonic(), time.thread_time()
        retention.make_room(db, self._store.folder, self._store.retention, self._clock(), 0)
        ticket = index.step(db, self._step_bytes)
        return _Step(ticket, time.monotonic() - began, time.thread_time() - cpu)
