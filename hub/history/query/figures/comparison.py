"""Compares two groups of runs, each top-level run with all that its sub-agents did."""

import sqlite3
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from hub.history.query import filters
from hub.history.query.figures import ancestry, intervals
from hub.history.query.figures.usage import runs_with_status
from hub.history.sql import json_text, select_columns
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
    members = select_columns(db, ("run", "duration"), f"usage WHERE {where}", *where.values)
    durations: dict[int, int] = dict(zip(*members, strict=True))
    owners = ancestry.ancestors_among(parents, durations, parents)
    top_level = durations.keys() - owners.keys()
    ended = {run for run in top_level if durations[run] != NOT_ENDED}
    # A sub-agent counts toward its run, whatever the filters say of the sub-agent itself.
    owners = {run: top for run, top in owners.items() if top in ended} | {n: n for n in ended}
    runs, own_costs, own_tool_calls, *counts = select_columns(
        db,
        ("run", "coalesce(cost, 0)", "tool_calls", "cost NOT NULL", "calls", "unpriced"),
        "usage WHERE dimension = 'agent' AND +run IN (SELECT value FROM json_each(?))",
        json_text(sorted(owners)),
    )
    priced_runs, calls, unpriced = map(sum, counts)
    costs, tool_calls = dict.fromkeys(ended, 0.0), dict.fromkeys(ended, 0)
    for run, cost, tools in zip(runs, own_costs, own_tool_calls, strict=True):
        costs[owners[run]] += cost
        tool_calls[owners[run]] += tools
    failed, interrupted = runs_with_status(db, "failed"), runs_with_status(db, "interrupted")
    side = Side(key=key, runs=len(ended), unended=len(top_level - ended), unpriced_calls=unpriced)
    values: dict[MeasureName, Sequence[float]] = {
        "costUsd": list(costs.values()) if priced_runs else [],
        "durationMs": [durations[run] / 1000 for run in ended],
        "failed": [run in failed for run in ended],
        "interrupted": [run in interrupted for run in ended],
        "toolCalls": list(tool_calls.values()),
    }
    return _Sample(side, values, priced_runs > 0 and unpriced <= _MAX_UNPRICED_SHARE * calls)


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
        verdict, low, high = _with_prices_missing(a, b)
    else:
        low, high = interval(*values)
        verdict = "higher" if low > 0 else "lower" if high < 0 else "unclear"
    return Measure(
        name=name, a=mean_a, b=mean_b, verdict=verdict, low=low, high=high, min_runs=min_runs
    )


def _with_prices_missing(a: _Sample, b: _Sample) -> tuple[Verdict, float | None, float | None]:
    """What is missing can only add to a side's cost, so a side that is dearer already stays so."""
    costs = a.values["costUsd"], b.values["costUsd"]
    if all(costs):
        low, high = intervals.of_means(*costs)
        if a.is_priced and low > 0:
            return "higher", low, None
        if b.is_priced and high < 0:
            return "lower", None, high
    return "unknown", None, None
