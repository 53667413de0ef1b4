"""All that differs between a hub on its own and a node of a cluster (see `cluster.py`)."""

import contextlib
import math
from typing import Any

from hub.engine.records import ConnectedSources, Entry, Record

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

    def max_replay_bytes(self) -> float:
        """How far the log may grow past a checkpoint before it could drop what a replay needs."""
        return math.inf

    def check_backlog(self, position: int, entry: Entry[Any], last_serial: int) -> None:
        """Refuse an entry of the backlog that does not follow its writer's last one."""

    async def sync(self) -> None:
        """Wait until this node has folded all that is in the log now, or raise."""

    async def confirm_current(self) -> None:
        """Raise `UnavailableError` unless this node has all that any node has acknowledged."""

    def while_in_step(self) -> contextlib.AbstractAsyncContextManager[None]:
        """Ends its block with `UnavailableError` if the peer would do better at another node."""
        return contextlib.nullcontext()

    def connected_sources(self, sources: list[str]) -> ConnectedSources:
        """The record which says that exactly these sources are connected here."""
        return ConnectedSources(self.node, sources, grace=True)

    def goodbye(self) -> Record:
        """The last record before this node stops."""
        return ConnectedSources(self.node, [])
