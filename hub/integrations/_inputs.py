"""The hub's form of what a model is sent, which every integration translates to."""

from collections.abc import Mapping
from typing import Any

from hub.client.integration import parse_arguments

Json = dict[str, Any]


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
