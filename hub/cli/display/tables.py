"""The tables of runs, alerts and incidents, which several commands print."""

from collections.abc import Iterable

from rich.text import Text

from hub.cli.display.terminal import Cell, cost, duration, moment, print_table, state
from hub.parsing.units import counted
from hub.wire.alerts import Alert, Incident
from hub.wire.live import RunSummary


def print_runs(found: Iterable[RunSummary]) -> None:
    headers = ("id", "started", "status", "*agent", ">took", ">tools", ">cost", "*prompt")
    print_table(headers, map(_run_row, found))


def _run_row(run: RunSummary) -> list[Cell]:
    return [
        run.id,
        moment(run.started_at_ms),
        state(run.status),
        run.agent,
        duration(run.duration_ms),
        str(run.tool_calls),
        cost(run.total_cost_usd, run.unpriced_calls),
        run.prompt or run.name,
    ]


def print_alerts(found: Iterable[Alert]) -> None:
    print_table(
        ("fired", "severity", "state", "run", "*agent", "*message"),
        (
            (moment(a.fired_at_ms), state(a.severity), _alert_state(a), a.run, a.agent, a.message)
            for a in found
        ),
    )


def print_incidents(found: list[Incident]) -> None:
    """An incident of one alert looks like that alert."""
    about = "run or incident" if any(each.alerts > 1 for each in found) else "run"
    headers = ("fired", "severity", "state", about, "*agent", "*message")
    print_table(headers, map(_incident_row, found))


def _incident_row(incident: Incident) -> list[Cell]:
    agents = incident.agents
    is_alone = incident.alerts == 1
    return [
        moment(incident.first_at_ms),
        state(incident.severity),
        _alert_state(incident),
        (incident.link or "").removeprefix("runs/") if is_alone else incident.id,
        agents[0] if len(agents) == 1 else counted(len(agents), "agent"),
        incident.message,
    ]


def _alert_state(alert: Alert | Incident) -> Text:
    if alert.state == "resolved":
        return state("resolved")
    if alert.silenced or alert.acknowledged_at_ms:
        return Text("silenced" if alert.silenced else "acknowledged", "dim")
    return Text("firing", "bold")
