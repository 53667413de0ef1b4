"""A real agent behind pydantic-ai's AG-UI adapter, with its stream piped to the hub as it comes."""

import asyncio
import json

import httpx2
import pytest
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.ui.ag_ui import AGUIAdapter

from tests.client.support import calls, tools
from tests.integrations.frameworks import pydantic_model
from tests.integrations.vendors import ARGS, GPT_4O_COST, Reply, use

ASKED = {"id": "m1", "role": "user", "content": "When is high tide?"}


@pytest.fixture
def serve(setup, view, request):
    """Answers one request of a front end, as a server would, and gives the events that it sent."""

    async def serve(*functions, run_id="r1", messages=(ASKED,), **more):
        model = pydantic_model(setup(api="chat"))
        agent = Agent(model, tools=functions, output_type=[str, DeferredToolRequests])
        body = {"threadId": request.node.name, "runId": run_id, "messages": messages, **more}
        body |= {"state": {}, "tools": [], "context": [], "forwardedProps": {}}
        run_input = AGUIAdapter.build_run_input(json.dumps(body).encode())
        adapter = AGUIAdapter(agent, run_input, include_usage=True)
        sent = []

        async def stream():
            async for text in adapter.encode_stream(adapter.run_stream()):
                sent.append(json.loads(text.removeprefix("data:")))
                yield text.encode()

        async with httpx2.AsyncClient(trust_env=False, timeout=60) as http:
            url, query = f"{view.hub.url}/api/ag-ui", {"source": view.client.source}
            answer = await http.post(url, params=query, content=stream())
        assert answer.json() == {"accepted": len(sent), "rejected": []}
        return sent

    return serve


async def test_a_tool_alerts_while_it_hangs_and_the_run_has_its_cost(serve, vendor, view):
    async def search(q: str):
        alert = await asyncio.to_thread(view.await_slow_alert)
        return f"06:12, after {alert['kind']}"

    vendor.script(use("search"), "At 06:12")
    await serve(search)
    run = view.run()
    assert (run["status"], run["output"]) == ("completed", "At 06:12")
    (call,) = calls(run, "tool")
    assert (call["args"], call["result"]) == (ARGS, "06:12, after tool_slow")
    assert (run["usage"]["input"], run["costUsd"]) == (20_000, pytest.approx(2 * GPT_4O_COST))
    view.assert_settled()


@pytest.mark.parametrize("approved", [True, False])
async def test_an_approval_waits_and_its_answer_continues_the_run(serve, vendor, view, approved):
    booked = []

    async def book(q: str):
        booked.append(q)
        return "booked"

    tool = Tool(book, requires_approval=True)
    vendor.script(use("book"), "Done")
    (interrupt,) = (await serve(tool))[-1]["outcome"]["interrupts"]
    assert view.run()["status"] == "waiting"

    function = {"name": "book", "arguments": json.dumps(ARGS)}
    wanted = {"id": "id-book", "type": "function", "function": function}
    said = {"id": "m2", "role": "assistant", "toolCalls": [wanted]}
    answer = {"interruptId": interrupt["id"], "status": "resolved"}
    answer["payload"] = {"approved": approved}
    await serve(tool, run_id="r2", messages=[ASKED, said], resume=[answer])
    run = view.run()
    assert (run["status"], booked) == ("completed", ["tides"] * approved)
    assert tools(run) == [("book", "ok" if approved else "error")]
    view.assert_settled()


async def test_a_vendors_error_fails_the_run(serve, vendor, view):
    vendor.script(Reply(status=500))
    await serve()
    run = view.run()
    assert (run["status"], run["costUsd"]) == ("failed", None)
    assert "500" in run["error"]
    view.assert_settled()
