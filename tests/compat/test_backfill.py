"""What the released hub stored gains the usage, totals and search that a new run would have."""

import contextlib
import json
import shutil
import sqlite3

import pytest

from hub.history import backfill
from hub.history.query.figures import usage
from hub.history.query.runs import runs
from hub.history.schema import FILE, SCHEMA
from hub.history.write import index
from hub.storage import Schema
from tests.compat import release
from tests.history.query.figures.test_errors import send_outage
from tests.history.test_search import FOUND
from tests.history.worked_case import send_worked_case
from tests.support import DATA

WRITE = """
import json, sys
from hub.testing import Hub
with Hub("--retain", "9999d", data=sys.argv[1]) as hub:
    hub.send(json.load(open(sys.argv[2])))
"""


class Script(list):
    send = list.extend


@pytest.fixture(scope="module")
def events():
    send_worked_case(events := Script())
    send_outage(events)
    lines = (DATA / "inputs" / "search.jsonl").read_text(encoding="utf-8").splitlines()
    return [*events, *map(json.loads, lines)]


@pytest.fixture(scope="module")
def released(tmp_path_factory, events):
    folder = tmp_path_factory.mktemp("backfill")
    (folder / "events.json").write_text(json.dumps(events))
    source = release.unpack(folder / "source")
    # The release runs on the system's SQLite, even when these tests are given an older one.
    release.run_python(
        source, "-c", WRITE, folder / "data", folder / "events.json", LD_LIBRARY_PATH=""
    )
    return folder / "data"


def test_old_runs_answer_as_new_ones_do(released, events, start_hub, tmp_path):
    old = start_hub("--retain", "9999d", data=shutil.copytree(released, tmp_path / "old"))
    new = start_hub("--retain", "9999d")
    new.send(events)
    for by in ("agent", "model", "sessionId", "day", "label:team"):
        assert old.get("/api/stats/usage", by=by) == new.get("/api/stats/usage", by=by), by
    assert old.get("/api/stats/usage")["total"]["costUsd"] == 7.75

    def totals(hub):
        fields = "runId", "totalCostUsd", "totalUsage", "unpricedCalls", "callsWithoutUsage"
        return [[run[f] for f in fields] for run in hub.get("/api/runs", sort="cost")["runs"]]

    def causes(hub):
        groups = hub.get("/api/stats/errors", until=2**41)["groups"]
        return [{**group, "example": group["example"]["n"]} for group in groups]

    assert totals(old) == totals(new)
    assert causes(old) == causes(new)
    assert [cause["count"] for cause in causes(old)] == [3, 2, 1, 1]
    assert [run["runId"] for run in old.get("/api/runs", tool="search")["runs"]] == ["r2"]
    found = {q: [run["runId"] for run in old.get("/api/runs", q=q)["runs"]] for q in FOUND}
    assert {q: ids[0] for q, ids in found.items()} == FOUND
    assert old.get("/api/runs", q="stdout")["runs"] == []


def test_a_migration_that_dies_half_way_leaves_a_file_that_migrates_again(released, tmp_path):
    path = shutil.copytree(released, tmp_path / "old") / FILE
    crashed = tmp_path / "crashed"

    def fill_and_copy(db):
        # Pages spill into the journal before the commit, as they do in a large file.
        db.execute("PRAGMA cache_size = 1")
        backfill.usage_and_search(db)
        shutil.copytree(path.parent, crashed)

    steps = list(SCHEMA.migrations)
    steps[3] = steps[3][0], fill_and_copy
    Schema(SCHEMA.application_id, steps).open(path, 65_536).close()
    with contextlib.closing(sqlite3.connect(crashed / FILE)) as db:
        assert db.execute("SELECT count(*) FROM search WHERE search MATCH 'stdout'").fetchone() == (
            1,
        )
    with contextlib.closing(SCHEMA.open(crashed / FILE, 65_536)) as db:
        assert usage.usage_stats(db, usage.UsageQuery()).total.cost_usd == 7.75
        index.step(db, 2**30)
        assert len(runs.list_runs(db, runs.RunFilter(q="barnacle"), runs.RunPage()).runs) == 1
