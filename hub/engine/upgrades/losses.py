"""How entries of formats 1 and 2 turned lost runs into alerts, so that a replay gives the same."""

from hub.engine.alerts.store import Alerts
from hub.engine.policy import MINUTE
from hub.engine.state import Run


def not_told_lately(alerts: Alerts, now: int, source: str, runs: list[Run]) -> list[Run]:
    """An alert covered its agents' losses for a minute, and a later loss took its place."""
    firing = alerts.in_group("source_lost", source)
    fresh = [one for one in firing if one.announced and now - one.alert.fired_at_ms < MINUTE]
    told = {agent for one in fresh for agent in one.alert.agents}
    runs = [run for run in runs if run.agent not in told]
    for one in firing:
        if runs and one not in fresh:
            alerts.resolve(one.alert.id, "superseded")
    return runs
