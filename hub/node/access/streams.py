"""Ends what a caller holds open, once it signs out or may no longer have it."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from hub.node.access.checks import Access
from hub.node.http.routing import Endpoint
from hub.project.interrupts import Interrupts

# How long a stream may outlive its cookie.
_CHECK_SECONDS = 1.0


class OpenStreams:
    """The sockets, event streams, long polls and downloads on this node."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._open: dict[HTTPConnection, Endpoint] = {}
        self._interrupts = Interrupts(lambda: HTTPException(401, "access has ended"))

    @contextlib.asynccontextmanager
    async def while_allowed(
        self, connection: HTTPConnection, endpoint: Endpoint
    ) -> AsyncIterator[None]:
        """Interrupts its body with a 401."""
        checking = None
        if self._access.cookie in connection.cookies:
            checking = asyncio.create_task(self._keep_checking(connection))
        self._open[connection] = endpoint
        try:
            async with self._interrupts.block(connection):
                yield
        finally:
            del self._open[connection]
            if checking is not None:
                checking.cancel()

    def end(self, connection: HTTPConnection) -> None:
        """End every stream that holds the same cookie."""
        name = self._access.cookie
        for other in self._open:
            if name in other.cookies and other.cookies[name] == connection.cookies.get(name):
                self._interrupts.interrupt(other)

    def end_refused(self) -> None:
        """End every stream that would not be let in now."""
        for connection in self._open:
            self._end_if_refused(connection)

    def _end_if_refused(self, connection: HTTPConnection) -> None:
        if not self._access.still_allows(connection, self._open[connection]):
            self._interrupts.interrupt(connection)

    async def _keep_checking(self, connection: HTTPConnection) -> None:
        while True:
            await asyncio.sleep(_CHECK_SECONDS)
            self._end_if_refused(connection)
