"""Two hubs act as one."""

import json

import pytest

from tests.cluster.servers import health, healthy_hubs, lease_holder, until, whole_state
from tests.notify.receiver import SECRET, Receiver, failure
from tests.support import DATA, call, event, only_run, receive, send_batch, socket, tool_start


@pytest.fixture(scope="module")
def hubs(nats):
    with healthy_hubs(2, "--nats", nats.url) as hubs:
        yield hubs


def test_what_one_hub_acknowledged_can_be_read_at_once_on_the_other(hubs):
    one, two = hubs
    decision = {"sessionId": "s", "task": "t", "decisionType": "rollback", "reasoning": "r"}
    for n in range(5):
        # Large, so that the other hub has real work to do before it can answer.
        one.send([tool_start(f"c{i}", f"t{i}", f"r{n}") for i in range(200)], "read")
        assert len(two.get("/api/live", source="read", runId=f"r{n}")["runs"][0]["tools"]) == 200
        id = call(one, "POST", "/api/decisions", json=decision).json()["id"]
        answer = call(two, "POST", f"/api/decisions/{id}/outcome", json={"outcome": "success"})
        assert answer.status_code == 200
    assert only_run(one, source="read", runId="r0") == only_run(two, source="read", runId="r0")


def test_a_batch_that_is_resent_to_the_other_hub_counts_once(hubs):
    batch = [event("llm_start"), event("token", content="once")]
    for hub in hubs:
        with socket(hub, "/ws/ingest?source=resent") as ws:
            assert send_batch(ws, 1, batch)[-1]["seq"] == 1
    for hub in hubs:
        assert len(only_run(hub, source="resent")["calls"]) == 1


def test_a_cursor_from_one_hub_works_on_the_other(hubs):
    one, two = hubs
    with socket(one, "/ws/alerts?agent=cursor") as alerts:
        receive(alerts, "heartbeat")
        two.send([failure("f1", "cursor"), failure("f2", "cursor")], "cursor")
        first, second = receive(alerts, "alert"), receive(alerts, "alert")
    with socket(two, f"/ws/alerts?agent=cursor&after={first['cursor']}") as alerts:
        assert receive(alerts, "alert", "gap") == second


def test_the_hub_that_took_real_events_and_the_one_that_followed_agree(hubs, tmp_path):
    recordings = sorted(DATA.glob("**/*.jsonl"))
    accepted = 0
    for n, path in enumerate(recordings):
        answer = call(hubs[n % 2], "POST", f"/api/events?source=s{n}", content=path.read_bytes())
        accepted += answer.json().get("accepted", 0)
    assert accepted > 100
    one, two = (json.dumps(whole_state(hub, tmp_path / "copy"), sort_keys=True) for hub in hubs)
    assert one == two


def test_the_latest_rules_hold_everywhere_and_a_leaving_holder_hands_over(nats, stream, start_hub):
    with Receiver() as receiver:
        flags = ["--nats", nats.url, "--nats-stream", stream]
        flags += ["--webhook", receiver.url, "--webhook-secret", SECRET]
        old = lease_holder([start_hub(*flags, "--slow-default", "1h")])
        new = start_hub(*flags, "--slow-default", "50ms")
        until(lambda: "other rules" in old.log)
        old.send([tool_start()])
        (request,) = until(lambda: receiver.requests)
        assert request.json["alert"]["thresholdMs"] == 50
        assert health(new)["leaseHolder"] is False
        until(lambda: new.get("/api/deliveries")["deliveries"])
        old.stop()
        new.send([failure("later")])
        until(lambda: len(receiver.requests) > 1)
        assert [r.json["alert"]["kind"] for r in receiver.requests] == ["tool_slow", "run_failed"]
    assert "other rules" not in new.log
