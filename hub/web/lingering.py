"""Closes a socket over a frame that is too large, so that its sender learns why."""

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode

_QUIET_SECONDS = 1


class LingeringProtocol(WebSocketsSansIOProtocol):
    """To close with input unread is to reset the connection, and that loses the close code."""

    _discard_until: float | None = None

    def data_received(self, data: bytes) -> None:
        if self._discard_until is None:
            super().data_received(data)
        elif self.loop.time() < self._discard_until:
            self._close_when_quiet()

    def handle_parser_exception(self) -> None:
        close = self.conn.close_sent
        if close is None or close.code != CloseCode.MESSAGE_TOO_BIG or self._discard_until:
            super().handle_parser_exception()
            return
        self._discard_until = self.loop.time() + self.close_timeout
        # Whole frames that came in the same read still count.
        self.handle_events()
        self.queue.put_nowait(
            {"type": "websocket.disconnect", "code": close.code, "reason": close.reason}
        )
        self.close_sent = True
        if not self.transport.is_closing():
            self.transport.write(b"".join(self.conn.data_to_send()))
            self.transport.resume_reading()
            self._close_when_quiet()

    def _close_when_quiet(self) -> None:
        if self.close_timer is not None:
            self.close_timer.cancel()
        self.close_timer = self.loop.call_later(_QUIET_SECONDS, self.transport.abort)
