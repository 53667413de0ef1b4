"""A small agent in the Claude Agent SDK, whose tools are those of an MCP server in this process."""

import asyncio
import inspect

from claude_agent_sdk import ClaudeAgentOptions, create_sdk_mcp_server, query, tool

from hub.integrations.claude_agent_sdk import install
from tests.integrations.drivers.claude_code import transport_for
from tests.integrations.drivers.setup import ASK, SYSTEM


def _as_tool(function):
    @tool(function.__name__, "-", {"type": "object", "properties": {"q": {"type": "string"}}})
    async def call(args):
        if inspect.iscoroutinefunction(function):
            text = await function(**args)
        else:
            text = await asyncio.to_thread(function, **args)
        return {"content": [{"type": "text", "text": text}]}

    return call


def options_of(setup, **options):
    install(setup.client, agent=setup.name, **(setup.control or {}))
    server = create_sdk_mcp_server("harbour", tools=[_as_tool(each) for each in setup.tools])
    return ClaudeAgentOptions(
        system_prompt=SYSTEM,
        setting_sources=[],
        mcp_servers={"harbour": server},
        **{"model": "claude-sonnet-4-6", "tools": [], "allowed_tools": ["mcp__harbour"], **options},
    )


async def ask(setup, options):
    """Returns the session's messages."""
    transport = transport_for(setup, options)
    return [each async for each in query(prompt=ASK, options=options, transport=transport)]


async def run(setup):
    return (await ask(setup, options_of(setup)))[-1].result
