"""Has chosen tools wait for approval, and lets the hub give up a call that hangs."""

import copy
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ModelRequest, ToolCallRequest
from langchain.agents.structured_output import AutoStrategy, ToolStrategy
from langchain_core.messages import ToolMessage
from langchain_core.tools import ToolException
from langgraph.errors import GraphBubbleUp, GraphInterrupt

from hub.client import Answer, CallCancelled, RunCancelled, ToolCall
from hub.integrations import _control as control
from hub.integrations import _edits as edits
from hub.integrations.langchain._approvals import on_interrupt
from hub.integrations.langchain._steps import Step, current_step, end_tool
from hub.integrations.langchain._validation import ChangedCallError, Validated


class LivehubMiddleware(AgentMiddleware[Any, Any]):
    """With it, the hub can give up a tool call. The model is told, and the run goes on.

    The tools in `approve` run only once someone approves them in the hub, within `approval_timeout`
    seconds. It holds their names, or is a function of a call's name and of the arguments that the
    tool will get.
    """

    def __init__(
        self,
        *,
        approve: control.Approve = (),
        approval_timeout: float | None = control.APPROVAL_TIMEOUT,
    ) -> None:
        super().__init__()
        self._guard = control.Guard(approve, approval_timeout)

    def wrap_model_call(self, request: ModelRequest[Any], handler: Callable[[Any], Any]) -> Any:
        self._check_hosted(request)
        return handler(request)

    async def awrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[Any], Awaitable[Any]]
    ) -> Any:
        self._check_hosted(request)
        return await handler(request)

    def _check_hosted(self, request: ModelRequest[Any]) -> None:
        if self._guard.names:
            self._guard.check_names((), _not_run_here(request), is_complete=False)

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        name, node = request.tool_call["name"], current_step()
        if node is not None:
            node.tree.invocation.run.checkpoint()
        guard = self._guard_in(node)
        validated = _validate(guard, request, node)
        if isinstance(validated, ToolMessage):
            return validated
        asks = guard.asks(name, validated.args)

        def execute(checked: Validated) -> Any:
            with checked.enforced():
                return _with_notice(handler(checked.request), checked)

        try:
            if node is None:
                return _denied(request, control.UNREPORTED) if asks else execute(validated)
            with _open_call(node, request, validated.args, exact=asks) as call:
                answer = guard.admit(call, asks, validated.edit)
                if not answer:
                    return _denied(request, answer)
                if asks:
                    node.approved.add((request.tool_call["id"], name))
                output = call.abandonable(partial(execute, validated.as_approved(answer)))
                end_tool(call, output)
                return output
        except (ChangedCallError, CallCancelled, RunCancelled) as error:
            return _stopped(request, node, error)

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        name, node = request.tool_call["name"], current_step()
        if node is not None:
            await node.tree.invocation.run.checkpoint_async()
        guard = self._guard_in(node)
        validated = _validate(guard, request, node)
        if isinstance(validated, ToolMessage):
            return validated
        asks = await guard.asks_async(name, validated.args)

        async def execute(checked: Validated) -> Any:
            with checked.enforced():
                return _with_notice(await handler(checked.request), checked)

        try:
            if node is None:
                return _denied(request, control.UNREPORTED) if asks else await execute(validated)
            with _open_call(node, request, validated.args, exact=asks) as call:
                answer = await guard.admit_async(call, asks, validated.edit)
                if not answer:
                    return _denied(request, answer)
                if asks:
                    node.approved.add((request.tool_call["id"], name))
                output = await call.cancellable(execute(validated.as_approved(answer)))
                end_tool(call, output)
                return output
        except (ChangedCallError, CallCancelled, RunCancelled) as error:
            return _stopped(request, node, error)

    def _guard_in(self, node: Step | None) -> control.Guard:
        guard = copy.copy(self._guard)
        if node is not None:
            guard.follow_blocks(node.tree.invocation.run)
        return guard


def _validate(
    guard: control.Guard, request: ToolCallRequest, node: Step | None
) -> Validated | ToolMessage:
    """A guarded call that fails validation ends here, so that it cannot pass a second one."""
    tools = {tool.name for tool in (*request.runtime.tools, request.tool) if tool is not None}
    guard.check_names(tools, (), is_complete=False)
    try:
        return Validated(guard, request)
    except (ValueError, ToolException) as error:
        reply = _error(request, control.invalid(error))
    if node is not None:
        with _open_call(node, request, request.tool_call["args"], exact=False) as call:
            end_tool(call, reply)
    return reply


def _not_run_here(request: ModelRequest[Any]) -> set[str]:
    """The provider's own tools, and those that stand for a structured answer."""
    names: set[str] = set()
    for tool in request.tools:
        # Providers name theirs under `name` or `type`, or by the only key.
        if isinstance(tool, dict) and tool.get("type") != "function":
            names.add(tool.get("name") or tool.get("type") or next(iter(tool), ""))
    answer = request.response_format
    if isinstance(answer, AutoStrategy):
        answer = ToolStrategy(answer.schema)
    return names | {spec.name for spec in getattr(answer, "schema_specs", ())}


@contextmanager
def _open_call(
    node: Step, request: ToolCallRequest, args: Any, *, exact: bool
) -> Iterator[ToolCall]:
    """The call is opened and ended here, and the handler uses it in place of its own."""
    asked, run = request.tool_call, node.tree.invocation.run
    run.offer("cancel_call")
    call = node.start_tool(
        asked["name"], args, asked["id"], request.runtime.config.get("metadata"), exact=exact
    )
    node.middleware_calls[asked["id"]] = call
    node.approved.discard((asked["id"], asked["name"]))
    try:
        yield call
    except GraphInterrupt as interrupt:
        on_interrupt(node, interrupt.args[0], call)
        raise
    except ChangedCallError as error:
        call.deny(str(error))
        raise
    except BaseException as error:
        call.end(None if isinstance(error, GraphBubbleUp) else error)
        raise


def _stopped(
    request: ToolCallRequest,
    node: Step | None,
    error: ChangedCallError | CallCancelled | RunCancelled,
) -> ToolMessage:
    if isinstance(error, ChangedCallError):
        return _denied(request, Answer(False, str(error)))
    if node is None:
        raise error
    return _error(request, control.given_up(node.tree.invocation.run, error))


def _with_notice(output: Any, validated: Validated) -> Any:
    if not (validated.changes and isinstance(output, ToolMessage)):
        return output
    notice, content = edits.notice(validated.changes), output.content
    if isinstance(content, str):
        return output.model_copy(update={"content": f"{notice}\n\n{content}"})
    return output.model_copy(update={"content": [{"type": "text", "text": notice}, *content]})


def _denied(request: ToolCallRequest, answer: Answer) -> ToolMessage:
    return _error(request, control.denial(answer))


def _error(request: ToolCallRequest, text: str) -> ToolMessage:
    asked = request.tool_call
    return ToolMessage(text, name=asked["name"], tool_call_id=asked["id"], status="error")
