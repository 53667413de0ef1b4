"""Puts the bytes of media back into exported events, so that another hub keeps them too."""

import base64
from collections.abc import Iterator
from copy import deepcopy
from typing import Any

from hub.cli.remote import Remote, segment
from hub.cli.transfer.portable import unless_gone
from hub.parsing.decode import Json
from hub.wire.frames import Limits

# The fields that a hub takes media out of, by the type of event.
_FIELDS = {"tool_start": "args", "tool_end": "result", "llm_start": "input"}
# An event must fit in a frame of the hub that it is sent to, with its text.
_CHARS_AN_EVENT = Limits().frame_bytes * 3 // 4


class MediaAttacher:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote
        self._written: set[str] = set()
        # How many parts went without their bytes, for lack of room.
        self.left_out = 0

    def attach(self, event: Json) -> Json:
        """A copy of the event, in which each part that was kept has its `data`."""
        field, payload = _FIELDS.get(event["type"]), event["payload"]
        # A hub leaves arguments that await approval as they are.
        if field not in payload or payload.get("pending") or payload.get("guarded"):
            return event
        if not any(_parts_in(payload[field])):
            return event
        # The caller holds all of a run's events, and must not hold all of its media.
        event = deepcopy(event)
        room = _CHARS_AN_EVENT
        for part in _parts_in(event["payload"][field]):
            # A conversation repeats its pictures in each run, and an input needs only their ids.
            if field == "input" and part["id"] in self._written:
                continue
            data = self._base64_of(part["id"])
            if len(data) > room:
                self.left_out += 1
            elif data:
                room -= len(data)
                part["data"] = data
                self._written.add(part["id"])
        return event

    def _base64_of(self, id: str) -> str:
        """Empty if the hub did not keep it."""
        with unless_gone():
            _, chunks = self._remote.download(f"/api/media/{segment(id)}", {})
            return base64.b64encode(b"".join(chunks)).decode()
        return ""


def _parts_in(value: Any) -> Iterator[Json]:
    if type(value) is dict and value.get("type") == "media" and type(value.get("id")) is str:
        yield value
    elif type(value) in (dict, list):
        for item in value.values() if type(value) is dict else value:
            yield from _parts_in(item)
