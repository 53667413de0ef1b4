"""The tables of runs and of alerts, which several commands print."""

from collections.abc import Iterable

from rich.text import Text

from hub.cli.display.terminal import Cell, cost, duration, moment, print_table, state
from hub.wire.alerts import Alert
from hub.wire.live import RunSummary


def print_runs(found: list[RunSummary]) -> None:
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


def _alert_state(alert: Alert) -> Text:
    if alert.state == "resolved":
        return state("resolved")
    if alert.silenced or alert.acknowledged_at_ms:
        return Text("silenced" if alert.silenced else "acknowledged", "dim")
    return Text("firing", "bold")
