"""Fills the search index, some time after the rows that it covers were written.

The writer only lists what has changed, in `unindexed`. A step indexes the start of that list and
removes it, in one transaction. So nothing is missed after a crash, and what was deleted meanwhile
is never indexed.

A row of `search` holds the text of a few items of one run, and lists them. An item is a number:
a span's serial, a decision's `n` with a minus sign, or `search.THE_RUN`.
"""

import sqlite3
from collections.abc import Iterator
from typing import Any

from hub.engine.changes import Changes
from hub.history import search, search_rows
from hub.history.keys import SEARCH_BITS
from hub.history.query.runs.matches import items_of, own_texts
from hub.history.search_rows import SearchRow
from hub.history.sql import insert, select_all
from hub.storage import transaction

_ITEMS_A_STEP = 1500
# A match is sought among the items of its row, so a row stays small.
_ITEMS_A_ROW = 32
_CHARS_A_ROW = 16_000


def note_changes(db: sqlite3.Connection, changes: Changes) -> None:
    spans = [(change.run, serial) for serial, change in changes.boundaries.items()]
    note(db, [*spans, *((n, search.THE_RUN) for n in changes.runs)])


def note(db: sqlite3.Connection, items: list[tuple[int, int]]) -> None:
    """List items to be indexed, each after the number of its run."""
    insert(db, "INSERT INTO unindexed (run, item)", items)


def last_ticket(db: sqlite3.Connection) -> int | None:
    """The end of the list, unless the index is up to date."""
    ticket: int | None = db.execute("SELECT max(ticket) FROM unindexed").fetchone()[0]
    return ticket


def step(db: sqlite3.Connection, most_bytes: int) -> int | None:
    """Index the start of the list. Returns the first ticket that is left, if any."""
    listed = _start_of_list(db, most_bytes)
    if not listed:
        return None
    rows = [*_rows_of_items(db, listed), *_rows_of_runs(db, listed)]
    with transaction(db):
        search_rows.store(db, rows)
        db.execute("DELETE FROM unindexed WHERE ticket <= ?", (listed[-1][0],))
    ticket: int | None = db.execute("SELECT min(ticket) FROM unindexed").fetchone()[0]
    return ticket


def _start_of_list(db: sqlite3.Connection, most_bytes: int) -> list[Any]:
    query = f"""SELECT json_array(ticket, unindexed.run, item, coalesce(length(body), 0)) AS row
        FROM unindexed LEFT JOIN spans ON serial = item ORDER BY ticket LIMIT {_ITEMS_A_STEP}"""
    listed: list[Any] = []
    for ticket, run, item, size in sorted(select_all(db, query)):
        if most_bytes <= 0:
            break
        listed.append((ticket, run, item))
        most_bytes -= size
    return listed


def _rows_of_items(db: sqlite3.Connection, listed: list[Any]) -> Iterator[SearchRow]:
    tickets = {item: ticket for ticket, _, item in listed if item != search.THE_RUN}
    by_run: dict[int, list[tuple[int, str]]] = {}
    for item in items_of(db, list(tickets)):
        if item.text:
            by_run.setdefault(item.run, []).append((item.key, item.text))
    for run, texts in by_run.items():
        for group in _in_groups(texts):
            keys = list(group)
            # A ticket is never used twice, and so it tells this row from the run's others.
            place = 1 + tickets[keys[0]] % ((1 << SEARCH_BITS) - 1)
            text = search.indexable("\n".join(group.values()))
            yield SearchRow(run << SEARCH_BITS | place, text, keys)


def _in_groups(texts: list[tuple[int, str]]) -> Iterator[dict[int, str]]:
    group: dict[int, str] = {}
    size = 0
    for key, text in texts:
        if group and (len(group) == _ITEMS_A_ROW or size + len(text) > _CHARS_A_ROW):
            yield group
            group, size = {}, 0
        group[key] = text
        size += len(text)
    yield group


def _rows_of_runs(db: sqlite3.Connection, listed: list[Any]) -> Iterator[SearchRow]:
    """Each run's own row, which is its first. Most changes to a run leave that as it was."""
    runs = list({run for _, run, item in listed if item == search.THE_RUN})
    before = search_rows.texts(db, [run << SEARCH_BITS for run in runs])
    for run, own in own_texts(db, runs).items():
        row = SearchRow(run << SEARCH_BITS, search.indexable(own), [search.THE_RUN])
        if row.text != before.get(row.id):
            yield row
