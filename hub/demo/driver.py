"""Plays the fleet into a hub, through the same sockets and routes as real agents use."""

import asyncio
import random
import time
from collections import defaultdict
from contextlib import suppress
from itertools import chain, islice

import httpx2
import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed

from hub.demo.fleet import Fleet
from hub.demo.past import past_runs
from hub.demo.script import DISCONNECT, Cue
from hub.parsing.decode import Json
from hub.wire.alerts import Matchers, NewSilence

_TICK_S = 0.04
_RUNS_PER_POST = 30
_SILENCE = NewSilence(
    Matchers(agent="price-watcher"), 8 * 3_600_000, "Its suppliers are down for maintenance"
)


async def prepare(url: str, rng: random.Random) -> None:
    """Give the hub a past and a silence."""
    async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=None) as client:

        async def post(path: str, body: object) -> None:
            (await client.post(path, content=msgspec.json.encode(body))).raise_for_status()

        runs = past_runs(round(time.time() * 1000), rng)
        while events := list(chain.from_iterable(islice(runs, _RUNS_PER_POST))):
            await post("/api/events?source=yesterday", events)
        await post("/api/silences", _SILENCE)


async def drive(url: str, agents: int, rng: random.Random) -> None:
    """Run the fleet until cancelled, or until the hub stops.

    It does not use the client, whose threads would compete with the hub's loop in this process.
    """
    fleet = Fleet(agents, rng)
    sockets: dict[str, ClientConnection] = {}
    commands: list[Json] = []
    listeners: dict[str, asyncio.Task[None]] = {}
    now_ms, last = 0.0, time.monotonic()
    try:
        with suppress(ConnectionClosed, ConnectionError):
            while True:
                await asyncio.sleep(_TICK_S)
                # After a suspend or a stall the fleet goes on from where it was, without a flood.
                elapsed, last = time.monotonic() - last, time.monotonic()
                now_ms += min(elapsed, 0.5) * 1000
                due: defaultdict[str, list[Cue]] = defaultdict(list)
                replies = [cue for command in commands for cue in fleet.obey(command, now_ms)]
                commands.clear()
                for source, cue in chain(replies, fleet.due(now_ms)):
                    due[source].append(cue)
                for source, cues in due.items():
                    if source not in sockets:
                        sockets[source] = await _connect(url, source)
                        listeners[source] = asyncio.create_task(_listen(sockets[source], commands))
                    if events := [cue.event() for cue in cues if cue.type != DISCONNECT]:
                        await sockets[source].send(msgspec.json.encode(events))
                    if len(events) < len(cues):
                        await sockets.pop(source).close()
    finally:
        for listener in listeners.values():
            listener.cancel()
        for socket in sockets.values():
            socket.transport.abort()


async def _listen(socket: ClientConnection, commands: list[Json]) -> None:
    with suppress(ConnectionClosed):
        async for message in socket:
            frame = msgspec.json.decode(message)
            if frame["type"] == "command":
                commands.append(frame)


def _connect(url: str, source: str) -> connect:
    url = f"ws{url.removeprefix('http')}/ws/ingest?source={source}"
    return connect(url, proxy=None, compression=None, ping_interval=None, open_timeout=None)
