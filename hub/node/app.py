"""Builds the ASGI application from the route table."""

import asyncio
import contextlib
import random
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection, Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import BaseRoute, Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocket

from hub import __version__
from hub.node.access.checks import OutsiderError
from hub.node.http.addresses import FORWARDED, prefix_of, project_name, take_off_prefix
from hub.node.http.refusals import REFUSALS, status_and_message
from hub.node.http.routing import Endpoint, json_response
from hub.node.http.sockets import GONE
from hub.node.node import Node
from hub.node.routes import (
    alerts,
    audit,
    backup,
    blocks,
    commands,
    content,
    decisions,
    incidents,
    ingest,
    live,
    pages,
    projects,
    rules,
    runs,
    schema,
    sign_in,
    sign_on,
    trajectory,
    usage,
)
from hub.node.supervisor import ClosingError
from hub.project import Project
from hub.wire.base import Problem, UnavailableError
from hub.wire.frames import HOLDERS_HEADER
from hub.wire.status import Health

_MODULES = (
    ingest,
    commands,
    live,
    projects,
    runs,
    content,
    usage,
    audit,
    backup,
    blocks,
    trajectory,
    decisions,
    alerts,
    incidents,
    rules,
    schema,
)
_PAGES = (pages, sign_in, sign_on)
API = tuple(endpoint for module in _MODULES for endpoint in module.routes)
ENDPOINTS = [*API, *(endpoint for module in _PAGES for endpoint in module.routes)]

