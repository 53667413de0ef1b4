import contextlib
import json
import sqlite3

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hub.history import inputs
from hub.history.erase import retention
from hub.history.schema import FILE, SCHEMA
from hub.history.write import writer
from hub.parsing.compaction import InputCompactor
from hub.wire.inputs import MAX_MESSAGES
from tests.engine.bench import Bench
from tests.support import call, event, only_run, receive, send_batch, socket

TOOLS = [{"name": "search", "description": "Finds tides."}]


def said(text, role="user"):
    return {"role": role, "content": text}


def model_call(input, run="r1", meta=None, **payload):
    return [event("llm_start", run, meta, input=input, **payload), event("llm_end", run)]


def detail(hub, source, n=1, **filters):
    return hub.get(f"/api/runs/{only_run(hub, source=source, **filters)['id']}/calls/{n}")


def test_only_the_calls_own_route_has_its_input(shared_hub):
    sent = {"system": "Be brief.", "messages": [said("kelp")], "tools": TOOLS, "parameters": {}}
    shared_hub.send([event("llm_start", input=sent), event("token", content="Hm")], "own")
    got, id = detail(shared_hub, "own"), only_run(shared_hub, source="own")["id"]
    assert (got["input"], got["inputComplete"], got["content"]) == (sent, True, "Hm")
    for path in ("/api/live", "/api/runs", f"/api/runs/{id}", f"/api/runs/{id}/events"):
        assert "kelp" not in json.dumps(shared_hub.get(path)), path
    events = shared_hub.get(f"/api/runs/{id}/events", withInput="true")["events"]
    assert events[0]["payload"] == {"input": sent}
    for path in (f"{id}/calls/2", f"{id}/calls/x", "nothing-1/calls/1"):
        assert call(shared_hub, "GET", f"/api/runs/{path}").status_code == 404


def test_each_message_is_masked_and_limited_by_itself(shared_hub):
    long = [said(f"{n} " + "tide " * 20_000) for n in range(5)]
    messages = [*long, said("x" * 300_000), said("password=hunter2hunter2")]
    shared_hub.send(model_call({"messages": messages, "parameters": {"api_key": "k"}}), "long")
    got = detail(shared_hub, "long")["input"]
    assert got["messages"][:5] == long
    assert got["messages"][5]["content"].endswith("… [cut: 300000 bytes in all]")
    assert got["messages"][6] == said("password=[redacted]")
    assert got["parameters"] == {"api_key": "[redacted]"}


def test_too_many_messages_keep_the_first_and_the_latest(shared_hub):
    shared_hub.send(model_call(list(range(MAX_MESSAGES + 5))), "many")
    got = detail(shared_hub, "many")["input"]["messages"]
    assert got[:3] == [0, said("[cut: 6 messages]", "cut"), 7]
    assert (len(got), got[-1]) == (MAX_MESSAGES, MAX_MESSAGES + 4)


def test_what_is_new_reaches_across_the_runs_of_a_session(shared_hub):
    talk, meta = [said("a"), said("b", "assistant"), said("c")], {"sessionId": "new"}
    shared_hub.send(model_call({"system": "s", "messages": talk[:2]}, "r1", meta), "new")
    shared_hub.send(model_call({"system": "t", "messages": talk[1:]}, "r2", meta), "new")
    assert detail(shared_hub, "new", runId="r1")["inputChanges"] is None
    assert detail(shared_hub, "new", runId="r2")["inputChanges"] == {
        "since": {"run": only_run(shared_hub, source="new", runId="r1")["id"], "n": 1},
        "newMessages": [1],
        "removedMessages": 1,
        "changedParts": ["system"],
    }


@pytest.mark.parametrize(
    ("ref", "named"),
    [
        ({"ranges": [[0, 0, 1]]}, "base is required"),
        ({"base": "a", "ranges": [[5, 0, 1]]}, "ranges must be in order"),
        ({"base": "a", "ranges": [[0, 0, 2**40]]}, "more than 10,000 messages"),
        ({"base": 7}, "inputRef.base"),
    ],
)
def test_a_bad_reference_is_refused_by_name(shared_hub, ref, named):
    answer = shared_hub.send(model_call({"messages": [said("a")]}, inputRef=ref), "bad")
    assert answer["accepted"] == 1
    assert named in answer["rejected"][0]["reason"]


