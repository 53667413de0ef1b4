"""Runs one of Strands' tools, and clears a guarded call with the arguments that it really gets."""

import asyncio
import copy
import inspect
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any

from strands.interrupt import Interrupt
from strands.middleware import ExecuteToolContext, ToolResultEvent
from strands.tools.decorator import DecoratedFunctionTool
from strands.types.tools import ToolContext, ToolUse

from hub.client import ToolCall
from hub.client.integration import guarded, preview
from hub.integrations._calls import WrappedToolCall
from hub.integrations.strands._models import result_of


async def run(
    wrapped: WrappedToolCall, context: ExecuteToolContext, proceed: Any
) -> AsyncGenerator[Any, None]:
    if wrapped.is_guarded and context.tool is not None:
        if type(context.tool).stream is DecoratedFunctionTool.stream:
            context = context.replace(tool=_cleared_once_valid(wrapped, context))
        else:
            # Any other kind of tool, such as an MCP server's, is given the input as it is.
            await wrapped.clear(context.tool_use.get("input"))
    async with aclosing(proceed(context)) as events:
        async for event in events:
            yield event


def _cleared_once_valid(wrapped: WrappedToolCall, context: ExecuteToolContext) -> Any:
    """A copy of the tool, whose function first clears the arguments that validation gave it."""
    tool: Any = copy.copy(context.tool)
    function = tool._tool_func  # noqa: SLF001

    def validate(changes: dict[str, Any]) -> Any:
        given = {**context.tool_use["input"], **changes}
        try:
            return tool._metadata.validate_input(given)  # noqa: SLF001
        except ValueError as error:
            # Its text quotes the values. Its cause can be told without them.
            raise error.__cause__ or error from None

    async def cleared(**arguments: Any) -> Any:
        shown = {
            name: value
            for name, value in arguments.items()
            if value is not context.agent and not isinstance(value, ToolContext)
        }
        arguments |= await wrapped.clear(shown, validate)
        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            result = function(**arguments)
        else:
            result = await asyncio.to_thread(function, **arguments)
        return await result if inspect.isawaitable(result) else result

    tool._tool_func = cleared  # noqa: SLF001
    return tool


def end(call: ToolCall, event: ToolResultEvent) -> None:
    _fill_in(call, event)
    call.end(event.exception)


@guarded
def _fill_in(call: ToolCall, event: ToolResultEvent) -> None:
    call.result = result_of(event.tool_result)
    if event.tool_result.get("status") == "error":
        call.error = call.result if isinstance(call.result, str) else "the tool failed"


def told(wrapped: WrappedToolCall, use: ToolUse, event: ToolResultEvent) -> ToolResultEvent:
    """The result as the model gets it."""
    if wrapped.denial is not None:
        return failure(use, wrapped.denial)
    if wrapped.notice is None:
        return event
    content = [*event.tool_result["content"], {"text": wrapped.notice}]
    return ToolResultEvent({**event.tool_result, "content": content}, event.exception)


def failure(use: ToolUse, text: str) -> ToolResultEvent:
    return ToolResultEvent(
        {"toolUseId": use["toolUseId"], "status": "error", "content": [{"text": text}]}
    )


def reason(interrupts: Sequence[Interrupt]) -> str:
    """What a person is asked."""
    asked = (each.reason or each.name for each in interrupts)
    return ", ".join(each if isinstance(each, str) else preview(each) for each in asked)
