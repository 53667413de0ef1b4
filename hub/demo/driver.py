"""Plays the fleet into a hub, through the same sockets and routes as real agents use."""

import asyncio
import random
import time
from collections import defaultdict, deque
from collections.abc import Iterator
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
from hub.wire.blocks import ABILITIES, BlockSet, Confirmation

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
    links = {source: _Link(url, source) for source in fleet.sources}
    now_ms, last = 0.0, time.monotonic()
    try:
        with suppress(ConnectionClosed, ConnectionError):
            for link in links.values():
                await link.open()
            while True:
                await asyncio.sleep(_TICK_S)
                # After a suspend or a stall the fleet goes on from where it was, without a flood.
                elapsed, last = time.monotonic() - last, time.monotonic()
                now_ms += min(elapsed, 0.5) * 1000
                due: defaultdict[str, list[Cue]] = defaultdict(list)
                replies = [reply for link in links.values() for reply in link.apply(fleet, now_ms)]
                for source, cue in chain(replies, fleet.due(now_ms)):
                    due[source].append(cue)
                for source, link in links.items():
                    await link.send(due[source])
    finally:
        for link in links.values():
            link.abort()


class _Link:
    """One source's socket. After a disconnection it opens again when there is something to send."""

    def __init__(self, url: str, source: str) -> None:
        self._url = f"ws{url.removeprefix('http')}/ws/ingest?source={source}"
        self._source, self._seq = source, 0
        self._socket: ClientConnection | None = None
        self._listener: asyncio.Task[None] | None = None
        self._heard: deque[Json] = deque()
        # For the set of blocks that the agents hold, until the hub has been told so.
        self._confirmation: Confirmation | None = None

    async def open(self) -> ClientConnection:
        socket = self._socket = await connect(
            self._url, proxy=None, compression=None, ping_interval=None, open_timeout=None
        )
        self._listener = asyncio.create_task(self._listen(socket))
        return socket

    async def _listen(self, socket: ClientConnection) -> None:
        with suppress(ConnectionClosed):
            async for message in socket:
                frame = msgspec.json.decode(message)
                self._heard.append(frame["blocks"] if frame["type"] == "hello" else frame)

    def apply(self, fleet: Fleet, now_ms: float) -> Iterator[tuple[str, Cue]]:
        """Give the fleet what the hub has sent, and return the cues that this causes."""
        while self._heard:
            frame = self._heard.popleft()
            if frame["type"] == "command":
                yield from fleet.obey(frame, now_ms)
            elif frame["type"] == "blocks":
                held = msgspec.convert(frame, BlockSet)
                fleet.hold(self._source, held.blocks, now_ms)
                self._confirmation = Confirmation(held.version, ABILITIES)

    async def send(self, cues: list[Cue]) -> None:
        if not cues and not (self._confirmation and self._socket):
            return
        socket = self._socket or await self.open()
        self._seq += 1
        events = [cue.event() for cue in cues if cue.type != DISCONNECT]
        batch: Json = {"epoch": "demo", "seq": self._seq, "events": events}
        if self._confirmation:
            batch["blocks"], self._confirmation = self._confirmation, None
        await socket.send(msgspec.json.encode(batch))
        if len(events) < len(cues):
            self._socket = None
            await socket.close()

    def abort(self) -> None:
        if self._listener:
            self._listener.cancel()
        if self._socket:
            self._socket.transport.abort()
