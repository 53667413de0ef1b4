"""Queries for cost and tokens, from the rows that `usage_rows.py` keeps.

Each model call that the filters choose is in exactly one group, so the groups add up to the total.
A run counts as one of a group's runs only if none of its ancestors is in that group too.
"""

import math
import sqlite3
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import reduce
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from hub.history.keys import QUARTER_MS, number_in
from hub.history.query import filters
from hub.history.query.days import local_time, read_zone
from hub.history.query.figures import ancestry
from hub.history.query.paging import MAX_ROWS, Limit, Where
from hub.history.sql import Row, bodies, decode, json_text, select_all
from hub.history.write import usage_rows
from hub.history.write.usage_rows import COUNTS, LABEL, NO_KEY, NO_SUMS, NOT_ENDED, Sums, add
from hub.wire.base import MAX_NUMBER, InvalidInputError
from hub.wire.events import Usage
from hub.wire.live import RunSummary
from hub.wire.usage import Facets, UsageGroup, UsageStats, UsageSums

_MAX_LABEL_NAMES = 200
_MAX_LABEL_VALUES = 50
# These are zero in most rows, and SQLite passes over a value in half the time that it adds one.
_MOSTLY_ZERO = (
    *("unpriced", "without_usage", "cache_write", "thinking", "cache_write_1h"),
    *("input_audio", "output_audio", "web_searches"),
)
_TOTALS = (f"total({name})" + f" FILTER (WHERE {name})" * (name in _MOSTLY_ZERO) for name in COUNTS)
_SUMS = ", ".join(["sum(cost)", *_TOTALS])
_FIGURES = f"group_concat(run), group_concat(duration), {_SUMS}"


class UsageQuery(filters.RunFilter, kw_only=True):
    by: str = "agent"
    limit: Limit = MAX_ROWS


@dataclass
class _Group:
    # By run, in microseconds.
    durations: dict[int, int] = field(default_factory=dict)
    sums: Sums = field(default_factory=lambda: NO_SUMS)


def usage_stats(db: sqlite3.Connection, wanted: UsageQuery) -> UsageStats:
    by, zone, limit = wanted.by, read_zone(wanted.tz), min(wanted.limit, MAX_NUMBER)
    if by not in ("agent", "model", "sessionId", "day") and not by.startswith(LABEL):
        raise InvalidInputError(
            f"by: expected agent, model, sessionId, day or label:NAME; got {by[:100]!r}"
        )
    # First the runs that cross an edge of the range, and then those that lie wholly inside it.
    groups = _grouped(_rows_at_edges(db, wanted), by, zone)
    at_edges = reduce(add, (group.sums for group in groups.values()), NO_SUMS)
    where = _chosen_runs(wanted)
    where.add("first_at >= ?", wanted.since).add("last_at <= ?", wanted.until)
    if by == "day":
        rows = _by_day(db, where, zone)
    else:
        rows = _by_key(db, where, by, limit + 1, list(groups))
    if by.startswith(LABEL):
        rows += _without_label(db, where, by)
    for key, runs, durations, *sums in rows:
        if runs is not None:
            group = groups[key]
            group.durations.update(zip(decode(f"[{runs}]"), decode(f"[{durations}]"), strict=True))
            group.sums = add(group.sums, sums)
    if truncated := len(groups) > limit:
        query = f"SELECT {_SUMS} FROM usage WHERE dimension = 'agent' AND {where}"
        total = add(at_edges, db.execute(query, where.values).fetchone())
    else:
        total = reduce(add, (group.sums for group in groups.values()), NO_SUMS)
    found = sorted(_described(db, groups), key=_dearest_first)
    return UsageStats(found[:limit], UsageSums(**_sums(*total)), truncated)


def _chosen_runs(wanted: UsageQuery) -> Where:
    """Every filter but the range, which here chooses calls."""
    return filters.by_number(replace(wanted, since=None, until=None), "+run")


def _rows_at_edges(db: sqlite3.Connection, wanted: UsageQuery) -> list[Row]:
    if wanted.since is None and wanted.until is None:
        return []
    since, until = filters.time_range(wanted)
    where = Where().add("first_at <= ? AND last_at >= ?", until, since)
    where.add("(first_at < ? OR last_at > ?)", since, until)
    chosen = _chosen_runs(wanted)
    query = f"SELECT run AS row FROM usage WHERE dimension = 'agent' AND {where} AND {chosen}"
    numbers = select_all(db, query, *where.values, *chosen.values)
    among = "runs WHERE n IN (SELECT value FROM json_each(?))"
    runs = {number_in(run.id): run for run in bodies(db, RunSummary, among, json_text(numbers))}
    return list(usage_rows.rows_of(db, runs, since, until))


def _grouped(rows: list[Row], by: str, zone: tzinfo) -> dict[Any, _Group]:
    groups: dict[Any, _Group] = defaultdict(_Group)
    labelled = {run for dimension, _, run, *_ in rows if dimension == by}
    for dimension, key, run, _, _, duration, _, *sums in rows:
        if dimension == by:
            group = groups[_date_of(key, zone) if by == "day" else key]
        elif dimension == "agent" and by.startswith(LABEL) and run not in labelled:
            group = groups[NO_KEY]
        else:
            continue
        group.durations[run], group.sums = duration, add(group.sums, sums)
    return groups


