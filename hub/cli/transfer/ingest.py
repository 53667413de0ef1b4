"""The ingest socket of `livehub send`: the client's session, driven one batch at a time.

The library's socket answers pings from a thread, so the hub sees the source as connected even while
the command waits on a pipe. A batch is sent until it is acknowledged, and still counts once.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack

import msgspec
from websockets.sync.client import ClientConnection, connect

from hub.cli.display.terminal import say
from hub.cli.remote import Remote
from hub.cli.transfer.eventfile import Broken, Found
from hub.client._transport.buffer import EventBuffer
from hub.client._transport.http import proxy_of
from hub.client._transport.session import IngestSession
from hub.client._transport.socket import CONNECTION_ERRORS, final_refusal

_RETRY_SECONDS = 30


class IngestConnection(ExitStack):
    """It connects at once, and raises `HubError` if it cannot.

    A token that is refused is tried again for a while, except at the start of a file: nothing is
    lost by stopping there, whereas what a pipe holds cannot be read again.
    """

    def __init__(self, remote: Remote, source: str, *, is_pipe: bool) -> None:
        super().__init__()
        self._remote, self._source = remote, source
        self._session = IngestSession(EventBuffer(sys.maxsize))
        self._socket: ClientConnection | None = None
        # By batch, since one may be sent twice: how many of its events the hub already had.
        self._repeated: dict[int, int] = {}
        self._exchange(outage_seconds=0, refusal_seconds=_RETRY_SECONDS if is_pipe else 0)

    def store(self, events: list[Found]) -> Iterator[Broken]:
        """Send events and wait until they are stored. Yields those that were refused."""
        session, queued = self._session, []
        for event in events:
            if len(event.text) > session.max_event_bytes:
                yield Broken(event.line, f"at {len(event.text):,} bytes it is over the hub's limit")
            else:
                session.buffer.put(event.text)
                queued.append(event)
        while batch := session.seal():
            sent, queued = queued[: batch.count], queued[batch.count :]
            reasons = self._exchange(_RETRY_SECONDS, _RETRY_SECONDS)
            if batch.count < len(sent):
                reasons[None] = "the hub came back with a lower limit"
            for index, event in enumerate(sent):
                if reason := reasons.get(index, reasons.get(None)):
                    yield Broken(event.line, reason)

    def take_repeated(self) -> int:
        """How many events the hub has left out since the last call, because it had them."""
        repeated, self._repeated = self._repeated, {}
        return sum(repeated.values())

    def _exchange(self, outage_seconds: float, refusal_seconds: float) -> dict[int | None, str]:
        """Get what is sealed acknowledged. Returns the refusals by index; None is for all."""
        session, failover = self._session, self._remote.failover
        reasons: dict[int | None, str] = {}
        started_at, was_refused = time.monotonic(), False
        while True:
            try:
                socket = self._socket = self._socket or self._connect()
                for batch in session.unacknowledged:
                    socket.send(session.frame(batch))
                while session.unacknowledged:
                    reply = session.receive(socket.recv(_RETRY_SECONDS))
                    if reply.get("type") == "notice":
                        say(f"The hub advises: {reply['message']}", stderr=True)
                    elif reply.get("type") == "repeated":
                        self._repeated[reply["seq"]] = reply["count"]
                    elif reply.get("type") == "rejected":
                        reasons[reply["index"]] = reply["reason"]
                        if reply["seq"] is None:
                            # The frame could not be read at all, so no ack will follow.
                            session.acknowledge(session.unacknowledged[0].seq)
                failover.succeeded()
                return reasons
            except (*CONNECTION_ERRORS, msgspec.DecodeError) as error:
                self._socket = None
                self.close()
                waited = time.monotonic() - started_at
                refusal = final_refusal(error, failover.current)
                if refusal is None:
                    # A hub that is being given the token restarts, and is away for a moment.
                    if waited >= (refusal_seconds if was_refused else outage_seconds):
                        raise self._remote.unreachable(error) from None
                elif not refusal.is_about_token or waited >= refusal_seconds:
                    raise refusal from None
                elif not was_refused:
                    was_refused = True
                    say(f"{refusal}. Trying again for {refusal_seconds:.0f} s.", stderr=True)
                time.sleep(failover.failed())

    def _connect(self) -> ClientConnection:
        address = self._remote.failover.current
        url = address.socket_url("/ws/ingest", {"source": self._source})
        proxy = proxy_of(address)
        opening = connect(url, additional_headers=address.headers, proxy=proxy, compression=None)
        socket = self.enter_context(opening)
        self._session.receive(socket.recv(_RETRY_SECONDS))
        return socket
