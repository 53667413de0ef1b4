"""`tool_unusual`: a tool call is far slower than usual, though not yet at its slow threshold."""

import math
from typing import Annotated

from hub.engine.alerts.rules.base import Duration, Number, Rule, RuleOptions
from hub.engine.calls import timing
from hub.engine.policy import SECOND
from hub.engine.state import Call, Run, ToolCall
from hub.parsing import values
from hub.wire.alerts import Alert


class Options(RuleOptions, kw_only=True):
    after: Duration = 5 * SECOND
    multiplier: Number = 3
    min_samples: Annotated[int, values.whole(1, timing.WINDOW)] = 20


class ToolUnusual(Rule[Options]):
    kind = "tool_unusual"
    defaults = Options(severity="info")
    per_tool = True

    def call_deadline(self, run: Run, call: Call) -> int | None:
        limit = self._limit(run, call) if type(call) is ToolCall else None
        return None if limit is None else call.running_since + math.ceil(limit)

    def on_call_deadline(self, run: Run, call: Call) -> None:
        if type(call) is ToolCall and (limit := self._limit(run, call)) is not None:
            message, evidence = timing.explain_slow(self.state, run, call, limit)
            self.fire(run, message, evidence, about=call, threshold=limit)

    def holds(self, run: Run, alert: Alert) -> bool:
        call = self.call_of(run, alert)
        samples = timing.samples_of(self.state, run.agent, alert.tool_name or "")
        if call is None or samples is None or not samples.recent or not self.policy.slow_alerts:
            return False
        options = self.options(run, call)
        limit = max(options.after, options.multiplier * timing.percentile(samples, 0.99))
        return self.time_for(call) - call.running_since >= limit

    def _limit(self, run: Run, call: ToolCall) -> float | None:
        if call.untimed:
            return None
        options = self.options(run, call)
        samples = timing.samples_of(self.state, run.agent, call.name)
        known = samples is not None and len(samples.recent) >= options.min_samples
        if not (samples and known and self.state.policy.slow_alerts) or self.firing(run, call):
            return None
        limit: float = options.after
        # A percentile needs a sort, so it is worked out only for the few calls that last this long.
        if self.now - call.running_since >= limit:
            limit = max(limit, options.multiplier * timing.percentile(samples, 0.99))
        return limit if call.threshold is None or limit < call.threshold else None
