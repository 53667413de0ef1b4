"""Queries for runs, their calls and their events."""

import sqlite3
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec

from hub.engine import previews
from hub.history import inputs
from hub.history.keys import SEARCH_BITS, number_in
from hub.history.query import filters
from hub.history.query.filters import RunFilter
from hub.history.query.paging import MAX_ROWS, Page, split_page
from hub.history.sql import bodies
from hub.history.write.rows import events_json
from hub.wire.alerts import Alert
from hub.wire.commands import Command
from hub.wire.decisions import LoggedDecision
from hub.wire.history import (
    AgentList,
    EventList,
    ListedRun,
    LlmCallDetail,
    LlmSpan,
    RunDetail,
    RunList,
    Span,
    StoredEvent,
    ToolSpan,
    TurnSpan,
    WaitSpan,
)
from hub.wire.live import RunSummary

_FIRST_WINDOW = 256
_MAX_EVENT_BYTES = 8 * 1024 * 1024
# A sorted list's cursor is the last run's sort key, and then its number in this many digits.
_NUMBER_DIGITS = 10
# How a run's detail gives large values: within a budget, as short previews, or whole.
Values = Literal["bounded", "brief", "whole"]
_summary = msgspec.json.Decoder(RunSummary).decode
_listed = msgspec.json.Decoder(ListedRun).decode
_span = msgspec.json.Decoder(LlmSpan | ToolSpan | TurnSpan | WaitSpan).decode


class RunPage(Page, kw_only=True):
    cursor: Annotated[str, msgspec.Meta(pattern="^[0-9]{1,29}$")] | None = None
    sort: Literal["newest", "oldest", "cost", "duration"] = "newest"


def _narrowed(db: sqlite3.Connection, phrases: list[str], low: int, high: int) -> tuple[int, int]:
    """The part of a window in which every word occurs, so that a rare one spares the rest."""
    for phrase in phrases[: filters.LEADING_WORDS]:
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
    if wanted.start_range == (None, None):
        row = db.execute("SELECT (SELECT min(n) FROM runs), (SELECT max(n) FROM runs)")
    else:
        row = db.execute(
            "SELECT min(+n), max(+n) FROM runs WHERE started_at BETWEEN ? AND ?",
            filters.time_range(wanted),
        )
    low, high = row.fetchone()
    return low or 1, high or 0


def list_runs(db: sqlite3.Connection, wanted: RunFilter, page: RunPage) -> RunList:
    size = page.size(50)
    find = _newest if page.sort == "newest" else _sorted
    rows, cursor = split_page(find(db, wanted, page, size + 1), size)
    return RunList([_listed(body) for _, body in rows], cursor)


def _newest(db: sqlite3.Connection, wanted: RunFilter, page: RunPage, count: int) -> list[Any]:
    filters.by_columns(wanted)  # A bad filter is an error even when there are no runs.
    phrases, (lowest, high) = wanted.phrases, _extent(db, wanted)
    high = high if page.cursor is None else min(high, int(page.cursor) - 1)
    # Search looks at growing windows of runs, newest first, so a common word is quick too.
    window = _FIRST_WINDOW if phrases else high
    rows: list[Any] = []
    while high >= lowest and len(rows) < count:
        low = max(lowest, high - window + 1)
        span = _narrowed(db, phrases, low, high)
        where = filters.by_columns(wanted).add("n BETWEEN ? AND ?", *span)
        filters.add_words(where, phrases, "n", *span)
        query = f"SELECT n, body FROM runs WHERE {where} ORDER BY n DESC LIMIT ?"
        rows += db.execute(query, (*where.values, count - len(rows))).fetchall()
        high, window = low - 1, window * 8
    return rows


def _sorted(db: sqlite3.Connection, wanted: RunFilter, page: RunPage, count: int) -> list[Any]:
    key, n = (None, None) if page.cursor is None else divmod(int(page.cursor), 10**_NUMBER_DIGITS)
    if page.sort == "oldest":
        where, column, order = filters.by_number(wanted, "n").add("n > ?", n), "0", "n"
    else:
        where = filters.by_number(wanted, "+n")
        column, order = page.sort, f"{page.sort} DESC, n DESC"
        where.add(f"({column}, n) < (?, ?)", key and min(key, 2**62), n)
    query = f"SELECT {column}, n, body FROM runs WHERE {where} ORDER BY {order} LIMIT {count}"
    rows = db.execute(query, where.values)
    return [(key * 10**_NUMBER_DIGITS + n, body) for key, n, body in rows]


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


def find_run(db: sqlite3.Connection, id: str) -> RunSummary | None:
    row = db.execute("SELECT body FROM runs WHERE n = ? AND id = ?", (number_in(id), id)).fetchone()
    return None if row is None else _summary(row[0])


def ids_in_session(db: sqlite3.Connection, run: RunSummary) -> list[str]:
    """The ids of the runs that share its session, oldest first."""
    query = "SELECT id FROM runs WHERE session_id = ? ORDER BY n"
    return [id for (id,) in db.execute(query, (run.session_id,))] or [run.id]


