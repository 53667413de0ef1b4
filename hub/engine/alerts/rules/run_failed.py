"""`run_failed`: a run has failed. It names the model or tool that the error came from, if any did.

It fires until a later run of the same runner completes, or until that model or tool has recovered.
A run that a block has stopped raises none: that is what the block was set for.
"""

import msgspec

from hub.engine.alerts.blame import blame
from hub.engine.alerts.causes import (
    Cause,
    cause_of,
    comes_from_a_block,
    subject_of,
    was_stopped,
)
from hub.engine.alerts.rules.base import Duration, LastingOptions, Rule
from hub.engine.policy import MINUTE
from hub.engine.runs.index import digest_key
from hub.engine.state import ERROR_CHARS, Call, Run
from hub.parsing.units import clip, clip_middle
from hub.wire.live import RunStatus

_REMEMBERED_FAILURES = 3


class Options(LastingOptions, kw_only=True):
    recover_after: Duration = MINUTE


class _Memory(msgspec.Struct):
    # The run's latest failed calls and sub-agents, last first.
    failures: list[Cause] = []
    last_call_failed: bool = False
    # The latest error that is too long for a run to keep whole: a digest of what it would keep.
    long_error: tuple[str, Cause] | None = None


class RunFailed(Rule[Options]):
    kind = "run_failed"
    defaults = Options(severity="critical")

    def on_call_end(self, run: Run, call: Call) -> None:
        incidents = self.alerts.incidents
        if call.error is None:
            if self.kind in run.rule_state:
                self.memory(run, _Memory).last_call_failed = False
            if incidents.failing and not run.imported:
                incidents.note_success(subject_of(call), self._recover_after)
        elif not (run.imported or self.state.replays_old_entry or was_stopped(run, call)):
            cause = cause_of(call, call.error)
            incidents.note_failure(cause)
            self._remember(run, cause)
            memory = self.memory(run, _Memory)
            memory.last_call_failed = True
            if len(call.error) > ERROR_CHARS:
                memory.long_error = digest_key(clip_middle(call.error, ERROR_CHARS)), cause

    def on_status_change(self, run: Run, before: RunStatus) -> None:
        if run.status == "failed" and not comes_from_a_block(run.error):
            self._fire(run)
        elif run.status == "completed" and not run.imported:
            for failure in self.alerts.in_group(self.kind, run.runner):
                # A run that had started before the failure says nothing about a recovery.
                if failure.run_count < run.n:
                    self.alerts.resolve(failure.alert.id, "recovered")

    def _fire(self, run: Run) -> None:
        error = run.error or run.outcome
        cause = self._blame(run, error)
        subject = cause.tool_name or cause.model
        message = f"{clip(run.agent, 100)} failed"
        message += f" calling {clip(subject, 100)}" if subject else ""
        message += f": {cause.error}" if cause.error else "."
        lasts = self.options(run).resolve_after
        self.fire_lasting(
            run, message, {"error": error}, group=run.runner, resolve_after=lasts, cause=cause
        )
        parent = self.runs.by_id(run.parent_id)
        if parent is not None and subject and cause.error:
            # Only the digest, since the parent can outlive a deleted child.
            self._remember(parent, msgspec.structs.replace(cause, error=None))

    def _blame(self, run: Run, error: str | None) -> Cause:
        memory = self.memory(run, _Memory)
        long_digest, long_cause = memory.long_error or (None, None)
        cut_short = {
            cause_of(call)
            for call in run.interrupted.values()
            if isinstance(call, Call) and call.end == run.end
        }
        return blame(
            error,
            memory.failures,
            last=memory.failures[0] if memory.last_call_failed else None,
            shortened=long_cause if long_digest == digest_key(error or "") else None,
            cut_short=set() if self.state.replays_old_entry else cut_short,
        ).cause

    def _remember(self, run: Run, cause: Cause) -> None:
        memory = self.memory(run, _Memory)
        memory.failures = [cause, *memory.failures][:_REMEMBERED_FAILURES]
        memory.last_call_failed = False

    def _recover_after(self, agent: str) -> int:
        return self.options_for(agent, "").recover_after
