"""What a deleted run leaves outside its own rows: dialects' state, alerts, answers, old files."""

import contextlib
import json
import random
import sqlite3

from hub.engine import records
from hub.history.schema import FILE
from hub.project.deletion import dialect_state as deletion
from hub.testing import Hub
from hub.wire.commands import NewCommand
from tests.cli.commands import livehub
from tests.compat.test_stored_data import opened
from tests.engine.bench import Bench, packed, rule
from tests.history.traces import found_in, marked_word, wait_until_erased
from tests.outputs.notify.receiver import Receiver, failure
from tests.support import PATIENCE, call, event, only_run, tool_start

DICE = random.Random(21)


def delete(bench, run_id):
    return bench.apply(records.DeleteRuns([records.RunName(bench.run(run_id)["id"], "w1", run_id)]))


def test_a_coding_agents_session_forgets_its_prompt_and_goes_on(hub):
    word = marked_word(DICE)

    def turn(prompt):
        for name, fields in (("UserPromptSubmit", {"prompt": prompt}), ("Stop", {})):
            hook = {"session_id": "s", "hook_event_name": name, **fields}
            call(hub, "POST", "/hooks/codex", json=hook)
        return hub.wait_for(lambda: hub.get("/api/runs", status="completed")["runs"], PATIENCE)

    assert turn(word)[0]["name"] == word
    assert call(hub, "DELETE", "/api/runs?sessionId=s").json()["deleted"] == 1
    assert not found_in(hub.data, [word])
    assert [run["name"] for run in turn("Go on")] == ["Go on"]


def test_an_ag_ui_stream_forgets_only_the_deleted_run():
    runs = [{"meta": {"runId": name}, "question": f"about {name}"} for name in "ab"]
    states = {"ag-ui:1": json.dumps({"runs": runs}), "ag-ui-thread:1": json.dumps(runs[0])}
    states = {key: text.replace('": ', '":') for key, text in states.items()}
    assert deletion.keys_naming(states, {"b"}) == ["ag-ui:1"]
    stream, thread = (deletion.without_runs(key, text, {"a"}) for key, text in states.items())
    assert ([run["question"] for run in json.loads(stream)["runs"]], thread) == (["about b"], None)


def test_a_customers_spending_still_counts_but_no_longer_names_them():
    bench = Bench(rules=(rule("spend_exceeded", cost_usd=1, by="label:userId"),))
    meta = {"labels": {"userId": "customer-7"}}
    bench.send(event("llm_start", meta=meta), event("llm_end", costUsd=2), event("run_end"))
    assert b"customer-7" in packed(bench.engine.checkpoint())
    delete(bench, "r1")
    assert b"customer-7" not in packed(bench.engine.checkpoint())
    bench.send(event("llm_start", "r2", meta), event("llm_end", "r2", costUsd=2))
    assert bench.heard() == [("spend_exceeded", "firing")]


def test_the_fold_keeps_a_run_that_is_live():
    bench = Bench()
    bench.send(tool_start())
    assert delete(bench, "r1").refusals == [(0, "the run is running")]
    assert bench.run()["status"] == "running"


def test_a_secret_in_an_answer_leaves_the_files_once_it_is_delivered(hub):
    word = marked_word(DICE)
    asking = event("wait_start", waitId="w", ask="question", reason="Which key?")
    hub.send([event("run_start", controls=["answer"]), asking])
    answer = {"action": "answer", "waitId": "w", "text": f"Authorization: Bearer {word}"}
    command = call(hub, "POST", f"/api/runs/{only_run(hub)['id']}/commands", json=answer).json()
    assert found_in(hub.data, [word])
    hub.send([event("command_result", commandId=command["id"], status="applied")])
    wait_until_erased(hub, word)


