"""Events come in here."""

import asyncio
import secrets
import time
from collections.abc import Awaitable, Callable

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.websockets import WebSocket

from hub.dialects.reader import Frame, NumberedBatch, Numbering
from hub.service import Hub
from hub.service.ingest import LARGE_FRAME
from hub.service.producer import Producer
from hub.web.bodies import read_bytes
from hub.web.routing import Routes, encode, json_response
from hub.web.sockets import GONE, send_all
from hub.wire.base import InvalidInputError, Wire
from hub.wire.events import NativeEvent
from hub.wire.frames import PROTOCOL, Hello, IngestResult

routes = Routes()
Translate = Callable[[bytes], Awaitable[Frame]]

# `receive` need not yield, and timers must not wait for a busy socket to run dry.
_TURN_SECONDS = 0.002
# 1005 is a close frame with no code, as browsers and Node send by default.
_GOODBYE_CODES = (1000, 1001, 1005)
_TOO_BIG = 1009


class SourceQuery(Wire):
    source: str | None = None

    def name(self, hub: Hub, default: str) -> str:
        if self.source is not None and len(self.source) > hub.settings.max_id:
            raise InvalidInputError(f"source is over the limit of {hub.settings.max_id} characters")
        return self.source or default


@routes.add(
    "POST",
    "/api/events",
    "ingest",
    takes=(NativeEvent, list[NativeEvent], NumberedBatch),
    gives=IngestResult,
)
async def post_events(hub: Hub, request: Request, query: SourceQuery) -> Response:
    """Take one event, an array, JSON Lines or a numbered batch."""
    source = query.name(hub, "http")
    data = await read_events_body(hub, request, source)
    return ingest_response(
        await hub.ingest.commit_frame(source, await hub.ingest.read_frame(data), len(data))
    )


async def read_events_body(hub: Hub, request: Request, source: str) -> bytes:
    try:
        return await read_bytes(request, hub.settings.max_frame)
    except HTTPException as error:
        hub.ingest.note_refused(source, error.detail)
        raise


def ingest_response(result: IngestResult) -> Response:
    if result.rejected and not result.accepted:
        result.error = result.rejected[0].reason
    return json_response(result, 400 if result.error else 200)


@routes.add("WS", "/ws/ingest", "ingest")
async def ingest_socket(hub: Hub, websocket: WebSocket, query: SourceQuery) -> None:
    await serve_producer(hub, websocket, query)


async def serve_producer(
    hub: Hub, websocket: WebSocket, query: SourceQuery, translate: Translate | None = None
) -> None:
    """`translate` turns a dialect's frame into native events, or raises `InvalidInputError`."""
    source = query.name(hub, f"socket-{secrets.token_hex(6)}")
    await websocket.accept()
    producer = hub.ingest.connect(source)
    hello = [Hello(PROTOCOL, source, hub.settings.limits)]

    async def next_reply() -> str:
        return encode(hello.pop() if hello else await producer.next_reply()).decode()

    replying = asyncio.create_task(send_all(websocket, next_reply))
    code = None
    try:
        code = await _receive_all(hub, websocket, producer, translate)
    finally:
        replying.cancel()
        if code == _TOO_BIG:
            limit = hub.settings.max_frame
            hub.ingest.note_refused(source, f"a frame was over the limit of {limit} bytes")
        hub.ingest.disconnect(source, clean=code in _GOODBYE_CODES)


async def _receive_all(
    hub: Hub, websocket: WebSocket, producer: Producer, translate: Translate | None
) -> int | None:
    """Take frames until the socket closes, and return its close code."""
    receive, read, turn_ends = websocket.receive, hub.ingest.reader.read, 0.0
    while True:
        try:
            message = await receive()
        except GONE:
            return None
        if message["type"] != "websocket.receive":
            # uvicorn says 1005 of a dropped connection too, but then gives no reason.
            return message.get("code") if "reason" in message else None
        data = message.get("text") or message.get("bytes") or b""
        if translate is not None:
            frame = await _translated(translate, data)
        else:
            frame = read(data) if len(data) <= LARGE_FRAME else await hub.ingest.read_frame(data)
        await producer.submit(frame, len(data))
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _TURN_SECONDS


async def _translated(translate: Translate, data: bytes | str) -> Frame:
    try:
        return await translate(data.encode() if isinstance(data, str) else data)
    except InvalidInputError as error:
        frame = Frame([], Numbering())
        frame.refuse(None, str(error))
        return frame
