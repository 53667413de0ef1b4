"""A cost is right, or marked, alike on the call, its run and the usage routes."""

import json
import secrets

import pytest

from hub.spans.reading import Span
from hub.testing import Hub
from tests.support import event

TOKENS = {"input": 1000, "output": 100}


@pytest.fixture(scope="module")
def figures(tmp_path_factory):
    config = tmp_path_factory.mktemp("prices") / "hub.toml"
    config.write_text(
        '[prices."own"]\ninput = 1\noutput = 2\nweb-search = 0.5\n'
        '[prices."o3"]\ninput = 1\noutput = 2'
    )
    with Hub("--config", config) as hub:

        def figures(model, end, *later, provider=None):
            name = secrets.token_hex()
            start = event("llm_start", name, model=model, provider=provider)
            hub.send([start, event("llm_end", name, **end)])
            hub.send([*(event(kind, name, **more) for kind, more in later), event("run_end", name)])
            run = hub.get("/api/runs/" + hub.get("/api/runs", runId=name)["runs"][0]["id"])
            total = hub.get("/api/stats/usage", runId=name)["total"]
            (call,) = run["calls"]
            for field in ("costUsd", "usage"):
                assert call[field] == run[field] == total[field]
            is_marked = call["costUsd"] is None or call.get("costPartial", False)
            assert is_marked == run["unpricedCalls"] == total["unpricedCalls"]
            return call["costUsd"], is_marked

        yield figures


@pytest.mark.parametrize(
    ("model", "usage", "more", "wanted"),
    [
        ("gpt-5", {"webSearches": 4}, {"tier": "default"}, (0.04225, False)),
        ("gpt-5", {}, {"tier": "priority"}, (0.00225, True)),
        ("gpt-5", {}, {"tier": "flex"}, (None, True)),
        ("gpt-5", {}, {"tier": "flex", "costUsd": 0.001}, (0.001, False)),
        ("gpt-5", {}, {"otherFees": True}, (0.00225, True)),
        ("gpt-5", {"inputAudio": 500}, {}, (0.00225, True)),
        ("gpt-audio", {"inputAudio": 1000, "outputAudio": 100}, {}, (0.0384, False)),
        ("gpt-audio", {"webSearches": 1}, {}, (0.0035, True)),
        ("gemini-2.5-flash", {"inputAudio": 500, "cacheRead": 500}, {}, (0.000415, True)),
        ("own", {"webSearches": 2}, {}, (1.0012, False)),
        ("o3", {}, {"tier": "flex"}, (0.0012, False)),
    ],
)
def test_a_cost_is_right_or_marked(figures, model, usage, more, wanted):
    assert figures(model, {"usage": TOKENS | usage, **more}) == wanted


@pytest.mark.parametrize(
    ("model", "provider", "wanted"),
    [
        ("gpt-oss-120b", "https://api.cerebras.ai", (0.000425, False)),
        ("gpt-oss-120b", "https://models.example", (None, True)),
        ("deepseek-chat", "groq", (None, True)),
        ("gpt-5", "https://openai.example:8443", (0.00225, True)),
        ("gpt-5", "https://vllm.example", (0.00225, True)),
        ("gpt-5", "azure", (0.00225, False)),
        ("o3", "https://gateway.example", (0.0012, False)),
    ],
)
def test_a_host_never_has_anothers_price_unmarked(figures, model, provider, wanted):
    assert figures(model, {"usage": TOKENS}, provider=provider) == wanted


@pytest.mark.parametrize("kind", ["llm_cost", "llm_update"])
def test_the_producers_own_figure_removes_the_mark(figures, kind):
    end = {"usage": TOKENS, "tier": "priority", "provisional": True}
    assert figures("gpt-5", end, (kind, {"costUsd": 0.0045})) == (0.0045, False)


RESPONSE = {"object": "response", "usage": {"input_tokens": 1000}}
SEARCHED = json.dumps({**RESPONSE, "output": [{"type": "web_search_call"}] * 4})


@pytest.mark.parametrize(
    ("model", "attributes", "wanted"),
    [
        ("gpt-5", {"output.value": SEARCHED}, (0.04225, False)),
        ("gpt-5", {"gen_ai.usage.details.web_search_requests": 4}, (0.04225, False)),
        ("gpt-5", {"openai.response.service_tier": "priority"}, (0.00225, True)),
        ("gpt-audio", {"llm.token_count.prompt_details.audio": 1000}, (0.033, False)),
    ],
)
def test_a_span_costs_the_same(figures, model, attributes, wanted):
    counts = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}
    span = Span(
        "1" * 32, "2" * 16, None, "chat", attributes=counts | attributes, start_ns=1, end_ns=2
    )
    assert figures(model, span.llm_end({})["payload"]) == wanted
