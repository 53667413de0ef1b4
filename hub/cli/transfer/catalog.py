"""An export's list of runs, kept on disk so that memory does not grow with history."""

import sqlite3
from collections.abc import Iterable, Iterator
from itertools import groupby

import msgspec

from hub.wire.live import RunSummary

_SCHEMA = """
CREATE TABLE runs (age INTEGER PRIMARY KEY, id TEXT UNIQUE, session BLOB, summary BLOB);
CREATE TABLE names (name TEXT PRIMARY KEY COLLATE NOCASE, claimed INTEGER);
"""
_decode = msgspec.json.Decoder(RunSummary).decode


class Catalog:
    def __init__(self) -> None:
        # With no name, SQLite uses a private file that it deletes on closing.
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)
        self.close = self._db.close

    def add_runs(self, newest_first: Iterable[RunSummary]) -> int:
        rows = ((run.id, _session_key(run), msgspec.json.encode(run)) for run in newest_first)
        sql = "INSERT OR IGNORE INTO runs (id, session, summary) VALUES (?, ?, ?)"
        return self._db.executemany(sql, rows).rowcount

    def get(self, id: str | None) -> RunSummary | None:
        row = self._db.execute("SELECT summary FROM runs WHERE id = ?", (id,)).fetchone()
        return _decode(row[0]) if row else None

    def oldest_first(self) -> Iterator[RunSummary]:
        for (summary,) in self._db.execute("SELECT summary FROM runs ORDER BY age DESC"):
            yield _decode(summary)

    def sessions(self) -> Iterator[Iterator[RunSummary]]:
        """The runs of each session. Sessions, and the runs in one, come oldest first."""
        rows = self._db.execute(
            "SELECT max(age) OVER (PARTITION BY session) AS began, summary FROM runs "
            "ORDER BY began DESC, age DESC"
        )
        for _, session in groupby(rows, key=lambda row: row[0]):
            yield (_decode(row[1]) for row in session)

    def add_files(self, names: Iterable[str]) -> None:
        """Note the files that the folder already has."""
        rows = ((name,) for name in names if name.isascii())
        self._db.executemany("INSERT OR IGNORE INTO names VALUES (?, 0)", rows)

    def claim(self, name: str) -> bool:
        """Take a file name, unless this export has it, or the folder has it in another case."""
        cursor = self._db.execute(
            "INSERT INTO names VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET claimed = 1 "
            "WHERE NOT claimed AND name = excluded.name COLLATE BINARY",
            (name,),
        )
        return cursor.rowcount == 1


def _session_key(run: RunSummary) -> bytes:
    return msgspec.json.encode([run.session_id] if run.session_id else run.id)
