"""Compares two groups of runs, each top-level run with all that its sub-agents did."""

import sqlite3
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from hub.history.query import ancestry, filters, intervals
from hub.history.query.usage import runs_with_status
from hub.history.sql import json_text, select_all
from hub.history.write.usage_rows import LABEL, NOT_ENDED
from hub.wire.base import InvalidInputError
from hub.wire.comparison import Comparison, Measure, MeasureName, Side, Verdict

# If more of a side's model calls than this have no price, they could hide or fake a difference.
_MAX_UNPRICED_SHARE = 0.01


class ComparisonQuery(filters.RunFilter, kw_only=True):
    by: str = LABEL + "version"
    a: str
    b: str


class _Sample(NamedTuple):
    side: Side
    # One value for each run. With no price at all, there are no costs.
    values: dict[MeasureName, Sequence[float]]
    is_priced: bool


def compare(db: sqlite3.Connection, wanted: ComparisonQuery) -> Comparison:
    if wanted.by != "agent" and not wanted.by.startswith(LABEL):
        raise InvalidInputError(f"by: expected agent or label:NAME; got {wanted.by[:100]!r}")
    parents = ancestry.read_parents(db)
    a, b = (_sample(db, wanted, key, parents) for key in (wanted.a, wanted.b))
    return Comparison(a.side, b.side, [_measure(name, a, b) for name in a.values])


def _sample(
    db: sqlite3.Connection, wanted: ComparisonQuery, key: str, parents: dict[int, int]
) -> _Sample:
    where = filters.by_number(wanted, "+run").add("dimension = ? AND key = ?", wanted.by, key)
    query = f"SELECT json_array(run, duration) AS row FROM usage WHERE {where}"
    durations: dict[int, int] = dict(select_all(db, query, *where.values))
    top_level = durations.keys() - ancestry.nearest_among(durations, durations, parents).keys()
    ended = {run for run in top_level if durations[run] != NOT_ENDED}
    # A sub-agent counts toward its run, whatever the filters say of the sub-agent itself.
    owners = ancestry.nearest_among(parents, ended, parents) | {run: run for run in ended}
    costs, tool_calls = dict.fromkeys(ended, 0.0), dict.fromkeys(ended, 0)
    calls, unpriced, has_cost = 0, 0, False
    query = """SELECT json_array(run, cost, tool_calls, calls, unpriced) AS row FROM usage
        WHERE dimension = 'agent' AND +run IN (SELECT value FROM json_each(?))"""
    for run, cost, tools, own_calls, own_unpriced in select_all(db, query, json_text([*owners])):
        costs[owners[run]] += cost or 0
        tool_calls[owners[run]] += tools
        calls, unpriced = calls + own_calls, unpriced + own_unpriced
        has_cost = has_cost or cost is not None
    failed, interrupted = runs_with_status(db, "failed"), runs_with_status(db, "interrupted")
    side = Side(key=key, runs=len(ended), unended=len(top_level - ended), unpriced_calls=unpriced)
    values: dict[MeasureName, Sequence[float]] = {
        "costUsd": list(costs.values()) if has_cost else [],
        "durationMs": [durations[run] / 1000 for run in ended],
        "failed": [run in failed for run in ended],
        "interrupted": [run in interrupted for run in ended],
        "toolCalls": list(tool_calls.values()),
    }
    return _Sample(side, values, has_cost and unpriced <= _MAX_UNPRICED_SHARE * calls)


def _measure(name: MeasureName, a: _Sample, b: _Sample) -> Measure:
    interval: Callable[[Sequence[float], Sequence[float]], tuple[float, float]]
    if name in ("failed", "interrupted"):
        interval, min_runs = intervals.of_shares, intervals.MIN_FOR_SHARES
    else:
        interval, min_runs = intervals.of_means, intervals.MIN_FOR_MEANS
    values = a.values[name], b.values[name]
    mean_a, mean_b = (round(fmean(each), 10) if each else None for each in values)
    low = high = None
    verdict: Verdict
    if min(a.side.runs, b.side.runs) < min_runs:
        verdict = "too_few"
    elif name == "costUsd" and not (a.is_priced and b.is_priced):
        verdict = "unknown"
    else:
        low, high = interval(*values)
        verdict = "higher" if low > 0 else "lower" if high < 0 else "unclear"
    return Measure(
        name=name, a=mean_a, b=mean_b, verdict=verdict, low=low, high=high, min_runs=min_runs
    )
