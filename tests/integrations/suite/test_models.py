"""What every framework says of a model call: that it is alive, what it was sent, what it cost."""

import json

import pytest

from hub.network import providers
from tests.client.support import calls
from tests.integrations import sdks
from tests.integrations.drivers.setup import ASK, SYSTEM, search
from tests.integrations.suite.runtimes import COST, TOKENS, first, in_process, scenario, streamed
from tests.integrations.vendors import ARGS, GPT_4O_COST, Reply, Tokens, use

OPENAI = ("chat", "responses")
# A model that each vendor serves, and what the default `Tokens` cost on it.
MODELS = {
    "anthropic": ("claude-sonnet-4-6", 0.045),
    "bedrock": ("global.anthropic.claude-sonnet-4-6", 0.045),
    "gemini": ("gemini-2.5-flash", 0.0055),
}


def model_of(way):
    return MODELS.get(way.api, ("gpt-4o", GPT_4O_COST))


def figures(view):
    run = view.run()
    return pytest.approx(run["costUsd"]), run["unpricedCalls"]


@scenario(TOKENS, apis=(*OPENAI, "anthropic", "gemini", "litellm"), where=[streamed])
async def test_tokens_show_before_the_answer_ends(way, setup, vendor, view):
    seen = set()

    def noticed():
        seen.update(run.partial for run in view.live())
        return "At six" in seen

    vendor.script(Reply("At six", until=noticed))
    await way(setup(model=model_of(way)[0]))
    assert "At six" in seen


@scenario(TOKENS, apis=(*OPENAI, "anthropic", "litellm"), where=[streamed])
@pytest.mark.parametrize("hidden", ["arguments", "reasoning"])
async def test_output_that_is_no_text_is_a_sign_of_life(way, hidden, setup, vendor, view):
    seen = set()

    def noticed():
        seen.update(call.progress or call.thinking or None for call in view.live()[0].llm)
        return seen - {None}

    names = ("search",) if hidden == "arguments" else ()
    vendor.script(Reply("" if names else "done", names, until=noticed), "done")
    await way(setup(tools=[search]))
    assert seen - {None}


@scenario(COST, apis=(*OPENAI, "anthropic", "litellm"), where=[in_process])
async def test_input_and_tool_calls(way, setup, vendor, view):
    vendor.script(use("search"), "At 06:12")
    await way(setup(tools=[search]))
    run = view.run()
    first, last = calls(run, "llm")
    wanted = [{"id": "id-search", "name": "search", "args": ARGS}]
    assert (first["toolCalls"], last["content"], last["tokens"]) == (wanted, "At 06:12", way.stream)
    sent = view.hub.get(f"/api/runs/{run['id']}/calls/{last['n']}")["input"]
    *system, asked, called, answered = sent["messages"]
    assert (sent.get("system") or system[0]["content"]).startswith(SYSTEM)
    assert asked == {"role": "user", "content": ASK}
    assert (called["role"], called["toolCalls"]) == ("assistant", wanted)
    assert answered == {"role": "tool", "content": "06:12", "toolCallId": "id-search"}
    (offered,) = sent["tools"]
    assert (offered["name"], list(offered["parameters"]["properties"])) == ("search", ["q"])
    assert sent["parameters"]["temperature"] == 0.5
    assert "secret" not in json.dumps(sent)


@scenario(COST, apis=(*OPENAI, *MODELS, "litellm"))
async def test_nothing_counts_twice_with_the_sdks_reported_too(way, setup, vendor, view, client):
    model, cost = model_of(way)
    vendor.script(use("search"), "done")
    with sdks.reporting(client):
        await way(setup(model=model, tools=[search]))
    assert (len(calls(view.run(), "llm")), *figures(view)) == (2, 2 * cost, 0)


@scenario(COST, apis=("azure", "responses"))
async def test_the_model_that_answered_sets_the_price(way, setup, vendor, view):
    vendor.script(Reply("done", model="gpt-4o-2024-08-06"))
    await way(setup(model="harbour-chat"))
    run = view.run()
    assert (run["calls"][0]["model"], run["costUsd"]) == ("gpt-4o-2024-08-06", GPT_4O_COST)


@scenario(COST, apis=(*OPENAI, "litellm", "gemini"))
async def test_cached_and_thinking_tokens(way, setup, vendor, view):
    tokens, tier = Tokens(cache_read=8000, thinking=600), "flex" if way.stream else "priority"
    vendor.script(Reply("done", tokens=tokens, tier=tier))
    await way(setup(model=model_of(way)[0]))
    usage = view.run()["usage"]
    counts = [usage[name] for name in ("input", "output", "cacheRead", "thinking")]
    # Strands counts Gemini's thinking only as output.
    thinking = 0 if (way.runtime.name, way.api) == ("strands", "gemini") else 600
    assert counts == [10_000, 1000, 8000, thinking]


# LangChain's streams do not say for how long a cache is kept.
@scenario(
    COST,
    apis=("anthropic", "bedrock"),
    where=[lambda way: not (way.stream and way.runtime.name == "langchain")],
)
async def test_cache_writes_of_each_lifetime(way, setup, vendor, view):
    tokens = Tokens(cache_read=2000, cache_write=5000, cache_write_1h=1000)
    vendor.script(Reply("done", tokens=tokens))
    await way(setup(model=model_of(way)[0]))
    per_million = 3000 * 3 + 2000 * 0.3 + 4000 * 3.75 + 1000 * 6 + 1000 * 15
    assert figures(view) == (per_million / 1e6, 0)


# ADK's class for Anthropic cannot read a search.
@scenario(COST, apis=("responses", "anthropic"), where=[lambda way: way.runtime.name != "adk"])
async def test_searches(way, setup, vendor, view):
    model, cost = ("claude-sonnet-4-6", 0.0445) if way.api == "anthropic" else ("gpt-5", 0.04225)
    vendor.script(Reply("done", tokens=Tokens(1000, 100), searches=4))
    # LangChain keeps the parts of a stream only if the request offers tools.
    await way(setup(model=model, tools=[search]))
    assert figures(view) == (cost, 0)


@scenario(COST, apis=("chat", "litellm"))
async def test_audio(way, setup, vendor, view):
    vendor.script(Reply("done", tokens=Tokens(2100, 1600, input_audio=2000, output_audio=1500)))
    await way(setup(model="gpt-audio"))
    assert figures(view) == (0.16125, 0)


@scenario(COST, apis=(*OPENAI, "litellm"))
async def test_a_dearer_tier_is_marked_unless_litellm_prices_it(way, setup, vendor, view):
    vendor.script(Reply("done", tier="priority"))
    await way(setup())
    assert figures(view) == ((0.0595, 0) if way.api == "litellm" else (GPT_4O_COST, 1))


@scenario(COST, apis=(*OPENAI, "litellm"))
async def test_missing_usage_stays_unknown(way, setup, vendor, view):
    vendor.script(Reply("done", tokens=None))
    await way(setup())
    run = view.run()
    assert (run["costUsd"], run["callsWithoutUsage"], run["unpricedCalls"]) == (None, 1, 1)


@scenario(COST, where=[first, in_process])
async def test_a_local_server_is_not_billed(way, setup, vendor, view, monkeypatch):
    monkeypatch.setitem(providers.LOCAL_PORTS, vendor.server_port, "ollama")
    vendor.script("done")
    await way(setup())
    run = view.run()
    assert (run["calls"][0]["provider"], run["costUsd"] or 0) == ("ollama", 0)
