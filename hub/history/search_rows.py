"""The rows of the search index. `write/index.py` says what goes in one.

FTS5 can delete a row only if it is given the row's exact text. Left to itself it keeps a plain
copy, which is larger than the index. So `search` keeps none, and `search_rows` has the copy,
compressed if it is long. The two change only here, and together.
"""

import sqlite3
import zlib
from typing import NamedTuple

from hub.history.sql import insert, json_text, select_all

# Each call of zlib gives up the GIL, which a short text does not repay.
_MIN_PACKED_CHARS = 8000
_FASTEST = 1
_WANTED = "id IN (SELECT value FROM json_each(?))"


class SearchRow(NamedTuple):
    id: int
    text: str
    items: list[int]


def store(db: sqlite3.Connection, rows: list[SearchRow]) -> None:
    """A row replaces any that has its id."""
    delete(db, [row.id for row in rows])
    # In order of id, or FTS5 starts a new segment at each step back.
    insert(db, "INSERT INTO search (rowid, text)", sorted((row.id, row.text) for row in rows))
    copies = [(row.id, json_text(row.items), len(row.text), _packed(row.text)) for row in rows]
    insert(db, "INSERT INTO search_rows (id, items, chars, text)", copies)


def delete(db: sqlite3.Connection, ids: list[int]) -> None:
    commands = [("delete", id, text) for id, text in sorted(texts(db, ids).items())]
    insert(db, "INSERT INTO search (search, rowid, text)", commands)
    db.execute(f"DELETE FROM search_rows WHERE {_WANTED}", (json_text(ids),))


def texts(db: sqlite3.Connection, ids: list[int]) -> dict[int, str]:
    """Those of these rows that exist, by id."""
    stored = f"FROM search_rows WHERE {_WANTED} AND typeof(text) = ?"
    plain = select_all(db, f"SELECT json_array(id, text) AS row {stored}", json_text(ids), "text")
    packed = db.execute(f"SELECT id, text {stored}", (json_text(ids), "blob"))
    return dict(plain) | {id: zlib.decompress(text).decode() for id, text in packed}


def items(db: sqlite3.Connection, id: int) -> list[int]:
    keys: list[int] = select_all(db, "SELECT items AS row FROM search_rows WHERE id = ?", id)[0]
    return keys


def _packed(text: str) -> str | bytes:
    return text if len(text) < _MIN_PACKED_CHARS else zlib.compress(text.encode(), _FASTEST)
