"""Turns, tool calls and waits."""

import functools
import os
import threading
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextvars import copy_context
from typing import Any, TypeVar

from hub.client._control.current import current_task
from hub.client._control.interrupt import Scope, TaskScope
from hub.client._encoding.arguments import Arguments
from hub.client._encoding.events import Copied, Json, as_id
from hub.client._reporting.boundaries import (
    Boundary,
    Call,
    Enclosing,
    PendingAdmission,
    RunContext,
    as_amount,
    error_text,
)

T = TypeVar("T")


class Turn(Boundary):
    """One exchange with the user. Set `output` to the answer."""

    output: str | None = None

    def __init__(self, context: RunContext, prompt: str | None, resumed: bool = False) -> None:
        super().__init__(context)
        self._index = next(context.turn_numbers)
        if not resumed:
            payload = {"turnIndex": self._index, "userPrompt": context.text(prompt)}
            self._start = context.send("turn_start", payload)

    def _close(self, error: BaseException | str | None) -> None:
        payload = {"turnIndex": self._index, "finalContent": self._context.text(self.output)}
        self._context.send("turn_end", payload, self._start)


def start_payload(name: str, args: Any, slow_after: float | None) -> Json:
    payload = {"toolName": as_id(name) or "tool", "args": args}
    if slow_after is not None:
        payload["slowAfterMs"] = as_amount(slow_after, 1000)
    return payload


class ToolCall(Call, Enclosing):
    """One execution of a tool. Set `result` to what it returned.

    Set `error` for a tool that reports a failure without raising.
    """

    result: Any = None
    error: str | None = None
    _kind = "tool"
    # Whether it is shown as a call that needs approval must be.
    _exact = False
    # Admits a `pending` call as it begins.
    _on_begin: PendingAdmission | None = None
    # What an approval of this call would be for. They are kept only where the hub can approve.
    _arguments: Arguments | None = None

    def __init__(
        self, context: RunContext, id: str, payload: Json, branch: str | None, exact: bool
    ) -> None:
        super().__init__(context)
        self._branch = branch
        # Models reuse ids, and a second start under an open one would interrupt the first.
        self.id, copies = id, 1
        while context.open_tools.setdefault(self.id, self) is not self:
            copies += 1
            self.id = f"{id[:1000]}#{copies}"
        payload["toolCallId"] = self._tool_call_id = self.id
        self._name = payload["toolName"]
        context.lasting_waits.pop(self.id, None)
        if context.control is not None:
            context.control.call_starting(self.id)
            context.sender.blocks.note_tool(self._name)
        self._start = self._send_start(payload, exact)
        context.open_work.add(self)

    def begin(self, args: Any, *, exact: bool = False) -> None:
        """Begin a `pending` call, with the arguments that it has now."""
        self._send_start({"toolCallId": self.id, "toolName": self._name, "args": args}, exact)
        if self._on_begin is not None:
            self._on_begin.require()

    def _send_start(self, payload: Json, exact: bool) -> int:
        context = self._context
        self._approved = False
        self._given_args = payload["args"]
        self._exact = exact = exact or context.must_ask(self._name)
        # A durable approval needs no control, but its call must be shown exactly too.
        if (exact or context.control is not None) and context.emitter.content:
            self._arguments = Arguments(
                payload["args"], context.sender.value_bytes, context.sender.input_bytes, exact=exact
            )
            if payload["args"] is not None:
                payload["args"] = Copied(self._arguments.shown)
            if exact:
                payload["guarded"] = True
        return context.send("tool_start", payload, branch=self._branch)

    def progress(self, message: str) -> None:
        """Show how far it has come. This does not hold off its slow alert."""
        payload = {"toolCallId": self.id, "message": self._context.text(message)}
        self._context.send("tool_progress", payload, branch=self._branch)

    async def cancellable(self, work: Awaitable[T], *, blocking: bool = False) -> T:
        """Await `work` in a task of its own. If the hub cancels the call, raise `CallCancelled`.

        `blocking` says that the work goes on in a thread, so that the call counts as abandoned.
        """
        if (control := self._context.control) is None:
            return await work
        import asyncio

        task = asyncio.ensure_future(_await(work))
        scope = TaskScope(task, blocking)
        control.open_scope(scope, self.id)
        try:
            result = await task
        except BaseException as error:
            replacement = control.close_scope(scope, error)
            waiter = current_task()
            if replacement is None or (waiter is not None and waiter.cancelling()):
                raise
            self.end(replacement)
            raise replacement from error
        control.close_scope(scope, None)
        return result

    def abandonable(self, work: Callable[[], T]) -> T:
        """Call `work` in a thread of its own, which is left behind if the hub cancels the call."""
        if (control := self._context.control) is None:
            return work()
        from concurrent.futures import Future

        outcome, scope = Future[T](), Scope()

        def call() -> None:
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)
            control.monitor.notify()

        control.open_scope(scope, self.id)
        try:
            control.raise_if_cancelled()
            # A daemon, so that a call which hangs for ever does not keep the process alive.
            threading.Thread(target=copy_context().run, args=[call], daemon=True).start()
            control.monitor.wait(lambda: outcome.done() or scope.interrupted)
        except BaseException:
            control.close_scope(scope, None)
            raise
        left_behind = None if outcome.done() else InterruptedError()
        replacement = control.close_scope(scope, left_behind)
        if left_behind is None or replacement is None:
            return outcome.result()
        self.end(replacement)
        raise replacement

    def abandon(self) -> None:
        """End it as left behind: the run is stopping, but the tool's thread goes on."""
        if (control := self._context.control) is not None:
            control._abandoned = True
        self.end("the call was abandoned, and may still take effect")

    def suspend(
        self,
        reason: str | None = None,
        *,
        ask: str | None = None,
        durable: bool = False,
        editable: bool = False,
        id: str | None = None,
        call: tuple[str, Any] | None = None,
    ) -> None:
        """Leave it waiting for a person, until a new start or an end comes under its id.

        Its `with` block then ends nothing. The hub takes the answer to a `durable` wait once the
        run is paused, and gives it to a worker under `id`. `editable` lets it replace arguments.
        The answer covers this call, or else `call`: a tool and its arguments.
        """
        self._ended = True
        if durable:
            digest = self._context.emitter.digests.of(*(call or (self._name, self._given_args)))
            more = {"editable": editable, "callDigest": digest}
            open_durable_wait(self._context, reason, self.id, id, ask or "approval", None, more)
        else:
            Wait(self._context, reason, self.id, None, ask, answerable=False)
            self._context.lasting_waits[self.id] = lambda: None
        self._context.open_tools.pop(self.id, None)
        self._context.work_ended(self)

    def _close(self, error: BaseException | str | None) -> None:
        if self._context.control is not None:
            self._context.control.call_ending(self.id)
        payload = {
            "toolCallId": self.id,
            "result": self.result,
            "error": error_text(self.error if error is None else error),
            "denied": self._denied or None,
        }
        self._context.send("tool_end", payload, self._start, self._branch)
        self._context.open_tools.pop(self.id, None)
        self._context.work_ended(self)


