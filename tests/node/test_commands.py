"""Commands over real routes and sockets."""

import json
import secrets
from concurrent.futures import ThreadPoolExecutor

import pytest
from websockets.sync.client import connect

from hub.testing import Hub
from tests.support import PATIENCE, call, event

START = event("run_start", controls=["cancel", "answer"])
KEY = "sk-ant-api03-" + "aB3" * 20


@pytest.fixture(scope="module")
def hub():
    with Hub() as shared:
        yield shared


@pytest.fixture
def source():
    return secrets.token_hex(4)


def waiting_run(hub, source):
    hub.send([START, event("wait_start", waitId="w", ask="question")], source)
    return hub.get("/api/live", source=source)["runs"][0]["id"]


def post(hub, run, **body):
    return call(hub, "POST", f"/api/runs/{run}/commands", json=body)


def frames(socket, count):
    return [json.loads(socket.recv(PATIENCE)) for _ in range(count)]


def test_a_command_comes_again_after_a_crash_until_its_result_does():
    with Hub() as hub:
        run, url = waiting_run(hub, "w1"), f"{hub.ws_url}/ws/ingest?source="
        with connect(url + "w1") as own, connect(url + "w2") as other:
            answer = post(hub, run, action="answer", waitId="w", text=f"Use {KEY}")
            assert (answer.status_code, answer.json()["state"]) == (202, "pending")
            id = answer.json()["id"]
            wanted = {"type": "command", "id": id, "action": "answer", "runId": "r1"}
            wanted |= {"toolCallId": None, "waitId": "w", "text": f"Use {KEY}"}
            assert frames(own, 2)[1] == wanted
            other.send(json.dumps({"epoch": "e", "seq": 1, "events": []}))
            assert [frame["type"] for frame in frames(other, 2)] == ["hello", "ack"]
        hub.kill()
        hub.start()
        with connect(url + "w1") as own:
            assert frames(own, 2)[1] == wanted
        (live,) = hub.get("/api/live")["runs"][0]["pendingCommands"]
        assert answer.json()["text"] == live["text"] == "Use [redacted]"
        hub.send([event("command_result", commandId=id, status="applied")], "w1")
        assert hub.get("/api/commands/pending", source="w1") == {"commands": []}
        assert hub.get(f"/api/runs/{run}")["commands"] == [hub.get(f"/api/commands/{id}")]
        assert hub.get(f"/api/commands/{id}")["state"] == "applied"
        assert hub.get(f"/api/commands/{id}")["text"] == "Use [redacted]"


def test_a_producer_with_no_socket_waits_for_its_command(hub, source):
    run = waiting_run(hub, source)
    with ThreadPoolExecutor() as pool:
        asking = pool.submit(hub.get, "/api/commands/pending", source=source, wait="25s")
        id = post(hub, run, action="cancel").json()["id"]
        assert [command["id"] for command in asking.result()["commands"]] == [id]
    assert hub.get("/api/commands/pending", source="nobody", wait="10ms") == {"commands": []}


def test_a_wait_that_its_agent_cannot_answer_is_a_conflict(hub, source):
    run = waiting_run(hub, source)
    hub.send([event("wait_start"), event("wait_start", waitId="own", answerable=False)], source)
    waits = hub.get("/api/live", source=source)["runs"][0]["waits"]
    assert [wait["answerable"] for wait in waits] == [True, True, False]
    assert post(hub, run, action="approve", waitId=waits[1]["waitId"]).status_code == 202
    answer = post(hub, run, action="approve", waitId="own")
    assert (answer.status_code, "where it runs" in answer.json()["error"]) == (409, True)

    hub.send([event("wait_start", waitId="own", answerable=True)], source)
    assert [wait["answerable"] for wait in hub.get(f"/api/runs/{run}")["waits"]][-1]
    assert post(hub, run, action="approve", waitId="own").status_code == 202


def test_of_many_answers_at_once_one_is_taken(hub, source):
    run = waiting_run(hub, source)
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(lambda _: post(hub, run, action="deny", waitId="w"), range(8))
    assert sorted(answer.status_code for answer in answers) == [202] + [409] * 7


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({"action": "stop"}, 400, "expected one of"),
        ({"action": "approve"}, 400, "waitId is required"),
        ({"action": "answer", "waitId": "w"}, 400, "text is required"),
        ({"action": "answer", "waitId": "w", "text": "x" * 300_000}, 400, "over the limit"),
        ({"action": "pause"}, 409, "does not offer pause"),
    ],
)
def test_a_bad_command_names_its_fault(hub, source, body, status, words):
    answer = post(hub, waiting_run(hub, source), **body)
    assert (answer.status_code, words in answer.json()["error"]) == (status, True)


def test_an_unknown_run_is_not_found_and_an_ended_one_is_a_conflict(hub, source):
    run = waiting_run(hub, source)
    statuses = [post(hub, id, action="end").status_code for id in ("nothing-1", run, run)]
    assert statuses == [404, 202, 409]
    assert call(hub, "GET", f"/api/commands/{run}").status_code == 404


def test_a_key_makes_a_retry_safe_and_a_second_answer_is_told_of_the_first(hub, source):
    run, body = waiting_run(hub, source), {"action": "answer", "waitId": "w", "text": KEY}
    first = post(hub, run, **body, key="k").json()
    assert post(hub, run, **body, key="k").json() == first
    assert "another command" in post(hub, run, action="cancel", key="k").text
    applied = event("command_result", commandId=first["id"], status="applied")
    hub.send([applied, event("wait_end", waitId="w"), event("run_end")], source)
    again = post(hub, run, **body, key="k").json()
    assert (again["id"], again["state"]) == (first["id"], "applied")
    second = post(hub, run, **body)
    assert second.status_code == 409
    assert f"{first['by']} has already answered this" in second.text
