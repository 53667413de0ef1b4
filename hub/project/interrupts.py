"""Ends work that may last for ever, such as a socket's handler, from outside its task."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable


class Interrupts:
    def __init__(self, error: Callable[[], Exception]) -> None:
        self._error = error
        self._blocks: dict[asyncio.Timeout, object] = {}
        self._none_open = asyncio.Event()

    @contextlib.asynccontextmanager
    async def block(self, key: object = None) -> AsyncIterator[None]:
        """A call of `interrupt` with the same key ends this block with the error."""
        timeout = asyncio.timeout(None)
        self._blocks[timeout] = key
        try:
            async with timeout:
                yield
        except TimeoutError:
            if timeout.expired():
                raise self._error() from None
            raise
        finally:
            del self._blocks[timeout]
            if not self._blocks:
                self._none_open.set()

    def interrupt(self, key: object = None) -> None:
        for timeout, its_key in self._blocks.items():
            if its_key == key and not timeout.expired():
                timeout.reschedule(0)

    async def ended(self, seconds: float) -> None:
        """Wait for every block to end, but no longer than this."""
        if self._blocks:
            self._none_open.clear()
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._none_open.wait(), seconds)