def run_detail(
    db: sqlite3.Connection,
    id: str,
    after: int,
    streaming: dict[int, Span],
    values: Values = "bounded",
) -> RunDetail | None:
    """`streaming` has the run's open model calls, whose rows are not rewritten for each token."""
    if (summary := find_run(db, id)) is None:
        return None
    n = number_in(id)
    (first,) = db.execute("SELECT first_offset FROM runs WHERE n = ?", (n,)).fetchone()

    def read_spans() -> Iterator[Span]:
        query = "SELECT body, decision_id FROM spans WHERE run = ? AND n > ? ORDER BY n"
        return (
            _stored_span(row[0], row[1], first, streaming) for row in db.execute(query, (n, after))
        )

    limit = previews.BRIEF_BYTES if values == "brief" else None
    query = "SELECT total(length(body)) FROM spans WHERE run = ? AND n > ?"
    (stored,) = db.execute(query, (n, after)).fetchone()
    stored += sum(sum(previews.sizes_of(span)) for span in streaming.values())
    if values != "whole" and stored > previews.DETAIL_BYTES:
        # Measured in a pass of its own, so that only one whole span is in memory at a time.
        sizes = (size for span in read_spans() for size in previews.sizes_of(span))
        fitting = previews.largest_whole(sizes, previews.DETAIL_BYTES)
        limit = min(filter(None, (limit, fitting)), default=None)
    spans = [previews.within(span, limit) if limit else span for span in read_spans()]
    decisions = bodies(db, LoggedDecision, "decisions WHERE run = ?", n)
    if first:
        for decision in decisions:
            decision.offset_ms = (decision.offset_ms or 0) - first
        spans.sort(key=lambda span: span.offset_ms)
    return RunDetail(
        **msgspec.structs.asdict(summary),
        calls=[span for span in spans if isinstance(span, LlmSpan | ToolSpan)],
        turns=[span for span in spans if isinstance(span, TurnSpan)],
        waits=[span for span in spans if isinstance(span, WaitSpan)],
        decisions=decisions,
        alerts=bodies(db, Alert, "alerts WHERE run = ?", n),
        commands=bodies(db, Command, "commands WHERE run = ?", n),
        children=bodies(db, RunSummary, "runs WHERE parent_id = ?", id),
        previous_id=_neighbour(db, summary, "n < ? ORDER BY n DESC"),
        next_id=_neighbour(db, summary, "n > ? ORDER BY n"),
    )


def _neighbour(db: sqlite3.Connection, run: RunSummary, side: str) -> str | None:
    """The nearest run of its session on one side that has the same parent, or none as it has."""
    query = f"SELECT id FROM runs WHERE session_id = ? AND +parent_id IS ? AND {side} LIMIT 1"
    row = db.execute(query, (run.session_id, run.parent_id, number_in(run.id))).fetchone()
    return None if row is None else str(row[0])


def call_detail(
    db: sqlite3.Connection, id: str, n: int, streaming: dict[int, Span]
) -> LlmCallDetail | ToolSpan | None:
    run = number_in(id)
    row = db.execute(
        """SELECT spans.body, decision_id, first_offset FROM runs JOIN spans ON run = runs.n
        WHERE runs.n = ? AND id = ? AND spans.n = ?""",
        (run, id, n),
    ).fetchone()
    span = row and _stored_span(row[0], row[1], row[2], streaming)
    if not isinstance(span, LlmSpan):
        return span if isinstance(span, ToolSpan) else None
    stored = inputs.of_call(db, run, n)
    return LlmCallDetail(
        **msgspec.structs.asdict(span),
        input=stored.input if stored else None,
        input_complete=stored is None or stored.complete,
        input_changes=inputs.changes_since_previous(db, run, n),
    )


def _stored_span(
    body: bytes, decision_id: str | None, first_offset: float, streaming: dict[int, Span]
) -> Span:
    span: Span = _span(body)
    if isinstance(span, ToolSpan):
        span.decision_id = decision_id
    span = streaming.get(span.n, span) if span.outcome is None else span
    # Spans that came out of order, as OpenTelemetry's do, start before the first event did.
    if first_offset:
        span.offset_ms -= first_offset
        if span.end_offset_ms is not None:
            span.end_offset_ms -= first_offset
    return span


def stored_event(n: int, at: int, event: dict[str, Any]) -> StoredEvent:
    # An event of an unknown type is stored wrapped, with its own type as `name`.
    return StoredEvent(n, at, event.get("name", event["type"]), event["payload"], event["meta"])


def list_events(
    db: sqlite3.Connection, id: str, page: Page, with_input: bool = False
) -> EventList | None:
    if find_run(db, id) is None:
        return None
    size, after, read = page.size(1000), int(page.cursor or 0), 0
    events: list[StoredEvent] = []
    query = "SELECT last, body FROM events WHERE run = ? AND last > ? ORDER BY last"
    for last, body in db.execute(query, (number_in(id), after)):
        stored = msgspec.json.decode(text := events_json(body))
        for n, (at, event) in enumerate(stored, last - len(stored) + 1):
            if n <= after:
                continue
            if len(events) == size or read > _MAX_EVENT_BYTES:
                return EventList(events, str(events[-1].n))
            starts_call = with_input and event["type"] == "llm_start"
            if starts_call and (sent := inputs.of_event(db, number_in(id), n)):
                event["payload"]["input"], read = sent.input, read + sent.size
            events.append(stored_event(n, at, event))
        read += len(text)
    return EventList(events, None)
