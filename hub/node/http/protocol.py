"""Two things that ASGI cannot ask of a websocket.

A frame for many viewers is encoded once and written straight to each socket. And a peer whose
frame is too large is sure to get close code 1009, rather than a reset connection.

Both need uvicorn's internals, so `hub.versions` bounds its version.
"""

import struct
from typing import Any, cast

from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol
from websockets.frames import CloseCode
from websockets.protocol import State

# The key, in a socket's scope, of its `send_now`.
SEND_NOW = "livehub.send_now"
_QUIET_SECONDS = 1
# The first byte of a frame that holds a whole text message.
_WHOLE_TEXT = 0x81


def _text_header(size: int) -> bytes:
    """A text frame's header alone. The library would also copy the text, for each viewer."""
    if size < 126:
        return struct.pack("!BB", _WHOLE_TEXT, size)
    if size < 2**16:
        return struct.pack("!BBH", _WHOLE_TEXT, 126, size)
    return struct.pack("!BBQ", _WHOLE_TEXT, 127, size)


class HubSocketProtocol(WebSocketsSansIOProtocol):
    _discard_until: float | None = None

    async def run_asgi(self) -> None:
        cast(dict[str, Any], self.scope)[SEND_NOW] = self.send_now
        await super().run_asgi()

    def send_now(self, text: bytes) -> bool:
        """Send UTF-8 as a text frame, unless the peer is behind or leaving."""
        ready = self.writable.is_set() and self.conn.state is State.OPEN
        if not ready or self.transport.is_closing():
            return False
        self.transport.writelines((_text_header(len(text)), text))
        return True

    def data_received(self, data: bytes) -> None:
        if self._discard_until is None:
            super().data_received(data)
        elif self.loop.time() < self._discard_until:
            self._close_when_quiet()

    def handle_parser_exception(self) -> None:
        """To close with input unread is to reset the connection, and that loses the close code."""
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
