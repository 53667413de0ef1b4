"""What every framework says of a model call: that it is alive, what it was sent, what it cost."""

import json

import pytest

from hub.client import Client
from hub.integrations import _providers
from tests.client.support import View, calls
from tests.integrations.frameworks import (
    ASK,
    SYSTEM,
    agents_sdk,
    langchain,
    pydantic,
    search,
)
from tests.integrations.vendors import ARGS, GPT_4O_COST, Reply, Tokens, use

# pydantic-ai's advice on Anthropic's models and their settings.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Sampling parameters", "ignore:Model .* is deprecated"
)
each_framework = pytest.mark.parametrize("go", [langchain, agents_sdk, pydantic])
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
OPENAI = [(go, api) for go in (langchain, agents_sdk, pydantic) for api in ("chat", "responses")]
ANTHROPIC = [(langchain, "anthropic"), (pydantic, "anthropic")]


@pytest.mark.parametrize(("go", "api"), OPENAI + ANTHROPIC)
@pytest.mark.parametrize("hidden", ["arguments", "reasoning"])
async def test_output_that_is_no_text_is_a_sign_of_life(go, api, hidden, setup, vendor, view):
    seen = set()

    def noticed():
        seen.update(call.progress or call.thinking or None for call in view.live()[0].llm)
        return seen - {None}

    names = ("search",) if hidden == "arguments" else ()
    vendor.script(Reply("" if names else "done", names, until=noticed), "done")
    await go(setup(api=api, stream=True, tools=[search]))
    assert seen - {None}


@pytest.mark.parametrize(("go", "api"), OPENAI + ANTHROPIC)
@either_way
async def test_input_and_tool_calls(go, api, stream, setup, vendor, view):
    vendor.script(use("search"), "At 06:12")
    await go(setup(api=api, stream=stream, tools=[search]))
    run = view.run()
    first, last = calls(run, "llm")
    wanted = [{"id": "id-search", "name": "search", "args": ARGS}]
    assert (first["toolCalls"], last["content"], last["tokens"]) == (wanted, "At 06:12", stream)
    sent = view.hub.get(f"/api/runs/{run['id']}/calls/{last['n']}")["input"]
    asked, called, answered = sent["messages"]
    assert (sent["system"], asked) == (SYSTEM, {"role": "user", "content": ASK})
    assert (called["role"], called["toolCalls"]) == ("assistant", wanted)
    assert answered == {"role": "tool", "content": "06:12", "toolCallId": "id-search"}
    (offered,) = sent["tools"]
    assert (offered["name"], list(offered["parameters"]["properties"])) == ("search", ["q"])
    assert sent["parameters"]["temperature"] == 0.5
    assert "secret" not in json.dumps(sent)


@each_framework
@either_way
@pytest.mark.parametrize("api", ["azure", "responses"])
async def test_the_model_that_answered_sets_the_price(go, stream, api, setup, vendor, view):
    vendor.script(Reply("done", model="gpt-4o-2024-08-06"))
    await go(setup(api=api, model="harbour-chat", stream=stream))
    run = view.run()
    assert (run["calls"][0]["model"], run["costUsd"]) == ("gpt-4o-2024-08-06", GPT_4O_COST)


@pytest.mark.parametrize(("go", "api"), OPENAI)
@pytest.mark.parametrize(("stream", "tier"), [(False, "priority"), (True, "flex"), (True, None)])
async def test_cached_and_thinking_tokens_of_each_tier(go, api, stream, tier, setup, vendor, view):
    vendor.script(Reply("done", tokens=Tokens(cache_read=8000, thinking=600), tier=tier))
    await go(setup(api=api, stream=stream))
    usage = view.run()["usage"]
    counts = [usage[name] for name in ("input", "output", "cacheRead", "thinking")]
    assert counts == [10_000, 1000, 8000, 600]


@pytest.mark.parametrize(
    ("go", "stream"), [(langchain, False), (pydantic, False), (pydantic, True)]
)
async def test_cache_writes_of_each_lifetime(go, stream, setup, vendor, view):
    tokens = Tokens(cache_read=2000, cache_write=5000, cache_write_1h=1000)
    vendor.script(Reply("done", tokens=tokens))
    await go(setup(api="anthropic", model="claude-sonnet-4-5", stream=stream))
    per_million = 3000 * 3 + 2000 * 0.3 + 4000 * 3.75 + 1000 * 6 + 1000 * 15
    assert view.run()["costUsd"] == pytest.approx(per_million / 1e6)


@pytest.mark.parametrize(("go", "api"), OPENAI)
@either_way
async def test_missing_usage_stays_unknown(go, api, stream, setup, vendor, view):
    vendor.script(Reply("done", tokens=None))
    await go(setup(api=api, stream=stream))
    run = view.run()
    assert (run["costUsd"], run["callsWithoutUsage"], run["unpricedCalls"]) == (None, 1, 1)


@each_framework
async def test_a_local_server_is_not_billed(go, setup, vendor, view, monkeypatch):
    monkeypatch.setitem(_providers._LOCAL_PORTS, vendor.server_port, "ollama")
    vendor.script("done")
    await go(setup())
    run = view.run()
    assert (run["calls"][0]["provider"], run["costUsd"] or 0) == ("ollama", 0)


@each_framework
@either_way
async def test_a_refused_request_costs_nothing(go, stream, setup, vendor, view):
    vendor.script(Reply(status=500))
    with pytest.raises(Exception, match="overloaded"):
        await go(setup(stream=stream))
    run = view.run()
    assert (run["status"], run["costUsd"], run["unpricedCalls"]) == ("failed", 0, 0)


@each_framework
@pytest.mark.parametrize("content", [True, False])
async def test_metadata_becomes_labels(go, content, setup, vendor, shared_hub):
    vendor.script("done")
    metadata = {"team": "harbour", "user_id": 7, "beta": True, "runtime": "mine", "page": "x" * 999}
    with Client(shared_hub.url, token="", content=content) as client:
        await go(setup(client=client, metadata={**metadata, "nested": {"a": 1}}))
        labels = View(shared_hub, client).run()["labels"]
    assert labels.pop("runtime") != "mine"
    assert labels == ({"team": "harbour", "userId": "7", "beta": "true"} if content else {})
