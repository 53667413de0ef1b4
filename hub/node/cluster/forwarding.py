"""Serves a request or a socket on another node, by carrying its ASGI messages over a channel.

The node that took the connection checks access, and goes on checking it. The holder is told who was
let in, and never sees the token or the cookie. Only a node on the cluster's NATS can tell it that.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Scope, Send

from hub.log.jetstream import Channel
from hub.node.access.callers import Caller
from hub.node.http.addresses import FORWARDED, NAMED
from hub.node.http.sockets import GONE
from hub.wire.base import UnavailableError

_CARRIED = ("type", "method", "scheme", "path", "query_string", "client", "server", NAMED)
_CREDENTIALS = (b"authorization", b"proxy-authorization", b"cookie")
_DISCONNECTS = ("http.disconnect", "websocket.disconnect")
# What a websocket's peer is taken to have done when it is not heard to close.
_ABNORMAL_CLOSURE = 1006
_encode, _decode = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder().decode


class Serve(msgspec.Struct, tag=True):
    """The first message of a channel that carries a connection."""

    scope: dict[str, Any]
    headers: list[tuple[bytes, bytes]]
    caller: Caller


async def forward(
    channel: Channel,
    connection: HTTPConnection,
    receive: Callable[[], Awaitable[Message]],
    send: Send,
) -> None:
    """Return when the holder's handler has. Raises `UnavailableError` if the holder is lost."""
    scope = connection.scope
    headers = [(name, value) for name, value in scope["headers"] if name not in _CREDENTIALS]
    carried = {key: scope[key] for key in _CARRIED if key in scope}

    async def pass_input_on() -> None:
        with contextlib.suppress(UnavailableError):
            while True:
                try:
                    message = await receive()
                except GONE:
                    message = _disconnect(scope)
                await channel.send(_encode(message))
                if message["type"] in _DISCONNECTS:
                    return

    await channel.send(_encode(Serve(carried, headers, connection.state.caller)))
    passing = asyncio.create_task(pass_input_on())
    try:
        while (data := await channel.receive()) is not None:
            # What a producer sent before it left must still reach the holder.
            with contextlib.suppress(*GONE):
                await send(_decode(data))
    finally:
        passing.cancel()


async def serve(channel: Channel, opening: Serve, app: ASGIApp) -> None:
    scope = opening.scope | {
        "headers": opening.headers,
        "state": {"caller": opening.caller},
        "extensions": {"websocket.http.response": {}},
        FORWARDED: True,
    }

    async def receive() -> Message:
        with contextlib.suppress(UnavailableError):
            data = await channel.receive()
            if data is not None:
                message: Message = _decode(data)
                return message
        return _disconnect(scope)

    async def send(message: Message) -> None:
        try:
            await channel.send(_encode(message))
        except UnavailableError as error:
            # As uvicorn does: a socket's sender is told, and an answer is dropped.
            if scope["type"] == "websocket":
                raise OSError(str(error)) from None

    await app(scope, receive, send)


def _disconnect(scope: Scope) -> Message:
    return {"type": f"{scope['type']}.disconnect", "code": _ABNORMAL_CLOSURE}
