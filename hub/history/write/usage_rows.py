"""Keeps the sums that usage queries read, so that no query has to visit calls.

`model_calls` has the figures of each model call. From those, `usage` gets one row for each group
that a run belongs to: its agent, its session, each of its labels, each model that it called, and
each quarter of an hour in which a call started. The rows of one group lie together, so a query is
one pass with no sorting. A run's rows are made again whenever one of their figures changes.
"""

import sqlite3
from collections.abc import Iterator, Mapping
from typing import Any

from hub.history.keys import QUARTER_MS
from hub.history.sql import Row, encode, insert, json_text, select_all
from hub.parsing.compaction import digest
from hub.wire.base import MAX_NUMBER
from hub.wire.events import Usage
from hub.wire.history import LlmSpan
from hub.wire.live import RunSummary

TOKENS = Usage.__struct_fields__
COUNTS = ("calls", "unpriced", "without_usage", *TOKENS)
LABEL = "label:"
# The key of the runs with no session, and of the calls with no model. A text never equals it.
NO_KEY = 0
# Less than this is what adding floats leaves over.
_MIN_COST = 1e-9

# A cost or None, and then the `COUNTS`.
_Sums = list[Any]
_NO_SUMS: _Sums = [None, *(0 for _ in COUNTS)]


def call_row(run: int, call: LlmSpan) -> Row:
    finished = call.outcome in ("ok", "error") and not call.denied
    unknown = finished and call.unpriced, finished and call.usage is None
    tokens = (getattr(call.usage, name, 0) or 0 for name in TOKENS)
    quarter = call.started_at_ms // QUARTER_MS
    return run, call.n, call.model or NO_KEY, quarter, call.cost_usd, 1, *unknown, *tokens


def fingerprint(run: RunSummary) -> int:
    """Changes with anything of the run's own that its rows hold."""
    own = run.agent, run.session_id, run.labels, run.ended_at_ms, run.duration_ms, run.cost_usd
    return int.from_bytes(digest(encode(own))[:6])


def rewrite(db: sqlite3.Connection, runs: Mapping[int, RunSummary]) -> None:
    if not runs:
        return
    among, numbers = "run IN (SELECT value FROM json_each(?))", json_text(list(runs))
    calls: dict[int, list[Any]] = {n: [] for n in runs}
    sums = ", ".join(f"min(total({name}), {MAX_NUMBER})" for name in COUNTS)
    query = f"""SELECT json_array(run, model, quarter, sum(cost), {sums}) AS row
        FROM model_calls WHERE {among} GROUP BY run, quarter, model"""
    for n, model, quarter, *figures in select_all(db, query, numbers):
        calls[n].append((model, quarter, figures))
    db.execute(f"DELETE FROM usage WHERE {among}", (numbers,))
    insert(db, "INSERT INTO usage", (row for n in runs for row in _rows(n, runs[n], calls[n])))


def _rows(n: int, run: RunSummary, calls: list[Any]) -> Iterator[Row]:
    start = run.started_at_ms // QUARTER_MS
    # A producer may report a cost that belongs to no call.
    rest = (run.cost_usd or 0) - sum(sums[0] or 0 for _, _, sums in calls)
    if rest > _MIN_COST:
        calls.append((NO_KEY, start, [rest, *_NO_SUMS[1:]]))
    whole = _NO_SUMS
    models: dict[Any, _Sums] = {}
    quarters: dict[int, _Sums] = {} if calls else {start: _NO_SUMS}
    for model, quarter, sums in calls:
        whole = _add(whole, sums)
        models[model] = _add(models.get(model, _NO_SUMS), sums)
        quarters[quarter] = _add(quarters.get(quarter, _NO_SUMS), sums)
    duration = None if run.duration_ms is None else round(run.duration_ms * 1000)
    own = n, run.started_at_ms, run.status == "failed", duration
    yield "agent", run.agent, *own, None, *whole
    yield "sessionId", run.session_id or NO_KEY, *own, None, *whole
    for name, value in run.labels.items():
        yield LABEL + name, value, *own, None, *whole
    for model, sums in models.items():
        yield "model", model, *own, None, *sums
    previous = -1
    for quarter, sums in sorted(quarters.items()):
        yield "day", quarter, *own, previous, *sums
        previous = quarter


def _add(sums: _Sums, more: _Sums) -> _Sums:
    if sums is _NO_SUMS:
        return more
    return [b if a is None else a + (b or 0) for a, b in zip(sums, more, strict=True)]
