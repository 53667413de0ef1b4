"""Writes rows and the log position that they reach in one transaction, so each counts once."""

import sqlite3
import zlib
from collections.abc import Sequence
from itertools import chain

import msgspec

from hub.history import retention
from hub.history.rows import DecisionRow, Row, Rows, encode
from hub.storage import transaction
from hub.wire.decisions import LoggedDecision

_ADD_TO_TOTALS = """ON CONFLICT (tool, bucket) DO UPDATE SET calls = calls + excluded.calls,
    ok = ok + excluded.ok, duration = duration + excluded.duration"""
_STATEMENT_ROWS = (1024, 256, 64, 16, 4, 1)


def write(db: sqlite3.Connection, rows: Rows) -> None:
    state = None if rows.checkpoint is None else zlib.compress(rows.checkpoint, 1)
    with transaction(db):
        _insert(db, "REPLACE INTO runs", rows.runs)
        _insert(db, "INSERT OR IGNORE INTO aliases", rows.aliases)
        for decision in rows.decisions:
            _write_decision(db, decision)
        linked = [_with_decision(db, source, row) for source, row in rows.linked_spans]
        _insert(db, "REPLACE INTO spans", rows.spans + linked)
        totals = [(*key, *sums) for key, sums in rows.tool_totals.items()]
        _insert(db, "INSERT INTO tool_totals", totals, _ADD_TO_TOTALS)
        _insert(db, "REPLACE INTO events", rows.events)
        _insert(db, "REPLACE INTO search (rowid, text)", rows.search)
        _insert(db, "REPLACE INTO alerts", rows.alerts)
        _insert(db, "REPLACE INTO alert_changes", rows.alert_changes)
        _insert(db, "REPLACE INTO deliveries", rows.deliveries)
        while rows.forgotten and not retention.delete_runs(db, rows.forgotten):
            pass
        db.execute("UPDATE progress SET position = ?", (rows.position,))
        if state is not None:
            db.execute("REPLACE INTO checkpoint VALUES (1, ?, ?)", (rows.position, state))


def _insert(db: sqlite3.Connection, verb: str, rows: Sequence[Row], suffix: str = "") -> None:
    """Many rows a statement. `executemany` would queue for the GIL after every one."""
    done = 0
    for size in _STATEMENT_ROWS:
        while len(rows) - done >= size:
            values = ",".join([f"({','.join('?' * len(rows[0]))})"] * size)
            db.execute(f"{verb} VALUES {values} {suffix}", [*chain(*rows[done : done + size])])
            done += size


def _find_decision(
    db: sqlite3.Connection, given_id: str, source: str | None, run: int | None
) -> tuple[str, int | None, bytes] | None:
    """What an id means to a run: its own decision, else its source's, else anyone's."""
    found: tuple[str, int | None, bytes] | None = db.execute(
        """SELECT id, run, body FROM decisions WHERE n = coalesce(
            (SELECT max(n) FROM decisions WHERE given_id = ?1 AND source = ?2 AND run = ?3),
            (SELECT max(n) FROM decisions WHERE given_id = ?1 AND source = ?2),
            (SELECT n FROM decisions WHERE id = ?1))""",
        (given_id, source, run),
    ).fetchone()
    return found


def _with_decision(db: sqlite3.Connection, source: str | None, row: Row) -> Row:
    found = _find_decision(db, row[5], source, row[1])
    return row if found is None else (*row[:5], found[0], *row[6:])


def _write_decision(db: sqlite3.Connection, row: DecisionRow) -> None:
    found, content = _find_decision(db, row.given_id, row.source, row.run), row.content
    if not isinstance(content, LoggedDecision):
        if found is not None:
            decision = msgspec.json.decode(found[2], type=LoggedDecision)
            decision.outcome, decision.outcome_at_ms = content.outcome, row.at
            decision.actual_result, decision.notes = content.actual_result, content.notes
            update = "UPDATE decisions SET outcome = ?, body = ? WHERE id = ?"
            db.execute(update, (decision.outcome, encode(decision), decision.id))
        return
    if found is not None and found[1] == row.run:
        return
    # The producer's id is the public one, unless another run has used it.
    id = row.given_id if found is None else f"{row.given_id}~{row.run}"
    content = msgspec.structs.replace(content, id=id)
    place = (id, row.given_id, row.source, row.run, content.session_id, row.at)
    db.execute(
        "REPLACE INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?)",
        (*place, content.decision_type, content.confidence, encode(content)),
    )
