"""Strands Agents: give each agent `plugins=[Livehub()]`."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import Any

from strands import Agent
from strands.hooks import AfterToolCallEvent, BeforeModelCallEvent, BeforeToolCallEvent
from strands.middleware import (
    ExecuteToolContext,
    ExecuteToolStage,
    InvokeModelContext,
    InvokeModelStage,
    ToolResultEvent,
)
from strands.middleware._agent_stream import AgentStreamContext, AgentStreamStage
from strands.plugins import Plugin

from hub.client import CallCancelled, Client, Denied, Run
from hub.client.integration import (
    ABILITIES,
    ANY_WAITING,
    Invocation,
    current_run,
    guarded,
    read_inside,
)
from hub.integrations import _control as control
from hub.integrations import _frameworks as frameworks
from hub.integrations._calls import WrappedModelCall, WrappedToolCall
from hub.integrations.strands import _models as models
from hub.integrations.strands import _tools as tools

__all__ = ["Livehub"]

Events = AsyncGenerator[Any, None]


class Livehub(Plugin):
    """Reports an agent's runs. `agent` names them; the default is the agent's own name.

    The tools in `approve` run only once someone approves them in the hub, within `approval_timeout`
    seconds. It holds their names, or is a function of a call's name and of the arguments that the
    tool will get.
    """

    name = "livehub"

    def __init__(
        self,
        client: Client | None = None,
        *,
        agent: str | None = None,
        approve: control.Approve = (),
        approval_timeout: float | None = control.APPROVAL_TIMEOUT,
    ) -> None:
        super().__init__()
        self._client, self._agent = client, agent
        self._guard = control.Guard(approve, approval_timeout)
        # The ids of the calls that have interrupted themselves, until their run hears of it.
        self._suspended: set[str] = set()

    def init_agent(self, agent: Agent) -> None:
        agent.add_middleware(AgentStreamStage, self._wrap_run)
        agent.add_middleware(InvokeModelStage, self._wrap_model)
        agent.add_middleware(ExecuteToolStage, self._wrap_tool)
        agent.hooks.add_callback(BeforeModelCallEvent, self._move_innermost)
        agent.hooks.add_callback(BeforeToolCallEvent, self._move_innermost)
        agent.hooks.add_callback(AfterToolCallEvent, _report_refused)

    def _move_innermost(self, event: Any) -> None:
        """No other middleware may then change a call that has been shown or approved."""
        stages = event.agent._middleware_registry._handlers  # noqa: SLF001
        own = (self._wrap_model, self._wrap_tool)
        for stage in (InvokeModelStage, ExecuteToolStage):
            stages[stage].sort(key=lambda each: each.handler in own)

    def _begin(self, agent: Any, prompt: str | None, *, resumes: bool) -> Invocation:
        return Invocation(
            self._client,
            self._agent or agent.name,
            runtime="strands",
            labels=frameworks.labels(self._client, getattr(agent, "trace_attributes", None)),
            session_id=getattr(agent, "session_id", None),
            prompt=prompt,
            resumes=ANY_WAITING if resumes else None,
            controls=("cancel", "cancel_call", "pause"),
            enforces=ABILITIES,
        )

    async def _wrap_run(self, context: AgentStreamContext, proceed: Any) -> Events:
        agent: Any = context.agent
        resumes = agent._interrupt_state.activated  # noqa: SLF001
        invocation = self._begin(agent, models.prompt(context.messages), resumes=resumes)
        try:
            async with aclosing(read_inside(invocation.run, proceed(context))) as events:
                async for event in events:
                    self._on_event(invocation, event)
                    yield event
        except BaseException as error:
            invocation.end(error)
            raise
        invocation.end()

    @guarded
    def _on_event(self, invocation: Invocation, event: Any) -> None:
        if "tool_interrupt_event" in event:
            use = event["tool_interrupt_event"]["tool_use"]
            if use["toolUseId"] not in self._suspended:
                call = invocation.run.tool_call(
                    use["name"], use["input"], id=use["toolUseId"], pending=True
                )
                call.suspend(tools.reason(event.interrupts))
            self._suspended.discard(use["toolUseId"])
        elif "stop" in event and type(event).__name__ == "EventLoopStopEvent":
            reason, message, _, _, interrupts, structured, *_ = event["stop"]
            if reason == "interrupt":
                invocation.pause(tools.reason(interrupts))
            elif reason == "cancelled":
                invocation.end(asyncio.CancelledError())
            else:
                invocation.finish(structured or models.text(message["content"]))

    async def _wrap_model(self, context: InvokeModelContext, proceed: Any) -> Events:
        self._guard.check_names(context.agent.tool_names, (), is_complete=False)
        events = proceed(context)
        if (run := current_run()) is not None:
            models.note_hosted_tools(run, context.model)
            name, provider = models.name_and_provider(context.model)
            call = await WrappedModelCall.begin(
                run, name, provider, lambda: models.model_input(context)
            )
            events = models.read(call, context.model, events)
        async with aclosing(events):
            async for event in events:
                yield event

    async def _wrap_tool(self, context: ExecuteToolContext, proceed: Any) -> Events:
        run, own = current_run(), None
        if run is None:
            # The application calls the tool itself, as `agent.tool.NAME()`.
            own = self._begin(context.agent, None, resumes=False)
            run = own.run
        try:
            async with aclosing(self._run_tool(run, context, proceed)) as events:
                async for event in events:
                    yield event
        except BaseException as error:
            if own is not None:
                own.end(error)
            raise
        if own is not None:
            own.finish(None)

    async def _run_tool(self, run: Run, context: ExecuteToolContext, proceed: Any) -> Events:
        use = context.tool_use
        # A hook may have put another tool in place of the one that the model named.
        name = context.tool.tool_name if context.tool else use["name"]
        await run.checkpoint_async()
        wrapped = WrappedToolCall(self._guard, run, name, use.get("input"), use["toolUseId"])
        call = wrapped.call
        try:
            async with aclosing(read_inside(call, tools.run(wrapped, context, proceed))) as events:
                async for event in events:
                    if isinstance(event, ToolResultEvent):
                        tools.end(call, event)
                        event = tools.told(wrapped, use, event)
                    elif "tool_interrupt_event" in event:
                        call.suspend(tools.reason(event.interrupts))
                        self._suspended.add(use["toolUseId"])
                    yield event
        except (CallCancelled, Denied) as error:
            call.end(error)
            yield tools.failure(use, str(error))
        except BaseException as error:
            call.end(error)
            raise


@guarded
def _report_refused(event: AfterToolCallEvent[Any]) -> None:
    """A call that a hook cancels reaches no middleware."""
    if event.cancel_message and (run := current_run()) is not None:
        use = event.tool_use
        call = run.tool_call(
            use["name"], use.get("input"), id=use["toolUseId"], pending=True, admit=False
        )
        call.deny(event.cancel_message)
