"""Puts an incident into words.

An incident has figures of its own, but no text: it quotes one of its alerts. So the text of a
deleted run leaves every incident when it leaves that run's alerts.
"""

from msgspec.structs import replace

from hub.parsing.units import clip, counted, say_duration
from hub.wire.alerts import Alert, Incident

_NAME_CHARS = 100
# Any other kind is titled with its alert's message.
_TITLES = {
    "tool_slow": "{} is slow",
    "tool_unusual": "{} is slower than usual",
    "llm_stalled": "{} has stalled",
    "tool_loop": "{} is being called in a loop",
    "budget_exceeded": "{} is over its budget",
    "error_rate": "{} is failing",
    "run_failed": "{} is failing",
    "run_quiet": "{} has lost runs",
    "source_lost": "{} has lost its source",
}


def incident_id_for(alert: Alert) -> str:
    """An incident has the number of its first alert."""
    hub_id, _, number = alert.id.rpartition("-a")
    return f"{hub_id}-i{number}"


def incident_of_one(alert: Alert) -> Incident:
    alone = Incident(
        id=alert.incident_id or incident_id_for(alert),
        state=alert.state,
        kind=alert.kind,
        severity=alert.severity,
        alerts=1,
        firing=int(alert.state == "firing"),
        runs=alert.evidence.get("runs", 1),
        agents=list(dict.fromkeys(filter(None, alert.agents))),
        first_at_ms=alert.fired_at_ms,
        last_at_ms=alert.fired_at_ms,
        resolved_at_ms=alert.resolved_at_ms,
        resolution=alert.resolution,
        acknowledged_at_ms=alert.acknowledged_at_ms,
        acknowledged_by=alert.acknowledged_by,
        silenced=alert.silenced,
    )
    return quoting(alone, alert)


def quoting(incident: Incident, alert: Alert) -> Incident:
    title = _title(alert)
    is_alone = incident.alerts == 1
    return replace(
        incident,
        alert_id=alert.id,
        title=title,
        message=alert.message if is_alone else f"{title.rstrip('.')}. {_extent(incident)}.",
        link=alert.link if is_alone else f"alerts?incidentId={incident.id}",
        model=alert.model,
        provider=alert.provider,
        tool_name=alert.tool_name,
        error=alert.error,
        fingerprint=alert.fingerprint,
    )


def as_of(change: Alert, incident: Incident | None) -> Incident:
    """An incident's latest figures, in the state that one change of one of its alerts tells of."""
    if incident is None:
        return incident_of_one(change)
    if incident.state == "firing":
        return incident
    if change.state == "firing":
        incident = replace(incident, state="firing", firing=1, resolved_at_ms=None, resolution=None)
    return quoting(incident, change)


def without_quotes(incident: Incident) -> Incident:
    """What history stores."""
    return replace(
        incident, title="", message="", model=None, provider=None, tool_name=None, error=None
    )


def _title(alert: Alert) -> str:
    subject = alert.tool_name or alert.model
    if alert.error:
        return f"{clip(subject, _NAME_CHARS)}: {alert.error}" if subject else alert.error
    if alert.kind not in _TITLES:
        return alert.message
    return _TITLES[alert.kind].format(clip(subject or alert.agent or alert.source, _NAME_CHARS))


def _extent(incident: Incident) -> str:
    agents = incident.agents
    whose = clip(agents[0], _NAME_CHARS) if len(agents) == 1 else counted(len(agents), "agent")
    if incident.more_agents:
        whose = f"over {whose}"
    how_many = counted(incident.runs, "run") if incident.runs else counted(incident.alerts, "alert")
    took = max(1000, incident.last_at_ms - incident.first_at_ms)
    return f"{how_many} of {whose} in {say_duration(took)}"
