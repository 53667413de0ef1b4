"""Keeps the sums that usage queries read, so that no query has to visit calls.

`model_calls` has the figures of each model call. From those, `usage` gets one row for each group
that a run belongs to: its agent, its session, each of its labels, each model that it called, and
each quarter of an hour in which a call started. The rows of one group lie together, so a query is
one pass with no sorting. A run's rows are made again whenever one of their figures changes.

Every row says when its run's first and last model calls started. Only for the few runs that cross
the edge of a range does a query go back to the calls, through `rows_of`.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from functools import reduce
from typing import Any, NamedTuple

from msgspec.structs import astuple

from hub.history.keys import QUARTER_MS
from hub.history.sql import Row, encode, insert, json_text, select_all
from hub.parsing.compaction import digest
from hub.wire.base import MAX_NUMBER
from hub.wire.events import Usage
from hub.wire.history import LlmSpan
from hub.wire.live import RunSummary

TOKENS = Usage.__struct_fields__
COUNTS = ("calls", "unpriced", "without_usage", *TOKENS)
_NO_USAGE = Usage()
LABEL = "label:"
# The key of the runs with no session, and of the calls with no model. A text never equals it.
NO_KEY = 0
# The duration of a run that has not ended.
NOT_ENDED = -1
# Less than this is what adding floats leaves over.
_MIN_COST = 1e-9
_AMONG = "run IN (SELECT value FROM json_each(?1))"

# A cost or None, and then the `COUNTS`.
Sums = list[Any]
NO_SUMS: Sums = [None, *(0 for _ in COUNTS)]


class _Part(NamedTuple):
    """A run's calls of one model in one quarter of an hour."""

    model: Any
    first_at: int
    last_at: int
    sums: Sums


def call_row(run: int, call: LlmSpan) -> Row:
    finished = call.outcome in ("ok", "error") and not call.denied
    unknown = finished and call.unpriced, finished and call.usage is None
    tokens = [count or 0 for count in astuple(call.usage or _NO_USAGE)]
    return (
        run,
        call.n,
        call.model or NO_KEY,
        call.started_at_ms,
        call.cost_usd,
        not call.duplicate,
        *unknown,
        *tokens,
    )


def fingerprint(run: RunSummary) -> int:
    """Changes with anything of the run's own that its rows hold."""
    own = run.agent, run.session_id, run.labels, run.started_at_ms, run.cost_usd, run.usage
    # A live run's count of tool calls may lag, or each of them would rewrite its rows.
    end = run.ended_at_ms and (run.ended_at_ms, run.duration_ms, run.status, run.tool_calls)
    return int.from_bytes(digest(encode((own, end)))[:6])


def rewrite(db: sqlite3.Connection, runs: Mapping[int, RunSummary]) -> None:
    if runs:
        db.execute(f"DELETE FROM usage WHERE {_AMONG}", (json_text(list(runs)),))
        insert(db, "INSERT INTO usage", rows_of(db, runs))


def rows_of(
    db: sqlite3.Connection, runs: Mapping[int, RunSummary], since: int = 0, until: int = 2**62
) -> Iterator[Row]:
    """The runs' rows of `usage`, counting only the calls that started in a range."""
    parts: dict[int, list[_Part]] = {n: [] for n in runs}
    sums = ", ".join(f"min(total({name}), {MAX_NUMBER})" for name in COUNTS)
    query = f"""SELECT json_array(run, model, min(at), max(at), sum(cost), {sums}) AS row
        FROM model_calls WHERE {_AMONG}
        GROUP BY run, at / {QUARTER_MS}, model, at BETWEEN ?2 AND ?3"""
    for n, model, first, last, *figures in select_all(db, query, json_text([*runs]), since, until):
        parts[n].append(_Part(model, first, last, figures))
    for n, run in runs.items():
        start = run.started_at_ms
        if rest := _rest(run, parts[n]):
            parts[n].append(_Part(NO_KEY, start, start, rest))
        # A run with no model call counts at its start.
        every = parts[n] or [_Part(None, start, start, NO_SUMS)]
        if chosen := [part for part in every if since <= part.first_at <= until]:
            yield from _rows(n, run, chosen)


def _rest(run: RunSummary, parts: list[_Part]) -> Sums | None:
    """A producer may report a cost, or tokens, that belong to no call."""
    cost, *counts = reduce(add, (part.sums for part in parts), NO_SUMS)
    usd = (run.cost_usd or 0) - (cost or 0)
    pairs = zip(astuple(run.usage), counts[-len(TOKENS) :], strict=True)
    tokens = [max(0, (used or 0) - counted) for used, counted in pairs]
    if usd <= _MIN_COST and not any(tokens):
        return None
    return [usd if usd > _MIN_COST else None, 0, 0, 0, *tokens]


def _rows(n: int, run: RunSummary, parts: list[_Part]) -> Iterator[Row]:
    whole = NO_SUMS
    groups: dict[tuple[str, Any], Sums] = {}
    for model, first_at, _, sums in parts:
        whole = add(whole, sums)
        for group in ("day", first_at // QUARTER_MS), ("model", model):
            if group[1] is not None:
                groups[group] = add(groups.get(group, NO_SUMS), sums)
    groups["agent", run.agent] = groups["sessionId", run.session_id or NO_KEY] = whole
    for name, value in run.labels.items():
        groups[LABEL + name, value] = whole
    times = min(part.first_at for part in parts), max(part.last_at for part in parts)
    duration = NOT_ENDED if run.duration_ms is None else round(run.duration_ms * 1000)
    for group, sums in groups.items():
        yield *group, n, *times, duration, run.tool_calls, *sums


def add(sums: Sums, more: Sums) -> Sums:
    if sums is NO_SUMS:
        return more
    return [b if a is None else a + (b or 0) for a, b in zip(sums, more, strict=True)]
