"""The simplest kind of dialect: one JSON payload a request, with or without state for a session."""

from collections.abc import Iterable
from functools import partial
from typing import Any, ClassVar

from hub.ingest.convert import convert
from hub.ingest.dialects.base import Dialect, state_key
from hub.parsing.decode import read_values, readable, repair
from hub.wire.base import InvalidInputError, Wire
from hub.wire.events import Event


class Webhook(Dialect):
    """Set `name`, `path` and `takes`, which is the payload's type, and write `translate`.

    To remember something between payloads, also set `state_type` and write `session_id`.
    """

    # It takes no query, so its source is always its name.
    query_type = Wire
    # A struct whose fields all have defaults. Each session starts with a new one.
    state_type: ClassVar[type | None] = None
    # The session's state. Change it in place, or set it to None when the session is over.
    state: Any = None

    def translate(self, payload: Any) -> Iterable[Event]:
        raise NotImplementedError

    def session_id(self, payload: Any) -> str:
        raise NotImplementedError

    async def receive(self, data: bytes) -> None:
        payload = await self.hub.offload(len(data), read_payload, data, self.takes)
        parse = partial(self.parse, len(data), [payload], self.translate)
        if self.state_type is None:
            self.result = await self.commit(await parse(), len(data))
            return
        key = state_key(self.name, self.session_id(payload))
        async with self.hold({key: self.state_type}) as saved:
            self.state = saved[key] or self.state_type()
            frame = await parse()
            self.result = await self.commit(frame, len(data), {key: self.state})


def read_payload(data: bytes, kind: Any) -> Any:
    values = read_values(data)
    if len(values) != 1:
        raise InvalidInputError("a hook's body is one JSON object")
    return convert(repair(readable(values[0])), kind)
