"""Keeps the history file a short step behind the engine, and checkpoints the engine into it.

Rows, the log position that they reach, and any checkpoint go into one transaction. So after a crash
the log is replayed from the checkpoint, and only the changes past that position are written again.
"""

import asyncio
import contextlib
import logging
import sqlite3
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from hub.engine.changes import Changes
from hub.engine.checkpoints import Checkpoint
from hub.engine.engine import Engine
from hub.history.erase import deletion, retention
from hub.history.store import Saved, Store
from hub.history.write import writer

logger = logging.getLogger(__name__)

_GATHER_SECONDS = 0.1
_RETRY_SECONDS = 0.5
_EXPIRE_SECONDS = 2
_CHECKPOINT_SECONDS = 60
# A call takes as long to replay as this many bytes of tokens.
_REPLAY_BYTES_A_SPAN = 1600
# A run takes about 5 µs to encode.
_RUNS_AT_ONCE = 1500
_RUNS_A_SLICE = 500
# Past either of these the fold waits for the writer, and so, in turn, do producers.
_MAX_SPANS = 2000
_MAX_BYTES = 8 * 1024 * 1024
_OVER_CAP = (
    "The data folder is over --max-size, and only runs that have not ended are left in it. "
    "End some, or raise the limit."
)


class Recorder:
    def __init__(
        self,
        store: Store,
        engine: Engine,
        *,
        saved: Saved,
        clock: Callable[[], int],
        on_checkpoint: Callable[[int], Awaitable[None]],
        on_unresolved: Callable[[set[str]], None],
        on_removed: Callable[[deletion.Removed], None],
        on_expiring: Callable[[dict[str, int]], bool],
        max_replay_bytes: Callable[[], float],
    ) -> None:
        self.problem: str | None = None
        self.warning: str | None = None
        # For a log that drops its oldest entries, however large a checkpoint is.
        self._max_replay_bytes = max_replay_bytes
        # Told of the sources whose inputs referred to something that history does not have.
        self._on_unresolved = on_unresolved
        # Told of the runs that have left history, whether they were deleted or expired.
        self._on_removed = on_removed
        # Told of the inputs that are about to expire. True means that a producer must hear first.
        self._on_expiring = on_expiring
        self._announced_at = clock()
        self._store, self._engine, self._clock = store, engine, clock
        self._on_checkpoint = on_checkpoint
        self._log_bytes = store.retention.log_bytes
        self._pending = Changes()
        self._pending_bytes = 0
        self._recovering_to = self._written = saved.position
        self._stored = saved.stored
        self._position = 0
        # The changes, position and checkpoint of a write that has yet to succeed.
        self._unwritten: tuple[Changes, int, Checkpoint | None] | None = None
        self._since_checkpoint = self._checkpoint_bytes = 0
        self._checkpointed_at = self._expired_at = time.monotonic()
        self._writing = asyncio.Lock()
        self._has_work = asyncio.Event()
        self._has_room = asyncio.Event()
        self._hurry = asyncio.Event()

    def add(self, position: int, changes: Changes, size: int) -> None:
        self._position = position
        self._since_checkpoint += size + len(changes.boundaries) * _REPLAY_BYTES_A_SPAN
        # A restart replays from the checkpoint, and history may be ahead of that.
        if position > self._recovering_to:
            self._pending.merge(changes)
            self._pending_bytes += size
            self._has_work.set()

    async def room(self) -> None:
        max_bytes = min(_MAX_BYTES, self._log_bytes // 2)
        while len(self._pending.boundaries) > _MAX_SPANS or self._pending_bytes > max_bytes:
            self._has_room.clear()
            self._hurry.set()
            await self._has_room.wait()

    async def catch_up(self) -> None:
        """Make all that has been applied visible to queries, if the disk allows."""
        if self._written < self._position and self.problem is None:
            # Shielded: a reader that hangs up must not abandon a write half-way.
            await asyncio.shield(self._try_write(self._position))

    async def run(self) -> None:
        expiring = False
        while True:
            if self.problem is not None:
                await asyncio.sleep(_RETRY_SECONDS)
            elif not expiring:
                await _wait(self._has_work, _EXPIRE_SECONDS)
                await _wait(self._hurry, _GATHER_SECONDS)
            await asyncio.shield(self._try_write(self._position))
            if expiring or time.monotonic() - self._expired_at > _EXPIRE_SECONDS:
                expiring = await self._expire()

    async def finish(self) -> None:
        """Write everything with a checkpoint, so that the next start has nothing to replay."""
        await self._try_write(self._position, checkpoint=True)

    async def checkpoint(self) -> None:
        """Write everything with a checkpoint, or raise `sqlite3.Error`."""

        async def write() -> None:
            async with self._writing:
                await self._write(checkpoint=True)

        # Shielded, so that a hub that is stopping does not abandon a write half-way.
        await asyncio.shield(write())

    async def report_removed(self) -> None:
        self._on_removed(await self._store.write(deletion.take_removed))

    async def backup(self) -> Path:
        """A copy whose checkpoint and history stand at the same entry, so that it needs no log."""
        async with self._writing:
            await self._write(checkpoint=True)
            snapshot = self._store.snapshot()
        return await asyncio.to_thread(self._store.copy, snapshot)

    async def _try_write(self, position: int, *, checkpoint: bool = False) -> None:
        async with self._writing:
            checkpoint = checkpoint or self._checkpoint_is_due()
            if self._written >= position and not checkpoint and self._unwritten is None:
                return
            try:
                await self._write(checkpoint=checkpoint)
            except sqlite3.Error as error:
                if self.problem is None:
                    logger.error("Cannot write history: %s. Retrying.", error)
                self.problem = f"cannot write history to the data folder: {error}"
            else:
                if self.problem is not None:
                    logger.info("History is being written again.")
                self.problem = None

    def _checkpoint_is_due(self) -> bool:
        # Replay stays short, and checkpoints never cost more than the log that they replace.
        worth_one = max(self._log_bytes, self._checkpoint_bytes)
        grown = self._since_checkpoint > min(worth_one, self._max_replay_bytes())
        old = time.monotonic() - self._checkpointed_at > _CHECKPOINT_SECONDS
        return grown or (old and self._since_checkpoint > 0)

    async def _write(self, *, checkpoint: bool) -> None:
        if self._unwritten is not None:
            await self._commit(*self._unwritten)
        if self._position < self._recovering_to:
            return
        if checkpoint:
            await self._prepare_checkpoint()
        if self._pending_bytes:
            await self._retain(retention.make_room, self._clock(), self._pending_bytes)
        changes, self._pending, self._pending_bytes = self._pending, Changes(), 0
        self._has_work.clear()
        self._hurry.clear()
        self._has_room.set()
        state = self._engine.checkpoint() if checkpoint else None
        if state is not None:
            self._since_checkpoint, self._checkpoint_bytes = 0, state.cost
            self._checkpointed_at = time.monotonic()
        await self._commit(changes, self._position, state)

    async def _prepare_checkpoint(self) -> None:
        """Encode the changed runs in slices, so that only the busy ones are left to do at once."""
        checkpointer = self._engine.checkpointer
        changed = list(checkpointer.changed)
        for at in range(0, len(changed), _RUNS_A_SLICE) if len(changed) > _RUNS_AT_ONCE else ():
            checkpointer.encode_runs(changed[at : at + _RUNS_A_SLICE])
            await asyncio.sleep(0)

    async def _commit(self, changes: Changes, position: int, checkpoint: Checkpoint | None) -> None:
        self._unwritten = changes, position, checkpoint
        writing = self._store.write(writer.write, changes, position, checkpoint, self._stored)
        unresolved, self._stored = await writing
        self._on_unresolved(unresolved)
        self._unwritten, self._written = None, position
        if checkpoint is not None:
            await self._on_checkpoint(position)

    async def _expire(self) -> bool:
        self._expired_at = time.monotonic()
        now = await self._announce_expiry()
        async with self._writing:
            more = await self._retain(retention.expire, now)
            over = not more and await self._retain(retention.is_over_cap)
        # After a failure the notes stay, and are taken the next time.
        with contextlib.suppress(sqlite3.Error):
            await self.report_removed()
        if over and self.warning is None:
            logger.warning(_OVER_CAP)
        self.warning = _OVER_CAP if over else None
        return bool(more)

    async def _announce_expiry(self) -> int:
        """The time to expire by. What a producer has only now been told of waits a round."""
        before, now, age = self._announced_at, self._clock(), self._store.retention.max_age_ms
        try:
            inputs = await self._store.write(deletion.inputs_ended_between, before - age, now - age)
        except sqlite3.Error:
            return before
        self._announced_at = now
        return before if self._on_expiring(inputs) else now

    async def _retain(self, step: Callable[..., bool | None], *args: int) -> bool | None:
        try:
            return await self._store.write(step, self._store.folder, self._store.retention, *args)
        except (sqlite3.Error, OSError) as error:
            if self.problem is None:
                logger.warning("Cannot expire old runs: %s.", error)
            return None


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
