"""An acknowledged event is there after anything, and is there once."""

import contextlib
import json
import os
import random
import resource
import sqlite3
import subprocess
import threading
import time
from socket import create_connection

import pytest
from websockets.exceptions import WebSocketException

from hub.testing import Hub
from tests.support import (
    PATIENCE,
    call,
    event,
    only_run,
    receive,
    send_batch,
    socket,
    tool_end,
    tool_start,
)


class Producer(threading.Thread):
    """Keeps 20 batches in flight, and resends only those that were not acknowledged."""

    def __init__(self, hub, source):
        super().__init__(daemon=True)
        self.hub, self.source = hub, source
        self.acked = self.sent = 0
        self.finishing = False

    def batch(self, seq):
        events = [event("llm_start")] if seq == 1 else []
        events += [tool_start(str(seq), args="x" * 500), event("token", content=f"{seq} ")]
        return json.dumps({"epoch": "e", "seq": seq, "events": [*events, tool_end(str(seq))]})

    def run(self):
        give_up = time.monotonic() + 390
        while not (self.finishing and self.acked == self.sent) and time.monotonic() < give_up:
            try:
                with socket(self.hub, f"/ws/ingest?source={self.source}") as ws:
                    self.pump(ws)
            except (OSError, WebSocketException, EOFError):
                time.sleep(0.02)

    def pump(self, ws):
        seq = self.acked
        while not self.finishing or self.acked < self.sent:
            while seq < (self.sent if self.finishing else self.acked + 20):
                seq += 1
                self.sent = max(self.sent, seq)
                ws.send(self.batch(seq))
            self.acked = receive(ws, "ack")["seq"]


@pytest.mark.process
def test_every_acknowledged_event_survives_20_kills_once(start_hub):
    # A small cap on size makes checkpoints frequent, so that kills land on them too.
    hub = start_hub("--max-size", "4MB", "--max-value", "1MiB")
    producers = [Producer(hub, source) for source in ("a", "b")]
    for producer in producers:
        producer.start()
    rng = random.Random(20)
    for _ in range(20):
        before = producers[0].acked
        hub.wait_for(lambda before=before: producers[0].acked > before, PATIENCE)
        time.sleep(rng.random() * 0.12)
        hub.kill()
        hub.start()
    for producer in producers:
        producer.finishing = True
        producer.join(PATIENCE)
    for producer in producers:
        run = only_run(hub, source=producer.source)
        expected = [str(seq) for seq in range(1, producer.acked + 1)]
        assert producer.acked == producer.sent
        assert [(c["toolCallId"], c["outcome"]) for c in run["calls"][1:]] == [
            (id, "ok") for id in expected
        ]
        assert run["calls"][0]["content"].split() == expected
        events, cursor = [], ""
        while cursor is not None:
            page = hub.get(f"/api/runs/{run['id']}/events", cursor=cursor)
            events, cursor = events + page["events"], page["next"]
        assert [e["n"] for e in events] == list(range(1, len(events) + 1))
        assert [e["payload"]["toolCallId"] for e in events if e["type"] == "tool_end"] == expected
    assert hub.get("/api/stats/tools")["totalExecutions"] == sum(p.acked for p in producers)


@pytest.mark.process
@pytest.mark.parametrize("stop", [Hub.kill, Hub.stop])
def test_a_restart_brings_back_live_state_and_repeats_no_alert(start_hub, stop):
    hub = start_hub("--slow-floor", "1ms", "--lost-after", "200ms")
    taught = [tool_start(), tool_end(durationMs=40_000)] * 3
    opened = [
        event("llm_start"),
        event("token", content="Let me"),
        event("token", content="\ud83c"),
    ]
    hub.send([*taught, *opened, tool_start("hung", slowAfterMs=1)])
    hub.wait_for(lambda: hub.get("/api/live")["alerts"], PATIENCE)
    before = hub.get("/api/live", runId="r1")
    hub.send([tool_start("paused", run="r2", meta={"agent": "b"}, slowAfterMs=1500)])
    stop(hub)
    hub.start()
    assert hub.get("/api/live", runId="r1") | {"atMs": 0} == before | {"atMs": 0}
    hub.send([event("token", content="\udf31"), tool_start("next")])
    run = hub.get("/api/live")["runs"][0]
    assert (run["partial"], run["tools"][-1]["thresholdMs"]) == ("Let me🌱", 80_000)
    hub.wait_for(lambda: len(hub.get("/api/live")["alerts"]) > 1, PATIENCE)
    assert [a["toolCallId"] for a in hub.get("/api/alerts")["alerts"]] == ["paused", "hung"]


def test_a_later_batch_does_not_cut_off_a_large_one_before_it(hub):
    def post(seq, events):
        call(hub, "POST", "/api/events", json={"epoch": "e", "seq": seq, "events": events})

    large = threading.Thread(target=post, args=(1, [tool_start(), tool_end()] * 10_000))
    large.start()
    hub.wait_for(lambda: hub.get("/api/live")["runs"], PATIENCE)
    post(2, [tool_start()])
    large.join()
    assert hub.get("/api/live")["runs"][0]["toolCalls"] == 10_001


