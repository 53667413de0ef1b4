"""Hands the commands that a hub sends to one process's runs.

The hub repeats a command until it has the result, so each id is acted on once. A command that no
run here can take is refused, and so never stays pending.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Protocol

from hub.client._encoding.events import Json, encode_event, now_ms

_MAX_REMEMBERED = 10_000
_MAX_REASON_BYTES = 4096


class Recipient(Protocol):
    def handle(self, command: Json) -> None: ...
    def release(self) -> None: ...
    def abandon_after_fork(self) -> None: ...


class Commands:
    def __init__(self, put: Callable[[bytes, bool, int], int]) -> None:
        # The open runs that offer controls, by id.
        self.runs: weakref.WeakValueDictionary[str, Recipient] = weakref.WeakValueDictionary()
        self._put = put
        self._seen: dict[str, None] = {}
        self._cancelled_runs: dict[str, None] = {}
        self._claims: dict[str, None] = {}
        self._claims_lock = threading.Lock()

    def free_id(self, id: str) -> str:
        """Two open runs under one id would be one run to the hub, and share their commands."""
        free, copies = id, 1
        while free in self.runs:
            copies += 1
            free = f"{id[:1000]}#{copies}"
        return free

    def receive(self, command: Json) -> None:
        if command["id"] in self._seen:
            return
        _remember(self._seen, command["id"])
        if (run := self.runs.get(command["runId"])) is not None:
            run.handle(command)
        else:
            self.settle_late(command)

    def is_first_claim(self, name: str) -> bool:
        """True once for each offer of an answer, whichever threads ask."""
        with self._claims_lock:
            is_first = name not in self._claims
            _remember(self._claims, name)
        return is_first

    def settle_late(self, command: Json) -> None:
        # A run stops with its parent, perhaps before its own copy of the command has come.
        if command["action"] == "cancel" and command["runId"] in self._cancelled_runs:
            self.settle(command, "applied")
        else:
            self.settle(command, "refused", "the run is no longer going on in this process")

    def settle(
        self, command: Json, status: str, reason: str | None = None, more: Json | None = None
    ) -> None:
        payload: Json = {"commandId": command["id"], "status": status, "reason": reason}
        payload |= more or {}
        meta = {"runId": command["runId"], "concurrent": True, "wallClockMs": now_ms()}
        # It counts as an end, which a full buffer drops last.
        self._put(encode_event("command_result", payload, meta, _MAX_REASON_BYTES), False, 1)

    def run_ended(self, id: str, run: Recipient, cancelled: bool) -> None:
        if cancelled:
            _remember(self._cancelled_runs, id)
        if self.runs.get(id) is run:
            self.runs.pop(id, None)

    def open_runs(self) -> list[Recipient]:
        # Unlike `values()`, this is safe while another thread adds a run.
        runs = (reference() for reference in self.runs.valuerefs())
        return [run for run in runs if run is not None]


def _remember(recent: dict[str, None], key: str) -> None:
    recent[key] = None
    if len(recent) > _MAX_REMEMBERED:
        for old in list(recent)[: _MAX_REMEMBERED // 10]:
            recent.pop(old, None)
