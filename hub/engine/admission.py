"""Gives an event for an unknown run id its run: a new one, or a waiting one that it continues."""

from hub.engine import streaming
from hub.engine.handlers import HANDLERS
from hub.engine.lifecycle import Lifecycle
from hub.engine.registry import Registry, names_of, runner_of
from hub.engine.state import Moment, Run, Source, pair, trim
from hub.engine.world import World, moment_at
from hub.wire.base import InvalidInputError
from hub.wire.events import Meta, WaitEnd, WaitPayload

_LATEST = "*"
_MAX_LABELS = 64
_MAX_ALIASES = 1000
_MAX_ORPHANS = 10_000
_MAX_SIBLINGS = 1000


class Admission:
    def __init__(self, world: World, registry: Registry, lifecycle: Lifecycle) -> None:
        self._world = world
        self._registry = registry
        self._lifecycle = lifecycle

    def admit(self, source: Source, meta: Meta, at: int) -> Run:
        state, registry = self._world.state, self._registry
        agent = meta.agent or source.name
        runner = runner_of(source.name, agent, meta.session_id)
        was_deleted = pair(source.name, meta.run_id) in state.deleted
        guarded = not (meta.concurrent or meta.parent_run_id or was_deleted)
        previous = registry.current.get(runner) if guarded else None
        if continued := self._continued_by(source, meta, runner, previous):
            self._continue(continued, source, meta, at)
            return continued
        limit = state.policy.limits.live_runs
        frees_a_place = previous is not None and previous.status != "lost"
        if len(state.runs) - len(registry.lost) - frees_a_place >= limit:
            raise InvalidInputError(f"the hub already has {limit} live runs, which is the limit")
        if previous is not None:
            previous.was_reset = True
            idle = previous.status == "idle"
            reason = "a new run started on its runner"
            self._lifecycle.end_by_hub(previous, "completed" if idle else "interrupted", reason)
        state.run_count += 1
        run = state.runs[state.run_count] = Run(
            n=state.run_count,
            id=f"{state.hub_id}-{state.run_count}",
            source=source.name,
            run_id=meta.run_id,
            agent=agent,
            runner=runner,
            host=source.name,
            started_at=at,
            last=Moment(at, 0),
            last_seen=state.now,
            session_id=meta.session_id or None,
            guarded=guarded,
            imported=meta.recorded_at_ms is not None,
        )
        registry.index(run)
        self._world.changes.runs[run.n] = run
        self._world.make_searchable(run, agent)
        self._lifecycle.arm(run)
        self._claim_orphans(run, pair(source.name, meta.run_id))
        self.describe(run, source, meta)
        return run

    def describe(self, run: Run, source: Source, meta: Meta) -> None:
        """Take from an event what its run's earlier ones left out."""
        if meta.labels and len(labels := run.labels | meta.labels) <= _MAX_LABELS:
            run.labels = labels
        if meta.session_id and run.session_id is None:
            run.session_id, self._world.changes.renamed = meta.session_id, True
        if meta.agent and run.agent == run.source != meta.agent:
            run.agent, self._world.changes.renamed = meta.agent, True
        if meta.parent_run_id and run.parent_key is None:
            self._link(run, meta.parent_source or source.name, meta.parent_run_id)
            run.parent_tool_call_id = meta.parent_tool_call_id

    def _link(self, run: Run, source: str, run_id: str) -> None:
        state, registry = self._world.state, self._registry
        parent = registry.find(source, run_id)
        if parent is not None and parent.n == run.n:
            return
        if run.end is None:
            registry.unindex(run)
        run.parent_key, run.guarded = pair(source, run_id), False
        if run.end is None:
            registry.index(run)
        if parent is not None:
            run.parent_id = parent.id
        elif len(siblings := state.orphans.setdefault(run.parent_key, [])) < _MAX_SIBLINGS:
            siblings.append((run.source, run.run_id))
            trim(state.orphans, _MAX_ORPHANS)

    def _claim_orphans(self, parent: Run, key: str) -> None:
        for name in self._world.state.orphans.pop(key, ()):
            if (child := self._registry.find(*name)) is not None and child.n != parent.n:
                child.parent_id = parent.id
                self._world.changes.runs[child.n] = child
                if child.end is not None:
                    self._registry.retire(child)

    def _continued_by(
        self, source: Source, meta: Meta, runner: str, previous: Run | None
    ) -> Run | None:
        if wanted := meta.resumes_run_id:
            waiting = self._registry.waiting.get(runner, {})
            own = self._registry.by_source.get(source.name, {}).get(wanted)
            if own is not None and own.n in waiting:
                return own
            for _, run in sorted(waiting.items(), reverse=True):
                if wanted == _LATEST or any(wanted == run_id for _, run_id in names_of(run)):
                    return run
        if previous is not None and source.resumes_next_run and previous.status == "waiting":
            source.resumes_next_run = False
            return previous
        return previous if previous is not None and previous.takes_next_id else None

    def _continue(self, run: Run, source: Source, meta: Meta, at: int) -> None:
        world, registry = self._world, self._registry
        if run.status == "lost":
            self._lifecycle.revive(run)
        registry.unindex(run)
        run.aliases = [*run.aliases[1 - _MAX_ALIASES :], (source.name, meta.run_id)]
        run.takes_next_id = False
        world.changes.renamed = True
        if run.host != source.name:
            # Another process has another clock.
            run.host, run.wall_zero = source.name, None
        registry.index(run)
        self._claim_orphans(run, pair(source.name, meta.run_id))
        moment = moment_at(run, at, meta.wall_clock_ms)
        streaming.save_chunks(world, run)
        for wait in list(run.waits.values()):
            scope = Meta(run.run_id, branch=wait.branch, wall_clock_ms=meta.wall_clock_ms)
            event = WaitEnd(scope, WaitPayload(wait.call_id))
            HANDLERS[WaitEnd](world, run, event, moment)
            world.remember(run, at, event)
        world.changes.runs[run.n] = run
        self._lifecycle.settle(run, moment)
