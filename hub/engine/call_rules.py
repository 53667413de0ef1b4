"""The alerts about one call: `tool_slow`, `tool_unusual`, `tool_loop` and `llm_stalled`."""

import math
from hashlib import blake2b
from typing import Any

import msgspec

from hub.engine import alerts, timing
from hub.engine.policy import Tuning
from hub.engine.state import Boundary, LlmCall, Run, Samples, ToolCall, pair
from hub.engine.timers import LLM, TOOL
from hub.engine.world import World
from hub.wire.units import clip, say_duration

# A start that sat in a producer's buffer may be overdue on arrival, with its end just behind it.
_CATCH_UP_MS = 1000
_CALL_KINDS = ("tool_slow", "tool_unusual", "llm_stalled")
_canonical = msgspec.json.Encoder(order="sorted").encode


def watch_tool(world: World, run: Run, call: ToolCall, samples: Samples | None) -> None:
    """Arm the timer of a call that has just started, resumed or come back."""
    limit = call.threshold
    tuning = world.rules.tuning("tool_unusual", run.agent, call.name)
    # The percentile is worked out only for the few calls that get as far as this.
    if _may_be_unusual(world, tuning, samples) and (limit is None or tuning.after < limit):
        limit = tuning.after
    if limit is not None:
        _arm(world, (TOOL, run.n, call.key), call.start.at + call.waited_ms, limit)


def check_tool(world: World, run: Run, call: ToolCall) -> None:
    zero = call.start.at + call.waited_ms
    elapsed = world.state.now - zero
    samples = world.state.samples.get(pair(run.agent, call.name))
    limits = {"tool_slow": call.threshold}
    tuning = world.rules.tuning("tool_unusual", run.agent, call.name)
    if samples is not None and _may_be_unusual(world, tuning, samples):
        unusual = max(tuning.after, tuning.multiplier * timing.percentile(samples, 0.99))
        if call.threshold is None or unusual < call.threshold:
            limits = {"tool_unusual": unusual, **limits}
    for kind in ("tool_unusual", "tool_slow"):
        limit, slot = limits.get(kind), f"{kind}:{call.n}"
        if limit is None or slot in run.alerts:
            continue
        if elapsed < limit:
            world.timers.no_later_than((TOOL, run.n, call.key), zero + math.ceil(limit))
            continue
        message, evidence = _explain_slow(call, elapsed, limit, samples)
        run.alerts[slot] = alerts.fire(
            world, kind, message, evidence, run=run, call=call, threshold=limit
        )


def _may_be_unusual(world: World, tuning: Tuning, samples: Samples | None) -> bool:
    enough = samples is not None and len(samples.recent) >= tuning.min_samples
    return enough and tuning.enabled and world.state.policy.slow_alerts


def _explain_slow(
    call: ToolCall, elapsed: int, limit: float, samples: Samples | None
) -> tuple[str, dict[str, Any]]:
    message = (
        f"{clip(call.name, 100)} has run {say_duration(elapsed)} "
        f"and passed its {say_duration(limit)} threshold"
    )
    evidence: dict[str, Any] = {"elapsedMs": elapsed}
    if samples is not None and (count := len(samples.recent)):
        usual = timing.percentile(samples, 0.5)
        message += f"; usually {say_duration(usual)} over {count} call{'s' * (count != 1)}"
        evidence |= {"samples": count, "p50Ms": usual, "p99Ms": timing.percentile(samples, 0.99)}
    return message + ".", evidence


def check_loop(world: World, run: Run, call: ToolCall) -> None:
    tuning = world.rules.tuning("tool_loop", run.agent, call.name)
    # Calls sent without their content all look alike, which proves nothing.
    blind = call.args is None and call.result is None
    mark = ""
    if tuning.enabled and not blind:
        content = _canonical((call.name, call.args, call.result, call.error))
        mark = blake2b(content, digest_size=8).hexdigest()
    marks = run.fingerprints
    marks.append(mark)
    del marks[: -tuning.window]
    if run.alerts:
        _resolve_broken_loops(world, run)
    if mark and (count := marks.count(mark)) >= tuning.repeats:
        slot = f"tool_loop:{mark}"
        if slot not in run.alerts:
            message = (
                f"{clip(call.name, 100)} has been called {count} times with the same arguments "
                f"and result in the last {len(marks)} calls."
            )
            evidence = {"repeats": count, "calls": len(marks)}
            run.alerts[slot] = alerts.fire(
                world, "tool_loop", message, evidence, run=run, call=call
            )


def _resolve_broken_loops(world: World, run: Run) -> None:
    for slot, alert_id in list(run.alerts.items()):
        kind, _, mark = slot.partition(":")
        if kind == "tool_loop":
            repeats = world.state.firing[alert_id].alert.evidence["repeats"]
            if run.fingerprints.count(mark) < repeats:
                alerts.resolve(world, run.alerts.pop(slot), "stopped repeating")


def _silence_of(world: World, run: Run, call: LlmCall) -> tuple[int, int] | None:
    """Since when the call has been silent, and for how long it may be."""
    tuning = world.rules.tuning("llm_stalled", run.agent)
    limit = tuning.after if call.tokens else tuning.first_token_after
    return (call.last_token_at, limit) if tuning.enabled and limit else None


def watch_llm(world: World, run: Run, call: LlmCall) -> None:
    if call.paused is None and (silence := _silence_of(world, run, call)):
        _arm(world, (LLM, run.n, call.key), *silence)


def check_llm(world: World, run: Run, call: LlmCall) -> None:
    silence = _silence_of(world, run, call)
    if silence is None or call.stalled:
        return
    since, limit = silence
    elapsed = world.state.now - since
    if elapsed < limit:
        world.timers.set((LLM, run.n, call.key), since + limit)
        return
    model, quiet = clip(call.model or "The model", 100), say_duration(elapsed)
    message = (
        f"{model} has been silent for {quiet} after {call.tokens} tokens."
        if call.tokens
        else f"{model} has sent no token in {quiet}."
    )
    evidence = {"silentMs": elapsed, "tokens": call.tokens}
    call.stalled = True
    run.alerts[f"llm_stalled:{call.n}"] = alerts.fire(
        world, "llm_stalled", message, evidence, run=run, call=call, threshold=limit
    )


def resolve_call(world: World, run: Run, call: Boundary, resolution: str) -> None:
    for kind in _CALL_KINDS:
        alerts.resolve(world, run.alerts.pop(f"{kind}:{call.n}", None), resolution)


def unwatch(world: World, run: Run, call: Boundary) -> None:
    world.timers.cancel((TOOL if type(call) is ToolCall else LLM, run.n, call.key))


def _arm(world: World, key: tuple[int, int, str], zero: int, limit: float) -> None:
    due, now = zero + math.ceil(limit), world.state.now
    world.timers.set(key, due if due > now else now + min(math.ceil(limit), _CATCH_UP_MS))
