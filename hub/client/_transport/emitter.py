"""Encodes a client's events and hands them to the sender of the current process."""

import weakref
from collections.abc import Callable, Mapping
from typing import Any

from hub.client._encoding.digests import CallDigests
from hub.client._encoding.events import Json, encode_event, now_ms, without_content
from hub.client._transport.process import senders, unique_source
from hub.client._transport.sender import EventSender


class Emitter:
    """A client and its runs share one. Its sender stops when the last of them is collected."""

    def __init__(
        self,
        new_sender: Callable[[str], EventSender],
        source: str | None,
        content: bool,
        model_input: bool,
        control: bool,
        digest_key: str,
    ) -> None:
        self.content = content
        self.model_input = model_input
        self.control = control
        self.digests = CallDigests(content, digest_key)
        self._new_sender = new_sender
        self._given_source = source
        self._successors: dict[EventSender, EventSender] = {}
        self._sender = self._start(source or unique_source())
        if control:
            # The blocks are then likely to be here before the first call needs them.
            self._sender.connect()

    @property
    def sender(self) -> EventSender:
        """A forked child is a source of its own, with an empty buffer."""
        sender = self._sender
        if sender.forked:
            # `setdefault` picks one winner when several of the child's threads come at once.
            fresh = self._start(unique_source(self._given_source))
            fresh.blocks.inherit(sender.blocks)
            self._sender = sender = self._successors.setdefault(sender, fresh)
        return sender

    def wait_for_blocks(self) -> None:
        """Hold a process's first call until it knows the blocks, or cannot learn them."""
        if self.control:
            self.sender.connect()
            self.sender.blocks.wait_for_first()

    async def wait_for_blocks_async(self) -> None:
        if self.control:
            self.sender.connect()
            await self.sender.blocks.wait_for_first_async()

    def send(
        self, sender: EventSender, type: str, payload: Mapping[str, Any], meta: Json, ends: int = 0
    ) -> int:
        """Queue one event, and return its position in the buffer. It never raises."""
        if not sender.accepting:
            return 0
        try:
            if not self.content:
                payload = without_content(type, payload)
            meta = {"wallClockMs": now_ms(), **meta}
            if type == "llm_start" and payload.get("input") is not None:
                limits = sender.value_bytes, sender.input_bytes
                return sender.inputs.send(sender.put, payload, meta, *limits)
            data = encode_event(type, payload, meta, sender.value_bytes, sender.input_bytes)
        except Exception as error:
            sender.buffer.count_dropped(1)
            sender.warn(f"a {type} event could not be encoded: {error!r}")
            return 0
        return sender.put(data, type == "token", ends)

    def _start(self, source: str) -> EventSender:
        sender = self._new_sender(source)
        senders.add(sender)
        # A client that is dropped without `close` must not leave its thread behind.
        weakref.finalize(self, sender.stop).atexit = False
        return sender
