"""Reads each request to one of ADK's models: its input, its stream and its result."""

from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing
from typing import Any

from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.genai import types

from hub.client import Run
from hub.client.integration import guarded, limit_enforcement
from hub.integrations import _frameworks as frameworks
from hub.integrations import _inputs as inputs
from hub.integrations._billing import is_collecting
from hub.integrations._calls import WrappedModelCall
from hub.integrations._providers import split_litellm_name
from hub.integrations._wrapping import wrap_method
from hub.integrations.google_adk._report import current_report, parts, text
from hub.parsing.usage import read_gemini

Responses = AsyncGenerator[LlmResponse, None]

# By the name of a model's class. They are not imported, since each needs a package of its own.
_PROVIDERS = {
    "Gemini": "google",
    "AnthropicLlm": "anthropic",
    "OpenAILlm": "openai",
    "OpenAIResponsesLlm": "openai",
}
# ADK labels each request with the agent that makes it.
_AGENT_LABEL = "adk_agent_name"


def wrap_models(base: type[BaseLlm] = BaseLlm) -> None:
    for kind in base.__subclasses__():
        # Each of a `FallbackModel`'s own models makes a call, which a block may stop.
        if "generate_content_async" in vars(kind) and kind.__name__ != "FallbackModel":
            wrap_method(kind, "generate_content_async", _wrap)
        wrap_models(kind)


def _wrap(generate: Callable[..., Responses]) -> Callable[..., Responses]:
    async def reported(
        model: BaseLlm, llm_request: LlmRequest, *args: Any, **kwargs: Any
    ) -> Responses:
        responses, report = generate(model, llm_request, *args, **kwargs), current_report()
        # A model may pass its request on to its base class, or to another model.
        if report is not None and not is_collecting():
            _note_hosted_tools(report.run, llm_request)
            name, provider = _name_and_provider(model, llm_request)
            agent = (llm_request.config.labels or {}).get(_AGENT_LABEL)
            branch = None if agent == report.root.name else agent
            call = await WrappedModelCall.begin(
                report.run, name, provider, lambda: _model_input(llm_request), branch
            )
            responses = _read(call, responses)
        async with aclosing(responses):
            async for response in responses:
                yield response

    return reported


async def _read(call: WrappedModelCall, responses: Responses) -> Responses:
    """ADK runs a response's tools before it asks for the next response, if it ever does.

    So a whole response is held until it is known to be the last, or not, and the call ends in time.
    """
    held: LlmResponse | None = None
    try:
        async with aclosing(call.read(responses)) as passed:
            async for response in passed:
                _read_response(call, response)
                if held is not None:
                    earlier, held = held, None
                    yield earlier
                if response.partial:
                    yield response
                else:
                    held = response
    except Exception:
        if held is not None:
            yield held
        raise
    if held is not None:
        yield held


@guarded
def _read_response(stream: WrappedModelCall, response: LlmResponse) -> None:
    call = stream.call
    call.model = response.model_version or call.model
    if response.usage_metadata is not None:
        grounding = response.grounding_metadata
        stream.billed = read_gemini(
            response.usage_metadata.model_dump(mode="json", exclude_none=True),
            grounding and grounding.model_dump(mode="json", exclude_none=True),
        )
        if stream.billed:
            stream.billed["cache_write"] = response.cache_creation_token_count
    if response.partial:
        _read_pieces(stream, response)
        return
    call.output = (call.output or "") + text(response.content)
    call.tool_calls = [*(call.tool_calls or ()), *_tool_calls(response.content)]
    call.stop_reason = response.finish_reason.value if response.finish_reason else call.stop_reason
    # An answer that was only cut short has an error too.
    if response.error_code and not parts(response.content):
        stream.error = response.error_message or response.error_code


def _read_pieces(stream: WrappedModelCall, response: LlmResponse) -> None:
    for part in parts(response.content):
        if part.text:
            stream.text(part.text, thinking=bool(part.thought))
        elif part.function_call:
            stream.arguments()
        else:
            stream.other()


def _name_and_provider(model: BaseLlm, request: LlmRequest) -> tuple[str | None, str | None]:
    name, kinds = request.model or model.model, [kind.__name__ for kind in type(model).__mro__]
    if "LiteLlm" in kinds:
        return split_litellm_name(name)
    return name, next((_PROVIDERS[kind] for kind in kinds if kind in _PROVIDERS), None)


@guarded
def _note_hosted_tools(run: Run, request: LlmRequest) -> None:
    limit_enforcement(run, except_tools=_hosted_tools(request))


def _hosted_tools(request: LlmRequest) -> list[str]:
    tools = (tool for tool in request.config.tools or () if isinstance(tool, types.Tool))
    kinds = [{kind: given} for tool in tools for kind, given in tool if given is not None]
    return inputs.hosted_tools(kinds)


def _model_input(request: LlmRequest) -> dict[str, Any]:
    config = request.config
    system = config.system_instruction
    tools = [
        {
            "name": function.name,
            "description": function.description,
            "parameters": function.parameters_json_schema or function.parameters,
        }
        for tool in config.tools or ()
        for function in getattr(tool, "function_declarations", None) or ()
    ]
    return {
        "system": text(system) if isinstance(system, types.Content) else system,
        "messages": [turn for content in request.contents for turn in _turns(content)],
        "tools": [*tools, *({"name": name} for name in _hosted_tools(request))] or None,
        "parameters": frameworks.parameters({**dict(config), "thinking": config.thinking_config}),
    }


def _turns(content: types.Content) -> Iterator[dict[str, Any]]:
    results = [part.function_response for part in parts(content) if part.function_response]
    for result in results:
        said = result.response or {}
        # ADK puts a result that is no dict under this key.
        value = said["result"] if said.keys() == {"result"} else said
        yield inputs.message("tool", value, answers=result.id)
    if len(results) < len(parts(content)):
        role = "assistant" if content.role == "model" else "user"
        media = [part for part in parts(content) if part.inline_data or part.file_data]
        files = [part.model_dump(exclude_none=True) for part in media]
        shown = [{"type": "text", "text": text(content)}, *files] if files else text(content)
        yield inputs.message(role, shown, calls=_tool_calls(content))


def _tool_calls(content: types.Content | None) -> list[dict[str, Any]]:
    calls = (part.function_call for part in parts(content) if part.function_call)
    return [inputs.tool_call(call.id, call.name, call.args) for call in calls]
