"""`input_needed`: a run has waited a while for a person. The alert is about its oldest wait."""

from hub.engine.alerts.rules.base import Duration, Rule, RuleOptions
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
        if not run.waits or self.firing(run):
            return None
        return _oldest(run).start.at + self.options(run).after

    def on_run_deadline(self, run: Run) -> None:
        wait = _oldest(run)
        waited = self.now - wait.start.at
        reason = f": {clip(wait.reason, _REASON_CHARS)}" if wait.reason else "."
        message = f"{clip(run.agent, 100)} has waited {say_duration(waited)} for a person{reason}"
        evidence = {"waitedMs": waited, "waitId": wait.id}
        if len(wait.reason or "") > _REASON_CHARS:
            evidence["reasonCut"] = True
        call = run.tools.get(wait.scope)
        self.fire(run, message, evidence, call=call, threshold=self.options(run).after)

    def holds(self, run: Run, alert: Alert) -> bool:
        return bool(run.waits) and self.now - _oldest(run).start.at >= self.options(run).after

    def on_wait_end(self, run: Run, wait: Wait) -> None:
        if not run.waits or wait.n < _oldest(run).n:
            self.resolve(run, wait.resolution or "ended", by=wait.resolved_by)


def _oldest(run: Run) -> Wait:
    return next(iter(run.waits.values()))