@pytest.mark.process
def test_references_outlive_a_crash_and_a_deletion_and_a_failed_one_says_so(hub):
    meta = {"sessionId": "s"}

    def following(run, base, count):
        ref = {"id": run, "base": base, "parts": ["system"], "ranges": [[0, 0, count]]}
        return model_call({"messages": [said(run)]}, run, meta, inputRef=ref)

    first = {"system": "Be brief.", "messages": [said("r1")]}
    hub.send(model_call(first, "r1", meta, inputRef={"id": "r1"}))
    hub.kill()
    hub.start()
    hub.send(following("r2", "r1", 1))
    call(hub, "DELETE", f"/api/runs/{only_run(hub, runId='r1')['id']}").raise_for_status()
    kept = detail(hub, "test", runId="r2")["input"]
    assert kept == {"system": "Be brief.", "messages": [said("r1"), said("r2")]}

    assert hub.send(following("r3", "r1", 1))["inputMissing"] is True
    broken = detail(hub, "test", runId="r3")
    assert not broken["inputComplete"]
    assert broken["input"]["system"].startswith("[missing: ")
    assert [message["role"] for message in broken["input"]["messages"]] == ["missing", "user"]
    assert hub.send([])["inputMissing"] is True
    assert "inputMissing" not in hub.send([])

    with socket(hub, "/ws/ingest?source=other") as ws:
        send_batch(ws, 1, following("r4", "r2", 2))
        assert not detail(hub, "other")["inputComplete"], "a name belongs to its source"
        ws.send("[]")
        assert receive(ws, "input_missing")


def test_a_producer_that_sends_each_input_whole_fills_no_log_and_loses_nothing(hub):
    talk, meta = [], {"sessionId": "s"}
    for n in range(30):
        talk.append(said(f"m{n}." + "tide " * 200))
        hub.send(model_call({"messages": talk}, f"r{n}", meta))
    with contextlib.closing(sqlite3.connect(hub.data / "log.db")) as log:
        assert sum(line.count(b"m0.".hex().upper()) for line in log.iterdump()) == 1
    hub.send([event("run_end", "r29")])
    for run in hub.get("/api/runs")["runs"]:
        call(hub, "DELETE", f"/api/runs/{run['id']}").raise_for_status()
    hub.send(model_call({"messages": talk}, "again", meta))
    assert detail(hub, "test")["input"] == {"messages": talk}


@settings(max_examples=40)
@given(st.randoms(use_true_random=True))
def test_any_edits_read_back_and_deleting_frees_just_what_is_unused(tmp_path_factory, dice):
    bench, compactor, sent, talk = Bench(), InputCompactor(), {}, []
    db = SCHEMA.open(tmp_path_factory.mktemp("inputs") / FILE, 65_536)
    db.execute("PRAGMA synchronous = OFF")
    bench.listeners.append(lambda entry, changes: writer.write(db, changes, entry.serial))
    for run in range(1, 13):
        at = dice.choice([len(talk), dice.randint(0, len(talk))])
        talk[at : at + dice.randint(0, 2)] = [said(str(dice.randint(0, 9))) for _ in range(3)]
        sent[run] = whole = {"system": dice.choice("ab"), "messages": list(talk)}
        payload = {"input": whole}
        if dice.random() < 0.7:
            new, ref = compactor.compact("all", whole)
            payload = {"input": new, "inputRef": json.loads(inputs.encode(ref))}
        bench.send(event("llm_start", str(run), {"sessionId": dice.choice("st")}, **payload))
    for run in dice.sample(sorted(sent), len(sent)):
        assert {n: inputs.of_call(db, n, 1).input for n in sent} == sent
        retention.delete_runs(db, [run])
        del sent[run]
        values = {json.dumps(v) for i in sent.values() for v in (i["system"], *i["messages"])}
        assert db.execute("SELECT count(*) FROM input_values").fetchone() == (len(values),)
    assert db.execute("SELECT count(*) FROM input_slots").fetchone() == (0,)
    db.close()


@pytest.mark.parametrize(
    ("ranges", "expected"),
    [
        ([[0, 1, 3]], ["x", "c", "d", "y"]),
        ([[0, 3, 1], [2, 0, 2]], ["d", "y", "a", "x"]),
        ([[1, 3, 3]], ["y", "d", None, None]),
        ([[0, 9, 1]], [None, "y"]),
    ],
)
def test_a_turn_takes_any_ranges_of_the_one_before(shared_hub, ranges, expected):
    source = f"ranges-{ranges}"
    edited = {"id": "2", "base": "1", "ranges": [[0, 0, 1], [2, 2, 2]]}
    turns = [
        *model_call(list("abcd"), inputRef={"id": "1"}),
        *model_call(["x"], inputRef=edited),
        *model_call(["y"], inputRef={"base": "2", "ranges": ranges}),
    ]
    shared_hub.send(turns, source)
    got = detail(shared_hub, source, 3)
    assert [m if isinstance(m, str) else None for m in got["input"]["messages"]] == expected
    assert got["inputComplete"] == (None not in expected)
