"""Reads what pydantic-ai says of one model call: its input, its stream and its result."""

from collections.abc import Iterator
from typing import Any

from pydantic_ai import ModelResponse, RequestUsage, messages
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.wrapper import WrapperModel

from hub.client import ModelCall, Run
from hub.client.integration import Invocation, guarded
from hub.integrations import _frameworks as frameworks
from hub.integrations import _inputs as inputs
from hub.integrations._providers import provider_at

_TOOLS_WITH_FEES = {"file_search", "code_execution", "image_generation"}


def candidates(model: Model) -> list[Model]:
    """The models that a request may go to, in order."""
    if isinstance(model, FallbackModel):
        return [each for inner in model.models for each in candidates(inner)]
    if isinstance(model, WrapperModel) and len(candidates(model.wrapped)) > 1:
        return candidates(model.wrapped)
    return [model]


def name_and_provider(model: Model) -> tuple[str, str | None]:
    return model.model_name, _provider(model.system, model.base_url)


def _provider(name: str | None, url: str | None) -> str | None:
    return (provider_at(url) if name == "openai" else None) or name


def model_input(request: ModelRequestContext) -> dict[str, Any]:
    given = request.model_request_parameters
    turns = [turn for message in request.messages for turn in _turns(message)]
    system = [turn["content"] for turn in turns if turn["role"] == "system"]
    system += [part.content for part in given.instruction_parts or ()]
    tools = [
        {
            "name": tool.name,
            "description": tool.description,
            "parameters": tool.parameters_json_schema,
        }
        for tool in (*given.function_tools, *given.output_tools)
    ]
    return {
        "system": "\n\n".join(system) or None,
        "messages": [turn for turn in turns if turn["role"] != "system"],
        "tools": [*tools, *({"name": tool.kind} for tool in given.native_tools)] or None,
        "parameters": frameworks.parameters(request.model_settings),
    }


def _turns(message: messages.ModelMessage) -> Iterator[dict[str, Any]]:
    if isinstance(message, ModelResponse):
        yield inputs.message("assistant", message.text or "", calls=_tool_calls(message))
        return
    for part in message.parts:
        content = getattr(part, "content", None)
        if isinstance(part, messages.SystemPromptPart):
            yield inputs.message("system", content)
        elif getattr(part, "tool_name", None):
            yield inputs.message("tool", content, answers=getattr(part, "tool_call_id", None))
        elif content is not None:
            yield inputs.message("user", content)


def _tool_calls(response: ModelResponse) -> list[dict[str, Any]]:
    return [
        inputs.tool_call(call.tool_call_id, call.tool_name, call.args)
        for call in response.tool_calls
    ]


def read_event(
    stream: frameworks.Stream, event: messages.PartStartEvent | messages.PartDeltaEvent
) -> None:
    match event.part if isinstance(event, messages.PartStartEvent) else event.delta:
        case messages.TextPart(content=text) | messages.TextPartDelta(content_delta=text) if text:
            stream.text(text)
        case (
            messages.ThinkingPart(content=idea) | messages.ThinkingPartDelta(content_delta=idea)
        ) if idea:
            stream.text(idea, thinking=True)
        case messages.ToolCallPart() | messages.ToolCallPartDelta():
            stream.arguments()
        case _:
            stream.other()


@guarded
def fill_in(run: Run, call: ModelCall, response: ModelResponse) -> None:
    call.output = response.text
    call.stop_reason = response.finish_reason
    call.tool_calls = _tool_calls(response)
    call.model = response.model_name or call.model
    call.provider = _provider(response.provider_name, response.provider_url) or call.provider
    _set_usage(call, response.usage, response)
    # An answer that was rejected in favour of a fallback's was still paid for.
    for attempt in response.failed_attempts or ():
        if attempt.usage is not None:
            paid = run.model_call(attempt.model_name, provider=attempt.provider_name)
            _set_usage(paid, attempt.usage)
            paid.end(attempt.error or attempt.outcome)


@guarded
def fill_in_rejected(invocation: Invocation, request: ModelRequestContext) -> None:
    """An answer that a hook rejected was paid for. No public hook is sure to see it."""
    answers = getattr(request, "_usage_responses", ())
    if answers and invocation.model_call is not None:
        fill_in(invocation.run, invocation.model_call, answers[-1])


def _set_usage(call: ModelCall, usage: RequestUsage, response: ModelResponse | None = None) -> None:
    details = (response and response.provider_details) or {}
    parts = response.parts if response else ()
    hosted = {part.tool_name for part in parts if isinstance(part, messages.NativeToolCallPart)}
    # These are billed at rates of their own, and the hub has no count for them.
    uncounted = usage.details.get("advisor_iterations") or getattr(usage, "output_image_tokens", 0)
    # It writes zeros where the vendor gave no counts.
    if usage.input_tokens or usage.output_tokens:
        call.usage(
            input=usage.input_tokens,
            output=usage.output_tokens,
            cache_read=usage.cache_read_tokens,
            cache_write=usage.cache_write_tokens,
            cache_write_1h=usage.cache_write_1h_tokens or None,
            thinking=usage.output_reasoning_tokens,
            input_audio=usage.input_audio_tokens,
            output_audio=usage.output_audio_tokens,
            web_searches=getattr(usage, "web_searches", None),
            tier=details.get("service_tier"),
            other_fees=bool(uncounted or hosted & _TOOLS_WITH_FEES),
        )
