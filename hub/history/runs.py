"""Queries for runs, their calls and their events."""

import sqlite3
from typing import Annotated, Any, get_args

import msgspec

from hub.history import search
from hub.history.paging import MAX_ROWS, Page, Where, read_words, split_page
from hub.history.schema import SEARCH_BITS, number_in
from hub.wire.alerts import Alert
from hub.wire.base import Count, Wire
from hub.wire.commands import Command
from hub.wire.decisions import LoggedDecision
from hub.wire.history import (
    AgentList,
    EventList,
    LlmSpan,
    RunBucket,
    RunDetail,
    RunHistogram,
    RunList,
    Span,
    StoredEvent,
    ToolSpan,
    TurnSpan,
    WaitSpan,
)
from hub.wire.live import RunStatus, RunSummary

_NAMED = "n IN (SELECT n FROM runs WHERE run_id = ? UNION SELECT run FROM aliases WHERE run_id = ?)"
_FIRST_WINDOW = 256
_MAX_EVENT_BYTES = 8 * 1024 * 1024
_STEPS_MS = [
    seconds * 1000
    for seconds in (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400)
]
_summary = msgspec.json.Decoder(RunSummary).decode
_span = msgspec.json.Decoder(LlmSpan | ToolSpan | TurnSpan | WaitSpan).decode


class RunFilter(Wire, kw_only=True):
    source: str | None = None
    run_id: str | None = None
    agent: str | None = None
    session_id: str | None = None
    status: str | None = None
    since: Count | None = None
    until: Count | None = None
    ended_since: Count | None = None
    q: str | None = None


class HistogramQuery(RunFilter, kw_only=True):
    buckets: Annotated[int, msgspec.Meta(ge=1, le=500)] = 60


def _where(wanted: RunFilter, *, by_time: bool = False) -> Where:
    # `+` keeps SQLite off an index that would mean sorting every match.
    started = "started_at" if by_time else "+started_at"
    statuses = read_words("status", wanted.status, get_args(RunStatus))
    narrow = wanted.run_id or wanted.session_id
    return (
        Where()
        .add(_NAMED, wanted.run_id, wanted.run_id)
        .add("session_id = ?", wanted.session_id)
        .add("+source = ?" if narrow else "source = ?", wanted.source)
        .add("+agent = ?" if narrow else "agent = ?", wanted.agent)
        .among("+status" if narrow or by_time else "status", statuses)
        .add(f"{started} >= ?", wanted.since)
        .add(f"{started} <= ?", wanted.until)
        .add("n IN (SELECT n FROM runs WHERE ended_at >= ?)", wanted.ended_since)
    )


def _add_words(where: Where, phrases: list[str], low: int, high: int) -> Where:
    for phrase in phrases:
        where.add(
            f"""n IN (SELECT rowid >> {SEARCH_BITS} FROM search
            WHERE search MATCH ? AND rowid >= ? AND rowid < ?)""",
            phrase,
            low << SEARCH_BITS,
            (high + 1) << SEARCH_BITS,
        )
    return where


def _narrowed(db: sqlite3.Connection, phrases: list[str], low: int, high: int) -> tuple[int, int]:
    """The part of a window in which every word occurs, so that a rare one spares the rest."""
    for phrase in phrases:
        hits = "SELECT rowid FROM search WHERE search MATCH ?1 AND rowid >= ?2 AND rowid < ?3"
        first, last = db.execute(
            f"SELECT ({hits} ORDER BY rowid LIMIT 1), ({hits} ORDER BY rowid DESC LIMIT 1)",
            (phrase, low << SEARCH_BITS, (high + 1) << SEARCH_BITS),
        ).fetchone()
        if first is None:
            return low, low - 1
        low, high = first >> SEARCH_BITS, last >> SEARCH_BITS
    return low, high


def _extent(db: sqlite3.Connection, wanted: RunFilter) -> tuple[int, int]:
    """The lowest and highest `n` that can match."""
    if wanted.since is None and wanted.until is None:
        row = db.execute("SELECT (SELECT min(n) FROM runs), (SELECT max(n) FROM runs)")
    else:
        row = db.execute(
            "SELECT min(+n), max(+n) FROM runs WHERE started_at BETWEEN ? AND ?",
            (wanted.since or 0, 2**62 if wanted.until is None else wanted.until),
        )
    low, high = row.fetchone()
    return low or 1, high or 0


def _finds_nothing(wanted: RunFilter, phrases: list[str]) -> bool:
    return bool(wanted.q and wanted.q.strip() and not phrases)


def list_runs(db: sqlite3.Connection, wanted: RunFilter, page: Page) -> RunList:
    size, phrases = page.size(50), search.phrases(wanted.q or "")
    _where(wanted)  # A bad filter is an error even when there are no runs.
    lowest, high = _extent(db, wanted)
    high = high if page.cursor is None else min(high, int(page.cursor) - 1)
    # Search looks at growing windows of runs, newest first, so a common word is quick too.
    window = _FIRST_WINDOW if phrases else high
    rows: list[Any] = []
    while high >= lowest and len(rows) <= size and not _finds_nothing(wanted, phrases):
        low = max(lowest, high - window + 1)
        span = _narrowed(db, phrases, low, high)
        where = _add_words(_where(wanted).add("n BETWEEN ? AND ?", *span), phrases, *span)
        query = f"SELECT n, body FROM runs WHERE {where} ORDER BY n DESC LIMIT ?"
        rows += db.execute(query, (*where.values, size + 1 - len(rows))).fetchall()
        high, window = low - 1, window * 8
    rows, cursor = split_page(rows, size)
    return RunList([_summary(body) for _, body in rows], cursor)


