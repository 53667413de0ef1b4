"""The routes of the hub's own format, which `ingest/reader.py` reads."""

import secrets

from hub.ingest.dialects.base import Dialect
from hub.ingest.frame import Numbering, ParsedFrame
from hub.wire.events import NativeEvent


class NumberedBatch(Numbering, frozen=True, kw_only=True):
    events: list[NativeEvent]


class Native(Dialect):
    """Take one event, an array, JSON Lines or a numbered batch."""

    name = "http"
    path, socket_path = "/api/events", "/ws/ingest"
    operation_id = "post_events"
    takes = (NativeEvent, list[NativeEvent], NumberedBatch)

    def socket_source(self) -> str:
        return self.query.source or f"socket-{secrets.token_hex(6)}"

    async def read(self, data: bytes | str) -> ParsedFrame:
        return await self.hub.read_frame(data)
