"""Keeps a project whole in NATS, and brings it from there to a node that lacks part of it.

A snapshot is a backup, compressed. The holder of the lease stores a new one before the stream drops
what follows the last, and after each erasure. It then drops the entries that held what was erased.
A file in the folder notes that this is owed, so that a crash does not forget it.

A node of the second format may have only part of the history. That part never displaces more.
"""

import asyncio
import contextlib
import gzip
import logging
import shutil
import sqlite3
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, NamedTuple

from hub.history import store
from hub.log import UnavailableError
from hub.log.jetstream import JetStreamLog, Snapshot
from hub.project.pipeline.pipeline import Pipeline
from hub.settings import ProjectSettings
from hub.storage import UnusableDataError

logger = logging.getLogger(__name__)

_OWED_FILE = "erase-through"
_LOOK_SECONDS = 0.5
_RETRY_SECONDS = 2
# Lets the other holders read the entries that are about to go.
_SETTLE_SECONDS = 2
# After a snapshot, the next waits this many times as long as it took.
_REST = 4
# Time for a holder of the whole history to show itself, before a part of it is settled for.
_PATIENCE_SECONDS = 3


class Fetched(NamedTuple):
    snapshot: Snapshot
    # A history file in the folder, or else a checkpoint.
    content: Path | bytes


