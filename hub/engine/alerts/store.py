"""An alert's life: fired once, perhaps acknowledged or silenced, and resolved once.

Subscribers hear numbered changes. Whoever heard an alert fire also hears it resolve, and an alert
that a silence held back until its end is never heard at all. `rules/` decides when to fire.
"""

from msgspec.structs import replace

from hub.engine.alerts.incidents import Incidents
from hub.engine.blocks.store import Blocks
from hub.engine.changes import AlertChange
from hub.engine.policy import matches
from hub.engine.state import Firing, Run, State
from hub.engine.timers import ALERT, SILENCE, Timers
from hub.engine.tracker import ChangeTracker
from hub.wire.alerts import Alert, Matchers, NewSilence, Silence

MAX_SILENCES = 1000
# These two count the alerts that outlive their runs.
_MAX_ALERTS_A_KIND = 5000
_MAX_ALERTS_A_GROUP = 1000
# These kinds are about many runs, and go on firing when the one that they name is deleted.
# Their evidence holds only figures and agents' names.
_ABOUT_MANY_RUNS = {
    "source_lost": "The source was lost with work open.",
    "spend_exceeded": "Spending passed its limit.",
    "error_rate": "Too many calls are failing.",
}


class Alerts:
    def __init__(
        self, state: State, timers: Timers, tracker: ChangeTracker, blocks: Blocks
    ) -> None:
        self._state, self._timers, self._tracker = state, timers, tracker
        self.blocks = blocks
        # The alerts that outlive their runs, by kind and group, and oldest first.
        self._groups: dict[tuple[str, str], dict[str, Firing]] = {}
        self._kinds: dict[str, dict[str, Firing]] = {}
        self.incidents = Incidents(state, timers, tracker)
        for id, firing in state.firing.items():
            if firing.group is not None:
                self._groups.setdefault((firing.alert.kind, firing.group), {})[id] = firing
                self._kinds.setdefault(firing.alert.kind, {})[id] = firing

    def next_id(self) -> str:
        self._state.alert_count += 1
        return f"{self._state.hub_id}-a{self._state.alert_count}"

    def fire(self, alert: Alert, group: str | None = None, resolve_after: int = 0) -> None:
        state = self._state
        alert = self.incidents.add(alert, group)
        firing = state.firing[alert.id] = Firing(alert, group=group, run_count=state.run_count)
        self._note_change(alert)
        self._apply_silences(firing)
        if group is not None:
            self.expire_at(alert.id, state.now + resolve_after)
            of_group = self._groups.setdefault((alert.kind, group), {})
            of_kind = self._kinds.setdefault(alert.kind, {})
            of_group[alert.id] = of_kind[alert.id] = firing
            if len(of_group) > _MAX_ALERTS_A_GROUP:
                self._make_room(of_group, alert)
            if len(of_kind) > _MAX_ALERTS_A_KIND:
                self._make_room(of_kind, alert)

    def _make_room(self, full: dict[str, Firing], new: Alert) -> None:
        """An incident gives up its own oldest alert first, so that a flood ends no other."""
        related = self._state.incidents[new.incident_id or ""].firing
        oldest = next(id for id in related if id in full)
        self.resolve(next(iter(full)) if oldest == new.id else oldest, "expired")

    def _note_change(self, alert: Alert) -> None:
        self._tracker.changes.alerts[alert.id] = alert
        self.incidents.update(alert)

    def expire_at(self, id: str, at: int) -> None:
        self._timers.set((ALERT, 0, id), at)

    def in_group(self, kind: str, group: str) -> list[Firing]:
        return list(self._groups.get((kind, group), {}).values())

    def resolve(self, id: str | None, resolution: str, by: str | None = None) -> None:
        """Does nothing unless the alert is firing."""
        now = self._state.now
        if (firing := self._state.firing.pop(id or "", None)) is None:
            return
        alert = replace(firing.alert, state="resolved", resolution=resolution, resolved_at_ms=now)
        alert = replace(alert, resolved_by=by)
        self._note_change(alert)
        self._timers.cancel((ALERT, 0, alert.id))
        self.blocks.on_alert_resolved(alert.id)
        if firing.announced is not None:
            self._announce(alert)
        if firing.group is not None:
            del self._kinds[alert.kind][alert.id]
            del self._groups[alert.kind, firing.group][alert.id]
            if not self._groups[alert.kind, firing.group]:
                del self._groups[alert.kind, firing.group]

    def resolve_group(self, kind: str, group: str, resolution: str) -> None:
        for id in list(self._groups.get((kind, group), ())):
            self.resolve(id, resolution)

    def resolve_incident(self, id: str, resolution: str) -> None:
        for alert_id in list(self._state.incidents[id].firing):
            self.resolve(alert_id, resolution)

    def resolve_all(self, run: Run, resolution: str) -> None:
        for id in run.alerts.values():
            self.resolve(id, resolution)
        run.alerts.clear()

    def on_runs_deleted(self, ids: set[str]) -> None:
        self.blocks.on_runs_deleted(ids)
        for id, firing in list(self._state.firing.items()):
            if firing.alert.run in ids:
                firing.alert = without_content(firing.alert)
                self.incidents.quote_last(firing.alert)
                self._note_change(firing.alert)
                if firing.alert.kind not in _ABOUT_MANY_RUNS:
                    self.resolve(id, "deleted")

    def acknowledge(self, id: str, by: str | None) -> None:
        firing = self._state.firing.get(id)
        if firing is not None and firing.alert.acknowledged_at_ms is None:
            firing.alert = replace(
                firing.alert, acknowledged_at_ms=self._state.now, acknowledged_by=by
            )
            self._note_change(firing.alert)

    def add_silence(self, id: str, new: NewSilence, by: str | None) -> None:
        state = self._state
        ends_at = state.now + new.duration_ms
        state.silences[id] = Silence(id, new.matchers, new.comment, state.now, ends_at, by)
        self._timers.set((SILENCE, 0, id), ends_at)
        for firing in state.firing.values():
            if _covers(new.matchers, firing.alert):
                self._apply_silences(firing)

    def end_silence(self, id: str) -> None:
        if self._state.silences.pop(id, None) is not None:
            self._timers.cancel((SILENCE, 0, id))
            for firing in self._state.firing.values():
                if firing.alert.silenced:
                    self._apply_silences(firing)

    def _apply_silences(self, firing: Firing) -> None:
        silenced = any(
            silence.ends_at_ms > self._state.now and _covers(silence.matchers, firing.alert)
            for silence in self._state.silences.values()
        )
        if silenced != firing.alert.silenced:
            firing.alert = replace(firing.alert, silenced=silenced)
            self._note_change(firing.alert)
        if not silenced and firing.announced is None:
            firing.announced = self._announce(firing.alert)

    def _announce(self, alert: Alert) -> int:
        self._state.alert_changes += 1
        self._tracker.changes.announced.append(AlertChange(self._state.alert_changes, alert))
        return self._state.alert_changes


