"""`run_failed`: a run has failed. It fires until a later run of the same runner completes."""

from hub.engine.alerts.rules.base import LastingOptions, Rule
from hub.engine.state import Run
from hub.parsing.units import clip, clip_middle
from hub.wire.live import RunStatus


class RunFailed(Rule[LastingOptions]):
    kind = "run_failed"
    defaults = LastingOptions(severity="critical")

    def on_status_change(self, run: Run, before: RunStatus) -> None:
        if run.status == "failed":
            cause, lasts = run.error or run.outcome, self.options(run).resolve_after
            ending = f": {clip_middle(cause, 300)}" if cause else "."
            message = f"{clip(run.agent, 100)} failed{ending}"
            self.fire_lasting(run, message, {"error": cause}, group=run.runner, resolve_after=lasts)
        elif run.status == "completed" and not run.imported:
            for failure in self.alerts.in_group(self.kind, run.runner):
                # A run that had started before the failure says nothing about a recovery.
                if failure.run_count < run.n:
                    self.alerts.resolve(failure.alert.id, "recovered")
