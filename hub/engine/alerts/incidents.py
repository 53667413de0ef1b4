"""Groups the firing alerts that share a cause into incidents.

Each firing alert is in exactly one open incident, and an incident is open exactly while it has
one. An alert never moves to another. A cause that comes back after its incident has resolved opens
a new one.
"""

from collections.abc import Callable

from msgspec.structs import replace

from hub.engine.alerts.causes import Cause, subject_of
from hub.engine.alerts.summaries import incident_id_for, incident_of_one, quoting
from hub.engine.runs.index import digest_key
from hub.engine.state import OpenIncident, State, trim
from hub.engine.timers import INCIDENT, Timers
from hub.engine.tracker import ChangeTracker
from hub.wire.alerts import SEVERITIES, Alert, Incident

_MAX_AGENTS = 1000
_MAX_REMEMBERED_RUNS = 1000
_SUCCESSES_TO_RECOVER = 3
# Each of these needs an answer of its own.
_WAITS_FOR_A_PERSON = ("input_needed", "your_turn", "answer_ready", "answer_stuck")
_FAILURES = ("run_failed", "error_rate")


class Incidents:
    def __init__(self, state: State, timers: Timers, tracker: ChangeTracker) -> None:
        self._state, self._timers, self._tracker = state, timers, tracker
        self._by_key = {each.key: each for each in state.incidents.values() if each.key}
        # By tool or model, the incidents that wait for it to work again.
        self.failing: dict[str, dict[str, OpenIncident]] = {}
        for id, incident in state.incidents.items():
            if incident.failing is not None:
                self.failing.setdefault(incident.failing, {})[id] = incident

    def add(self, alert: Alert, group: str | None) -> Alert:
        """Count a new alert, and return it as a member. Call `update` once it is in the state."""
        # History holds each alert of an old entry as an incident of its own.
        key = None if self._state.replays_old_entry else _key_of(alert, group)
        incident = self._by_key.get(key or "")
        if incident is None:
            empty = replace(incident_of_one(alert), alerts=0, runs=0, agents=[])
            incident = self._state.incidents[incident_id_for(alert)] = OpenIncident(empty, key)
            if key is not None:
                self._by_key[key] = incident
        _count(incident, alert)
        subject = subject_of(alert)
        if key is not None and subject is not None and alert.kind in _FAILURES:
            self._await_recovery(incident, subject)
        alert = replace(alert, incident_id=incident.public.id)
        if not incident.is_acknowledged:
            return alert
        by = incident.public.acknowledged_by
        return replace(alert, acknowledged_at_ms=alert.fired_at_ms, acknowledged_by=by)

    def update(self, alert: Alert) -> None:
        """One of an incident's alerts has fired, changed or resolved."""
        incident = self._state.incidents[alert.incident_id or ""]
        firing = incident.firing
        if alert.state == "firing":
            firing[alert.id] = alert.silenced
        else:
            del firing[alert.id]
        if not incident.is_acknowledged:
            # While it has one alert, it shows that alert's acknowledgement, which covers no other.
            is_alone = incident.public.alerts == 1
            incident.public = replace(
                incident.public,
                acknowledged_at_ms=alert.acknowledged_at_ms if is_alone else None,
                acknowledged_by=alert.acknowledged_by if is_alone else None,
            )
        if firing:
            public = replace(incident.public, firing=len(firing), silenced=all(firing.values()))
            self._publish(incident, quoting(public, self._state.firing[next(iter(firing))].alert))
        else:
            self._close(incident, alert)

    def quote_last(self, alert: Alert) -> None:
        """The alert is about to lose its text, so any other will say more."""
        firing = self._state.incidents[alert.incident_id or ""].firing
        firing[alert.id] = firing.pop(alert.id)

    def acknowledge(self, id: str, by: str) -> list[str]:
        """Returns the ids of its firing alerts."""
        incident = self._state.incidents.get(id)
        if incident is None or incident.is_acknowledged:
            return []
        incident.is_acknowledged = True
        seen = replace(incident.public, acknowledged_at_ms=self._state.now, acknowledged_by=by)
        self._publish(incident, seen)
        return list(incident.firing)

    def note_failure(self, cause: Cause) -> None:
        """A call has failed, in any run."""
        subject = subject_of(cause)
        if subject is not None:
            self._state.successes.pop(subject, None)
            if incident := self._by_key.get(_failure_key(subject, cause.fingerprint)):
                self._await_recovery(incident, subject)

    def note_success(self, subject: str | None, recover_after: Callable[[str], int]) -> None:
        """A call has worked, in any run. `recover_after` is asked with an agent."""
        state = self._state
        if subject is None or subject not in self.failing:
            return
        state.successes[subject] = state.successes.get(subject, 0) + 1
        if state.successes[subject] < _SUCCESSES_TO_RECOVER:
            return
        for id, incident in list(self.failing[subject].items()):
            self._stop_awaiting(incident)
            quoted = state.firing[next(iter(incident.firing))].alert
            recovers_at = incident.failed_at + recover_after(quoted.agent or "")
            self._timers.set((INCIDENT, 0, id), max(state.now, recovers_at))

    def _await_recovery(self, incident: OpenIncident, subject: str) -> None:
        incident.failing, incident.failed_at = subject, self._state.now
        self.failing.setdefault(subject, {})[incident.public.id] = incident
        self._state.successes.pop(subject, None)
        self._timers.cancel((INCIDENT, 0, incident.public.id))

    def _stop_awaiting(self, incident: OpenIncident) -> None:
        subject, incident.failing = incident.failing, None
        if subject is not None:
            del self.failing[subject][incident.public.id]
            if not self.failing[subject]:
                del self.failing[subject]
                self._state.successes.pop(subject, None)

    def _close(self, incident: OpenIncident, last: Alert) -> None:
        public = replace(
            incident.public,
            state="resolved",
            firing=0,
            resolved_at_ms=last.resolved_at_ms,
            resolution=last.resolution,
        )
        self._publish(incident, quoting(public, last))
        self._stop_awaiting(incident)
        self._timers.cancel((INCIDENT, 0, public.id))
        self._by_key.pop(incident.key or "", None)
        del self._state.incidents[public.id]

    def _publish(self, incident: OpenIncident, public: Incident) -> None:
        incident.public = self._tracker.changes.incidents[public.id] = public


