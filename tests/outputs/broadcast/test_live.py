import json
import socket as sockets
import subprocess
import sys

import pytest

from hub.cli.display.mirror import Mirror
from hub.outputs.broadcast.live import QUEUE_BYTES, Viewer
from tests.support import PATIENCE, event, only_run, receive, socket, tool_end, tool_start


def follow(ws, mirror, done):
    frames = []
    while not frames or not done():
        frames.append(receive(ws, "snapshot", "delta"))
        mirror.apply(frames[-1])
    return frames


def test_a_viewer_gets_a_snapshot_then_small_deltas_of_what_it_asked_for(hub):
    hub.send(
        [event("llm_start"), event("token", content="x" * 10_000), tool_start(args="y" * 9000)]
    )
    mirror = Mirror()
    with socket(hub, "/ws/live?source=test") as ws:
        first = json.loads(ws.recv(PATIENCE))
        assert first["type"] == "snapshot"
        mirror.apply(first)
        hub.send([tool_start()], source="another")
        hub.send([event("token", content="!"), tool_start("c2", "small")])
        (run,) = mirror.runs.values()
        (delta,) = follow(ws, mirror, lambda: run["partial"].endswith("!"))
        assert len(json.dumps(delta)) < 1500
        assert "xx" not in json.dumps(delta)
        assert "yy" not in json.dumps(delta)
        assert [run] == hub.get("/api/live", source="test")["runs"]
        for message in "12":
            hub.send([event("tool_progress", toolCallId="c1", message=message)])
            frames = follow(ws, mirror, lambda m=message: run["tools"][0]["progress"] == m)
        assert len(json.dumps(frames)) < 500
        assert [run] == hub.get("/api/live", source="test")["runs"]
        assert (
            abs(receive(ws, "heartbeat")["atMs"] - hub.get("/api/live")["atMs"]) < PATIENCE * 1000
        )


@pytest.mark.process
def test_a_slow_alert_fires_while_the_call_hangs_is_logged_and_resolves(start_hub):
    hub = start_hub("--slow-default", "100ms")
    with socket(hub, "/ws/alerts") as ws:
        receive(ws, "heartbeat")
        hub.send([tool_start(name="fetch\x1b[2J\nforged")])
        fired = receive(ws, "alert")["alert"]
        live = hub.get("/api/live")
        assert (live["alerts"], live["runs"][0]["toolExecuting"]) == ([fired], True)
        hub.send([tool_end()])
        resolved = receive(ws, "alert")["alert"]
    assert (fired["state"], fired["thresholdMs"]) == ("firing", 100)
    assert (resolved["id"], resolved["state"], resolved["resolution"]) == (
        fired["id"],
        "resolved",
        "ok",
    )
    assert hub.log.count(f"Alert {fired['id']} firing: tool_slow") == 1
    assert "\x1b" not in hub.log
    assert "\nforged" not in hub.log


def test_a_stalled_viewer_delays_nobody_and_starts_over(hub):
    connection = sockets.socket()
    connection.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", int(hub.url.rpartition(":")[2])))
    healthy, late = Mirror(), Mirror()
    with (
        socket(hub, "/ws/live", sock=connection, max_queue=1, ping_interval=None) as stalled,
        socket(hub, "/ws/live") as ws,
    ):
        for n in range(80):
            hub.send([tool_start(name=str(n), args="x" * 200_000)])
            follow(
                ws,
                healthy,
                lambda n=n: [r["toolNames"] for r in healthy.runs.values()] == [[str(n)]],
            )
        connection.setsockopt(sockets.SOL_SOCKET, sockets.SO_RCVBUF, 1 << 20)
        frames = follow(stalled, late, lambda: late.runs == healthy.runs)
    assert [frame["type"] for frame in frames].count("snapshot") > 1
    assert len(frames) < 80


async def test_a_viewers_queue_is_capped_in_bytes():
    async def snapshot(viewer):
        viewer.needs_snapshot = False
        return b"snapshot"

    viewer = Viewer(snapshot)
    assert await viewer.next_frame() == b"snapshot"
    for _ in range(100):
        viewer.offer(b"x" * 100_000)
        assert viewer.queued_bytes <= QUEUE_BYTES
    assert await viewer.next_frame() == b"snapshot"


@pytest.mark.process
def test_a_killed_producers_run_is_lost_and_an_event_brings_it_back(start_hub):
    hub = start_hub("--lost-after", "200ms")
    script = f"""
from websockets.sync.client import connect
with connect("{hub.ws_url}/ws/ingest?source=test", proxy=None) as ws:
    ws.send({json.dumps(event("turn_start"))!r})
    input()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as producer:
        hub.wait_for(lambda: hub.get("/api/live")["runs"], PATIENCE)
        producer.kill()
    hub.wait_for(lambda: only_run(hub)["status"] == "lost", PATIENCE)
    live = hub.get("/api/live")
    assert (live["runs"], [alert["kind"] for alert in live["alerts"]]) == ([], ["source_lost"])
    hub.send([tool_start()])
    live = hub.get("/api/live")
    assert (live["runs"][0]["inTurn"], live["alerts"]) == (True, [])
