"""Posts payloads to the hub one at a time, in order, from a thread of its own.

A payload is sent until the hub has taken it, so it may arrive twice. Each has an id by which
the hub drops the repeat. While the hub is away payloads wait in memory, and the oldest make room.
"""

import itertools
import json
import logging
import os
import secrets
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import httpx2

from hub.coding.relay.command import TOKEN_FILE, TOKEN_VARIABLE
from hub.network.proxies import proxy_for

_MAX_WAITING_BYTES = 32 * 2**20
_TIMEOUT_SECONDS = 10
_RETRY_SECONDS = 1
# These are about one payload, which would hold up all those behind it. Any other refusal, such as
# that of a token, would meet every payload alike, and may be put right.
_FINAL_STATUSES = (400, 413, 422, 500)

_log = logging.getLogger("livehub")


class _Waiting(NamedTuple):
    id: str
    at_ms: int
    payload: bytes


def http_client(url: str, timeout: float) -> httpx2.Client:
    return httpx2.Client(timeout=timeout, transport=httpx2.HTTPTransport(proxy=proxy_for(url)))


def token_headers(folder: Path) -> dict[str, str]:
    try:
        # Read each time, so that a new token reaches agents that are already running.
        token = (folder / TOKEN_FILE).read_text()
    except OSError:
        token = os.environ.get(TOKEN_VARIABLE, "")
    return {"Authorization": token} if token else {}


class PayloadSender:
    def __init__(self, url: str, folder: Path) -> None:
        self._url, self._folder = url, folder
        epoch = secrets.token_hex(4)
        self._ids = (f"{epoch}-{number}" for number in itertools.count())
        self._waiting: deque[_Waiting] = deque()
        self._waiting_bytes = 0
        self._changed = threading.Condition()
        self._last_problem: str | None = None
        # The version of the blocks that this machine's hooks obey. Each request tells the hub.
        self.blocks_version: str | None = None
        self._thread = threading.Thread(target=self._send_forever, daemon=True)
        self._thread.start()

    @property
    def is_empty(self) -> bool:
        return not self._waiting

    def add(self, payload: dict[str, Any], at: float) -> None:
        if not self._thread.is_alive():
            raise RuntimeError("the thread that sends has stopped")
        item = _Waiting(next(self._ids), round(at * 1000), json.dumps(payload).encode())
        with self._changed:
            self._waiting.append(item)
            self._waiting_bytes += len(item.payload)
            while self._waiting_bytes > _MAX_WAITING_BYTES:
                self._report("Too much is waiting for the hub, so the oldest payloads are dropped.")
                self._remove_first()
            self._changed.notify()

    def _remove_first(self) -> None:
        self._waiting_bytes -= len(self._waiting.popleft().payload)

    def _send_forever(self) -> None:
        with http_client(self._url, _TIMEOUT_SECONDS) as client:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._waiting)
                    item = self._waiting[0]
                if not self._post(client, item):
                    time.sleep(_RETRY_SECONDS)
                    continue
                with self._changed:
                    if self._waiting and self._waiting[0] is item:
                        self._remove_first()

    def _post(self, client: httpx2.Client, item: _Waiting) -> bool:
        """False if it should be sent again."""
        query = {"id": item.id, "atMs": str(item.at_ms), "sentAtMs": str(time.time_ns() // 10**6)}
        if self.blocks_version is not None:
            query["blocks"] = self.blocks_version
        try:
            response = client.post(
                self._url, params=query, content=item.payload, headers=token_headers(self._folder)
            )
        except httpx2.RequestError as error:
            self._report(f"Cannot reach the hub ({type(error).__name__}); trying again.")
            return False
        # The hub's own answer is empty. A page comes from something in between, such as a sign-in.
        if response.is_success and not response.content:
            self._last_problem = None
            return True
        self._report(f"The hub answered {response.status_code}: {response.text[:200]!r}")
        return response.status_code in _FINAL_STATUSES

    def _report(self, problem: str) -> None:
        if problem != self._last_problem:
            self._last_problem = problem
            _log.warning(problem)
