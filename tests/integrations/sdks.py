"""Requests with the real `openai` and `anthropic` clients."""

import inspect
import sys
from contextlib import contextmanager

import anthropic
import openai
import pytest

from hub.integrations import anthropic as hub_anthropic
from hub.integrations import mcp as hub_mcp
from hub.integrations import openai as hub_openai

APIS = ["chat", "responses", "messages"]
QUESTION = [{"role": "user", "content": "When is high tide?"}]
every_api = pytest.mark.parametrize("api", APIS)
sync_and_async = pytest.mark.parametrize("is_async", [False, True], ids=["sync", "async"])


@pytest.fixture(autouse=True)
def installed(client):
    with reporting(client):
        yield


@contextmanager
def reporting(client):
    """Installs the SDKs' integrations, and turns them off again for this process's other tests."""
    reporters = [hub_openai.SDK.reporter, hub_anthropic.SDK.reporter]
    install(client)
    # It takes seconds to load, so it is left out unless some test has needed it.
    if "litellm" in sys.modules:
        from hub.integrations import litellm

        litellm.install(client)
        reporters.append(litellm.SDK.reporter)
    try:
        yield
    finally:
        hub_mcp._settings.reporting = False
        for reporter in reporters:
            reporter.is_on = False


def install(client):
    for module in (hub_openai, hub_anthropic, hub_mcp):
        module.install(client)


def endpoint(vendor, api, is_async=False, **options):
    """The SDK's resource for one API, and the arguments of a request to it."""
    if api == "messages":
        kind = anthropic.AsyncAnthropic if is_async else anthropic.Anthropic
        sdk = kind(base_url=vendor.url, api_key="made-up", **options)
        return sdk.messages, {"model": "claude-opus-4-6", "max_tokens": 99, "messages": QUESTION}
    kind = openai.AsyncOpenAI if is_async else openai.OpenAI
    sdk = kind(base_url=vendor.url, api_key="made-up", **options)
    if api == "chat":
        return sdk.chat.completions, {"model": "gpt-4o", "messages": QUESTION}
    return sdk.responses, {"model": "gpt-4o", "input": QUESTION}


async def request(vendor, api, is_async=False, each=lambda: None, options=None, **more):
    resource, arguments = endpoint(vendor, api, is_async, **(options or {}))
    result = resource.create(**arguments | more)
    result = await result if inspect.isawaitable(result) else result
    if more.get("stream") and is_async:
        async for _ in result:
            each()
    elif more.get("stream"):
        for _ in result:
            each()
