"""`llm_stalled`: a model has sent nothing for too long."""

import math

from hub.engine.alerts.rules.base import Duration, Rule, RuleOptions
from hub.engine.policy import MINUTE
from hub.engine.state import Call, LlmCall, Run
from hub.parsing.units import clip, counted, say_duration
from hub.wire.alerts import Alert


class Options(RuleOptions, kw_only=True):
    # Zero is no limit.
    after: Duration = MINUTE
    first_token_after: Duration = 5 * MINUTE


class LlmStalled(Rule[Options]):
    kind = "llm_stalled"
    defaults = Options()

    def call_deadline(self, run: Run, call: Call) -> int | None:
        if type(call) is not LlmCall or self.firing(run, call):
            return None
        limit = self._limit(run, call)
        return call.last_token_at + limit if limit else None

    def on_call_deadline(self, run: Run, call: Call) -> None:
        assert type(call) is LlmCall
        silent = self.now - call.last_token_at
        model, time = clip(call.model or "The model", 100), say_duration(silent)
        message = (
            f"{model} has been silent for {time} after {counted(call.tokens, 'token')}."
            if call.tokens
            else f"{model} has sent {'nothing more' if call.progressed else 'no token'} in {time}."
        )
        evidence = {"silentMs": silent, "tokens": call.tokens}
        self.fire(run, message, evidence, about=call, threshold=self._limit(run, call))

    def on_output(self, run: Run, call: LlmCall) -> None:
        self.resolve(run, "resumed", call)

    def holds(self, run: Run, alert: Alert) -> bool:
        call = self.call_of(run, alert)
        if type(call) is not LlmCall:
            return False
        return 0 < self._limit(run, call) <= self.time_for(call) - call.last_token_at

    def _limit(self, run: Run, call: LlmCall) -> int:
        options = self.options(run)
        limit = options.after if call.tokens or call.progressed else options.first_token_after
        return limit and max(limit, math.ceil(call.stall_after or 0))