@contextlib.contextmanager
def small_disk(folder):
    """Gives a function that fills the hub's disk, and one that makes room again."""
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder]
    if subprocess.run(mount, capture_output=True, check=False).returncode:
        # Where we may not mount a small disk, a limit on file size fails the same writes.
        def limit(size):
            return lambda hub: resource.prlimit(hub.pid, resource.RLIMIT_FSIZE, (size, -1))

        yield limit(1 << 20), limit(-1)
        return

    def fill(hub):
        free = os.statvfs(folder)
        (folder / "ballast").write_bytes(bytes(free.f_bavail * free.f_frsize - 300_000))

    try:
        yield fill, lambda hub: (folder / "ballast").unlink()
    finally:
        subprocess.run(["umount", folder], check=True)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux")
def test_a_full_disk_acknowledges_nothing_says_why_and_recovers(tmp_path):
    def work(n):
        return [tool_start(str(n), args=os.urandom(20_000).hex()), tool_end(str(n))]

    with (
        small_disk(tmp_path / "disk") as (fill, make_room),
        Hub(data=tmp_path / "disk/data") as hub,
    ):
        fill(hub)
        stored = 0
        while "error" not in (answer := hub.send(work(stored))):
            stored += 1
            assert stored < 500
        assert "data folder" in answer["error"]
        with socket(hub, "/ws/ingest?source=patient") as ws, socket(hub, "/ws/live") as viewer:
            ws.send(json.dumps({"epoch": "e", "seq": 1, "events": work("late") * 30}))
            hub.wait_for(lambda: call(hub, "GET", "/healthz").status_code == 503, PATIENCE)
            while "data folder" not in (receive(viewer, "heartbeat")["problem"] or ""):
                pass
            assert "data folder" in call(hub, "GET", "/healthz").json()["error"]
            assert receive(ws, "hello")
            with pytest.raises(TimeoutError):
                ws.recv(0.3)
            make_room(hub)
            assert receive(ws, "ack")["seq"] == 1
            hub.wait_for(lambda: call(hub, "GET", "/healthz").status_code == 200, PATIENCE)
            assert send_batch(ws, 2, work("after"))[-1]["seq"] == 2
        hub.kill()
        hub.start()
        calls = only_run(hub, source="test")["calls"] if stored else []
        assert [c["toolCallId"] for c in calls] == [str(n) for n in range(stored)]
        assert only_run(hub, source="patient")["toolCalls"] == 31


def refusal(folder):
    """What a hub says of a folder that it will not use, having changed nothing in it."""

    def contents():
        return {p.name: p.read_bytes() for p in folder.iterdir() if not p.name.endswith("-shm")}

    before = contents()
    with pytest.raises(RuntimeError) as failure, Hub(data=folder):
        pass
    assert contents() == before
    (sentence,) = str(failure.value).splitlines()[1:]
    return sentence


def test_a_second_hub_on_a_folder_is_refused(hub):
    with pytest.raises(RuntimeError, match=r"\nlivehub: another hub is using .*--data\n$"):
        Hub(data=hub.data).__enter__()
    assert hub.send([tool_start()])["accepted"] == 1


def test_damaged_foreign_and_newer_files_are_refused(start_hub):
    hub, other = start_hub(), start_hub()
    hub.send([tool_start(str(n), args="x" * 1000) for n in range(200)])
    hub.stop()
    other.stop()
    history, log = hub.data / "history.db", hub.data / "log.db"
    good = history.read_bytes()
    for damage in (b"not a database" * 100, good[: len(good) // 2], good[:100] + bytes(len(good))):
        history.write_bytes(damage)
        assert "history.db is damaged" in refusal(hub.data)
    history.write_bytes((other.data / "history.db").read_bytes())
    assert "from different hubs" in refusal(hub.data)
    history.write_bytes(good)
    with contextlib.closing(sqlite3.connect(log)) as db:
        db.execute("PRAGMA user_version = 99")
    assert "schema version 99, from a newer Livehub" in refusal(hub.data)


def test_a_backup_of_a_busy_hub_opens_by_itself(hub, start_hub, tmp_path):
    producer = Producer(hub, "busy")
    producer.start()
    hub.wait_for(lambda: producer.acked > 50, PATIENCE)
    at_least = producer.acked
    (tmp_path / "history.db").write_bytes(call(hub, "GET", "/api/backup").content)
    producer.finishing = True
    producer.join(PATIENCE)
    run = only_run(start_hub(data=tmp_path))
    assert run["toolCalls"] == len(run["calls"]) - 1 == run["calls"][0]["tokens"] >= at_least
    hub.wait_for(lambda: not list(hub.data.glob("backup*")), PATIENCE)


def test_a_backup_that_nobody_waits_for_leaves_no_copy_behind(hub):
    host, port = hub.url.removeprefix("http://").split(":")
    for _ in range(3):
        with create_connection((host, port)) as peer:
            peer.sendall(b"GET /api/backup HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert call(hub, "GET", "/api/backup").content.startswith(b"SQLite")
    hub.wait_for(lambda: not list(hub.data.glob("backup*")), PATIENCE)
