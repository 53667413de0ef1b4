"""A lock and a condition that both threads and tasks can wait on."""

import threading
from collections.abc import Callable
from contextlib import suppress

# Time-outs and an absent hub notify nobody, so a waiter also looks this often.
POLL_SECONDS = 0.1


class Monitor:
    def __init__(self) -> None:
        # Re-entrant, because a finalizer may end a call at any moment.
        self.lock = threading.RLock()
        self._waiters: set[Callable[[], object]] = set()

    def notify(self) -> None:
        for wake in self._waiters.copy():
            with suppress(RuntimeError):  # Its loop has closed.
                wake()

    def wait(self, done: Callable[[], bool]) -> None:
        changed = threading.Event()
        self._waiters.add(changed.set)
        try:
            while not done():
                changed.wait(POLL_SECONDS)
                changed.clear()
        finally:
            self._waiters.discard(changed.set)

    async def wait_async(self, done: Callable[[], bool]) -> None:
        import asyncio

        loop, changed = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            loop.call_soon_threadsafe(changed.set)

        self._waiters.add(wake)
        try:
            while not done():
                timer = loop.call_later(POLL_SECONDS, changed.set)
                await changed.wait()
                timer.cancel()
                changed.clear()
        finally:
            self._waiters.discard(wake)
