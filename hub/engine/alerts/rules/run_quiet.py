"""`run_quiet`: a run with work open has gone silent, though its source is still sending."""

from hub.engine.alerts.rules.base import LastingOptions, Rule
from hub.engine.state import Run
from hub.parsing.units import clip, counted, say_duration
from hub.wire.live import RunStatus


class RunQuiet(Rule[LastingOptions]):
    kind = "run_quiet"
    defaults = LastingOptions()
    replayable = False

    def on_run_quiet(self, run: Run) -> None:
        quiet, calls = self.now - run.last_seen, len(run.calls)
        message = (
            f"A run of {clip(run.agent, 100)} is lost: it has sent nothing "
            f"for {say_duration(quiet)}, with {counted(calls, 'call')} open. "
            "Its source is still there."
        )
        evidence, lasts = {"quietMs": quiet, "calls": calls}, self.options(run).resolve_after
        self.fire_lasting(run, message, evidence, group=run.id, resolve_after=lasts)

    def on_status_change(self, run: Run, before: RunStatus) -> None:
        if before == "lost":
            how = f"run {run.status}" if run.end else "resumed"
            self.alerts.resolve_group(self.kind, run.id, how)
