"""One small agent in each framework, on its real model classes, talking to the scripted vendor."""

import asyncio

import agents
import pydantic_ai
from anthropic import AsyncAnthropic
from langchain.agents import create_agent
from langchain_anthropic import ChatAnthropic
from langchain_core.tools import tool
from langchain_openai import AzureChatOpenAI, ChatOpenAI
from pydantic_ai.models.anthropic import AnthropicModel
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.anthropic import AnthropicProvider
from pydantic_ai.providers.azure import AzureProvider
from pydantic_ai.providers.openai import OpenAIProvider

from hub.integrations import openai_agents
from hub.integrations.langchain import LivehubHandler, LivehubMiddleware
from hub.integrations.pydantic_ai import Livehub
from tests.integrations.drivers.setup import ASK, AZURE_VERSION, SYSTEM, search  # noqa: F401


def langchain_model(setup, **options):
    options = {"api_key": "-", "max_retries": 0, "temperature": 0.5, **options}
    options |= {"streaming": True} if setup.stream else {}
    if setup.api == "anthropic":
        return ChatAnthropic(model=setup.model, base_url=setup.url, **options)
    if setup.api == "azure":
        return AzureChatOpenAI(
            azure_deployment=setup.model,
            azure_endpoint=setup.url,
            api_version=AZURE_VERSION,
            **options,
        )
    responses = setup.api == "responses"
    return ChatOpenAI(model=setup.model, base_url=setup.url, use_responses_api=responses, **options)


def _langchain_agent(setup):
    return create_agent(
        langchain_model(setup),
        [tool(each, description="-") for each in setup.tools],
        system_prompt=SYSTEM,
        name=setup.name,
        middleware=[] if setup.control is None else [LivehubMiddleware(**setup.control)],
    ).with_config(callbacks=[LivehubHandler(setup.client)], metadata=setup.metadata)


async def langchain(setup):
    return (await _langchain_agent(setup).ainvoke({"messages": ASK}))["messages"][-1].text


async def langchain_sync(setup):
    state = await asyncio.to_thread(_langchain_agent(setup).invoke, {"messages": ASK})
    return state["messages"][-1].text


async def langchain_in_a_notebook(setup):
    """A cell is a task, and makes its sync calls on the event loop's own thread."""

    async def cell():
        return _langchain_agent(setup).invoke({"messages": ASK})

    state = await asyncio.to_thread(asyncio.run, cell())
    return state["messages"][-1].text


async def agents_sdk(setup):
    made = [agents.function_tool(each, description_override="-") for each in setup.tools]
    if setup.control is not None:
        options = dict(setup.control)
        names = options.pop("approve", ())
        made = [openai_agents.controlled(t, approve=t.name in names, **options) for t in made]
    openai_agents.install(setup.client)
    async with setup.openai() as http:
        responses = setup.api == "responses"
        kind = agents.OpenAIResponsesModel if responses else agents.OpenAIChatCompletionsModel
        agent = agents.Agent(
            name=setup.name,
            instructions=SYSTEM,
            model=kind(setup.model, http),
            model_settings=agents.ModelSettings(temperature=0.5, extra_headers={"x-key": "secret"}),
            tools=made,
        )
        config = agents.RunConfig(trace_metadata=setup.metadata)
        if not setup.stream:
            return (await agents.Runner.run(agent, ASK, run_config=config)).final_output
        result = agents.Runner.run_streamed(agent, ASK, run_config=config)
        async for _ in result.stream_events():
            pass
        await asyncio.wait([result.run_loop_task])
        return result.final_output


def pydantic_model(setup):
    if setup.api == "anthropic":
        http = AsyncAnthropic(base_url=setup.url, api_key="-", max_retries=0)
        return AnthropicModel(setup.model, provider=AnthropicProvider(anthropic_client=http))
    provider = AzureProvider if setup.api == "azure" else OpenAIProvider
    kind = OpenAIResponsesModel if setup.api == "responses" else OpenAIChatModel
    return kind(setup.model, provider=provider(openai_client=setup.openai()))


async def pydantic(setup):
    agent = pydantic_ai.Agent(
        pydantic_model(setup),
        name=setup.name,
        instructions=SYSTEM,
        tools=[pydantic_ai.Tool(each, description="-") for each in setup.tools],
        model_settings={"temperature": 0.5, "extra_headers": {"x-key": "secret"}},
        capabilities=[Livehub(setup.client, stream=setup.stream, **(setup.control or {}))],
    )
    return (await agent.run(ASK, metadata=setup.metadata)).output
