"""pydantic-ai: give each agent `capabilities=[Livehub()]`."""

import copy
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Self

from pydantic_ai import AgentRunResult, DeferredToolRequests, ModelResponse, RunContext, messages
from pydantic_ai.capabilities import AbstractCapability, WrapModelRequestHandler, WrapRunHandler
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, SkipToolExecution
from pydantic_ai.models import ModelRequestContext

from hub.client import Client, ModelCall
from hub.client.integration import Invocation, guarded, is_cancellation

__all__ = ["Livehub"]


@dataclass
class Livehub(AbstractCapability[Any]):
    """Reports an agent's runs. `agent` names them; the default is the agent's own name.

    Tokens are reported whenever the run streams. `stream=True` makes `run()` stream too, which
    fails on a model that cannot.
    """

    client: Client | None = None
    _: KW_ONLY
    agent: str | None = None
    stream: bool = False

    # Each run has a copy of the capability, with its own values of these.
    _invocation: Invocation | None = field(default=None, init=False, repr=False)
    _deferred: set[str] = field(default_factory=set, init=False, repr=False)

    @classmethod
    def get_serialization_name(cls) -> str | None:
        return None

    @property
    def has_on_event(self) -> bool:
        # pydantic-ai asks this to decide whether to stream. It delivers events either way.
        return self.stream

    async def for_run(self, ctx: RunContext[Any]) -> Self:
        # `wrap_run` gives the copy values of its own.
        return copy.copy(self)

    async def wrap_run(
        self, ctx: RunContext[Any], *, handler: WrapRunHandler
    ) -> AgentRunResult[Any]:
        self._invocation = invocation = self._begin(ctx)
        if invocation is None:
            return await handler()
        with invocation:
            result = await handler()
            invocation.end_model_call("no response")
            self._finish(invocation, result.output)
            return result

    async def wrap_model_request(
        self,
        ctx: RunContext[Any],
        *,
        request_context: ModelRequestContext,
        handler: WrapModelRequestHandler,
    ) -> ModelResponse:
        if (invocation := self._invocation) is None:
            return await handler(request_context)
        self._start_model_call(invocation, request_context)
        try:
            response = await handler(request_context)
        except BaseException as error:
            # A stream that breaks shows here as a cancellation. Its cause reaches `wrap_run`.
            if not is_cancellation(error):
                invocation.end_model_call(error)
            raise
        _fill_in(invocation.model_call, response)
        invocation.end_model_call()
        return response

    async def on_event(self, ctx: RunContext[Any], *, event: messages.AgentStreamEvent) -> None:
        call = self._invocation.model_call if self._invocation else None
        if call is None:
            return
        match (
            event.part
            if isinstance(event, messages.PartStartEvent)
            else getattr(event, "delta", None)
        ):
            case messages.TextPart(content=text) | messages.TextPartDelta(content_delta=text):
                call.token(text)
            case (
                messages.ThinkingPart(content=idea) | messages.ThinkingPartDelta(content_delta=idea)
            ):
                call.token(idea, thinking=True)

    async def wrap_tool_execute(
        self,
        ctx: RunContext[Any],
        *,
        call: messages.ToolCallPart,
        tool_def: Any,
        args: Any,
        handler: Any,
    ) -> Any:
        if self._invocation is None:
            return await handler(args)
        self._deferred.discard(call.tool_call_id)
        with self._invocation.run.tool_call(call.tool_name, args, id=call.tool_call_id) as reported:
            try:
                reported.result = await handler(args)
            except (ApprovalRequired, CallDeferred) as signal:
                verb = "approve" if isinstance(signal, ApprovalRequired) else "answer"
                reported.suspend(f"{verb} {call.tool_name}")
                self._deferred.add(call.tool_call_id)
                raise
            except SkipToolExecution as signal:
                reported.result = signal.result
                reported.end()
                raise
            return reported.result

    @guarded
    def _begin(self, ctx: RunContext[Any]) -> Invocation:
        resumes, self._deferred = _unanswered(ctx.messages)
        prompt = ctx.prompt
        if prompt is not None and not isinstance(prompt, str):
            prompt = " ".join(part for part in prompt if isinstance(part, str))
        return Invocation(
            self.client,
            self.agent or (ctx.agent.name if ctx.agent else None),
            runtime="pydantic-ai",
            session_id=ctx.conversation_id,
            id=ctx.run_id,
            prompt=prompt,
            resumes=resumes,
        )

    @guarded
    def _finish(self, invocation: Invocation, output: Any) -> None:
        if not isinstance(output, DeferredToolRequests):
            invocation.finish(output)
            return
        asks = [f"approve {call.tool_name}" for call in output.approvals]
        asks += [f"answer {call.tool_name}" for call in output.calls]
        invocation.pause(", ".join(asks))

    @guarded
    def _start_model_call(self, invocation: Invocation, request: ModelRequestContext) -> None:
        # A deferred call that was denied, or answered from outside, never runs again.
        for part in request.messages[-1].parts if self._deferred else ():
            if (
                isinstance(part, messages.ToolReturnPart | messages.RetryPromptPart)
                and part.tool_call_id in self._deferred
            ):
                outcome = getattr(part, "outcome", "failed")
                error = None if outcome == "success" else outcome
                invocation.end_suspended_call(part.tool_call_id, part.content, error)
        self._deferred.clear()
        invocation.start_model_call(request.model.model_name, provider=request.model.system)


@guarded
def _fill_in(call: ModelCall | None, response: ModelResponse) -> None:
    if call is not None:
        call.output = response.text
        call.stop_reason = response.finish_reason
        call.usage(
            input=response.usage.input_tokens,
            output=response.usage.output_tokens,
            cache_read=response.usage.cache_read_tokens,
            cache_write=response.usage.cache_write_tokens,
            thinking=response.usage.output_reasoning_tokens,
        )


def _unanswered(history: list[messages.ModelMessage]) -> tuple[str | None, set[str]]:
    """The run that left tool calls without answers at the history's end, and those calls."""
    answered: set[str] = set()
    for message in reversed(history):
        if isinstance(message, ModelResponse):
            pending = {call.tool_call_id for call in message.tool_calls} - answered
            return (history[-1].run_id or message.run_id if pending else None), pending
        answered |= {getattr(part, "tool_call_id", "") for part in message.parts}
    return None, set()
