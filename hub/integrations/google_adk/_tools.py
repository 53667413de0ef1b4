"""Runs one of ADK's tools, and clears a guarded call with the arguments that it really gets."""

import copy
import functools
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from google.adk.tools import BaseTool, FunctionTool, ToolContext

from hub.client import CallCancelled, Denied, ToolCall
from hub.client.integration import Parameters
from hub.integrations._calls import WrappedToolCall
from hub.integrations._wrapping import wrap_method
from hub.integrations.google_adk._report import Expected, Report

# The call that ADK is about to make in this task, except while it is being made.
_next_call = ContextVar[tuple[Report, BaseTool] | None]("hub.google_adk.next_call", default=None)


def expect(report: Report, tool: BaseTool, args: dict[str, Any], context: ToolContext) -> None:
    # ADK stands a bare `BaseTool` in for a tool that does not exist.
    exists = type(tool) is not BaseTool
    report.expected[context.function_call_id] = Expected(tool.name, args, exists)
    wrap_method(type(tool), "run_async", _wrap)
    own = vars(tool).get("run_async")
    if own is not None and not isinstance(own, _OwnMethod):
        vars(tool)["run_async"] = _OwnMethod(_wrap(lambda _, **given: own(**given)), tool)
    _next_call.set((report, tool))


class _OwnMethod(functools.partial[Any]):
    """Stands in for a `run_async` that was set on one tool, and so hides its class's."""


def _wrap(run_async: Callable[..., Any]) -> Callable[..., Any]:
    async def reported(tool: BaseTool, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        expected = _next_call.get()
        if expected is None or expected[1] is not tool:
            return await run_async(tool, args=args, tool_context=tool_context)
        # The method of its base class is part of this call. A callback's retry is another.
        token = _next_call.set(None)
        try:
            return await _run(expected[0], run_async, tool, args, tool_context)
        finally:
            _next_call.reset(token)

    return reported


async def _run(
    report: Report,
    run_async: Callable[..., Any],
    tool: BaseTool,
    args: dict[str, Any],
    context: ToolContext,
) -> Any:
    report.expected.pop(context.function_call_id, None)
    await report.run.checkpoint_async()
    wrapped = WrappedToolCall(report.guard, report.run, tool.name, args, context.function_call_id)
    try:
        with wrapped.call as call:
            if wrapped.is_guarded:
                tool = await _guarded(wrapped, tool, args)
            result = await run_async(tool, args=args, tool_context=context)
            _fill_in(call, tool, result, context)
            if wrapped.notice is None:
                return result
            said = result if isinstance(result, dict) else {"result": result}
            return {**said, "livehub_notice": wrapped.notice}
    except CallCancelled as error:
        return {"error": str(error)}
    except Denied:
        if wrapped.denial is None:
            raise
        return {"error": wrapped.denial}


def _fill_in(call: ToolCall, tool: BaseTool, result: Any, context: ToolContext) -> None:
    call.result = result
    if context.function_call_id in context.actions.requested_tool_confirmations:
        call.suspend(f"approve {tool.name}", ask="approval")
    elif isinstance(result, dict) and (result.get("error") or result.get("isError")):
        # This is how ADK's own tools, and MCP's, say that they have failed.
        call.error = str(result.get("error") or result.get("content"))


async def _guarded(wrapped: WrappedToolCall, tool: BaseTool, args: dict[str, Any]) -> BaseTool:
    """The tool to run: one that has been cleared, or a copy that clears itself once it can."""
    if not isinstance(tool, FunctionTool):
        await wrapped.clear(args)
    elif type(tool).run_async is not FunctionTool.run_async or "run_async" in vars(tool):
        # It may call its function in any way, so only what it is given is known.
        await wrapped.clear(_received(tool, args))
    else:
        return _cleared_once_converted(wrapped, tool)
    return tool


def _received(tool: FunctionTool, arguments: dict[str, Any]) -> dict[str, Any]:
    received = Parameters(tool.func).received((), arguments)
    injected = tool._ignore_params  # noqa: SLF001
    return {name: value for name, value in received.items() if name not in injected}


def _cleared_once_converted(wrapped: WrappedToolCall, tool: FunctionTool) -> FunctionTool:
    """ADK converts and filters the arguments, and then calls the function in one of two ways."""
    invoke, run_generator = tool._invoke_callable, tool._run_generator_as_node  # noqa: SLF001

    def validate(changes: dict[str, Any]) -> Any:
        # ADK checks a model's arguments only if it is told to. A person's are always checked.
        hints = tool._spec.get_best_effort_type_hints()  # noqa: SLF001
        valid, errors = tool._validate_args(changes, hints.items())  # noqa: SLF001
        if errors:
            # The rest of each error repeats the value, which may be a secret.
            raise ValueError("; ".join(e.partition(", validation error")[0] for e in errors))
        return valid

    async def cleared(arguments: dict[str, Any]) -> dict[str, Any]:
        # The tool's own confirmation has been decided on the model's arguments.
        editing = None if tool._require_confirmation else validate  # noqa: SLF001
        return arguments | await wrapped.clear(_received(tool, arguments), editing)

    async def invoke_cleared(target: Callable[..., Any], args_to_call: dict[str, Any]) -> Any:
        # A `require_confirmation` function is called in the same way.
        if target is tool.func:
            args_to_call = await cleared(args_to_call)
        return await invoke(target, args_to_call)

    async def run_cleared(*, args_to_call: dict[str, Any], tool_context: ToolContext) -> Any:
        arguments = await cleared(args_to_call)
        return await run_generator(args_to_call=arguments, tool_context=tool_context)

    own = copy.copy(tool)
    vars(own).update(_invoke_callable=invoke_cleared, _run_generator_as_node=run_cleared)
    return own
