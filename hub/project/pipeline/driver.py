"""Folds the log through the engine, hands the changes on, and turns deadlines into records."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import msgspec

from hub.engine.changes import Changes, Receipt
from hub.engine.engine import Engine
from hub.engine.records import Entry, Record, Tick, decode_record, encode_record
from hub.engine.sources.intake import HUB_FAILED
from hub.history.write.recorder import Recorder
from hub.log import Log
from hub.project.pipeline.sequencer import Sequencer
from hub.project.prices.lookup import PriceLookup
from hub.storage import UnusableDataError

logger = logging.getLogger(__name__)

# An alert takes about ten turns of the event loop from its timer to its socket. If a flood had an
# entry folded in each of them, another project's alert would wait for ten entries and not for two.
# These turns make a flood's entries smaller and dearer, so a project that is alone takes none.
_TURNS_AFTER_LONG = 8
_LONG_SECONDS = 0.002


class Driver:
    def __init__(
        self,
        engine: Engine,
        log: Log,
        sequencer: Sequencer,
        recorder: Recorder,
        clock: Callable[[], int],
        prices: PriceLookup,
        is_alone: Callable[[], bool],
    ) -> None:
        self._is_alone = is_alone
        self._engine, self._log, self._sequencer = engine, log, sequencer
        self._recorder, self._clock, self._prices = recorder, clock, prices
        self._timer: asyncio.TimerHandle | None = None
        self._timer_at = 0
        self._ticking = False
        self._timers_run = False

    async def run(
        self,
        after: int,
        check: Callable[[int, Entry[Any]], None],
        observers: Sequence[Callable[[Changes], None]],
    ) -> None:
        """`check` sees each entry before the fold. Observers get its changes, and must be quick."""
        engine = self._engine
        async for position, data in self._log.follow(after):
            await self._recorder.room()
            try:
                entry, submissions = self._sequencer.recognise(data)
            except msgspec.DecodeError as error:
                raise UnusableDataError(
                    f"entry {position} of the log cannot be read ({error}); "
                    "if a newer Livehub wrote it, upgrade this one"
                ) from None
            check(position, entry)
            await self._prices.complete(entry)
            began = time.monotonic()
            fresh = engine.begin(entry)
            receipts = [self._apply(record) for record in entry.records] if fresh else []
            changes = engine.take_changes()
            self._recorder.add(position, changes, len(data))
            for observe in observers:
                observe(changes)
            for submission, receipt in zip(submissions, receipts, strict=False):
                if submission.on_applied is not None:
                    submission.on_applied(receipt)
            self.arm()
            was_long = time.monotonic() - began > _LONG_SECONDS
            for _ in range(_TURNS_AFTER_LONG if was_long and not self._is_alone() else 1):
                await asyncio.sleep(0)

    def _apply(self, logged: Record | msgspec.Raw) -> Receipt | None:
        try:
            record = decode_record(logged) if isinstance(logged, msgspec.Raw) else logged
            receipt = self._engine.apply(record)
        except Exception as error:
            # The fold reports a failure on one event by itself, so here none has been applied.
            count = len(msgspec.json.decode(encode_record(logged)).get("events", ()))
            receipt = Receipt(refusals=[(i, HUB_FAILED) for i in range(count)], error=error)
        if receipt is not None and receipt.error is not None:
            # The record is in the log, so to stop here would be to stop at every restart too.
            logger.error("A record could not be applied in full.", exc_info=receipt.error)
        return receipt

    def start_timers(self) -> None:
        """Call once the log's backlog has been folded."""
        self._timers_run = True
        self.arm()

    def stop_timers(self) -> None:
        self._timers_run = False
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def arm(self) -> None:
        at = self._engine.next_deadline()
        if at is None or self._ticking or not self._timers_run or self._sequencer.problem:
            return
        if self._timer is not None:
            if self._timer_at <= at:
                return
            self._timer.cancel()
        now = self._clock()
        # Never long, since the loop's clock stands still while the machine sleeps.
        self._timer_at = min(at, now + 1000)
        delay = max(0, self._timer_at - now) / 1000
        self._timer = asyncio.get_running_loop().call_later(delay, self._wake)

    def _wake(self) -> None:
        self._timer = None
        at = self._engine.next_deadline()
        if at is not None and at <= self._clock() and not self._sequencer.problem:
            self._ticking = True
            # An outage drops it, or it would fire timers before producers could catch up.
            self._sequencer.submit(Tick(), self._tick_done, self._tick_done)
        else:
            self.arm()

    def _tick_done(self, _: object) -> None:
        self._ticking = False
