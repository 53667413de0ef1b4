"""Incidents through real hubs, clients and receivers."""

import json
import random
import subprocess
import sys
from pathlib import Path

import pytest

from hub.cli.display.mirror import Mirror
from tests.cluster.servers import until
from tests.history.traces import marked_word, wait_until_erased
from tests.outputs.notify.receiver import SECRET, Receiver, failure, recovery
from tests.support import call, socket


def settings(tmp_path, receiver):
    path = tmp_path / "livehub.toml"
    path.write_text(
        f"""
        rules = [{{kind = "run_failed", recover-after = "1s"}}]
        targets = [
            {{notify = "json://{receiver.address}/chat"}},
            {{webhook = "{receiver.url}/grouped", group = true, secret = "{SECRET}"}},
            {{webhook = "{receiver.url}/each", secret = "{SECRET}"}},
        ]"""
    )
    return "--config", str(path)


def work(hub, agents, runs, state):
    program = [sys.executable, Path(__file__).with_name("outage.py"), hub.url]
    workers = [subprocess.Popen([*program, agent, str(runs), state]) for agent in agents]
    assert [worker.wait(120) for worker in workers] == [0] * len(agents)


def settled(hub):
    """Chat's pause between messages is skipped."""
    targets = hub.get("/api/deliveries")["targets"]
    for target in targets:
        if target["behind"]:
            call(hub, "POST", f"/api/targets/{target['id']}/retry")
    return not any(target["behind"] for target in targets)


def grouped(receiver):
    frames = {request.id: request.verified() for request in receiver.at("/grouped")}
    assert {frame["type"] for frame in frames.values()} <= {"incident"}
    return [frame["incident"] for frame in frames.values()]


@pytest.mark.process
def test_an_outage_is_one_incident_through_a_kill_and_resolves_by_itself(start_hub, tmp_path):
    with Receiver() as receiver:
        hub = start_hub(*settings(tmp_path, receiver))
        work(hub, ["planner", "coder"], 50, "down")
        until(lambda: settled(hub))
        (before,) = hub.get("/api/incidents")["incidents"]
        seen = call(hub, "POST", f"/api/incidents/{before['id']}/acknowledge").json()
        hub.kill()
        hub.start()
        work(hub, ["critic"], 100, "down")
        (incident,) = hub.get("/api/live")["incidents"]
        assert hub.get("/api/incidents", state="firing")["incidents"] == [incident]
        assert (incident["id"], incident["acknowledgedBy"]) == (seen["id"], seen["acknowledgedBy"])
        assert incident["title"].startswith("gpt-4o: RuntimeError: 529 overloaded")
        alerts = hub.get("/api/alerts", incidentId=incident["id"], limit=500)["alerts"]
        assert len(alerts) == incident["alerts"] == 201
        assert all(alert["acknowledgedBy"] for alert in alerts)
        assert hub.get("/api/audit")["entries"][0]["action"] == "incident.acknowledge"

        work(hub, ["bystander"], 3, "up")
        until(lambda: len(grouped(receiver)) == 2 and settled(hub))
        until(lambda: settled(hub) and len(receiver.at("/chat")) == 2)
        assert [each["state"] for each in grouped(receiver)] == ["firing", "resolved"]
        assert grouped(receiver)[1] == hub.get(f"/api/incidents/{incident['id']}")
        last = receiver.at("/chat")[1].json
        assert last["title"] == "Livehub: 1 incident resolved"
        assert last["message"].startswith("Resolved (recovered): gpt-4o: ")
        assert "200 runs of 3 agents in" in last["message"]
        assert len({request.id for request in receiver.at("/each")}) == 402


def test_viewers_follow_incidents(hub):
    with socket(hub, "/ws/live") as everything, socket(hub, "/ws/live?agent=b") as one_agent:
        mirrors = {everything: Mirror(), one_agent: Mirror()}

        def follow(ws, **filters):
            expected = {each["id"]: each for each in hub.get("/api/live", **filters)["incidents"]}
            while mirrors[ws].incidents != expected:
                mirrors[ws].apply(json.loads(ws.recv(30)))
            return len(expected)

        hub.send([failure("a"), failure("b"), failure("c", error="disk full")])
        assert (follow(everything), follow(one_agent, agent="b")) == (2, 1)
        hub.send([recovery("a"), recovery("b")])
        assert (follow(everything), follow(one_agent, agent="b")) == (1, 0)


def test_incidents_are_paged_and_filtered(hub):
    hub.send([failure(name, error=f"no {name}") for name in ("ink", "paper", "pen")])
    hub.send([recovery("paper")])

    def titles(**query):
        return [each["title"] for each in hub.get("/api/incidents", **query)["incidents"]]

    assert titles(cursor=hub.get("/api/incidents", limit=2)["next"]) == ["no ink"]
    assert titles(state="firing") == ["no pen", "no ink"]
    assert titles(state="resolved") == titles(agent="paper") == titles(q="paper") == ["no paper"]
    assert hub.get("/api/alerts", incidentId="another-i1")["alerts"] == []
    assert call(hub, "POST", "/api/incidents/another-i1/acknowledge").status_code == 404


@pytest.mark.parametrize("resolved", [False, True])
def test_an_incident_keeps_no_text_of_a_deleted_run(hub, resolved):
    word = marked_word(random.Random(0))
    hub.send([failure("a", error=f"no user id={word}"), failure("b", error="no user id=other")])
    if resolved:
        hub.send([recovery("b"), recovery("a")])
    (incident,) = hub.get("/api/incidents")["incidents"]
    assert word in incident["title"]
    runs = {alert["runId"]: alert["run"] for alert in hub.get("/api/alerts")["alerts"]}
    call(hub, "DELETE", f"/api/runs/{runs['a']}")
    assert hub.get(f"/api/incidents/{incident['id']}")["title"] == "no user id=other"
    wait_until_erased(hub, word)
    call(hub, "DELETE", f"/api/runs/{runs['b']}")
    assert hub.get("/api/incidents")["incidents"] == []
