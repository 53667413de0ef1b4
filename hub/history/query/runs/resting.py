"""Finds runs whose end the hub only inferred, with all that the engine needs to go on with them."""

import sqlite3

import msgspec

from hub.engine.records import RestingRun
from hub.engine.runs.idleness import IDLE, SOURCE_LEFT, is_inferred
from hub.engine.runs.index import MAX_ANCESTORS
from hub.history.keys import number_in
from hub.history.sql import json_text, select_all
from hub.wire.live import RunSummary

_summary = msgspec.json.Decoder(RunSummary).decode
# The latest run of each name, if the hub ended it. One statement, however many names there are.
_ENDED_BY_HUB = """SELECT n AS row FROM runs WHERE n IN (
        SELECT coalesce(
            (SELECT max(n) FROM runs WHERE run_id = name.value AND +source = ?2),
            (SELECT max(n) FROM aliases CROSS JOIN runs ON n = run
                WHERE aliases.run_id = name.value AND source = ?2))
        FROM json_each(?1) AS name
    ) AND json_extract(CAST(body AS TEXT), '$.endReason') IS NOT NULL"""
_CALLS_OF_FAMILY = """WITH RECURSIVE family (id, n) AS (
        VALUES (?1, ?2) UNION SELECT runs.id, runs.n FROM family JOIN runs ON parent_id = family.id
    ) SELECT sum(json_extract(CAST(body AS TEXT), '$.llmCalls')),
        sum(json_extract(CAST(body AS TEXT), '$.toolCalls')) FROM family JOIN runs USING (n)"""


def any_of(db: sqlite3.Connection, source: str) -> bool:
    """Whether the hub has inferred the end of any run of this source."""
    query = """SELECT 1 FROM (
            SELECT json_extract(CAST(body AS TEXT), '$.endReason') AS reason FROM runs
            WHERE source = ?
        ) WHERE reason = ? OR reason GLOB ? || '*' LIMIT 1"""
    return db.execute(query, (source, SOURCE_LEFT, IDLE)).fetchone() is not None


def named(db: sqlite3.Connection, source: str, run_ids: list[str]) -> list[RestingRun]:
    """Those of a source's runs that have these ids, and their resting ancestors."""
    found: dict[int, RestingRun] = {}
    for n in select_all(db, _ENDED_BY_HUB, json_text(run_ids), source):
        for _ in range(MAX_ANCESTORS):
            run = None if n in found else _resting(db, n)
            if run is None:
                break
            found[n] = run
            n = number_in(run.summary.parent_id or "")
    return list(found.values())


def _resting(db: sqlite3.Connection, n: int) -> RestingRun | None:
    # A run whose deletion has begun has an `ended_at` of 0.
    query = "SELECT body, first_offset FROM runs WHERE n = ? AND ended_at > 0"
    row = db.execute(query, (n,)).fetchone()
    if row is None:
        return None
    summary = _summary(row[0])
    if not is_inferred(summary.end_reason):
        return None
    boundaries, events = db.execute(
        """SELECT (SELECT coalesce(max(n), 0) FROM spans WHERE run = ?1),
            (SELECT coalesce(max(last), 0) FROM events WHERE run = ?1)""",
        (n,),
    ).fetchone()
    parent = number_in(summary.parent_id or "")
    aliases = db.execute("SELECT run_id FROM aliases WHERE run = ?", (n,))
    return RestingRun(
        n=n,
        summary=summary,
        first_offset=row[1],
        boundaries=boundaries,
        events=events,
        total_calls=db.execute(_CALLS_OF_FAMILY, (summary.id, n)).fetchone(),
        parent=db.execute("SELECT source, run_id FROM runs WHERE n = ?", (parent,)).fetchone(),
        later_run_ids=[run_id for (run_id,) in aliases],
    )
