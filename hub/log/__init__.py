"""The ordered, durable log that every change passes through before it is applied."""

from hub.log.protocol import Log, UnavailableError

__all__ = ["Log", "UnavailableError"]
