"""Offers the tools over MCP, and marks each answer as data."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, InputRequiredResult, ToolAnnotations

from hub import __version__
from hub.cli.mcp.answers import as_data, cut
from hub.cli.mcp.tools import TOOLS
from hub.cli.remote import Remote
from hub.client import HubError
from hub.parsing.decode import Json
from hub.wire.base import InvalidInputError

_INSTRUCTIONS = (
    "Livehub records what AI agents do: their runs, model calls, tool calls, costs and failures. "
    "These tools only read. Start with live_runs for the present, or error_causes for the past."
)
_ERROR_ROOM = 1000


class Server(MCPServer):
    def __init__(self, remote: Remote) -> None:
        super().__init__(
            "livehub", instructions=_INSTRUCTIONS, version=__version__, log_level="WARNING"
        )
        for tool in TOOLS:
            self.add_tool(
                _asking(remote, tool),
                description=inspect.getdoc(tool),
                annotations=ToolAnnotations(read_only_hint=True, open_world_hint=False),
                structured_output=False,
            )

    async def call_tool(
        self, name: str, arguments: dict[str, Any], context: Context[Any, Any] | None = None
    ) -> CallToolResult | InputRequiredResult:
        """The SDK overlooks an unknown argument, and a filter that is overlooked misleads."""
        taken = {tool.name: tool.input_schema["properties"] for tool in await self.list_tools()}
        for argument in arguments:
            if name in taken and argument not in taken[name]:
                raise ToolError(f"{name} takes {', '.join(taken[name])}, and not {argument!r}")
        return await super().call_tool(name, arguments, context)


def _asking(remote: Remote, tool: Callable[..., Json]) -> Callable[..., str]:
    """The tool without its first parameter. The SDK runs it in a thread, perhaps beside others."""

    @wraps(tool)
    def ask(**arguments: Any) -> str:
        try:
            with remote.for_one_task() as own:
                return as_data(tool(own, **arguments))
        except (HubError, InvalidInputError) as error:
            # A refusal may quote what an agent wrote, such as its source.
            raise ToolError(as_data(cut(str(error), _ERROR_ROOM))) from error

    _, *parameters = inspect.signature(tool).parameters.values()
    ask.__signature__ = inspect.Signature(parameters, return_annotation=str)  # type: ignore[attr-defined]
    return ask
