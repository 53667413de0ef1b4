"""Writes rows and the log position that they reach in one transaction, so each counts once."""

import sqlite3
import zlib
from collections.abc import Iterable
from itertools import chain, starmap

import msgspec

from hub.engine.changes import Changes, DecisionChange
from hub.engine.permissions import permits
from hub.history import retention, rows
from hub.history.rows import Row, SpanRow, encode
from hub.history.schema import number_in
from hub.storage import transaction
from hub.wire.decisions import LoggedDecision
from hub.wire.events import OutcomeFields

_ADD_TO_TOTALS = """ON CONFLICT (tool, bucket) DO UPDATE SET calls = calls + excluded.calls,
    ok = ok + excluded.ok, duration = duration + excluded.duration"""
_STATEMENT_ROWS = (1024, 256, 64, 16, 4, 1)


def write(
    db: sqlite3.Connection, changes: Changes, position: int, checkpoint: bytes | None = None
) -> None:
    runs = changes.runs.values()
    aliases = [(run.ref.n, run_id) for run in runs for _, run_id in run.ref.names[1:]]
    spans = [rows.span_row(serial, change) for serial, change in changes.boundaries.items()]
    spans += map(rows.execution_row, changes.executions)
    deliveries = [(d.change, d.target, d.at_ms, encode(d)) for d in changes.deliveries]
    commands = [(number_in(id), number_in(c.run), encode(c)) for id, c in changes.commands.items()]
    deleted = [number_in(record.id) for record in changes.deleted]
    state = None if checkpoint is None else zlib.compress(checkpoint, 1)
    with transaction(db):
        _insert(db, "REPLACE INTO runs", map(rows.run_row, runs))
        _insert(db, "INSERT OR IGNORE INTO aliases", aliases)
        for decision in changes.decisions:
            _write_decision(db, decision)
        linked = (_with_decision(db, changes, span) if span.decision_id else span for span in spans)
        _insert(db, f"REPLACE INTO spans ({', '.join(SpanRow._fields)})", linked)
        _insert(db, "INSERT INTO tool_totals", rows.tool_total_rows(changes), _ADD_TO_TOTALS)
        _insert(db, "REPLACE INTO events", rows.event_rows(changes))
        _insert(db, "REPLACE INTO search (rowid, text)", rows.search_rows(changes))
        _insert(db, "REPLACE INTO alerts", map(rows.alert_row, changes.alerts.values()))
        _insert(db, "REPLACE INTO alert_changes", starmap(rows.alert_change_row, changes.announced))
        _insert(db, "REPLACE INTO deliveries", deliveries)
        _insert(db, "REPLACE INTO commands", commands)
        while deleted and not retention.delete_runs(db, deleted):
            pass
        db.execute("UPDATE progress SET position = ?", (position,))
        if state is not None:
            db.execute("REPLACE INTO checkpoint VALUES (1, ?, ?)", (position, state))


def _insert(db: sqlite3.Connection, verb: str, given: Iterable[Row], suffix: str = "") -> None:
    """Many rows a statement. `executemany` would queue for the GIL after every one."""
    rows = list(given)
    done = 0
    for size in _STATEMENT_ROWS:
        while len(rows) - done >= size:
            values = ",".join([f"({','.join('?' * len(rows[0]))})"] * size)
            db.execute(f"{verb} VALUES {values} {suffix}", [*chain(*rows[done : done + size])])
            done += size


def _find_decision(
    db: sqlite3.Connection, given_id: str, source: str | None, run: int | None
) -> tuple[str, int | None, bytes, str | None] | None:
    """What an id means to a run: its own decision, else its source's, else anyone's."""
    found: tuple[str, int | None, bytes, str | None] | None = db.execute(
        """SELECT id, run, body, source FROM decisions WHERE n = coalesce(
            (SELECT max(n) FROM decisions WHERE given_id = ?1 AND source = ?2 AND run = ?3),
            (SELECT max(n) FROM decisions WHERE given_id = ?1 AND source = ?2),
            (SELECT n FROM decisions WHERE id = ?1))""",
        (given_id, source, run),
    ).fetchone()
    return found


def _with_decision(db: sqlite3.Connection, changes: Changes, span: SpanRow) -> SpanRow:
    source = None if span.run is None else changes.runs[span.run].summary.source
    found = _find_decision(db, span.decision_id or "", source, span.run)
    return span if found is None else span._replace(decision_id=found[0])


def _write_decision(db: sqlite3.Connection, change: DecisionChange) -> None:
    given_id, at, content, ref, offset, sources = change
    source, run = (ref.names[0][0], ref.n) if ref else (None, None)
    found = _find_decision(db, given_id, source, run)
    if isinstance(content, OutcomeFields):
        if found is not None and (found[3] is None or permits(sources, found[3])):
            decision = msgspec.json.decode(found[2], type=LoggedDecision)
            decision.outcome, decision.outcome_at_ms = content.outcome, at
            decision.actual_result, decision.notes = content.actual_result, content.notes
            update = "UPDATE decisions SET outcome = ?, body = ? WHERE id = ?"
            db.execute(update, (decision.outcome, encode(decision), decision.id))
        return
    if found is not None and found[1] == run:
        return
    # The producer's id is the public one, unless another run has used it.
    id = given_id if found is None else f"{given_id}~{run}"
    new = rows.logged_decision(id, at, content, ref, offset)
    place = (id, given_id, source, run, new.session_id, at)
    db.execute(
        "REPLACE INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?)",
        (*place, new.decision_type, new.confidence, encode(new)),
    )
