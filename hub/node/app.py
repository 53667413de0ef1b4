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

from hub.log import UnavailableError
from hub.node.access.checks import Access
from hub.node.access.sign_out import BrowserStreams
from hub.node.http.routing import Endpoint, json_response
from hub.node.http.sockets import GONE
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
from hub.wire.base import ConflictError, ForbiddenError, InvalidInputError, Problem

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
_TRY_AGAIN_LATER = 1013
_POLICY_VIOLATION = 1008
_STATUSES = {ConflictError: 409, ForbiddenError: 403, InvalidInputError: 400, UnavailableError: 503}
_REFUSALS = (HTTPException, InvalidInputError, UnavailableError)


def create_app(project: Project, made_token: str | None) -> ASGIApp:
    prefix = unquote(urlsplit(project.settings.public_url or "").path).rstrip("/")
    return _outermost(routed_app(project, made_token), prefix)


def routed_app(project: Project, made_token: str | None = None) -> Starlette:
    access = Access(project.settings, project.id, made_token)
    routes: list[BaseRoute] = [
        WebSocketRoute(endpoint.path, _socket_handler(project, access, endpoint))
        for endpoint in ENDPOINTS
        if endpoint.method == "WS"
    ]
    by_path: dict[str, dict[str, Endpoint]] = {}
    for endpoint in ENDPOINTS:
        if endpoint.method == "WS":
            routes.append(Route(endpoint.path, _upgrade_required))
        else:
            by_path.setdefault(endpoint.path, {})[endpoint.method] = endpoint
    for path, methods in by_path.items():
        routes.append(Route(path, _http_handler(project, access, methods), methods=list(methods)))
    routes.append(Mount("/static", _StaticFiles(directory=pages.ASSETS / "static")))
    app = Starlette(routes=routes, exception_handlers={HTTPException: _refuse, 500: _refuse})
    # Its redirects are absolute, and would lose a proxy's prefix.
    app.router.redirect_slashes = False
    app.state.access = access
    app.state.streams = BrowserStreams(access.cookie)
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


class _StaticFiles(StaticFiles):
    def get_path(self, scope: Scope) -> str:
        # The Starlette that FastAPI 0.115 needs answers 500 to a path with a NUL.
        return super().get_path(scope).replace("\0", "\ufffd")


def _refuse(connection: HTTPConnection, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
        if message == "Not Found":
            if to_view := pages.without_last_slash(connection):
                return to_view
            message = "there is no such route; /openapi.json lists them"
        elif status == 405:
            message = f"this route takes {(error.headers or {}).get('Allow', 'GET')}"
    else:
        status = next((code for kind, code in _STATUSES.items() if isinstance(error, kind)), 500)
        message = "the hub failed; its log says how" if status == 500 else str(error)
    response = json_response(Problem(message), status)
    response.headers.update(getattr(error, "headers", None) or {})
    if status == 503:
        response.headers["retry-after"] = "1"
    return response


def _http_handler(
    project: Project, access: Access, methods: dict[str, Endpoint]
) -> Callable[[Request], Awaitable[ASGIApp]]:
    async def handle(request: Request) -> ASGIApp:
        endpoint = methods["GET" if request.method == "HEAD" else request.method]
        try:
            await _admit(project, access, request, endpoint)
            if endpoint.role in ("read", "operator", "admin"):
                await project.queries.sync()
            result = await endpoint.handler(**await endpoint.arguments(project, request))
        except ClientDisconnect:
            return Response(status_code=400)
        except _REFUSALS as error:
            unknown = isinstance(error, HTTPException) and error.status_code == 401
            if unknown and endpoint.path in pages.VIEWS:
                return pages.ask_for_token(request)
            return _refuse(request, error)
        if isinstance(result, StreamingResponse) and endpoint.media == "text/event-stream":
            return _until_signed_out(result, request, access, endpoint)
        return endpoint.respond(result)

    return handle


async def _admit(
    project: Project, access: Access, connection: HTTPConnection, endpoint: Endpoint
) -> None:
    try:
        await access.check(connection, endpoint.role)
        endpoint.check_query(connection)
    except HTTPException as error:
        if endpoint.role == "ingest":
            # Its sender may never look at the answer, so the operator is told as well.
            source = connection.query_params.get("source") or endpoint.path
            project.ingest.note_denied(source, error.detail)
        raise


def _signed_in(
    connection: HTTPConnection, access: Access, endpoint: Endpoint
) -> contextlib.AbstractAsyncContextManager[None]:
    streams: BrowserStreams = connection.app.state.streams
    return streams.while_signed_in(connection, lambda: access.check(connection, endpoint.role))


def _until_signed_out(
    response: StreamingResponse, request: Request, access: Access, endpoint: Endpoint
) -> ASGIApp:
    async def stream(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with _signed_in(request, access, endpoint):
                await response(scope, receive, send)
        except HTTPException:
            await send({"type": "http.response.body", "body": b""})

    return stream


def _socket_handler(
    project: Project, access: Access, endpoint: Endpoint
) -> Callable[[WebSocket], Awaitable[Any]]:
    async def handle(websocket: WebSocket) -> None:
        try:
            await _admit(project, access, websocket, endpoint)
            # Viewers stay, since their heartbeats say what is wrong.
            viewer = endpoint.handler is live.live_socket
            in_step = contextlib.nullcontext() if viewer else project.queries.while_in_step()
            async with _signed_in(websocket, access, endpoint), in_step:
                await endpoint.handler(**await endpoint.arguments(project, websocket))
        except _REFUSALS as error:
            if websocket.application_state.name == "CONNECTING":
                await websocket.send_denial_response(_refuse(websocket, error))
            elif isinstance(error, UnavailableError):
                await _close(websocket, _TRY_AGAIN_LATER, "the hub is unavailable")
            elif isinstance(error, HTTPException):
                await _close(websocket, _POLICY_VIOLATION, "access has ended")

    return handle


async def _close(websocket: WebSocket, code: int, reason: str) -> None:
    with contextlib.suppress(*GONE):
        async with asyncio.timeout(1):
            await websocket.close(code, reason)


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
