"""The log of a single hub: one row for each entry since the last checkpoint.

`append` returns once SQLite has synced the entry to disk. One thread does all the I/O, so the event
loop never waits for the disk. Entries are read from the file only to replay them at start.
"""

import asyncio
import contextlib
import secrets
import sqlite3
import zlib
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hub.storage import Schema, UnusableDataError, damaged, empty_journal, peek, transaction
from hub.wire.base import UnavailableError

FILE = "log.db"
_RELEASE_STEPS = 16
_PAGE_BYTES = 4096
# Small, because appends wait while it is copied into the file.
_JOURNAL_BYTES = 4 * 1024 * 1024
# Entries of these sizes are stored compressed. Tokens shrink tenfold, which keeps the journal's
# copying short. A larger entry would take longer to compress than to write.
_COMPRESSED_BYTES = range(2 * 1024, 128 * 1024)
_ZLIB_START = b"\x78\x01"
SCHEMA = Schema(
    application_id=0x4C484C47,
    migrations=[
        """
        CREATE TABLE log (id TEXT NOT NULL, released INTEGER NOT NULL);
        CREATE TABLE entries (position INTEGER PRIMARY KEY, data BLOB NOT NULL)
        """
    ],
)


def check(folder: Path, log_id: str, checkpoint: int, recorded: int) -> None:
    """Refuse a log that does not go with a history at these positions."""
    path = folder / FILE
    SCHEMA.check(path)
    found = None
    if path.exists() and path.stat().st_size:
        with contextlib.closing(peek(path)) as db, contextlib.suppress(sqlite3.OperationalError):
            found = _extent(db)
    if found is None:
        if checkpoint < recorded:
            raise damaged(path, "it is missing or empty, and history needs its latest entries")
        return
    own_id, released, last = found
    if own_id != log_id and (log_id or last > released or released != checkpoint):
        raise UnusableDataError(
            f"{path} and the history beside it are from different hubs; "
            "to restore a backup, put it in an empty folder"
        )
    if released > checkpoint or last < recorded:
        raise damaged(path, "it does not hold the entries that history needs")


def _extent(db: sqlite3.Connection) -> tuple[str, int, int] | None:
    query = "SELECT id, released, coalesce((SELECT max(position) FROM entries), released) FROM log"
    found: tuple[str, int, int] | None = db.execute(query).fetchone()
    return found


class SqliteLog:
    node = "local"

    def __init__(self, folder: Path, start: int, usual_bytes: int) -> None:
        self._db = SCHEMA.open(folder / FILE, min(usual_bytes, _JOURNAL_BYTES))
        found = _extent(self._db)
        if found is None:
            found = secrets.token_hex(4), start, start
            self._db.execute("INSERT INTO log VALUES (?, ?)", found[:2])
        self.id, self._released, self._last = found
        # To zero each released entry would be to write it twice, so `erase_released` does that.
        self._db.execute("PRAGMA secure_delete = FAST")
        self._db.execute("PRAGMA temp_store = MEMORY")
        self._last_at_open, self._releasable = self._last, self._released
        self._spare_pages = usual_bytes * 5 // 4 // _PAGE_BYTES
        self._thread = ThreadPoolExecutor(1, "log")
        self._appended: asyncio.Queue[tuple[int, bytes]] = asyncio.Queue()

    async def append(self, data: bytes) -> None:
        entry = self._last + 1, data
        try:
            await asyncio.wrap_future(self._thread.submit(self._insert, entry))
        except sqlite3.Error as error:
            raise UnavailableError(f"cannot write to the data folder: {error}") from None
        self._last += 1
        self._appended.put_nowait(entry)

    def _insert(self, entry: tuple[int, bytes]) -> None:
        position, data = entry
        as_it_is = len(data) not in _COMPRESSED_BYTES and not data.startswith(_ZLIB_START)
        stored = data if as_it_is else zlib.compress(data, 1)
        # REPLACE, since a commit that reported a failure may yet have reached the disk.
        self._db.execute("REPLACE INTO entries VALUES (?, ?)", (position, stored))

    async def follow(self, after: int) -> AsyncIterator[tuple[int, bytes]]:
        for position in range(after + 1, self._last_at_open + 1):
            yield position, await asyncio.wrap_future(self._thread.submit(self._read, position))
        while True:
            yield await self._appended.get()

    def _read(self, position: int) -> bytes:
        try:
            row = self._db.execute("SELECT data FROM entries WHERE position = ?", (position,))
            stored = bytes(row.fetchone()[0])
            return zlib.decompress(stored) if stored.startswith(_ZLIB_START) else stored
        except (sqlite3.Error, TypeError, zlib.error):
            raise damaged(Path(FILE), f"entry {position} cannot be read") from None

    async def release(self, position: int) -> None:
        self._releasable = position
        # In steps, so that appends go on between them.
        step = (position - self._released) // _RELEASE_STEPS + 1
        # A failure only leaves the entries for the next time.
        with contextlib.suppress(sqlite3.Error):
            while self._released < position:
                through = min(position, self._released + step)
                await asyncio.wrap_future(self._thread.submit(self._delete_through, through))
                self._released = through

    def _delete_through(self, position: int) -> None:
        with transaction(self._db):
            self._db.execute("DELETE FROM entries WHERE position <= ?", (position,))
            self._db.execute("UPDATE log SET released = ?", (position,))
        # Room for the usual log is kept, since the next entries will need it again.
        (free,) = self._db.execute("PRAGMA freelist_count").fetchone()
        if free > self._spare_pages:
            self._db.executescript(f"PRAGMA incremental_vacuum({free - self._spare_pages})")
            # The file itself shrinks only when the journal is copied into it.
            self._db.execute("PRAGMA wal_checkpoint(PASSIVE)")

    async def erase_released(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._rewrite))

    def _rewrite(self) -> None:
        """This is quick just after a checkpoint, when the file holds next to nothing."""
        if self._released < self._releasable:
            self._delete_through(self._releasable)
        self._db.execute("VACUUM")
        if not empty_journal(self._db):
            raise sqlite3.OperationalError(f"another program is reading {FILE}")

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._close))
        self._thread.shutdown()

    def _close(self) -> None:
        # No more entries will need the room that was kept for them.
        with contextlib.suppress(sqlite3.Error):
            self._db.executescript("PRAGMA incremental_vacuum")
        self._db.close()
