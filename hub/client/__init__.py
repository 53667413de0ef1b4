"""Connects an agent to a hub (`Client`), and lets a service follow it (`Reader`, `Operator`)."""

from typing import TYPE_CHECKING, Any

from hub.client._address import HubError
from hub.client._ask import Answer
from hub.client._calls import ModelCall, ToolCall, Turn, Wait
from hub.client._client import Client, default_client
from hub.client._control import CallCancelled, Denied, RunCancelled
from hub.client._run import Decision, Run

if TYPE_CHECKING:
    from hub.client._operator import CommandConflictError, Operator
    from hub.client._reader import AlertStream, Reader
    from hub.wire.alerts import Alert
    from hub.wire.commands import Command
    from hub.wire.live import LiveRun

__all__ = [
    "Alert",
    "AlertStream",
    "Answer",
    "CallCancelled",
    "Client",
    "Command",
    "CommandConflictError",
    "Decision",
    "Denied",
    "HubError",
    "LiveRun",
    "ModelCall",
    "Operator",
    "Reader",
    "Run",
    "RunCancelled",
    "ToolCall",
    "Turn",
    "Wait",
    "default_client",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        # Reading loads asyncio and an HTTP client, which an agent should not have to wait for.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from hub.client import _operator, _reader

        return getattr(_reader, name, None) or getattr(_operator, name)
