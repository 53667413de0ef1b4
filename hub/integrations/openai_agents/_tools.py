"""Lets the hub approve a function tool's calls, and give up one that hangs.

The approval is a tool guardrail, so that the tool's time-out does not run while a person decides.
"""

import copy
import functools
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from typing import Any

from agents import (
    FunctionTool,
    ToolGuardrailFunctionOutput,
    ToolInputGuardrail,
    ToolInputGuardrailData,
)
from agents import tool as sdk
from agents.agent_tool_state import get_agent_tool_state_scope, peek_agent_tool_run_result
from agents.run_internal.tool_execution import _FunctionToolBatchExecutor
from agents.tool_context import ToolContext

from hub.client import CallCancelled, RunCancelled, integration
from hub.integrations import _control as control
from hub.integrations import _edits as edits
from hub.integrations.openai_agents._report import current_call, current_report
from hub.integrations.openai_agents._validation import (
    Validated,
    edited_json,
    validate,
    validate_edit,
)

# On a call's context: what each guard has let through.
_CLEARED = "_livehub_cleared"
# Likewise: what a person has replaced in its arguments. `tool_arguments` then has the result.
_CHANGES = "_livehub_changes"
_GUARDRAIL = "livehub_approval"


def controlled(
    tool: FunctionTool,
    *,
    approve: bool | Callable[[Any], bool | Awaitable[bool]] = False,
    approval_timeout: float | None = control.APPROVAL_TIMEOUT,
) -> FunctionTool:
    """A copy of `tool` whose calls the hub can give up. The model is told, and the run goes on.

    With `approve`, a call runs only once someone approves it in the hub, within `approval_timeout`
    seconds. It may be a function of the arguments that the tool will get.
    """
    if not isinstance(tool, FunctionTool):
        raise TypeError(
            f"controlled() takes a FunctionTool, and cannot guard a {type(tool).__name__}"
        )
    wrapped = copy.copy(tool)
    guard = None
    if approve:
        test = approve if callable(approve) else lambda _: True
        guard = control.Guard(lambda _, args: test(args), approval_timeout)
    wrapped.on_invoke_tool = invoker = _Invoker(wrapped, wrapped.on_invoke_tool, guard)

    async def ask(data: ToolInputGuardrailData) -> ToolGuardrailFunctionOutput:
        refusal = await invoker.clear(data.context, data.context.tool_arguments)
        if refusal is None:
            return ToolGuardrailFunctionOutput.allow()
        return ToolGuardrailFunctionOutput.reject_content(refusal)

    if guard is not None:
        asking = ToolInputGuardrail[Any](ask, name=_GUARDRAIL)
        wrapped.tool_input_guardrails = [*(tool.tool_input_guardrails or ()), asking]
    return wrapped


@functools.cache
def guard_blocked_tools() -> None:
    """Control each call of a blocked function tool, so that the model is told and the run goes on.

    The SDK has no guardrail for all tools, and a hook can refuse a call only by failing the run.
    """
    execute = _FunctionToolBatchExecutor._execute_single_tool_body  # noqa: SLF001

    @functools.wraps(execute)
    async def execute_guarded(executor: Any, *, func_tool: FunctionTool, **call: Any) -> Any:
        report = current_report.get()
        if report is None:
            return await execute(executor, func_tool=func_tool, **call)
        await control.checkpoint(report.invocation)
        tool, context = func_tool, call["tool_context"]
        if changes := report.edits.pop(context.tool_call_id, None):
            _apply_edit(context, edited_json(context.tool_arguments, changes), changes)
            tool = controlled(tool)
        if integration.blocking(report.invocation.run, tool=tool.name):
            tool = controlled(tool, approve=lambda _: not report.is_approved(context, func_tool))
        return await execute(executor, func_tool=tool, **call)

    _FunctionToolBatchExecutor._execute_single_tool_body = execute_guarded  # type: ignore[method-assign, assignment]  # noqa: SLF001