def test_what_a_release_deleted_without_zeroing_is_erased_on_upgrade(tmp_path, monkeypatch):
    words, start = [marked_word(DICE) for _ in range(3)], Hub.start

    def litter_and_start(hub):
        with contextlib.closing(sqlite3.connect(hub.data / FILE, isolation_level=None)) as db:
            db.execute("PRAGMA secure_delete = OFF")
            for word, size in zip(words, (2, 100, 10_000), strict=True):
                db.execute("INSERT INTO events VALUES (-1, ?, ?)", (size, f"{word} " * size))
                db.execute("INSERT INTO search (rowid, text) VALUES (?, ?)", (size, word))
            db.execute("DELETE FROM events WHERE run = -1")
            db.execute("DELETE FROM search WHERE rowid <= 10000")
            db.execute(
                """UPDATE alert_changes SET body = CAST(json_set(
                CAST(body AS TEXT), '$.run', 'deleted-999', '$.message', ?) AS BLOB) WHERE n = 1""",
                (words[0],),
            )
        assert found_in(hub.data, words) == set(words)
        start(hub)

    monkeypatch.setattr(Hub, "start", litter_and_start)
    with opened(tmp_path) as hub:
        assert call(hub, "DELETE", "/api/runs?status=failed").json()["deleted"]
        assert not found_in(hub.data, words)


def test_the_command_counts_first_and_needs_a_yes(hub, monkeypatch):
    mine, theirs = ({"labels": {"userId": user}, "concurrent": True} for user in ("u1", "u2"))
    hub.send([event("run_end", "a", mine), event("run_end", "b", {"parentRunId": "a"})])
    hub.send([tool_start(run="live", meta=mine), event("run_end", "c", theirs)])
    refused = livehub(hub.url, "delete", "--label", "userId:u1")
    assert (refused.code, "That is 2 runs" in refused.out, "--yes" in refused.err) == (
        1,
        True,
        True,
    )
    assert livehub(hub.url, "delete", "--yes").code == 1
    assert livehub(hub.url, "delete", "--yes", "--agent", "test", "--label", "").code == 1
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("sys.stdin.readline", lambda: "\n")
    assert livehub(hub.url, "delete", "--label", "userId:u1").code == 1
    assert len(hub.get("/api/runs")["runs"]) == 4
    monkeypatch.setattr("sys.stdin.readline", lambda: "y\n")
    assert (
        "Deleted 2 runs.\nKept 1 live run."
        in livehub(hub.url, "delete", "--label", "userId:u1").out
    )
    assert "Deleted 1 run." in livehub(hub.url, "delete", "--label", "userId:u2", "--yes").out
    assert only_run(hub)["runId"] == "live"


def test_a_webhook_that_is_still_owed_an_alert_gets_none_of_its_text(start_hub):
    with Receiver(lambda request: 503) as receiver:
        hub = start_hub("--webhook", receiver.url)
        hub.send([failure("run", error="a private matter")])
        hub.wait_for(lambda: receiver.requests, PATIENCE)
        assert call(hub, "DELETE", "/api/runs?runId=run").json()["deleted"] == 1
        receiver.answer = lambda request: 204
        hub.wait_for(lambda: len(receiver.accepted) == 2, PATIENCE)
    assert b"private" in receiver.requests[0].body
    assert [request.json["alert"]["state"] for request in receiver.accepted] == [
        "firing",
        "resolved",
    ]
    assert not any(b"private" in request.body for request in receiver.accepted)


def test_a_deleted_runs_process_is_still_cancelled_but_not_told_why():
    bench = Bench()
    bench.send(event("run_start", controls=["cancel"]), tool_start())
    cancel = NewCommand(action="cancel", text="a private matter")
    bench.apply(records.SendCommand(bench.run()["id"], cancel, "me"))
    bench.leave()
    bench.advance(60_000)
    assert bench.status() == "lost"
    delete(bench, "r1")
    assert [each.action for each in bench.engine.state.pending_commands.values()] == ["cancel"]
    assert b"private" not in packed(bench.engine.checkpoint())
