"""Turns the fold's changes into rows. This runs on the writer's thread."""

import zlib
from collections.abc import Iterator

import msgspec

from hub.engine.alerts.summaries import without_quotes
from hub.engine.changes import (
    BoundaryChange,
    Changes,
    PostedExecution,
    RunChange,
    RunRef,
)
from hub.history.keys import bucket_of, number_in, sort_key
from hub.history.sql import Row, encode
from hub.history.write import usage_rows
from hub.wire.alerts import Alert, Incident
from hub.wire.decisions import Execution, LoggedDecision
from hub.wire.events import DecisionFields, DecisionPayload, PostedDecisionPayload
from hub.wire.history import ToolSpan
from hub.wire.live import RunSummary

_EVENTS_A_ROW = 256
# Events repeat what spans hold, and are seldom read. Under a flood, time matters more than space.
_MIN_COMPRESSED_BYTES = 1024
_COMPRESSED_BYTES_A_WRITE = 256 * 1024


class RunRow(msgspec.Struct, gc=False):
    n: int
    id: str
    source: str
    run_id: str
    agent: str
    session_id: str | None
    parent_id: str | None
    status: str
    started_at: int
    ended_at: int | None
    first_offset: float
    body: bytes
    cost: int
    duration: int
    fingerprint: int
    arrived_at: int


class SpanRow(msgspec.Struct, gc=False):
    serial: int
    run: int | None
    n: int
    at: int
    body: bytes
    decision_id: str | None = None
    session_id: str | None = None
    # These four are set for finished tool calls alone.
    tool: str | None = None
    ok: int | None = None
    duration: float | None = None
    bucket: int | None = None
    # The tool of a call that never finished.
    interrupted: str | None = None


def run_row(change: RunChange) -> RunRow:
    run = change.summary
    cost, duration, fingerprint = derived_columns(run)
    return RunRow(
        n=change.ref.n,
        id=run.id,
        source=run.source,
        run_id=run.run_id,
        agent=run.agent,
        session_id=run.session_id,
        parent_id=run.parent_id,
        status=run.status,
        started_at=run.started_at_ms,
        ended_at=run.ended_at_ms,
        first_offset=change.first_offset,
        body=encode(run),
        cost=cost,
        duration=duration,
        fingerprint=fingerprint,
        arrived_at=change.arrived_at,
    )


def derived_columns(run: RunSummary) -> tuple[int, int, int]:
    cost, duration = sort_key(run.total_cost_usd, 1e9), sort_key(run.duration_ms, 1000)
    return cost, duration, usage_rows.fingerprint(run)


def span_row(serial: int, change: BoundaryChange) -> SpanRow:
    span = change.span
    row = SpanRow(serial, change.run, span.n, span.started_at_ms, encode(span))
    if type(span) is ToolSpan:
        row.decision_id, took = span.decision_id, span.duration_ms or 0
        if span.outcome == "interrupted" or span.cancelled:
            row.interrupted, row.duration = span.tool_name, took
        elif span.outcome is not None and not span.denied:
            row.tool, row.ok = span.tool_name, 1 if span.outcome == "ok" else 0
            row.duration, row.bucket = took, bucket_of(took)
    return row


def tool_total_rows(changes: Changes) -> list[Row]:
    calls = [
        (call.tool_name, call.outcome == "ok", call.duration_ms or 0)
        for call in changes.finished
        if type(call) is ToolSpan
    ]
    posted = (execution.fields for execution in changes.executions)
    calls += [(new.tool_name, new.success, new.duration_ms) for new in posted]
    totals: dict[tuple[str, int], tuple[int, int, float]] = {}
    for tool, ok, duration in calls:
        key = tool, bucket_of(duration)
        count, good, took = totals.get(key, (0, 0, 0))
        totals[key] = count + 1, good + ok, took + duration
    return [key + sums for key, sums in totals.items()]


def event_rows(changes: Changes) -> Iterator[Row]:
    room = _COMPRESSED_BYTES_A_WRITE
    for n, (first, events) in changes.events.items():
        for start in range(0, len(events), _EVENTS_A_ROW):
            part = events[start : start + _EVENTS_A_ROW]
            body = encode(part)
            if _MIN_COMPRESSED_BYTES <= len(body) <= room:
                room -= len(body)
                body = zlib.compress(body, 1)
            yield n, first + start + len(part) - 1, body


def events_json(body: bytes) -> bytes:
    return body if body.startswith(b"[") else zlib.decompress(body)


def alert_row(alert: Alert) -> Row:
    ids = number_in(alert.id), number_in(alert.run or "")
    found_by = alert.kind, alert.severity, alert.agent, alert.resolved_at_ms
    return *ids, *found_by, encode(alert), number_in(alert.incident_id or "")


def incident_row(incident: Incident) -> Row:
    ids = number_in(incident.id), number_in(incident.alert_id)
    return *ids, incident.resolved_at_ms, encode(without_quotes(incident))


def alert_change_row(n: int, alert: Alert) -> Row:
    at = alert.resolved_at_ms or alert.fired_at_ms
    return n, number_in(alert.id), at, alert.state == "firing", encode(alert)


def execution_row(posted: PostedExecution) -> SpanRow:
    new = posted.fields
    execution = Execution(
        id=posted.id,
        at_ms=posted.at,
        run=None,
        run_id=None,
        agent=None,
        tool_call_id=None,
        **msgspec.structs.asdict(new),
    )
    return SpanRow(
        serial=posted.serial,
        run=None,
        n=0,
        at=posted.at,
        body=encode(execution),
        decision_id=new.decision_id,
        session_id=new.session_id,
        tool=new.tool_name,
        ok=new.success,
        duration=new.duration_ms,
        bucket=bucket_of(new.duration_ms),
    )


def logged_decision(
    id: str,
    at: int,
    given: DecisionPayload | PostedDecisionPayload,
    run: RunRef | None,
    offset: float | None,
) -> LoggedDecision:
    # An exported decision brings its outcome.
    kind = PostedDecisionPayload if isinstance(given, PostedDecisionPayload) else DecisionFields
    return LoggedDecision(
        id=id,
        at_ms=at,
        session_id=given.session_id or (run.session_id if run else None),
        run=run.id if run else None,
        run_id=run.names[0][1] if run else None,
        agent=run.agent if run else None,
        offset_ms=offset,
        **{name: getattr(given, name) for name in kind.__struct_fields__ if name != "session_id"},
    )
