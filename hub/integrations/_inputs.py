"""The hub's form of what a model is sent, which every integration translates to."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from hub.client.integration import parse_arguments

Json = dict[str, Any]

# The kinds of tool that a provider leaves to the application, without the date of their version.
_RUN_BY_CALLER = frozenset(
    {"function", "custom", "local_shell", "apply_patch", "bash", "text_editor", "memory"}
    | {"computer", "computer_use_preview", "function_declarations"}
)


def message(role: Any, content: Any, *, calls: Any = None, answers: Any = None) -> Json:
    """`calls` are the tool calls that it asks for, and `answers` is the id of one that it ends."""
    extras = {"toolCalls": calls, "toolCallId": answers}
    return {"role": role, "content": content, **{k: v for k, v in extras.items() if v}}


def tool_call(id: Any, name: Any, arguments: Any) -> Json:
    return {"id": id, "name": name, "args": parse_arguments(arguments)}


def tool(given: Mapping[str, Any]) -> Json:
    """Only its description: a hosted MCP tool also holds its server's credentials."""
    about = given.get("function") or given.get("custom") or given
    found = {
        "name": about.get("name") or about.get("server_label") or given.get("type"),
        "description": about.get("description"),
        "parameters": about.get("parameters") or about.get("input_schema"),
    }
    return {key: value for key, value in found.items() if value is not None}


def hosted_tools(tools: Iterable[Any] | None) -> list[str]:
    """The tools in a request that its provider runs. An MCP server's unknown ones are `*`."""
    names = []
    for given in tools or ():
        if not isinstance(given, Mapping) or not given:
            continue
        # Anthropic gives a function no type, and Google names its own tools by their only key.
        kind = given.get("type") or ("function" if "name" in given else next(iter(given)))
        kind = re.sub(r"_[0-9_]+$", "", str(kind))
        if kind not in _RUN_BY_CALLER:
            name = given.get("name") or kind.removesuffix("_preview")
            names.append("*" if kind.startswith("mcp") else str(name))
    return names
