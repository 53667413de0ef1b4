"""A client's way out: it encodes events and hands them to this process's sender."""

import weakref
from collections.abc import Mapping
from typing import Any

from hub.client._address import Addresses
from hub.client._encode import Json, encode_event, now_ms, without_content
from hub.client._process import senders, unique_source
from hub.client._sender import Sender


class Channel:
    def __init__(
        self,
        addresses: Addresses | None,
        *,
        source: str | None,
        content: bool,
        buffer_bytes: int,
        exit_timeout: float,
    ) -> None:
        self.content = content
        self._addresses = addresses
        self._given_source = source
        self._buffer_bytes = buffer_bytes
        self._exit_timeout = exit_timeout
        self._successors: dict[Sender, Sender] = {}
        self._sender = self._new_sender(source or unique_source())

    @property
    def sender(self) -> Sender:
        """A forked child is a source of its own, with an empty buffer."""
        sender = self._sender
        if sender.forked:
            # `setdefault` picks one winner when several of the child's threads come at once.
            fresh = self._new_sender(unique_source(self._given_source))
            self._sender = sender = self._successors.setdefault(sender, fresh)
        return sender

    def send(
        self, sender: Sender, type: str, payload: Mapping[str, Any], meta: Json, ends: int = 0
    ) -> int:
        """Queue one event, and return its place in the outbox. It never raises."""
        if not sender.accepting:
            return 0
        try:
            if not self.content:
                payload = without_content(type, payload)
            data = encode_event(
                type, payload, {"wallClockMs": now_ms(), **meta}, sender.value_bytes
            )
        except Exception as error:
            sender.outbox.count_dropped(1)
            sender.warn(f"a {type} event could not be encoded: {error!r}")
            return 0
        return sender.put(data, type == "token", ends)

    def _new_sender(self, source: str) -> Sender:
        sender = Sender(self._addresses, source, self._buffer_bytes, self._exit_timeout)
        senders.add(sender)
        # A client that is dropped without `close` must not leave its thread behind.
        weakref.finalize(self, sender.stop, self._exit_timeout).atexit = False
        return sender
