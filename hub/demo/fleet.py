"""Decides what the whole fleet sends next. The caller supplies the time."""

import heapq
import math
import random
from collections.abc import Iterator

from hub.demo.agent import Agent
from hub.demo.jobs import write_job
from hub.demo.roles import ROLES
from hub.demo.script import Cue
from hub.parsing.decode import Json
from hub.wire.block_index import BlockIndex
from hub.wire.blocks import HeldBlock

_RAMP_UP_MS = 6_000


class Fleet:
    """The first agent in each role meets its twist at once, so the first seconds show them all."""

    def __init__(self, agents: int, rng: random.Random) -> None:
        self._agents = [
            Agent(_source(number), _start_ms(number, agents), _endless_jobs(number, rng))
            for number in range(agents)
        ]
        # When each agent is next due, soonest first. A command leaves the old entry behind.
        self._queue = sorted((agent.next_ms, number) for number, agent in enumerate(self._agents))
        self._obeyed: set[str] = set()
        self.sources = sorted({agent.source for agent in self._agents})

    def hold(self, source: str, blocks: list[HeldBlock], now_ms: float) -> None:
        """From now on, this source's agents obey these blocks and no others."""
        index = BlockIndex(blocks, source, now_ms / 1000)
        for agent in self._agents:
            if agent.source == source:
                agent.blocks = index

    def due(self, now_ms: float) -> Iterator[tuple[str, Cue]]:
        """The cues up to this time since the start, each with its source."""
        while self._queue and self._queue[0][0] <= now_ms:
            at_ms, number = heapq.heappop(self._queue)
            agent = self._agents[number]
            if agent.next_ms == at_ms:
                cues = agent.take()
                self._schedule(number)
                yield from ((agent.source, cue) for cue in cues)

    def obey(self, command: Json, now_ms: float) -> list[tuple[str, Cue]]:
        """The cues that a command causes at once. One for a run that has ended gets none."""
        for number, agent in enumerate(self._agents):
            if command["id"] not in self._obeyed and agent.knows(command["runId"]):
                self._obeyed.add(command["id"])
                cues = agent.obey(command, now_ms)
                self._schedule(number)
                return [(agent.source, cue) for cue in cues]
        return []

    def _schedule(self, number: int) -> None:
        if (at_ms := self._agents[number].next_ms) < math.inf:
            heapq.heappush(self._queue, (at_ms, number))


def _start_ms(number: int, agents: int) -> int:
    return number * 120 if number < len(ROLES) else _RAMP_UP_MS * number // agents


def _source(number: int) -> str:
    # Only the first of each role shares the fate of that role's source.
    return ROLES[number].source if number < len(ROLES) else f"pool-{number % 8 + 1}"


def _endless_jobs(number: int, rng: random.Random) -> Iterator[tuple[int, list[Cue]]]:
    """One agent's jobs for ever, each with the time to rest before it."""
    role, is_first = ROLES[number % len(ROLES)], number < len(ROLES)
    twist, rest_ms = is_first, 0
    while True:
        session = f"{role.agent}-{rng.getrandbits(24):06x}"
        for _ in range(rng.randint(2, 6)):
            yield rest_ms, write_job(role, session, rng, twist=twist)
            twist = is_first and (role.twist_lasts or (not twist and rng.random() < 0.3))
            rest_ms = rng.randint(1_500, 6_000) if is_first else rng.randint(100, 600)
