"""Reads what the Agents SDK says of one model call: its input, its stream and its result."""

from collections.abc import Mapping
from typing import Any

from agents import (
    Agent,
    ApplyPatchTool,
    ComputerTool,
    CustomTool,
    FunctionTool,
    Handoff,
    HostedMCPTool,
    LocalShellTool,
    ShellTool,
)
from agents.items import ItemHelpers, ModelResponse
from agents.models.default_models import get_default_model
from agents.models.fake_id import FAKE_RESPONSES_ID

from hub.client import ModelCall
from hub.client.integration import guarded
from hub.integrations import _frameworks as frameworks
from hub.integrations._inputs import message, tool_call
from hub.integrations._messages import RESPONSES_TEXT_EVENTS, pieces
from hub.integrations._providers import provider_at
from hub.parsing.usage import Billed, read_openai

_RUN_HERE = (FunctionTool, ComputerTool, CustomTool, LocalShellTool, ApplyPatchTool)


def name_and_provider(model: Any) -> tuple[str | None, str | None]:
    """Of a model as an agent or a run's settings give it: a name, an object or nothing."""
    if model is None or isinstance(model, str):
        # These two prefixes name a library that routes by the rest of the name.
        asked = model or get_default_model()
        return asked.removeprefix("litellm/").removeprefix("any-llm/"), None
    name = getattr(model, "model", None)
    return name if isinstance(name, str) else None, provider_at(getattr(model, "base_url", None))


def handoff_names(agent: Agent[Any]) -> list[str]:
    return [
        each.tool_name if isinstance(each, Handoff) else Handoff.default_tool_name(each)
        for each in agent.handoffs
    ]


def hosted_tools(agent: Agent[Any]) -> list[str]:
    """Those that the provider runs. An MCP server's unknown ones are `*`."""
    names = []
    for tool in agent.tools:
        is_local_shell = isinstance(tool, ShellTool) and tool.executor is not None
        if not (is_local_shell or isinstance(tool, _RUN_HERE)):
            names.append("*" if isinstance(tool, HostedMCPTool) else tool.name)
    return names


def model_input(
    agent: Agent[Any], system: str | None, items: list[Any], overrides: Any
) -> dict[str, Any]:
    tools: list[dict[str, Any]] = [
        {"name": tool.name, "description": tool.description, "parameters": tool.params_json_schema}
        if isinstance(tool, FunctionTool)
        else {"name": tool.name}
        for tool in agent.tools
        if getattr(tool, "is_enabled", True)
    ]
    tools += [{"name": name} for name in handoff_names(agent)]
    # No hook is told what an MCP server offered.
    unlisted = "An MCP server. Its tools are not listed here."
    tools += [{"name": server.name, "description": unlisted} for server in agent.mcp_servers]
    return {
        "system": system,
        "messages": [_message(item) for item in items],
        "tools": tools or None,
        "parameters": frameworks.parameters(vars(agent.model_settings.resolve(overrides))),
    }


def _message(item: Mapping[str, Any]) -> dict[str, Any]:
    kind = item.get("type", "message")
    if kind == "message":
        content = item.get("content")
        if isinstance(content, list) and all("text" in part for part in content):
            content = "".join(text for text, _ in pieces(content))
        return message(item.get("role"), content)
    if kind == "function_call":
        call = tool_call(item.get("call_id"), item.get("name"), item.get("arguments"))
        return message("assistant", "", calls=[call])
    if kind.endswith("_output"):
        return message("tool", item.get("output"), answers=item.get("call_id"))
    return message("assistant", [item])


def function_calls(response: ModelResponse) -> list[dict[str, Any]]:
    return [
        tool_call(item.call_id, item.name, item.arguments)
        for item in response.output
        if item.type == "function_call"
    ]


def read_event(stream: frameworks.Stream, event: Any) -> None:
    if event.type in RESPONSES_TEXT_EVENTS and event.delta:
        stream.text(event.delta, thinking=RESPONSES_TEXT_EVENTS[event.type])
    elif event.type == "response.function_call_arguments.delta":
        stream.arguments()
    elif event.type in ("response.completed", "response.incomplete"):
        # A response that the SDK has made up for a chat model repeats the name that was asked for.
        if event.response.id != FAKE_RESPONSES_ID:
            stream.call.model = event.response.model or stream.call.model
            stream.billed = read_openai(event.response.model_dump(warnings=False))
    elif not hasattr(event, "response"):
        stream.other()


@guarded
def fill_in(call: ModelCall, response: ModelResponse, billed: Billed) -> None:
    """`billed` is empty unless the answer came through the `openai` client."""
    texts = (ItemHelpers.extract_text(item) for item in response.output)
    call.output = "".join(filter(None, texts)) or None
    call.tool_calls = function_calls(response)
    counted = response.usage.input_tokens, response.usage.output_tokens
    # Other counts than the SDK's are those of a guardrail that asked the same model.
    if (billed.get("input"), billed.get("output")) != counted:
        items = [item.model_dump(warnings=False) for item in response.output]
        usage = {
            "input_tokens": response.usage.input_tokens,
            "output_tokens": response.usage.output_tokens,
            "input_tokens_details": response.usage.input_tokens_details.model_dump(),
            "output_tokens_details": response.usage.output_tokens_details.model_dump(),
        }
        billed = read_openai({"usage": usage, "output": items})
    call.usage(**billed)
