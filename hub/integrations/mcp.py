"""The `mcp` package: call `install()`, and every tool call of its clients is reported."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import mcp

from hub.client import Client, ToolCall, default_client, integration
from hub.client.integration import guarded
from hub.integrations import _control as control

__all__ = ["install", "mark_failures"]


@dataclass
class _Settings:
    patched: bool = False
    reporting: bool = False
    client: Client | None = None


_settings = _Settings()


def install(client: Client | None = None) -> None:
    """Report every MCP tool call in this process. A later call replaces an earlier one."""
    _settings.reporting, _settings.client = True, client
    mark_failures()


def mark_failures() -> None:
    """Only mark a call that is reported already, as by a framework, when its MCP tool fails.

    MCP gives a failure as a result, which a framework may pass on as if all were well.
    """
    if not _settings.patched:
        _settings.patched = True
        # A `Client` may need several of its session's calls for one of its own. Version 1 has none.
        for owner in filter(None, (mcp.ClientSession, getattr(mcp, "Client", None))):
            owner.call_tool = _wrap(owner.call_tool)  # type: ignore[method-assign]


def _wrap(send: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(send)
    async def call_tool(
        self: Any, name: str, arguments: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        call = integration.reported_tool_call(name)
        if call is not None or not _settings.reporting:
            result = await send(self, name, arguments, *args, **kwargs)
            if call is not None:
                call.error = _failure(result)
            return result
        run = integration.current_run()
        if run is not None:
            await run.checkpoint_async()
        opener = _settings.client or run or default_client()
        await opener.checkpoint_async()
        async with opener.tool_call(name, arguments, admit=False) as call:
            await control.require_async(call)
            result = await send(self, name, arguments, *args, **kwargs)
            _fill_in(call, result)
            return result

    return call_tool


@guarded
def _fill_in(call: ToolCall, result: Any) -> None:
    call.error = _failure(result)
    structured = getattr(result, "structured_content", getattr(result, "structuredContent", None))
    call.result = _text(result) if structured is None else structured


@guarded
def _failure(result: Any) -> str | None:
    failed = getattr(result, "is_error", getattr(result, "isError", False))
    return _text(result) or "the tool failed" if failed else None


def _text(result: Any) -> str:
    blocks = getattr(result, "content", ())
    return "\n".join(getattr(block, "text", f"[left out: {block.type}]") for block in blocks)
