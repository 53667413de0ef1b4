"""Keeps conversations from repeating in the log, and tells producers when a reference fails.

A producer that sends each input whole has it compacted here, just before it is logged. That must
cost it nothing, so all is forgotten at any sign that an earlier input may be gone: a receipt (which
may tell of a refusal or a duplicate), an outage or a deletion.
Age ends a chain too, since expiry and the other nodes' gaps give no sign.
"""

import time
from collections.abc import Callable

from msgspec.structs import replace

from hub.engine.changes import Changes
from hub.engine.records import EventBatch
from hub.parsing.compaction import InputCompactor
from hub.wire.events import LlmStart

# About as long as the log keeps an entry.
_MAX_CHAIN_SECONDS = 60
_MAX_UNRESOLVED = 10_000


class Inputs:
    def __init__(self, retain_ms: int) -> None:
        self._compactor = InputCompactor()
        self._chain_seconds = min(_MAX_CHAIN_SECONDS, retain_ms / 2000)
        self._began = time.monotonic()
        self._untold: set[str] = set()
        # For each source's sockets: how to tell one, and the last serial from before it opened.
        self._sockets: dict[str, dict[Callable[[], None], int]] = {}

    def forget(self) -> None:
        self._compactor.forget()

    def add_socket(self, source: str, tell: Callable[[], None], serial: int) -> None:
        self._sockets.setdefault(source, {})[tell] = serial

    def remove_socket(self, source: str, tell: Callable[[], None]) -> None:
        del self._sockets[source][tell]
        if not self._sockets[source]:
            del self._sockets[source]

    def withdraw(self, latest: dict[str, int]) -> bool:
        """Tell sources that inputs up to these serials are going, before they refer to one.

        Returns whether any socket was told. A client refers to nothing from before its socket
        opened, so the steady expiry of old runs costs it nothing.
        """
        told = False
        for source, serial in latest.items():
            if source not in self._sockets and len(self._untold) < _MAX_UNRESOLVED:
                self._untold.add(source)
            for tell, opened_after in self._sockets.get(source, {}).items():
                if serial > opened_after:
                    tell()
                    told = True
        return told

    def compact(self, batch: EventBatch) -> None:
        """Call this in the order that batches are submitted, with no `await` before the submit."""
        for event in batch.events:
            if type(event) is LlmStart and event.payload.input and not event.payload.input_ref:
                if time.monotonic() - self._began > self._chain_seconds:
                    self._began = time.monotonic()
                    self.forget()
                meta = event.meta
                talk = (meta.agent, meta.session_id) if meta.session_id else meta.run_id
                new, ref = self._compactor.compact(
                    (meta.source or batch.source, talk), event.payload.input
                )
                event.payload = replace(event.payload, input=new, input_ref=ref)

    def observe(self, changes: Changes) -> None:
        if changes.deleted:
            self.forget()

    def report_unresolved(self, sources: set[str]) -> None:
        if sources:
            self.forget()
        if len(self._untold) < _MAX_UNRESOLVED:
            self._untold |= sources

    def take_unresolved(self, source: str) -> bool:
        """Whether a source has yet to hear that a reference failed."""
        untold = source in self._untold
        self._untold.discard(source)
        return untold
