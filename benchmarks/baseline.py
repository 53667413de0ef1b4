"""The least that a durable server on this stack can do for tokens.

It decodes each frame, appends to lists, commits the raw frames to SQLite in groups, and
acknowledges. Run as `python -m benchmarks.baseline LISTENING_FD FOLDER`.
"""

import asyncio
import socket
import sqlite3
import sys
from collections import defaultdict
from pathlib import Path

import msgspec
import uvicorn
from starlette.applications import Starlette
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket


class Payload(msgspec.Struct):
    content: str = ""


class Meta(msgspec.Struct, rename="camel"):
    run_id: str
    wall_clock_ms: int = 0


class Event(msgspec.Struct):
    type: str
    payload: Payload
    meta: Meta


class Batch(msgspec.Struct):
    seq: int
    events: list[Event]


async def ingest(websocket: WebSocket) -> None:
    db = sqlite3.connect(Path(sys.argv[2], "frames.db"), check_same_thread=False)
    db.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; CREATE TABLE frames (data)")
    decode = msgspec.json.Decoder(Batch).decode
    texts: dict[str, list[str]] = defaultdict(list)
    pending: list[str] = []
    arrived, seq = asyncio.Event(), 0

    def commit(frames: list[str]) -> None:
        with db:
            db.execute("INSERT INTO frames VALUES (?)", ("\n".join(frames),))

    async def commit_in_groups() -> None:
        while await arrived.wait():
            arrived.clear()
            frames, last = pending[:], seq
            pending.clear()
            await asyncio.to_thread(commit, frames)
            await websocket.send_text(f'{{"type":"ack","seq":{last}}}')

    await websocket.accept()
    committing = asyncio.create_task(commit_in_groups())
    async for text in websocket.iter_text():
        batch = decode(text)
        for event in batch.events:
            texts[event.meta.run_id].append(event.payload.content)
        pending.append(text)
        seq = batch.seq
        arrived.set()
    committing.cancel()


if __name__ == "__main__":
    import uvloop

    app = Starlette(routes=[WebSocketRoute("/ws/ingest", ingest)])
    config = uvicorn.Config(
        app, ws="websockets-sansio", ws_per_message_deflate=False, log_level="warning"
    )
    uvloop.run(uvicorn.Server(config).serve([socket.socket(fileno=int(sys.argv[1]))]))