def list_agents(db: sqlite3.Connection) -> AgentList:
    # One seek in the index for each name, however many runs it has.
    rows = db.execute(
        f"""WITH RECURSIVE names (name) AS (
            SELECT min(agent) FROM runs
            UNION ALL
            SELECT (SELECT min(agent) FROM runs WHERE agent > name) FROM names WHERE name NOT NULL
            LIMIT {MAX_ROWS}
        ) SELECT name FROM names WHERE name NOT NULL"""
    )
    return AgentList([name for (name,) in rows])


def histogram(db: sqlite3.Connection, wanted: HistogramQuery, now: int) -> RunHistogram:
    phrases = search.phrases(wanted.q or "")
    (earliest,) = db.execute("SELECT min(started_at) FROM runs").fetchone()
    until = now if wanted.until is None else wanted.until
    since = min(until, (earliest or now) if wanted.since is None else wanted.since)
    rough = (until - since) // wanted.buckets
    step = next((s for s in _STEPS_MS if s >= rough), -(-rough // _STEPS_MS[-1]) * _STEPS_MS[-1])
    where = _add_words(_where(wanted, by_time=True), phrases, 0, 2**32)
    rows = db.execute(
        f"""SELECT started_at / {step}, count(*), sum(status = 'failed') FROM runs
        WHERE {where} AND {not _finds_nothing(wanted, phrases)} GROUP BY 1""",
        where.values,
    )
    counts = {index: (runs, failed) for index, runs, failed in rows}
    indexes = range(since // step, until // step + 1)
    return RunHistogram(step, [RunBucket(i * step, *counts.get(i, (0, 0))) for i in indexes])


def find_run(db: sqlite3.Connection, id: str) -> RunSummary | None:
    row = db.execute("SELECT body FROM runs WHERE n = ? AND id = ?", (number_in(id), id)).fetchone()
    return None if row is None else _summary(row[0])


def ids_in_session(db: sqlite3.Connection, run: RunSummary) -> list[str]:
    """The ids of the runs that share its agent and session, oldest first."""
    query = "SELECT id FROM runs WHERE session_id = ? AND +agent = ? ORDER BY n"
    return [id for (id,) in db.execute(query, (run.session_id, run.agent))] or [run.id]


def run_detail(
    db: sqlite3.Connection, id: str, after: int, streaming: dict[int, Span]
) -> RunDetail | None:
    """`streaming` has the run's open model calls, whose rows are not rewritten for each token."""
    if (summary := find_run(db, id)) is None:
        return None
    n = number_in(id)
    spans = []
    for body, decision_id in db.execute(
        "SELECT body, decision_id FROM spans WHERE run = ? AND n > ? ORDER BY serial", (n, after)
    ):
        span = _span(body)
        if isinstance(span, ToolSpan):
            span.decision_id = decision_id
        spans.append(streaming.get(span.n, span) if span.outcome is None else span)
    decisions = _bodies(db, LoggedDecision, "decisions WHERE run = ?", n)
    # Spans that came out of order, as OpenTelemetry's do, start before the first event did.
    (first,) = db.execute("SELECT first_offset FROM runs WHERE n = ?", (n,)).fetchone()
    if first:
        for span in spans:
            span.offset_ms -= first
            span.end_offset_ms = None if span.end_offset_ms is None else span.end_offset_ms - first
        for decision in decisions:
            decision.offset_ms -= first
        spans.sort(key=lambda span: span.offset_ms)
    return RunDetail(
        **msgspec.structs.asdict(summary),
        calls=[span for span in spans if isinstance(span, LlmSpan | ToolSpan)],
        turns=[span for span in spans if isinstance(span, TurnSpan)],
        waits=[span for span in spans if isinstance(span, WaitSpan)],
        decisions=decisions,
        alerts=_bodies(db, Alert, "alerts WHERE run = ?", n),
        commands=_bodies(db, Command, "commands WHERE run = ?", n),
        children=_bodies(db, RunSummary, "runs WHERE parent_id = ?", id),
    )


def _bodies(db: sqlite3.Connection, kind: type[Any], source: str, key: Any) -> list[Any]:
    rows = db.execute(f"SELECT body FROM {source} ORDER BY n", (key,))
    return [msgspec.json.decode(body, type=kind) for (body,) in rows]


def stored_event(n: int, at: int, event: dict[str, Any]) -> StoredEvent:
    # An event of an unknown type is stored wrapped, with its own type as `name`.
    return StoredEvent(n, at, event.get("name", event["type"]), event["payload"], event["meta"])


def list_events(db: sqlite3.Connection, id: str, page: Page) -> EventList | None:
    if find_run(db, id) is None:
        return None
    size, after, read = page.size(1000), int(page.cursor or 0), 0
    events: list[StoredEvent] = []
    query = "SELECT last, body FROM events WHERE run = ? AND last > ? ORDER BY last"
    for last, body in db.execute(query, (number_in(id), after)):
        if len(events) >= size or read > _MAX_EVENT_BYTES:
            return EventList(events[:size], str(events[:size][-1].n))
        read += len(body)
        stored = msgspec.json.decode(body)
        numbered = enumerate(stored, last - len(stored) + 1)
        events += (stored_event(n, at, event) for n, (at, event) in numbered if n > after)
    return EventList(events[:size], str(events[size - 1].n) if len(events) > size else None)
