"""Feeds a period's stored events, in order of time, to a scratch engine.

This is a program of its own, `python -m hub.history.replay FILE`, because a thread would take
turns with the hub's event loop. It reads a `Setup` from standard input, and writes lines of
progress and then its result. It ends when nobody reads them.

It only reads the file, and holds no transaction open, so it delays neither writing nor erasing.
"""

import gc
import heapq
import os
import sqlite3
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from hub.engine.calls.quick import is_plain_pair
from hub.engine.replay import Replay, Setup
from hub.history.sql import encode
from hub.history.write.rows import events_json
from hub.wire.alerts import Alert
from hub.wire.events import Event, ToolEnd, ToolStart
from hub.wire.live import RunSummary
from hub.wire.rules import ReplayProgress, ReplayResult

# This many calls from before the period are folded first, so that thresholds have been learned.
_EARLIER_SPANS = 100_000
_ROWS_A_READ = 8
_STEPS_A_COUNT = 500
_REPORT_SECONDS = 0.2
_NICENESS = 5
_ACTIVE_SINCE = "runs WHERE coalesce(ended_at, ?1) >= ?1"

_decode_events = msgspec.json.Decoder(list[tuple[int, Event]]).decode
_decode_summary = msgspec.json.Decoder(RunSummary).decode
# Does its next step at each turn, and yields the time of the one after.
Steps = Iterator[int]


def replay(db: sqlite3.Connection, setup: Setup) -> Iterator[ReplayProgress | ReplayResult]:
    engine = Replay(setup)
    start = min(setup.since - engine.longest_window(), _learning_start(db, setup.since))
    # The latest first, so that the next to start is at the end.
    query = f"SELECT started_at, n FROM {_ACTIVE_SINCE} ORDER BY 1 DESC, 2 DESC"
    to_start = db.execute(query, (start,)).fetchall()
    query = f"SELECT total((SELECT max(last) FROM events WHERE run = n) + 1) FROM {_ACTIVE_SINCE}"
    (total,) = db.execute(query, (start,)).fetchone()
    queue: list[tuple[int, int, Steps]] = [(0, 0, _losses(db, engine))]
    done = 0
    while queue or to_start:
        if to_start and (not queue or to_start[-1][0] <= queue[0][0]):
            started_at, n = to_start.pop()
            heapq.heappush(queue, (started_at, n, _run_steps(db, engine, n)))
        _, n, steps = queue[0]
        at = next(steps, None)
        if at is None or at > setup.until:
            heapq.heappop(queue)
        else:
            heapq.heapreplace(queue, (at, n, steps))
        done += 1
        if done % _STEPS_A_COUNT == 0:
            engine.count_alerts()
            yield ReplayProgress(round(done / max(done, total), 3))
    engine.advance(setup.until)
    engine.count_alerts()
    (runs,) = db.execute(f"SELECT count(*) FROM {_ACTIVE_SINCE}", (setup.since,)).fetchone()
    yield ReplayResult(engine.fired, engine.runs, _really_fired(db, setup), runs)


def _learning_start(db: sqlite3.Connection, since: int) -> int:
    query = "SELECT at FROM spans WHERE at < ? ORDER BY serial DESC LIMIT ?"
    (earliest,) = db.execute(f"SELECT min(at) FROM ({query})", (since, _EARLIER_SPANS)).fetchone()
    return int(earliest or since)


def _run_steps(db: sqlite3.Connection, engine: Replay, n: int) -> Steps:
    rows = db.execute("SELECT body FROM runs WHERE n = ?", (n,)).fetchall()
    events = _events_of(db, n)
    first = next(events, None)
    if not rows or first is None:
        return  # It has just been deleted.
    summary = _decode_summary(rows[0][0])
    run = engine.admit(n, summary, imported=first[1].meta.recorded_at_ms is not None)
    upcoming: tuple[int, Event] | None = first
    while upcoming is not None:
        at, event = upcoming
        yield at
        upcoming = next(events, None)
        if type(event) is ToolStart and upcoming is not None:
            ends_at, end = upcoming
            if type(end) is ToolEnd and is_plain_pair(event, end):
                call = engine.start_quickly(run, at, event, ends_at)
                if call is not None:
                    yield ends_at
                    engine.end_quickly(run, ends_at, end, call)
                    upcoming = next(events, None)
                    continue
        engine.apply(run, at, event)
    if summary.lost_at_ms is not None:
        yield summary.lost_at_ms
        engine.lose(run, summary.lost_at_ms)


def _events_of(db: sqlite3.Connection, n: int) -> Iterator[tuple[int, Event]]:
    query = "SELECT last, body FROM events WHERE run = ? AND last > ? ORDER BY last LIMIT ?"
    after = 0
    while True:
        rows = db.execute(query, (n, after, _ROWS_A_READ)).fetchall()
        for _, body in rows:
            yield from _decode_events(events_json(body))
        if len(rows) < _ROWS_A_READ:
            return
        after = rows[-1][0]


def _losses(db: sqlite3.Connection, engine: Replay) -> Steps:
    """A lost run's calls raise no alert. Once it has ended, only its source's alert tells of it."""
    rows = db.execute("SELECT body FROM alerts WHERE kind = 'source_lost' ORDER BY n").fetchall()
    for (body,) in rows:
        alert = msgspec.json.decode(body, type=Alert)
        yield alert.fired_at_ms
        count = alert.evidence.get("runs", 1)
        engine.lose_source(alert.fired_at_ms, alert.source, alert.agents, count)


def _really_fired(db: sqlite3.Connection, setup: Setup) -> int:
    query = """SELECT count(*) FROM alerts
        WHERE kind = ? AND json_extract(CAST(body AS TEXT), '$.firedAtMs') BETWEEN ? AND ?"""
    return int(db.execute(query, (setup.kind, setup.since, setup.until)).fetchone()[0])


def main() -> None:
    setup = msgspec.json.decode(sys.stdin.buffer.read(), type=Setup)
    if sys.platform != "win32":
        os.nice(_NICENESS)
    # The fold makes no cycles, so looking for them would only cost time.
    gc.disable()
    address = f"{Path(sys.argv[1]).as_uri()}?mode=ro"
    reported_at = 0.0
    with closing(sqlite3.connect(address, uri=True, isolation_level=None)) as db:
        for line in replay(db, setup):
            if isinstance(line, ReplayResult) or time.monotonic() > reported_at + _REPORT_SECONDS:
                reported_at = time.monotonic()
                os.write(sys.stdout.fileno(), encode(line) + b"\n")


if __name__ == "__main__":
    main()
