"""The same behaviour from a hub on SQLite and a hub on JetStream."""

import contextlib

import pytest

from hub.testing import Hub
from tests.cluster.servers import healthy, until
from tests.outputs.notify.receiver import SECRET, Receiver, failure
from tests.support import call, event, only_run, receive, send_batch, socket, tool_end, tool_start


@pytest.fixture(scope="module")
def receiver():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture(scope="module", params=["sqlite", "jetstream"])
def hub(request, receiver):
    flags = ["--lost-after", "300ms", "--webhook", receiver.url, "--webhook-secret", SECRET]
    if request.param == "jetstream":
        flags += ["--nats", request.getfixturevalue("nats").url]
    with Hub(*flags) as hub:
        yield healthy(hub)


def test_an_acknowledged_event_is_live_and_in_history(hub):
    events = [event("llm_start", model="m"), event("token", content="Hi"), tool_start()]
    assert hub.send(events, "seen")["accepted"] == 3
    (run,) = hub.get("/api/live", source="seen")["runs"]
    assert (run["partial"], run["toolNames"]) == ("Hi", ["search"])
    assert [call["kind"] for call in only_run(hub, source="seen")["calls"]] == ["llm", "tool"]


def test_a_viewer_gets_deltas(hub):
    with socket(hub, "/ws/live?source=watched") as viewer:
        assert receive(viewer, "snapshot")["runs"] == []
        hub.send([tool_start()], "watched")
        assert receive(viewer, "delta")["runs"][0]["runId"] == "r1"


def test_a_bad_event_is_refused_alone(hub):
    with socket(hub, "/ws/ingest?source=bad") as ws:
        rejected, ack = send_batch(ws, 1, [event("tool_start"), tool_start()])
    assert (rejected["index"], ack["seq"]) == (0, 1)
    assert len(only_run(hub, source="bad")["calls"]) == 1


def test_a_batch_of_megabytes_is_whole(hub):
    args = [{"text": f"{n} " * 60_000} for n in range(20)]
    events = [tool_start(f"c{n}", args=value) for n, value in enumerate(args)]
    assert hub.send(events, "large")["accepted"] == 20
    assert [call["args"] for call in only_run(hub, source="large")["calls"]] == args


def test_a_slow_tool_fires_and_resolves_once(hub):
    with socket(hub, "/ws/alerts?agent=slow") as alerts:
        hub.send([tool_start(slowAfterMs=50)], "slow")
        fired = receive(alerts, "alert")["alert"]
        hub.send([tool_end()], "slow")
        resolved = receive(alerts, "alert")["alert"]
    assert (fired["kind"], resolved["id"], resolved["state"]) == (
        "tool_slow",
        fired["id"],
        "resolved",
    )
    assert len(hub.get("/api/alerts", agent="slow")["alerts"]) == 1


def test_a_source_that_leaves_with_work_open_is_lost(hub):
    with socket(hub, "/ws/ingest?source=gone") as ws:
        send_batch(ws, 1, [tool_start()])
    until(lambda: only_run(hub, source="gone")["status"] == "lost")


def test_a_webhook_is_signed_and_a_silence_holds_one_back(hub, receiver):
    silence = {"matchers": {"agent": "hushed"}, "durationMs": 600_000}
    assert call(hub, "POST", "/api/silences", json=silence).status_code == 201
    receiver.requests.clear()
    hub.send([failure("hushed"), failure("loud")], "hooked")

    def agents():
        return {request.verified()["alert"]["agent"] for request in list(receiver.requests)}

    until(lambda: "loud" in agents())
    assert "hushed" not in agents()


@pytest.mark.parametrize("end", [Hub.kill, Hub.stop])
def test_state_numbering_and_cursors_survive_a_restart(hub, end):
    source = end.__name__
    decision = {"sessionId": source, "task": "t", "decisionType": "rollback", "reasoning": "r"}
    batch = [event("llm_start"), event("token", content="once"), failure("f1", source + "-f")]
    with contextlib.ExitStack() as stack:
        alerts = stack.enter_context(socket(hub, f"/ws/alerts?agent={source}-f"))
        cursor = receive(alerts, "heartbeat")["cursor"]
        send_batch(stack.enter_context(socket(hub, f"/ws/ingest?source={source}")), 1, batch)
        id = call(hub, "POST", "/api/decisions", json=decision).json()["id"]
        fired = receive(alerts, "alert")
        end(hub)
    hub.start()
    with socket(healthy(hub), f"/ws/ingest?source={source}") as ws:
        send_batch(ws, 1, batch)
        send_batch(ws, 2, [event("token", content=" only")])
        assert hub.get("/api/live", source=source, runId="r1")["runs"][0]["partial"] == "once only"
    assert hub.get(f"/api/decisions/{id}")["task"] == "t"
    with socket(hub, f"/ws/alerts?agent={source}-f&after={cursor}") as alerts:
        assert receive(alerts, "alert", "gap") == fired
