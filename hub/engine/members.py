"""Which hubs of a cluster are alive. The log alone decides, so that all of them agree."""

from hub.engine.changes import Receipt
from hub.engine.records import ConnectedSources, NodeHeartbeat
from hub.engine.sources import Sources
from hub.engine.world import World

HEARTBEAT_MS = 1000
# A hub that has logged no beat for this long, while others did, has lost its sources.
DEAD_AFTER_MS = 5 * HEARTBEAT_MS
# When no hub at all has logged anything for this long, the cluster was deaf.
_DEAF_AFTER_MS = 3 * HEARTBEAT_MS


class Members:
    def __init__(self, world: World, sources: Sources) -> None:
        self._world, self._sources = world, sources

    def advance(self, to: int) -> None:
        """Time in which nobody could be heard counts against nobody."""
        state = self._world.state
        if state.members and (gap := to - state.now) > _DEAF_AFTER_MS:
            state.members = {node: seen and seen + gap for node, seen in state.members.items()}
            self._world.timers.hold_until(to + min(gap, state.policy.lost_after))

    def beat(self, record: NodeHeartbeat) -> Receipt | None:
        state = self._world.state
        if not state.members and not record.leaving:
            self._world.timers.hold_until(state.now + state.policy.lost_after)
        for node, seen in list(state.members.items()):
            if state.now - seen > DEAD_AFTER_MS:
                self._dismiss(node)
        if record.leaving:
            self._dismiss(record.node)
            return None
        known = record.node in state.members
        state.members[record.node] = state.now
        return None if known else Receipt(sources_wanted=True)

    def heard_of(self, node: str) -> None:
        """A hub that was given up for dead has sources again: the next beat must look at it."""
        if members := self._world.state.members:
            members.setdefault(node, 0)

    def rollcall(self, record: ConnectedSources) -> None:
        if record.grace:
            # Only a single hub asks for grace. It may have been restored from a cluster's backup.
            for node in list(self._world.state.members):
                self._dismiss(node)
        elif record.sources:
            self.heard_of(record.node)
        self._sources.rollcall(record)

    def _dismiss(self, node: str) -> None:
        self._world.state.members.pop(node, None)
        self._sources.rollcall(ConnectedSources(node, []))
