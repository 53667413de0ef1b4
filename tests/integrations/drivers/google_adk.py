"""A small agent in Google's ADK, on its real model classes."""

from contextlib import aclosing

import litellm  # noqa: F401  # ADK would load it in the middle of a run.
from anthropic import AsyncAnthropic
from google.adk.agents import LlmAgent, RunConfig
from google.adk.agents.run_config import StreamingMode, ToolThreadPoolConfig
from google.adk.apps import App
from google.adk.models import Gemini
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.models.lite_llm import LiteLlm
from google.adk.runners import Runner
from google.adk.sessions import InMemorySessionService
from google.genai import types

from hub.integrations.google_adk import Livehub
from tests.integrations.drivers.setup import ASK, SYSTEM


def model_of(setup):
    if setup.api == "gemini":
        return Gemini(model=setup.model, base_url=setup.url, client_kwargs={"api_key": "-"})
    if setup.api == "anthropic":
        http = AsyncAnthropic(base_url=setup.url, api_key="-", max_retries=0)
        return AnthropicLlm(model=setup.model, client=http)
    name, arguments = setup.litellm()
    return LiteLlm(name, **arguments)


def agent_of(setup, **options):
    return LlmAgent(
        name=setup.name,
        model=options.pop("model", None) or model_of(setup),
        instruction=SYSTEM,
        tools=list(setup.tools),
        generate_content_config=types.GenerateContentConfig(temperature=0.5),
        **options,
    )


def runner_of(setup, agent, **options):
    plugins = [Livehub(setup.client, **(setup.control or {}))]
    app = App(name="harbour", root_agent=agent, plugins=plugins, **options)
    return Runner(app=app, session_service=InMemorySessionService(), auto_create_session=True)


def message(said=ASK):
    return types.Content(role="user", parts=[types.Part(text=said) if type(said) is str else said])


async def ask(runner, said=ASK, **options):
    """Returns the run's events."""
    events = runner.run_async(user_id="7", session_id="s1", new_message=message(said), **options)
    async with aclosing(events):
        return [event async for event in events]


async def run(setup):
    config = RunConfig(
        streaming_mode=StreamingMode.SSE if setup.stream else StreamingMode.NONE,
        custom_metadata=setup.metadata,
        tool_thread_pool_config=ToolThreadPoolConfig(),
    )
    events = await ask(runner_of(setup, agent_of(setup)), run_config=config)
    return [event for event in events if event.content][-1].content.parts[-1].text
