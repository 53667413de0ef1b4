"""How long each agent's tools take."""

import math
from typing import Any

from hub.engine.state import Run, Samples, State, ToolCall, join_key, trim
from hub.parsing.units import clip, counted, say_duration
from hub.wire.decisions import Timing

WINDOW = 200
MAX_TOOLS = 5000


def samples_of(state: State, agent: str, tool: str) -> Samples | None:
    return state.samples.get(join_key(agent, tool))


def _samples_for(state: State, agent: str, tool: str) -> Samples:
    key = join_key(agent, tool)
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


def note_asked(state: State, agent: str, tool: str, threshold: float | None) -> Samples | None:
    """Remember the threshold that a call came with, or that it came with none."""
    known = samples_of(state, agent, tool)
    if threshold != (known.asked if known else None):
        known = known or _samples_for(state, agent, tool)
        known.asked = threshold
    return known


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


def evidence(samples: Samples | None) -> tuple[int, float]:
    """How many calls count toward the threshold, and the longest of them."""
    if samples is None:
        return 0, 0
    if samples.imported is None or samples.count >= WINDOW:
        return len(samples.recent), samples.longest
    return samples.count + samples.imported.n, max(samples.longest, samples.imported.max)


def explain_slow(
    state: State, run: Run, call: ToolCall, limit: float
) -> tuple[str, dict[str, Any]]:
    """The message and the evidence of an alert about a call that has passed a limit."""
    elapsed, samples = state.now - call.running_since, samples_of(state, run.agent, call.name)
    message = (
        f"{clip(call.name, 100)} has run {say_duration(elapsed)} "
        f"and passed its {say_duration(limit)} threshold"
    )
    facts: dict[str, Any] = {"elapsedMs": elapsed}
    if samples is not None and (count := len(samples.recent)):
        usual = percentile(samples, 0.5)
        message += f"; usually {say_duration(usual)} over {counted(count, 'call')}"
        facts |= {"samples": count, "p50Ms": usual, "p99Ms": percentile(samples, 0.99)}
    return message + ".", facts


def percentile(samples: Samples, share: float) -> float:
    """By nearest rank, over the recent calls."""
    return sorted(samples.recent)[math.ceil(share * len(samples.recent)) - 1]
