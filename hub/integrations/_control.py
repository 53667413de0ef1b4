"""What the integrations for agent frameworks share in obeying the hub."""

import asyncio
import copy
import difflib
import inspect
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, contextmanager
from contextvars import copy_context
from typing import Any

from hub.client import Answer, CallCancelled, ModelCall, Run, RunCancelled, ToolCall
from hub.client.integration import Invocation, admit, admit_async, blocking, refusal

# The tools that need approval: their names, or a test of a call's name and arguments.
Approve = Collection[str] | Callable[[str, Any], bool | Awaitable[bool]]
# Validates the arguments that a person has replaced, and gives all that the tool will then get.
Edit = Callable[[dict[str, Any]], Any]

APPROVAL_TIMEOUT = 600.0
UNREPORTED = Answer(False, "the run is not reported to a hub, so nobody can approve it")
_FRAMEWORK_CANCEL_SECONDS = 5
# How alike two names are, from 0 to 1, when one is a slip for the other.
_NEAR_MISS = 0.8

_log = logging.getLogger(__name__)


class Guard:
    """Decides which calls need approval, and asks for it. In doubt, a call needs it.

    An integration gives it a call's arguments as the tool will get them: after validation, which
    it does once, and with their defaults. In a run, it also guards the tools that are blocked.
    """

    def __init__(self, approve: Approve, timeout: float | None) -> None:
        self._timeout = timeout
        self._test = approve if callable(approve) else None
        self._run: Run | None = None
        # The tools that it has found blocked. They stay covered, so that a call's steps agree.
        self._blocked: set[str] = set()
        self.names: Collection[str] = ()
        if isinstance(approve, str):
            self.names = (approve,)
        elif isinstance(approve, Collection):
            self.names = approve
        elif self._test is None:
            raise TypeError(f"approve takes a list of tools' names or a function, not {approve!r}")
        for name in self.names:
            if not isinstance(name, str):
                raise TypeError(f"approve takes tools' names, not a {type(name).__name__}")

    def follow_blocks(self, run: Run) -> None:
        """For a guard, or a copy of one, that serves only this run."""
        self._run, self._blocked = run, set()

    def block_denial(self, name: str) -> Answer | None:
        """The no of a block that denies this tool now."""
        block = blocking(self._run, tool=name) if self._run else None
        return Answer(False, block.comment) if block and block.effect != "ask" else None

    def _is_blocked(self, name: str) -> bool:
        return self._run is not None and blocking(self._run, tool=name) is not None

    @property
    def is_on(self) -> bool:
        return self._test is not None or bool(self.names or self._blocked)

    def covers(self, name: str) -> bool:
        """Whether some calls of this tool may need approval."""
        if self._is_blocked(name):
            self._blocked.add(name)
        return self._test is not None or name in self.names or name in self._blocked

    def asks(self, name: str, args: Any) -> bool:
        """Whether this call needs approval."""
        with _failure_logged(name):
            verdict = self._judge(name, args)
            if not inspect.isawaitable(verdict):
                return bool(verdict)
            # In a thread, since this one may have a loop that is running.
            with ThreadPoolExecutor(1) as pool:
                return pool.submit(copy_context().run, asyncio.run, _awaited(verdict)).result()
        return True

    async def asks_async(self, name: str, args: Any) -> bool:
        with _failure_logged(name):
            return await _awaited(self._judge(name, args))
        return True

    def _judge(self, name: str, args: Any) -> Any:
        if name in self._blocked and self._is_blocked(name):
            return True
        if self._test is None:
            return name in self.names
        # A copy, so that a function which pops a key does not hide it from the person.
        return self._test(name, copy.copy(args))

    def admit(self, call: ToolCall, asks: bool, edit: Edit | None = None) -> Answer:
        """Whether the call may run now. After a no, it has ended as denied."""
        return admit(call, needs_approval=asks, timeout=self._timeout, edit=edit)

    async def admit_async(self, call: ToolCall, asks: bool, edit: Edit | None = None) -> Answer:
        return await admit_async(call, needs_approval=asks, timeout=self._timeout, edit=edit)

    def check_names(
        self, tools: Collection[str], elsewhere: Collection[str], *, is_complete: bool
    ) -> None:
        """Raise `ValueError` for a name that can never be guarded.

        `elsewhere` are the tools that do not run in this process. Unless the list `is_complete`, an
        unknown name may be that of a later tool, and only a near miss is taken for a mistake.
        """
        unguarded = {tool.lower(): tool for tool in tools if tool not in self.names}
        for name in self.names:
            if name in elsewhere:
                raise ValueError(f"approve names {name!r}, which the agent does not run itself")
            if name in tools:
                continue
            near = difflib.get_close_matches(name.lower(), unguarded, 1, _NEAR_MISS)
            if near or is_complete:
                meant = ", ".join([unguarded[near[0]]] if near else sorted(tools)) or "none"
                raise ValueError(
                    f"approve names {name!r}, but no tool has that name. Found: {meant}"
                )


@contextmanager
def _failure_logged(name: str) -> Iterator[None]:
    try:
        yield
    except Exception:
        _log.warning(
            "Livehub: approve failed, so this call of %s needs approval", name, exc_info=True
        )


async def _awaited(verdict: Any) -> bool:
    return bool(await verdict if inspect.isawaitable(verdict) else verdict)


def invalid(error: Exception) -> str:
    """What the model is told of arguments that fail validation."""
    why = why_invalid(error)
    return f"An error occurred while parsing the arguments, so the call did not run: {why}"


def why_invalid(error: Exception) -> str:
    """The cause, without the values themselves."""
    list_errors = getattr(error, "errors", None)
    if not callable(list_errors):
        return str(error)
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in list_errors())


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


def require(call: ModelCall | ToolCall) -> None:
    """Raise `Denied` for a blocked call, where no model can be told in its place."""
    answer = admit(call)
    if not answer:
        raise refusal(call, answer)


async def require_async(call: ModelCall | ToolCall) -> None:
    answer = await admit_async(call)
    if not answer:
        raise refusal(call, answer)
