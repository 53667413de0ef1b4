"""Search over a million stored tool calls.

The spans are written directly, since they would take minutes to send, and are then indexed by the
hub's own code. Runs are under way 500 at a time, so that a row of the index holds only a few calls.
"""

import contextlib
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from benchmarks import load
from hub.engine import views
from hub.engine.state import Moment, Run
from hub.history import sql
from hub.history.schema import FILE, SCHEMA
from hub.history.search import THE_RUN
from hub.history.write import index, rows
from hub.storage import transaction
from hub.testing import Hub
from hub.wire.history import ToolSpan

_RUNS = 40_000
_CALLS_A_RUN = 25
_RUNS_AT_ONCE = 500
_LIST = "/api/runs"


def _build(folder: Path, now: int) -> None:
    blank = Run(0, "", "bench", "", "", "", "bench", 0, Moment(0, 0), 0, status="completed")
    call = ToolSpan(0, "", "ok", now, now, 0, 0, 0, "", "c", *[None] * 6)
    serial, indexing = 0, 0.0
    with contextlib.closing(SCHEMA.open(folder / FILE, 2**22)) as db:
        db.execute("PRAGMA synchronous = OFF")
        for first in range(1, _RUNS + 1, _RUNS_AT_ONCE):
            numbers = range(first, first + _RUNS_AT_ONCE)
            runs = [replace(blank, n=n, id=f"bench-{n}", run_id=f"r{n}") for n in numbers]
            for run in runs:
                run.started_at, run.end = now - _RUNS + run.n, Moment(now, 1)
            spans = []
            for k in range(1, _CALLS_A_RUN + 1):
                for n in numbers:
                    serial += 1
                    args, result = {"q": "tide tables"}, f"found record {serial} of the harbour"
                    span = replace(call, n=k, tool_name=f"tool_{k % 10}", args=args, result=result)
                    spans.append((serial, n, k, now, sql.encode(span)))
            with transaction(db):
                sql.replace(db, "runs", [rows.run_row(views.run_change(r)) for r in runs])
                sql.insert(db, "INSERT INTO spans (serial, run, n, at, body)", spans)
                index.note(db, [(n, serial) for serial, n, *_ in spans])
                index.note(db, [(n, THE_RUN) for n in numbers])
            began = time.process_time()
            while index.step(db, 2**19):
                pass
            indexing += time.process_time() - began
    load.report("Indexing a million calls", f"CPU {indexing:.0f} s")


def _measure(hub: Hub, what: str, path: str, **query: object) -> None:
    answer = load.time_query(hub, what, path, **query)
    found = answer["runs"][0]["matches"] if path == _LIST else answer["buckets"]
    if not found or answer.get("indexBehind"):
        raise RuntimeError(f"{what} found nothing, or the index is behind")


def _measure_all(folder: str) -> None:
    with Hub(data=folder) as hub:
        _measure(hub, "A rare word", _LIST, q="12345")
        _measure(hub, "A word of every call", _LIST, q="harbour")
        _measure(hub, "A prefix of that word, as the page sends", _LIST, q="harb*")
        _measure(hub, "Three common words", _LIST, q="found tide tool_7")
        _measure(hub, "A common and a rare word", _LIST, q="found 12345")
        _measure(hub, "A word of every call, dearest first", _LIST, q="harbour", sort="cost")
        _measure(hub, "The histogram for that word", f"{_LIST}/histogram", q="harbour")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        _build(Path(folder), int(time.time() * 1000))
        _measure_all(folder)


if __name__ == "__main__":
    main()
