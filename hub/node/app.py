"""Builds the ASGI application from the route table."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import RedirectResponse, Response, StreamingResponse
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from hub import __version__
from hub.node.access.checks import Access
from hub.node.access.sign_out import BrowserStreams
from hub.node.http.refusals import REFUSALS, status_and_message
from hub.node.http.routing import Endpoint, json_response
from hub.node.http.sockets import GONE
from hub.node.node import Node
from hub.node.routes import (
    alerts,
    backup,
    commands,
    decisions,
    ingest,
    live,
    pages,
    runs,
    schema,
    trajectory,
    usage,
)
from hub.project import Project
from hub.wire.base import Problem, UnavailableError
from hub.wire.status import Health

_MODULES = (
    ingest,
    commands,
    live,
    runs,
    usage,
    backup,
    trajectory,
    decisions,
    alerts,
    schema,
    pages,
)
ENDPOINTS: list[Endpoint] = [endpoint for module in _MODULES for endpoint in module.routes]

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        b"connect-src 'self'; base-uri 'self'; form-action 'self'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
_POLICY_VIOLATION = 1008
_RESTARTING = 1012
_TRY_AGAIN_LATER = 1013


def create_app(node: Node) -> ASGIApp:
    prefix = unquote(urlsplit(node.settings.public_url or "").path).rstrip("/")
    return _outermost(_in_project(node, routed_app(node.access)), prefix)


def routed_app(access: Access) -> Starlette:
    """The routes of any project. Each request brings its own, as `scope["project"]`."""
    routes: list[BaseRoute] = []
    by_path: dict[str, dict[str, Endpoint]] = {}
    for endpoint in ENDPOINTS:
        if endpoint.method == "WS":
            routes.append(WebSocketRoute(endpoint.path, _socket_handler(endpoint)))
            routes.append(Route(endpoint.path, _upgrade_required))
        else:
            by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
    for path, methods in by_path.items():
        routes.append(Route(path, _http_handler(methods), methods=list(methods)))
    routes.append(Mount("/static", StaticFiles(directory=pages.ASSETS / "static")))
    app = Starlette(routes=routes, exception_handlers={HTTPException: _refuse, 500: _refuse})
    # Its redirects are absolute, and would lose a proxy's prefix.
    app.router.redirect_slashes = False
    app.state.access = access
    app.state.streams = BrowserStreams(access)
    app.state.api = tuple(endpoint for endpoint in ENDPOINTS if endpoint not in pages.routes)
    return app


async def _upgrade_required(request: Request) -> Response:
    """A socket's handshake arrives as a plain request when a proxy has dropped its headers."""
    message = (
        "this route takes a WebSocket, but the request has no Upgrade header. A proxy in front of "
        "the hub must pass it on; in nginx, add: proxy_http_version 1.1; "
        "proxy_set_header Upgrade $http_upgrade; proxy_set_header Connection $http_connection;"
    )
    raise HTTPException(426, message, {"upgrade": "websocket"})


def _refuse(connection: HTTPConnection, error: Exception) -> Response:
    status, message = status_and_message(error)
    headers = getattr(error, "headers", None) or {}
    if message == "Not Found":
        to_view = pages.without_last_slash(connection)
        if to_view is not None:
            return to_view
        message = "there is no such route; /openapi.json lists them"
    elif status == 405:
        message = f"this route takes {headers.get('Allow', 'GET')}"
    response = json_response(Problem(message), status)
    response.headers.update(headers)
    if status == 503:
        response.headers["retry-after"] = "1"
    return response


def _http_handler(methods: dict[str, Endpoint]) -> Callable[[Request], Awaitable[ASGIApp]]:
    async def handle(request: Request) -> ASGIApp:
        project: Project = request.scope["project"]
        endpoint = methods["GET" if request.method == "HEAD" else request.method]
        try:
            await _admit(project, request, endpoint)
            if endpoint.role in ("read", "operator", "admin"):
                await project.pipeline.sync()
            result = await endpoint.handler(**await endpoint.arguments(project, request))
        except ClientDisconnect:
            return Response(status_code=400)
        except REFUSALS as error:
            unknown = isinstance(error, HTTPException) and error.status_code == 401
            if unknown and endpoint.path in pages.VIEWS:
                return pages.ask_for_token(request)
            return _refuse(request, error)
        if isinstance(result, StreamingResponse) and endpoint.media == "text/event-stream":
            return _until_signed_out(result, request, endpoint)
        return endpoint.respond(result)

    return handle


