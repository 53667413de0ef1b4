"""Recent activity, for sparklines."""

from collections import deque
from itertools import pairwise

from hub.engine.state import Counters
from hub.wire.status import Pulse

STEP_MS = 2000
_STEPS = 60


class PulseMeter:
    def __init__(self) -> None:
        self._samples: deque[tuple[float, ...]] = deque(maxlen=_STEPS + 1)
        self._at = 0

    def sample(self, counters: Counters, now: int) -> None:
        sample = (counters.tokens, counters.tool_calls, counters.errors, counters.cost)
        self._samples += [sample] * (1 if self._samples else _STEPS + 1)
        self._at = now

    def read(self) -> Pulse:
        def steps(column: int) -> list[float]:
            return [max(0, b[column] - a[column]) for a, b in pairwise(self._samples)]

        tokens, calls, errors = ([int(step) for step in steps(column)] for column in range(3))
        return Pulse(self._at, STEP_MS, tokens, calls, errors, [round(s, 9) for s in steps(3)])
