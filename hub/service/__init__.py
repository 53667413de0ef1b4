"""Assembles the parts, and drives the engine with real time and real I/O."""

from hub.engine.rules import KINDS
from hub.service.hub import Hub
from hub.service.opening import open_hub

ALERT_KINDS = tuple(KINDS)

__all__ = ["ALERT_KINDS", "Hub", "open_hub"]
