"""Other runtimes' own formats come in here."""

import asyncio
from collections.abc import AsyncIterator
from typing import Any

from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.websockets import WebSocket

from hub.dialects import ag_ui, ag_ui_body, claude_code, otlp, otlp_body
from hub.log import UnavailableError
from hub.service import Hub
from hub.service.runtimes import AgUiStream, take_hook, take_traces
from hub.web.bodies import read_bytes
from hub.web.ingest import SourceQuery, ingest_response, read_events_body, serve_producer
from hub.web.routing import Routes
from hub.wire.base import InvalidInputError
from hub.wire.frames import IngestResult

routes = Routes()

# A hook blocks its agent, so a slow disk is not waited for.
_HOOK_SECONDS = 0.25


class AgUiQuery(SourceQuery):
    agent: str | None = None
    stream: str | None = None

    def open(self, hub: Hub) -> AgUiStream:
        return AgUiStream(hub, self.name(hub, ag_ui.SOURCE), self.agent, self.stream)


@routes.add("POST", "/hooks/claude-code", "ingest", takes=dict[str, Any])
async def post_hook(hub: Hub, request: Request) -> Response:
    """Take one Claude Code hook. The answer is always empty: a body would be read as a decision."""
    try:
        body = await read_bytes(request, hub.settings.max_frame)
    except (HTTPException, InvalidInputError) as error:
        hub.ingest.note_refused(claude_code.SOURCE, getattr(error, "detail", str(error)))
        return Response()
    taking = asyncio.create_task(take_hook(hub, body))
    await asyncio.wait([taking], timeout=_HOOK_SECONDS)
    return Response(background=BackgroundTask(asyncio.wait_for, taking, None))


@routes.add("POST", "/v1/traces", "ingest", takes=dict[str, Any], gives=dict[str, Any])
async def post_traces(hub: Hub, request: Request, query: SourceQuery) -> Response:
    """Take an OTLP/HTTP trace export, as protobuf or JSON."""
    form = otlp_body.form_of(request.headers.get("content-type", ""))
    source = otlp.SOURCE
    try:
        source = query.name(hub, source)
        body = await read_bytes(request, hub.settings.max_frame)
        refusals = await take_traces(hub, body, form, query.source)
    except HTTPException as error:
        status, message = error.status_code, error.detail
    except InvalidInputError as error:
        status, message = 415 if isinstance(error, otlp_body.UnsupportedError) else 400, str(error)
    except UnavailableError as error:
        status, message = 503, str(error)
    else:
        return Response(otlp_body.success_body(form, refusals), media_type=form)
    hub.ingest.note_refused(source, message)
    headers = {"retry-after": "1"} if status == 503 else None
    failure = otlp_body.failure_body(form, status, message)
    return Response(failure, status, headers, form or otlp_body.JSON)


@routes.add("POST", "/api/ag-ui", "ingest", takes=list[dict[str, Any]], gives=IngestResult)
async def post_ag_ui(hub: Hub, request: Request, query: AgUiQuery) -> Response:
    """Take AG-UI events, as JSON, JSON Lines or server-sent events."""
    stream = query.open(hub)
    if "content-length" in request.headers or "content-encoding" in request.headers:
        await stream.ingest(await read_events_body(hub, request, query.name(hub, ag_ui.SOURCE)))
    else:
        async for part in _as_it_comes(request, hub.settings.max_frame):
            await stream.ingest(part)
    return ingest_response(stream.result)


async def _as_it_comes(request: Request, limit: int) -> AsyncIterator[bytes]:
    """A chunked body in whole server-sent events. In any other form it comes in one piece."""
    pending = bytearray()
    async for chunk in request.stream():
        pending += chunk
        if len(pending) > limit:
            raise HTTPException(413, f"over the limit of {limit} bytes came in one piece")
        if end := ag_ui_body.whole_messages(pending, len(chunk)):
            yield bytes(pending[:end])
            del pending[:end]
    yield bytes(pending)


@routes.add("WS", "/ws/ag-ui", "ingest")
async def ag_ui_socket(hub: Hub, websocket: WebSocket, query: AgUiQuery) -> None:
    named = SourceQuery(query.name(hub, ag_ui.SOURCE))
    await serve_producer(hub, websocket, named, query.open(hub).frame)
