"""Large runs: what their detail holds, how they are deleted, and what checkpoints write again."""

import contextlib
import itertools
import json

import pytest
from websockets.sync.client import connect

from hub.engine.engine import Engine
from hub.engine.previews import DETAIL_BYTES
from hub.history.erase import retention
from hub.history.schema import FILE, SCHEMA
from hub.history.write import checkpoints, writer
from hub.testing import Hub
from tests.engine.bench import Bench
from tests.support import PATIENCE, call, event, tool_end, tool_start

RESULT = "a line of the result\n" * 10_000


def calls(run, numbers):
    for n in numbers:
        yield from (
            tool_start(str(n), run=run, args={"n": n}),
            tool_end(str(n), run, result=RESULT),
        )


def test_a_large_runs_detail_is_bounded_and_it_is_deleted_in_steps():
    with Hub("--no-redact") as hub:
        for first in range(0, 180, 20):
            hub.send(calls("r1", range(first, first + 20)))
        hub.send([tool_start("short"), tool_end("short", result="x" * 5000), event("run_end")])
        path = f"/api/runs/{hub.get('/api/runs')['runs'][0]['id']}"
        answer = call(hub, "GET", path)
        *large, short = answer.json()["calls"]
        assert DETAIL_BYTES * 0.9 < len(answer.content) < DETAIL_BYTES + 200_000
        assert (large[0]["previewed"], large[0]["args"], "previewed" in short) == (
            True,
            {"n": 0},
            False,
        )
        assert large[0]["result"].endswith(f"… [cut: {len(RESULT)} bytes in all]")
        assert hub.get(f"{path}/calls/{large[0]['n']}")["result"] == RESULT
        brief = hub.get(path, brief="true")["calls"]
        assert all(each["previewed"] and len(json.dumps(each["result"])) < 2060 for each in brief)
        assert call(hub, "DELETE", path).status_code == 204
        assert (hub.get("/api/runs")["runs"], hub.get("/api/stats/tools")["tools"]) == ([], [])


@pytest.fixture
def written(tmp_path):
    """A bench whose changes go into a history file."""
    bench = Bench()
    with contextlib.closing(SCHEMA.open(tmp_path / FILE, 65_536)) as db:
        db.execute("PRAGMA synchronous = OFF")
        bench.listeners.append(lambda entry, changes: writer.write(db, changes, entry.serial))
        yield bench, db


def test_a_step_of_deletion_is_measured_in_bytes(written):
    bench, db = written
    bench.send(*calls("r1", range(50)), event("run_end"))
    size = "SELECT total(length(body)) FROM spans"
    stored, is_done = [db.execute(size).fetchone()[0]], False
    while not is_done:
        is_done = retention.delete_runs(db, [1])
        stored.append(db.execute(size).fetchone()[0])
    steps = [before - after for before, after in itertools.pairwise(stored)]
    assert (max(steps) < 2.5e6, stored[0] > 10e6, stored[-1]) == (True, True, 0)


def test_a_checkpoint_writes_only_what_has_changed(written):
    bench, db = written
    alone = {"concurrent": True}
    bench.send(*(tool_start(run=str(n), meta=alone, args=f"{n} {RESULT}") for n in range(40)))
    bench.send(*(event("run_end", f"ended{n}", alone) for n in range(500)))
    stored = checkpoints.write(db, 1, bench.engine.checkpoint(), checkpoints.Stored())
    bench.send(event("turn_start", "7"), tool_end(run="8"), event("turn_start", "ended3"))
    before, latest = db.total_changes, bench.engine.checkpoint()
    checkpoints.write(db, 2, latest, stored)
    assert (
        db.total_changes - before
        < 12
        < db.execute("SELECT count(*) FROM checkpoint_parts").fetchone()[0]
    )
    position, read, _ = checkpoints.read(db)
    assert (position, Engine(read).state) == (2, Engine(latest).state)
    assert list(Engine(read).state.ended) == list(bench.engine.state.ended)


@pytest.mark.process
def test_a_folder_that_live_runs_alone_overfill_says_so(start_hub):
    hub = start_hub("--max-size", "2MB", "--no-redact")
    hub.send(calls("r1", range(8)))
    hub.wait_for(lambda: "over --max-size" in hub.log, PATIENCE)
    with connect(f"{hub.ws_url}/ws/live") as viewer:
        assert "over --max-size" in json.loads(viewer.recv(PATIENCE))["warning"]
        hub.send([event("run_end")])
        hub.wait_for(lambda: json.loads(viewer.recv(PATIENCE)).get("warning", 1) is None, PATIENCE)
