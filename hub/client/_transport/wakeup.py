"""Lets a thread wait for data on a socket and for a word from another thread, with no polling."""

import selectors
import socket
from contextlib import suppress

# For two descriptors and one wait, `poll` takes one system call where `epoll` takes five.
_Selector = getattr(selectors, "PollSelector", selectors.SelectSelector)


class Wakeup:
    def __init__(self) -> None:
        self._reader, self._writer = socket.socketpair()
        self._reader.setblocking(False)
        self._writer.setblocking(False)

    def wake(self) -> None:
        """It never blocks and takes no lock, so a finalizer may call it."""
        with suppress(OSError):
            self._writer.send(b"\0")

    def wait(self, other: int, timeout: float) -> None:
        """Return once the descriptor `other` has data, `wake` has been called or time is up."""
        with _Selector() as selector:
            selector.register(self._reader, selectors.EVENT_READ)
            selector.register(other, selectors.EVENT_READ)
            ready = [key.fileobj for key, _ in selector.select(timeout)]
        if self._reader in ready:
            self._reader.recv(65536)

    def close(self) -> None:
        # The writer goes first, since a write with no reader raises SIGPIPE.
        for end in (self._writer, self._reader):
            with suppress(OSError):
                end.close()
