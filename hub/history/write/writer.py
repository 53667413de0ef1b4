"""Writes rows and the log position that they reach in one transaction, so each counts once."""

import sqlite3
from itertools import starmap
from typing import NamedTuple

import msgspec

from hub.engine.changes import Changes, DecisionChange
from hub.engine.checkpoints import Checkpoint
from hub.engine.sources.permissions import permits
from hub.history import inputs, media
from hub.history.erase import retention
from hub.history.keys import number_in
from hub.history.schema import ADD_TO_TOTALS
from hub.history.sql import encode, insert, json_text, replace, select_all
from hub.history.write import checkpoints, figures, index, rows
from hub.history.write.rows import SpanRow
from hub.storage import transaction
from hub.wire.commands import Command
from hub.wire.decisions import LoggedDecision
from hub.wire.events import OutcomeFields

_NOTHING_STORED = checkpoints.Stored()


class Written(NamedTuple):
    # The sources whose inputs referred to something that the hub does not have.
    unresolved: set[str]
    stored: checkpoints.Stored


class _Decision(NamedTuple):
    id: str
    run: int | None
    body: bytes
    source: str | None


def write(
    db: sqlite3.Connection,
    changes: Changes,
    position: int,
    checkpoint: Checkpoint | None = None,
    stored: checkpoints.Stored = _NOTHING_STORED,
) -> Written:
    runs = changes.runs.values()
    aliases = [(run.ref.n, run_id) for run in runs for _, run_id in run.ref.names[1:]]
    spans = [rows.span_row(serial, change) for serial, change in changes.boundaries.items()]
    spans += map(rows.execution_row, changes.executions)
    deliveries = [(d.change, d.target, d.at_ms, encode(d)) for d in changes.deliveries]
    audit = [(n, e.at_ms, e.by, e.action, e.target) for n, e in changes.audit.items()]
    deleted = [number_in(record.id) for record in changes.deleted]
    with transaction(db):
        stale = _write_runs(db, changes, position)
        insert(db, "INSERT OR IGNORE INTO aliases", aliases)
        for decision in changes.decisions:
            _write_decision(db, decision)
        for span in spans:
            if span.decision_id:
                _link_to_decision(db, changes, span)
        replace(db, "spans", spans)
        boundaries = ((change.run, change.span) for change in changes.boundaries.values())
        figures.write(db, boundaries, {run.ref.n: run.summary for run in runs}, stale)
        insert(db, "INSERT INTO tool_totals", rows.tool_total_rows(changes), ADD_TO_TOTALS)
        insert(db, "REPLACE INTO events", rows.event_rows(changes))
        index.note_changes(db, changes)
        insert(db, "REPLACE INTO alerts", map(rows.alert_row, changes.alerts.values()))
        insert(db, "REPLACE INTO incidents", map(rows.incident_row, changes.incidents.values()))
        insert(db, "REPLACE INTO alert_changes", starmap(rows.alert_change_row, changes.announced))
        insert(db, "REPLACE INTO deliveries", deliveries)
        insert(db, "REPLACE INTO audit", audit)
        _write_commands(db, list(changes.commands.values()))
        unresolved = inputs.write(db, changes.inputs)
        media.write(db, changes)
        if deleted:
            retention.start_deleting(db, deleted)
        db.execute("UPDATE progress SET position = ?", (position,))
        if checkpoint is not None:
            stored = checkpoints.write(db, position, checkpoint, stored)
    return Written(unresolved, stored)


