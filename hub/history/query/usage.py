"""Queries for cost and tokens, from the rows that `usage_rows.py` keeps."""

import math
import sqlite3
from itertools import groupby
from typing import Any

from hub.history.keys import QUARTER_MS
from hub.history.query import filters
from hub.history.query.days import local_time, read_zone
from hub.history.query.paging import MAX_ROWS, Limit, Where
from hub.history.sql import decode, json_text, select_all
from hub.history.write.usage_rows import COUNTS, LABEL, NO_KEY
from hub.wire.base import MAX_NUMBER, InvalidInputError
from hub.wire.events import Usage
from hub.wire.usage import Facets, UsageGroup, UsageStats, UsageSums

_MAX_LABEL_NAMES = 200
_MAX_LABEL_VALUES = 50
# These are zero in most rows, and SQLite passes over a value in half the time that it adds one.
_MOSTLY_ZERO = (
    *("failed", "unpriced", "without_usage", "cache_write", "thinking", "cache_write_1h"),
    *("input_audio", "output_audio", "web_searches"),
)
_TOTAL = {
    name: f"total({name})" + f" FILTER (WHERE {name})" * (name in _MOSTLY_ZERO)
    for name in ("failed", *COUNTS)
}
_SUMS = ", ".join(["sum(cost) AS cost", *(f"{_TOTAL[name]} AS {name}" for name in COUNTS)])
_RUNS = f"count(*) AS runs, {_TOTAL['failed']} AS failed, group_concat(duration) AS durations"
_AS_ROW = f"json_array(key, runs, failed, durations, cost, {', '.join(COUNTS)}) AS row"


class UsageQuery(filters.RunFilter, kw_only=True):
    by: str = "agent"
    limit: Limit = MAX_ROWS


def usage_stats(db: sqlite3.Connection, wanted: UsageQuery) -> UsageStats:
    by, where = wanted.by, filters.by_number(wanted, "+run", "started_at")
    if by not in ("agent", "model", "sessionId", "day") and not by.startswith(LABEL):
        raise InvalidInputError(
            f"by: expected agent, model, sessionId, day or label:NAME; got {by[:100]!r}"
        )
    limit = min(wanted.limit, MAX_NUMBER)
    rows = _by_day(db, where, wanted.tz) if by == "day" else _by_key(db, where, by, limit + 1)
    if by.startswith(LABEL):
        rows += _without_label(db, where, by)
    groups_found = sorted((_group(*row) for row in rows if row[1]), key=_dearest_first)
    if truncated := len(rows) > limit and len(groups_found) > limit:
        query = f"SELECT {_SUMS} FROM usage WHERE dimension = 'agent' AND {where}"
        total = db.execute(query, where.values).fetchone()
    else:
        costs = [row[4] for row in rows if row[4] is not None]
        counts = (sum(row[5 + i] for row in rows) for i in range(len(COUNTS)))
        total = math.fsum(costs) if costs else None, *counts
    return UsageStats(groups_found[:limit], UsageSums(**_sums(*total)), truncated)


def _by_key(db: sqlite3.Connection, where: Where, by: str, limit: int) -> list[Any]:
    chosen, values = f"FROM usage WHERE dimension = ? AND {where}", [by, *where.values]
    if (
        limit <= MAX_ROWS + 1
        and len(_distinct(db, "key", "dimension = ?3", -1, limit, by)) == limit
    ):
        # Among many groups, finding the dearest first spares working out the rest.
        dearest = "sum(cost) DESC, total(input + output) DESC, key"
        chosen += f" AND key IN (SELECT key {chosen} GROUP BY key ORDER BY {dearest} LIMIT {limit})"
        values *= 2
    groups = f"SELECT key, {_RUNS}, {_SUMS} {chosen} GROUP BY key"
    return select_all(db, f"SELECT {_AS_ROW} FROM ({groups})", *values)


def _by_day(db: sqlite3.Connection, where: Where, tz: str | None) -> list[Any]:
    zone = read_zone(tz)
    quarters = select_all(db, "SELECT DISTINCT key AS row FROM usage WHERE dimension = 'day'")
    days = []
    for day, group in groupby(sorted(quarters), lambda q: local_time(q * QUARTER_MS, zone).date()):
        own = list(group)
        days.append((day.isoformat(), own[0], own[-1]))
    # A run counts in a day once, at the first of its rows there.
    first = "FILTER (WHERE previous < low)"
    query = f"""WITH days AS (
            SELECT json_extract(value, '$[0]') AS day, json_extract(value, '$[1]') AS low,
                json_extract(value, '$[2]') AS high
            FROM json_each(?) LIMIT -1 OFFSET 0)
        SELECT (
            SELECT json_array(day, count(run) {first}, total(failed) {first},
                group_concat(duration) {first}, sum(cost),
                {", ".join(_TOTAL[name] for name in COUNTS)})
            FROM usage WHERE dimension = 'day' AND key BETWEEN low AND high AND {where}
        ) AS row FROM days"""
    return select_all(db, query, json_text(days), *where.values)


def _without_label(db: sqlite3.Connection, where: Where, label: str) -> list[Any]:
    count = "(SELECT count(*) FROM usage WHERE dimension = ?)"
    if db.execute(f"SELECT {count} = (SELECT count(*) FROM runs)", (label,)).fetchone()[0]:
        return []
    group = f"""SELECT NULL AS key, {_RUNS}, {_SUMS} FROM usage WHERE dimension = 'agent'
        AND {where} AND +run NOT IN (SELECT run FROM usage WHERE dimension = ?)"""
    return select_all(db, f"SELECT {_AS_ROW} FROM ({group})", *where.values, label)


def _group(key: Any, runs: int, failed: float, durations: str | None, *sums: Any) -> UsageGroup:
    ranked = sorted(decode(f"[{durations or ''}]"))
    p50, p95 = (
        ranked[math.ceil(share * len(ranked)) - 1] / 1000 if ranked else None
        for share in (0.5, 0.95)
    )
    return UsageGroup(
        key=None if key == NO_KEY else key,
        runs=runs,
        failed=int(failed),
        ended=len(ranked),
        p50_ms=p50,
        p95_ms=p95,
        **_sums(*sums),
    )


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
