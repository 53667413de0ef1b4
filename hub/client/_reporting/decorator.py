"""Wraps a function, of any of Python's four kinds, so that each call of it is a tool call."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from dataclasses import dataclass
from typing import Any

from hub.client._encoding.arguments import Parameters
from hub.client._reporting.admission import admit, admit_async, refusal
from hub.client._reporting.ask import Answer
from hub.client._reporting.calls import ToolCall, start_payload
from hub.client._reporting.run import Opener

Function = Callable[..., Any]
# These give the arguments of one call by name, with the defaults if a person is to approve it.
_Namer = Callable[[tuple[Any, ...], dict[str, Any], bool], dict[str, Any]]
_ByName = Callable[[bool], dict[str, Any]]


@dataclass(frozen=True)
class Tool:
    """The decorator's options."""

    client: Opener
    name: str
    slow_after: float | None
    needs_approval: bool
    approval_timeout: float | None
    abandonable: bool

    def begin(self, by_name: _ByName) -> ToolCall:
        """Open a call, and return it once it may run."""
        self.client.checkpoint()
        call = self._open(by_name)
        answer = admit(call, needs_approval=self.needs_approval, timeout=self.approval_timeout)
        return _running(call, answer)

    async def begin_async(self, by_name: _ByName) -> ToolCall:
        await self.client.checkpoint_async()
        call = self._open(by_name)
        answer = await admit_async(
            call, needs_approval=self.needs_approval, timeout=self.approval_timeout
        )
        return _running(call, answer)

    def _open(self, by_name: _ByName) -> ToolCall:
        context, own_run = self.client._target_for_call()
        payload = start_payload(self.name, None, self.slow_after)
        exact = self.needs_approval or context.must_ask(payload["toolName"])
        payload["args"] = by_name(exact)
        return ToolCall(context, context.new_call_id(), payload, None, exact)._owning(own_run)


def _running(call: ToolCall, answer: Answer) -> ToolCall:
    if not answer:
        raise refusal(call, answer)
    # The function may now change its arguments. What it asks from here on is its own question.
    call._arguments = None
    return call


def wrap_tool(function: Function, tool: Tool) -> Function:
    parameters = Parameters(function)
    receiver = _receiver(function, parameters)

    def by_name(args: tuple[Any, ...], kwargs: dict[str, Any], exact: bool) -> dict[str, Any]:
        named = parameters.received(args, kwargs) if exact else parameters.given(args, kwargs)
        if receiver is not None:
            named.pop(receiver, None)
        return named

    kinds = (function, type(function).__call__)
    if any(map(inspect.iscoroutinefunction, kinds)):
        wrap = _wrap_coroutine
    elif any(map(inspect.isasyncgenfunction, kinds)):
        wrap = _wrap_async_generator
    elif any(map(inspect.isgeneratorfunction, kinds)):
        wrap = _wrap_generator
    else:
        wrap = _wrap_function
    return functools.wraps(function)(wrap(function, tool, by_name))


def _receiver(function: Function, parameters: Parameters) -> str | None:
    """A method's `self` or `cls`. In a plain function, those are arguments like any other."""
    owner = getattr(function, "__qualname__", "").rpartition(".")[0]
    is_in_class = bool(owner) and not owner.endswith("<locals>")
    first = parameters.positional[0] if parameters.positional else None
    return first if is_in_class and first in ("self", "cls") else None


def _wrap_function(function: Function, tool: Tool, by_name: _Namer) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with tool.begin(functools.partial(by_name, args, kwargs)) as call:
            if tool.abandonable:
                call.result = call.abandonable(functools.partial(function, *args, **kwargs))
            else:
                call.result = function(*args, **kwargs)
            return call.result

    return wrapper


def _wrap_coroutine(function: Function, tool: Tool, by_name: _Namer) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with await tool.begin_async(functools.partial(by_name, args, kwargs)) as call:
            call.result = await function(*args, **kwargs)
            return call.result

    return wrapper


# A generator's call is current only while its own code runs, not its consumer's. Its result is
# the last thing that it yielded, and a consumer that stops early is no failure.


def _wrap_generator(function: Function, tool: Tool, by_name: _Namer) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        call = tool.begin(functools.partial(by_name, args, kwargs))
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


def _wrap_async_generator(function: Function, tool: Tool, by_name: _Namer) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        call = await tool.begin_async(functools.partial(by_name, args, kwargs))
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
