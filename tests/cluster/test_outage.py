"""A hub without NATS."""

import json
import os
import signal

import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from tests.cluster.servers import health, healthy, until
from tests.support import call, event, only_run, receive, send_batch, socket, tool_start


@pytest.mark.process
def test_a_hub_starts_without_nats_and_sits_out_a_restart_of_it(own_nats, start_hub):
    own_nats.stop()
    hub = start_hub("--nats", own_nats.url, "--lost-after", "200ms")
    assert health(hub)["error"] == "cannot reach NATS: connection refused"
    own_nats.start()

    with socket(healthy(hub), "/ws/ingest?source=w") as ws, socket(hub, "/ws/live") as page:
        send_batch(ws, 1, [tool_start(slowAfterMs=1000)])
        own_nats.stop()
        until(lambda: call(hub, "GET", "/healthz").status_code == 503)
        until(lambda: "NATS" in (receive(page, "heartbeat").get("problem") or ""))
        assert call(hub, "POST", "/api/events", json=event("run_start")).status_code == 503
        # Other nodes may have gone on without it.
        assert call(hub, "GET", "/api/runs").status_code == 503
        ws.send(json.dumps({"epoch": "e1", "seq": 2, "events": [tool_start("c2", "other")]}))
        with pytest.raises(TimeoutError):
            ws.recv(0.5)
        own_nats.start()
        assert receive(ws, "ack")["seq"] == 2
        assert len(only_run(healthy(hub))["calls"]) == 2
        (alert,) = until(lambda: hub.get("/api/alerts")["alerts"])
        assert alert["kind"] == "tool_slow"


@pytest.mark.process
def test_an_idle_hub_notices_a_frozen_nats_and_sends_its_peers_elsewhere(own_nats, start_hub):
    hub = healthy(start_hub("--nats", own_nats.url))
    with socket(hub, "/ws/ingest?source=w") as producer, socket(hub, "/ws/alerts") as subscriber:
        os.kill(own_nats.pid, signal.SIGSTOP)
        until(lambda: "NATS" in health(hub).get("error", ""))
        for ws in (producer, subscriber):
            with pytest.raises(ConnectionClosed, match="1013"):
                receive(ws, "never")
    with pytest.raises(InvalidStatus, match="503"), socket(hub, "/ws/ingest"):
        pass
    with socket(hub, "/ws/live") as page:
        assert "NATS" in receive(page, "snapshot")["problem"]
    os.kill(own_nats.pid, signal.SIGCONT)
    with socket(healthy(hub), "/ws/ingest?source=w") as producer:
        send_batch(producer, 1, [tool_start()])
    assert "Traceback" not in hub.log