_HEADERS = [
    (
        b"content-security-policy",
        b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; "
        b"connect-src 'self'; base-uri 'self'; form-action 'self'; frame-ancestors 'none'",
    ),
    (b"x-content-type-options", b"nosniff"),
    # Or a browser looks up the host of a link that an agent wrote, before anyone follows it.
    (b"x-dns-prefetch-control", b"off"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]
# Serves a connection on the node that holds its project.
Forward = Callable[[Receive, Send], Awaitable[None]]
_POLICY_VIOLATION = 1008
_RESTARTING = 1012
_TRY_AGAIN_LATER = 1013


def create_app(node: Node) -> ASGIApp:
    prefix = unquote(urlsplit(node.settings.public_url or "").path).rstrip("/")
    return _outermost(_once_open(node, routed_app(node)), prefix)


def routed_app(node: Node) -> Starlette:
    """The routes of any project. A handler is given the one that its caller was let into."""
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
    app.state.node, app.state.access = node, node.access
    app.state.api = API
    if node.cluster is not None:
        node.cluster.app = app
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
        endpoint = methods["GET" if request.method == "HEAD" else request.method]
        # The answer is sent from in there, so that a stream ends with its project or its access.
        return partial(_serve_request, request, endpoint)

    return handle


async def _serve_request(
    request: Request, endpoint: Endpoint, scope: Scope, receive: Receive, send: Send
) -> None:
    answered = False

    async def relay(message: Message) -> None:
        nonlocal answered
        answered = True
        await send(message)

    try:
        async with _admitted(request, endpoint) as project:
            if callable(project):
                await project(receive, relay)
                if not answered:
                    raise UnavailableError("the node that holds this project gave no answer")
                return
            if project is not None and endpoint.role in ("read", "operator", "admin"):
                await project.pipeline.topology.confirm_current()
            result = await endpoint.handler(**await endpoint.arguments(project, request))
            answered = True
            await endpoint.respond(result)(scope, receive, send)
    except ClientDisconnect:
        if not answered:
            await Response(status_code=400)(scope, receive, send)
    except REFUSALS as error:
        if not answered:
            page = await _refusal_page(request, error) if endpoint.path in pages.VIEWS else None
            await (page or _refuse(request, error))(scope, receive, send)
        elif endpoint.media == "text/event-stream":
            with contextlib.suppress(*GONE):
                await send({"type": "http.response.body", "body": b""})


async def _refusal_page(request: Request, error: Exception) -> Response | None:
    if isinstance(error, OutsiderError):
        return await pages.guide_outsider(request, error.status_code)
    if isinstance(error, HTTPException) and error.status_code == 401:
        return sign_in.ask_to_sign_in(request)
    return None


@contextlib.asynccontextmanager
async def _admitted(
    connection: HTTPConnection, endpoint: Endpoint
) -> AsyncIterator[Project | Forward | None]:
    """The one way from a request to a project: its address names it, and access comes first."""
    node: Node = connection.app.state.node
    name = project_name(connection)
    async with contextlib.AsyncExitStack() as stack:
        if FORWARDED not in connection.scope:
            await _check_access(node, connection, endpoint)
            # A request that changes something is soon over, and must not be cut off half-way.
            if endpoint.role != "none" and endpoint.method in ("GET", "WS"):
                await stack.enter_async_context(node.streams.while_allowed(connection, endpoint))
            if endpoint.needs_project and node.cluster is not None:
                channel = await stack.enter_async_context(node.cluster.way_to(name))
                if channel is not None:
                    yield partial(node.cluster.forward, channel, connection)
                    return
        project = None
        if endpoint.needs_project:
            using = node.use_project(name, socket=endpoint.method == "WS")
            project = await stack.enter_async_context(using)
        yield project


async def _check_access(node: Node, connection: HTTPConnection, endpoint: Endpoint) -> None:
    try:
        await node.access.check(connection, endpoint)
        endpoint.check_query(connection)
    except OutsiderError:
        raise
    except HTTPException as error:
        if endpoint.role == "ingest":
            # Its sender may never look at the answer, so the operator is told as well.
            source = connection.query_params.get("source") or endpoint.path
            await node.note_denied(project_name(connection), source, error.detail)
        raise


async def _pass_socket_on(websocket: WebSocket, forward: Forward) -> None:
    """A client that can try other addresses asks, with `_direct`, to be told rather than served."""
    if "_direct" not in websocket.query_params:
        await forward(websocket.receive, websocket.send)
        # The holder's handler may have ended without a word, as when its process stops.
        raise ClosingError("the hub is restarting")
    urls = websocket.app.state.node.cluster.holder_urls(project_name(websocket))
    random.shuffle(urls)
    holders = " ".join(url + prefix_of(websocket) for url in urls)
    raise HTTPException(421, "other nodes hold this project", {HOLDERS_HEADER: holders})


def _socket_handler(endpoint: Endpoint) -> Callable[[WebSocket], Awaitable[Any]]:
    async def handle(websocket: WebSocket) -> None:
        try:
            async with (
                _admitted(websocket, endpoint) as project,
                contextlib.AsyncExitStack() as stack,
            ):
                if callable(project):
                    await _pass_socket_on(websocket, project)
                    return
                # Viewers stay on a node that is out of step: their heartbeats say what is wrong.
                if project is not None and endpoint.handler is not live.live_socket:
                    await stack.enter_async_context(project.pipeline.topology.while_in_step())
                await endpoint.handler(**await endpoint.arguments(project, websocket))
        except REFUSALS as error:
            if websocket.application_state.name == "CONNECTING":
                await websocket.send_denial_response(_refuse(websocket, error))
            elif isinstance(error, ClosingError):
                await _close(websocket.send, _RESTARTING, str(error))
            elif isinstance(error, UnavailableError):
                await _close(websocket.send, _TRY_AGAIN_LATER, "the hub is unavailable")
            elif isinstance(error, HTTPException):
                await _close(websocket.send, _POLICY_VIOLATION, "access has ended")

    return handle


async def _close(send: Send, code: int, reason: str) -> None:
    with contextlib.suppress(*GONE):
        async with asyncio.timeout(1):
            await send({"type": "websocket.close", "code": code, "reason": reason})


def _once_open(node: Node, app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await node.wait_for_access()
        except UnavailableError as error:
            # No token has been checked, so this says nothing but why.
            response = json_response(Health("unavailable", __version__, str(error)), 503)
            response.headers["retry-after"] = "1"
            await response(scope, receive, send)
        else:
            await app(scope, receive, send)

    return serve


def _outermost(app: ASGIApp, prefix: str) -> ASGIApp:
    """Takes off a proxy's prefix and a project's, and adds the headers of every answer."""

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if prefix and scope["path"].startswith(prefix + "/"):
            scope["path"] = scope["path"][len(prefix) :]
        target = _to_folder(scope["path"], prefix) or app
        take_off_prefix(scope)
        if scope["type"] != "http":
            await app(scope, receive, send)
            return
        # Assets are checked for changes at each use; nothing else may be kept at all.
        caching = b"no-cache" if scope["path"].startswith("/static/") else b"no-store"

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS, (b"cache-control", caching)]
            await send(message)

        await target(scope, receive, send_with_headers)

    return serve


def _to_folder(path: str, prefix: str) -> Response | None:
    """A first page's relative addresses need the slash at the end of its own."""
    if path == prefix:
        return RedirectResponse(quote(prefix) + "/")
    project = re.fullmatch("/p/([a-z0-9-]+)", path)
    return RedirectResponse(f"./{project[1]}/") if project else None
