"""Ends what a browser holds open, once it signs out or its cookie expires."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

# How long a stream may outlive its cookie.
_CHECK_SECONDS = 1.0


class BrowserStreams:
    """The sockets and event streams on this node that a cookie let in."""

    def __init__(self, cookie_name: str) -> None:
        self._cookie_name = cookie_name
        self._cookies: dict[asyncio.Timeout, str] = {}

    @contextlib.asynccontextmanager
    async def while_signed_in(
        self, connection: HTTPConnection, check: Callable[[], Awaitable[object]]
    ) -> AsyncIterator[None]:
        """Interrupts its body with a 401. `check` raises `HTTPException` once access has ended."""
        cookie = connection.cookies.get(self._cookie_name)
        if cookie is None:
            yield
            return
        try:
            async with asyncio.timeout(None) as stream:
                self._cookies[stream] = cookie
                checking = asyncio.create_task(_end_when_refused(stream, check))
                try:
                    yield
                finally:
                    checking.cancel()
                    del self._cookies[stream]
        except TimeoutError:
            if stream.expired():
                raise HTTPException(401, "this browser has signed out") from None
            raise

    def end(self, connection: HTTPConnection) -> None:
        """End every stream that holds the same cookie."""
        for stream, cookie in self._cookies.items():
            if cookie == connection.cookies.get(self._cookie_name):
                _interrupt(stream)


async def _end_when_refused(
    stream: asyncio.Timeout, check: Callable[[], Awaitable[object]]
) -> None:
    with contextlib.suppress(HTTPException):
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            await check()
    _interrupt(stream)


def _interrupt(stream: asyncio.Timeout) -> None:
    if not stream.expired():
        stream.reschedule(0)
