"""Moves a history on to a checkpoint of the cluster's, over entries that it will never see."""

import sqlite3

from hub.engine.calls.boundaries import all_open
from hub.engine.changes import Changes
from hub.engine.checkpoints import Checkpoint
from hub.engine.state import State
from hub.engine.tracker import ChangeTracker
from hub.history.erase import retention
from hub.history.write import checkpoints, writer
from hub.storage import transaction

_RUNS_A_STEP = 500


def adopt(db: sqlite3.Connection, position: int, checkpoint: Checkpoint, state: State) -> None:
    """The position moves last, so after a crash part of the way this is simply done again."""
    (recorded,) = db.execute("SELECT position FROM progress").fetchone()
    if position <= recorded:
        with transaction(db):
            checkpoints.write(db, position, checkpoint, checkpoints.Stored())
        return
    with transaction(db):
        db.execute("UPDATE progress SET since_ms = ?", (state.now,))
        _drop_unfinished(db)
    writer.write(db, _unfinished(state), position, checkpoint)


def _drop_unfinished(db: sqlite3.Connection) -> None:
    """What was under way may have ended unseen, and would be shown as under way for ever."""
    query = f"SELECT n FROM runs WHERE ended_at IS NULL LIMIT {_RUNS_A_STEP}"
    while runs := [n for (n,) in db.execute(query)]:
        retention.delete_runs(db, runs)
    db.execute("DELETE FROM alerts WHERE resolved_at IS NULL")
    db.execute("DELETE FROM incidents WHERE resolved_at IS NULL")
    # A subscriber must be told of the gap, and not be led across it.
    db.execute("DELETE FROM alert_changes")


def _unfinished(state: State) -> Changes:
    tracker = ChangeTracker()
    for run in state.runs.values():
        for boundary in (None, *all_open(run)):
            tracker.mark(run, boundary)
    changes = tracker.take()
    changes.alerts = {id: firing.alert for id, firing in state.firing.items()}
    changes.incidents = {id: incident.public for id, incident in state.incidents.items()}
    changes.commands = dict(state.pending_commands)
    return changes
