"""What history already holds of a file that is being sent, so that it counts once."""

import sqlite3

import msgspec

from hub.history.sql import json_text, select_all
from hub.history.write.rows import events_json

# A run's source, its run id, and the time of its first event.
ExportedRun = tuple[str, str, int]
_ALL = 2**63


def events_taken(db: sqlite3.Connection, runs: list[ExportedRun]) -> dict[ExportedRun, int]:
    """For each run that is here, the number in its export of the last event that was taken."""
    query = "SELECT n FROM runs WHERE +source = ? AND run_id = ? AND +started_at = ?"
    found = {run: db.execute(query, run).fetchone() for run in runs}
    return {run: _last_taken(db, row[0]) for run, row in found.items() if row}


def _last_taken(db: sqlite3.Connection, run: int) -> int:
    for (body,) in db.execute("SELECT body FROM events WHERE run = ? ORDER BY last DESC", (run,)):
        for _, event in reversed(msgspec.json.decode(events_json(body))):
            if place := event["meta"].get("recordedPlace"):
                return int(place[1])
    # The run happened here, so an export of it has nothing to add.
    return _ALL


def executions_taken(db: sqlite3.Connection, sessions: list[str], times: list[int]) -> set[str]:
    """The ids of the posted executions that have one of these sessions and one of these times."""
    query = """SELECT json_quote(json_extract(CAST(body AS TEXT), '$.id')) AS row FROM spans
        WHERE session_id IN (SELECT value FROM json_each(?)) AND +run IS NULL
        AND at IN (SELECT value FROM json_each(?))"""
    return set(select_all(db, query, json_text(sessions), json_text(times)))


def known_traces(db: sqlite3.Connection, source: str, trace_ids: list[str]) -> set[str]:
    """Those that have a run here. A run's id is its trace's, a hyphen, and a span's."""
    query = "SELECT 1 FROM runs WHERE run_id > ?2 || '-' AND run_id < ?2 || '.' AND +source = ?1"
    return {id for id in trace_ids if db.execute(query, (source, id)).fetchone()}
