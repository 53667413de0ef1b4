"""Small tools that many tests share."""

import contextlib
import json
from pathlib import Path

import httpx2
from websockets.sync.client import connect

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
PATIENCE = 30


def event(type, run="r1", meta=None, **payload):
    return {"type": type, "payload": payload, "meta": {"runId": run, **(meta or {})}}


def tool_start(id="c1", name="search", run="r1", meta=None, **payload):
    return event("tool_start", run, meta, toolCallId=id, toolName=name, **payload)


def tool_end(id="c1", run="r1", meta=None, **payload):
    return event("tool_end", run, meta, toolCallId=id, **payload)


def call(hub, method, path, **options):
    return httpx2.request(method, hub.url + path, timeout=PATIENCE, trust_env=False, **options)


def only_run(hub, **filters):
    (run,) = hub.get("/api/runs", **filters)["runs"]
    return hub.get(f"/api/runs/{run['id']}")


@contextlib.contextmanager
def socket(hub, path, **options):
    with connect(
        hub.ws_url + path, max_size=None, proxy=None, open_timeout=PATIENCE, **options
    ) as ws:
        yield ws


def receive(ws, *types):
    """The next frame of one of these types."""
    while (frame := json.loads(ws.recv(PATIENCE)))["type"] not in types:
        pass
    return frame


def send_batch(ws, seq, events, epoch="e1", **fields):
    """Send a numbered batch, and return the frames up to its ack."""
    ws.send(json.dumps({"epoch": epoch, "seq": seq, "events": events, **fields}))
    frames = []
    while not frames or frames[-1]["type"] != "ack":
        frames.append(receive(ws, "ack", "rejected", "notice"))
    return frames
