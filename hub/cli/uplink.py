"""The ingest socket of `livehub send`. While it is open, the hub knows that the source is there."""

import secrets
import time
from contextlib import ExitStack
from typing import Self

import msgspec
from websockets.exceptions import InvalidStatus, WebSocketException
from websockets.sync.client import ClientConnection, connect

from hub.cli.remote import Remote
from hub.wire.frames import Ack, Hello, Notice, Rejected

_RETRY_FOR_S = 30
_ENVELOPE_BYTES = 100
_reply = msgspec.json.Decoder(Hello | Ack | Rejected | Notice).decode


class Uplink:
    """Sends numbered batches one at a time, so that one can be sent again and still count once."""

    def __init__(self, remote: Remote, source: str) -> None:
        self._remote, self._source = remote, source
        self._epoch = secrets.token_hex(8).encode()
        self._seq = 0
        self._closing = ExitStack()
        self._socket: ClientConnection | None = None
        self.room = 0

    def __enter__(self) -> Self:
        self._connect(give_up_at=0)
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.close()

    def send(self, events: bytes) -> list[Rejected | Notice]:
        """Send events joined by commas, `room` bytes at most, and wait until they are stored."""
        self._seq += 1
        frame = b'{"epoch":"%b","seq":%d,"events":[%b]}' % (self._epoch, self._seq, events)
        give_up_at = time.monotonic() + _RETRY_FOR_S
        while True:
            socket = self._socket or self._connect(give_up_at)
            try:
                socket.send(frame)
                return self._answers(socket)
            except (OSError, WebSocketException) as error:
                self._socket = None
                self._closing.close()
                if time.monotonic() >= give_up_at:
                    raise self._remote.unreachable(error) from None

    def _answers(self, socket: ClientConnection) -> list[Rejected | Notice]:
        answers: list[Rejected | Notice] = []
        while True:
            try:
                reply = _reply(socket.recv(_RETRY_FOR_S))
            except msgspec.ValidationError:
                continue  # A kind of frame from a newer hub.
            if isinstance(reply, Ack):
                return answers
            if not isinstance(reply, Hello):
                answers.append(reply)
            if isinstance(reply, Rejected) and reply.seq is None:
                # The frame could not be read at all, so no ack will follow.
                return answers

    def _connect(self, give_up_at: float) -> ClientConnection:
        remote = self._remote
        while True:
            try:
                socket = self._closing.enter_context(
                    connect(
                        remote.socket_url("/ws/ingest", source=self._source),
                        additional_headers=remote.headers,
                        proxy=None if remote.is_loopback else True,
                        compression=None,
                    )
                )
                hello = msgspec.json.decode(socket.recv(_RETRY_FOR_S), type=Hello)
            except (OSError, WebSocketException, msgspec.DecodeError) as error:
                self._closing.close()
                if isinstance(error, InvalidStatus) and error.response.status_code < 500:
                    refusal = error.response
                    raise remote.refused(refusal.status_code, bytes(refusal.body)) from None
                if time.monotonic() >= give_up_at:
                    raise remote.unreachable(error) from None
                time.sleep(0.25)
            else:
                self._socket, self.room = socket, hello.limits.frame_bytes - _ENVELOPE_BYTES
                return socket
