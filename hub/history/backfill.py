"""Derives, from the rows that a release stored, what later ones keep beside them.

This runs inside its migration's transaction, a few runs at a time, so memory stays small and a
crash leaves the file as it was.
"""

import math
import sqlite3
from collections.abc import Iterator

import msgspec

from hub.engine.alerts.summaries import incident_of_one
from hub.engine.runs.totals import with_descendants
from hub.engine.state import Totals
from hub.history.erase.deletion import blank_alert_changes
from hub.history.keys import number_in
from hub.history.sql import bodies, encode, insert
from hub.history.write import figures, rows
from hub.wire.alerts import Alert
from hub.wire.commands import RESOLUTION_OF, Command
from hub.wire.history import LlmSpan, ToolSpan, TurnSpan, WaitSpan
from hub.wire.live import RunSummary

_RUNS_A_STEP = 200
# Puts runs that ended before there was such a column ahead of every position in the log.
_BEFORE_THE_LOG = -(2**40)
_summary = msgspec.json.Decoder(RunSummary).decode
_span = msgspec.json.Decoder(LlmSpan | ToolSpan | TurnSpan | WaitSpan).decode


def usage_and_search(db: sqlite3.Connection) -> None:
    totals: dict[int, Totals] = {}
    parents: dict[int, int] = {}
    for runs in _in_steps(db):
        for n, run in runs.items():
            totals[n], parents[n] = _own_totals(db, n, run), number_in(run.parent_id or "")
    totals = with_descendants(totals, parents)
    for runs in _in_steps(db):
        for n, run in runs.items():
            total = totals[n]
            run.total_cost_usd, run.total_usage = total.cost, total.usage
            run.unpriced_calls, run.calls_without_usage = total.unpriced, total.without_usage
            db.execute(
                "UPDATE runs SET body = ?, cost = ?, duration = ?, fingerprint = ? WHERE n = ?",
                (encode(run), *rows.derived_columns(run), n),
            )
    db.execute(
        f"INSERT INTO endings SELECT n, n + {_BEFORE_THE_LOG} FROM runs WHERE ended_at NOT NULL"
    )


def _in_steps(db: sqlite3.Connection) -> Iterator[dict[int, RunSummary]]:
    query, last = f"SELECT n, body FROM runs WHERE n > ? ORDER BY n LIMIT {_RUNS_A_STEP}", 0
    while runs := {n: _summary(body) for n, body in db.execute(query, (last,))}:
        yield runs
        last = max(runs)


def _own_totals(db: sqlite3.Connection, n: int, run: RunSummary) -> Totals:
    own = Totals(run.cost_usd, run.usage)
    for (body,) in db.execute("SELECT body FROM spans WHERE run = ? ORDER BY serial", (n,)):
        span = _span(body)
        if isinstance(span, LlmSpan) and span.outcome in ("ok", "error"):
            own.unpriced += span.cost_usd is None
            own.without_usage += span.usage is None
    return own


def to_format_3(db: sqlite3.Connection) -> None:
    _add_incidents(db)
    _add_figures(db)
    # Format 2 kept the alert changes of deleted runs whole.
    run = "json_extract(CAST(body AS TEXT), '$.run')"
    blank_alert_changes(db, f"{run} NOT NULL AND {run} NOT IN (SELECT id FROM runs)")
    for (n,) in db.execute("SELECT DISTINCT run FROM commands"):
        _complete_waits(db, n)


def _add_figures(db: sqlite3.Connection) -> None:
    for runs in _in_steps(db):
        query = "SELECT run, body FROM spans WHERE run BETWEEN ? AND ?"
        spans = ((n, _span(body)) for n, body in db.execute(query, (min(runs), max(runs))))
        figures.write(db, ((n, span) for n, span in spans if n in runs), runs, set(runs))


def _add_incidents(db: sqlite3.Connection) -> None:
    """Nothing says what caused an old alert, so each is an incident of its own."""
    id = "replace(json_extract(CAST(body AS TEXT), '$.id'), '-a', '-i')"
    body = f"CAST(json_set(CAST(body AS TEXT), '$.incidentId', {id}) AS BLOB)"
    db.execute(f"UPDATE alerts SET incident = n, body = {body}")
    db.execute(f"UPDATE alert_changes SET body = {body}")
    stored = db.execute("SELECT body FROM alerts")
    while step := stored.fetchmany(_RUNS_A_STEP):
        alerts = (msgspec.json.decode(each, type=Alert) for (each,) in step)
        insert(db, "INSERT INTO incidents", map(rows.incident_row, map(incident_of_one, alerts)))


def _complete_waits(db: sqlite3.Connection, run: int) -> None:
    """Only a run's commands said who answered a wait, and only its id that a wait was a pause."""
    commands = bodies(db, Command, "commands WHERE run = ?", run)
    answers = [c for c in commands if c.wait_id and c.state in ("pending", "applied")]
    query = """SELECT serial, body FROM spans
        WHERE run = ? AND json_extract(CAST(body AS TEXT), '$.kind') = 'wait'"""
    for serial, body in db.execute(query, (run,)).fetchall():
        wait = msgspec.json.decode(body, type=WaitSpan)
        wait.pause = wait.ask is None and (wait.wait_id or "").startswith("pause")
        for answer in answers:
            # A run could use a wait's id again, so the time must fit too.
            in_time = wait.started_at_ms <= answer.created_at_ms <= (wait.ended_at_ms or math.inf)
            if answer.wait_id == wait.wait_id and in_time:
                wait.resolution = RESOLUTION_OF[answer.action]
                wait.resolved_by = answer.by
        db.execute("UPDATE spans SET body = ? WHERE serial = ?", (encode(wait), serial))
