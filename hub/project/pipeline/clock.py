"""The hub's time."""

import time

# The event loop is never held for this long, unless the process or the machine was stopped.
_SUSPENDED_AFTER_MS = 1500


class Clock:
    """Unix milliseconds that follow the system's clock forward, and never stall or go back."""

    def __init__(self, floor: int = 0) -> None:
        self._offset = floor - time.monotonic() * 1000
        self._last_look: int | None = None
        self._suspended_ms = 0

    def not_before(self, floor: int) -> None:
        self._offset = max(self._offset, floor - time.monotonic() * 1000)

    def __call__(self) -> int:
        ticks = time.monotonic() * 1000
        self._offset = max(self._offset, time.time() * 1000 - ticks)
        return int(ticks + self._offset)

    def was_suspended(self) -> bool:
        """Call this several times a second, so that a long gap shows that the hub was suspended."""
        self._last_look = self._look()
        return self._suspended_ms > 0

    def stop_watching(self) -> None:
        self._last_look = None

    def stamp(self) -> tuple[int, int]:
        """The time for a log entry, and how long the hub was suspended since the last one."""
        now = self._look()
        suspended, self._suspended_ms = self._suspended_ms, 0
        return now, suspended

    def _look(self) -> int:
        now = self()
        if self._last_look is not None:
            gap, self._last_look = now - self._last_look, now
            self._suspended_ms += gap if gap > _SUSPENDED_AFTER_MS else 0
        return now
