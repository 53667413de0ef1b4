"""The history file, with one thread that writes and several that read."""

import asyncio
import logging
import sqlite3
import tempfile
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import NamedTuple, ParamSpec, TypeVar

import msgspec

from hub.engine.checkpoints import Checkpoint
from hub.history import lanes
from hub.history.erase import page_gaps
from hub.history.erase.retention import Retention
from hub.history.lanes import Query
from hub.history.schema import FILE, SCHEMA
from hub.history.write import checkpoints
from hub.storage import damaged, empty_journal, peek

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
_BACKUP_PREFIX = "backup-in-progress-"


class Saved(NamedTuple):
    """Where a history file stands in its log."""

    log_id: str = ""
    position: int = 0
    since_ms: int | None = None
    checkpoint_position: int = 0
    checkpoint: Checkpoint | None = None
    stored: checkpoints.Stored = checkpoints.Stored()


def read_saved(folder: Path) -> Saved:
    """Check the file and read its place, without changing it."""
    path = folder / FILE
    SCHEMA.check(path)
    if not path.exists():
        return Saved()
    try:
        with closing(peek(path)) as db:
            if db.execute("PRAGMA user_version").fetchone() == (0,):
                return Saved()
            query = "SELECT log_id, position, since_ms FROM progress"
            log_id, position, since_ms = db.execute(query).fetchone()
            return Saved(log_id, position, since_ms, *checkpoints.read(db))
    except (sqlite3.Error, zlib.error, TypeError, msgspec.DecodeError) as error:
        raise damaged(path, error) from None


def scratch_file(folder: Path) -> Path:
    """A private file for a copy of history. If it is left behind, the next opening removes it."""
    with tempfile.NamedTemporaryFile(prefix=_BACKUP_PREFIX, dir=folder, delete=False) as file:
        return Path(file.name)


def position_of(copy: Path) -> int:
    with closing(peek(copy)) as db:
        return int(db.execute("SELECT position FROM progress").fetchone()[0])


def bind_copy(copy: Path, log_id: str) -> None:
    """Have a copy follow a log again. The commit also puts the whole file on disk."""
    with closing(sqlite3.connect(copy, isolation_level=None)) as db:
        db.execute("UPDATE progress SET log_id = ?", (log_id,))


def has_history(folder: Path) -> bool:
    return (folder / FILE).exists()


def remove_history(folder: Path, *, replacement: Path | None = None) -> None:
    """Remove a closed history file, with its journals and copies, and put another in its place."""
    for path in (*folder.glob(f"{FILE}-*"), folder / FILE, *folder.glob(_BACKUP_PREFIX + "*")):
        if path != replacement:
            path.unlink(missing_ok=True)
    if replacement is not None:
        replacement.replace(folder / FILE)


class Store:
    def __init__(self, folder: Path, keep: Retention) -> None:
        self.retention = keep
        self.folder, self._path = folder, folder / FILE
        self._db = SCHEMA.open(self._path, keep.journal_bytes)
        self._vacuum_once()
        # Open until SQLite has closed the file: closing any descriptor drops the process's locks.
        self._file = self._path.open("r+b", buffering=0)
        self._db.execute("PRAGMA cache_size = -8192")
        self._db.execute("PRAGMA temp_store = MEMORY")
        self._writer = ThreadPoolExecutor(1, "history")
        self._readers = {lane: ThreadPoolExecutor(n, lane) for lane, n in lanes.THREADS.items()}
        self._local = threading.local()
        self._connections: list[sqlite3.Connection] = []
        for leftover in folder.glob(_BACKUP_PREFIX + "*"):
            leftover.unlink()

    def _vacuum_once(self) -> None:
        """Earlier formats did not zero what they deleted, so it may be anywhere in the file."""
        if self._db.execute("SELECT needs_vacuum FROM progress").fetchone() == (0,):
            return
        try:
            self._db.execute("VACUUM")
            self._db.execute("UPDATE progress SET needs_vacuum = 0")
            empty_journal(self._db)
        except sqlite3.OperationalError as error:
            logger.warning(
                "Cannot rewrite %s (%s), so deleted text may stay in it. That needs free space "
                "of twice its size, and is tried again at the next start.",
                self._path,
                error,
            )

    async def empty_journal_and_zero(self, maps: list[int]) -> bool:
        """Zero the gaps in some pages. False means that a reader is in the way, so try again."""

        def step(db: sqlite3.Connection) -> bool:
            if not empty_journal(db):
                return False
            page_gaps.zero(db, self._file, maps)
            return True

        return await self.write(step)

    def bind(self, log_id: str, since_ms: int | None) -> None:
        """Note which log this history follows, and since when if not from its start."""
        self._db.execute("UPDATE progress SET log_id = ?, since_ms = ?", (log_id, since_ms))

    async def write(self, step: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a function that changes the file, on the writer's thread."""
        return await asyncio.wrap_future(self._writer.submit(step, self._db, *args, **kwargs))

    async def read(self, query: Query[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a query function on one snapshot of the file."""

        def run() -> T:
            if not hasattr(self._local, "db"):
                self._local.db = self._connect()
                self._connections.append(self._local.db)
            self._local.db.execute("BEGIN")
            try:
                return query(self._local.db, *args, **kwargs)
            finally:
                self._local.db.rollback()

        return await asyncio.wrap_future(self._readers[lanes.lane_of(query)].submit(run))

    def _connect(self) -> sqlite3.Connection:
        db = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        db.execute("PRAGMA query_only = true")
        return db

    def snapshot(self) -> sqlite3.Connection:
        """A connection that goes on seeing the file as it is now."""
        db = self._connect()
        db.execute("BEGIN")
        db.execute("SELECT 1 FROM progress").fetchall()
        return db

    def copy(self, snapshot: sqlite3.Connection) -> Path:
        """Copy a snapshot to a file that the caller deletes. It belongs to no log."""
        path = scratch_file(self.folder)
        try:
            with closing(snapshot), closing(sqlite3.connect(path, isolation_level=None)) as copy:
                snapshot.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
                copy.execute("UPDATE progress SET log_id = ''")
        except BaseException:
            path.unlink()
            raise
        return path

    def close(self) -> None:
        for readers in self._readers.values():
            readers.shutdown(wait=False, cancel_futures=True)
        for db in self._connections:
            db.interrupt()
        for readers in self._readers.values():
            readers.shutdown()
        self._writer.shutdown()
        for db in (*self._connections, self._db):
            db.close()
        self._file.close()
