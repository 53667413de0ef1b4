"""Wraps a function, of any of Python's four kinds, so that each call of it is a tool call."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from hub.client._ask import Answer
from hub.client._calls import ToolCall
from hub.client._control import Denied
from hub.client._run import Opener

Function = Callable[..., Any]
# Gives the arguments of one call of the function by name.
_Namer = Callable[[tuple[Any, ...], dict[str, Any]], dict[str, Any]]


@dataclass(frozen=True)
class Tool:
    """The decorator's options."""

    client: Opener
    name: str
    slow_after: float | None
    needs_approval: bool
    approval_timeout: float | None
    abandonable: bool

    def begin(self, args: dict[str, Any]) -> ToolCall:
        """Open a call, and return it once it may run."""
        self.client.checkpoint()
        call = self.client.tool_call(self.name, args, slow_after=self.slow_after)
        if self.needs_approval:
            with _before_running(call):
                self._obey(
                    call, self.client.ask_approval(self._reason, timeout=self.approval_timeout)
                )
                self.client.checkpoint()
        return call

    async def begin_async(self, args: dict[str, Any]) -> ToolCall:
        await self.client.checkpoint_async()
        call = self.client.tool_call(self.name, args, slow_after=self.slow_after)
        if self.needs_approval:
            with _before_running(call):
                asking = self.client.ask_approval_async(self._reason, timeout=self.approval_timeout)
                self._obey(call, await asking)
                await self.client.checkpoint_async()
        return call

    @property
    def _reason(self) -> str:
        return f"approve {self.name}"

    def _obey(self, call: ToolCall, answer: Answer) -> None:
        if not answer:
            call.deny(answer.text)
            raise Denied(f"{self.name} was denied" + (f": {answer.text}" if answer.text else ""))


@contextmanager
def _before_running(call: ToolCall) -> Iterator[None]:
    call.attach()
    try:
        yield
    except BaseException as error:
        call.end(error)
        raise
    finally:
        call.detach()


def wrap_tool(function: Function, tool: Tool) -> Function:
    names = _positional_names(function)

    def by_name(args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(names, args, strict=False))
        if names and names[0] in ("self", "cls"):
            named.pop(names[0], None)
        if len(args) > len(names):
            named["*"] = args[len(names) :]
        return named | kwargs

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


def _positional_names(function: Function) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _wrap_function(function: Function, tool: Tool, by_name: _Namer) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with tool.begin(by_name(args, kwargs)) as call:
            if tool.abandonable:
                call.result = call.abandonable(functools.partial(function, *args, **kwargs))
            else:
                call.result = function(*args, **kwargs)
            return call.result

    return wrapper


def _wrap_coroutine(function: Function, tool: Tool, by_name: _Namer) -> Function:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with await tool.begin_async(by_name(args, kwargs)) as call:
            call.result = await function(*args, **kwargs)
            return call.result

    return wrapper


# A generator's call is current only while its own code runs, not its consumer's. Its result is
# the last thing that it yielded, and a consumer that stops early is no failure.


def _wrap_generator(function: Function, tool: Tool, by_name: _Namer) -> Function:
    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        call = tool.begin(by_name(args, kwargs))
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
        call = await tool.begin_async(by_name(args, kwargs))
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
