"""A webhook receiver on loopback that answers as a test tells it to."""

import base64
import contextlib
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from standardwebhooks import Webhook

from tests.support import event

SECRET = "whsec_" + base64.b64encode(b"a secret of twenty-four.").decode()


class Request(NamedTuple):
    path: str
    headers: dict
    body: bytes
    at: float

    @property
    def id(self):
        return self.headers["webhook-id"]

    @property
    def json(self):
        return json.loads(self.body)

    def verified(self, secret=SECRET):
        return Webhook(secret).verify(self.body, self.headers)


class Receiver(ThreadingHTTPServer):
    """`answer(request)` gives a status, with headers and a body if it likes, or None to hang."""

    request_queue_size = 128

    def __init__(self, answer=lambda request: 204):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.requests, self.accepted = answer, [], []
        self.address = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.address}"
        self.over = threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.over.set()
        self.shutdown()
        self.server_close()

    def at(self, path):
        return [request for request in self.requests if request.path == path]


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_POST(self):
        body = self.rfile.read(size := int(self.headers["content-length"]))
        if len(body) < size:
            raise ConnectionError
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(self.path, headers, body, time.monotonic())
        answer = self.server.answer(request)
        status, headers, *content = answer if isinstance(answer, tuple) else (answer, {})
        content = b"".join(content)
        self.server.requests.append(request)
        if status is None:
            self.server.over.wait()
            raise ConnectionError
        if status < 300:
            self.server.accepted.append(request)
        self.send_response(status)
        for name, value in {"content-length": str(len(content)), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def failure(run, agent=None, error="boom"):
    """An event that fires `run_failed` at once."""
    return event("error.fatal", run, {"agent": agent or run}, error=error)


def recovery(agent):
    """An event that resolves an agent's `run_failed`."""
    return event("run_end", f"{agent}-again", {"agent": agent})
