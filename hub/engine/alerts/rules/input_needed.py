"""`input_needed`: a run has waited a while for a person. The alert is about its oldest wait."""

from hub.engine.alerts.rules.base import Duration, Rule, RuleOptions
from hub.engine.control import waits
from hub.engine.policy import SECOND
from hub.engine.state import Run, Wait
from hub.parsing.units import clip, say_duration
from hub.wire.alerts import Alert

_REASON_CHARS = 300


class Options(RuleOptions, kw_only=True):
    after: Duration = 30 * SECOND


class InputNeeded(Rule[Options]):
    kind = "input_needed"
    defaults = Options(severity="info")

    def run_deadline(self, run: Run) -> int | None:
        wait = _oldest(run)
        if wait is None or self.firing(run):
            return None
        return wait.start.at + self.options(run).after

    def on_run_deadline(self, run: Run) -> None:
        wait = _oldest(run)
        assert wait is not None
        waited = self.now - wait.start.at
        reason = f": {clip(wait.reason, _REASON_CHARS)}" if wait.reason else "."
        message = f"{clip(run.agent, 100)} has waited {say_duration(waited)} for a person{reason}"
        evidence = {"waitedMs": waited, "waitId": wait.id}
        if len(wait.reason or "") > _REASON_CHARS:
            evidence["reasonCut"] = True
        call = run.tools.get(wait.scope)
        self.fire(run, message, evidence, call=call, threshold=self.options(run).after)

    def holds(self, run: Run, alert: Alert) -> bool:
        wait = _oldest(run)
        return wait is not None and self.now - wait.start.at >= self.options(run).after

    def on_wait_end(self, run: Run, wait: Wait) -> None:
        oldest = _oldest(run)
        if oldest is None or wait.n < oldest.n:
            self.resolve(run, wait.resolution or "ended", by=wait.resolved_by)

    def on_answers_change(self, run: Run) -> None:
        alert = self.firing(run)
        wait = waits.find(run, alert.evidence["waitId"]) if alert else None
        if wait is not None and not _needs_a_person(wait):
            self.resolve(run, wait.resolution or "answered", by=wait.resolved_by)


def _needs_a_person(wait: Wait) -> bool:
    """A durable wait that has its answer needs only a worker, which may come much later."""
    return not (wait.durable and wait.answered_by)


def _oldest(run: Run) -> Wait | None:
    return next(filter(_needs_a_person, run.waits.values()), None)
