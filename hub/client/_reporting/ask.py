"""Asks a person through the hub. Only an `approve` or an `answer` command ever gives a yes."""

import inspect
import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

from hub.client._encoding.events import Json
from hub.client._encoding.values import describe
from hub.client._reporting.boundaries import RunContext, as_amount
from hub.client._reporting.calls import Wait

# Checks the arguments that a person has replaced, and gives the call's final ones. It raises to
# refuse them. For a task, it may give an awaitable.
Edit = Callable[[dict[str, Any]], Any]

DEFAULT_TIMEOUT = 600.0
_CONTROL_IS_OFF = "nobody can answer without Client(control=True) or HUB_CONTROL=1"


@dataclass(frozen=True)
class Answer:
    """True if it was approved or answered. `text` is what the person wrote, or why nobody did."""

    ok: bool
    text: str | None = None
    # The arguments that the person replaced.
    args: dict[str, Any] | None = field(default=None, kw_only=True, hash=False)

    def __bool__(self) -> bool:
        return self.ok


class Question:
    """An open approval or question. Leaving its `with` block withdraws it."""

    def __init__(
        self,
        context: RunContext,
        ask: str,
        reason: str | None,
        options: Sequence[str] | None,
        tool_call_id: str | None,
        timeout: float | None,
        edit: Edit | None = None,
    ) -> None:
        self._edit = edit
        # An approval whose edit has yet to be checked, and what `edit` gave for the one it took.
        self._unchecked: Json | None = None
        self.final_args: Any = None
        self.tool_call_id = tool_call_id
        self._context, self._control, self._ask = context, context.control, ask
        self._timeout = math.inf if timeout is None else as_amount(timeout) or 0
        self._deadline = time.monotonic() + self._timeout
        self._id = os.urandom(12).hex()
        self._answer: Answer | None = None
        if self._control is None:
            context.sender.warn(_CONTROL_IS_OFF)
            self._answer = Answer(False, _CONTROL_IS_OFF)
            return
        self._control.raise_if_cancelled()
        with self._control.monitor.lock:
            if self._control.closed:
                self._answer = Answer(False, "the run has ended")
                return
            self._control.questions[self._id] = self
            more = {"editable": True} if edit else None
            self._wait = Wait(context, reason, tool_call_id, self._id, ask, options, more=more)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self.give_up("the agent stopped waiting")

    def answer(self) -> Answer:
        while self._control is not None and self._answer is None:
            self._control.monitor.wait(self._needs_waiter)
            with self._checking() as changes:
                if changes and self._edit:
                    self.final_args = self._edit(changes)
        if self._control is not None:
            self._control.raise_if_cancelled()
        assert self._answer is not None
        return self._answer

    async def answer_async(self) -> Answer:
        while self._control is not None and self._answer is None:
            await self._control.monitor.wait_async(self._needs_waiter)
            with self._checking() as changes:
                if changes and self._edit:
                    final = self._edit(changes)
                    self.final_args = await final if inspect.isawaitable(final) else final
        return self.answer()

    def _needs_waiter(self) -> bool:
        return self._is_over() or self._unchecked is not None

    @contextmanager
    def _checking(self) -> Iterator[dict[str, Any] | None]:
        """An edit is checked by whoever waits, since that runs the agent's own code."""
        assert self._control is not None
        with self._control.monitor.lock:
            command, self._unchecked = self._unchecked, None
        if command is None:
            yield None
            return
        try:
            yield command["args"]
        except BaseException as error:
            self._control.settle(command, "refused", describe(error))
            if not isinstance(error, Exception):
                raise
        else:
            with self._control.monitor.lock:
                self.handle(command, checked=True)

    def handle(self, command: Json, *, checked: bool = False) -> None:
        assert self._control is not None
        action, text = command["action"], command.get("text")
        expected = "approve" if self._ask == "approval" else "answer"
        if self._is_over():
            self._control.settle(command, "refused", "the agent had stopped waiting")
        elif action not in (expected, "deny"):
            self._control.settle(command, "refused", f"this wait takes {expected} or deny")
        elif command.get("args") and self._edit is None:
            self._control.settle(command, "refused", "this call takes no edits")
        elif command.get("args") and not checked:
            self._unchecked = command
        else:
            self._control.settle(command, "applied")
            self._wait.answer = {"approve": "approved", "deny": "denied"}.get(action, text)
            self._end(Answer(action == expected, text, args=command.get("args")))

    def give_up(self, reason: str) -> None:
        self._end(Answer(False, reason), "withdrawn")

    def _end(self, answer: Answer, resolution: str | None = None) -> None:
        if self._control is not None:
            with self._control.monitor.lock:
                if self._control.questions.pop(self._id, None) is not None:
                    self._wait._resolution = resolution
                    self._wait.end()
                    self._answer = answer

    def _is_over(self) -> bool:
        if self._control is not None and self._control.cancelled:
            self.give_up("the run was cancelled")
        elif time.monotonic() >= self._deadline:
            self._end(Answer(False, f"nobody answered within {self._timeout:g} s"), "timed out")
        elif self._context.sender.hub_is_absent():
            self.give_up("the hub could not be reached")
        return self._answer is not None
