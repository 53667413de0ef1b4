"""What a request through the real `openai` and `anthropic` clients costs."""

import re

import anthropic
import httpx2
import openai
import pytest
from genai_prices.data_snapshot import get_snapshot
from pydantic import BaseModel, ValidationError

from hub.integrations._providers import provider_at
from tests.integrations.sdks import (
    QUESTION,
    endpoint,
    every_api,
    installed,  # noqa: F401
    request,
)
from tests.integrations.vendors import GPT_4O_COST, Reply, Tokens

either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


def figures(view):
    run = view.run()
    return run["costUsd"], run["unpricedCalls"]


def through(answer):
    return {"http_client": httpx2.Client(transport=httpx2.MockTransport(answer)), "max_retries": 0}


@either_way
@pytest.mark.parametrize(
    ("api", "model", "cost"),
    [("messages", "claude-sonnet-4-5", 0.0445), ("responses", "gpt-5", 0.04225)],
)
async def test_searches(vendor, view, api, model, cost, stream):
    vendor.script(Reply("Six.", model=model, tokens=Tokens(1000, 100), searches=4))
    await request(vendor, api, stream=stream)
    assert figures(view) == (cost, 0)


async def test_audio_and_its_transcript(vendor, view):
    usage = {"prompt_tokens": 2100, "prompt_tokens_details": {"audio_tokens": 2000}}
    usage |= {"completion_tokens": 1600, "completion_tokens_details": {"audio_tokens": 1500}}
    choice = {"index": 0, "message": {"audio": {"transcript": "At six."}}}
    body = {"model": "gpt-audio", "choices": [choice], "usage": usage}
    await request(vendor, "chat", options=through(lambda _: httpx2.Response(200, json=body)))
    assert figures(view) == (0.16125, 0)
    assert view.run()["calls"][0]["content"] == "At six."


def step(kind, input, output, model=None):
    return {"type": kind, "input_tokens": input, "output_tokens": output, "model": model}


@either_way
@pytest.mark.parametrize(
    ("steps", "costs"),
    [
        # Added up, the two would pass 200,000 tokens and be priced as one long context.
        (
            [step("compaction", 195_000, 1000), step("message", 10_000, 1000)],
            [("claude-sonnet-4-5", 0.045), ("claude-sonnet-4-5", 0.6)],
        ),
        (
            [
                step("message", 10_000, 100, "claude-sonnet-4-5"),
                step("fallback_message", 10_000, 1000, "claude-haiku-4-5"),
            ],
            [("claude-haiku-4-5", 0.015), ("claude-sonnet-4-5", 0.0315)],
        ),
    ],
    ids=["compaction", "fallback"],
)
async def test_each_iteration_costs_its_own_models_price(vendor, view, steps, costs, stream):
    vendor.script(Reply("Six.", usage={"iterations": steps}))
    await request(vendor, "messages", stream=stream, model="claude-sonnet-4-5")
    assert [(call["model"], call["costUsd"]) for call in view.run()["calls"]] == costs


class Tide(BaseModel):
    hour: int


@every_api
def test_an_answer_that_cannot_be_parsed_is_still_paid_for(vendor, view, api):
    vendor.script(Reply("No JSON.", model="gpt-4o"))
    resource, arguments = endpoint(vendor, api)
    field = {"chat": "response_format", "responses": "text_format", "messages": "output_format"}
    with pytest.raises(ValidationError):
        resource.parse(**arguments, **{field[api]: Tide})
    assert (view.run()["status"], *figures(view)) == ("failed", GPT_4O_COST, 0)


@every_api
@pytest.mark.parametrize(
    ("error", "wanted"),
    [
        (httpx2.ReadTimeout, (None, 1)),
        (httpx2.RemoteProtocolError, (None, 1)),
        (httpx2.ConnectError, (0, 0)),
    ],
)
async def test_a_request_with_no_answer_is_free_only_if_unsent(vendor, view, api, error, wanted):
    def fail(request):
        raise error("no answer")

    with pytest.raises((openai.APIConnectionError, anthropic.APIConnectionError)):
        await request(vendor, api, options=through(fail))
    assert figures(view) == wanted


@pytest.mark.parametrize(
    ("url", "provider", "wanted"),
    [
        ("https://api.cerebras.ai/v1", "cerebras", (0.035, 0)),
        ("https://me:secret@models.example/key/v1", "https://models.example", (None, 1)),
    ],
)
def test_another_host_has_its_own_prices_or_none(view, url, provider, wanted):
    body = {"choices": [], "usage": {"prompt_tokens": 100_000, "completion_tokens": 0}}
    mocked = through(lambda _: httpx2.Response(200, json=body))
    sdk = openai.OpenAI(base_url=url, api_key="made-up", **mocked)
    sdk.chat.completions.create(model="gpt-oss-120b", messages=QUESTION)
    assert (view.run()["calls"][0]["provider"], figures(view)) == (provider, wanted)


def test_a_host_has_the_name_that_the_price_list_gives_it():
    named = 0
    for provider in get_snapshot().providers:
        url = provider.api_pattern.replace("\\", "").removesuffix("(?:/|$)")
        if re.fullmatch(r"https://[\w.]+\w", url) and (name := provider_at(url)):
            assert name in (provider.id, url)
            named += name == provider.id
    assert named > 12
