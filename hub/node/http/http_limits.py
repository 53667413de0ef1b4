"""Limits that uvicorn does not have: on connections, and on a request's line and headers.

It needs uvicorn's internals, so `hub.versions` bounds its version.
"""

import asyncio
import logging

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

logger = logging.getLogger(__name__)

MAX_HEAD_BYTES = 64 * 1024
# A connection that has sent no whole request by then gives its place to another.
_FIRST_REQUEST_SECONDS = 30
_WARN_EVERY_SECONDS = 60
_TOO_MANY = b'{"error":"the hub has too many connections; try again, or raise its ulimit -n"}'
_REFUSAL = (
    b"HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nretry-after: 1\r\n"
    b"connection: close\r\ncontent-length: %d\r\n\r\n%b" % (len(_TOO_MANY), _TOO_MANY)
)


class CappedProtocol(HttpToolsProtocol):
    # Bytes received since the parser last handed anything over.
    _gathered = 0
    _first_request: asyncio.TimerHandle | None = None
    _warn_at = 0.0
    # The server sets this below the limit on file descriptors, so the hub can still open files.
    max_connections = 2**31

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self.connections) <= self.max_connections:
            self._first_request = self.loop.call_later(_FIRST_REQUEST_SECONDS, transport.close)
            return
        transport.write(_REFUSAL)
        transport.close()
        if self.loop.time() > CappedProtocol._warn_at:
            CappedProtocol._warn_at = self.loop.time() + _WARN_EVERY_SECONDS
            logger.warning("Turning connections away: %d are open.", self.max_connections)

    def data_received(self, data: bytes) -> None:
        self._gathered += len(data)
        super().data_received(data)
        if self._gathered > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"the headers are over the limit of {MAX_HEAD_BYTES} bytes")

    def on_headers_complete(self) -> None:
        if self._first_request is not None:
            self._first_request.cancel()
        self._gathered = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._gathered = 0
        super().on_body(body)
