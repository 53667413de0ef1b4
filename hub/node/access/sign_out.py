"""Ends what a browser holds open, once it signs out or its cookie expires."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from hub.node.access.checks import Access
from hub.node.http.routing import Role
from hub.project.interrupts import Interrupts

# How long a stream may outlive its cookie.
_CHECK_SECONDS = 1.0


class BrowserStreams:
    """The sockets and event streams on this node that a cookie let in."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._streams = Interrupts(lambda: HTTPException(401, "this browser has signed out"))

    @contextlib.asynccontextmanager
    async def while_signed_in(self, connection: HTTPConnection, role: Role) -> AsyncIterator[None]:
        """Interrupts its body with a 401."""
        cookie = connection.cookies.get(self._access.cookie)
        if cookie is None:
            yield
            return
        checking = asyncio.create_task(self._end_when_refused(connection, role))
        try:
            async with self._streams.block(cookie):
                yield
        finally:
            checking.cancel()

    def end(self, connection: HTTPConnection) -> None:
        """End every stream that holds the same cookie."""
        self._streams.interrupt(connection.cookies.get(self._access.cookie))

    async def _end_when_refused(self, connection: HTTPConnection, role: Role) -> None:
        with contextlib.suppress(HTTPException):
            while True:
                await asyncio.sleep(_CHECK_SECONDS)
                await self._access.check(connection, role)
        self.end(connection)
