"""An alert's life: fired once, perhaps acknowledged or silenced, and resolved once."""

from typing import Any

from msgspec.structs import replace

from hub.engine.changes import AlertChange
from hub.engine.policy import matches
from hub.engine.state import Boundary, Firing, Run, ToolCall
from hub.engine.timers import ALERT, SILENCE
from hub.engine.world import World
from hub.wire.alerts import Alert, AlertKind, Matchers, NewSilence, Silence

MAX_SILENCES = 1000
_MAX_FAILING_RUNNERS = 5000
_MAX_FAILURES_A_RUNNER = 1000


def fire(
    world: World,
    kind: AlertKind,
    message: str,
    evidence: dict[str, Any],
    *,
    run: Run,
    call: Boundary | None = None,
    threshold: float | None = None,
) -> str:
    state = world.state
    tool = call if isinstance(call, ToolCall) else None
    tuning = world.rules.tuning(kind, run.agent, tool.name if tool else "")
    state.alert_count += 1
    alert = Alert(
        id=f"{state.hub_id}-a{state.alert_count}",
        kind=kind,
        severity=tuning.severity,
        message=message,
        fired_at_ms=state.now,
        source=run.host,
        agent=run.agent,
        session_id=run.session_id,
        run_id=run.run_id,
        run=run.id,
        link=f"runs/{run.id}",
        call=call.n if call else None,
        tool_name=tool.name if tool else None,
        tool_call_id=tool.call_id if tool else None,
        threshold_ms=threshold,
        evidence=evidence,
    )
    firing = state.firing[alert.id] = Firing(alert)
    world.changes.alerts[alert.id] = alert
    _apply_silences(world, firing)
    if tuning.resolve_after:
        world.timers.set((ALERT, 0, alert.id), state.now + tuning.resolve_after)
    return alert.id


def resolve(world: World, alert_id: str | None, resolution: str) -> None:
    state = world.state
    firing = state.firing.pop(alert_id or "", None)
    if firing is None:
        return
    alert = replace(firing.alert, state="resolved", resolution=resolution, resolved_at_ms=state.now)
    world.changes.alerts[alert.id] = alert
    world.timers.cancel((ALERT, 0, alert.id))
    # Whoever heard it fire must hear it end, even under a silence made since.
    if firing.announced is not None:
        _announce(world, alert)
    if firing.runner is not None:
        del state.failures[firing.runner][alert.id]
        if not state.failures[firing.runner]:
            del state.failures[firing.runner]


def track_failure(world: World, run: Run, alert_id: str) -> None:
    """Keep a `run_failed` alert until its runner recovers, within bounds."""
    state = world.state
    state.firing[alert_id].runner = run.runner
    of_runner = state.failures.setdefault(run.runner, {})
    of_runner[alert_id] = state.run_count
    if len(of_runner) > _MAX_FAILURES_A_RUNNER:
        resolve(world, next(iter(of_runner)), "expired")
    if len(state.failures) > _MAX_FAILING_RUNNERS:
        for oldest in list(next(iter(state.failures.values()))):
            resolve(world, oldest, "expired")


def note_recovery(world: World, run: Run) -> None:
    """A run completed, which ends the failures from before it started."""
    while failures := world.state.failures.get(run.runner):
        alert_id, runs_then = next(iter(failures.items()))
        if runs_then >= run.n:
            return
        resolve(world, alert_id, "recovered")


def acknowledge(world: World, alert_id: str) -> None:
    firing = world.state.firing.get(alert_id)
    if firing is not None and firing.alert.acknowledged_at_ms is None:
        firing.alert = replace(firing.alert, acknowledged_at_ms=world.state.now)
        world.changes.alerts[alert_id] = firing.alert


def add_silence(world: World, id: str, new: NewSilence) -> None:
    state = world.state
    ends_at = state.now + new.duration_ms
    state.silences[id] = Silence(id, new.matchers, new.comment, state.now, ends_at)
    world.timers.set((SILENCE, 0, id), ends_at)
    for firing in state.firing.values():
        if _covers(new.matchers, firing.alert):
            _apply_silences(world, firing)


def end_silence(world: World, id: str) -> None:
    if world.state.silences.pop(id, None) is not None:
        world.timers.cancel((SILENCE, 0, id))
        for firing in world.state.firing.values():
            if firing.alert.silenced:
                _apply_silences(world, firing)


def _apply_silences(world: World, firing: Firing) -> None:
    now = world.state.now
    silenced = any(
        silence.ends_at_ms > now and _covers(silence.matchers, firing.alert)
        for silence in world.state.silences.values()
    )
    if silenced != firing.alert.silenced:
        firing.alert = replace(firing.alert, silenced=silenced)
        world.changes.alerts[firing.alert.id] = firing.alert
    if not silenced and firing.announced is None:
        firing.announced = _announce(world, firing.alert)


def _covers(matchers: Matchers, alert: Alert) -> bool:
    for name in Matchers.__struct_fields__:
        if (pattern := getattr(matchers, name)) is not None:
            for value in _to_match(alert, name):
                if not matches(pattern, value):
                    return False
    return True


def _to_match(alert: Alert, name: str) -> list[str]:
    """An alert about several runs is covered only if all of them are."""
    if name == "agent":
        return alert.agents
    several = alert.kind == "source_lost" and alert.evidence["runs"] > 1
    return ["" if several and name in ("run_id", "session_id") else getattr(alert, name) or ""]


def _announce(world: World, alert: Alert) -> int:
    world.state.alert_changes += 1
    world.changes.announced.append(AlertChange(world.state.alert_changes, alert))
    return world.state.alert_changes
