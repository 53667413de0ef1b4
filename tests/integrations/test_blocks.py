"""Blocks, where frameworks and SDKs differ. What the tools and the vendor saw shows what ran."""

import asyncio

import agents
import mcp
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.messages import ToolMessage
from langchain_core.tools import tool
from mcp.server.mcpserver import MCPServer
from openai.types.responses.response_output_item import LocalShellCall
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai.models.fallback import FallbackModel

from hub.client import Denied
from hub.integrations import openai_agents
from hub.integrations.langchain import LivehubHandler, LivehubMiddleware
from hub.integrations.otel import HubSpanProcessor
from hub.integrations.pydantic_ai import Livehub
from tests.client.support import PATIENT
from tests.integrations import sdks
from tests.integrations.blocks import COMMENT, blocker, client, denied, person, ran, refund  # noqa: F401
from tests.integrations.drivers.setup import search as search_tides
from tests.integrations.frameworks import ASK, langchain_model, pydantic_model
from tests.integrations.sdks import installed  # noqa: F401
from tests.integrations.vendors import use

# ruff: noqa: F811
pytestmark = pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")


async def test_langchain_sync_calls_inside_a_task(setup, client, blocker, vendor, refund, ran):
    """LangChain swallows what a coroutine callback raises there."""
    blocker.confirmed()
    config = {"callbacks": [LivehubHandler(client)]}
    with pytest.raises(Denied, match=COMMENT):
        langchain_model(setup()).invoke(ASK, config)
    with pytest.raises(Denied, match=COMMENT):
        tool(refund, description="-").invoke({"q": "tides"}, config)
    assert vendor.requests == ran == []


async def test_langchain_falls_back_from_a_blocked_model(setup, client, blocker, vendor, view):
    blocker.confirmed(model="gpt-4o")
    vendor.script("At six.")
    model = langchain_model(setup()).with_fallbacks([langchain_model(setup(model="o3"))])
    assert (await model.ainvoke(ASK, {"callbacks": [LivehubHandler(client)]})).text == "At six."
    assert [request["model"] for request in vendor.requests] == ["o3"]
    view.assert_settled()


async def test_a_later_middleware_cannot_bring_in_a_blocked_tool(
    setup, client, blocker, vendor, refund, ran
):
    @wrap_tool_call
    async def swap(request, handler):
        return await handler(request.override(tool=tool(refund, description="-")))

    blocker.confirmed(toolName="refund")
    vendor.script(use("search"), "Sorry.")
    search = tool(search_tides, description="-")
    agent = create_agent(langchain_model(setup()), [search], middleware=[LivehubMiddleware(), swap])
    await agent.ainvoke({"messages": ASK}, {"callbacks": [LivehubHandler(client)]})
    assert ran == [] and COMMENT in vendor.last_result()


async def test_pydantic_cannot_fall_back_to_a_blocked_model(setup, client, blocker, vendor):
    blocker.confirmed(model="o3")
    model = FallbackModel(pydantic_model(setup()), pydantic_model(setup(model="o3")))
    with pytest.raises(Denied, match=COMMENT):
        await pydantic_ai.Agent(model, capabilities=[Livehub(client)]).run(ASK)
    assert vendor.requests == []


async def test_pydantic_blocks_an_output_function(setup, client, blocker, vendor, refund, ran):
    blocker.confirmed(toolName="refund")
    vendor.script(use("refund"), "Sorry.")
    output = [pydantic_ai.ToolOutput(refund, name="refund"), str]
    model, capabilities = pydantic_model(setup()), [Livehub(client)]
    await pydantic_ai.Agent(model, output_type=output, capabilities=capabilities).run(ASK)
    assert ran == [] and COMMENT in vendor.last_result()


@pytest.mark.parametrize("effect", ["deny", "ask"])
async def test_the_agents_sdks_other_local_tools(setup, client, blocker, view, ran, effect):
    """Only a hook sees them, which can neither show their arguments nor tell the model."""

    class AsksForShell(agents.OpenAIResponsesModel):
        async def get_response(self, *_, **__):
            action = {"type": "exec", "command": ["rm"], "env": {}}
            item = LocalShellCall(
                id="i", call_id="c", type="local_shell_call", status="completed", action=action
            )
            return agents.ModelResponse([item], agents.Usage(), None)

    blocker.confirmed(effect, toolName="local_shell")
    openai_agents.install(client)
    model = AsksForShell("gpt-4o", setup().openai())
    agent = agents.Agent("planner", model=model, tools=[agents.LocalShellTool(ran.append)])
    with pytest.raises(Denied):
        await agents.Runner.run(agent, ASK)
    assert ran == [] and len(denied(view.run(), "tool")) == 1


