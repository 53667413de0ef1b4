"""`tool_slow`: a tool call is still running at its threshold."""

import math
from typing import Annotated, Self

from hub.engine.alerts.rules.base import PositiveDuration, Rule, RuleOptions
from hub.engine.calls import timing
from hub.engine.state import Call, Run, Samples, ToolCall
from hub.parsing import values
from hub.parsing.units import say_duration
from hub.wire.alerts import Alert
from hub.wire.decisions import Threshold


class Options(RuleOptions, kw_only=True):
    # Zero means that the threshold is learned.
    after: PositiveDuration = 0
    # Whether `after` beats a call's own `slowAfterMs`.
    override: Annotated[bool, values.switch] = False


class ToolSlow(Rule[Options]):
    kind = "tool_slow"
    defaults = Options()
    per_tool = True

    def on_call_start(self, run: Run, call: Call) -> None:
        if type(call) is ToolCall:
            samples = timing.note_asked(self.state, run.agent, call.name, call.slow_after)
            call.threshold = self._threshold(run.agent, call.name, call.slow_after, samples)

    def on_call_restated(self, run: Run, call: ToolCall) -> None:
        self.on_call_start(run, call)

    def update_call(self, run: Run, call: Call, old: Self) -> bool:
        if type(call) is not ToolCall or call.untimed:
            return False
        samples = timing.samples_of(self.state, run.agent, call.name)
        given = run.agent, call.name, call.slow_after, samples
        threshold = self._threshold(*given)
        # What has been learned since the call began must not move a threshold by itself.
        if threshold == old._threshold(*given):
            return False
        call.threshold = threshold
        return True

    def holds(self, run: Run, alert: Alert) -> bool:
        call = self.call_of(run, alert)
        if type(call) is not ToolCall or call.threshold is None:
            return False
        return self.time_for(call) - call.running_since >= call.threshold

    def call_deadline(self, run: Run, call: Call) -> int | None:
        if type(call) is not ToolCall or call.threshold is None or self.firing(run, call):
            return None
        return call.running_since + math.ceil(call.threshold)

    def on_call_deadline(self, run: Run, call: Call) -> None:
        assert type(call) is ToolCall and call.threshold is not None
        message, evidence = timing.explain_slow(self.state, run, call, call.threshold)
        self.fire(run, message, evidence, about=call, threshold=call.threshold)

    def _threshold(
        self, agent: str, tool: str, asked: float | None, samples: Samples | None
    ) -> float | None:
        policy, options = self.policy, self.options_for(agent, tool)
        if not policy.slow_alerts or not options.enabled:
            return None
        if options.after and (options.override or asked is None):
            return options.after
        if asked is not None:
            return asked
        count, longest = timing.evidence(samples)
        if count < policy.slow_min_samples:
            return policy.slow_default
        return max(policy.slow_floor, math.ceil(policy.slow_multiplier * longest))

    def describe(self, samples: Samples) -> Threshold:
        """The threshold that the tool's next call would get, and why."""
        policy, agent, tool = self.policy, samples.agent, samples.tool
        options = self.options_for(agent, tool)
        threshold = self._threshold(agent, tool, samples.asked, samples)
        count, longest = timing.evidence(samples)
        learned = f"{policy.slow_multiplier:g} times the longest of {count} calls"
        if threshold is None:
            reason = "slow alerts are off"
        elif options.after and (options.override or samples.asked is None):
            reason = "set by a rule"
        elif samples.asked is not None:
            reason = "set by the agent, as it was on the latest call"
        elif count < policy.slow_min_samples:
            reason = f"the default, until {policy.slow_min_samples} calls have finished"
        elif threshold == policy.slow_floor:
            reason = f"the floor, since {learned} ({say_duration(longest)}) is not above it"
        else:
            reason = f"{learned} ({say_duration(longest)})"
        return Threshold(agent, tool, threshold, reason, count)
