"""Prices are looked up outside the fold and logged, and the fold's sums match the library's."""

import asyncio
import os
import secrets
import subprocess
import sys
import threading
import warnings
from datetime import UTC, datetime

import genai_prices
import msgspec
import pytest
from genai_prices.data_snapshot import get_snapshot

from hub.engine.calls import costs
from hub.engine.state import LlmCall, Moment, State
from hub.history.query.runs.runs import RunFilter, RunPage, list_runs
from hub.project import open_project
from hub.project.prices import lookup as prices
from hub.settings import ProjectSettings
from hub.testing import Hub
from hub.wire.events import Usage
from tests.support import event

USAGES = [
    Usage(1000, 500, input_audio=300, output_audio=200, web_searches=2),
    Usage(400_000, 900, cache_read=250_000, cache_write=10_000),
]
TIMES = [datetime(2025, 2, 1, 12, tzinfo=UTC), datetime(2026, 11, 1, 18, tzinfo=UTC)]


def library_cost(model, provider, usage, when):
    counted = genai_prices.Usage(
        input_tokens=usage.input,
        cache_read_tokens=usage.cache_read or None,
        cache_write_tokens=usage.cache_write or None,
        output_tokens=usage.output,
        input_audio_tokens=usage.input_audio or None,
        output_audio_tokens=usage.output_audio or None,
        web_searches=usage.web_searches or None,
    )
    with warnings.catch_warnings(action="ignore"):
        return float(model.calc_price(counted, provider, genai_request_timestamp=when).total_price)


def test_every_listed_model_costs_what_the_library_says():
    checked = 0
    for provider in get_snapshot().providers:
        for model in (m for m in provider.models if provider.find_model(m.id) is m):
            state = State(list_prices={costs.price_key("m", None): prices.rates_of(model)})
            for usage, when in zip(USAGES * 2, [*TIMES, *TIMES[::-1]], strict=True):
                start = Moment(int(when.timestamp() * 1000), 0)
                call = LlmCall(1, 1, "", "", start, model="m", usage=usage)
                wanted = library_cost(model, provider, usage, when)
                found = costs.estimate(state, call).usd
                assert found == pytest.approx(wanted), (provider.id, model.id)
                checked += 1
    assert checked > 4000


def test_the_fold_never_loads_the_library():
    program = "import sys, hub.engine.engine; sys.exit('genai_prices' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


async def test_a_slow_lookup_holds_up_only_the_end_that_needs_it(tmp_path, monkeypatch):
    loaded, find = threading.Event(), prices._find
    monkeypatch.setattr(prices, "_find", lambda *model: loaded.wait(30) and find(*model))
    async with open_project(ProjectSettings(data=tmp_path)) as hub:

        async def send(*events):
            data = msgspec.json.encode(events)
            await hub.ingest.commit_frame("w1", await hub.ingest.read_frame(data), len(data))

        await send(event("llm_start", model="gpt-4o"), event("token", content="Hi"))
        usage = {"input": 1000, "output": 500}
        ending = asyncio.create_task(send(event("llm_end", usage=usage), event("run_end")))
        await send(event("run_start", "r2", {"concurrent": True}))
        assert not ending.done()
        loaded.set()
        await ending
        found = await hub.queries.history(list_runs, RunFilter(run_id="r1"), RunPage())
        assert found.runs[0].cost_usd == 0.0075


def test_a_replay_takes_its_prices_from_the_log(tmp_path):
    (tmp_path / "genai_prices.py").write_text("raise ImportError('not for a replay')")
    with Hub(data=tmp_path / "data") as hub:
        hub.send([event("llm_start", model="gpt-4o")])
        hub.send([event("llm_end", usage={"input": 1000, "output": 500})])
        hub.kill()
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    with Hub(data=tmp_path / "data", env={"PYTHONPATH": path}) as hub:
        assert hub.get("/api/live")["runs"][0]["costUsd"] == 0.0075


@pytest.fixture(scope="module")
def priced(tmp_path_factory):
    config = tmp_path_factory.mktemp("prices") / "hub.toml"
    config.write_text('[prices."azure/gpt-4o-mini"]\ninput = 7\noutput = 0')
    with Hub("--config", config) as hub:

        def cost(model, provider=None, /, usage=None, **end):
            run = secrets.token_hex()
            hub.send([event("llm_start", run, model=model, provider=provider)])
            hub.send([event("llm_end", run, usage=usage or {"input": 100_000}, **end)])
            return hub.get("/api/runs", runId=run)["runs"][0]["costUsd"]

        yield cost


@pytest.mark.parametrize(
    ("model", "provider", "bare"),
    [
        ("openai/gpt-4o", None, "gpt-4o"),
        ("openai:gpt-4o", None, "gpt-4o"),
        ("openrouter/openai/gpt-4o", None, "gpt-4o"),
        ("azure/gpt-4o", "litellm", "gpt-4o"),
        ("anthropic/claude-sonnet-4.5", "openai", "claude-sonnet-4-5"),
        ("litellm/anthropic/claude-sonnet-4-5", None, "claude-sonnet-4-5"),
        ("global.anthropic.claude-sonnet-4-5-20250929-v1:0", None, "claude-sonnet-4-5"),
        ("claude-sonnet-4-5@20250929", "gcp.vertex_ai", "claude-sonnet-4-5"),
        ("models/gemini-2.5-flash", "google_genai", "gemini-2.5-flash"),
        ("publishers/google/models/gemini-2.5-flash", None, "gemini-2.5-flash"),
    ],
)
def test_each_spelling_has_the_bare_models_price(priced, model, provider, bare):
    assert priced(model, provider) == priced(bare, "any") > 0


@pytest.mark.parametrize(
    ("model", "provider"),
    [
        ("mistral-nemo", "ollama"),
        ("deepseek-r1:8b", None),
        ("gpt-oss:20b", "openai"),
        ("ollama_chat/mistral-nemo", "litellm"),
        ("deepseek-chat", "hosted_vllm"),
        ("mistral-nemo", "LM Studio"),
    ],
)
def test_a_local_model_is_never_billed_at_a_vendors_rate(priced, model, provider):
    assert priced(model, provider) is None


def test_a_setting_still_covers_a_name_that_the_list_has_only_under_another_spelling(priced):
    assert priced("azure/gpt-4o-mini") == 0.7


def test_a_cache_write_for_an_hour_costs_more(priced):
    usage = {"input": 100_000, "cacheWrite": 100_000, "cacheWrite1h": 50_000}
    assert priced("claude-sonnet-4-5", usage=usage) == (50 * 3.75 + 50 * 6) / 1000


def test_the_model_that_answered_is_looked_up(priced):
    assert priced("my-deployment", "azure", model="gpt-4o-2024-08-06") == 0.25