class _Invoker(sdk._FailureHandlingFunctionToolInvoker):  # noqa: SLF001
    """Stands for the tool's own invoker.

    The SDK checks a `needs_approval` function against validation only through one of this class.
    """

    def __init__(self, tool: FunctionTool, inner: Any, guard: control.Guard | None) -> None:
        self._tool, self._inner, self._guard = tool, inner, guard
        # The SDK's inherited methods read the tool's function and its validation from this.
        self._invoke_tool_impl = getattr(inner, "_invoke_tool_impl", inner)
        marker = sdk._SYNC_FUNCTION_TOOL_MARKER  # noqa: SLF001
        setattr(self, marker, getattr(inner, marker, False))

    def __agents_bind_function_tool__(self, function_tool: FunctionTool) -> "_Invoker":
        bind = getattr(self._inner, "__agents_bind_function_tool__", None)
        return _Invoker(function_tool, bind(function_tool) if bind else self._inner, self._guard)

    async def clear(self, context: ToolContext[Any], arguments: str) -> str | None:
        """Let a call through, once it is approved if it needs that. Else say why it may not run."""
        assert self._guard is not None
        cleared = _cleared(context)
        # With several guards, they all judge one result of validation.
        validated = next((each for each in cleared.values() if each.source == arguments), None)
        try:
            validated = validated or validate(
                self._tool, self._invoke_tool_impl, context, arguments
            )
        except Exception as error:
            return control.invalid(error)
        edited: list[Validated] = []

        async def edit(changes: edits.Changes) -> Any:
            edited.append(await self._validate_edit(context, arguments, changes))
            return edited[-1].args

        if await self._guard.asks_async(self._tool.name, validated.args):
            answer = control.UNREPORTED
            if (report := current_report.get()) is not None:
                # The tool's own approval was given, or found needless, for the model's arguments.
                offered = None if self._tool.needs_approval else edit
                answer = await report.ask_approval(
                    self._guard, context, self._tool, validated.args, offered
                )
            if not answer:
                return control.denial(answer)
            if answer.args:
                validated = edited[-1]
                _apply_edit(context, validated.source, answer.args)
        cleared[self._guard] = validated
        return None

    async def _validate_edit(
        self, context: ToolContext[Any], arguments: str, changes: edits.Changes
    ) -> Validated:
        """The tool's own guardrails have seen only the model's arguments, so they judge again."""
        validated = validate_edit(self._tool, self._invoke_tool_impl, context, arguments, changes)
        edits.check_kept(changes, validated.args)
        trial: Any = copy.copy(context)
        trial.tool_arguments = validated.source
        for guardrail in self._tool.tool_input_guardrails or ():
            if guardrail.name != _GUARDRAIL:
                verdict = await guardrail.run(ToolInputGuardrailData(trial, trial.agent))
                if verdict.behavior["type"] != "allow":
                    raise ValueError(f"the guardrail {guardrail.get_name()} refuses the edit")
        return validated

    async def __call__(self, ctx: ToolContext[Any], input: str) -> Any:
        input = _as_edited(ctx, input)
        if self._guard is not None:
            validated = _cleared(ctx).get(self._guard)
            if validated is None or validated.source != input:
                # The guardrail was removed, or something other than the runner calls the tool.
                refusal = None if self._resumes_agent(ctx) else await self.clear(ctx, input)
                if refusal is not None:
                    return _as_failure(ctx, refusal)
                input = _as_edited(ctx, input)
        report, call = current_report.get(), current_call()
        if report is None or call is None:
            return await self._invoke(ctx, input)
        report.invocation.run.offer("cancel_call")
        try:
            async with control.framework_cancels(report.invocation):
                return await call.cancellable(self._invoke(ctx, input))
        except (CallCancelled, RunCancelled) as error:
            call.error = reply = control.given_up(report.invocation.run, error)
            return _as_failure(ctx, reply)

    async def _invoke(self, context: ToolContext[Any], arguments: str) -> Any:
        validated = _cleared(context).pop(self._guard, None) if self._guard else None
        with validated.enforced() if validated else nullcontext():
            result = await self._inner(context, arguments)
        changes = vars(context).pop(_CHANGES, None)
        # A result with a schema has no room for the notice.
        if changes and isinstance(result, str) and self._tool.output_json_schema is None:
            return f"{edits.notice(changes)}\n\n{result}"
        return result

    def _resumes_agent(self, context: ToolContext[Any]) -> bool:
        """The SDK skips guardrails for an agent tool that began earlier, and stopped to ask."""
        if context.tool_call is None:
            return False
        scope = get_agent_tool_state_scope(context)
        begun = peek_agent_tool_run_result(context.tool_call, scope_id=scope)
        return bool(getattr(begun, "interruptions", None))


def _cleared(context: ToolContext[Any]) -> dict[control.Guard, Validated]:
    found: dict[control.Guard, Validated] = vars(context).setdefault(_CLEARED, {})
    return found


def _apply_edit(context: ToolContext[Any], source: str, changes: edits.Changes) -> None:
    vars(context)[_CHANGES] = {**vars(context).get(_CHANGES, {}), **changes}
    context.tool_arguments = source
    context._function_tool_arguments = None  # noqa: SLF001


def _as_edited(context: ToolContext[Any], sent: str) -> str:
    return context.tool_arguments if _CHANGES in vars(context) else sent


def _as_failure(context: ToolContext[Any], reply: str) -> str:
    """Mark a reply as one in the tool's place, which the SDK does not hold to its output type."""
    setattr(context, sdk._DEFAULT_FAILURE_HANDLED_ATTR, True)  # noqa: SLF001
    return reply
