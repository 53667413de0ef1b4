"""`source_lost`: a source is gone, and left work open. One alert covers the runs lost together."""

from hub.engine.alerts.rules.base import LastingOptions, Rule
from hub.engine.blocks.store import Subject
from hub.engine.state import Run, Source
from hub.engine.upgrades import losses
from hub.parsing.units import clip, counted
from hub.wire.live import RunStatus

_AGENTS_AN_ALERT = 1000


class SourceLost(Rule[LastingOptions]):
    kind = "source_lost"
    defaults = LastingOptions(severity="critical")
    replayable = False

    def on_runs_lost(self, runs: list[Run], why: str) -> None:
        source = runs[0].host
        runs = [run for run in runs if not run.imported and self.options(run).enabled]
        if self.state.replays_old_entry:
            runs = losses.not_told_lately(self.alerts, self.now, source, runs)
        agents = sorted({run.agent for run in runs})
        for at in range(0, len(agents), _AGENTS_AN_ALERT):
            named = set(agents[at : at + _AGENTS_AN_ALERT])
            self._fire_for([run for run in runs if run.agent in named], why)

    def _fire_for(self, runs: list[Run], why: str) -> None:
        source, calls = runs[0].host, sum(len(run.llm) + len(run.tools) for run in runs)
        left_open = f"{counted(len(runs), 'run')} and {counted(calls, 'call')}"
        agents = sorted({run.agent for run in runs})
        self.fire_lasting(
            runs[0],
            f"Source {clip(source, 100)} {why}, with {left_open} open.",
            {"runs": len(runs), "calls": calls, "agents": agents},
            group=source,
            resolve_after=self.options(runs[0]).resolve_after,
            subject=Subject({"source": source}),
        )

    def on_status_change(self, run: Run, before: RunStatus) -> None:
        if before == "lost" and run.host not in self.runs.lost_by_host:
            how = "runs ended" if run.end else "source returned"
            self.alerts.resolve_group(self.kind, run.host, how)

    def on_source_connect(self, source: Source) -> None:
        self.alerts.resolve_group(self.kind, source.name, "source returned")
