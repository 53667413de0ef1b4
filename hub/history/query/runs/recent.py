"""Queries for which runs have ended lately, and how one ended."""

import sqlite3

import msgspec

from hub.history.keys import number_in
from hub.history.query.alerts.alerts import StoredAlertFilter, list_alerts
from hub.history.query.paging import Page
from hub.history.query.runs.runs import find_run
from hub.history.write.rows import events_json
from hub.wire.history import RunEnding
from hub.wire.live import RecentRuns, RunSummary

_RECENT_MS = 300_000
_MAX_ENDED = 200
_MAX_FAILED = 1000
_MAX_RESOLVED = 20
# A lost run has no end. One alert stands for all the lost runs of its source.
_RECENT = """WITH firing AS (SELECT run, kind, body FROM alerts WHERE resolved_at IS NULL),
    recent AS (
        SELECT n, status, ended_at AS left_at FROM runs WHERE ended_at >= ?1
        UNION SELECT n, status, ended_at FROM runs
        WHERE n IN (SELECT run FROM firing) AND +status = 'failed'
        UNION SELECT n, status, coalesce(json_extract(CAST(body AS TEXT), '$.lostAtMs'), started_at)
            AS lost_at FROM runs
        WHERE status = 'lost' AND (lost_at >= ?1 OR n IN (SELECT run FROM firing) OR source IN (
            SELECT json_extract(CAST(body AS TEXT), '$.source') FROM firing
            WHERE kind = 'source_lost'))
    )"""
_FAILED = "status IN ('failed', 'lost')"
_summaries = msgspec.json.Decoder(list[RunSummary]).decode


def recent_runs(db: sqlite3.Connection, now: int) -> RecentRuns:
    """Failures have a limit of their own, so that a busy fleet's successes do not push them out."""
    last_first = "ORDER BY left_at DESC, n DESC"
    total, failed, bodies = db.execute(
        f"""{_RECENT} SELECT count(*), total({_FAILED}), (
            SELECT group_concat(CAST(body AS TEXT)) FROM runs WHERE n IN (
                SELECT n FROM recent WHERE {_FAILED} {last_first} LIMIT {_MAX_FAILED}
            ) OR n IN (SELECT n FROM recent WHERE NOT {_FAILED} {last_first} LIMIT {_MAX_ENDED})
        ) FROM recent""",
        (now - _RECENT_MS,),
    ).fetchone()
    runs = _summaries(f"[{bodies or ''}]")
    runs.sort(key=lambda run: -(run.ended_at_ms or run.lost_at_ms or run.started_at_ms))
    resolved = list_alerts(db, StoredAlertFilter(sort="resolved"), Page(limit=_MAX_RESOLVED))
    return RecentRuns(runs, total, int(failed), resolved.alerts)


def run_ending(db: sqlite3.Connection, id: str) -> RunEnding | None:
    """The first error and the last outcome, as the run's summary takes them."""
    if find_run(db, id) is None:
        return None
    ending = RunEnding()
    query = "SELECT body FROM events WHERE run = ? ORDER BY last"
    for (body,) in db.execute(query, (number_in(id),)):
        text = events_json(body)
        if b'"error.fatal"' not in text and b'"run_end"' not in text:
            continue
        for _, event in msgspec.json.decode(text):
            if event["type"] == "error.fatal" and isinstance(event["payload"].get("error"), str):
                ending.error = ending.error or event["payload"]["error"]
            elif event["type"] == "run_end":
                ending.outcome = event["payload"].get("outcome") or ending.outcome
    return ending