def _key_of(alert: Alert, group: str | None) -> str | None:
    """What alerts with the same cause share. It is a digest, since it outlives deleted runs."""
    subject = subject_of(alert)
    if alert.kind in _WAITS_FOR_A_PERSON:
        return None
    if alert.kind == "spend_exceeded":
        return group
    if alert.kind in _FAILURES and (subject or alert.fingerprint):
        return _failure_key(subject, alert.fingerprint)
    return digest_key(repr((alert.kind, subject or sorted(set(alert.agents)))))


def _failure_key(subject: str | None, fingerprint: str | None) -> str:
    return digest_key(repr(("failure", subject, fingerprint)))


def _count(incident: OpenIncident, alert: Alert) -> None:
    public = incident.public
    new_runs = 0
    # An `error_rate` alert counts calls. The run that it names may well go on to succeed.
    if alert.kind != "error_rate" and alert.run not in incident.runs:
        new_runs = alert.evidence.get("runs", 1)
        incident.runs[alert.run or ""] = None
        trim(incident.runs, _MAX_REMEMBERED_RUNS)
    agents = list(dict.fromkeys([*public.agents, *filter(None, alert.agents)]))
    if SEVERITIES.index(alert.severity) > SEVERITIES.index(public.severity):
        public = replace(public, kind=alert.kind, severity=alert.severity)
    incident.public = replace(
        public,
        alerts=public.alerts + 1,
        runs=public.runs + new_runs,
        agents=agents[:_MAX_AGENTS],
        more_agents=public.more_agents or len(agents) > _MAX_AGENTS,
        last_at_ms=alert.fired_at_ms,
    )
