"""Searches, audio and service tiers cost the same through every framework."""

import pytest

from tests.integrations.frameworks import search
from tests.integrations.test_framework_models import ANTHROPIC, OPENAI, each_framework, either_way
from tests.integrations.vendors import GPT_4O_COST, Reply, Tokens

pytestmark = pytest.mark.filterwarnings(
    "ignore:Sampling parameters", "ignore:Model .* is deprecated"
)


def figures(view):
    run = view.run()
    return run["costUsd"], run["unpricedCalls"]


@pytest.mark.parametrize(("go", "api"), [pair for pair in OPENAI + ANTHROPIC if "chat" not in pair])
@either_way
async def test_searches(go, api, stream, setup, vendor, view):
    model, cost = ("claude-sonnet-4-5", 0.0445) if api == "anthropic" else ("gpt-5", 0.04225)
    vendor.script(Reply("done", tokens=Tokens(1000, 100), searches=4))
    # LangChain keeps the parts of a stream only if the request offers tools.
    await go(setup(api=api, model=model, stream=stream, tools=[search]))
    assert figures(view) == (cost, 0)


@each_framework
@either_way
async def test_audio(go, stream, setup, vendor, view):
    vendor.script(Reply("done", tokens=Tokens(2100, 1600, input_audio=2000, output_audio=1500)))
    await go(setup(model="gpt-audio", stream=stream))
    assert figures(view) == (0.16125, 0)


@pytest.mark.parametrize(("go", "api"), OPENAI)
@either_way
async def test_a_dearer_tier_is_marked(go, api, stream, setup, vendor, view):
    vendor.script(Reply("done", tier="priority"))
    await go(setup(api=api, stream=stream))
    assert figures(view) == (GPT_4O_COST, 1)
