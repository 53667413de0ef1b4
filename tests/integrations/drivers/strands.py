"""A small agent in Strands, on its real model classes."""

import boto3
from strands import Agent, tool
from strands.models import BedrockModel
from strands.models.anthropic import AnthropicModel
from strands.models.gemini import GeminiModel
from strands.models.litellm import LiteLLMModel
from strands.models.openai import OpenAIModel
from strands.models.openai_responses import OpenAIResponsesModel

from hub.integrations.strands import Livehub
from tests.integrations.drivers.setup import ASK, SYSTEM


def model_of(setup):
    options = {"model_id": setup.model, "params": {"temperature": 0.5}}
    http = {"base_url": setup.url, "api_key": "-", "max_retries": 0}
    if setup.api == "bedrock":
        session = boto3.Session("-", "-", region_name="us-east-1")
        return BedrockModel(
            boto_session=session, endpoint_url=setup.url, model_id=setup.model, streaming=False
        )
    if setup.api == "gemini":
        http = {"api_key": "-", "http_options": {"base_url": setup.url}}
        return GeminiModel(client_args=http, **options)
    if setup.api == "anthropic":
        http["default_headers"] = {"anthropic-version": "2023-06-01"}  # It takes a temperature.
        return AnthropicModel(client_args=http, max_tokens=99, **options)
    if setup.api == "litellm":
        name, arguments = setup.litellm()
        return LiteLLMModel(arguments, **{**options, "model_id": name})
    kind = OpenAIResponsesModel if setup.api == "responses" else OpenAIModel
    return kind(client_args=http, **options)


def agent_of(setup, **options):
    return Agent(
        model_of(setup),
        name=setup.name,
        system_prompt=SYSTEM,
        tools=[each if hasattr(each, "tool_spec") else tool(each) for each in setup.tools],
        plugins=[Livehub(setup.client, **(setup.control or {}))],
        trace_attributes=setup.metadata,
        callback_handler=None,
        retry_strategy=None,
        **options,
    )


async def run(setup):
    return str(await agent_of(setup).invoke_async(ASK)).strip()
