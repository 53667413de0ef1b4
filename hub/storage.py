"""The data folder: its lock, and how its SQLite files are checked, opened and migrated.

One hub at a time uses a folder. A file that is damaged, foreign or too new is refused without being
written to. A migration applies whole or not at all, and a commit survives a power cut.
"""

import logging
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from hub.wire.base import InvalidInputError

logger = logging.getLogger(__name__)

_MAGIC = b"SQLite format 3\0"
_READER_MS = 100
_TEMPLATES = threading.Lock()


class UnusableDataError(InvalidInputError):
    """The data folder cannot be used as it is. Nothing in it has been changed."""


def damaged(path: Path, detail: object) -> UnusableDataError:
    return UnusableDataError(
        f"{path} is damaged ({detail}); restore a backup, or choose another folder with --data"
    )


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Make the folder if need be, and keep other hubs out of it."""
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        create_private(folder / "lock")
    except OSError as error:
        raise UnusableDataError(
            f"cannot write to the data folder {folder} ({error.strerror}); "
            "choose another with --data"
        ) from None
    # SQLite's lock works on every platform, and dies with the process.
    with closing(sqlite3.connect(folder / "lock", timeout=0, isolation_level=None)) as lock:
        try:
            lock.execute("PRAGMA journal_mode = OFF")
            lock.execute("BEGIN EXCLUSIVE")
        except sqlite3.Error:
            raise UnusableDataError(
                f"another hub is using {folder}; stop it, or choose another folder with --data"
            ) from None
        yield


def create_private(path: Path) -> None:
    """SQLite gives a file's journals the permissions of the file."""
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    # A copy, such as a restored backup, has whatever permissions its copier gave it.
    for file in (path, *path.parent.glob(f"{path.name}-*")):
        # A volume may fix its own permissions, or belong to a group that the hub is in.
        with suppress(OSError):
            file.chmod(0o600)


def kept_secret(path: Path, new: str) -> str:
    """The secret in a private file, which gets `new` if it has none."""
    create_private(path)
    secret = path.read_text().strip()
    if not secret:
        path.write_text(new)
    return secret or new


@dataclass(frozen=True)
class Schema:
    """`migrations[i]` takes a file from version i to i + 1. Never edit a released one."""

    application_id: int
    # A script, or a script and a function that fills its tables in the same transaction.
    migrations: Sequence[str | tuple[str, Callable[[sqlite3.Connection], None]]]

    def check(self, path: Path) -> None:
        """Refuse a file that is damaged, foreign or too new, without writing to it."""
        try:
            with path.open("rb") as file:
                header = file.read(len(_MAGIC))
        except FileNotFoundError:
            return
        except OSError as error:
            raise UnusableDataError(f"cannot read {path} ({error.strerror})") from None
        if not header:
            return
        if header != _MAGIC:
            raise damaged(path, "it is not a SQLite file")
        try:
            with closing(peek(path)) as db:
                (owner,) = db.execute("PRAGMA application_id").fetchone()
                (version,) = db.execute("PRAGMA user_version").fetchone()
                tables = db.execute(
                    "SELECT name FROM sqlite_schema WHERE type = 'table'"
                ).fetchall()
                if owner == self.application_id and version <= len(self.migrations):
                    for (table,) in tables:
                        db.execute(f'SELECT 1 FROM "{table}" LIMIT 1').fetchall()
        except sqlite3.DatabaseError as error:
            raise damaged(path, error) from None
        if tables and owner != self.application_id:
            raise damaged(path, "it is not a Livehub file")
        if version > len(self.migrations):
            raise UnusableDataError(
                f"{path} has schema version {version}, from a newer Livehub; "
                f"this one reads up to {len(self.migrations)}, so upgrade it"
            )

    def open(self, path: Path, journal_bytes: int) -> sqlite3.Connection:
        """A connection for one writer, at the latest version. A commit is on disk."""
        self.check(path)
        create_private(path)
        db = sqlite3.connect(
            path, isolation_level=None, check_same_thread=False, cached_statements=256
        )
        try:
            (version,) = db.execute("PRAGMA user_version").fetchone()
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA secure_delete = ON")
            # On macOS a plain fsync leaves the data in the drive's cache. Elsewhere this is unused.
            db.execute("PRAGMA fullfsync = ON")
            db.execute(f"PRAGMA journal_size_limit = {journal_bytes}")
            db.execute(f"PRAGMA wal_autocheckpoint = {max(16, journal_bytes // 4096)}")
            if version == 0:
                self._create(db)
            elif version < len(self.migrations):
                logger.info("Upgrading %s. This happens once, and is safe to interrupt.", path)
                self._migrate(db, version)
        except sqlite3.Error as error:
            db.close()
            raise UnusableDataError(f"cannot write to {path} ({error})") from None
        return db

    def _create(self, db: sqlite3.Connection) -> None:
        """Copy an empty database in, as one commit. Migrating each of many projects is slow."""
        with closing(sqlite3.connect(":memory:")) as own:
            # Through a copy of its own, so that no thread waits for another's disk.
            with _TEMPLATES:
                self._template.backup(own)
            own.backup(db)

    @cached_property
    def _template(self) -> sqlite3.Connection:
        db = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        weakref.finalize(self, db.close)
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        self._migrate(db, 0)
        return db

    def _migrate(self, db: sqlite3.Connection, version: int) -> None:
        for number, migration in enumerate(self.migrations[version:], version + 1):
            script, fill = (migration, None) if isinstance(migration, str) else migration
            db.executescript(f"BEGIN; {script}")
            if fill is not None:
                fill(db)
            db.execute(f"PRAGMA application_id = {self.application_id}")
            db.execute(f"PRAGMA user_version = {number}")
            db.execute("COMMIT")


def empty_journal(db: sqlite3.Connection) -> bool:
    """Move the write-ahead file into the database and cut it off, unless a reader needs it."""
    (usual,) = db.execute("PRAGMA busy_timeout").fetchone()
    # Nothing can be written during this wait.
    db.execute(f"PRAGMA busy_timeout = {_READER_MS}")
    try:
        is_blocked, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    finally:
        db.execute(f"PRAGMA busy_timeout = {usual}")
    return not is_blocked


def peek(path: Path) -> sqlite3.Connection:
    """A read-only connection that leaves no journal files behind a cleanly closed database."""
    has_journal = path.with_name(path.name + "-wal").exists()
    mode = "mode=ro" if has_journal else "immutable=1"
    return sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
