"""Keeps one row for each failure, with the cause that an incident would give it.

A failed call has a row under its own number. A failed run has one under `WHOLE_RUN`, unless it only
passed on the error of one of its calls. A denial or a cancel is no failure.
"""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from hub.engine.alerts.blame import blame
from hub.engine.alerts.causes import NO_WORDS, Cause, comes_from_a_block, words_of
from hub.engine.state import ERROR_CHARS
from hub.history.keys import number_in
from hub.history.sql import insert, json_text, select_all
from hub.parsing.errors import read_error
from hub.parsing.units import clip_middle
from hub.wire.history import LlmSpan, Span, ToolSpan
from hub.wire.live import RunSummary

WHOLE_RUN = 0
_NO_REASON = "No reason was given"
# A run's end is explained by its last few calls, if by any.
_LAST_SPANS = 8
_AMONG = "IN (SELECT value FROM json_each(?))"


class Failure(NamedTuple):
    run: int
    n: int
    at: int
    # Each is empty if none is to blame.
    tool: str
    model: str
    fingerprint: str
    message: str


class _Call(NamedTuple):
    n: int
    tool: str
    model: str
    outcome: str | None
    ended_at: int | None
    error: str | None


def of_call(run: int, span: Span) -> Failure | None:
    """For a span whose outcome is `error`."""
    if not isinstance(span, LlmSpan | ToolSpan):
        return None
    if isinstance(span, ToolSpan):
        tool, model, cancelled = span.tool_name, "", span.cancelled
        error = words_of(span.error, span.result)
    else:
        tool, model, cancelled = "", span.model or "", span.error == "cancelled"
        error = span.error
    if span.denied or cancelled or comes_from_a_block(span.error):
        return None
    at = span.ended_at_ms or span.started_at_ms
    return Failure(run, span.n, at, tool, model, *_fingerprint_and_message(error))


def _fingerprint_and_message(text: str | None) -> tuple[str, str]:
    error = read_error(text or NO_WORDS)
    return error.fingerprint, _NO_REASON if error.reason in ("", NO_WORDS) else error.reason


def write(db: sqlite3.Connection, calls: Iterable[Failure], runs: Mapping[int, RunSummary]) -> None:
    """Store failed calls, and then those of the runs that have failed. Write the spans first."""
    insert(db, "REPLACE INTO failures", calls)
    failed = {n: run for n, run in runs.items() if run.status == "failed"}
    if not failed:
        return
    numbers = json_text(list(failed))
    # A call's end can arrive after its run's, and then explains it.
    db.execute(f"DELETE FROM failures WHERE run {_AMONG} AND n = {WHOLE_RUN}", (numbers,))
    last_calls, known = _last_calls(db, numbers), _known_failures(db, failed)
    rows = []
    # Sub-agents first, so that a parent which fails in the same write finds their causes.
    for n, run in sorted(failed.items(), reverse=True):
        if row := _of_run(n, run, last_calls[n], known[n]):
            rows.append(row)
            known[number_in(run.parent_id or "")].append(row)
    insert(db, "REPLACE INTO failures", rows)


def _of_run(n: int, run: RunSummary, calls: list[_Call], known: list[Failure]) -> Failure | None:
    """`calls` are its last ones, latest first. `known` has its own failures and its children's."""
    text = run.error or run.outcome
    if comes_from_a_block(text):
        return None
    known = sorted(known, key=lambda failure: (failure.at, failure.n), reverse=True)
    causes = [_as_cause(failure, is_own=failure.run == n) for failure in known]
    own = {
        failure.n: cause for failure, cause in zip(known, causes, strict=True) if failure.run == n
    }
    last_n = next((call.n for call in calls if call.outcome != "interrupted"), WHOLE_RUN)
    # A run keeps only the two ends of a long error.
    same = (call.n for call in calls if call.error and clip_middle(call.error, ERROR_CHARS) == text)
    cut_short = (c for c in calls if c.outcome == "interrupted" and c.ended_at == run.ended_at_ms)
    cause, origin = blame(
        text,
        causes,
        last=own.get(last_n),
        shortened=own.get(next(same, WHOLE_RUN)),
        cut_short={Cause(model=call.model, tool_name=call.tool) for call in cut_short},
    )
    if any(each.fingerprint == cause.fingerprint for each in own.values()):
        # A call's row stands for it already.
        return None
    fingerprint, message = _fingerprint_and_message(text)
    if origin is not None and origin is own.get(last_n):
        # The run says what the call did not.
        return known[causes.index(origin)]._replace(fingerprint=fingerprint, message=message)
    at = run.ended_at_ms or run.started_at_ms
    return Failure(n, WHOLE_RUN, at, cause.tool_name or "", cause.model or "", fingerprint, message)


def _as_cause(failure: Failure, *, is_own: bool) -> Cause:
    error = NO_WORDS if failure.message == _NO_REASON else failure.message
    return Cause(failure.model, None, failure.tool, error if is_own else None, failure.fingerprint)


def _known_failures(
    db: sqlite3.Connection, runs: Mapping[int, RunSummary]
) -> dict[int, list[Failure]]:
    """For each run, the latest failure of each cause in it, and in each of its failed children."""
    query = f"""SELECT
        json_array(parent_id, run, last, at, tool, model, fingerprint, message) AS row
        FROM (
            SELECT *, max(failures.n) AS last FROM (
                SELECT NULL AS parent_id, value AS member FROM json_each(?)
                UNION ALL
                SELECT parent_id, n FROM runs WHERE parent_id {_AMONG} AND +status = 'failed'
            ) CROSS JOIN failures ON run = member
            GROUP BY parent_id, run, fingerprint, tool, model)"""
    ids = json_text([run.id for run in runs.values()])
    known: dict[int, list[Failure]] = defaultdict(list)
    for parent_id, *row in select_all(db, query, json_text(list(runs)), ids):
        failure = Failure(*row)
        known[number_in(parent_id) if parent_id else failure.run].append(failure)
    return known


def _last_calls(db: sqlite3.Connection, runs: str) -> dict[int, list[_Call]]:
    fields = "kind", "toolName", "model", "outcome", "endedAtMs", "error"
    paths = ", ".join(f"'$.{name}'" for name in fields)
    query = f"""SELECT json_array(run, n, json_extract(CAST(body AS TEXT), {paths})) AS row
        FROM json_each(?) AS failed CROSS JOIN spans ON serial IN (
            SELECT serial FROM spans WHERE run = failed.value
            ORDER BY n DESC LIMIT {_LAST_SPANS})"""
    calls: dict[int, list[_Call]] = defaultdict(list)
    for run, n, (kind, tool, model, *rest) in sorted(select_all(db, query, runs), reverse=True):
        if kind in ("llm", "tool"):
            calls[run].append(_Call(n, tool or "", model or "", *rest))
    return calls