def without_content(alert: Alert) -> Alert:
    """What is kept of a deleted run's alert: enough to route it, and to resolve it elsewhere."""
    about_many = _ABOUT_MANY_RUNS.get(alert.kind)
    return Alert(
        id=alert.id,
        kind=alert.kind,
        state=alert.state,
        severity=alert.severity,
        message=f"{about_many or ''} The run that this alert named has been deleted.".lstrip(),
        fired_at_ms=alert.fired_at_ms,
        source=alert.source,
        agent=alert.agent,
        run=alert.run,
        incident_id=alert.incident_id,
        tool_name=alert.tool_name if about_many else None,
        model=alert.model if about_many else None,
        fingerprint=alert.fingerprint if about_many else None,
        evidence=alert.evidence if about_many else {},
        resolution=alert.resolution and "deleted",
        resolved_at_ms=alert.resolved_at_ms,
        acknowledged_at_ms=alert.acknowledged_at_ms,
        acknowledged_by=alert.acknowledged_by,
        silenced=alert.silenced,
    )


def _covers(matchers: Matchers, alert: Alert) -> bool:
    return all(
        matches(pattern, value)
        for name in Matchers.__struct_fields__
        if (pattern := getattr(matchers, name)) is not None
        for value in _to_match(alert, name)
    )


def _to_match(alert: Alert, name: str) -> list[str]:
    """An alert about several runs is covered only if all of them are."""
    if name == "agent":
        return alert.agents
    several = alert.kind == "error_rate" or alert.evidence.get("runs", 1) > 1
    return ["" if several and name in ("run_id", "session_id") else getattr(alert, name) or ""]
