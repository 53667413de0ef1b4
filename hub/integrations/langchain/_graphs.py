"""Finds the tool that a graph will run for a call, and what that tool will get."""

import copy
import sys
from contextlib import suppress
from types import FrameType
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.pydantic import get_fields
from pydantic import BaseModel

from hub.integrations._durable import shown_arguments
from hub.integrations.langchain._arguments import received


def starting_graph() -> Any:
    """The graph whose start is being reported, if it is one. LangChain gives only its name."""
    frame: FrameType | None = sys._getframe()  # noqa: SLF001
    while frame is not None and frame.f_code.co_qualname not in ("Pregel.stream", "Pregel.astream"):
        frame = frame.f_back
    return frame.f_locals["self"] if frame else None


def tools_named(graph: Any, name: str) -> list[BaseTool]:
    found = {}
    for each in (graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))):
        for node in getattr(each, "nodes", {}).values():
            tool = getattr(node.bound, "tools_by_name", {}).get(name)
            if tool is not None:
                found[id(tool)] = tool
    return list(found.values())


def validate(tool: BaseTool, args: dict[str, Any]) -> dict[str, Any]:
    """What the tool gets for `args`. This raises what its validation raises."""
    # A validator may change its input in place.
    args, schema = copy.deepcopy(args), tool.tool_call_schema
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        has_injected = get_fields(tool.get_input_schema()).keys() - schema.model_fields.keys()
        if has_injected:
            # The tool's own validation needs the running graph, so only its fields are checked.
            return received(tool, (), dict(schema.model_validate(args)))
    return received(tool, *tool._to_args_and_kwargs(args, "unstarted"))  # noqa: SLF001


def as_shown(graph: Any, name: str, args: dict[str, Any]) -> Any:
    """The model's own arguments stand if the tool is not known, or is going to refuse them."""
    with suppress(Exception):
        (tool,) = tools_named(graph, name)
        return shown_arguments(validate(tool, args), validate(tool, args))
    return args