async def _admit(project: Project, connection: HTTPConnection, endpoint: Endpoint) -> None:
    try:
        await connection.app.state.access.check(connection, endpoint.role)
        endpoint.check_query(connection)
    except HTTPException as error:
        if endpoint.role == "ingest":
            # Its sender may never look at the answer, so the operator is told as well.
            source = connection.query_params.get("source") or endpoint.path
            project.ingest.note_denied(source, error.detail)
        raise


def _until_signed_out(response: StreamingResponse, request: Request, endpoint: Endpoint) -> ASGIApp:
    async def stream(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with request.app.state.streams.while_signed_in(request, endpoint.role):
                await response(scope, receive, send)
        except HTTPException:
            await send({"type": "http.response.body", "body": b""})

    return stream


def _socket_handler(endpoint: Endpoint) -> Callable[[WebSocket], Awaitable[Any]]:
    async def handle(websocket: WebSocket) -> None:
        project: Project = websocket.scope["project"]
        try:
            await _admit(project, websocket, endpoint)
            async with contextlib.AsyncExitStack() as stack:
                streams: BrowserStreams = websocket.app.state.streams
                await stack.enter_async_context(streams.while_signed_in(websocket, endpoint.role))
                # Viewers stay on a node that is out of step: their heartbeats say what is wrong.
                if endpoint.handler is not live.live_socket:
                    await stack.enter_async_context(project.pipeline.topology.while_in_step())
                await endpoint.handler(**await endpoint.arguments(project, websocket))
        except REFUSALS as error:
            if websocket.application_state.name == "CONNECTING":
                await websocket.send_denial_response(_refuse(websocket, error))
            elif isinstance(error, UnavailableError):
                await _close(websocket.send, _TRY_AGAIN_LATER, "the hub is unavailable")
            elif isinstance(error, HTTPException):
                await _close(websocket.send, _POLICY_VIOLATION, "access has ended")

    return handle


async def _close(send: Send, code: int, reason: str) -> None:
    with contextlib.suppress(*GONE):
        async with asyncio.timeout(1):
            await send({"type": "websocket.close", "code": code, "reason": reason})


def _in_project(node: Node, app: ASGIApp) -> ASGIApp:
    """Finds each request's project, and answers for one that is not open or has just closed."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        is_socket = scope["type"] == "websocket"
        answered = False

        def send_answer(message: Message) -> Awaitable[None]:
            nonlocal answered
            answered = True
            return send(message)

        try:
            async with node.use_project(socket=is_socket) as project:
                await app({**scope, "project": project}, receive, send_answer)
        except UnavailableError as error:
            if not answered:
                # No token has been checked, so this says nothing but why.
                response = json_response(Health("unavailable", __version__, str(error)), 503)
                response.headers["retry-after"] = "1"
                await response(scope, receive, send)
            elif is_socket:
                await _close(send, _RESTARTING, str(error))

    return serve


def _outermost(app: ASGIApp, prefix: str) -> ASGIApp:
    """Takes off a proxy's prefix if the proxy has not, and adds the headers of every answer."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if prefix and scope["path"].startswith(prefix + "/"):
            scope["path"] = scope["path"][len(prefix) :]
        if scope["type"] != "http":
            await app(scope, receive, send)
            return
        # Assets are checked for changes at each use; nothing else may be kept at all.
        caching = b"no-cache" if scope["path"].startswith("/static/") else b"no-store"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS, (b"cache-control", caching)]
            await send(message)

        target = RedirectResponse(quote(prefix) + "/") if prefix == scope["path"] else app
        await target(scope, receive, send_with_headers)

    return serve
