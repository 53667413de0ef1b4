"""Plays the fleet into a hub, through the same sockets and routes as real agents use."""

import asyncio
import random
import time
from collections import defaultdict
from contextlib import suppress

import httpx2
import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from hub.demo.fleet import Fleet
from hub.demo.past import past_runs
from hub.demo.script import DISCONNECT, Json
from hub.wire.alerts import Matchers, NewSilence

_TICK_S = 0.04
_SILENCE = NewSilence(
    Matchers(agent="price-watcher"), 8 * 3_600_000, "Its suppliers are down for maintenance"
)


async def prepare(url: str, dice: random.Random) -> None:
    """Give the hub a past and a silence."""
    async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=None) as client:

        async def post(path: str, body: object) -> None:
            (await client.post(path, content=msgspec.json.encode(body))).raise_for_status()

        batch: list[Json] = []
        for events in past_runs(round(time.time() * 1000), dice):
            batch += events
            if len(batch) > 5_000:
                await post("/api/events?source=yesterday", batch)
                batch.clear()
        if batch:
            await post("/api/events?source=yesterday", batch)
        await post("/api/silences", _SILENCE)


async def drive(url: str, agents: int, dice: random.Random) -> None:
    """Run the fleet until cancelled, or until the hub stops."""
    fleet, sockets = Fleet(agents, dice), _Sockets(url)
    now_ms, last = 0.0, time.monotonic()
    try:
        with suppress(ConnectionClosed, ConnectionError):
            while True:
                await asyncio.sleep(_TICK_S)
                # After a suspend or a stall the fleet goes on from where it was, without a flood.
                elapsed, last = time.monotonic() - last, time.monotonic()
                now_ms += min(elapsed, 0.5) * 1000
                await _play(fleet, now_ms, sockets)
    finally:
        sockets.drop_all()


async def _play(fleet: Fleet, now_ms: float, sockets: "_Sockets") -> None:
    batches: defaultdict[str, list[Json]] = defaultdict(list)
    leaving = []
    for source, cue in fleet.due(now_ms):
        if cue.type == DISCONNECT:
            leaving.append(source)
        else:
            batches[source].append({"type": cue.type, "payload": cue.payload, "meta": cue.meta})
    for source, events in batches.items():
        await sockets.send(source, events)
    for source in leaving:
        await sockets.close(source)


class _Sockets:
    """One ingest socket for each source, opened when it has something to send."""

    def __init__(self, url: str) -> None:
        self._url = "ws" + url.removeprefix("http").rstrip("/") + "/ws/ingest?source="
        self._open: dict[str, ClientConnection] = {}
        self._readers: set[asyncio.Task[None]] = set()

    async def send(self, source: str, events: list[Json]) -> None:
        if source not in self._open:
            socket = self._open[source] = await connect(
                self._url + source,
                proxy=None,
                compression=None,
                ping_interval=None,
                open_timeout=None,
            )
            reader = asyncio.create_task(_discard_answers(socket))
            self._readers.add(reader)
            reader.add_done_callback(self._readers.discard)
        await self._open[source].send(msgspec.json.encode(events))

    async def close(self, source: str) -> None:
        await self._open.pop(source).close()

    def drop_all(self) -> None:
        for socket in self._open.values():
            socket.transport.abort()


async def _discard_answers(socket: ClientConnection) -> None:
    with suppress(ConnectionClosed):
        async for _ in socket:
            pass
