"""Wraps a function, of any of Python's four kinds, so that each call of it is a tool call."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from dataclasses import dataclass
from typing import Any, cast

from hub.client._control.claims import CHANGED, Suspended
from hub.client._control.current import is_in_paused_run
from hub.client._encoding.arguments import BoundCall, Parameters
from hub.client._encoding.events import Json
from hub.client._reporting.admission import admit, admit_async, refusal
from hub.client._reporting.ask import Answer
from hub.client._reporting.boundaries import Boundary, RunContext
from hub.client._reporting.calls import ToolCall, start_payload
from hub.client._reporting.opener import Opener
from hub.client._reporting.run import Run

Function = Callable[..., Any]
_Binder = Callable[[tuple[Any, ...], dict[str, Any]], BoundCall]


@dataclass(frozen=True)
class Tool:
    """The decorator's options."""

    client: Opener
    name: str
    slow_after: float | None
    abandonable: bool
    needs_approval: bool
    approval_timeout: float | None
    durable: bool
    editable: bool

    def begin(self, bound: BoundCall) -> ToolCall:
        """Open a call, and return it once it may run."""
        self.client.checkpoint()
        call = self._open(bound)
        return _running(call, admit(call, **self._asking(bound)))

    async def begin_async(self, bound: BoundCall) -> ToolCall:
        await self.client.checkpoint_async()
        call = self._open(bound)
        return _running(call, await admit_async(call, **self._asking(bound)))

    def _asking(self, bound: BoundCall) -> dict[str, Any]:
        edit = bound.edit if self.editable else None
        timeout = self.approval_timeout
        return {"needs_approval": self.needs_approval, "timeout": timeout, "edit": edit}

    def _open(self, bound: BoundCall) -> ToolCall:
        if self.durable and is_in_paused_run():
            # Such as one of several that were gathered. It is asked about when the run goes on.
            raise Suspended(f"{self.name} must wait, since its run already does")
        context, own_run = self.client._target_for_call()
        payload = start_payload(self.name, None, self.slow_after)
        exact = self.needs_approval or self.durable or context.must_ask(payload["toolName"])
        payload["args"] = bound.by_name(exact)
        if self.durable:
            return self._open_durable(context, own_run, payload, bound)
        return ToolCall(context, context.new_call_id(), payload, None, exact)._owning(own_run)

    def _open_durable(
        self, context: RunContext, own_run: Boundary | None, payload: Json, bound: BoundCall
    ) -> ToolCall:
        """The call, if its run was resumed with an approval of it. Else a person is asked."""
        name, claim, run = payload["toolName"], context.claim, cast(Run, context.run)
        answer = claim._take(name, payload["args"]) if claim else None
        id = (answer.tool_call_id if answer is not None else None) or context.new_call_id()
        if answer and answer.args:
            try:
                payload["args"] = bound.edit(answer.args)
            except ValueError as error:
                if run._ask_again(str(error)):
                    raise Suspended(f"the edit of {name} was refused: {error}") from None
                answer.refusal, answer = str(error), None
        if answer is not None and not answer.ok:
            denied = ToolCall(context, id, payload, None, True)._owning(own_run)
            denied.deny(answer.text)
            raise refusal(denied, Answer(False, answer.text))
        if answer is None:
            payload["pending"] = True
        call = ToolCall(context, id, payload, None, True)._owning(own_run)
        call._approved = answer is not None
        block = call._block()
        if answer is not None or (block is not None and block.effect != "ask"):
            return call
        _drop_unused_answers(context)
        call.suspend(f"approve {name}", durable=True, editable=self.editable)
        run.pause()
        raise Suspended(f"{name} waits for approval")


def _drop_unused_answers(context: RunContext) -> None:
    """The code that resumed the run makes another call than was asked about, as after a deploy."""
    unused = context.claim._unused if context.claim else []
    for answer in unused:
        answer.refusal = CHANGED
    for answer in unused:
        context.send(
            "tool_end", {"toolCallId": answer.tool_call_id, "denied": True, "error": CHANGED}
        )


def _running(call: ToolCall, answer: Answer) -> ToolCall:
    if not answer:
        raise refusal(call, answer)
    # The function may now change its arguments. What it asks from here on is its own question.
    call._arguments = None
    return call


def wrap_tool(function: Function, tool: Tool) -> Function:
    parameters = Parameters(function)
    bind = functools.partial(BoundCall, function, parameters, _receiver(function, parameters))
    kinds = (function, type(function).__call__)
    if any(map(inspect.iscoroutinefunction, kinds)):
        wrap = _wrap_coroutine
    elif any(map(inspect.isasyncgenfunction, kinds)):
        wrap = _wrap_async_generator
    elif any(map(inspect.isgeneratorfunction, kinds)):
        wrap = _wrap_generator
    else:
        wrap = _wrap_function
    return functools.wraps(function)(wrap(tool, bind))


def _receiver(function: Function, parameters: Parameters) -> str | None:
    """A method's `self` or `cls`. In a plain function, those are arguments like any other."""
    owner = getattr(function, "__qualname__", "").rpartition(".")[0]
    is_in_class = bool(owner) and not owner.endswith("<locals>")
    first = parameters.positional[0] if parameters.positional else None
    return first if is_in_class and first in ("self", "cls") else None


def _wrap_function(tool: Tool, bind: _Binder) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        bound = bind(args, kwargs)
        with tool.begin(bound) as call:
            if tool.abandonable:
                call.result = call.abandonable(bound.call)
            else:
                call.result = bound.call()
            return call.result

    return wrapper


def _wrap_coroutine(tool: Tool, bind: _Binder) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        bound = bind(args, kwargs)
        with await tool.begin_async(bound) as call:
            call.result = await bound.call()
            return call.result

    return wrapper


# A generator's call is current only while its own code runs, not its consumer's. Its result is
# the last thing that it yielded, and a consumer that stops early is no failure.


def _wrap_generator(tool: Tool, bind: _Binder) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        bound = bind(args, kwargs)
        inner = bound.call()
        call = tool.begin(bound)
        inner = bound.call() if bound.is_edited else inner
        step, given = inner.send, None
        while True:
            call.attach()
            try:
                call.result = step(given)
            except BaseException as error:
                call.end(None if isinstance(error, StopIteration | GeneratorExit) else error)
                if isinstance(error, StopIteration):
                    return error.value
                raise
            finally:
                call.detach()
            try:
                step, given = inner.send, (yield call.result)
            except BaseException as error:
                step, given = inner.throw, error

    return wrapper


def _wrap_async_generator(tool: Tool, bind: _Binder) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        bound = bind(args, kwargs)
        inner = bound.call()
        call = await tool.begin_async(bound)
        inner = bound.call() if bound.is_edited else inner
        step, given = inner.asend, None
        while True:
            call.attach()
            try:
                call.result = await step(given)
            except BaseException as error:
                call.end(None if isinstance(error, StopAsyncIteration | GeneratorExit) else error)
                if isinstance(error, StopAsyncIteration):
                    return
                raise
            finally:
                call.detach()
            try:
                step, given = inner.asend, (yield call.result)
            except BaseException as error:
                step, given = inner.athrow, error

    return wrapper
