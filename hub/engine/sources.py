"""Who is connected, and what happens to a source's runs when it goes."""

from hub.engine import alerts
from hub.engine.lifecycle import Lifecycle
from hub.engine.records import ConnectedSources
from hub.engine.registry import Registry
from hub.engine.state import Source
from hub.engine.timers import SOURCE
from hub.engine.world import World
from hub.wire.units import say_duration

_MAX_UNUSED = 2000


class Sources:
    def __init__(self, world: World, registry: Registry, lifecycle: Lifecycle) -> None:
        self._world = world
        self._registry = registry
        self._lifecycle = lifecycle

    def get(self, name: str) -> Source:
        sources = self._world.state.sources
        if (source := sources.get(name)) is None:
            if len(sources) > _MAX_UNUSED and len(sources) % (_MAX_UNUSED // 4) == 0:
                self._forget_unused()
            source = sources[name] = Source(name)
        return source

    def _forget_unused(self) -> None:
        sources, in_use = self._world.state.sources, self._registry.by_host
        unused = [s for s in sources.values() if not s.nodes and s.name not in in_use]
        unused.sort(key=lambda source: source.last_event_at or 0)
        for source in unused[:-_MAX_UNUSED]:
            del sources[source.name]

    def join(self, node: str, name: str) -> None:
        source = self.get(name)
        if node not in source.nodes:
            source.nodes.append(node)
        self._world.timers.cancel((SOURCE, 0, name))
        alerts.resolve(self._world, source.lost_alert, "source returned")
        source.lost_alert = None
        for run in self._registry.hosted_by(name):
            if run.stranded and run.status == "running":
                run.attached = source.unproven = True

    def prove(self, source: Source, *, same_process: bool) -> None:
        """A process that only shares the name of the one before knows nothing of its runs."""
        source.unproven = False
        for run in self._registry.hosted_by(source.name):
            if run.stranded and run.attached:
                run.attached, run.stranded = same_process, not same_process
                self._lifecycle.arm(run)

    def leave(self, node: str, name: str, *, clean: bool) -> None:
        world = self._world
        source = world.state.sources.get(name)
        if source is None or node not in source.nodes:
            return
        source.nodes.remove(node)
        if source.nodes:
            return
        for run in self._registry.hosted_by(name):
            # After a dropped connection, an idle run may only be between two calls.
            if clean and run.status == "idle" and run.attached:
                self._lifecycle.end_by_hub(run, "completed", "its source left")
            elif run.end is None and run.attached:
                run.attached, run.stranded = False, True
                self._lifecycle.arm(run)
        if name in self._registry.by_host:
            world.timers.set((SOURCE, 0, name), world.state.now + world.state.policy.lost_after)

    def rollcall(self, record: ConnectedSources) -> None:
        state, present = self._world.state, set(record.sources)
        for source in list(state.sources.values()):
            if source.name not in present:
                self.leave(record.node, source.name, clean=False)
        for name in record.sources:
            self.join(record.node, name)
        if record.grace:
            self._world.timers.hold_until(state.now + state.policy.lost_after)

    def stayed_away(self, name: str) -> None:
        runs = [run for run in self._registry.hosted_by(name) if run.stranded]
        for run in runs:
            if run.status == "idle":
                self._lifecycle.end_by_hub(run, "completed", "its source left")
        away = say_duration(self._world.state.policy.lost_after)
        working = [run for run in runs if run.status == "running"]
        if working:
            self._lifecycle.lose(name, working, f"left and stayed away for {away}")
