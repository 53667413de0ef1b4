"""Moves many rows in few steps.

SQLite gives up the GIL at every step, and a thread may then wait milliseconds to get it back from
a busy event loop. So neither `executemany` nor a cursor suits more than a handful of rows.
"""

import sqlite3
from collections.abc import Iterable, Sequence
from itertools import chain
from types import NoneType
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")
Row = tuple[Any, ...]
_STATEMENT_ROWS = (1024, 256, 64, 16, 4, 1)
encode = msgspec.json.Encoder().encode
decode = msgspec.json.Decoder().decode

# Without an adapter, `sqlite3` spends half a microsecond on each of these, looking for one.
for _kind in (NoneType, bool, bytes):
    sqlite3.register_adapter(_kind, lambda value: value)


def json_text(value: Any) -> str:
    """A value for `json_each`, which takes no blob."""
    return encode(value).decode()


def insert(db: sqlite3.Connection, verb: str, given: Iterable[Row], suffix: str = "") -> None:
    rows = list(given)
    done = 0
    for size in _STATEMENT_ROWS:
        while len(rows) - done >= size:
            values = ",".join([f"({','.join('?' * len(rows[0]))})"] * size)
            db.execute(f"{verb} VALUES {values} {suffix}", [*chain(*rows[done : done + size])])
            done += size


def replace(db: sqlite3.Connection, table: str, rows: Sequence[msgspec.Struct]) -> None:
    """Store rows whose fields are named as the table's columns."""
    if rows:
        columns = ", ".join(rows[0].__struct_fields__)
        insert(db, f"REPLACE INTO {table} ({columns})", map(msgspec.structs.astuple, rows))


def bodies(db: sqlite3.Connection, kind: type[T], source: str, *values: Any) -> list[T]:
    """The decoded bodies of a few rows. `source` is a table with its `WHERE`."""
    rows = db.execute(f"SELECT body FROM {source} ORDER BY n", values)
    return [msgspec.json.decode(body, type=kind) for (body,) in rows]


def select_all(db: sqlite3.Connection, query: str, *values: Any) -> list[Any]:
    """Every value of the query's column `row`, which holds numbers or JSON."""
    (joined,) = db.execute(f"SELECT group_concat(row) FROM ({query})", values).fetchone()
    rows: list[Any] = decode(f"[{joined or ''}]")
    return rows


def select_columns(
    db: sqlite3.Connection, columns: Iterable[str], source: str, *values: Any
) -> list[list[Any]]:
    """A list for each column. They must hold numbers, never null. Quicker than a list a row."""
    joined = ", ".join(f"group_concat({column})" for column in columns)
    texts = db.execute(f"SELECT {joined} FROM {source}", values).fetchone()
    return [decode(f"[{text or ''}]") for text in texts]
