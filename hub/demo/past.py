"""A day of finished runs, so that history and statistics have something to show at once."""

import math
import random
from collections.abc import Iterator
from dataclasses import replace

from hub.demo import twists
from hub.demo.jobs import NEW_VERSION, OLD_VERSION, write_job
from hub.demo.roles import ROLES
from hub.parsing.decode import Json

_DAY_MS = 24 * 3_600_000
_MAX_RUN_MS = 120_000
_RUNS_PER_ROLE = 28
# These need the present: a recording cannot lose its connection, be refused, reset or stopped.
_LIVE_ONLY = (
    twists.lose_connection,
    twists.send_bad_events,
    twists.start_over,
    twists.loop,
    twists.refund_again_and_again,
)
# Delegating is no mishap, and history should have many sub-agents to add up.
_TWIST_RATES: dict[object, float] = {twists.delegate: 0.8}
# The new version brought a failure of its own, for Errors and Compare to find.
_RELEASE_AGE_MS = 11 * 3_600_000
_REGRESSION_RATE = 0.14


def past_runs(now_ms: int, rng: random.Random) -> Iterator[list[Json]]:
    """The events of each run, oldest run first, dated as an export dates them."""
    roles = [*ROLES] * _RUNS_PER_ROLE
    rng.shuffle(roles)
    ages_ms = sorted((_age_ms(rng) for _ in roles), reverse=True)
    for role, age_ms in zip(roles, ages_ms, strict=True):
        twist = role.twist not in _LIVE_ONLY and rng.random() < _TWIST_RATES.get(role.twist, 0.15)
        session = f"{role.agent}-{age_ms // 7_200_000 + 1:02}h"
        version = NEW_VERSION if age_ms < _RELEASE_AGE_MS else OLD_VERSION
        if version == NEW_VERSION and rng.random() < _REGRESSION_RATE:
            role, twist = replace(role, twist=twists.answer_in_prose), True
        events = []
        for cue in write_job(role, session, rng, twist=twist, version=version):
            at_ms = now_ms - age_ms + cue.offset_ms
            dates = {"recordedAtMs": at_ms, "wallClockMs": at_ms}
            events.append(cue.event(**dates, source=role.source, concurrent=True))
        yield events


def _age_ms(rng: random.Random) -> int:
    """Work comes in two waves a day."""
    while True:
        age_ms = rng.randint(_MAX_RUN_MS, _DAY_MS)
        if rng.random() < 0.6 + 0.4 * math.cos(4 * math.pi * age_ms / _DAY_MS):
            return age_ms