def _write_runs(db: sqlite3.Connection, changes: Changes, position: int) -> set[int]:
    """Returns the runs whose own figures have changed."""
    if not changes.runs:
        return set()
    query = """SELECT json_array(n, fingerprint) AS row FROM runs
        WHERE n IN (SELECT value FROM json_each(?))"""
    before = dict(select_all(db, query, json_text(list(changes.runs))))
    ended = {n for n, run in changes.runs.items() if run.summary.ended_at_ms is not None}
    # What a child spends must not bring back a parent that has just expired.
    gone = {n for n in ended if n not in before and n not in changes.events}
    runs = [rows.run_row(run) for n, run in changes.runs.items() if n not in gone]
    replace(db, "runs", runs)
    stale = {row.n for row in runs if before.get(row.n) != row.fingerprint}
    # A run whose totals alone have changed has nothing new of its own.
    endings = [(n, position) for n in ended if n in changes.events or n in stale]
    insert(db, "REPLACE INTO endings", endings)
    # An end can be undone. The run is exported again once it has really ended.
    unended = [n for n in stale if n in before and changes.runs[n].summary.ended_at_ms is None]
    if unended:
        among = "run IN (SELECT value FROM json_each(?))"
        db.execute(f"DELETE FROM endings WHERE {among}", (json_text(unended),))
    return stale


def _write_commands(db: sqlite3.Connection, commands: list[Command]) -> None:
    """A cancel can outlast its run, and nothing would ever delete its row."""
    if commands:
        query = "SELECT n AS row FROM runs WHERE n IN (SELECT value FROM json_each(?))"
        stored = set(select_all(db, query, json_text([number_in(c.run) for c in commands])))
        kept = [command for command in commands if number_in(command.run) in stored]
        values = [(number_in(c.id), number_in(c.run), encode(c)) for c in kept]
        insert(db, "REPLACE INTO commands", values)


def _find_decision(
    db: sqlite3.Connection, given_id: str, source: str | None, run: int | None
) -> _Decision | None:
    """What an id means to a run: its own decision, else its source's, else anyone's."""
    found = db.execute(
        """SELECT id, run, body, source FROM decisions WHERE n = coalesce(
            (SELECT max(n) FROM decisions WHERE given_id = ?1 AND source = ?2 AND run = ?3),
            (SELECT max(n) FROM decisions WHERE given_id = ?1 AND source = ?2),
            (SELECT n FROM decisions WHERE id = ?1))""",
        (given_id, source, run),
    ).fetchone()
    return None if found is None else _Decision(*found)


def _link_to_decision(db: sqlite3.Connection, changes: Changes, span: SpanRow) -> None:
    source = None if span.run is None else changes.runs[span.run].summary.source
    found = _find_decision(db, span.decision_id or "", source, span.run)
    if found is not None:
        span.decision_id = found.id


def _write_decision(db: sqlite3.Connection, change: DecisionChange) -> None:
    given_id, at, content, ref, offset, sources = change
    source, run = (ref.names[0][0], ref.n) if ref else (None, None)
    found = _find_decision(db, given_id, source, run)
    if isinstance(content, OutcomeFields):
        if found is not None and (found.source is None or permits(sources, found.source)):
            decision = msgspec.json.decode(found.body, type=LoggedDecision)
            decision.outcome, decision.outcome_at_ms = content.outcome, at
            decision.actual_result, decision.notes = content.actual_result, content.notes
            update = "UPDATE decisions SET outcome = ?, body = ? WHERE id = ?"
            db.execute(update, (decision.outcome, encode(decision), decision.id))
        return
    if found is not None and found.run == run:
        return
    # The producer's id is the public one, unless another run has used it.
    id = given_id if found is None else f"{given_id}~{run}"
    new = rows.logged_decision(id, at, content, ref, offset)
    place = (id, given_id, source, run, new.session_id, at)
    written = db.execute(
        "REPLACE INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*place, new.decision_type, new.outcome, new.confidence, encode(new)),
    )
    if run is not None and written.lastrowid:
        index.note(db, [(run, -written.lastrowid)])
    if found is not None and run is not None:
        # The run's calls that came before this decision were taken for another run's.
        db.execute(
            """UPDATE spans SET decision_id = ? WHERE run = ?
            AND +decision_id IN (SELECT id FROM decisions WHERE given_id = ?)""",
            (id, run, given_id),
        )
