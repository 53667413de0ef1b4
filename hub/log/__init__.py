"""The ordered, durable log that every change passes through before it is applied."""

from hub.log.protocol import Log
from hub.wire.base import UnavailableError

__all__ = ["Log", "UnavailableError"]
