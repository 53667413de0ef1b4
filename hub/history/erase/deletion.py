"""Chooses the runs that a deletion covers, and keeps note of what deleted runs leave to be done."""

import sqlite3
from typing import NamedTuple

import msgspec

from hub.engine.alerts.store import without_content
from hub.engine.records import RunName
from hub.history.query import filters
from hub.history.query.filters import RunFilter
from hub.history.sql import encode, insert, json_text, select_all
from hub.wire.alerts import Alert
from hub.wire.live import LIVE_STATUSES

# The `ended_at` of a run whose deletion has begun: older than any other.
EXPIRES_FIRST = 0
_IS_LIVE = f"status IN ({', '.join(map(repr, sorted(LIVE_STATUSES)))})"


class Chosen(NamedTuple):
    # Newest first, so that a deletion that is cut short leaves no child without its parent.
    runs: list[RunName]
    # The ids of the live runs, which are left alone with all that is below them.
    live: list[str]


class Removed(NamedTuple):
    """What has left history since the last look."""

    # Not those that were deleted, which the engine has already forgotten.
    expired: list[RunName]
    # For each source, the serial of the latest input that it might still refer to.
    inputs: dict[str, int]


def by_filter(db: sqlite3.Connection, wanted: RunFilter) -> Chosen:
    where = filters.by_number(wanted, "n")
    return _with_descendants(db, str(where), *where.values)


def by_number(db: sqlite3.Connection, n: int) -> Chosen:
    return _with_descendants(db, "n = ?", n)


def _with_descendants(db: sqlite3.Connection, where: str, *values: object) -> Chosen:
    query = f"""WITH RECURSIVE family (n, id, source, run_id, live) AS (
            SELECT n, id, source, run_id, {_IS_LIVE} FROM runs WHERE {where}
            UNION
            SELECT runs.n, runs.id, runs.source, runs.run_id, {_IS_LIVE}
            FROM family JOIN runs ON parent_id = family.id WHERE NOT live
        ) SELECT json_array(n, id, source, run_id, live, json((
            SELECT json_extract(CAST(body AS TEXT), '$.controls') FROM runs
            WHERE runs.n = family.n AND json_extract(CAST(body AS TEXT), '$.endReason') NOT NULL
        ))) AS row FROM family"""
    found = sorted(select_all(db, query, *values), reverse=True)
    return Chosen(
        [
            RunName(id, source, run_id, tuple(controls or ()))
            for _, id, source, run_id, live, controls in found
            if not live
        ],
        [id for _, id, _, _, live, _ in found if live],
    )


def latest_inputs(db: sqlite3.Connection, runs: list[int]) -> dict[str, int]:
    """For each source, the serial of the latest input of these runs that has a name."""
    query = """SELECT json_array(source, max(serial)) AS row FROM inputs
        WHERE run IN (SELECT value FROM json_each(?)) AND name IS NOT NULL GROUP BY source"""
    return dict(select_all(db, query, json_text(runs)))


def inputs_ended_between(db: sqlite3.Connection, after: int, until: int) -> dict[str, int]:
    query = "SELECT n AS row FROM runs WHERE ended_at > ? AND ended_at <= ?"
    return latest_inputs(db, select_all(db, query, after, until))


def blank_alert_changes(db: sqlite3.Connection, where: str) -> None:
    """The changes themselves stay, or every subscriber's cursor would meet a gap."""
    query = f"""SELECT json_array(n, alert, at, firing, json(CAST(body AS TEXT))) AS row
        FROM alert_changes WHERE {where}"""
    blanked = [
        (*columns, encode(without_content(msgspec.convert(alert, Alert))))
        for *columns, alert in select_all(db, query)
    ]
    insert(db, "REPLACE INTO alert_changes", blanked)


def note_removed(db: sqlite3.Connection, among: str) -> None:
    """Call this just before the runs' inputs and rows are deleted."""
    db.execute(
        f"""INSERT INTO removed SELECT id, source, run_id, NULL FROM runs
        WHERE n {among} AND ended_at > {EXPIRES_FIRST}
        UNION ALL SELECT NULL, source, NULL, max(serial) FROM inputs
        WHERE run {among} AND name IS NOT NULL GROUP BY source"""
    )


def take_removed(db: sqlite3.Connection) -> Removed:
    rows = select_all(db, "SELECT json_array(id, source, run_id, input) AS row FROM removed")
    removed = Removed([], {})
    for id, source, run_id, serial in rows:
        if id is None:
            removed.inputs[source] = max(serial, removed.inputs.get(source, 0))
        else:
            removed.expired.append(RunName(id, source, run_id))
    if rows:
        db.execute("DELETE FROM removed")
    return removed


def unerased(db: sqlite3.Connection) -> int:
    """How many writes have deleted runs whose traces may still be in the files."""
    return int(db.execute("SELECT unerased FROM progress").fetchone()[0])


def note_erased(db: sqlite3.Connection, count: int) -> None:
    db.execute("UPDATE progress SET unerased = unerased - ?", (count,))
