"""Ended runs in the order that they ended, for an export to follow.

A run's position is that of the write which stored its last event. Nodes write at different moments,
but never before the event's own entry. So a node that goes on from another's cursor may repeat a
run, and cannot miss one. A late event moves its run to the end again.
"""

import sqlite3
from typing import NamedTuple

from hub.engine.alerts.ranges import Ranges
from hub.engine.runs.index import MAX_ANCESTORS
from hub.history.keys import number_in
from hub.history.sql import json_text, select_all
from hub.wire.live import RunSummary


class Ending(NamedTuple):
    position: int
    n: int
    id: str = ""


def past(through: int | None) -> Ending:
    """The place after every run at a position, or before all runs."""
    return Ending(-(2**62) if through is None else through, 2**62)


def following(db: sqlite3.Connection, after: Ending, limit: int) -> tuple[list[Ending], int]:
    """The next runs, and the last position that has no run beyond them."""
    query = f"""SELECT json_array(position, n, id) AS row FROM endings JOIN runs ON n = run
        WHERE (position, run) > (?, ?) ORDER BY position, run LIMIT {limit + 1}"""
    found = sorted(Ending(*row) for row in select_all(db, query, after.position, after.n))
    if len(found) > limit:
        return found[:limit], found[limit].position - 1
    return found, (found[-1] if found else after).position


def count_past(db: sqlite3.Connection, through: int | None) -> int:
    query = "SELECT count(*) FROM endings WHERE position > ?"
    return int(db.execute(query, (past(through).position,)).fetchone()[0])


_IN_RANGES = """json_each(?1) AS range CROSS JOIN endings
    ON run BETWEEN json_extract(range.value, '$[0]') AND json_extract(range.value, '$[1]')"""


def among(db: sqlite3.Connection, ranges: Ranges, skip: list[int], limit: int) -> list[Ending]:
    """The ended runs whose numbers are in the ranges, but not in `skip`."""
    query = f"""SELECT json_array(position, n, runs.id) AS row
        FROM {_IN_RANGES} CROSS JOIN runs ON n = run
        WHERE run NOT IN (SELECT value FROM json_each(?2)) LIMIT {limit}"""
    return [Ending(*row) for row in select_all(db, query, json_text(ranges), json_text(skip))]


def count_among(db: sqlite3.Connection, ranges: Ranges) -> int:
    return int(db.execute(f"SELECT count(*) FROM {_IN_RANGES}", (json_text(ranges),)).fetchone()[0])


def root_of(db: sqlite3.Connection, run: RunSummary) -> str:
    """The id of its topmost ancestor, or its own."""
    root, parent = run.id, run.parent_id
    for _ in range(MAX_ANCESTORS):
        if parent is None:
            break
        row = db.execute("SELECT parent_id FROM runs WHERE n = ?", (number_in(parent),)).fetchone()
        root, parent = parent, row and row[0]
    return root


def starting_call(db: sqlite3.Connection, run: RunSummary) -> int | None:
    """The `n` of the parent's tool call that started a run. Of several, the latest before it."""
    row = db.execute(
        """SELECT n FROM spans WHERE run = ?1
            AND json_extract(CAST(body AS TEXT), '$.kind') = 'tool'
            AND json_extract(CAST(body AS TEXT), '$.toolCallId') = ?2
        ORDER BY at > ?3, abs(at - ?3), n LIMIT 1""",
        (number_in(run.parent_id or ""), run.parent_tool_call_id, run.started_at_ms),
    ).fetchone()
    return None if row is None else int(row[0])
