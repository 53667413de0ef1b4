"""A connection to the hub that a test can cut."""

import contextlib
import socket
import threading
from urllib.parse import urlsplit

import pytest

from tests.client.support import PATIENT


class Link:
    """A relay in front of the hub, which can be cut, or can hold back what the hub says."""

    def __init__(self, hub):
        self._hub = "127.0.0.1", urlsplit(hub.url).port
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._server.getsockname()[1]}"
        self._sockets, self._up = [], True
        self.downstream = threading.Event()
        self.downstream.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self._server.accept()[0]:
                if not self._up:
                    near.close()
                    continue
                far = socket.create_connection(self._hub)
                self._sockets += near, far
                for ends in ((near, far, None), (far, near, self.downstream)):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, target, gate):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if gate is not None:
                    gate.wait(PATIENT)
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def cut(self):
        self._up = False
        while self._sockets:
            with contextlib.suppress(OSError), self._sockets.pop() as each:
                each.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self._up = True

    def close(self):
        self.cut()
        with self._server:
            self._server.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def link(hub):
    with contextlib.closing(Link(hub)) as link:
        yield link
