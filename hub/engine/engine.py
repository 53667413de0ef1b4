"""The fold itself: records in, changes and the next deadline out."""

from typing import Any

from hub.engine import checkpoints, reconfiguration, records, sign_outs
from hub.engine.alerts import deliveries
from hub.engine.calls import costs, timing
from hub.engine.changes import Changes, DecisionChange, Receipt
from hub.engine.context import FoldContext
from hub.engine.control import claims, durable, issuing, presence
from hub.engine.control.issuing import Exact
from hub.engine.records import Entry, Record
from hub.engine.runs import deletion, lifecycle, reopening, suspension
from hub.engine.runs.idleness import is_inferred
from hub.engine.sources import intake, members
from hub.engine.state import TimerKey, trim
from hub.engine.timers import (
    ALERT,
    BLOCK,
    COMMAND,
    INCIDENT,
    LLM,
    RUN,
    SILENCE,
    SOURCE,
    TOOL,
    WAITS,
)
from hub.wire.base import ConflictError
from hub.wire.commands import CONTROL_FOR, Command

_MAX_WRITERS = 1000
# More than this wait for the next tick, so that a burst of alerts does not hold up ingest.
_MAX_TIMERS_A_TICK = 500


class Engine:
    def __init__(self, checkpoint: checkpoints.Checkpoint | None = None) -> None:
        self.state = checkpoints.load(checkpoint)
        self.context = FoldContext(self.state)
        self.runs = self.context.runs
        self.checkpointer = checkpoints.Checkpointer(self.state)

    def checkpoint(self) -> checkpoints.Checkpoint:
        """Call only between entries, once their changes have been taken."""
        return self.checkpointer.take(list(self.context.timers))

    def next_deadline(self) -> int | None:
        """When the driver should next log a `Tick`."""
        return self.context.timers.next_deadline()

    def take_changes(self) -> Changes:
        changes = self.context.tracker.take()
        self.checkpointer.changed.update(changes.run_numbers())
        return changes

    def begin(self, entry: Entry[Any]) -> bool:
        """Move to an entry's time. False means that its records were folded before."""
        state = self.state
        last = state.writers.pop(entry.writer, 0)
        state.writers[entry.writer] = max(last, entry.serial)
        trim(state.writers, _MAX_WRITERS)
        state.entry_version = entry.version
        members.allow_for_outage(self.context, entry.at)
        state.now = max(state.now, entry.at)
        # In a cluster other nodes may have been listening, and `members` allows for outages.
        if entry.suspended_ms and entry.serial > last and not state.members:
            suspension.on_resume(self.context, entry.suspended_ms)
        return entry.serial > last

    def apply(self, record: Record) -> Receipt | None:
        try:
            return self._apply(record)
        finally:
            if self.runs.unstored:
                self.runs.store_ended()

    def _apply(self, record: Record) -> Receipt | None:
        ctx, state, changes = self.context, self.state, self.context.tracker.changes
        match record:
            case records.EventBatch():
                return intake.apply_batch(ctx, record)
            case records.MergedTokens():
                return intake.apply_merged(ctx, record)
            case records.Tick():
                for _ in range(_MAX_TIMERS_A_TICK):
                    key = ctx.timers.pop_due(state.now)
                    if key is None:
                        break
                    self._on_timer(key)
            case records.SourceConnected():
                members.connect(ctx, record.node, record.source)
            case records.SourceDisconnected():
                members.disconnect(ctx, record.node, record.source, clean=record.clean)
            case records.EpochsChanged():
                members.change_epochs(ctx, record)
            case records.ConnectedSources():
                members.set_connected(ctx, record)
            case records.NodeHeartbeat():
                return members.heartbeat(ctx, record)
            case records.Configure():
                state.hub_id = state.hub_id or record.hub_id
                if record.hub_id != state.log_id:
                    state.log_id = record.hub_id
                    durable.on_restore(ctx)
                if record.policy != state.policy:
                    reconfiguration.set_policy(ctx, record.policy)
                for source in state.sources.values():
                    presence.on_sockets(ctx, source)
            case records.SetRule():
                return reconfiguration.set_rule(ctx, record)
            case records.RemoveRule():
                return reconfiguration.remove_rule(ctx, record)
            case records.ListPrices():
                costs.set_list_prices(state, record)
            case records.SendCommand():
                receipt = self._send(record)
                if receipt.command is not None:
                    ctx.audit(record.by, f"command.{record.command.action}", record.run)
                return receipt
            case records.ClaimCommand() | records.OfferCommand():
                return self._change_claim(record)
            case records.RecallRuns():
                reopening.recall(ctx, record)
            case records.Acknowledge():
                if record.alert_id in state.firing:
                    self._acknowledge(record.alert_id, record.by)
                    ctx.audit(record.by, "alert.acknowledge", record.alert_id)
            case records.AcknowledgeIncident():
                if record.id in state.incidents:
                    for id in ctx.alerts.incidents.acknowledge(record.id, record.by):
                        self._acknowledge(id, record.by)
                    ctx.audit(record.by, "incident.acknowledge", record.id)
            case records.AddSilence():
                ctx.alerts.add_silence(record.id, record.silence, record.by)
                ctx.audit(record.by, "silence.add", record.id)
            case records.EndSilence():
                ctx.alerts.end_silence(record.id)
                ctx.audit(record.by, "silence.end", record.id)
            case records.AddBlock():
                return self._add_block(record)
            case records.EndBlock():
                ctx.blocks.end(record.id, record.by)
            case records.Audit():
                ctx.audit(record.by, record.action, record.target)
            case records.SignOut():
                sign_outs.add(state, record)
            case records.RegisterTargets():
                deliveries.register_targets(state, record)
            case records.RetryTarget():
                deliveries.retry(state, record.target)
            case records.TargetTested():
                deliveries.note_test(state, record)
            case records.Delivered():
                deliveries.note_progress(state, record)
                changes.deliveries += record.deliveries
            case records.Exported():
                deliveries.note_export(state, record)
            case records.ResendExport():
                deliveries.resend_export(state)
            case records.LogPosted():
                intake.log_posted(ctx, record.event, state.now)
            case records.LogOutcome():
                changes.decisions.append(DecisionChange(record.id, state.now, record.outcome))
            case records.ImportTiming():
                timing.import_timing(state, record.agent, record.tools)
            case records.DeleteRuns():
                return deletion.delete(ctx, record)
            case records.ForgetRuns():
                deletion.forget(ctx, record.runs)
        return None

    def _acknowledge(self, alert_id: str, by: str | None) -> None:
        self.context.alerts.acknowledge(alert_id, by)
        self.context.rules.on_acknowledge(self.state.firing[alert_id].alert)

    def _on_timer(self, key: TimerKey) -> None:
        ctx = self.context
        kind, n, name = key
        if kind == SOURCE:
            if name in self.state.sources:
                lifecycle.on_source_timer(ctx, self.state.sources[name])
        elif kind == RUN and name == WAITS:
            presence.on_timer(ctx, self.state.runs[n])
        elif kind == RUN:
            lifecycle.on_timer(ctx, self.state.runs[n])
        elif kind in (TOOL, LLM):
            run = self.state.runs[n]
            ctx.tracker.mark(run)
            ctx.rules.check_call(run, run.tools[name] if kind == TOOL else run.llm[name])
        elif kind == ALERT:
            ctx.alerts.resolve(name, "expired")
        elif kind == INCIDENT:
            ctx.alerts.resolve_incident(name, "recovered")
        elif kind == SILENCE:
            ctx.alerts.end_silence(name)
        elif kind == BLOCK:
            ctx.blocks.end(name)
        elif kind == COMMAND:
            ctx.commands.expire(name, "its source never answered")

    def _add_block(self, record: records.AddBlock) -> Receipt:
        try:
            return Receipt(block=self.context.blocks.add(record.id, record.block, record.by))
        except ConflictError as error:
            return Receipt(refusals=[(0, str(error))])

    def _send_to_ended(self, record: records.SendCommand) -> Command:
        """A run that only seemed to have ended can still be stopped before its next call."""
        run = self.runs.find(*record.name) if record.name else None
        if run is None or run.id != record.run or not is_inferred(run.end_reason):
            raise ConflictError("the run has ended")
        if CONTROL_FOR.get(record.command.action) not in {"cancel", "pause"} & {*run.controls}:
            raise ConflictError("the run has ended")
        return issuing.issue_to_resting(self.context.commands, run, record.command, record.by)

    def _send(self, record: records.SendCommand) -> Receipt:
        exact = Exact(record.exact_text, record.exact_args)
        if exact != Exact():
            # Even if the command is refused.
            self.context.tracker.changes.secret_in_log = True
        run = self.runs.by_id(record.run)
        try:
            if run is None:
                return Receipt(command=self._send_to_ended(record))
            command = issuing.issue(self.context.commands, run, record.command, record.by, exact)
        except ConflictError as error:
            return Receipt(refusals=[(0, str(error))])
        presence.watch(self.context, run)
        if command.action == "end":
            reason = f"{record.by} ended it"
            lifecycle.end_by_hub(self.context, run, "interrupted", reason, on_purpose=True)
        elif command.durable:
            # The run's next wait may now be the one that needs a person.
            lifecycle.arm(self.context, run)
        return Receipt(command=command)

    def _change_claim(self, record: records.ClaimCommand | records.OfferCommand) -> Receipt:
        ctx = self.context
        try:
            if isinstance(record, records.ClaimCommand):
                receipt = Receipt(frame=claims.claim(ctx, record))
            else:
                receipt = Receipt(command=claims.offer_again(ctx, record))
        except ConflictError as error:
            return Receipt(refusals=[(0, str(error))])
        run, _ = ctx.commands.wait_of(ctx.commands.durable[record.id])
        presence.watch(ctx, run)
        return receipt
