"""The hub as a process, when the machine is against it."""

import contextlib
import http.client
import json
import os
import resource
import signal
import socket
import time

import pytest
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from hub.testing import Hub
from tests.support import PATIENCE, call, event, tool_end, tool_start


def site(tmp_path, code):
    """An environment in which the hub's process runs this code first."""
    (tmp_path / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])}


def healthy(hub):
    with contextlib.suppress(Exception):
        return call(hub, "GET", "/healthz").status_code == 200


def test_connections_past_the_descriptors_are_turned_away(tmp_path):
    limit = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (300, 300))"
    with Hub(env=site(tmp_path, limit)) as hub, connect(f"{hub.ws_url}/ws/ingest") as producer:
        with contextlib.ExitStack() as stack:
            address = ("127.0.0.1", int(hub.url.rpartition(":")[2]))
            idle = [stack.enter_context(socket.create_connection(address)) for _ in range(400)]
            idle[-1].settimeout(PATIENCE)
            assert b"too many connections" in idle[-1].recv(1000)
            producer.send(json.dumps({"epoch": "e", "seq": 1, "events": [tool_start()]}))
            assert [json.loads(producer.recv(PATIENCE))["type"] for _ in "ab"] == ["hello", "ack"]
        hub.wait_for(lambda: healthy(hub), PATIENCE)
        assert len(hub.get("/api/runs")["runs"]) == 1
        assert "Traceback" not in hub.log


def test_a_failed_background_task_is_logged_and_the_hub_starts_again_from_disk(tmp_path):
    fail_once = """
import hub.outputs.broadcast.live as live
publish, armed = live.LiveFeed.publish, [True]
def failing(self, changes):
    if changes.finished and armed:
        raise MemoryError(armed.pop())
    publish(self, changes)
live.LiveFeed.publish = failing
"""
    with Hub(env=site(tmp_path, fail_once)) as hub:
        kept = http.client.HTTPConnection(hub.url.removeprefix("http://"), timeout=PATIENCE)
        kept.request("GET", "/healthz")
        kept.getresponse().read()
        with connect(f"{hub.ws_url}/ws/ingest") as producer, pytest.raises(ConnectionClosed):
            producer.send(json.dumps([tool_start(), tool_end()]))
            while True:
                producer.recv(PATIENCE)
        assert producer.close_code == 1012
        hub.wait_for(lambda: healthy(hub), PATIENCE)
        # The server stayed up, so a connection from before the failure still works.
        with contextlib.closing(kept):
            kept.request("GET", "/healthz")
            assert kept.getresponse().status == 200
        assert hub.get("/api/stats/tools")["totalExecutions"] == 1
        assert "MemoryError" in hub.log


@pytest.mark.process
def test_a_frozen_hub_leaves_that_time_out_of_its_open_calls(hub):
    hub.send([tool_start()])
    os.kill(hub.pid, signal.SIGSTOP)
    time.sleep(2)
    os.kill(hub.pid, signal.SIGCONT)
    hub.send([event("run_start")])
    assert hub.get("/api/live")["runs"][0]["tools"][0]["waitedMs"] >= 2000


@pytest.mark.process
def test_in_an_outage_a_producer_that_comes_back_has_one_socket(hub):
    def frame(seq):
        return json.dumps({"epoch": "e", "seq": seq, "events": [tool_start(str(seq))]})

    def sockets():
        return 'connections{kind="producer"} 1.0' in call(hub, "GET", "/metrics").text

    resource.prlimit(hub.pid, resource.RLIMIT_FSIZE, (4096, resource.RLIM_INFINITY))
    assert call(hub, "POST", "/api/events", json=event("run_start")).status_code == 503
    with contextlib.ExitStack() as stack:
        for _ in range(4):
            latest = stack.enter_context(connect(f"{hub.ws_url}/ws/ingest?source=w1"))
            latest.recv(PATIENCE)
            latest.send(frame(1))
            hub.wait_for(sockets, PATIENCE)
        resource.prlimit(hub.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
        assert json.loads(latest.recv(PATIENCE)) == {"type": "ack", "seq": 1}
    assert hub.get("/api/runs", source="w1")["runs"][0]["toolCalls"] == 1


def test_a_hub_started_on_a_full_disk_says_so_and_recovers(tmp_path):
    full = tmp_path / "full"
    pretend = f"""
import os, shutil, sqlite3
is_full = lambda: os.path.exists({str(full)!r})
usage, connect = shutil.disk_usage, sqlite3.connect
shutil.disk_usage = lambda p: usage(p)._replace(free=0) if is_full() else usage(p)
def failing(path, *args, **options):
    if is_full() and str(path).endswith(".db"):
        raise sqlite3.OperationalError("disk I/O error")
    return connect(path, *args, **options)
sqlite3.connect = failing
"""
    with Hub(env=site(tmp_path, pretend)) as hub:
        hub.send([tool_start()])
        hub.stop()
        full.touch()
        hub.start()
        answer = call(hub, "GET", "/healthz")
        assert (answer.status_code, "disk" in answer.json()["error"]) == (503, True)
        full.unlink()
        hub.wait_for(lambda: healthy(hub), PATIENCE)
        assert len(hub.get("/api/live")["runs"]) == 1


def test_a_thread_that_hangs_does_not_keep_the_process(tmp_path):
    hang = "import threading; threading.Thread(target=threading.Event().wait).start()"
    with Hub(env=site(tmp_path, hang)) as hub:
        process = hub._process
        process.terminate()
        assert process.wait(PATIENCE) == 0
