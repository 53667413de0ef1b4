"""The fold itself: records in, changes and the next deadline out."""

from typing import Any

import msgspec

from hub.engine import alerts, call_rules, deliveries, records, timers, timing
from hub.engine.changes import Changes, PostedDecision, PostedExecution, Receipt
from hub.engine.intake import Intake
from hub.engine.lifecycle import Lifecycle
from hub.engine.members import Members
from hub.engine.records import Entry, Record
from hub.engine.registry import MAX_RETIRED, Registry, names_of
from hub.engine.sources import Sources
from hub.engine.state import State, TimerKey, pair, trim
from hub.engine.world import PriceList, World

_MAX_WRITERS = 1000
# More than this wait for the next tick, so that a burst of alerts does not hold up ingest.
_MAX_TIMERS_A_TICK = 500


class Engine:
    def __init__(self, price_list: PriceList, checkpoint: bytes | None = None) -> None:
        self.state = State() if checkpoint is None else msgspec.json.decode(checkpoint, type=State)
        self.world = World(self.state, price_list)
        self.registry = Registry(self.state)
        self._lifecycle = Lifecycle(self.world, self.registry)
        self._sources = Sources(self.world, self.registry, self._lifecycle)
        self._members = Members(self.world, self._sources)
        self._intake = Intake(self.world, self.registry, self._lifecycle, self._sources)

    def checkpoint(self) -> bytes:
        return msgspec.json.encode(
            msgspec.structs.replace(self.state, timers=list(self.world.timers))
        )

    def next_deadline(self) -> int | None:
        """When the driver should next log a `Tick`."""
        return self.world.timers.next_deadline()

    def take_changes(self) -> Changes:
        changes, self.world.changes = self.world.changes, Changes()
        return changes

    def begin(self, entry: Entry[Any]) -> bool:
        """Move to an entry's time. False means that its records were folded before."""
        state = self.state
        last = state.writers.pop(entry.writer, 0)
        state.writers[entry.writer] = max(last, entry.serial)
        trim(state.writers, _MAX_WRITERS)
        self._members.advance(entry.at)
        state.now = max(state.now, entry.at)
        return entry.serial > last

    def apply(self, record: Record) -> Receipt | None:
        if type(record) is records.EventBatch:
            return self._intake.apply(record)
        world, state = self.world, self.state
        match record:
            case records.Tick():
                for _ in range(_MAX_TIMERS_A_TICK):
                    if (key := world.timers.pop_due(state.now)) is None:
                        break
                    self._fire(key)
            case records.SourceConnected():
                self._members.heard_of(record.node)
                self._sources.join(record.node, record.source)
            case records.SourceDisconnected():
                self._sources.leave(record.node, record.source, clean=record.clean)
            case records.ConnectedSources():
                self._members.rollcall(record)
            case records.NodeHeartbeat():
                return self._members.beat(record)
            case records.Configure():
                self._configure(record)
            case records.Acknowledge():
                alerts.acknowledge(world, record.alert_id)
            case records.AddSilence():
                alerts.add_silence(world, record.id, record.silence)
            case records.EndSilence():
                alerts.end_silence(world, record.id)
            case records.RegisterTargets():
                deliveries.enlist(state, record)
            case records.Delivered():
                deliveries.note(world, record)
            case records.LogDecision() | records.LogOutcome():
                world.changes.decisions.append(PostedDecision(state.now, record))
            case records.LogExecution():
                state.boundary_count += 1
                posted = PostedExecution(state.boundary_count, state.now, record)
                world.changes.executions.append(posted)
            case records.ImportTiming():
                timing.import_timing(state, record.agent, record.tools)
            case records.DeleteRun():
                self._forget(record)
        return None

    def _fire(self, key: TimerKey) -> None:
        world, (kind, n, name) = self.world, key
        match kind:
            case timers.SOURCE:
                self._sources.stayed_away(name)
            case timers.RUN:
                self._lifecycle.check(self.state.runs[n])
            case timers.TOOL:
                call_rules.check_tool(world, self.state.runs[n], self.state.runs[n].tools[name])
            case timers.LLM:
                call_rules.check_llm(world, self.state.runs[n], self.state.runs[n].llm[name])
            case timers.ALERT:
                alerts.resolve(world, name, "expired")
            case timers.SILENCE:
                alerts.end_silence(world, name)

    def _configure(self, record: records.Configure) -> None:
        state = self.state
        state.hub_id = state.hub_id or record.hub_id
        if record.policy != state.policy:
            self.world.follow(record.policy)
            for run in state.runs.values():
                self._lifecycle.arm(run)

    def _forget(self, record: records.DeleteRun) -> None:
        run = self.registry.find(record.source, record.run_id)
        if run is not None and run.id == record.id:
            if run.end is None:
                self._lifecycle.end_by_hub(run, "interrupted", "it was deleted")
            self.registry.forget(pair(run.source, run.run_id))
            self.state.deleted |= dict.fromkeys(pair(*name) for name in names_of(run))
            trim(self.state.deleted, MAX_RETIRED)
        for firing in list(self.state.firing.values()):
            if firing.alert.run == record.id and firing.alert.kind == "run_failed":
                alerts.resolve(self.world, firing.alert.id, "deleted")
        self.world.changes.forgotten.append(record)
