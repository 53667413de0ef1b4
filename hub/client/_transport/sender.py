"""The background thread that brings one process's events to a hub.

The agent's threads only ever append to the buffer, so a slow or absent hub cannot block them. This
thread does all the I/O for an `IngestSession`. It moves to the next hub when one refuses the
connection, goes silent or stops acknowledging. Once stopped, it gives each hub one more try, or
more while its token is refused, and ends within `exit_timeout`.
"""

import queue
import signal
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from hub.client._control.blocks import HeldBlocks
from hub.client._encoding.events import now_ms
from hub.client._transport.address import Address, Failover, RefusedError, log
from hub.client._transport.buffer import EventBuffer
from hub.client._transport.commands import Commands
from hub.client._transport.inputs import InputEncoder
from hub.client._transport.session import IngestSession
from hub.client._transport.wakeup import Wakeup

if TYPE_CHECKING:
    from hub.client._transport.socket import Socket

# Events gather for this long, so that a stream of tokens is not a stream of frames.
LINGER = 0.01
_IDLE_POLL = 0.5
_EXIT_RETRY = 0.25
# How long a hub may stay silent before the next is tried. It grows while all of them fail.
SILENCE_TIMEOUT = 3.0
_MAX_SILENCE_TIMEOUT = 30.0
# All the time that goes into finding a node that holds the project. A first call may be waiting.
_DETOUR_SECONDS = 1.0
_MAX_WARNINGS = 20
# How long a question waits for a hub that has gone, which covers a restart, or was never there.
ABSENT_AFTER = 30.0
NEVER_REACHED_AFTER = 2.0


