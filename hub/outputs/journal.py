"""Writes alerts to the hub's own log."""

import logging

from hub.engine.changes import Changes

logger = logging.getLogger("hub.alerts")


def log_alerts(changes: Changes) -> None:
    for _, alert in changes.announced:
        firing = alert.state == "firing"
        level = logging.WARNING if firing and alert.severity != "info" else logging.INFO
        ending = "" if firing else f" ({alert.resolution})"
        # Agents' text is quoted, so that it cannot start a line or steer a terminal.
        logger.log(
            level,
            "Alert %s %s%s: %s for agent %r, run %r: %r",
            *(alert.id, alert.state, ending, alert.kind, alert.agent, alert.run_id, alert.message),
        )
