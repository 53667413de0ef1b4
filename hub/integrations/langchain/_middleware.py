"""Lets the hub approve tool calls, and give up one that hangs. Callbacks alone can do neither."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain.agents.middleware import AgentMiddleware, ToolCallRequest
from langchain_core.messages import ToolMessage
from langgraph.errors import GraphBubbleUp, GraphInterrupt

from hub.client import Answer, CallCancelled, RunCancelled, ToolCall
from hub.integrations import _control as control
from hub.integrations.langchain._approvals import question
from hub.integrations.langchain._steps import Step, current_step, end_tool


class LivehubMiddleware(AgentMiddleware[Any, Any]):
    """With it, the hub can give up a tool call. The model is told, and the run goes on.

    The tools in `approve` run only once someone approves them in the hub, within `approval_timeout`
    seconds. It holds their names, or is a function of a call's name and arguments.
    """

    def __init__(
        self,
        *,
        approve: control.Approve = (),
        approval_timeout: float | None = control.APPROVAL_TIMEOUT,
    ) -> None:
        super().__init__()
        self._approve, self._timeout = approve, approval_timeout

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Any]
    ) -> Any:
        reason = self._approval_reason(request)
        if (node := current_step()) is None:
            return _denied(request, None, control.UNREPORTED) if reason else handler(request)
        run = node.tree.invocation.run
        run.checkpoint()
        try:
            with _open_call(node, request) as call:
                if reason:
                    answer = run.ask_approval(reason, tool_call_id=call.id, timeout=self._timeout)
                    if not answer:
                        return _denied(request, call, answer)
                end_tool(call, output := call.abandonable(lambda: handler(request)))
                return output
        except (CallCancelled, RunCancelled) as error:
            return _error(request, control.given_up(run, error))

    async def awrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], Awaitable[Any]]
    ) -> Any:
        reason = self._approval_reason(request)
        if (node := current_step()) is None:
            return _denied(request, None, control.UNREPORTED) if reason else await handler(request)
        run = node.tree.invocation.run
        await run.checkpoint_async()
        try:
            with _open_call(node, request) as call:
                if reason:
                    answer = await run.ask_approval_async(
                        reason, tool_call_id=call.id, timeout=self._timeout
                    )
                    if not answer:
                        return _denied(request, call, answer)
                end_tool(call, output := await call.cancellable(handler(request)))
                return output
        except (CallCancelled, RunCancelled) as error:
            return _error(request, control.given_up(run, error))

    def _approval_reason(self, request: ToolCallRequest) -> str | None:
        name, args = request.tool_call["name"], request.tool_call["args"]
        return f"approve {name}" if control.needs_approval(self._approve, name, args) else None


@contextmanager
def _open_call(node: Step, request: ToolCallRequest) -> Iterator[ToolCall]:
    """The call is opened and ended here, and the handler uses it in place of its own."""
    asked, run = request.tool_call, node.tree.invocation.run
    run.offer("cancel_call")
    call = node.start_tool(
        asked["name"], asked["args"], asked["id"], request.runtime.config.get("metadata")
    )
    node.middleware_calls[asked["id"]] = call
    try:
        yield call
    except GraphInterrupt as interrupt:
        call.suspend(question(interrupt.args[0], with_args=True))
        raise
    except BaseException as error:
        call.end(None if isinstance(error, GraphBubbleUp) else error)
        raise


def _denied(request: ToolCallRequest, call: ToolCall | None, answer: Answer) -> ToolMessage:
    if call is not None:
        call.deny(answer.text)
    return _error(request, control.denial(answer))


def _error(request: ToolCallRequest, text: str) -> ToolMessage:
    asked = request.tool_call
    return ToolMessage(text, name=asked["name"], tool_call_id=asked["id"], status="error")
