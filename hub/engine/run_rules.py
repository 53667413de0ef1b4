"""The alerts about a whole run: `input_needed`, `budget_exceeded` and `run_failed`."""

from hub.engine import alerts
from hub.engine.state import Run
from hub.engine.world import World
from hub.wire.units import clip, say_duration


def next_check(world: World, run: Run) -> int | None:
    """When time alone could make one of these fire."""
    if run.waiting is not None:
        tuning = world.rules.tuning("input_needed", run.agent)
        due = tuning.enabled and "input_needed" not in run.alerts
        return run.waiting.at + tuning.after if due else None
    tuning = world.rules.tuning("budget_exceeded", run.agent)
    due = tuning.duration > 0 and _has_budget(world, run)
    return run.started_at + run.waited_ms + tuning.duration if due else None


def check_time(world: World, run: Run) -> None:
    due, now = next_check(world, run), world.state.now
    if due is None or now < due:
        return
    if run.waiting is None:
        elapsed = now - run.started_at - run.waited_ms
        limit = world.rules.tuning("budget_exceeded", run.agent).duration
        over = f"has run {say_duration(elapsed)}, past its budget of {say_duration(limit)}"
        _over_budget(world, run, over, "durationMs", elapsed, limit)
        return
    waited, wait = now - run.waiting.at, next(iter(run.waits.values()))
    reason = f": {clip(wait.reason, 300)}" if wait.reason else "."
    message = f"{clip(run.agent, 100)} has waited {say_duration(waited)} for a person{reason}"
    run.alerts["input_needed"] = alerts.fire(
        world,
        "input_needed",
        message,
        {"waitedMs": waited},
        run=run,
        call=run.tools.get(wait.key),
        threshold=due - run.waiting.at,
    )


def check_spending(world: World, run: Run) -> None:
    if not _has_budget(world, run):
        return
    tuning = world.rules.tuning("budget_exceeded", run.agent)
    cost, tokens = run.cost or 0, run.usage.input + run.usage.output
    if 0 < tuning.cost_usd < cost:
        over = f"has spent ${cost:.4g}, past its budget of ${tuning.cost_usd:.4g}"
        _over_budget(world, run, over, "costUsd", cost, tuning.cost_usd)
    elif 0 < tuning.tokens < tokens:
        over = f"has used {tokens:,} tokens, past its budget of {tuning.tokens:,}"
        _over_budget(world, run, over, "tokens", tokens, tuning.tokens)


def _has_budget(world: World, run: Run) -> bool:
    if run.end is not None or run.imported or "budget_exceeded" in run.alerts:
        return False
    return world.rules.tuning("budget_exceeded", run.agent).enabled


def _over_budget(world: World, run: Run, over: str, what: str, used: float, limit: float) -> None:
    message = f"{clip(run.agent, 100)} {over}."
    evidence = {what: used, "budget": limit}
    run.alerts["budget_exceeded"] = alerts.fire(
        world, "budget_exceeded", message, evidence, run=run
    )


def report_ending(world: World, run: Run) -> None:
    if run.imported:
        return
    if run.status == "completed":
        alerts.note_recovery(world, run)
    elif run.status == "failed" and world.rules.tuning("run_failed", run.agent).enabled:
        cause = run.error or run.outcome
        message = f"{clip(run.agent, 100)} failed" + (f": {clip(cause, 300)}" if cause else ".")
        alert_id = alerts.fire(world, "run_failed", message, {"error": cause}, run=run)
        alerts.track_failure(world, run, alert_id)


def resolve_all(world: World, run: Run, resolution: str) -> None:
    for alert_id in run.alerts.values():
        alerts.resolve(world, alert_id, resolution)
    run.alerts.clear()
