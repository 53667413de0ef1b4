"""Connects an agent to a hub (`Client`), and lets a service follow it (`Reader`, `Operator`)."""

from typing import TYPE_CHECKING, Any

from hub.client._control.run_control import CallCancelled, Denied, RunCancelled
from hub.client._reporting.ask import Answer
from hub.client._reporting.calls import ModelCall, ToolCall, Turn, Wait
from hub.client._reporting.client import Client, default_client
from hub.client._reporting.run import Decision, Run
from hub.client._transport.address import HubError

if TYPE_CHECKING:
    from hub.client._reading.operator import CommandConflictError, Operator
    from hub.client._reading.reader import AlertStream, Reader
    from hub.wire.alerts import Alert
    from hub.wire.blocks import Block, Coverage
    from hub.wire.commands import Command
    from hub.wire.live import LiveRun

__all__ = [
    "Alert",
    "AlertStream",
    "Answer",
    "Block",
    "CallCancelled",
    "Client",
    "Command",
    "CommandConflictError",
    "Coverage",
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
        from hub.client._reading import operator, reader

        return getattr(reader, name, None) or getattr(operator, name)