class SnapshotKeeper:
    def __init__(
        self,
        log: JetStreamLog,
        pipeline: Pipeline,
        settings: ProjectSettings,
        peers_since: Callable[[], int | None],
    ) -> None:
        self._log, self._pipeline, self._folder = log, pipeline, settings.folder
        self._retain_ms = settings.retain
        self._peers_since = peers_since
        self._since = pipeline.history_since_ms or 0
        self._owed_file = self._folder / _OWED_FILE
        # The position through which the stream may hold what has been erased here, or 0.
        self._owed = 0
        with contextlib.suppress(FileNotFoundError):
            # A power cut may leave it empty. The snapshot is owed all the same.
            self._owed = int(self._owed_file.read_text() or 1)
        self._wake = asyncio.Event()
        log.on_release, log.on_erase = self._wake.set, self._owe

    def _owe(self, position: int) -> None:
        self._owed_file.write_text(str(position))
        self._owed = position
        self._wake.set()

    async def share(self) -> None:
        """Store snapshots as they fall due, for ever. One node is enough: the lease holder."""
        warned = False
        while True:
            self._wake.clear()
            try:
                if self._owed or await self._is_due():
                    await self._share_one()
                warned = False
                await self._wake.wait()
            except (UnavailableError, sqlite3.Error, OSError) as error:
                if not warned:
                    logger.warning("Cannot store a snapshot in NATS: %s. Retrying.", error)
                warned = True
                await asyncio.sleep(_RETRY_SECONDS)

    async def _is_due(self) -> bool:
        extent = await self._log.extent()
        if extent.first <= 1 and not extent.is_half_full:
            return False
        stored = await self._log.snapshots.find()
        if stored is None or not stored.has_history or (stored.since_ms or 0) > self._since:
            return True
        middle = (extent.first + extent.last) // 2
        return stored.position + 1 < (middle if extent.is_half_full else extent.first)

    async def _share_one(self) -> None:
        if self._since and self._is_better(await self._usable()):
            # This node is about to take that one up, and must not replace it with less.
            return
        if self._owed:
            await asyncio.sleep(_SETTLE_SECONDS)
        # A copy takes the file's pages as they are, with whatever has yet to be zeroed.
        await self._pipeline.eraser.idle.wait()
        owed, began = self._owed, time.monotonic()
        copy = await self._back_up()
        # It has no name, so it is gone however this ends.
        with tempfile.TemporaryFile(dir=self._folder) as packed:
            position = await asyncio.to_thread(_pack, copy, packed)
            await self._log.snapshots.put(Snapshot(position, self._since or None), packed)
        if owed:
            # A node that is down may have the rest of the history, and need the stream to go on.
            if not self._lacks_history(self._since):
                await self._log.drop_through(min(owed, position))
            if self._owed == owed:
                self._owed = 0
                self._owed_file.unlink(missing_ok=True)
        # The stream may have run past this snapshot meanwhile.
        self._wake.set()
        await asyncio.sleep((time.monotonic() - began) * _REST)

    async def _back_up(self) -> Path:
        """Losing the lease must neither abandon a write half-way, nor leave the copy behind."""
        copying = asyncio.create_task(self._pipeline.recorder.backup())
        try:
            return await asyncio.shield(copying)
        except asyncio.CancelledError:
            copying.add_done_callback(_discard)
            raise

    async def fetch(self) -> Fetched:
        """Return once this node lacks something, and has fetched a snapshot that it can use."""
        if not self._since:
            await self._log.left_behind.wait()
        patient_until, warned = time.monotonic() + _PATIENCE_SECONDS, False
        while True:
            is_behind = self._log.left_behind.is_set()
            try:
                found = await self._usable()
                if found is not None and not found.has_history:
                    is_alone = self._peers_since() is None and time.monotonic() > patient_until
                    found = found if is_alone else None
                if found is not None and (is_behind or self._is_better(found)):
                    self._check_nothing_is_lost(found)
                    return await self._download(found)
            except UnavailableError:
                pass
            except (sqlite3.Error, OSError, EOFError, zlib.error) as error:
                if not warned:
                    logger.error("Cannot take up the project's snapshot: %s. Retrying.", error)
                warned, is_behind = True, False
            await asyncio.sleep(_LOOK_SECONDS if is_behind else _RETRY_SECONDS)

    def _lacks_history(self, since_ms: int) -> bool:
        """Whether anything from before that time would still be kept."""
        return since_ms > max(0, self._pipeline.clock() - self._retain_ms)

    def _check_nothing_is_lost(self, snapshot: Snapshot) -> None:
        since = snapshot.since_ms or 0
        has_older = self._log.opened_at > 0 and self._since < since
        if has_older and self._lacks_history(since):
            raise UnusableDataError(
                f"{self._folder} has older history than the rest of its cluster, but is too far "
                "behind to catch up; keep that folder, and give this hub an empty one with --data"
            )

    async def _usable(self) -> Snapshot | None:
        """The stored snapshot, if the stream still has all that follows it."""
        stored = await self._log.snapshots.find()
        if stored is None or stored.position < self._log.needs_through:
            return None
        return stored if stored.position + 1 >= (await self._log.extent()).first else None

    def _is_better(self, stored: Snapshot | None) -> bool:
        return stored is not None and stored.has_history and (stored.since_ms or 0) < self._since

    async def _download(self, snapshot: Snapshot) -> Fetched:
        with tempfile.TemporaryFile(dir=self._folder) as packed:
            await self._log.snapshots.get(snapshot, packed)
            if not snapshot.has_history:
                return Fetched(snapshot, await asyncio.to_thread(zlib.decompress, packed.read()))
            unpacked = await asyncio.to_thread(_unpack, packed, self._folder, self._log.id)
        return Fetched(snapshot, unpacked)


def _discard(copying: asyncio.Task[Path]) -> None:
    if not copying.cancelled() and copying.exception() is None:
        copying.result().unlink(missing_ok=True)


def _pack(copy: Path, packed: IO[bytes]) -> int:
    """Compress a backup and delete it. Returns its position in the log."""
    try:
        position = store.position_of(copy)
        with copy.open("rb") as plain, gzip.GzipFile("", "wb", 1, packed) as packing:
            # A deletion that comes meanwhile must not find its text in a file of the folder.
            with contextlib.suppress(PermissionError):
                copy.unlink()
            shutil.copyfileobj(plain, packing, 1024 * 1024)
    finally:
        copy.unlink(missing_ok=True)
    return position


def _unpack(packed: IO[bytes], folder: Path, log_id: str) -> Path:
    path = store.scratch_file(folder)
    try:
        with path.open("wb") as plain, gzip.GzipFile(fileobj=packed, mode="rb") as unpacking:
            shutil.copyfileobj(unpacking, plain, 1024 * 1024)
        store.bind_copy(path, log_id)
    except BaseException:
        path.unlink()
        raise
    return path
