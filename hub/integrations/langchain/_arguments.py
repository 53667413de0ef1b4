"""Tells a tool's own arguments from those that LangChain and the graph inject."""

from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.tools.base import FILTERED_ARGS

from hub.client.integration import Parameters


def without_injected(tool: BaseTool, given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    kept = tool._filter_injected_args(given)  # noqa: SLF001
    # LangChain leaves these names out even where the model has sent them.
    return {name: value for name, value in given.items() if name in kept or name in FILTERED_ARGS}


def injected(tool: BaseTool, given: Any) -> dict[str, Any]:
    if not isinstance(given, dict):
        return {}
    own = without_injected(tool, given)
    return {name: value for name, value in given.items() if name not in own}


def received(tool: BaseTool, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """The function's own defaults count too, since a schema need not name every parameter."""
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None)
    parameters = Parameters(function or tool._run)  # noqa: SLF001
    for supplied_by_langchain in (*FILTERED_ARGS, "config"):
        parameters.defaults.pop(supplied_by_langchain, None)
    given: dict[str, Any] = without_injected(tool, parameters.received(args, kwargs))
    return given
