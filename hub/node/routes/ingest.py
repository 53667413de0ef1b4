"""Events come in here: serves each registered dialect over HTTP, a socket, or both."""

import asyncio
import contextlib
import time

from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import Response
from starlette.websockets import WebSocket

from hub.ingest.dialects.base import Dialect
from hub.ingest.frame import unreadable_frame
from hub.node.access.checks import caller_of
from hub.node.dialects import DIALECTS
from hub.node.http.bodies import read_bytes
from hub.node.http.refusals import REFUSALS, status_and_message
from hub.node.http.routing import Routes, encode
from hub.node.http.sockets import GONE
from hub.project import Project
from hub.project.intake.ingest import Ingest
from hub.project.intake.producer import Producer
from hub.wire.base import ForbiddenError, InvalidInputError
from hub.wire.frames import PROTOCOL, Hello

routes = Routes()

# `receive` need not yield, and timers must not wait for a busy socket to run dry.
_TURN_SECONDS = 0.002
# 1005 is a close frame with no code, as browsers and Node send by default.
_GOODBYE_CODES = (1000, 1001, 1005)
_TOO_BIG = 1009
_HOOKS_AND_OTLP = ("/hooks/", "/v1/")


def _add_routes(kind: type[Dialect]) -> None:
    async def post(project: Project, request: Request, query: object) -> Response:
        content_type = request.headers.get("content-type", "").partition(";")[0].strip().lower()
        ingest = project.ingest.limited_to(caller_of(request).sources)
        dialect = kind(ingest, query, content_type)
        if not kind.source_in_body:
            ingest.check_source(dialect.source)
        return await _serve_request(project, request, dialect)

    async def socket(project: Project, websocket: WebSocket, query: object) -> None:
        ingest = project.ingest.limited_to(caller_of(websocket).sources)
        await _serve_socket(project, ingest, websocket, kind(ingest, query))

    # The route table reads a handler's annotations, name and docstring.
    post.__annotations__["query"] = socket.__annotations__["query"] = kind.query_type
    post.__name__ = kind.operation_id or f"post_{kind.name.replace('-', '_')}"
    post.__doc__ = kind.__doc__
    if kind.path:
        details = {"takes": kind.takes, "gives": kind.gives}
        any_query = kind.path.startswith(_HOOKS_AND_OTLP)
        routes.add("POST", kind.path, "ingest", any_query=any_query, **details)(post)
    if kind.socket_path:
        routes.add("WS", kind.socket_path, "ingest")(socket)


for _kind in DIALECTS:
    _add_routes(_kind)


def _check_source(project: Project, dialect: Dialect) -> None:
    if dialect.source != dialect.name and len(dialect.source) > project.settings.max_id:
        # The refusal is listed under the default name.
        dialect.source = dialect.name
        raise InvalidInputError(f"source is over the limit of {project.settings.max_id} characters")


async def _serve_request(project: Project, request: Request, dialect: Dialect) -> Response:
    try:
        _check_source(project, dialect)
        limit = max(project.settings.max_frame, dialect.max_body_bytes)
        data = await read_bytes(request, limit, dialect.receive_early)
    except REFUSALS as error:
        return _refuse(dialect, error)
    if dialect.reply_within is None:
        return await _store(dialect, data)
    storing = asyncio.create_task(_store(dialect, data))
    await asyncio.wait([storing], timeout=dialect.reply_within)
    if storing.done():
        return storing.result()
    return Response(background=BackgroundTask(asyncio.wait_for, storing, None))


async def _store(dialect: Dialect, data: bytes) -> Response:
    try:
        await dialect.receive(data)
    except REFUSALS as error:
        return _refuse(dialect, error)
    return dialect.reply()


def _refuse(dialect: Dialect, error: Exception) -> Response:
    """Tells the operator as well, since a sender may never look at the answer."""
    status, message = status_and_message(error)
    if not isinstance(error, ForbiddenError):
        dialect.hub.note_refused(dialect.source, message)
    response = dialect.error_reply(status, message)
    if response.status_code == 503:
        response.headers["retry-after"] = "1"
    return response


async def _serve_socket(
    project: Project, ingest: Ingest, websocket: WebSocket, dialect: Dialect
) -> None:
    _check_source(project, dialect)
    source = dialect.socket_source()
    ingest.check_source(source)
    await websocket.accept()
    producer = ingest.connect(source)
    replying = asyncio.create_task(_send_to_producer(project, websocket, producer))
    code = None
    try:
        code = await _receive_all(websocket, producer, dialect, project.settings.max_frame)
    finally:
        replying.cancel()
        if code == _TOO_BIG:
            limit = project.settings.max_frame
            project.ingest.note_refused(source, f"a frame was over the limit of {limit} bytes")
        producer.close(clean=code in _GOODBYE_CODES)


async def _send_to_producer(project: Project, websocket: WebSocket, producer: Producer) -> None:
    """Send the hello, and then the answers to its frames, its commands and its blocks."""

    async def send(frame: object) -> None:
        await websocket.send({"type": "websocket.send", "text": encode(frame).decode()})

    async def send_commands() -> None:
        async with contextlib.aclosing(project.command_feed.follow(producer.source)) as batches:
            async for commands in batches:
                for command in commands:
                    await send(command)

    async def send_blocks(version: str | None) -> None:
        async with contextlib.aclosing(project.block_feed.follow(producer.source, version)) as sets:
            async for blocks in sets:
                await send(blocks)

    try:
        first, limits = await project.ingest.blocks(producer.source), project.settings.limits
        await send(Hello(PROTOCOL, producer.source, limits, merge_tokens=True, blocks=first))
        async with asyncio.TaskGroup() as group:
            group.create_task(send_blocks(None if first.behind else first.version))
            group.create_task(send_commands())
            while True:
                await send(await producer.next_reply())
    except* GONE:
        pass


async def _receive_all(
    websocket: WebSocket, producer: Producer, dialect: Dialect, limit: int
) -> int | None:
    """Take frames until the socket closes, and return its close code."""
    receive, read, turn_ends = websocket.receive, dialect.read, 0.0
    while True:
        try:
            message = await receive()
        except GONE:
            return None
        if message["type"] != "websocket.receive":
            # uvicorn says 1005 of a dropped connection too, but then gives no reason.
            return message.get("code") if "reason" in message else None
        data = message.get("text") or message.get("bytes") or b""
        # The server enforces the top level's limit, and a project's may be lower.
        if len(data) > limit:
            await websocket.close(_TOO_BIG)
            return _TOO_BIG
        try:
            frame = await read(data)
        except InvalidInputError as error:
            frame = unreadable_frame(error)
        await producer.submit(frame, len(data))
        # Without this, an idle socket would keep its last frame in memory, however large.
        del message, data, frame
        if time.monotonic() > turn_ends:
            await asyncio.sleep(0)
            turn_ends = time.monotonic() + _TURN_SECONDS
