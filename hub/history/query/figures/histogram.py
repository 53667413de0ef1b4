"""How many runs started in each step of time."""

import sqlite3
from bisect import bisect_right
from datetime import datetime, timedelta, tzinfo
from itertools import pairwise
from typing import Annotated

import msgspec

from hub.history.keys import QUARTER_MS
from hub.history.query import filters
from hub.history.query.days import MAX_MS, local_time, read_zone, to_ms
from hub.history.sql import select_all
from hub.wire.history import RunBucket, RunHistogram

_STEPS_MS = [
    seconds * 1000
    for seconds in (1, 5, 15, 30, 60, 300, 900, 1800, 3600, 10_800, 21_600, 43_200, 86_400)
]
_HOUR_MS = 3_600_000


class HistogramQuery(filters.RunFilter, kw_only=True):
    buckets: Annotated[int, msgspec.Meta(ge=1, le=500)] = 60


def histogram(db: sqlite3.Connection, wanted: HistogramQuery, now: int) -> RunHistogram:
    (earliest,) = db.execute("SELECT min(started_at) FROM runs").fetchone()
    until = min(MAX_MS // 2, now if wanted.until is None else wanted.until)
    since = min(until, (earliest or now) if wanted.since is None else wanted.since)
    rough = (until - since) // wanted.buckets
    step = next((s for s in _STEPS_MS if s >= rough), -(-rough // _STEPS_MS[-1]) * _STEPS_MS[-1])
    edges = _edges(since, until, step, read_zone(wanted.tz))
    buckets = [RunBucket(start, 0, 0, end) for start, end in pairwise(edges)]
    where = filters.add_words(filters.by_columns(wanted, by_time=True), wanted.phrases, "n")
    unit = min(step, QUARTER_MS)
    query = f"""SELECT json_array(started_at / {unit}, count(*), sum(status = 'failed')) AS row
        FROM runs WHERE {where} GROUP BY started_at / {unit}"""
    for index, runs, failed in select_all(db, query, *where.values):
        place = bisect_right(edges, index * unit) - 1
        if 0 <= place < len(buckets):
            buckets[place].runs += runs
            buckets[place].failed += failed
    return RunHistogram(step, buckets)


def _edges(since: int, until: int, step: int, zone: tzinfo) -> list[int]:
    """Steps of over an hour follow the zone's clock, so that days begin at its midnight."""
    start = local_time(since, zone)
    wall = start.replace(tzinfo=None)
    past_edge = (wall - datetime(1970, 1, 1)) % timedelta(milliseconds=step)
    if step <= _HOUR_MS:
        first = to_ms(start) - int(past_edge.total_seconds()) * 1000
        return list(range(first, until + step + 1, step))
    edge = (wall - past_edge).replace(tzinfo=zone, fold=0)
    edges = [to_ms(edge)]
    while edges[-1] <= until:
        edge += timedelta(milliseconds=step)
        edges.append(to_ms(edge))
    return edges
