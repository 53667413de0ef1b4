"""Puts records into the log in order, many to a commit, and keeps trying when the log fails.

Records reach the log in the order they were submitted. An append that failed may have landed all
the same, so it is retried under the same serial number, and the fold applies only the first copy.
"""

import asyncio
import contextlib
import logging
import secrets
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec import Raw, Struct

from hub.engine.changes import Receipt
from hub.engine.records import (
    ENTRY_VERSION,
    Entry,
    Record,
    decode_entry,
    encode_entry,
    encode_record,
)
from hub.log import LeftBehindError, Log, UnavailableError
from hub.project.pipeline.clock import Clock

logger = logging.getLogger(__name__)

# A token weighs 1. An entry is folded without a pause, so this bounds how late a timer can be.
ENTRY_WEIGHT = 2048
_RETRY_SECONDS = 0.25
# The longest that tokens wait for the fold to reach the entry before theirs.
_FOLD_PATIENCE_SECONDS = 0.05


OnApplied = Callable[[Receipt | None], None]
OnDropped = Callable[[UnavailableError], None]
# Gives a record and its weight at the last moment, so that the record can grow while it waits.
Seal = Callable[[], tuple[Record, int]]


class Submission(Struct):
    # Records wait for the log as bytes, and are decoded again one by one for the fold. Thousands of
    # events waiting as objects outgrow the processor's cache, which costs more than decoding twice.
    record: Raw | Seal
    weight: int
    on_applied: OnApplied | None
    on_dropped: OnDropped | None = None

    def seal(self) -> Raw:
        """The record's bytes. From now on it cannot grow, and its weight is final."""
        if not isinstance(self.record, Raw):
            record, self.weight = self.record()
            self.record = Raw(encode_record(record))
        return self.record


class _Attempt(NamedTuple):
    data: bytes
    entry: Entry[Raw]
    submissions: list[Submission]


class Sequencer:
    def __init__(self, log: Log, clock: Clock, on_recovery: Callable[[], None]) -> None:
        self.problem: str | None = None
        self._log, self._clock, self._on_recovery = log, clock, on_recovery
        self._writer = secrets.token_hex(6)
        self._serial = 0
        self._waiting: deque[Submission] = deque()
        self._sent: list[_Attempt] = []
        self._has_work = asyncio.Event()
        self._recognised = asyncio.Event()

    def submit(
        self,
        record: Record,
        on_applied: OnApplied | None = None,
        on_dropped: OnDropped | None = None,
        weight: int = 8,
    ) -> None:
        """In an outage, a record with `on_dropped` is dropped. Others wait for the log's return."""
        self._has_work.set()
        self._waiting.append(Submission(Raw(encode_record(record)), weight, on_applied, on_dropped))

    def submit_growing(self, seal: Seal, on_applied: OnApplied) -> None:
        self._has_work.set()
        self._waiting.append(Submission(seal, 0, on_applied))

    def recognise(self, data: bytes) -> tuple[Entry[Raw] | Entry[Record], Sequence[Submission]]:
        """Decode an entry. One that this node wrote also comes with those who wait for it."""
        for attempt in self._sent:
            if attempt.data == data:
                self._sent = [a for a in self._sent if a.entry.serial > attempt.entry.serial]
                self._recognised.set()
                return attempt.entry, attempt.submissions
        return decode_entry(data), ()

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            await self._let_the_fold_catch_up()
            group, weight = [], 0
            while self._waiting and weight < ENTRY_WEIGHT:
                submission = self._waiting.popleft()
                submission.seal()
                group.append(submission)
                weight += submission.weight
            if not self._waiting:
                self._has_work.clear()
            await self._append(group)

    async def _let_the_fold_catch_up(self) -> None:
        """Tokens that wait here merge, and cost less. In the log they would only queue."""
        can_grow = self._waiting and not isinstance(self._waiting[0].record, Raw)
        if can_grow and self._sent:
            self._recognised.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_FOLD_PATIENCE_SECONDS):
                    await self._recognised.wait()

    async def _append(self, group: list[Submission]) -> None:
        self._serial += 1
        stamp = self._clock.stamp()
        attempt = self._attempt(stamp, group)
        while True:
            try:
                await self._log.append(attempt.data)
                break
            except UnavailableError as error:
                if self.problem is None and not isinstance(error, LeftBehindError):
                    logger.error("Nothing is being acknowledged: %s. Retrying.", error)
                self.problem = str(error)
                for submission in self._waiting:
                    submission.seal()
                self._waiting = deque(_keep_retried(self._waiting, error))
                kept = _keep_retried(group, error)
                # The same serial: if the failed append did land, the fold skips this one.
                if len(kept) < len(group):
                    group, attempt = kept, self._attempt(stamp, kept)
            await asyncio.sleep(_RETRY_SECONDS)
        if self.problem is not None:
            logger.info("Events are being stored again.")
            self.problem = None
            self._on_recovery()

    def _attempt(self, stamp: tuple[int, int], group: list[Submission]) -> _Attempt:
        at, suspended_ms = stamp
        records = [submission.seal() for submission in group]
        entry = Entry(at, self._writer, self._serial, records, ENTRY_VERSION, suspended_ms)
        self._sent.append(_Attempt(encode_entry(entry), entry, group))
        return self._sent[-1]


def _keep_retried(submissions: Sequence[Submission], error: UnavailableError) -> list[Submission]:
    for submission in submissions:
        if submission.on_dropped is not None:
            submission.on_dropped(error)
    return [submission for submission in submissions if submission.on_dropped is None]
