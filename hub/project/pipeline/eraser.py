"""Removes every trace of what has been deleted from this hub's data folder.

Deleting a row leaves its text in the log, the last checkpoint, the search index, the journals and
the unused parts of pages. A pass clears each of those in turn, in steps between which history goes
on being written. A pass covers everything deleted before it began, so deletions share passes.
History notes each deletion until a pass has covered it, so after a crash the next start makes one.
"""

import asyncio
import contextlib
import logging
import math
import sqlite3
import time

from hub.engine.changes import Changes
from hub.engine.state import State
from hub.history.erase import deletion, page_gaps, retention, search_merge
from hub.history.schema import FILE
from hub.history.store import Store
from hub.history.write.recorder import Recorder
from hub.log import Log, UnavailableError

logger = logging.getLogger(__name__)

# About 32 MB of the file.
_MAPS_A_STEP = 10
_RETRY_SECONDS = 2
_READER_SECONDS = 0.25
# Runs expire all the time and a pass reads the whole file, so those passes get a share of the time.
_EXPIRY_SHARE = 0.01
_SOON_SECONDS = 3


class Eraser:
    def __init__(self, store: Store, recorder: Recorder, log: Log, state: State) -> None:
        self._store, self._recorder, self._log, self._state = store, recorder, log, state
        self._exact_texts = set(state.exact_texts)
        # When the next pass is due, and when the next that clears only the log and checkpoint is.
        self._pass_at = self._checkpoint_at = math.inf
        self._rested_at = 0.0
        # Gets the outcome of the next round: None, or why it failed.
        self._next_round: asyncio.Future[Exception | None] = asyncio.Future()
        self._wake = asyncio.Event()
        # Clear during a round.
        self.idle = asyncio.Event()

    async def erase(self) -> None:
        """Return once all that has been deleted so far is in no file."""
        self._pass_by(0)
        cause = await asyncio.shield(self._next_round)
        if cause is not None:
            raise UnavailableError(
                f"what was deleted is still in the data folder's files ({cause}); "
                "the hub keeps trying to erase it"
            )

    def observe(self, changes: Changes) -> None:
        if changes.deleted:
            # Another node may have been asked. Its deletion may come in several entries.
            self._pass_by(time.monotonic() + _SOON_SECONDS)
        settled_secret = False
        if changes.commands:
            settled_secret = not self._exact_texts <= self._state.exact_texts.keys()
            self._exact_texts = set(self._state.exact_texts)
        if settled_secret or changes.secret_in_log:
            self._checkpoint_at = min(self._checkpoint_at, time.monotonic() + _SOON_SECONDS)
            self._wake.set()

    def note_expiry(self) -> None:
        self._pass_by(max(self._rested_at, time.monotonic() + _SOON_SECONDS))

    def _pass_by(self, at: float) -> None:
        self._pass_at = min(self._pass_at, at)
        self._wake.set()

    async def run(self, ready: asyncio.Event) -> None:
        await ready.wait()
        if await self._store.write(deletion.unerased):
            self._pass_by(0)
        failing = False
        while True:
            self.idle.set()
            await self._wait_until_due()
            self.idle.clear()
            this_round, self._next_round = self._next_round, asyncio.Future()
            try:
                await self._do_what_is_due()
                this_round.set_result(None)
            except (sqlite3.Error, OSError) as cause:
                if not failing:
                    logger.error("Cannot erase deleted text: %s. Retrying.", cause)
                self._pass_by(time.monotonic() + _RETRY_SECONDS)
                this_round.set_result(cause)
            failing = this_round.result() is not None

    async def _wait_until_due(self) -> None:
        while (due := min(self._pass_at, self._checkpoint_at)) > time.monotonic():
            self._wake.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if due == math.inf else due - time.monotonic()):
                    await self._wake.wait()

    async def _do_what_is_due(self) -> None:
        began, self._checkpoint_at = time.monotonic(), math.inf
        if self._pass_at > began:
            await self._clear_log_and_checkpoint()
            await self._zero_gaps([])
            return
        self._pass_at = math.inf
        await self._make_pass()
        self._rested_at = began + (time.monotonic() - began) / _EXPIRY_SHARE

    async def _make_pass(self) -> None:
        write = self._store.write
        await self._clear_log_and_checkpoint()
        count = await write(deletion.unerased)
        while await write(retention.go_on_deleting):
            pass
        await write(search_merge.begin, self._store.folder / FILE)
        while not await write(search_merge.step):
            pass
        maps = await write(page_gaps.pointer_maps)
        for at in range(0, max(1, len(maps)), _MAPS_A_STEP):
            await self._zero_gaps(maps[at : at + _MAPS_A_STEP])
        await write(deletion.note_erased, count)

    async def _clear_log_and_checkpoint(self) -> None:
        await self._recorder.checkpoint()
        await self._log.erase_released()

    async def _zero_gaps(self, maps: list[int]) -> None:
        # A backup or a long query may still be reading the file as it was.
        while not await self._store.empty_journal_and_zero(maps):  # noqa: ASYNC110
            await asyncio.sleep(_READER_SECONDS)
