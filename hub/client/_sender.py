"""The background thread that brings one process's events to a hub."""

import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec

from hub.client._address import Addresses, log
from hub.client._batches import Batches
from hub.client._outbox import Outbox
from hub.wire.frames import Limits

if TYPE_CHECKING:
    from hub.client._socket import Socket

# Events gather for this long, so that a stream of tokens is not a stream of frames.
LINGER = 0.01
_IDLE_POLL = 0.5
# How long a hub may stay silent before the next is tried. It grows while all of them fail.
PATIENCE = 3.0
_MOST_PATIENCE = 30.0
_MOST_WARNINGS = 20


class Sender:
    def __init__(
        self, addresses: Addresses | None, source: str, buffer_bytes: int, exit_timeout: float
    ) -> None:
        # TLS and websockets are half of the client's loading time, so they wait until now. They
        # cannot wait for the thread: a fork in the middle of an import leaves its lock held.
        from hub.client._socket import Socket, explain

        self._new_socket, self._explain = Socket, explain
        self.source = source
        self.exit_timeout = exit_timeout
        self.outbox = Outbox(buffer_bytes)
        self.value_bytes = min(Limits().value_bytes, buffer_bytes // 4)
        self.accepting = addresses is not None
        self.forked = False
        self._addresses = addresses
        self._batches = Batches(self.outbox)
        self._frame_bytes = Limits().frame_bytes
        self._socket: Socket | None = None
        self._thread: threading.Thread | None = None
        self._start_once = threading.Lock()
        # Of the ways to wake a thread, only this one is safe inside a finalizer.
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._asleep = True
        self._progress = threading.Condition()
        self._give_up_at: float | None = None
        self._stalls = 0
        self._warned: set[str] = set()

    def put(self, data: bytes, token: bool = False, ends: int = 0) -> int:
        if not self.accepting:
            return 0
        place = self.outbox.put(data, token, ends)
        if self._asleep:
            self._asleep = False
            self._wake.put(None)
            if self._start_once.acquire(blocking=False):
                self._start()
        return place

    def flush(self, timeout: float) -> bool:
        if self._addresses is None:
            return False
        goal = self.outbox.last_put
        self._wake.put(None)
        with self._progress:
            return self._progress.wait_for(
                lambda: self._batches.acknowledged_through >= goal, timeout
            )

    def stop(self, timeout: float) -> None:
        """Take no more events, and end the thread once the rest are sent or the time is up."""
        if self.accepting:
            self.accepting = False
            self._give_up_at = time.monotonic() + timeout
            self._wake.put(None)

    def join(self) -> None:
        if self._thread is None or self._give_up_at is None:
            return
        self._thread.join(max(0.0, self._give_up_at - time.monotonic()))
        self._thread = None
        if self._batches.acknowledged_through < self.outbox.last_put:
            log.warning("Livehub: closing, and the hub has not confirmed the last events")

    def abandon_after_fork(self) -> None:
        """The parent still sends all of this. Its locks may be held, so none is touched."""
        self.accepting = False
        self.forked = True
        self._thread = None
        if self._socket is not None:
            self._socket.release()

    def warn(self, message: str) -> None:
        """Log a problem, without flooding the agent's log when it repeats."""
        if message not in self._warned and len(self._warned) < _MOST_WARNINGS:
            self._warned.add(message)
            log.warning("Livehub: %s", message)

    def _start(self) -> None:
        thread = threading.Thread(target=self._work, name="livehub-sender", daemon=True)
        try:
            thread.start()
        except RuntimeError as error:
            self.accepting = False
            self.warn(f"no events will be sent: {error}")
            return
        self._thread = thread
        process = sys.modules.get("multiprocessing.process")
        if process is not None and process.parent_process() is not None:
            # These children leave through `os._exit`, which skips `atexit`.
            sys.modules["multiprocessing.util"].Finalize(None, self._finish, exitpriority=-100)

    def _finish(self) -> None:
        self.stop(self.exit_timeout)
        self.join()

    def _work(self) -> None:
        addresses = self._addresses
        assert addresses is not None
        if hasattr(signal, "pthread_sigmask"):
            # A program may restore this signal's default, and a dead hub would then kill it.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        last_tries = len(addresses.urls)
        while last_tries and not self._done():
            closing = self._give_up_at is not None
            try:
                self._connect_and_send(addresses)
                return
            except Exception as error:
                self._stalls += isinstance(error, TimeoutError)
                reason = self._explain(error)
                self.warn(f"cannot send to {addresses.current} ({reason}); events are kept for now")
            finally:
                if self._socket is not None:
                    self._socket.release()
            # At exit each hub gets one more try, so that an absent one delays nothing.
            last_tries -= closing
            delay = addresses.failed()
            if self._give_up_at is None:
                self._sleep(delay)

    def _done(self) -> bool:
        if self._give_up_at is None:
            return False
        sent_all = self._batches.acknowledged_through >= self.outbox.last_put
        return sent_all or time.monotonic() >= self._give_up_at

    def _sleep(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._wake.get(timeout=seconds)
            while True:
                self._wake.get_nowait()

    def _connect_and_send(self, addresses: Addresses) -> None:
        patience = min(PATIENCE * (1 + self._stalls // len(addresses.urls)), _MOST_PATIENCE)
        url = addresses.socket_url("/ws/ingest", {"source": self.source})
        self._socket = socket = self._new_socket(url, patience)
        socket.open(addresses.headers)
        deadline = time.monotonic() + patience
        while "hello" not in self._read(socket, _IDLE_POLL):
            if time.monotonic() > deadline or self._done():
                raise TimeoutError("it did not answer")
        for batch in self._batches.unacknowledged:
            socket.send(self._batches.frame(batch, self._frame_bytes))
        self._send_until_done(socket, addresses, patience)
        socket.say_goodbye()

    def _send_until_done(self, socket: "Socket", addresses: Addresses, patience: float) -> None:
        batches = self._batches
        acked_at = time.monotonic()
        while not self._done():
            if not batches.unacknowledged:
                self._idle()
                acked_at = time.monotonic()
            while batch := batches.seal(self._frame_bytes):
                socket.send(batches.frame(batch, self._frame_bytes))
                if not self.outbox:
                    break
            if self._give_up_at is None:
                self._sleep(LINGER)
            now = time.monotonic()
            if "ack" in self._read(socket, LINGER if batches.unacknowledged else 0):
                acked_at = now
                self._stalls = 0
                addresses.succeeded()
            if batches.unacknowledged and now - acked_at > patience:
                raise TimeoutError("it acknowledges nothing")
            if not batches.unacknowledged:
                addresses.succeeded()

    def _idle(self) -> None:
        self._asleep = True
        if not self.outbox and self._give_up_at is None:
            self._sleep(_IDLE_POLL)
        self._asleep = False

    def _read(self, socket: "Socket", timeout: float) -> list[str]:
        """Act on what the hub has said, and return the types of its frames."""
        frames = [msgspec.json.decode(message) for message in socket.receive(timeout)]
        for frame in frames:
            self._handle(frame)
        return [frame.get("type") for frame in frames]

    def _handle(self, frame: dict[str, Any]) -> None:
        match frame.get("type"):
            case "hello":
                limits = msgspec.convert(frame["limits"], Limits)
                self._frame_bytes = limits.frame_bytes
                self.value_bytes = min(
                    limits.value_bytes, limits.frame_bytes // 4, self.outbox.capacity // 4
                )
            case "ack":
                with self._progress:
                    self._batches.acknowledge(frame["seq"])
                    self._progress.notify_all()
            case "rejected":
                self.warn(f"the hub refused an event: {frame['reason']}")
            case "notice":
                self.warn(frame["message"])