def _by_key(
    db: sqlite3.Connection, where: Where, by: str, limit: int, also: list[Any]
) -> list[Any]:
    """The dearest groups, and those whose keys are in `also`. There may be more."""
    chosen, values = f"FROM usage WHERE dimension = ? AND {where}", [by, *where.values]
    if (
        limit <= MAX_ROWS + 1
        and len(_distinct(db, "key", "dimension = ?3", -1, limit, by)) == limit
    ):
        # Among many groups, finding the dearest first spares working out the rest.
        order = "round(sum(cost), 10) DESC, total(input + output) DESC, key"
        dearest = f"SELECT key {chosen} GROUP BY key ORDER BY {order} LIMIT {limit}"
        chosen += f" AND key IN (SELECT * FROM ({dearest}) UNION SELECT value FROM json_each(?))"
        values += [*values, json_text(also)]
    query = f"SELECT json_array(key, {_FIGURES}) AS row {chosen} GROUP BY key"
    return select_all(db, query, *values)


def _by_day(db: sqlite3.Connection, where: Where, zone: tzinfo) -> list[Any]:
    quarters = select_all(db, "SELECT DISTINCT key AS row FROM usage WHERE dimension = 'day'")
    days = []
    for day, group in groupby(sorted(quarters), lambda quarter: _date_of(quarter, zone)):
        own = list(group)
        days.append((day, own[0], own[-1]))
    query = f"""WITH days AS (
            SELECT json_extract(value, '$[0]') AS day, json_extract(value, '$[1]') AS low,
                json_extract(value, '$[2]') AS high
            FROM json_each(?) LIMIT -1 OFFSET 0)
        SELECT (
            SELECT json_array(day, {_FIGURES})
            FROM usage WHERE dimension = 'day' AND key BETWEEN low AND high AND {where}
        ) AS row FROM days"""
    return select_all(db, query, json_text(days), *where.values)


def _date_of(quarter: int, zone: tzinfo) -> str:
    return local_time(quarter * QUARTER_MS, zone).date().isoformat()


def _without_label(db: sqlite3.Connection, where: Where, label: str) -> list[Any]:
    count = "(SELECT count(*) FROM usage WHERE dimension = ?)"
    if db.execute(f"SELECT {count} = (SELECT count(*) FROM runs)", (label,)).fetchone()[0]:
        return []
    query = f"""SELECT json_array({NO_KEY}, {_FIGURES}) AS row FROM usage WHERE dimension = 'agent'
        AND {where} AND +run NOT IN (SELECT run FROM usage WHERE dimension = ?)"""
    return select_all(db, query, *where.values, label)


def runs_with_status(db: sqlite3.Connection, status: str) -> set[int]:
    return set(select_all(db, "SELECT n AS row FROM runs WHERE status = ?", status))


def _described(db: sqlite3.Connection, groups: dict[Any, _Group]) -> list[UsageGroup]:
    parents = ancestry.read_parents(db)
    failed, interrupted = runs_with_status(db, "failed"), runs_with_status(db, "interrupted")
    described = []
    for key, group in groups.items():
        runs = group.durations
        sub_runs = ancestry.ancestors_among(runs, runs, parents)
        for run in sub_runs:
            del runs[run]
        ranked = sorted(runs.values())
        del ranked[: ranked.count(NOT_ENDED)]
        p50, p95 = (
            ranked[math.ceil(share * len(ranked)) - 1] / 1000 if ranked else None
            for share in (0.5, 0.95)
        )
        figures = UsageGroup(
            key=None if key == NO_KEY else key,
            runs=len(runs),
            sub_runs=len(sub_runs),
            failed=len(runs.keys() & failed),
            interrupted=len(runs.keys() & interrupted),
            ended=len(ranked),
            p50_ms=p50,
            p95_ms=p95,
            **_sums(*group.sums),
        )
        described.append(figures)
    return described


def _sums(cost: float | None, *counts: float) -> dict[str, Any]:
    calls, unpriced, without_usage, *tokens = (int(min(count, MAX_NUMBER)) for count in counts)
    return {
        "llm_calls": calls,
        "usage": Usage.of(tokens),
        "cost_usd": None if cost is None else round(cost, 10),
        "unpriced_calls": unpriced,
        "calls_without_usage": without_usage,
    }


def _dearest_first(group: UsageGroup) -> tuple[Any, ...]:
    tokens = group.usage.input + group.usage.output
    return group.cost_usd is None, -(group.cost_usd or 0), -tokens, group.key or ""


def facets(db: sqlite3.Connection) -> Facets:
    names = _distinct(db, "dimension", "dimension < 'label;'", LABEL[:-1], _MAX_LABEL_NAMES)
    of_label = (_distinct(db, "key", "dimension = ?3", -1, _MAX_LABEL_VALUES, n) for n in names)
    return Facets(
        models=_distinct(db, "key", "dimension = 'model'", NO_KEY, MAX_ROWS),
        labels=dict(zip((name.removeprefix(LABEL) for name in names), of_label, strict=True)),
    )


def _distinct(db: sqlite3.Connection, column: str, where: str, *values: Any) -> list[str]:
    """Up to ?2 values above ?1, with one seek for each, however many rows it has."""
    after = f"SELECT min({column}) FROM usage WHERE {where} AND {column} >"
    return select_all(
        db,
        f"""WITH RECURSIVE found (name) AS (
            {after} ?1 UNION ALL SELECT ({after} name) FROM found WHERE name NOT NULL LIMIT ?2
        ) SELECT json_quote(name) AS row FROM found WHERE name NOT NULL""",
        *values,
    )
