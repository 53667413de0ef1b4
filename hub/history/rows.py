"""Gathers the engine's changes, and freezes them into rows for the writer's thread."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from hub.engine import views
from hub.engine.changes import Changes, PostedDecision, PostedExecution, StreamedDecision
from hub.engine.records import LogDecision
from hub.engine.state import AnyBoundary, Run, ToolCall
from hub.history.schema import SEARCH_BITS, bucket_of, number_in
from hub.history.search import indexable
from hub.wire.decisions import Execution, LoggedDecision
from hub.wire.events import Decision, DecisionFields, OutcomeFields

Row = tuple[Any, ...]
_EVENTS_A_ROW = 256
encode = msgspec.json.Encoder().encode


class DecisionRow(NamedTuple):
    """`given_id` is the producer's, which is only sure to be unique within its run."""

    given_id: str
    source: str | None
    run: int | None
    at: int
    content: LoggedDecision | OutcomeFields


@dataclass
class Rows:
    position: int
    runs: list[Row] = field(default_factory=list)
    aliases: list[Row] = field(default_factory=list)
    spans: list[Row] = field(default_factory=list)
    # Spans that name a decision, each with its run's source.
    linked_spans: list[tuple[str | None, Row]] = field(default_factory=list)
    tool_totals: dict[tuple[str, int], list[float]] = field(default_factory=dict)
    events: list[Row] = field(default_factory=list)
    search: list[Row] = field(default_factory=list)
    decisions: list[DecisionRow] = field(default_factory=list)
    alerts: list[Row] = field(default_factory=list)
    alert_changes: list[Row] = field(default_factory=list)
    deliveries: list[Row] = field(default_factory=list)
    forgotten: list[int] = field(default_factory=list)
    checkpoint: bytes | None = None


def merge(into: Changes, more: Changes) -> None:
    """Later states replace earlier ones, so a short call is written once, not twice."""
    into.runs |= more.runs
    into.boundaries |= more.boundaries
    into.alerts |= more.alerts
    for n, events in more.events.items():
        if (earlier := into.events.setdefault(n, events)) is not events:
            earlier.events.extend(events.events)
    for n, texts in more.searchable.items():
        into.searchable.setdefault(n, []).extend(texts)
    into.finished += more.finished
    into.announced += more.announced
    into.decisions += more.decisions
    into.executions += more.executions
    into.deliveries += more.deliveries
    into.forgotten += more.forgotten


def freeze(changes: Changes, position: int) -> Rows:
    rows = Rows(position)
    rows.runs = [_run_row(run) for run in changes.runs.values()]
    rows.aliases = [(run.n, id) for run in changes.runs.values() for _, id in run.aliases]
    for run, boundary in changes.boundaries.values():
        _add_span(rows, run.source, _span_row(run, boundary))
    for call in changes.finished:
        _count(rows, call.name, call.outcome == "ok", call.duration or 0)
    for posted in changes.executions:
        _add_span(rows, None, _execution_row(posted))
        new = posted.record.execution
        _count(rows, new.tool_name, new.success, new.duration_ms)
    for n, (first, events) in changes.events.items():
        for start in range(0, len(events), _EVENTS_A_ROW):
            part = events[start : start + _EVENTS_A_ROW]
            rows.events.append((n, first + start + len(part) - 1, encode(part)))
    # In order of id, or FTS5 starts a new segment at each step back.
    for n, texts in sorted(changes.searchable.items()):
        row_id = n << SEARCH_BITS | changes.runs[n].events % (1 << SEARCH_BITS)
        rows.search.append((row_id, indexable("\n".join(dict.fromkeys(texts)))))
    rows.decisions = [_decision_row(decision) for decision in changes.decisions]
    rows.alerts = [
        (number_in(a.id), number_in(a.run or ""), a.kind, a.severity, a.agent)  # noqa: RUF005
        + (a.resolved_at_ms, encode(a))
        for a in changes.alerts.values()
    ]
    rows.alert_changes = [
        (n, number_in(a.id), a.resolved_at_ms or a.fired_at_ms, a.state == "firing", encode(a))
        for n, a in changes.announced
    ]
    rows.deliveries = [(d.change, d.target, d.at_ms, encode(d)) for d in changes.deliveries]
    rows.forgotten = [number_in(record.id) for record in changes.forgotten]
    return rows


def _run_row(run: Run) -> Row:
    summary = views.summary(run)
    return (
        run.n,
        run.id,
        run.source,
        run.run_id,
        run.agent,
        run.session_id,
        run.parent_id,
        run.status,
        run.started_at,
        summary.ended_at_ms,
        run.first_offset,
        encode(summary),
    )


def _span_row(run: Run, item: AnyBoundary) -> Row:
    head, body = (item.serial, run.n, item.n, item.start.at, None), encode(views.span(item))
    if type(item) is not ToolCall:
        return (*head, None, None, None, None, None, body)
    if item.outcome is None or item.outcome == "interrupted":
        return (*head, item.decision_id, None, None, None, None, body)
    took = item.duration or 0
    return (*head, item.decision_id, item.name, item.outcome == "ok", took, bucket_of(took), body)


def _execution_row(posted: PostedExecution) -> Row:
    new = posted.record.execution
    execution = Execution(
        id=posted.record.id,
        at_ms=posted.at,
        run=None,
        run_id=None,
        agent=None,
        tool_call_id=None,
        **msgspec.structs.asdict(new),
    )
    head = (posted.serial, None, 0, posted.at, new.session_id, new.decision_id, new.tool_name)
    return (*head, new.success, new.duration_ms, bucket_of(new.duration_ms), encode(execution))


def _add_span(rows: Rows, source: str | None, row: Row) -> None:
    if row[5] is None:
        rows.spans.append(row)
    else:
        rows.linked_spans.append((source, row))


def _count(rows: Rows, tool: str, ok: bool, duration: float) -> None:
    totals = rows.tool_totals.setdefault((tool, bucket_of(duration)), [0, 0, 0])
    totals[0] += 1
    totals[1] += ok
    totals[2] += duration


def _decision_row(item: StreamedDecision | PostedDecision) -> DecisionRow:
    content: LoggedDecision | OutcomeFields
    if isinstance(item, PostedDecision):
        at, record = item
        if isinstance(record, LogDecision):
            content = _logged(record.id, at, record.decision, record.decision.session_id)
        else:
            content = record.outcome
        return DecisionRow(record.id, None, None, at, content)
    run, moment, event = item
    if isinstance(event, Decision):
        given = event.payload
        content = _logged(given.decision_id, moment.at, given, given.session_id or run.session_id)
        content.run, content.run_id, content.agent = run.id, run.run_id, run.agent
        content.offset_ms = moment.offset
    else:
        content = event.payload
    return DecisionRow(event.payload.decision_id, run.source, run.n, moment.at, content)


def _logged(id: str, at: int, given: DecisionFields, session_id: str | None) -> LoggedDecision:
    fields = {name: getattr(given, name) for name in DecisionFields.__struct_fields__}
    unplaced = dict.fromkeys(("run", "run_id", "agent", "offset_ms"))
    return LoggedDecision(id=id, at_ms=at, session_id=session_id, **fields, **unplaced)  # type: ignore[arg-type]
