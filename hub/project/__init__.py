"""Assembles the parts, and drives the engine with real time and real I/O."""

from hub.engine.alerts.rules import KINDS
from hub.project.opening import open_hub
from hub.project.project import Project

ALERT_KINDS = tuple(KINDS)

__all__ = ["ALERT_KINDS", "Project", "open_hub"]
