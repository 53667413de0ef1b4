"""What all websocket routes share."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

from starlette.websockets import WebSocket, WebSocketDisconnect

from hub.node.http.protocol import SEND_NOW

# Starlette and uvicorn say "the peer has gone" in all of these ways.
GONE = (WebSocketDisconnect, OSError, RuntimeError)


async def send_all(websocket: WebSocket, next_frame: Callable[[], Awaitable[bytes]]) -> None:
    """Send each frame as text. `send_now` is tried first, because sending through ASGI copies."""
    send_now = websocket.scope.get(SEND_NOW)
    while True:
        frame = await next_frame()
        try:
            if send_now is None or not send_now(frame):
                await websocket.send({"type": "websocket.send", "text": frame.decode()})
        except GONE:
            return
        # A snapshot is large, and the next frame may be long in coming.
        del frame


async def push(websocket: WebSocket, sending: Coroutine[Any, Any, None]) -> None:
    """Run `sending` until the peer leaves. A send to a stalled peer never returns by itself."""
    tasks = [asyncio.create_task(sending), asyncio.create_task(_discard_input(websocket))]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()


async def _discard_input(websocket: WebSocket) -> None:
    """A socket that nobody reads stops seeing pongs, and dies."""
    with contextlib.suppress(*GONE):
        while (await websocket.receive())["type"] != "websocket.disconnect":  # noqa: ASYNC110
            await asyncio.sleep(0)
