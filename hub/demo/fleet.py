"""Decides what the whole fleet sends next. The caller supplies the time."""

import heapq
import random
from collections.abc import Iterator

from hub.demo.jobs import write_job
from hub.demo.roles import ROLES
from hub.demo.script import Cue

_RAMP_UP_MS = 6_000


class Fleet:
    """The first agent in each role meets its twist at once, so the first seconds show them all."""

    def __init__(self, agents: int, rng: random.Random) -> None:
        self._agents = [_endless_cues(number, rng) for number in range(agents)]
        # Each agent's next cue, soonest first. None starts an agent, so that start-up is spread.
        self._queue: list[tuple[int, int, Cue | None]] = sorted(
            (_start_ms(number, agents), number, None) for number in range(agents)
        )

    def due(self, now_ms: float) -> Iterator[tuple[str, Cue]]:
        """The cues up to this time since the start, each with its source."""
        while self._queue and self._queue[0][0] <= now_ms:
            at_ms, number, cue = self._queue[0]
            if cue:
                yield _source(number), cue
            delay_ms, cue = next(self._agents[number])
            heapq.heapreplace(self._queue, (at_ms + delay_ms, number, cue))


def _start_ms(number: int, agents: int) -> int:
    return number * 120 if number < len(ROLES) else _RAMP_UP_MS * number // agents


def _source(number: int) -> str:
    # Only the first of each role shares the fate of that role's source.
    return ROLES[number].source if number < len(ROLES) else f"pool-{number % 8 + 1}"


def _endless_cues(number: int, rng: random.Random) -> Iterator[tuple[int, Cue]]:
    """One agent's cues for ever, each with the time since the one before."""
    role, is_first = ROLES[number % len(ROLES)], number < len(ROLES)
    twist, rest_ms = is_first, 0
    while True:
        session = f"{role.agent}-{rng.getrandbits(24):06x}"
        for _ in range(rng.randint(2, 6)):
            last_ms = -rest_ms
            for cue in write_job(role, session, rng, twist=twist):
                yield cue.offset_ms - last_ms, cue
                last_ms = cue.offset_ms
            twist = is_first and not twist and rng.random() < 0.3
            rest_ms = rng.randint(1_500, 6_000) if is_first else rng.randint(100, 600)