async def _await(work: Awaitable[T]) -> T:
    return await work


def open_durable_wait(
    context: RunContext,
    reason: str | None,
    tool_call_id: str | None,
    id: str | None,
    ask: str,
    options: Sequence[str] | None,
    more: Json,
) -> None:
    """It takes no answer until the run is paused, or a worker could resume a run still going on."""
    more = {**more, "durable": True, "together": True, "answerable": False}
    id = as_id(id) or os.urandom(12).hex()
    wait = Wait(context, reason, tool_call_id, id, ask, options, more=more)
    again = {**wait._ids, "answerable": True}
    make_answerable = functools.partial(context.send, "wait_start", again, branch=wait._branch)
    context.lasting_waits[tool_call_id or id] = make_answerable


class Wait(Boundary):
    """A stretch in which a person must answer. Timers pause meanwhile. Set `answer` to theirs.

    A wait with an `id` ends alone. One that outlives its process has none, because whatever
    resumes the run or the call must end it without knowing an id.
    """

    answer: Any = None
    # Why there was no answer, for a wait that the hub could have answered.
    _resolution: str | None = None

    def __init__(
        self,
        context: RunContext,
        reason: str | None,
        tool_call_id: str | None,
        id: str | None,
        ask: str | None = None,
        options: Sequence[str] | None = None,
        answerable: bool | None = None,
        more: Json | None = None,
    ) -> None:
        super().__init__(context)
        self._ids = {"waitId": id, "toolCallId": tool_call_id}
        payload: Json = {**self._ids, "reason": context.text(reason), "ask": ask}
        if answerable is not None:
            payload["answerable"] = answerable
        if isinstance(options, Iterable):
            choices = [options] if isinstance(options, str) else options
            payload["options"] = [context.text(choice) or "" for choice in choices]
        payload |= more or {}
        call = context.open_tools.get(tool_call_id or "")
        self._branch = call._branch if isinstance(call, ToolCall) else None
        self._start = context.send("wait_start", payload, branch=self._branch)

    def _close(self, error: BaseException | str | None) -> None:
        payload = {**self._ids, "answer": self.answer, "resolution": self._resolution}
        self._context.send("wait_end", payload, self._start, self._branch)
