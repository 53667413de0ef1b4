"""Which sources are connected to which nodes, and which nodes of a cluster are alive.

The log alone decides both, so every node reaches the same answer. A node is dead when others have
logged heartbeats for a while and it has not. Its sources then count as disconnected.
"""

from hub.engine.changes import Receipt
from hub.engine.context import FoldContext
from hub.engine.control import presence
from hub.engine.records import UNKNOWN_EPOCH, ConnectedSources, EpochsChanged, NodeHeartbeat
from hub.engine.runs import lifecycle
from hub.engine.state import Source

HEARTBEAT_MS = 1000
DEAD_AFTER_MS = 5 * HEARTBEAT_MS
# When no node at all has logged anything for this long, the whole cluster was down.
_OUTAGE_AFTER_MS = 3 * HEARTBEAT_MS
_MAX_UNUSED_SOURCES = 2000


def source_named(ctx: FoldContext, name: str) -> Source:
    sources = ctx.state.sources
    if name not in sources:
        if len(sources) > _MAX_UNUSED_SOURCES and len(sources) % (_MAX_UNUSED_SOURCES // 4) == 0:
            unused = [s for s in sources.values() if not s.nodes and s.name not in ctx.runs.by_host]
            unused.sort(key=lambda source: source.last_event_at or 0)
            for source in unused[:-_MAX_UNUSED_SOURCES]:
                del sources[source.name]
        sources[name] = Source(name)
    return sources[name]


def connect(ctx: FoldContext, node: str, name: str, epochs: list[str] | None = None) -> None:
    if ctx.state.members:
        # If this node was taken for dead, the next heartbeat must look at it again.
        ctx.state.members.setdefault(node, 0)
    source = source_named(ctx, name)
    if node not in source.nodes:
        source.nodes.append(node)
    source.epochs[node] = dict.fromkeys(epochs or [UNKNOWN_EPOCH])
    lifecycle.source_connected(ctx, source)
    presence.on_sockets(ctx, source)


def change_epochs(ctx: FoldContext, record: EpochsChanged) -> None:
    source = ctx.state.sources.get(record.source)
    if source is None or record.node not in source.epochs:
        return
    epochs = source.epochs[record.node]
    if record.came is not None:
        epochs[record.came] = None
    if record.went is not None:
        epochs.pop(record.went, None)
    presence.on_sockets(ctx, source, unknown_closed=record.closed and record.went == UNKNOWN_EPOCH)


def disconnect(ctx: FoldContext, node: str, name: str, *, clean: bool) -> None:
    source = ctx.state.sources.get(name)
    if source is not None and node in source.nodes:
        source.nodes.remove(node)
        if not source.nodes:
            lifecycle.source_disconnected(ctx, source, clean=clean)
        epochs = source.epochs.pop(node, {})
        presence.on_sockets(ctx, source, unknown_closed=UNKNOWN_EPOCH in epochs)


def set_connected(ctx: FoldContext, record: ConnectedSources) -> None:
    state, present = ctx.state, set(record.sources)
    # Only a hub on its own asks for grace. It may have been restored from a cluster's backup.
    if record.grace:
        for node in list(state.members):
            _remove_node(ctx, node)
    for name in [name for name in state.sources if name not in present]:
        disconnect(ctx, record.node, name, clean=False)
    for name in record.sources:
        connect(ctx, record.node, name, record.epochs.get(name))
    if record.grace:
        state.listening_since = state.now
        ctx.timers.hold_until(state.now + state.policy.lost_after)


def allow_for_outage(ctx: FoldContext, now: int) -> None:
    """Time in which the whole cluster was down counts against no node and no producer."""
    state = ctx.state
    gap = now - state.now
    if state.members and gap > _OUTAGE_AFTER_MS:
        state.members = {node: seen and seen + gap for node, seen in state.members.items()}
        state.listening_since = now
        ctx.timers.hold_until(now + min(gap, state.policy.lost_after))


def heartbeat(ctx: FoldContext, record: NodeHeartbeat) -> Receipt | None:
    state = ctx.state
    if not state.members and not record.leaving:
        state.listening_since = state.now
        ctx.timers.hold_until(state.now + state.policy.lost_after)
    for node, seen in list(state.members.items()):
        if state.now - seen > DEAD_AFTER_MS:
            _remove_node(ctx, node)
    if record.leaving:
        _remove_node(ctx, record.node)
        return None
    known = record.node in state.members
    state.members[record.node] = state.now
    return None if known else Receipt(sources_wanted=True)


def _remove_node(ctx: FoldContext, node: str) -> None:
    ctx.state.members.pop(node, None)
    set_connected(ctx, ConnectedSources(node, []))
