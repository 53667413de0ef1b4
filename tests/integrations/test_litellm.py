"""What is particular to LiteLLM. The suite has the rest."""

import litellm
import pytest

from hub.integrations.litellm import install
from tests.client.support import calls
from tests.integrations.blocks import COMMENT, blocker, client, denied  # noqa: F401
from tests.integrations.drivers.setup import ASK
from tests.integrations.vendors import GPT_4O_COST, Reply

# ruff: noqa: F811


@pytest.fixture
def asked(setup, client):
    install(client)
    model, arguments = setup().litellm()
    return {"model": model, "messages": [{"role": "user", "content": ASK}], **arguments}


@pytest.mark.parametrize("stream", [False, True])
def test_a_bare_call_is_a_run_at_the_applications_own_price(asked, vendor, view, stream):
    vendor.script("At six")
    prices = {"input_cost_per_token": 1e-6, "output_cost_per_token": 2e-6}
    list(litellm.completion(**asked | {"model": "openai/harbour-7"}, stream=stream, **prices))
    run = view.run()
    assert (run["status"], run["prompt"], run["output"]) == ("completed", ASK, "At six")
    assert (run["costUsd"], run["labels"]["runtime"]) == (pytest.approx(0.012), "litellm")


@pytest.mark.parametrize("stream", [False, True])
def test_a_mock_response_costs_nothing(asked, view, stream):
    list(litellm.completion(**asked, stream=stream, mock_response="At six"))
    assert (view.run()["output"], view.run()["costUsd"]) == ("At six", 0)


def test_a_model_with_no_price_is_not_free(asked, vendor, view):
    vendor.script("At six")
    litellm.completion(**asked | {"model": "openai/harbour-8"})
    assert (view.run()["costUsd"], view.run()["unpricedCalls"]) == (None, 1)


@pytest.mark.parametrize("stream", [False, True])
async def test_responses(asked, vendor, view, stream):
    vendor.script("At six")
    answer = await litellm.aresponses(input=asked.pop("messages"), stream=stream, **asked)
    if stream:
        [event async for event in answer]
    run = view.run()
    assert (run["output"], run["costUsd"], len(run["calls"])) == ("At six", GPT_4O_COST, 1)


async def test_a_stream_that_is_closed_early_is_cancelled(asked, vendor, view):
    vendor.script("At six")
    stream = await litellm.acompletion(**asked, stream=True)
    await anext(stream)
    await stream.aclose()
    assert (view.run()["status"], view.run()["unpricedCalls"]) == ("cancelled", 1)


@pytest.mark.parametrize("by", ["argument", "router"])
async def test_a_fallback_goes_past_a_blocked_model(asked, vendor, view, client, blocker, by):
    blocker.confirmed(model="o3")
    vendor.script("At six")
    messages = asked.pop("messages")
    first = asked | {"model": "openai/o3"}
    async with client.run("planner"):
        if by == "argument":
            await litellm.acompletion(messages=messages, fallbacks=[asked["model"]], **first)
        else:
            named = {"a": first, "b": asked}.items()
            models = [{"model_name": name, "litellm_params": given} for name, given in named]
            router = litellm.Router(models, fallbacks=[{"a": ["b"]}], num_retries=0)
            await router.acompletion("a", messages)
    run = view.run()
    assert [request["model"] for request in vendor.requests] == ["gpt-4o"]
    assert (denied(run, "llm"), run["costUsd"]) == ([COMMENT], GPT_4O_COST)


def test_a_retry_is_a_call_and_a_cached_answer_is_none(asked, vendor, view, client, monkeypatch):
    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    vendor.script(Reply(status=500), "At six")
    with client.run("planner"):
        for _ in range(2):
            litellm.completion_with_retries(**asked, num_retries=2)
    run = view.run()
    assert [call["outcome"] for call in calls(run, "llm")] == ["error", "ok"]
    assert run["costUsd"] == GPT_4O_COST
