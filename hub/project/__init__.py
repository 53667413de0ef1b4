"""A project: one log, the engine that folds it, and its history, with real time and I/O."""

from hub.engine.alerts.rules import KINDS
from hub.project.opening import check_projects, open_project
from hub.project.project import Project

ALERT_KINDS = tuple(KINDS)

__all__ = ["ALERT_KINDS", "Project", "check_projects", "open_project"]
