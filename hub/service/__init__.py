"""Assembles the parts, and drives the engine with real time and real I/O."""

from hub.service.hub import Hub
from hub.service.opening import open_hub

__all__ = ["Hub", "open_hub"]
