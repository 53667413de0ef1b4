"""`budget_exceeded`: a run has used more money, tokens or time than it may."""

from hub.engine.rules.base import Duration, Number, Rule, RuleOptions, WholeNumber
from hub.engine.state import Run
from hub.wire.units import clip, say_duration


class Options(RuleOptions, kw_only=True):
    # Zero is no limit.
    cost_usd: Number = 0
    tokens: WholeNumber = 0
    duration: Duration = 0


class BudgetExceeded(Rule[Options]):
    kind = "budget_exceeded"
    defaults = Options()

    def on_usage(self, run: Run) -> None:
        budget = self.options(run)
        cost, tokens = run.cost or 0, run.usage.input + run.usage.output
        if 0 < budget.cost_usd < cost:
            over = f"has spent ${cost:.4g}, past its budget of ${budget.cost_usd:.4g}"
            self._report(run, over, "costUsd", cost, budget.cost_usd)
        elif 0 < budget.tokens < tokens:
            over = f"has used {tokens:,} tokens, past its budget of {budget.tokens:,}"
            self._report(run, over, "tokens", tokens, budget.tokens)

    def run_deadline(self, run: Run) -> int | None:
        limit = self.options(run).duration
        if not limit or run.status == "waiting" or self.firing(run):
            return None
        return run.started_at + run.waited_ms + limit

    def on_run_deadline(self, run: Run) -> None:
        elapsed, limit = self.now - run.started_at - run.waited_ms, self.options(run).duration
        over = f"has run {say_duration(elapsed)}, past its budget of {say_duration(limit)}"
        self._report(run, over, "durationMs", elapsed, limit)

    def _report(self, run: Run, over: str, measure: str, used: float, limit: float) -> None:
        self.fire(run, f"{clip(run.agent, 100)} {over}.", {measure: used, "budget": limit})
