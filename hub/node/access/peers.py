"""Tells a hub with no token whether a connection comes from its own account, or from root.

Each connection is looked up once, as it is accepted, by the addresses of the socket itself: no
header has a say. A peer whose owner cannot be learned is a stranger. The event loop never reads a
table of all the machine's sockets.

The answer reaches a request through uvicorn's `app_state`, which each connection copies into its
requests and hands on to its websocket. That is internal, so `hub.versions` bounds the version.
"""

import asyncio
import contextlib
import logging
import socket
import sys
from collections.abc import Callable
from typing import Any

from starlette.requests import HTTPConnection

from hub.node.access import socket_owners
from hub.node.access.socket_owners import Ends, end

logger = logging.getLogger(__name__)

_IS_OWN = "peer_is_own"
# Says whether the hub's account or root holds the other end of an accepted socket.
Check = Callable[[socket.socket], asyncio.Future[bool]]


async def is_own(connection: HTTPConnection) -> bool:
    answer: asyncio.Future[bool] | None = connection.scope.get("state", {}).get(_IS_OWN)
    # Shielded, since the connection's other requests need it too.
    return answer is not None and await asyncio.shield(answer)


def checking_peers(protocol: Any, check: Check) -> Any:
    """One of uvicorn's HTTP protocols, extended so that `is_own` works."""

    class CheckingProtocol(protocol):  # type: ignore[misc]
        app_state: dict[str, Any]

        def connection_made(self, transport: asyncio.Transport) -> None:
            super().connection_made(transport)
            answer = check(transport.get_extra_info("socket"))
            self.app_state = {**self.app_state, _IS_OWN: answer}

    return CheckingProtocol


def best_check(listener: socket.socket) -> Check:
    if sys.platform != "linux":
        return Scanner(socket_owners.own_sockets_by_process).check
    # Some kernels and sandboxes have no sock_diag. Where it works, it finds the listener.
    here = end(*listener.getsockname())
    with contextlib.suppress(OSError):
        if socket_owners.look_up(Ends(here, here)) is not None:
            return _ask_kernel
    return Scanner(socket_owners.own_sockets_in_proc).check


def _peer_of(accepted: socket.socket) -> Ends | None:
    """None once the connection has been reset.

    Its addresses are then free for another socket, so ask again before trusting a lookup.
    """
    try:
        return Ends(end(*accepted.getpeername()), end(*accepted.getsockname()))
    except OSError:
        return None


def _ask_kernel(accepted: socket.socket) -> asyncio.Future[bool]:
    listing = None
    peer = _peer_of(accepted)
    if peer:
        # The hub may have no descriptor left to ask with.
        with contextlib.suppress(OSError):
            listing = socket_owners.look_up(peer)
    answer: asyncio.Future[bool] = asyncio.Future()
    answer.set_result(listing is not None and listing.is_own and _peer_of(accepted) == peer)
    return answer


class Scanner:
    """Lists sockets in a thread. One list answers all the connections that came before it began."""

    def __init__(self, list_own: Callable[[], set[Ends]]) -> None:
        self._list_own = list_own
        self._waiting: list[tuple[socket.socket, Ends | None, asyncio.Future[bool]]] = []
        self._scanning: asyncio.Task[None] | None = None

    def check(self, accepted: socket.socket) -> asyncio.Future[bool]:
        answer: asyncio.Future[bool] = asyncio.Future()
        self._waiting.append((accepted, _peer_of(accepted), answer))
        if self._scanning is None or self._scanning.done():
            self._scanning = asyncio.create_task(self._scan())
        return answer

    async def _scan(self) -> None:
        while self._waiting:
            asked, self._waiting = self._waiting, []
            own = await asyncio.to_thread(self._find, {peer for _, peer, _ in asked if peer})
            for accepted, peer, answer in asked:
                answer.set_result(peer in own and _peer_of(accepted) == peer)

    def _find(self, peers: set[Ends]) -> set[Ends]:
        try:
            own = peers & self._list_own()
            # A list that is read while sockets come and go can skip one.
            return own if own == peers else own | (peers & self._list_own())
        except Exception:
            logger.exception("Cannot learn whose a connection is, so it needs the hub's token.")
            return set()
