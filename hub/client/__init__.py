"""Connects an agent to a hub (`Client`), and lets a service follow it (`Reader`, `Operator`)."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

# It registers the exit handler, which must be older than any that the agent adds.
from hub.client._transport import process  # noqa: F401

if TYPE_CHECKING:
    from hub.client._control.claims import Claim, DurableAnswer, Suspended
    from hub.client._control.run_control import CallCancelled, Denied, RunCancelled
    from hub.client._reading.operator import CommandConflictError, Operator
    from hub.client._reading.reader import AlertStream, Reader
    from hub.client._reporting.ask import Answer
    from hub.client._reporting.calls import ToolCall, Turn, Wait
    from hub.client._reporting.client import Client, default_client
    from hub.client._reporting.model_calls import ModelCall
    from hub.client._reporting.opener import Decision
    from hub.client._reporting.run import Run
    from hub.client._transport.address import HubError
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
    "Claim",
    "Client",
    "Command",
    "CommandConflictError",
    "Coverage",
    "Decision",
    "Denied",
    "DurableAnswer",
    "HubError",
    "LiveRun",
    "ModelCall",
    "Operator",
    "Reader",
    "Run",
    "RunCancelled",
    "Suspended",
    "ToolCall",
    "Turn",
    "Wait",
    "default_client",
]

# Each name is loaded on first use, so that an agent does not wait for the code that reads, nor a
# command for the code that reports.
_NAMES = {
    "hub.client._control.claims": ("Claim", "DurableAnswer", "Suspended"),
    "hub.client._control.run_control": ("CallCancelled", "Denied", "RunCancelled"),
    "hub.client._reading.operator": ("CommandConflictError", "Operator"),
    "hub.client._reading.reader": ("AlertStream", "Reader"),
    "hub.client._reporting.ask": ("Answer",),
    "hub.client._reporting.calls": ("ToolCall", "Turn", "Wait"),
    "hub.client._reporting.model_calls": ("ModelCall",),
    "hub.client._reporting.client": ("Client", "default_client"),
    "hub.client._reporting.opener": ("Decision",),
    "hub.client._reporting.run": ("Run",),
    "hub.client._transport.address": ("HubError",),
    "hub.wire.alerts": ("Alert",),
    "hub.wire.blocks": ("Block", "Coverage"),
    "hub.wire.commands": ("Command",),
    "hub.wire.live": ("LiveRun",),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for module, names in _NAMES.items():
            if name in names:
                return globals().setdefault(name, getattr(import_module(module), name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
