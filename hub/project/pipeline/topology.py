"""All that differs between a hub on its own and a node of a cluster (see `cluster.py`)."""

import contextlib

from hub.engine.records import ConnectedSources, Record

CATCHING_UP = "the hub is catching up with its log"


class Topology:
    """A hub on its own."""

    # How long start-up waits for the log's backlog before it serves anyway. None is for ever.
    start_seconds: float | None = None

    def __init__(self, node: str) -> None:
        self.node = node

    def problem(self) -> str | None:
        """Why this node is out of step with the others, if it is."""

    def holds_lease(self) -> bool | None:
        """Whether this is the node that delivers alerts. None outside a cluster."""

    async def sync(self) -> None:
        """Wait until this node has folded all that is in the log now."""

    def while_in_step(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Ends its block with `UnavailableError` if the peer would do better at another node."""
        return contextlib.nullcontext()

    def connected_sources(self, sources: list[str]) -> ConnectedSources:
        """The record which says that exactly these sources are connected here."""
        return ConnectedSources(self.node, sources, grace=True)

    def goodbye(self) -> Record:
        """The last record before this node stops."""
        return ConnectedSources(self.node, [])
