"""`budget_exceeded`: a run, with its sub-agents, has used more than it may."""

from collections.abc import Iterator

from msgspec.structs import replace

from hub.engine.alerts.rules.base import Duration, Number, Rule, RuleOptions, WholeNumber
from hub.engine.state import Run
from hub.parsing.units import clip, say_dollars, say_duration
from hub.wire.alerts import Alert


class Options(RuleOptions, kw_only=True):
    # Zero is no limit.
    cost_usd: Number = 0
    tokens: WholeNumber = 0
    calls: WholeNumber = 0
    llm_calls: WholeNumber = 0
    tool_calls: WholeNumber = 0
    duration: Duration = 0


class BudgetExceeded(Rule[Options]):
    kind = "budget_exceeded"
    defaults = Options()

    def on_usage(self, run: Run) -> None:
        if self.tables and self.options(run) is not self.defaults:
            for overrun in self._overruns(run):
                self._report(run, *overrun)

    def check_again(self, run: Run) -> None:
        self.on_usage(run)

    def holds(self, run: Run, alert: Alert) -> bool:
        now = self.now if run.waiting is None else run.waiting.at
        elapsed = now - run.started_at - run.waited_ms - run.suspended_ms
        return 0 < self.options(run).duration <= elapsed or any(self._overruns(run))

    def _overruns(self, run: Run) -> Iterator[tuple[str, str, float, float]]:
        """Each budget that is passed, but for the duration: words, measure, use and limit."""
        budget, totals = self.options(run), run.totals
        if run.counted_elsewhere is not None:
            totals = replace(totals)
            totals += run.counted_elsewhere
        cost = totals.cost or 0
        if 0 < budget.cost_usd < cost:
            spent, limit = say_dollars(cost, budget.cost_usd), say_dollars(budget.cost_usd)
            yield f"has spent {spent}, past its budget of {limit}", "costUsd", cost, budget.cost_usd
        for measure, noun, used, most in (
            ("tokens", "tokens", totals.usage.input + totals.usage.output, budget.tokens),
            ("calls", "calls", totals.llm_calls + totals.tool_calls, budget.calls),
            ("llmCalls", "model calls", totals.llm_calls, budget.llm_calls),
            ("toolCalls", "tool calls", totals.tool_calls, budget.tool_calls),
        ):
            if 0 < most < used:
                yield f"has used {used:,} {noun}, past its budget of {most:,}", measure, used, most

    def run_deadline(self, run: Run) -> int | None:
        limit = self.options(run).duration
        if not limit or run.status == "waiting" or self._is_reported(run):
            return None
        return run.started_at + run.waited_ms + run.suspended_ms + limit

    def on_run_deadline(self, run: Run) -> None:
        elapsed = self.now - run.started_at - run.waited_ms - run.suspended_ms
        limit = self.options(run).duration
        over = f"has run {say_duration(elapsed)}, past its budget of {say_duration(limit)}"
        self._report(run, over, "durationMs", elapsed, limit)

    def _report(self, run: Run, over: str, measure: str, used: float, limit: float) -> None:
        if not self._is_reported(run):
            self.fire(run, f"{clip(run.agent, 100)} {over}.", {measure: used, "budget": limit})

    def _is_reported(self, run: Run) -> bool:
        """An ancestor's alert covers this run too, unless this one's rule would do more."""
        action = self.options(run).action
        return bool(self.firing(run)) or any(
            alert and (action is None or alert.evidence.get("commandId"))
            for alert in map(self.firing, self.runs.ancestors_of(run))
        )
