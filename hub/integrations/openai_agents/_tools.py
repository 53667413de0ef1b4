"""Lets the hub approve a function tool's calls, and give up one that hangs."""

import copy
from collections.abc import Callable
from typing import Any

from agents import (
    FunctionTool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
)
from agents.tool_context import ToolContext

from hub.client import CallCancelled, RunCancelled
from hub.client.integration import parse_arguments
from hub.integrations import _control as control
from hub.integrations.openai_agents._report import current_call, current_report


def controlled(
    tool: FunctionTool,
    *,
    approve: bool | Callable[[Any], bool] = False,
    approval_timeout: float | None = control.APPROVAL_TIMEOUT,
) -> FunctionTool:
    """A copy of `tool` whose calls the hub can give up. The model is told, and the run goes on.

    With `approve`, a call runs only once someone approves it in the hub, within `approval_timeout`
    seconds. It may be a function of the call's arguments.
    """
    wrapped = copy.copy(tool)
    invoke = wrapped.on_invoke_tool

    async def invoke_cancellably(context: ToolContext[Any], arguments: str) -> Any:
        report, call = current_report.get(), current_call()
        if report is None or call is None:
            return await invoke(context, arguments)
        report.invocation.run.offer("cancel_call")
        try:
            async with control.framework_cancels(report.invocation):
                return await call.cancellable(invoke(context, arguments))
        except (CallCancelled, RunCancelled) as error:
            call.error = reply = control.given_up(report.invocation.run, error)
            return reply

    async def ask(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        context, answer = data.context, control.UNREPORTED
        if callable(approve) and not approve(parse_arguments(context.tool_arguments)):
            return ToolGuardrailFunctionOutput.allow()
        if (report := current_report.get()) is not None:
            answer = await report.ask_approval(context, wrapped, approval_timeout)
        if answer:
            return ToolGuardrailFunctionOutput.allow()
        return ToolGuardrailFunctionOutput.reject_content(control.denial(answer))

    # The report reads from this whether the tool blocks a thread.
    vars(wrapped)["__wrapped__"] = getattr(tool, "__wrapped__", None)
    wrapped.on_invoke_tool = invoke_cancellably
    if approve:
        asking = ToolInputGuardrail[Any](ask, name="livehub_approval")
        wrapped.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), asking]
    return wrapped
