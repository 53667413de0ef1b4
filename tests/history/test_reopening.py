"""A run whose inferred end is undone is one run in history, even if the engine forgot it."""

import json
import subprocess
import sys

import pytest

from hub.engine import records
from hub.engine.records import EventBatch
from hub.engine.runs import index
from hub.history.erase import deletion
from hub.history.query.runs import endings, runs
from hub.outputs.otlp.spans import SpanReader
from hub.project.pipeline.recall import Recall
from tests.engine.bench import HOUR, as_json, rule
from tests.engine.control.test_under_control import command, pending, start
from tests.history.erase.test_retention import Folder
from tests.support import event, only_run, tool_end, tool_start

LIVEHUB = [sys.executable, "-m", "hub"]


@pytest.fixture
def folder(tmp_path):
    folder = Folder(tmp_path)
    yield folder
    folder.db.close()


def test_a_reopened_run_leaves_the_export_queue_until_it_ends(folder):
    bench = folder.bench
    bench.send(tool_start(), tool_end())
    bench.advance(HOUR)
    assert endings.count_past(folder.db, None) == 1
    bench.send(tool_start("c2"))
    assert endings.count_past(folder.db, None) == 0
    assert SpanReader(["hub-1"], True).take(folder.db) == []
    assert folder.count("usage WHERE duration >= 0") == 0
    bench.send(event("run_end"))
    assert (endings.count_past(folder.db, None), folder.count("runs")) == (1, 1)


@pytest.fixture
def forgotten(folder, monkeypatch):
    """A parent and its child, which rested until newer runs pushed them out of memory."""
    monkeypatch.setattr(index, "MAX_ENDED_RUNS", 3)
    bench = folder.bench
    bench.configure(rules=(rule("budget_exceeded", agent="boss", tool_calls=2, action="cancel"),))
    bench.send(start(meta={"agent": "boss", "labels": {"user": "u1"}}), tool_start(), tool_end())
    bench.send(start("child", {"parentRunId": "r1"}), event("llm_cost", "child", costUsd=4))
    bench.send(tool_start(run="child"), tool_end(run="child"))
    bench.advance(HOUR)
    folder.add_runs(range(5))
    bench.restart()
    bench.join()
    assert [bench.stored(bench.runs[n]) for n in (1, 2)] == [None, None]

    async def read(query, *args):
        return query(folder.db, *args)

    recall = Recall(bench.engine, lambda: bench.now, read)
    bench.listeners.append(lambda entry, changes: recall.observe(changes))
    return recall


@pytest.mark.parametrize("run", ["r1", "child"])
async def test_a_forgotten_run_is_recalled_whole(folder, forgotten, run):
    bench, events = folder.bench, [tool_start("c2", run=run)]
    before = as_json(runs.find_run(folder.db, "hub-1"))
    batch = EventBatch("w1", bench._reader.read_objects(events).events)
    bench.apply(await forgotten.needed_by(batch))
    assert as_json(runs.find_run(folder.db, "hub-1")) == before
    bench.send(*events)
    after = as_json(runs.find_run(folder.db, "hub-1"))
    kept = ("id", "agent", "labels", "controls", "totalCostUsd", "startedAtMs")
    assert [after[name] for name in kept] == [before[name] for name in kept]
    assert (after["endedAtMs"], bench.status(run), folder.count("runs")) == (None, "running", 7)
    assert [call["n"] for call in bench.calls(run)] == [1, 2]
    assert pending(bench)[0] == ("cancel", "r1")


async def test_a_source_is_looked_at_again_once_one_of_its_runs_has_rested(folder, forgotten):
    assert await forgotten.run_named("w2", "r1") is None
    folder.bench.send(start(), source="w2", socket=False)
    folder.bench.advance(HOUR)
    folder.add_runs(range(5, 10))
    assert len((await forgotten.run_named("w2", "r1")).runs) == 1


async def test_a_forgotten_run_can_be_cancelled(folder, forgotten):
    folder.bench.apply(await forgotten.run_named("w1", "r1"))
    assert command(folder.bench, "cancel").state == "pending"


@pytest.mark.parametrize(("source", "run"), [("w2", "r1"), ("w1", "0"), ("w1", "new")])
async def test_no_other_run_is_recalled(folder, forgotten, source, run):
    events = folder.bench._reader.read_objects([tool_start(run=run)]).events
    assert await forgotten.needed_by(EventBatch(source, events)) is None


def test_the_terminal_cancels_a_run_that_only_seemed_to_have_ended(start_hub):
    hub = start_hub("--idle-after", "100ms")
    hub.send([start()])
    hub.wait_for(lambda: only_run(hub)["status"] == "completed", 30)
    options = ["--url", hub.url, "--timeout", "0"]
    subprocess.run([*LIVEHUB, "cancel", only_run(hub)["id"], *options], check=True)
    (frame,) = hub.get("/api/commands/pending", source="test")["commands"]
    assert frame["action"] == "cancel"


@pytest.mark.process
def test_a_reopened_run_survives_a_crash_and_an_export(start_hub, tmp_path):
    hub, other = start_hub("--idle-after", "100ms"), start_hub()
    hub.send([tool_start(), tool_end()])
    hub.wait_for(lambda: only_run(hub)["status"] == "completed", 30)
    hub.send([tool_start("c2")])
    hub.kill()
    hub.start()
    assert [run["toolNames"] for run in hub.get("/api/live")["runs"]] == [["search"]]
    hub.send([tool_end("c2"), event("error.fatal", error="boom")])
    exported = subprocess.check_output([*LIVEHUB, "export", "jsonl", "--url", hub.url])
    other.send(map(json.loads, exported.splitlines()))
    copy = only_run(other)
    assert (copy["status"], [call["outcome"] for call in copy["calls"]]) == ("failed", ["ok", "ok"])


def test_a_forgotten_run_that_is_deleted_goes_on_under_control(folder):
    bench = folder.bench
    bench.send(start(), tool_start(), tool_end())
    bench.advance(HOUR)
    bench.engine.state.ended.clear()
    bench.apply(records.DeleteRuns(deletion.by_number(folder.db, 1).runs))
    bench.send(tool_start("c2"))
    assert command(bench, "cancel").run == "hub-2"
