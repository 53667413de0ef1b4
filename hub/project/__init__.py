"""A project: one log, the engine that folds it, and its history, with real time and I/O."""

from hub.engine.alerts.rules import KINDS
from hub.project.opening import PeersSince, check_projects, has_files, open_project, remove_files
from hub.project.pipeline.topology import CATCHING_UP
from hub.project.project import Project

ALERT_KINDS = tuple(KINDS)

__all__ = [
    "ALERT_KINDS",
    "CATCHING_UP",
    "PeersSince",
    "Project",
    "check_projects",
    "has_files",
    "open_project",
    "remove_files",
]