class EventSender:
    def __init__(
        self,
        source: str,
        failover: Failover | None,
        buffer_bytes: int,
        exit_timeout: float,
        control: bool = False,
    ) -> None:
        # TLS and websockets are half of the client's loading time, so they wait until now. They
        # cannot wait for the thread: a fork in the middle of an import leaves its lock held.
        from hub.client._transport.socket import Socket, explain, holders_named

        self._new_socket, self._explain, self._holders_named = Socket, explain, holders_named
        self.source = source
        self.exit_timeout = exit_timeout
        self.buffer = EventBuffer(buffer_bytes)
        self.inputs = InputEncoder(self.buffer)
        self.accepting = failover is not None
        self.forked = False
        self.commands = Commands(self.put)
        self.blocks = HeldBlocks(source, expected=control and self.accepting)
        self._control = control
        self._failover = failover
        self._reached = False
        self._failing_since: float | None = None
        self._session = IngestSession(self.buffer)
        self._apply_limits()
        self._socket: Socket | None = None
        self._address = Address("", {})
        self._thread: threading.Thread | None = None
        self._start_once = threading.Lock()
        # Of the ways to wake a thread, only this one is safe inside a finalizer.
        self._wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        # With control, the idle thread waits on its socket instead, and this wakes it.
        self._wakeup: Wakeup | None = None
        self._asleep = True
        self._progress = threading.Condition()
        self._give_up_at: float | None = None
        self._timeouts = 0
        self._warned: set[str] = set()

    @property
    def epoch(self) -> str:
        """What tells this process from any other that has its source's name."""
        return self._session.epoch

    @property
    def failover(self) -> Failover | None:
        return self._failover

    def put(self, data: bytes, token: bool = False, ends: int = 0) -> int:
        if not self.accepting:
            return 0
        position = self.buffer.put(data, token, ends)
        if self._asleep:
            self._asleep = False
            self._wake_thread()
            self.connect()
        return position

    def connect(self) -> None:
        """Start the thread, unless it has been started."""
        if self.accepting and self._start_once.acquire(blocking=False):
            self._start()

    def flush(self, timeout: float) -> bool:
        if self._failover is None:
            return False
        goal = self.buffer.last_put
        self._wake_thread()
        with self._progress:
            return self._progress.wait_for(
                lambda: self._session.acknowledged_through >= goal, timeout
            )

    def hub_is_absent(self) -> bool:
        """Whether to stop expecting a command."""
        since = self._failing_since
        patience = ABSENT_AFTER if self._reached else NEVER_REACHED_AFTER
        return not self.accepting or (since is not None and time.monotonic() - since > patience)

    def stop(self) -> None:
        """Take no more events, and end the thread once the rest are sent or the time is up."""
        if self.accepting:
            self.accepting = False
            self._give_up_at = time.monotonic() + self.exit_timeout
            self._wake_thread()

    def join(self) -> None:
        if self._thread is None or self._give_up_at is None:
            return
        self._thread.join(max(0.0, self._give_up_at - time.monotonic()))
        self._thread = None
        if self._session.acknowledged_through < self.buffer.last_put:
            log.warning("Livehub: closing, and the hub has not confirmed the last events")

    def close(self) -> None:
        self.stop()
        self.join()

    def abandon_after_fork(self) -> None:
        """The parent still sends all of this. Its locks may be held, so none is touched."""
        self.accepting = False
        self.forked = True
        self._thread = None
        for run in self.commands.open_runs():
            run.abandon_after_fork()
        self._release()

    def warn(self, message: str) -> None:
        """Log a problem, without flooding the agent's log when it repeats."""
        if message not in self._warned and len(self._warned) < _MAX_WARNINGS:
            self._warned.add(message)
            log.warning("Livehub: %s", message)

    def _wake_thread(self) -> None:
        self._wake.put(None)
        wakeup = self._wakeup
        if wakeup is not None:
            wakeup.wake()

    def _release(self) -> None:
        wakeup, self._wakeup = self._wakeup, None
        if wakeup is not None:
            wakeup.close()
        if self._socket is not None:
            self._socket.release()

    def _start(self) -> None:
        thread = threading.Thread(
            target=self._work, args=[self._failover], name="livehub-sender", daemon=True
        )
        try:
            thread.start()
        except RuntimeError as error:
            self.accepting = False
            self.blocks.stop_expecting()
            self.warn(f"no events will be sent: {error}")
            return
        self._thread = thread
        process = sys.modules.get("multiprocessing.process")
        if process is not None and process.parent_process() is not None:
            # These children leave through `os._exit`, which skips `atexit`.
            sys.modules["multiprocessing.util"].Finalize(None, self.close, exitpriority=-100)

    def _work(self, failover: Failover) -> None:
        if hasattr(signal, "pthread_sigmask"):
            # A program may restore this signal's default, and a dead hub would then kill it.
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGPIPE])
        last_tries = len(failover.addresses)
        while last_tries and not self._done():
            closing = self._give_up_at is not None
            try:
                self._connect_and_send(failover)
                return
            except Exception as error:
                self._failing_since = self._failing_since or time.monotonic()
                if isinstance(error, TimeoutError):
                    self._timeouts += 1
                # What is queued from now on may reach a hub with other data.
                self.inputs.in_doubt |= self._reached
                url, reason = self._address.url, self._explain(error, self._address)
                token_refused = isinstance(reason, RefusedError) and reason.is_about_token
                hint = "; set HUB_TOKEN" if getattr(reason, "status", None) == 401 else ""
                self.warn(f"cannot send to {url} ({reason}{hint}); events are kept for now")
            finally:
                self._release()
            delay = failover.failed()
            if failover.failures >= len(failover.addresses):
                self.blocks.stop_expecting()
            if self._give_up_at is None:
                self._sleep(delay)
            elif token_refused:
                self._sleep(min(delay, _EXIT_RETRY))
            elif closing:
                # At exit each hub gets one more try, so that an absent one delays nothing.
                last_tries -= 1
        self.blocks.stop_expecting()

    def _done(self) -> bool:
        if self._give_up_at is None:
            return False
        sent_all = self._session.acknowledged_through >= self.buffer.last_put
        return sent_all or time.monotonic() >= self._give_up_at

    def _sleep(self, seconds: float) -> None:
        with suppress(queue.Empty):
            self._wake.get(timeout=seconds)
            while True:
                self._wake.get_nowait()

    def _connect_and_send(self, failover: Failover) -> None:
        silent_rounds = self._timeouts // len(failover.addresses)
        timeout = min(SILENCE_TIMEOUT * (1 + silent_rounds), _MAX_SILENCE_TIMEOUT)
        try:
            socket = self._greet(failover.current, timeout, direct=True)
        except Exception as error:
            holders = self._holders_named(error)
            if holders is None:
                raise
            found = self._find_holder(failover.detours(holders))
            # Failing that, the first node forwards everything.
            socket = found or self._greet(failover.current, timeout, direct=False)
        socket.timeout = timeout
        self._wakeup = Wakeup() if self._control else None
        for batch in self._session.unacknowledged:
            socket.send(self._session.frame(batch, now_ms()))
        self._send_until_done(socket, failover, timeout)
        socket.close()

    def _greet(self, address: Address, timeout: float, *, direct: bool) -> "Socket":
        """Connect, and wait for the hello. With `direct`, a node that would forward refuses."""
        self._release()
        query = {"source": self.source, "_direct": 1 if direct else None}
        self._address = address
        self._socket = socket = self._new_socket(address, "/ws/ingest", query, timeout)
        socket.open()
        deadline = time.monotonic() + timeout
        while "hello" not in self._read(socket, min(timeout, _IDLE_POLL)):
            if time.monotonic() > deadline or self._done():
                raise TimeoutError("it did not answer")
        return socket

    def _find_holder(self, addresses: list[Address]) -> "Socket | None":
        deadline = time.monotonic() + _DETOUR_SECONDS
        for address in addresses:
            seconds = min(deadline - time.monotonic(), _DETOUR_SECONDS / 2)
            if seconds <= 0:
                break
            with suppress(Exception):
                return self._greet(address, seconds, direct=True)
        return None

    def _send_until_done(self, socket: "Socket", failover: Failover, timeout: float) -> None:
        session = self._session
        owed_since = time.monotonic()
        while not self._done():
            acknowledged = session.acknowledged_seq
            if not self._is_busy():
                self._idle(socket)
            if not session.unacknowledged:
                owed_since = time.monotonic()
            while batch := session.seal(self.blocks.confirmation):
                socket.send(session.frame(batch, now_ms()))
                if not self.buffer and batch.blocks is None:
                    break
            if self._give_up_at is None and self._is_busy():
                self._sleep(LINGER)
            now = time.monotonic()
            self._read(socket, LINGER if self._is_busy() else 0)
            if session.acknowledged_seq > acknowledged or not session.unacknowledged:
                owed_since = now
                self._timeouts = 0
                failover.succeeded()
            elif now - owed_since > timeout:
                raise TimeoutError("it acknowledges nothing")

    def _is_busy(self) -> bool:
        """Whether events are on their way, so that more may follow. A confirmation is no sign."""
        return any(batch.blocks is None for batch in self._session.unacknowledged)

    def _idle(self, socket: "Socket") -> None:
        self._asleep = True
        if not self._has_work():
            if self._wakeup is None:
                self._sleep(_IDLE_POLL)
            else:
                # A command or a block must not wait for the next event.
                self._wakeup.wait(socket.fileno(), _IDLE_POLL)
                self._sleep(0)
                self._read(socket, 0)
        self._asleep = False

    def _has_work(self) -> bool:
        unconfirmed = self.blocks.confirmation not in (None, self._session.confirmed)
        return bool(self.buffer) or unconfirmed or self._give_up_at is not None

    def _read(self, socket: "Socket", timeout: float) -> list[str]:
        """Act on what the hub has said, and return the types of its frames."""
        frames = [self._session.receive(message) for message in socket.receive(timeout)]
        for frame in frames:
            match frame.get("type"):
                case "hello":
                    # After a reconnection, this may be a hub with other data.
                    self.inputs.in_doubt |= self._reached
                    self._session.reconnected = self._reached
                    self._reached, self._failing_since = True, None
                    self._apply_limits()
                    if self._control:
                        self.blocks.receive(frame.get("blocks"))
                case "blocks" if self._control:
                    self.blocks.receive(frame)
                case "command":
                    self.commands.receive(frame)
                case "ack":
                    with self._progress:
                        self._progress.notify_all()
                case "input_missing":
                    self.inputs.in_doubt = True
                case "rejected":
                    self.inputs.in_doubt = True
                    self.warn(f"the hub refused an event: {frame['reason']}")
                case "notice":
                    self.warn(frame["message"])
        return [frame.get("type", "") for frame in frames]

    def _apply_limits(self) -> None:
        # An event can hold several values, and must fit in one frame and in the buffer.
        limits = self._session.limits
        room = min(limits.frame_bytes, self.buffer.capacity)
        self.value_bytes, self.input_bytes = min(limits.value_bytes, room // 4), room // 2
