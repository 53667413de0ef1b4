"""Encodes what a model was sent, leaving out what the hub has from earlier calls.

After any sign that an earlier input did not arrive, the next one goes whole. An input that is
already queued may then refer to one that was dropped, and the hub marks what it lacks.
"""

import threading
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from hub.client._encoding.events import Json, as_id, copy_payload, encode_value, to_json
from hub.client._encoding.values import MediaRoom, snapshot
from hub.client._transport.buffer import EventBuffer
from hub.parsing.compaction import InputCompactor
from hub.wire.inputs import MAX_PARTS, as_input

# A signal handler may start a call while its own thread holds the lock.
_LOCK_SECONDS = 0.05


class InputEncoder:
    def __init__(self, buffer: EventBuffer) -> None:
        self._buffer, self._compactor = buffer, InputCompactor()
        self._lock = threading.Lock()
        self._dropped = 0
        # The sender's thread sets this when the hub may lack an earlier input.
        self.in_doubt = False

    def send(
        self,
        put: Callable[[bytes], int],
        payload: Mapping[str, Any],
        meta: Json,
        value_bytes: int,
        event_bytes: int,
    ) -> int:
        """Queue an `llm_start` with `put`, which must come after that of its base."""
        input = _copy(payload["input"], value_bytes, event_bytes, MediaRoom(event_bytes))
        copied = copy_payload({**payload, "input": None}, value_bytes) | {"input": input}
        event = {"type": "llm_start", "payload": copied, "meta": meta}
        if not self._lock.acquire(timeout=_LOCK_SECONDS):
            return put(to_json(event))
        try:
            if self.in_doubt or self._dropped != self._buffer.dropped:
                self.in_doubt, self._dropped = False, self._buffer.dropped
                self._compactor.forget()
            session = meta.get("sessionId")
            conversation = (meta.get("agent"), session) if session else meta.get("runId")
            copied["input"], copied["inputRef"] = self._compactor.compact(conversation, input)
            return put(to_json(event))
        finally:
            self._lock.release()


def _copy(given: Any, value_bytes: int, room: int, media: MediaRoom) -> Json:
    """Each message and tool has the limit of a value. Past `room`, the oldest messages go."""

    def encoded(value: Any) -> msgspec.Raw:
        nonlocal room
        before = media.left
        data = encode_value(value, value_bytes, media)
        room -= len(data) + 1 - (before - media.left)
        return data

    def while_room(items: list[Any]) -> list[Any]:
        return [encoded(item) for item in items if room > 0]

    given = dict(given) if isinstance(given, Mapping) else given
    parts = as_input(given if isinstance(given, dict | list) else snapshot(given, room))
    messages = parts.pop("messages") if isinstance(parts.get("messages"), list | tuple) else None
    copied: Json = {}
    for name, part in list(parts.items())[:MAX_PARTS]:
        if name == "tools" and isinstance(part, list | tuple):
            tools = copied[name] = while_room(list(part))
            if len(tools) < len(part):
                tools.append(f"… [cut: {len(part)} items in all]")
        else:
            copied[as_id(name) or ""] = encoded(part) if room > 0 else "[cut]"
    if messages is not None:
        kept = while_room(list(reversed(messages)))
        if left_out := len(messages) - len(kept):
            kept.append({"role": "cut", "content": f"[cut: {left_out} messages]"})
        copied["messages"] = kept[::-1]
    return copied
