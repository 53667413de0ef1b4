"""Failures by cause, from the rows that `failure_rows.py` keeps."""

import sqlite3
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from hub.history.query import filters
from hub.history.query.paging import MAX_ROWS, Limit, Where
from hub.history.sql import decode, json_text, select_all
from hub.history.write.failure_rows import WHOLE_RUN
from hub.history.write.usage_rows import LABEL
from hub.wire.errors import ErrorExample, ErrorGroup, ErrorStats

_STEPS = 24
_MAX_NAMES = 50
_CAUSE = "fingerprint, tool, model"


class ErrorQuery(filters.RunFilter, kw_only=True):
    limit: Limit = 100


def error_stats(db: sqlite3.Connection, wanted: ErrorQuery, now: int) -> ErrorStats:
    """Here a range of time chooses failures, not runs, and so do `error` and `tool`."""
    where = filters.by_number(
        replace(wanted, since=None, until=None, error=None, tool=None), "+run"
    )
    where.add("at BETWEEN ? AND ?", *filters.time_range(wanted))
    where.add("fingerprint = ?", wanted.error).add("tool = ?", wanted.tool)
    limit = min(wanted.limit, MAX_ROWS)
    found = _commonest(db, where, limit + 1)
    (total, first, last) = db.execute(
        f"SELECT count(*), min(at), max(at) FROM failures WHERE {where}", where.values
    ).fetchone()
    # A producer's clock may be ahead of the hub's.
    until = min(max(now, last or 0), filters.time_range(wanted)[1])
    since = min(wanted.since or first or until, until)
    # A step includes its start, and the last one also the end.
    edges = [since + (until + 1 - since) * step // _STEPS for step in range(_STEPS + 1)]
    agents, versions = _keys(db, "agent", found), _keys(db, LABEL + "version", found)
    groups = [_group(row, edges, agents, versions) for row in found[:limit]]
    return ErrorStats(
        groups=groups, total=total, truncated=len(found) > limit, since_ms=since, until_ms=until
    )


def _commonest(db: sqlite3.Connection, where: Where, limit: int) -> list[Any]:
    """Counts come first, so that only the causes that are shown are read in detail."""
    same = f"FROM failures WHERE ({_CAUSE}) = (top.fingerprint, top.tool, top.model)"
    query = f"""SELECT json_array(count, last, {_CAUSE}, (SELECT min(at) {same}),
            json((SELECT json_array(group_concat(at), group_concat(run)) {same} AND {where})),
            json((SELECT json_array((SELECT id FROM runs WHERE runs.n = run), n, message)
                {same} AND {where} ORDER BY at DESC, run DESC, n DESC LIMIT 1))) AS row
        FROM (
            SELECT {_CAUSE}, count(*) AS count, max(at) AS last FROM failures WHERE {where}
            GROUP BY {_CAUSE} ORDER BY count DESC, last DESC, {_CAUSE} LIMIT {limit}
        ) AS top"""
    rows = select_all(db, query, *where.values * 3)
    rows.sort(key=lambda row: (-row[0], -row[1], row[2:5]))
    return [
        (*cause, first_ever, sorted(decode(f"[{times}]")), decode(f"[{runs}]"), example)
        for _, _, *cause, first_ever, (times, runs), example in rows
    ]


def _keys(db: sqlite3.Connection, dimension: str, found: list[Any]) -> dict[int, str]:
    """For each run in these groups, its agent or the value of a label."""
    runs = json_text(list(set().union(*(row[5] for row in found))))
    query = """SELECT json_array(key, json_group_array(run)) AS row FROM usage
        WHERE dimension = ? AND +run IN (SELECT value FROM json_each(?)) GROUP BY key"""
    keys: dict[int, str] = {}
    for key, members in select_all(db, query, dimension, runs):
        keys |= dict.fromkeys(members, key)
    return keys


def _group(
    row: Any, edges: list[int], agent_of: dict[int, str], version_of: dict[int, str]
) -> ErrorGroup:
    fingerprint, tool, model, first_ever, times, runs, (run_id, n, message) = row
    agents = _commonest_first(map(agent_of.get, runs))
    versions = _commonest_first(map(version_of.get, runs))
    places = [bisect_left(times, edge) for edge in edges]
    return ErrorGroup(
        fingerprint=fingerprint,
        tool_name=tool or None,
        model=model or None,
        message=message,
        count=len(times),
        runs=len(set(runs)),
        agents=agents[:_MAX_NAMES],
        versions=versions[:_MAX_NAMES],
        agent_count=len(agents),
        version_count=len(versions),
        first_at_ms=times[0],
        last_at_ms=times[-1],
        first_ever_at_ms=first_ever,
        trend=[end - start for start, end in pairwise(places)],
        example=ErrorExample(run_id, None if n == WHOLE_RUN else n),
    )


def _commonest_first(names: Iterable[str | None]) -> list[str]:
    counts = Counter(names)
    known = (name for name in counts if name is not None)
    return sorted(known, key=lambda name: (-counts[name], name))
