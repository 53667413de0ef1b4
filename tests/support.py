"""Small tools that many tests share."""

import contextlib
import itertools
import json
import os
import secrets
import ssl
from pathlib import Path
from socket import create_server

import httpx2
from websockets.sync.client import connect

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests" / "data"
PATIENCE = 30
# Left to itself, each HTTP client spends 40 ms loading certificates that plain HTTP never uses.
NO_CERTIFICATES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _own_ports():
    """This pytest worker's share of the ports, in turn from a random one."""
    worker = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
    share = range(20_000 + worker, 30_000, int(os.environ.get("PYTEST_XDIST_WORKER_COUNT", "1")))
    return itertools.islice(itertools.cycle(share), secrets.randbelow(len(share)), None)


_ports = _own_ports()


def free_ports(count):
    """Below the range that the system hands out, so that nothing takes one during a restart."""
    ports = []
    while len(ports) < count:
        with contextlib.suppress(OSError), create_server(("127.0.0.1", port := next(_ports))):
            ports.append(port)
    return ports


def event(type, run="r1", meta=None, **payload):
    return {"type": type, "payload": payload, "meta": {"runId": run, **(meta or {})}}


def tool_start(id="c1", name="search", run="r1", meta=None, **payload):
    return event("tool_start", run, meta, toolCallId=id, toolName=name, **payload)


def tool_end(id="c1", run="r1", meta=None, **payload):
    return event("tool_end", run, meta, toolCallId=id, **payload)


def call(hub, method, path, **options):
    options = {"timeout": PATIENCE, "trust_env": False, "verify": NO_CERTIFICATES, **options}
    return httpx2.request(method, hub.url + path, **options)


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
