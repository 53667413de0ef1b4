"""The hub's time."""

import time


class Clock:
    """Unix milliseconds that follow the system's clock forward, and never stall or go back."""

    def __init__(self, floor: int = 0) -> None:
        self._offset = floor - time.monotonic() * 1000

    def not_before(self, floor: int) -> None:
        self._offset = max(self._offset, floor - time.monotonic() * 1000)

    def __call__(self) -> int:
        ticks = time.monotonic() * 1000
        self._offset = max(self._offset, time.time() * 1000 - ticks)
        return int(ticks + self._offset)
