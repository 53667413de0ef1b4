"""How long each agent's tools take, and so when a call is slow."""

import math

from hub.engine.state import Samples, State, pair, trim
from hub.engine.world import World
from hub.wire.decisions import Threshold, Timing
from hub.wire.units import say_duration

WINDOW = 200
MAX_TOOLS = 5000


def _samples_for(state: State, agent: str, tool: str) -> Samples:
    key = pair(agent, tool)
    # Moved to the end, so that the tools longest unused are the ones forgotten.
    samples = state.samples.pop(key, None) or Samples(agent, tool)
    state.samples[key] = samples
    if not samples.count:
        trim(state.samples, MAX_TOOLS)
    return samples


def learn(state: State, agent: str, tool: str, duration: float) -> None:
    samples = _samples_for(state, agent, tool)
    samples.recent.append(duration)
    if duration >= samples.longest:
        samples.longest = duration
    if len(samples.recent) > WINDOW and samples.recent.pop(0) == samples.longest != duration:
        samples.longest = max(samples.recent)
    if duration < samples.least or not samples.count:
        samples.least = duration
    if duration > samples.most:
        samples.most = duration
    samples.count += 1
    samples.total += duration


def import_timing(state: State, agent: str, tools: dict[str, Timing]) -> None:
    for tool, timing in tools.items():
        _samples_for(state, agent, tool).imported = timing if timing.n else None


def export_timing(state: State, agent: str) -> dict[str, Timing]:
    exported = {}
    for samples in state.samples.values():
        if samples.agent == agent:
            own = Timing(samples.least, samples.most, samples.total, samples.count)
            if parts := [part for part in (own, samples.imported) if part and part.n]:
                exported[samples.tool] = Timing(
                    min(part.min for part in parts),
                    max(part.max for part in parts),
                    sum(part.sum for part in parts),
                    sum(part.n for part in parts),
                )
    return exported


def _evidence(samples: Samples | None) -> tuple[int, float]:
    """How many calls count toward the threshold, and the longest of them."""
    if samples is None:
        return 0, 0
    if samples.imported is None or samples.count >= WINDOW:
        return len(samples.recent), samples.longest
    return samples.count + samples.imported.n, max(samples.longest, samples.imported.max)


def slow_threshold(
    world: World, agent: str, tool: str, samples: Samples | None, asked: float | None = None
) -> float | None:
    policy, tuning = world.state.policy, world.rules.tuning("tool_slow", agent, tool)
    if not policy.slow_alerts or not tuning.enabled:
        return None
    if asked is not None:
        return asked
    if tuning.after:
        return tuning.after
    count, longest = _evidence(samples)
    if count < policy.slow_min_samples:
        return policy.slow_default
    learned = math.ceil(policy.slow_multiplier * longest)
    return learned if learned > policy.slow_floor else policy.slow_floor


def describe_threshold(world: World, samples: Samples) -> Threshold:
    policy, agent, tool = world.state.policy, samples.agent, samples.tool
    threshold = slow_threshold(world, agent, tool, samples)
    count, longest = _evidence(samples)
    learned = f"{policy.slow_multiplier:g} times the longest of {count} calls"
    if threshold is None:
        reason = "slow alerts are off"
    elif world.rules.tuning("tool_slow", agent, tool).after:
        reason = "set by a rule"
    elif count < policy.slow_min_samples:
        reason = f"the default, until {policy.slow_min_samples} calls have finished"
    elif threshold == policy.slow_floor:
        reason = f"the floor, since {learned} ({say_duration(longest)}) is not above it"
    else:
        reason = f"{learned} ({say_duration(longest)})"
    return Threshold(agent, tool, threshold, reason, count)


def percentile(samples: Samples, share: float) -> float:
    """By nearest rank, over the recent calls."""
    return sorted(samples.recent)[math.ceil(share * len(samples.recent)) - 1]
