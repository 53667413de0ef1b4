"""What the integrations for agent frameworks share in obeying the hub."""

import asyncio
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from typing import Any

from hub.client import Answer, CallCancelled, Run, RunCancelled
from hub.client.integration import Invocation

# The tools that need approval: their names, or a test of a call's name and arguments.
Approve = Collection[str] | Callable[[str, Any], bool]

APPROVAL_TIMEOUT = 600.0
UNREPORTED = Answer(False, "the run is not reported to a hub, so nobody can approve it")
_FRAMEWORK_CANCEL_SECONDS = 5


def needs_approval(approve: Approve, name: str, args: Any) -> bool:
    if callable(approve):
        return approve(name, args)
    return name == approve if isinstance(approve, str) else name in approve


def denial(answer: Answer) -> str:
    """What the model is told in place of the tool's result."""
    return "The call was denied and did not run" + (f": {answer.text}" if answer.text else ".")


def given_up(run: Run, error: CallCancelled | RunCancelled) -> str:
    """What the model is told of a call, or its sub-agent, that the hub has cancelled."""
    if isinstance(error, CallCancelled):
        return str(error)
    if run.cancelled:
        raise error
    return "the sub-agent was cancelled before it finished"


@asynccontextmanager
async def framework_cancels(invocation: Invocation) -> AsyncIterator[None]:
    """Leave a cancel to `on_cancel`, so that the caller sees one outcome whenever it comes."""
    try:
        yield
    except RunCancelled:
        if invocation.run.cancelled and invocation.on_cancel is not None:
            await asyncio.sleep(_FRAMEWORK_CANCEL_SECONDS)
        raise


async def checkpoint(invocation: Invocation) -> None:
    async with framework_cancels(invocation):
        await invocation.run.checkpoint_async()
