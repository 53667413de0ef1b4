import base64
import contextlib
import random
import sqlite3

import pytest

from hub.engine.records import LogPosted
from hub.history.erase import retention
from hub.history.query.figures import usage
from hub.history.query.filters import RunFilter
from hub.history.query.runs import runs
from hub.history.schema import FILE, SCHEMA
from hub.history.write import index, writer
from hub.wire.events import ExecutionFields, Meta, PostedExecution
from tests.engine.bench import HOUR, Bench
from tests.history.worked_case import model_call
from tests.support import event, tool_start

# Random, so that it takes room even where it is compressed.
BULK = base64.b64encode(random.Random(1).randbytes(7500)).decode()


class Folder:
    """A history file that is written after every record, with a second between them."""

    def __init__(self, path):
        self.path, self.bench = path, Bench()
        self.db = SCHEMA.open(path / FILE, 65_536)
        self.db.execute("PRAGMA synchronous = OFF")
        self.bench.listeners.append(self._write)

    def _write(self, entry, changes):
        writer.write(self.db, changes, entry.serial)
        index.step(self.db, 2**30)
        self.bench.now += 1000

    def add_runs(self, names):
        for name in map(str, names):
            self.bench.send(tool_start(run=name, args=BULK), event("run_end", name))

    def add_executions(self, count):
        posted = ExecutionFields(
            session_id="s", tool_name="t", input=BULK, success=True, duration_ms=1
        )
        for n in range(count):
            self.bench.apply(LogPosted(PostedExecution(Meta(str(n)), posted)))

    def shrink_to(self, max_bytes):
        keep = retention.Retention(max_age_ms=1000 * HOUR, max_bytes=max_bytes)
        for _ in range(200):
            retention.expire(self.db, self.path, keep, self.bench.now)

    def count(self, rows):
        return self.db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0]


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    with contextlib.closing(folder.db):
        yield folder


def test_a_new_run_outlives_older_posted_executions(folder):
    folder.add_executions(1500)
    folder.add_runs(["new"])
    folder.shrink_to(15_000_000)
    assert folder.count("runs") == 1
    assert 800 < folder.count("spans WHERE run IS NULL") < 1200


def test_new_executions_outlive_older_runs(folder):
    folder.add_runs(range(300))
    folder.add_executions(300)
    folder.shrink_to(10_000_000)
    assert 100 < folder.count("runs") < 300
    assert folder.count("spans WHERE run IS NULL") == 300


def test_a_backup_that_holds_the_journal_open_costs_no_history(folder):
    folder.add_runs(range(400))
    folder.shrink_to(10_000_000)
    kept = folder.count("runs")
    with contextlib.closing(sqlite3.connect(folder.path / FILE, isolation_level=None)) as backup:
        backup.execute("BEGIN")
        backup.execute("SELECT 1 FROM progress").fetchall()
        folder.add_runs(range(400, 450))
        folder.shrink_to(10_000_000)
    assert 400 > kept >= folder.count("runs") > 0.85 * kept


def test_months_of_writing_and_expiring_leave_a_small_file_that_still_searches(tmp_path):
    """FTS5 in SQLite 3.40 calls its index corrupt after 2,000 forced merges."""
    bench, keep = Bench(), retention.Retention(max_age_ms=50 * HOUR, max_bytes=10**9)
    pending = []
    bench.listeners.append(lambda entry, changes: pending.append(changes))
    with contextlib.closing(SCHEMA.open(tmp_path / FILE, 65_536)) as db:
        db.execute("PRAGMA synchronous = OFF")
        for hour in range(2500):
            words = " ".join(f"w{hour}x{n}" for n in range(100))
            bench.send(
                event("turn_start", str(hour), userPrompt=words), event("run_end", str(hour))
            )
            writer.write(db, pending.pop(), hour)
            index.step(db, 2**30)
            bench.now += HOUR
            retention.expire(db, tmp_path, keep, bench.now)
        found = [
            runs.list_runs(db, RunFilter(q=q), runs.RunPage()).runs for q in ("w9x1", "w2499x1")
        ]
        assert [len(each) for each in found] == [0, 1]
        assert db.execute("SELECT count(*) FROM runs").fetchone() == (49,)
    # The words of all 2,500 runs would take 2 MB in the index alone.
    assert (tmp_path / FILE).stat().st_size < 1_000_000


def test_a_child_does_not_bring_back_a_parent_that_has_expired(folder):
    bench, child = folder.bench, {"parentRunId": "parent"}
    bench.send(*model_call("parent", "large", 2), event("run_start", "child", child))
    bench.send(event("run_end", "parent"))
    keep = retention.Retention(max_age_ms=0, max_bytes=10**9)
    retention.expire(folder.db, folder.path, keep, bench.now)
    # The engine has yet to be told.
    bench.send(*model_call("child", "large", 1))
    (group,) = usage.usage_stats(folder.db, usage.UsageQuery()).groups
    assert (group.cost_usd, group.runs, folder.count("runs")) == (1, 1, 1)


def test_a_run_that_is_dated_in_the_past_is_kept_for_as_long_as_any(tmp_path):
    folder = Folder(tmp_path)
    arrived = folder.bench.now
    folder.bench.send(event("run_end", meta={"recordedAtMs": arrived - 5 * HOUR}))
    keep = retention.Retention(max_age_ms=2 * HOUR, max_bytes=2**30)
    with contextlib.closing(folder.db) as db:
        for hours, left in ((1, 1), (3, 0)):
            retention.expire(db, tmp_path, keep, arrived + hours * HOUR)
            assert db.execute("SELECT count(*) FROM runs").fetchone() == (left,)
