import contextlib

from hub.history import retention, rows, runs, writer
from hub.history.paging import Page
from hub.history.schema import FILE, SCHEMA
from tests.engine.bench import HOUR, Bench
from tests.support import event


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
            writer.write(db, rows.freeze(pending.pop(), hour))
            bench.now += HOUR
            retention.expire(db, tmp_path, keep, bench.now)
        found = [runs.list_runs(db, runs.RunFilter(q=q), Page()).runs for q in ("w9x1", "w2499x1")]
        assert [len(each) for each in found] == [0, 1]
        assert db.execute("SELECT count(*) FROM runs").fetchone() == (49,)
    # The words of all 2,500 runs would take 2 MB in the index alone.
    assert (tmp_path / FILE).stat().st_size < 1_000_000
