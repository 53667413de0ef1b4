"""Two hubs act as one."""

import json
import os
import random
import signal
from contextlib import closing
from http.client import HTTPConnection

import pytest

from tests.cluster.servers import health, healthy, healthy_hubs, lease_holder, until, whole_state
from tests.history.traces import marked_word, wait_until_erased
from tests.outputs.notify.receiver import SECRET, Receiver, failure
from tests.support import DATA, call, event, only_run, receive, send_batch, socket, tool_start


@pytest.fixture(scope="module")
def hubs(nats):
    with healthy_hubs(2, "--nats", nats.url) as hubs:
        yield hubs


def test_what_one_hub_acknowledged_can_be_read_at_once_on_the_other(hubs):
    one, two = hubs
    decision = {"sessionId": "s", "task": "t", "decisionType": "rollback", "reasoning": "r"}
    address = healthy(two).url.removeprefix("http://")
    with closing(HTTPConnection(address)) as live, closing(HTTPConnection(address)) as outcome:
        # The second hub wakes up to the requests and to a backlog at the same moment.
        os.kill(two.pid, signal.SIGSTOP)
        try:
            for n in range(15):
                one.send([tool_start(f"c{n}", f"t{n}")], "read")
            id = call(one, "POST", "/api/decisions", json=decision).json()["id"]
            live.request("GET", "/api/live?source=read")
            outcome.request("POST", f"/api/decisions/{id}/outcome", '{"outcome": "success"}')
        finally:
            os.kill(two.pid, signal.SIGCONT)
        assert len(json.load(live.getresponse())["runs"][0]["tools"]) == 15
        with outcome.getresponse() as answer:
            assert answer.status == 200
    assert only_run(one, source="read") == only_run(two, source="read")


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


@pytest.mark.process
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


def test_a_run_that_is_deleted_on_one_hub_is_erased_on_both(hubs):
    word = marked_word(random.Random(1))
    hubs[0].send([event("turn_start", userPrompt=word), event("run_end")], "erased")
    for hub in hubs:
        assert only_run(hub, source="erased")["prompt"] == word
    assert call(hubs[0], "DELETE", "/api/runs?source=erased").json()["deleted"] == 1
    for hub in hubs:
        wait_until_erased(hub, word)
