"""Every change of a run's status.

    idle <-> running <-> waiting     by what is open
    running -> lost -> as it was     its source stays away; an event brings it back
    any of these -> ended            by an event, a reset, its parent, or a deadline

Each status that is not an ending has a deadline, so no run stays as it is for ever.
"""

from hub.engine import alerts, boundaries, call_rules, run_rules, streaming
from hub.engine.registry import Registry
from hub.engine.state import LlmCall, Moment, Run, ToolCall
from hub.engine.timers import RUN
from hub.engine.world import World, moment_at
from hub.wire.events import Meta, RunEnd, RunEndPayload
from hub.wire.live import RunStatus
from hub.wire.units import clip, say_duration

_MAX_LOST = 10_000
_MAX_AGENTS_NAMED = 100
_ONE_LOSS_MS = 60_000


class Lifecycle:
    def __init__(self, world: World, registry: Registry) -> None:
        self._world = world
        self._registry = registry

    def settle(self, run: Run, moment: Moment) -> None:
        """Derive the status of a run that has not ended from what is open."""
        status: RunStatus = (
            "waiting" if run.waits else "running" if run.tools or run.llm or run.turns else "idle"
        )
        if status == run.status:
            return
        if status == "waiting" or run.waiting is not None:
            self._registry.unindex(run)
            self._stop_waiting(run, moment, "answered")
            run.waiting = moment if status == "waiting" else None
            self._registry.index(run)
        run.status = status
        self.arm(run)

    def arm(self, run: Run) -> None:
        due = self._expiry(run)
        if run.status != "lost" and (check := run_rules.next_check(self._world, run)) is not None:
            due = min(due, check)
        self._world.timers.no_later_than((RUN, run.n, ""), due)

    def check(self, run: Run) -> None:
        """The run's timer fired, which it may do early."""
        world = self._world
        now = world.state.now
        if now >= self._expiry(run):
            self._expire(run)
        elif run.status != "lost":
            run_rules.check_time(world, run)
        if run.end is None:
            self.arm(run)

    def _expiry(self, run: Run) -> int:
        policy = self._world.state.policy
        if run.status == "idle":
            return run.last_seen + policy.idle_after
        if run.status == "running" and not run.attached:
            return run.last_seen + policy.silent_after
        return run.last_seen + policy.abandon_after

    def _expire(self, run: Run) -> None:
        now = self._world.state.now
        quiet = say_duration(now - run.last_seen)
        child_seen = max((child.last_seen for child in self._registry.family_of(run)), default=0)
        if child_seen > run.last_seen and run.status != "lost":
            # A parent is quiet while its children work.
            run.last_seen = child_seen
        elif run.status == "idle":
            self.end_by_hub(run, "completed", f"it was idle for {quiet}")
        elif run.status == "running" and not run.attached:
            self.lose(run.host, [run], f"was silent for {quiet}")
        else:
            self.end_by_hub(run, "interrupted", f"nothing was heard of it for {quiet}")

    def end(self, run: Run, status: RunStatus, moment: Moment) -> None:
        pending = self._end_one(run, status, moment)
        reason = "its parent " + ("failed" if status == "failed" else f"was {status}")
        # A loop, not recursion: a chain of children can be any length.
        for child in pending:
            if child.end is None:
                moment = self._record_ending(child, "interrupted", reason)
                pending += self._end_one(child, "interrupted", moment)

    def end_by_hub(self, run: Run, status: RunStatus, reason: str) -> None:
        self.end(run, status, self._record_ending(run, status, reason))

    def _record_ending(self, run: Run, status: RunStatus, reason: str) -> Moment:
        """Put a `run_end` in history, so that the events alone tell how the run ended."""
        world = self._world
        run.end_reason = reason
        streaming.save_chunks(world, run)
        at = run.last.at if status == "completed" else max(run.last.at, world.state.now)
        payload = RunEndPayload("completed" if status == "completed" else "interrupted")
        world.remember(run, at, RunEnd(Meta(run.run_id), payload))
        return moment_at(run, at)

    def _end_one(self, run: Run, status: RunStatus, moment: Moment) -> list[Run]:
        """End a run, and return the children that must follow it."""
        world, registry = self._world, self._registry
        was_lost = run.status == "lost"
        registry.unindex(run)
        del world.state.runs[run.n]
        boundaries.interrupt_all(world, run, moment)
        self._stop_waiting(run, moment, f"run {status}")
        run_rules.resolve_all(world, run, f"run {status}")
        world.timers.cancel((RUN, run.n, ""))
        run.status, run.end, run.last_llm, run.fingerprints = status, moment, None, []
        if not run.interrupted:
            # They only guard interrupted calls from repeated ends, and ended runs are many.
            run.recent_ends = []
        world.changes.runs[run.n] = run
        run_rules.report_ending(world, run)
        registry.retire(run)
        if (parent := registry.parent_of(run)) is not None:
            parent.last_seen = max(parent.last_seen, run.last_seen)
        if was_lost:
            self._review_loss(run.host, "runs ended")
        return [] if status == "completed" else registry.children_of(run)

    def _stop_waiting(self, run: Run, moment: Moment, resolution: str) -> None:
        if run.waiting is not None:
            run.waited_ms += max(0, moment.at - run.waiting.at)
            run.waited_offset = boundaries.waited_offset(run, moment)
            run.waiting = None
            alerts.resolve(self._world, run.alerts.pop("input_needed", None), resolution)

    def lose(self, source_name: str, runs: list[Run], why: str) -> None:
        world, registry = self._world, self._registry
        for run in runs:
            streaming.save_chunks(world, run)
            for call in self._calls(run):
                call_rules.unwatch(world, run, call)
                world.touch(run, call)
            for llm in run.llm.values():
                llm.stalled = False
            run_rules.resolve_all(world, run, "lost")
            run.status, run.end_reason = "lost", f"its source {why}"
            registry.lost[run.n] = world.changes.runs[run.n] = run
            self.arm(run)
        self._report_loss(source_name, [run for run in runs if not run.imported], why)
        if len(registry.lost) > _MAX_LOST:
            for n in sorted(registry.lost)[: len(registry.lost) - _MAX_LOST * 9 // 10]:
                if n in registry.lost:
                    self.end_by_hub(registry.lost[n], "interrupted", "too many runs were lost")

    def _report_loss(self, source_name: str, runs: list[Run], why: str) -> None:
        world = self._world
        source = world.state.sources[source_name]
        runs = [run for run in runs if world.rules.tuning("source_lost", run.agent).enabled]
        earlier = world.state.firing.get(source.lost_alert or "")
        # Runs that fall silent one after another are one loss, unless they are far apart or
        # nobody was told of the first.
        told = earlier.alert if earlier and earlier.announced else None
        if not runs or (told and world.state.now - told.fired_at_ms < _ONE_LOSS_MS):
            return
        alerts.resolve(world, source.lost_alert, "superseded")
        calls = sum(len(run.llm) + len(run.tools) for run in runs)
        message = (
            f"Source {clip(source_name, 100)} {why}, with {len(runs)} run{'s' * (len(runs) != 1)} "
            f"and {calls} call{'s' * (calls != 1)} open."
        )
        agents = sorted({run.agent for run in runs})[:_MAX_AGENTS_NAMED]
        evidence = {"runs": len(runs), "calls": calls, "agents": agents}
        source.lost_alert = alerts.fire(world, "source_lost", message, evidence, run=runs[0])

    def revive(self, run: Run) -> None:
        world = self._world
        del self._registry.lost[run.n]
        run.status, run.end_reason = "running", None
        for boundary in boundaries.all_open(run):
            world.touch(run, boundary)
        for call in self._calls(run):
            boundaries.watch(world, run, call)
        world.changes.runs[run.n] = run
        self.arm(run)
        self._review_loss(run.host, "source returned")

    def _review_loss(self, source_name: str, resolution: str) -> None:
        source = self._world.state.sources.get(source_name)
        if source is None or source.lost_alert is None:
            return
        hosted = self._registry.by_host.get(source_name, {}).values()
        if not any(run.status == "lost" for run in hosted):
            alerts.resolve(self._world, source.lost_alert, resolution)
            source.lost_alert = None

    @staticmethod
    def _calls(run: Run) -> list[LlmCall | ToolCall]:
        return [*run.llm.values(), *run.tools.values()]
