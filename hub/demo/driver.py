"""Plays the fleet into a hub, through the same sockets and routes as real agents use."""

import asyncio
import random
import time
from itertools import chain, islice

import httpx2
import msgspec

from hub.client._address import Failover
from hub.client._sender import EventSender
from hub.demo.fleet import Fleet
from hub.demo.past import past_runs
from hub.demo.script import DISCONNECT
from hub.wire.alerts import Matchers, NewSilence

_TICK_S = 0.04
_BUFFER_BYTES = 8 * 1024 * 1024
_CLOSE_S = 1
_RUNS_PER_POST = 30
_SILENCE = NewSilence(
    Matchers(agent="price-watcher"), 8 * 3_600_000, "Its suppliers are down for maintenance"
)


async def prepare(url: str, dice: random.Random) -> None:
    """Give the hub a past and a silence."""
    async with httpx2.AsyncClient(base_url=url, trust_env=False, timeout=None) as client:

        async def post(path: str, body: object) -> None:
            (await client.post(path, content=msgspec.json.encode(body))).raise_for_status()

        runs = past_runs(round(time.time() * 1000), dice)
        while events := list(chain.from_iterable(islice(runs, _RUNS_PER_POST))):
            await post("/api/events?source=yesterday", events)
        await post("/api/silences", _SILENCE)


async def drive(url: str, agents: int, dice: random.Random) -> None:
    """Run the fleet until cancelled. Each source has a sender, as a real agent's process has."""
    fleet = Fleet(agents, dice)
    senders: dict[str, EventSender] = {}
    now_ms, last = 0.0, time.monotonic()
    try:
        while True:
            await asyncio.sleep(_TICK_S)
            # After a suspend or a stall the fleet goes on from where it was, without a flood.
            elapsed, last = time.monotonic() - last, time.monotonic()
            now_ms += min(elapsed, 0.5) * 1000
            for source, cue in fleet.due(now_ms):
                if source not in senders:
                    senders[source] = EventSender(
                        source, Failover(url, ""), _BUFFER_BYTES, _CLOSE_S
                    )
                if cue.type == DISCONNECT:
                    senders.pop(source).stop()
                else:
                    senders[source].put(msgspec.json.encode(cue.event()), cue.type == "token")
    finally:
        for sender in senders.values():
            sender.stop()
