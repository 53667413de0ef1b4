"""pydantic-ai: give each agent `capabilities=[Livehub()]`."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from pydantic_ai import AgentRunResult, DeferredToolRequests, ModelResponse, RunContext, messages
from pydantic_ai.capabilities import AbstractCapability, WrapModelRequestHandler, WrapRunHandler
from pydantic_ai.exceptions import (
    ApprovalRequired,
    CallDeferred,
    ModelRetry,
    SkipToolExecution,
    ToolFailed,
)
from pydantic_ai.models import ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.tool_manager import ToolManager
from pydantic_ai.toolsets import AbstractToolset

from hub.client import Answer, CallCancelled, Client, Run, RunCancelled, default_client
from hub.client.integration import (
    ABILITIES,
    Invocation,
    blocking,
    fingerprint,
    guarded,
    is_cancellation,
    limit_enforcement,
    parse_arguments,
)
from hub.integrations import _control as control
from hub.integrations import _frameworks as frameworks
from hub.integrations.pydantic_ai import _deferred as deferring
from hub.integrations.pydantic_ai import _guard as guarding
from hub.integrations.pydantic_ai import _models as models
from hub.integrations.pydantic_ai._deferred import deferred_results

__all__ = ["Livehub", "deferred_results"]


@dataclass
class Livehub(AbstractCapability[Any]):
    """Reports an agent's runs. `agent` names them; the default is the agent's own name.

    Tokens are reported whenever the run streams. `stream=True` makes `run()` stream too, which
    fails on a model that cannot.

    The tools in `approve` run only once someone approves them in the hub, within `approval_timeout`
    seconds. It holds their names, or is a function of a call's name and of the arguments that the
    tool will get.

    With `durable`, the hub takes the answers to deferred calls, and a worker passes them to
    `deferred_results`.
    """

    client: Client | None = None
    _: KW_ONLY
    agent: str | None = None
    stream: bool = False
    durable: bool = False
    approve: control.Approve = ()
    approval_timeout: float | None = control.APPROVAL_TIMEOUT

    # Each run has a copy of the capability, with its own values of these.
    _invocation: Invocation | None = field(default=None, init=False, repr=False)
    # The calls that wait for an approval or a result from outside.
    _deferred: set[str] = field(default_factory=set, init=False, repr=False)
    # The model's calls, until each starts or is deferred. One that is refused reaches no hook.
    _requested: dict[str, messages.ToolCallPart] = field(
        default_factory=dict, init=False, repr=False
    )
    # The deferred calls that the run goes on with, as the model sent them, and those not checked.
    _saved: dict[str, messages.ToolCallPart] = field(default_factory=dict, init=False, repr=False)
    _unchecked: set[str] = field(default_factory=set, init=False, repr=False)
    _tools: ToolManager[Any] | None = field(default=None, init=False, repr=False)
    _stream: frameworks.Stream | None = field(default=None, init=False, repr=False)
    _guard: control.Guard = field(init=False, repr=False, compare=False)
    _fixed_names: set[str] | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        self._guard = control.Guard(self.approve, self.approval_timeout)

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    @property
    def has_on_event(self) -> bool:
        # pydantic-ai asks this to decide whether to stream. It delivers events either way.
        return self.stream

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        # `wrap_run` gives the copy values of its own.
        own = copy.copy(self)
        own.__post_init__()
        return own

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        self._invocation = invocation = self._begin(ctx)
        if invocation is None:
            return await handler()
        self._guard.follow_blocks(invocation.run)
        with invocation:
            try:
                result = await handler()
            except BaseException as error:
                self._fail_model_call(invocation, error)
                # After a cancel, the tools' tasks may still be stopping.
                invocation.end(error, wait=True)
                raise
            invocation.end_model_call("no response")
            if isinstance(result.output, DeferredToolRequests):
                await self._announce(invocation, result.output)
                invocation.pause()
            else:
                guarded(invocation.finish)(result.output)
            return result

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        # `run_stream` defers its calls without validating them, so no later hook would give this.
        self._tools = ctx.tool_manager
        if self._guard.names:
            parameters = request_context.model_request_parameters
            guarding.check_names(self._guard, parameters, self._fixed_names)
        # The call starts here, where the history is final. A cached answer never gets this far.
        if self._invocation is not None and self._invocation.model_call is None:
            self._start_model_call(self._invocation, request_context)
            await _admit_model_call(self._invocation)
        return request_context

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        if (invocation := self._invocation) is None:
            return await handler(request_context)
        invocation.end_model_call("no response")
        self._end_deferred(invocation, request_context.messages)
        self._report_refused(invocation.run, request_context.messages)
        await control.checkpoint(invocation)
        try:
            response = await handler(request_context)
        except BaseException as error:
            # A stream that breaks shows here as a cancellation. Its cause reaches `wrap_run`.
            if not is_cancellation(error):
                models.fill_in_rejected(invocation, request_context)
                self._fail_model_call(invocation, error)
            raise
        if invocation.model_call is not None:
            models.fill_in(invocation.run, invocation.model_call, response)
        invocation.end_model_call()
        self._requested = {call.tool_call_id: call for call in response.tool_calls}
        return response

    async def on_event(self, ctx: RunContext[Any], *, event: messages.AgentStreamEvent) -> None:
        if self._invocation is not None and isinstance(event, messages.DeferredToolRequestsEvent):
            await self._announce(self._invocation, event.requests)
        else:
            self._on_event(event)

    @guarded
    def _on_event(self, event: messages.AgentStreamEvent) -> None:
        if self._stream and isinstance(event, messages.PartStartEvent | messages.PartDeltaEvent):
            models.read_event(self._stream, event)

    async def wrap_tool_validate(
        self,
        ctx: RunContext[Any],
        *,
        call: messages.ToolCallPart,
        tool_def: Any,
        args: Any,
        handler: Any,
    ) -> Any:
        self._tools, id = ctx.tool_manager, call.tool_call_id
        if ctx.tool_call_approved and id in self._unchecked:
            self._unchecked.remove(id)
            if not await deferring.may_run(self._tools, self._saved[id]):
                # pydantic-ai defers only a call that is valid.
                await handler(self._saved[id].args_as_dict())
                self._deferred.discard(id)
                raise ApprovalRequired
        return await handler(args)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: messages.ToolCallPart,
        tool_def: Any,
        args: Any,
        handler: Any,
    ) -> Any:
        name, id = call.tool_name, call.tool_call_id
        if (invocation := self._invocation) is None:
            with guarding.opened(self._guard, None):
                return await handler(args)
        await control.checkpoint(invocation)
        changes = deferring.claimed_changes(id) if id in self._deferred else {}
        self._deferred.discard(id)
        self._requested.pop(id, None)
        # A guarded call begins in `before_tool_execute`, where its arguments are final.
        pending = self._guard.covers(name)
        with (
            invocation.run.tool_call(name, args, id=id, pending=pending) as reported,
            guarding.opened(self._guard, reported) as opened,
        ):
            try:
                async with control.framework_cancels(invocation):
                    reported.result = await reported.cancellable(handler(args))
            except (CallCancelled, RunCancelled) as error:
                raise ToolFailed(control.given_up(invocation.run, error)) from None
            except (ApprovalRequired, CallDeferred) as signal:
                saved = self._saved.get(id, call)
                shown = await self._as_shown(saved)
                deferring.suspend_running(reported, saved, shown, signal, durable=self.durable)
                self._deferred.add(call.tool_call_id)
                raise
            except SkipToolExecution as signal:
                reported.result = signal.result
                reported.end()
                raise
            return guarding.with_notice(reported.result, {**changes, **opened.changes})

    async def before_tool_execute(
        self, ctx: RunContext[Any], *, call: messages.ToolCallPart, tool_def: Any, args: Any
    ) -> Any:
        if not self._guard.covers(call.tool_name):
            return args
        # What the application has approved must run as it is.
        edit = None if ctx.tool_call_approved else guarding.Edit(ctx, call, args)
        return await self._clear(call.tool_name, args, ToolFailed, edit)

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Any
    ) -> Any:
        name, invocation = guarding.output_name(self._guard, output_context), self._invocation
        if name is None or invocation is None or ctx.partial_output:
            with guarding.opened(self._guard, None):
                return await handler(output)
        await control.checkpoint(invocation)
        id = output_context.tool_call.tool_call_id if output_context.tool_call else None
        self._requested.pop(id or "", None)
        with (
            invocation.run.tool_call(name, id=id, pending=True) as reported,
            guarding.opened(self._guard, reported),
        ):
            try:
                async with control.framework_cancels(invocation):
                    reported.result = await reported.cancellable(handler(output))
            except (CallCancelled, RunCancelled) as error:
                raise ModelRetry(control.given_up(invocation.run, error)) from None
            return reported.result

    async def before_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any
    ) -> Any:
        if (name := guarding.output_name(self._guard, output_context)) is None:
            return output
        args = guarding.output_args(output_context, output)
        if ctx.partial_output:
            # A stream would run the function on each piece. This skips one.
            if await self._guard.asks_async(name, args):
                raise ModelRetry("Only a whole answer can be approved.")
        else:
            await self._clear(name, args, ModelRetry)
        return output

    async def _clear(
        self,
        name: str,
        args: Any,
        refusal: Callable[[str], Exception],
        edit: guarding.Edit | None = None,
    ) -> Any:
        """Begin the open call, and ask for approval if it needs that. Gives its final arguments."""
        asks = await self._guard.asks_async(name, args)
        answer = control.UNREPORTED if asks else Answer(True)
        call = guarding.open_call(self._guard)
        if call is not None and call.reported is not None and self._invocation is not None:
            call.reported.begin(args, exact=asks)
            answer = await self._guard.admit_async(call.reported, asks, edit)
            if edit is not None and answer.args:
                args, call.changes = edit.args, answer.args
        if not answer:
            raise refusal(control.denial(answer))
        if call is not None:
            call.cleared = fingerprint([name, args])
        return args

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any] | None:
        if not (self._guard.is_on or (self.client or default_client()).control):
            return None
        self._fixed_names = guarding.fixed_names(toolset)
        return guarding.CheckingToolset(toolset, self._guard)

    @guarded
    def _begin(self, ctx: RunContext[Any]) -> Invocation:
        self._requested = {}
        resumes, self._saved = deferring.unanswered(ctx.messages)
        self._deferred, self._unchecked = set(self._saved), set(self._saved)
        prompt = ctx.prompt
        if prompt is not None and not isinstance(prompt, str):
            prompt = " ".join(part for part in prompt if isinstance(part, str))
        return Invocation(
            self.client,
            self.agent or (ctx.agent.name if ctx.agent else None),
            runtime="pydantic-ai",
            labels=frameworks.labels(self.client, {"user_id": ctx.user_id, **(ctx.metadata or {})}),
            session_id=ctx.conversation_id,
            id=ctx.run_id,
            prompt=prompt,
            resumes=resumes,
            controls=("cancel", "cancel_call", "pause"),
            on_cancel=ctx.cancel,
            enforces=ABILITIES,
        )

    async def _as_shown(self, call: messages.ToolCallPart) -> Any:
        return await deferring.as_shown(self._tools, call) if self.durable else call.args_as_dict()

    async def _announce(self, invocation: Invocation, requests: DeferredToolRequests) -> None:
        """Show the calls that wait before they have begun, with their arguments."""
        for call in (*requests.approvals, *requests.calls):
            if call.tool_call_id not in self._deferred:
                self._deferred.add(call.tool_call_id)
                self._requested.pop(call.tool_call_id, None)
                saved = self._saved.get(call.tool_call_id, call)
                shown = await self._as_shown(saved)
                deferring.announce(invocation.run, saved, shown, requests, durable=self.durable)

    @guarded
    def _end_deferred(self, invocation: Invocation, history: list[messages.ModelMessage]) -> None:
        """A deferred call that was denied, or answered from outside, never runs again."""
        for part in _last_parts(history):
            if (
                isinstance(part, messages.ToolReturnPart | messages.RetryPromptPart)
                and part.tool_call_id in self._deferred
            ):
                self._deferred.remove(part.tool_call_id)
                outcome = getattr(part, "outcome", "failed")
                error = None if outcome == "success" else str(part.content)
                invocation.end_suspended_call(
                    part.tool_call_id, part.content, error, denied=outcome == "denied"
                )
        self._deferred.clear()
        self._saved, self._unchecked = {}, set()

    @guarded
    def _report_refused(self, run: Run, history: list[messages.ModelMessage]) -> None:
        for part in _last_parts(history):
            if (
                isinstance(part, messages.ToolReturnPart)
                and part.outcome in ("denied", "failed")
                and part.tool_call_id in self._requested
            ):
                asked = self._requested.pop(part.tool_call_id)
                args = parse_arguments(asked.args)
                run.tool_call(asked.tool_name, args, id=asked.tool_call_id).deny(str(part.content))

    def _fail_model_call(self, invocation: Invocation, error: BaseException) -> None:
        if self._stream is not None:
            self._stream.on_error(error)
        invocation.end_model_call(error)

    @guarded
    def _start_model_call(self, invocation: Invocation, request: ModelRequestContext) -> None:
        # A `FallbackModel` asks its first model first, and cannot be kept from asking the others.
        choices = [models.name_and_provider(each) for each in models.candidates(request.model)]
        blocked = (each for each in choices if blocking(invocation.run, model=each[0]))
        name, provider = next(blocked, choices[0])
        call = invocation.start_model_call(
            name, provider=provider, input=lambda: models.model_input(request)
        )
        self._stream = frameworks.Stream(call)
        elsewhere = guarding.run_elsewhere(request.model_request_parameters)
        limit_enforcement(self.client, except_tools=elsewhere)


async def _admit_model_call(invocation: Invocation) -> None:
    if invocation.model_call is not None:
        async with control.framework_cancels(invocation):
            await control.require_async(invocation.model_call)


def _last_parts(history: list[messages.ModelMessage]) -> Sequence[object]:
    return history[-1].parts if history else ()
