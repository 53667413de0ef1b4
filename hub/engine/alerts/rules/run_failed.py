"""`run_failed`: a run has failed. It names the model or tool that the error came from, if any did.

It fires until a later run of the same runner completes, or until that model or tool has recovered.
A run that a block has stopped raises none: that is what the block was set for.
"""

import msgspec

from hub.engine.alerts.causes import (
    NO_WORDS,
    Cause,
    cause_of,
    comes_from_a_block,
    is_wrapped_in,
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
        """A call that failed in other words is not blamed: the run may have handled that."""
        own, memory = cause_of(None, error), self.memory(run, _Memory)
        if memory.long_error and memory.long_error[0] == digest_key(error or ""):
            return memory.long_error[1]
        last = memory.failures[0] if memory.last_call_failed else None
        same = [each for each in memory.failures if each.fingerprint == own.fingerprint]
        if same:
            # A sub-agent's failure comes first: the tool that ran it only passed the error on.
            return _in_words_of(own, min(same, key=lambda each: each.error is not None))
        for failure in memory.failures:
            if error and failure.error and is_wrapped_in(error, failure.error, failure is last):
                return failure
        if last is not None and error is None:
            return last
        if last is not None and last.error == NO_WORDS:
            return _in_words_of(own, last)
        cut_short = {
            cause_of(call)
            for call in run.interrupted.values()
            if isinstance(call, Call) and call.end == run.end
        }
        if len(cut_short) == 1 and not self.state.replays_old_entry:
            return _in_words_of(own, cut_short.pop())
        return own

    def _remember(self, run: Run, cause: Cause) -> None:
        memory = self.memory(run, _Memory)
        memory.failures = [cause, *memory.failures][:_REMEMBERED_FAILURES]
        memory.last_call_failed = False

    def _recover_after(self, agent: str) -> int:
        return self.options_for(agent, "").recover_after


def _in_words_of(own: Cause, blamed: Cause) -> Cause:
    return msgspec.structs.replace(blamed, error=own.error, fingerprint=own.fingerprint)
