"""Wraps a function, of any of Python's four kinds, so that each call of it is a tool call."""

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from hub.client._calls import ToolCall

Function = Callable[..., Any]
# Opens a tool call, given the arguments of one call of the function.
_Open = Callable[[tuple[Any, ...], dict[str, Any]], ToolCall]


def wrap_tool(function: Function, open_call: Callable[[dict[str, Any]], ToolCall]) -> Function:
    names = _positional_names(function)

    def begin(args: tuple[Any, ...], kwargs: dict[str, Any]) -> ToolCall:
        named = dict(zip(names, args, strict=False))
        if names and names[0] in ("self", "cls"):
            named.pop(names[0], None)
        if len(args) > len(names):
            named["*"] = args[len(names) :]
        return open_call(named | kwargs)

    kinds = (function, type(function).__call__)
    if any(map(inspect.iscoroutinefunction, kinds)):
        wrap = _wrap_coroutine
    elif any(map(inspect.isasyncgenfunction, kinds)):
        wrap = _wrap_async_generator
    elif any(map(inspect.isgeneratorfunction, kinds)):
        wrap = _wrap_generator
    else:
        wrap = _wrap_function
    return functools.wraps(function)(wrap(function, begin))


def _positional_names(function: Function) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return []
    return [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]


def _wrap_function(function: Function, begin: _Open) -> Function:
    def tool(*args: Any, **kwargs: Any) -> Any:
        with begin(args, kwargs) as call:
            call.result = function(*args, **kwargs)
            return call.result

    return tool


def _wrap_coroutine(function: Function, begin: _Open) -> Function:
    async def tool(*args: Any, **kwargs: Any) -> Any:
        with begin(args, kwargs) as call:
            call.result = await function(*args, **kwargs)
            return call.result

    return tool


# A generator's call is current only while its own code runs, not its consumer's. Its result is
# the last thing that it yielded, and a consumer that stops early is no failure.


def _wrap_generator(function: Function, begin: _Open) -> Function:
    def tool(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        call = begin(args, kwargs)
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

    return tool


def _wrap_async_generator(function: Function, begin: _Open) -> Function:
    async def tool(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        call = begin(args, kwargs)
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

    return tool