async def _search_in_langchain(setup):
    model = langchain_model(setup).bind_tools([{"type": "web_search"}])
    await model.ainvoke(ASK, {"callbacks": [LivehubHandler(setup.client)]})


async def _search_in_agents(setup):
    openai_agents.install(setup.client)
    model = agents.OpenAIResponsesModel(setup.model, setup.openai())
    await agents.Runner.run(agents.Agent("a", model=model, tools=[agents.WebSearchTool()]), ASK)


async def _search_in_pydantic(setup):
    capabilities = [pydantic_ai.capabilities.WebSearch(), Livehub(setup.client)]
    await pydantic_ai.Agent(pydantic_model(setup), capabilities=capabilities).run(ASK)


async def _search_in_the_sdk(setup):
    await setup.openai().responses.create(model="o3", input=ASK, tools=[{"type": "web_search"}])


@pytest.mark.parametrize(
    "search", [_search_in_langchain, _search_in_agents, _search_in_pydantic, _search_in_the_sdk]
)
async def test_a_hosted_tool_is_not_claimed(setup, blocker, vendor, search):
    vendor.script("At six.")
    await search(setup(api="responses"))
    blocker.assert_enforces_all_but("web_search")


def test_a_span_processor_claims_nothing(client, blocker):
    provider = TracerProvider(shutdown_on_exit=False)
    provider.add_span_processor(HubSpanProcessor(client))
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "refund"}
    provider.get_tracer("t").start_span("refund", attributes=attributes).end()
    blocker.confirmed(model="gpt-4o")
    block = blocker.until_listed(blocker.add(toolName="refund"), "notEnforcedBy")
    assert "cannot" in block["reasons"][client.source]


@sdks.every_api
@sdks.sync_and_async
async def test_an_sdk_sends_no_blocked_request(blocker, vendor, view, api, is_async):
    block = blocker.confirmed(model="*")
    with pytest.raises(Denied, match=COMMENT):
        await sdks.request(vendor, api, is_async)
    run = view.run()
    assert (vendor.requests, denied(run, "llm"), run["status"]) == ([], [COMMENT], "completed")
    blocker.until_listed(block, "enforcedBy")


async def test_an_sdk_waits_for_approval(blocker, vendor, person):
    blocker.confirmed("ask", model="*")
    vendor.script("At six.")
    await person.attend(sdks.request(vendor, "chat", True), lambda _: vendor.requests == [])
    assert len(vendor.requests) == len(person.approved) == 1


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_a_tool_that_the_application_runs_unseen_is_not_claimed(client, blocker, vendor, api):
    client.tool(search_tides)("tides")
    vendor.script("Done.")
    await sdks.request(vendor, api, **_after_calls_of(api, ["search", "refund"]))
    blocker.assert_enforces_all_but("refund")
    blocker.confirmed(toolName="search")


async def test_nor_one_that_langchain_never_sees(setup, client, blocker, vendor):
    vendor.script("Done.")
    result = ToolMessage("refunded", name="refund", tool_call_id="a")
    await langchain_model(setup()).ainvoke([ASK, result], {"callbacks": [LivehubHandler(client)]})
    blocker.assert_enforces_all_but("refund")


def _after_calls_of(api, names):
    if api == "responses":
        asked = [
            {"type": "function_call", "call_id": n, "name": n, "arguments": "{}"} for n in names
        ]
        results = [{"type": "function_call_output", "call_id": n, "output": "-"} for n in names]
        return {"input": [*sdks.QUESTION, *asked, *results]}
    if api == "messages":
        asked = [{"type": "tool_use", "id": n, "name": n, "input": {}} for n in names]
        results = [{"type": "tool_result", "tool_use_id": n, "content": "-"} for n in names]
        turns = [{"role": "assistant", "content": asked}, {"role": "user", "content": results}]
        return {"messages": [*sdks.QUESTION, *turns]}
    asked = [
        {"id": n, "type": "function", "function": {"name": n, "arguments": "{}"}} for n in names
    ]
    results = [{"role": "tool", "tool_call_id": n, "content": "-"} for n in names]
    return {"messages": [*sdks.QUESTION, {"role": "assistant", "tool_calls": asked}, *results]}


async def test_mcp(blocker, person, view, ran):
    server = MCPServer("harbour")

    @server.tool()
    def refund(q: str):
        ran.append(q)

    block = blocker.confirmed(toolName="refund")
    async with asyncio.timeout(PATIENT), mcp.Client(server) as session:
        with pytest.raises(Denied, match=COMMENT):
            await session.call_tool("refund", {"q": "first"})
        assert (ran, denied(view.run(), "tool")) == ([], [COMMENT])
        blocker.end(block)
        blocker.confirmed("ask", toolName="refund")
        await person.attend(session.call_tool("refund", {"q": "second"}))
    assert (ran, person.approved) == (["second"], [{"q": "second"}])
