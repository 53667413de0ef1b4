import contextlib
import shutil
import sqlite3

import pytest

from hub.storage import Schema, UnusableDataError
from tests.support import DATA, event, only_run, tool_end


def test_migrations_run_in_order_and_a_failed_one_changes_nothing(tmp_path):
    path, first = tmp_path / "file.db", "CREATE TABLE t (a); INSERT INTO t VALUES (1)"
    second = "ALTER TABLE t ADD COLUMN b DEFAULT 2"
    Schema(7, [first]).open(path, 65_536).close()
    with pytest.raises(UnusableDataError):
        Schema(7, [first, second + "; SELECT missing FROM t"]).open(path, 65_536)
    with contextlib.closing(Schema(7, [first, second]).open(path, 65_536)) as db:
        assert db.execute("SELECT * FROM t").fetchall() == [(1, 2)]
    with pytest.raises(UnusableDataError, match="newer"):
        Schema(7, [first]).open(path, 65_536)


def test_new_files_are_whole_and_separate_though_migrations_run_once(tmp_path):
    fills = []
    schema = Schema(7, ["CREATE TABLE t (a)", ("ALTER TABLE t ADD COLUMN b", fills.append)])
    pragmas = ("application_id", "user_version", "auto_vacuum", "journal_mode", "integrity_check")
    for name in ("one.db", "two.db"):
        with contextlib.closing(schema.open(tmp_path / name, 65_536)) as db:
            db.execute("INSERT INTO t VALUES (1, zeroblob(100000))")
            db.execute("DELETE FROM t")
            db.executescript("PRAGMA incremental_vacuum; INSERT INTO t VALUES (2, 3)")
            assert db.execute("PRAGMA freelist_count").fetchone() == (0,)
        with contextlib.closing(sqlite3.connect(tmp_path / name)) as db:
            said = [db.execute(f"PRAGMA {pragma}").fetchone()[0] for pragma in pragmas]
            assert said == [7, 2, 2, "wal", "ok"]
            assert db.execute("SELECT * FROM t").fetchall() == [(2, 3)]
    assert len(fills) == 1


def test_a_commit_asks_the_drive_to_empty_its_cache(tmp_path):
    with contextlib.closing(Schema(7, []).open(tmp_path / "file.db", 65_536)) as db:
        assert db.execute("PRAGMA synchronous").fetchone() == (2,)
        assert db.execute("PRAGMA fullfsync").fetchone() == (1,)


def test_a_version_1_folder_opens_whole(start_hub, tmp_path):
    """The folder was left by a killed hub: it has a checkpoint, history, and a log to replay."""
    folder = shutil.copytree(DATA / "folder-v1", tmp_path / "data")
    for_ever = "36500d"
    hub = start_hub(
        *("--retain", for_ever, "--abandon-after", for_ever, "--lost-after", "1h"), data=folder
    )
    done = only_run(hub, q="fern")
    assert (done["status"], done["usage"]["input"], done["costUsd"]) == ("completed", 120, 0.5)
    assert [(c["kind"], c["outcome"]) for c in done["calls"]] == [("llm", "ok"), ("tool", "ok")]
    assert done["calls"][1]["args"] == {"account": 18446744073709551617}
    assert [(d["id"], d["outcome"]) for d in done["decisions"]] == [("d1", "success")]
    assert len(hub.get(f"/api/runs/{done['id']}/events")["events"]) == 10
    assert hub.get("/api/timing", agent="gardener")["soil"]["max"] == 40
    assert [a["kind"] for a in hub.get("/api/alerts")["alerts"]] == ["run_failed"]
    assert len(hub.get("/api/silences")["silences"]) == 1
    assert hub.get("/api/stats/tools")["totalExecutions"] == 2
    (live,) = hub.get("/api/live")["runs"]
    assert (live["status"], live["partial"]) == ("waiting", "before and after the checkpoint")
    hub.send([tool_end("c9", run="open"), event("run_end", "open")], source="v1")
    assert [c["outcome"] for c in only_run(hub, runId="open")["calls"]] == ["interrupted", "ok"]
