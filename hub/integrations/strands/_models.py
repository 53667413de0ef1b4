"""Reads what Strands says of one model call: its input, its stream and its result."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from strands.middleware import InvokeModelContext, ModelStopReason

from hub.client import Run
from hub.client.integration import guarded, limit_enforcement
from hub.integrations import _frameworks as frameworks
from hub.integrations import _inputs as inputs
from hub.integrations._calls import WrappedModelCall
from hub.integrations._providers import provider_at, split_litellm_name
from hub.parsing.usage import read_converse

Blocks = Sequence[Mapping[str, Any]]

# By the module of a model's class, where that is not the provider's name.
_PROVIDERS = {
    "bedrock": "aws",
    "sagemaker": "aws",
    "gemini": "google",
    "openai_responses": "openai",
}


def _config(model: Any) -> Mapping[str, Any]:
    config = guarded(model.get_config)()
    return config if isinstance(config, Mapping) else {}


def name_and_provider(model: Any) -> tuple[str | None, str | None]:
    name = _config(model).get("model_id")
    modules = (kind.__module__.rpartition(".") for kind in type(model).__mro__)
    module = next((last for package, _, last in modules if package == "strands.models"), "model")
    if module == "litellm":
        return split_litellm_name(name)
    address = (getattr(model, "client_args", None) or {}).get("base_url")
    own = None if module == "model" else _PROVIDERS.get(module, module)
    return name, provider_at(address) or own


@guarded
def note_hosted_tools(run: Run, model: Any) -> None:
    config = _config(model)
    given = [
        *((config.get("params") or {}).get("tools") or ()),
        *(config.get("anthropic_tools") or ()),
    ]
    given += [tool.model_dump(exclude_none=True) for tool in config.get("gemini_tools") or ()]
    limit_enforcement(run, except_tools=inputs.hosted_tools(given))


def model_input(context: InvokeModelContext) -> dict[str, Any]:
    system, config = context.system_prompt, _config(context.model)
    tools = [
        inputs.tool({**spec, "parameters": spec["inputSchema"].get("json")})
        for spec in context.tool_specs
    ]
    return {
        "system": text(system) if isinstance(system, list) else system,
        "messages": [turn for message in context.messages for turn in _turns(message)],
        "tools": tools or None,
        "parameters": frameworks.parameters({**config, **(config.get("params") or {})}),
    }


def _turns(message: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    blocks = message["content"]
    results = [block["toolResult"] for block in blocks if "toolResult" in block]
    for result in results:
        yield inputs.message("tool", result_of(result), answers=result["toolUseId"])
    if len(results) < len(blocks):
        rest = [block for block in blocks if not block.keys() & {"toolResult", "toolUse"}]
        yield inputs.message(message["role"], _content(rest), calls=_tool_calls(blocks))


def _content(blocks: Blocks) -> Any:
    return text(blocks) if all("text" in block for block in blocks) else blocks


def result_of(result: Mapping[str, Any]) -> Any:
    blocks: Blocks = result.get("content") or []
    return blocks[0]["json"] if len(blocks) == 1 and "json" in blocks[0] else _content(blocks)


def text(blocks: Blocks) -> str:
    return "".join(block.get("text", "") for block in blocks)


@guarded
def prompt(messages: Sequence[Mapping[str, Any]]) -> str | None:
    asked = [text(message["content"]) for message in messages if message["role"] == "user"]
    return asked[-1] if asked else None


def _tool_calls(blocks: Blocks) -> list[dict[str, Any]]:
    uses = (block["toolUse"] for block in blocks if "toolUse" in block)
    return [inputs.tool_call(use["toolUseId"], use["name"], use["input"]) for use in uses]


async def read(
    call: WrappedModelCall, model: Any, events: AsyncGenerator[Any, None]
) -> AsyncGenerator[Any, None]:
    # Strands does not say whether Gemini used its own tools, which have fees.
    may_have_fees = bool(_config(model).get("gemini_tools"))
    async with aclosing(call.read(events)) as passed:
        async for event in passed:
            if may_have_fees and call.billed:
                call.billed["other_fees"] = True
            _read_event(call, event)
            yield event


@guarded
def _read_event(stream: WrappedModelCall, event: Any) -> None:
    if isinstance(event, ModelStopReason):
        call, blocks = stream.call, event.message["content"]
        call.stop_reason = event.stop_reason
        if event.stop_reason == "cancelled":
            stream.end(asyncio.CancelledError())
        else:
            call.output, call.tool_calls = text(blocks), _tool_calls(blocks)
            stream.end()
    elif "event" in event:
        _read_chunk(stream, event["event"])


def _read_chunk(stream: WrappedModelCall, chunk: Mapping[str, Any]) -> None:
    delta = chunk.get("contentBlockDelta", {}).get("delta", {})
    if delta.get("text"):
        stream.text(delta["text"])
    elif delta.get("reasoningContent", {}).get("text"):
        stream.text(delta["reasoningContent"]["text"], thinking=True)
    elif "toolUse" in delta:
        stream.arguments()
    elif "metadata" in chunk:
        stream.billed = read_converse(chunk["metadata"])
    elif delta:
        stream.other()
