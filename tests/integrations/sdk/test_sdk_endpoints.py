"""The `openai` client's rarer requests, and servers that label their streams wrongly."""

import asyncio
import json
import threading

import agents
import httpx2
import openai
import pytest

from hub.integrations.openai_agents import install
from tests.client.support import PATIENT
from tests.integrations.sdks import QUESTION, installed  # noqa: F401
from tests.integrations.vendors import GPT_4O_COST, Reply, Tokens

COUNTS = {"prompt_tokens": 10_000, "completion_tokens": 1000}


def serving(*bodies, content_type="application/json"):
    """A client whose server sends one JSON body, or else a stream of them."""
    events = [f"data: {json.dumps(each)}\n\n".encode() for each in bodies] + [b"data: [DONE]\n\n"]

    def answer(request):
        streams = json.loads(request.content).get("stream")
        content = iter(events) if streams else json.dumps(bodies[0]).encode()
        return httpx2.Response(200, headers={"content-type": content_type}, content=content)

    http = httpx2.Client(transport=httpx2.MockTransport(answer))
    return openai.OpenAI(api_key="made-up", http_client=http)


def summary(run):
    (call,) = run["calls"]
    return run["status"], run["output"], call["outcome"], run["costUsd"]


@pytest.mark.parametrize("content_type", ["text/plain", "application/json", ""])
def test_a_stream_is_read_whatever_its_content_type(view, content_type):
    first = {"choices": [{"delta": {"content": "At six."}}]}
    last = {"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": COUNTS}
    sdk = serving(first, last, content_type=content_type)
    list(sdk.chat.completions.create(model="gpt-4o", messages=QUESTION, stream=True))
    assert summary(view.run()) == ("completed", "At six.", "ok", GPT_4O_COST)


@pytest.mark.filterwarnings("ignore:deprecated")
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("prompt", ["High tide is", ["High tide is"]])
def test_a_legacy_completion_is_a_call(view, stream, prompt):
    sdk = serving({"choices": [{"text": "at six", "finish_reason": "stop"}], "usage": COUNTS})
    list(sdk.completions.create(model="gpt-4o", prompt=prompt, stream=stream))
    assert summary(view.run()) == ("completed", "at six", "ok", GPT_4O_COST)
    assert view.run()["prompt"] == "High tide is"


def test_a_compaction_is_paid_for_but_not_the_searches_that_it_keeps(view):
    kept = [
        {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "When?"}]},
        {"type": "web_search_call", "status": "completed", "action": {"type": "search"}},
    ]
    sdk = serving({"output": kept, "usage": {"input_tokens": 10_000, "output_tokens": 1000}})
    sdk.responses.compact(model="gpt-4o", input=QUESTION)
    assert summary(view.run()) == ("completed", None, "ok", GPT_4O_COST)


async def test_a_guardrails_request_is_a_call_beside_the_agents(setup, vendor, client, view):
    agent_asked, judged = threading.Event(), threading.Event()
    sdk = openai.AsyncOpenAI(base_url=vendor.url, api_key="made-up")

    @agents.input_guardrail
    async def judge(context, agent, input):
        await asyncio.to_thread(agent_asked.wait, PATIENT)
        await sdk.chat.completions.create(model="gpt-4o", messages=QUESTION)
        judged.set()
        return agents.GuardrailFunctionOutput(None, tripwire_triggered=False)

    def hold():
        agent_asked.set()
        judged.wait(PATIENT)

    vendor.script(Reply("At six.", before=hold), Reply("fine", tokens=Tokens(input=200)))
    install(client)
    model = agents.OpenAIChatCompletionsModel("gpt-4o", sdk)
    await agents.Runner.run(agents.Agent("a", model=model, input_guardrails=[judge]), "When?")
    assert [call["usage"]["input"] for call in view.run()["calls"]] == [10_000, 200]
