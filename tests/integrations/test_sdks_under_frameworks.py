"""A framework and the SDK below it are both reported, and each call counts once."""

import openai
import pytest

from tests.integrations.sdks import installed  # noqa: F401


async def under_langchain(vendor, client, api, stream):
    from langchain_anthropic import ChatAnthropic
    from langchain_openai import ChatOpenAI

    from hub.integrations.langchain import LivehubHandler

    kind = ChatAnthropic if api == "messages" else ChatOpenAI
    model = kind(model="m", base_url=vendor.url, api_key="made-up")
    config = {"callbacks": [LivehubHandler(client)]}
    if stream:
        list(model.stream("When?", config))
        [each async for each in model.astream("When?", config)]
    else:
        model.invoke("When?", config)
        await model.ainvoke("When?", config)


async def under_openai_agents(vendor, client, api, stream):
    import agents
    from agents import run

    from hub.integrations.openai_agents import install

    kind = agents.OpenAIChatCompletionsModel if api == "chat" else agents.OpenAIResponsesModel
    model = kind("m", openai.AsyncOpenAI(base_url=vendor.url, api_key="made-up"))
    before = run.get_default_agent_runner()
    install(client)
    try:
        for _ in range(2):
            if stream:
                result = agents.Runner.run_streamed(agents.Agent("a", model=model), "When?")
                [each async for each in result.stream_events()]
            else:
                await agents.Runner.run(agents.Agent("a", model=model), "When?")
    finally:
        run.set_default_agent_runner(before)


async def under_pydantic_ai(vendor, client, api, stream):
    from pydantic_ai import Agent
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from hub.integrations.pydantic_ai import Livehub

    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=vendor.url, api_key="made-up"))
    agent = Agent(model, capabilities=[Livehub(client, stream=stream)])
    await agent.run("When?")
    async with agent.run_stream("When?") as result:
        await result.get_output()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("framework", "api"),
    [
        (under_langchain, "chat"),
        (under_langchain, "messages"),
        (under_openai_agents, "chat"),
        (under_openai_agents, "responses"),
        (under_pydantic_ai, "chat"),
    ],
)
async def test_nothing_counts_twice_under_a_framework(vendor, view, client, framework, api, stream):
    vendor.script("At six.", "At six.")
    await framework(vendor, client, api, stream)
    assert [len(run["calls"]) for run in view.runs()] == [1, 1]
    assert not {run["labels"]["runtime"] for run in view.runs()} & {"openai", "anthropic"}
