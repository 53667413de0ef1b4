"""A WebSocket that one thread drives, with a time limit on every step.

The library's threaded client does not fit: its `send` blocks for ever on a peer that has stopped
reading, and an exiting interpreter can neither start its threads nor wait for them.
"""

import encodings.idna  # noqa: F401 (else the sender's thread imports it, perhaps during a fork)
import logging
import socket
import ssl
import time
from contextlib import suppress

from websockets.client import ClientProtocol
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.frames import DATA_OPCODES, CloseCode, Frame
from websockets.protocol import State
from websockets.uri import parse_uri

from hub.client._transport.address import Address, Query, RefusedError
from hub.client._transport.http import HTTP_ERRORS, open_stream
from hub.wire.frames import HOLDERS_HEADER

PING_AFTER = 1.0
_CLOSE_WAIT = 0.25
CONNECTION_ERRORS = (*HTTP_ERRORS, EOFError, WebSocketException)

# At DEBUG, websockets would write the token and every frame into the agent's own log.
socket_log = logging.getLogger("hub.client.socket")
socket_log.setLevel(logging.CRITICAL)


class Socket:
    def __init__(self, address: Address, path: str, query: Query, timeout: float) -> None:
        self._address = address
        uri = parse_uri(address.socket_url(path, query))
        self.timeout = timeout
        self._protocol = ClientProtocol(uri, max_size=None, logger=socket_log)
        self._socket: socket.socket | None = None
        self._message = b""
        self._heard_at = time.monotonic()
        self._pinged_at: float | None = None

    def open(self) -> None:
        self._socket = open_stream(self._address, self.timeout)
        request = self._protocol.connect()
        request.headers.update(self._address.headers)
        self._protocol.send_request(request)
        self._write()

    def fileno(self) -> int:
        assert self._socket is not None
        return self._socket.fileno()

    def send(self, message: bytes) -> None:
        self._protocol.send_text(message)
        self._write()

    def receive(self, timeout: float) -> list[bytes]:
        """The messages that have come, waiting up to `timeout` for some data.

        Calling it often is also what finds a peer that has died without a word.
        """
        assert self._socket is not None
        protocol = self._protocol
        if protocol.close_expected() or protocol.state is State.CLOSED:
            raise ConnectionError(f"the connection closed ({protocol.close_rcvd or 'no reason'})")
        self._socket.settimeout(timeout)
        # Taken before reading: a pause of this process must not look like the peer's silence.
        now = time.monotonic()
        try:
            data = self._socket.recv(65536)
        except (TimeoutError, BlockingIOError, ssl.SSLWantReadError):
            self._check_silence(now)
            return []
        if data:
            self._heard_at, self._pinged_at = time.monotonic(), None
            protocol.receive_data(data)
        else:
            protocol.receive_eof()
        self._write()
        if protocol.handshake_exc is not None:
            raise protocol.handshake_exc
        messages = []
        for event in protocol.events_received():
            if isinstance(event, Frame) and event.opcode in DATA_OPCODES:
                self._message += event.data
                if event.fin:
                    messages.append(self._message)
                    self._message = b""
        return messages

    def close(self) -> None:
        """Tell the hub that this source has left for good, so that it need not wait for it."""
        self._protocol.send_close(CloseCode.NORMAL_CLOSURE)
        self._write()
        # Closing over unread data resets the connection, and the close frame could be lost with it.
        assert self._socket is not None
        self._socket.settimeout(_CLOSE_WAIT)
        with suppress(OSError):
            while self._socket.recv(65536):
                pass

    def release(self) -> None:
        """Close this process's descriptor. It writes nothing, so a forked child may call it."""
        if self._socket is not None:
            with suppress(OSError):
                self._socket.close()

    def _check_silence(self, now: float) -> None:
        if self._pinged_at is not None:
            if now - self._pinged_at > self.timeout:
                raise TimeoutError("it has stopped answering")
        elif now - self._heard_at > PING_AFTER:
            self._pinged_at = time.monotonic()
            if self._protocol.state is State.OPEN:
                self._protocol.send_ping(b"")
                self._write()

    def _write(self) -> None:
        assert self._socket is not None
        for data in self._protocol.data_to_send():
            self._socket.settimeout(self.timeout)
            # Unlike `sendall`, this gives a slow link all the time it needs while it moves.
            rest = memoryview(data)
            while rest:
                rest = rest[self._socket.send(rest) :]


def explain(error: Exception, address: Address) -> Exception:
    """A refused handshake with the hub's own reason, which the library leaves out."""
    if isinstance(error, InvalidStatus):
        return address.refusal(error.response.status_code, error.response.body or b"")
    return error


def holders_named(error: Exception) -> list[str] | None:
    """Where else to try, if a node has refused a handshake because others hold the project."""
    if isinstance(error, InvalidStatus) and error.response.status_code == 421:
        return error.response.headers.get(HOLDERS_HEADER, "").split()
    return None


def final_refusal(error: Exception, address: Address) -> RefusedError | None:
    """The refusal, if another attempt would only repeat it."""
    refusal = explain(error, address)
    return refusal if isinstance(refusal, RefusedError) and refusal.final else None
