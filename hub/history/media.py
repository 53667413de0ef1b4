"""Stores each piece of binary content once, for as long as something stored refers to it.

A row of `media_uses` says that a run's events refer to one, or that a value of a model's input
does, which later runs may share. Triggers in `schema.py` delete the content with its last use.
"""

import sqlite3
from collections.abc import Iterable

from hub.engine.changes import Changes
from hub.history.sql import encode, insert, json_text, select_all
from hub.parsing.media import ids_in


def note_values(db: sqlite3.Connection, values: Iterable[tuple[int, bytes]]) -> None:
    """Note the uses in new values of inputs, each given as its id and its JSON."""
    uses = [(id, value) for value, text in values for id in ids_in(text)]
    insert(db, "INSERT INTO media_uses (media, value)", uses)


def write(db: sqlite3.Connection, changes: Changes) -> None:
    """Call this after the inputs are written. What only refused events held is left out."""
    if not changes.media:
        return
    uses = [(id, n) for n, run in changes.events.items() for id in ids_in(encode(run.events))]
    insert(db, "INSERT OR IGNORE INTO media_uses (media, run)", uses)
    query = """SELECT json_quote(given.value) AS row FROM json_each(?) AS given
        WHERE EXISTS (SELECT 1 FROM media_uses WHERE media = given.value)
        AND NOT EXISTS (SELECT 1 FROM media WHERE media.id = given.value)"""
    new = select_all(db, query, json_text(list(changes.media)))
    insert(db, "INSERT INTO media", [(id, changes.media[id]) for id in new])


def read(db: sqlite3.Connection, id: str) -> bytes | None:
    row = db.execute("SELECT body FROM media WHERE id = ?", (id,)).fetchone()
    return None if row is None else bytes(row[0])
