"""`tool_slow`: a tool call is still running at its threshold."""

import math

from hub.engine.alerts.rules.base import PositiveDuration, Rule, RuleOptions
from hub.engine.calls import timing
from hub.engine.state import Call, Run, Samples, ToolCall
from hub.parsing.units import say_duration
from hub.wire.decisions import Threshold


class Options(RuleOptions, kw_only=True):
    # Zero means that the threshold is learned.
    after: PositiveDuration = 0


class ToolSlow(Rule[Options]):
    kind = "tool_slow"
    defaults = Options()
    per_tool = True

    def on_call_start(self, run: Run, call: Call) -> None:
        if type(call) is ToolCall:
            samples = timing.note_asked(self.state, run.agent, call.name, call.threshold)
            call.threshold = self._threshold(run.agent, call.name, samples)

    def call_deadline(self, run: Run, call: Call) -> int | None:
        if type(call) is not ToolCall or call.threshold is None or self.firing(run, call):
            return None
        return call.running_since + math.ceil(call.threshold)

    def on_call_deadline(self, run: Run, call: Call) -> None:
        assert type(call) is ToolCall and call.threshold is not None
        message, evidence = timing.explain_slow(self.state, run, call, call.threshold)
        self.fire(run, message, evidence, about=call, threshold=call.threshold)

    def _threshold(self, agent: str, tool: str, samples: Samples | None) -> float | None:
        policy, options = self.state.policy, self.options_for(agent, tool)
        if not policy.slow_alerts or not options.enabled:
            return None
        if samples is not None and samples.asked is not None:
            return samples.asked
        if options.after:
            return options.after
        count, longest = timing.evidence(samples)
        if count < policy.slow_min_samples:
            return policy.slow_default
        return max(policy.slow_floor, math.ceil(policy.slow_multiplier * longest))

    def describe(self, samples: Samples) -> Threshold:
        """The threshold that the tool's next call would get, and why."""
        policy, agent, tool = self.state.policy, samples.agent, samples.tool
        threshold = self._threshold(agent, tool, samples)
        count, longest = timing.evidence(samples)
        learned = f"{policy.slow_multiplier:g} times the longest of {count} calls"
        if threshold is None:
            reason = "slow alerts are off"
        elif samples.asked is not None:
            reason = "set by the agent, as it was on the latest call"
        elif self.options_for(agent, tool).after:
            reason = "set by a rule"
        elif count < policy.slow_min_samples:
            reason = f"the default, until {policy.slow_min_samples} calls have finished"
        elif threshold == policy.slow_floor:
            reason = f"the floor, since {learned} ({say_duration(longest)}) is not above it"
        else:
            reason = f"{learned} ({say_duration(longest)})"
        return Threshold(agent, tool, threshold, reason, count)
