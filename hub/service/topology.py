"""All that differs between a hub on its own and a node of a cluster (see `cluster.py`)."""

import contextlib
from typing import Protocol

from hub.engine.records import ConnectedSources, Record

CATCHING_UP = "the hub is catching up with its log"


class Topology(Protocol):
    # How long start-up waits for the log's backlog before it serves anyway. None is for ever.
    start_seconds: float | None

    @property
    def problem(self) -> str | None:
        """Why this node is out of step with the others, if it is."""

    @property
    def lease_holder(self) -> bool | None:
        """Whether this is the node that delivers alerts. None outside a cluster."""

    async def sync(self) -> None:
        """Wait until this node has folded all that is in the log now."""

    def while_in_step(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Ends its block with `UnavailableError` if the peer would do better at another node."""

    def connected_sources(self, sources: list[str]) -> Record:
        """The record which says that exactly these sources are connected here."""

    def goodbye(self) -> Record:
        """The last record before this node stops."""


class Standalone:
    start_seconds: float | None = None
    problem = lease_holder = None

    def __init__(self, node: str) -> None:
        self._node = node

    async def sync(self) -> None:
        pass

    def while_in_step(self) -> contextlib.AbstractAsyncContextManager[None]:
        return contextlib.nullcontext()

    def connected_sources(self, sources: list[str]) -> Record:
        return ConnectedSources(self._node, sources, grace=True)

    def goodbye(self) -> Record:
        return ConnectedSources(self._node, [])
