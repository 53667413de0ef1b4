"""The real `openai`, `anthropic` and `mcp` clients, against scripted servers."""

import asyncio
import gc
import json
from contextlib import nullcontext

import anthropic
import httpx2
import mcp
import openai
import pytest
from mcp.server.mcpserver import MCPServer

from hub.client import Client, RunCancelled
from hub.testing import Hub
from tests.client.operator import APPLIED, Operator
from tests.client.support import calls, tools
from tests.integrations.sdks import (
    APIS,
    QUESTION,
    endpoint,
    every_api,
    install,
    installed,  # noqa: F401
    request,
    sync_and_async,
)
from tests.integrations.vendors import ARGS, GPT_4O_COST, Reply, Tokens, use


@every_api
@sync_and_async
@pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
async def test_a_request_with_a_retry_is_one_call(vendor, view, api, is_async, stream):
    answered = "claude-sonnet-4-5" if api == "messages" else "gpt-4o-mini"
    tokens = Tokens(cache_read=8000)
    vendor.script(Reply(status=503), use("tides", text="At six.", model=answered, tokens=tokens))
    await request(vendor, api, is_async, stream=stream)
    run = view.run()
    (call,) = run["calls"]
    assert (len(vendor.requests), run["status"]) == (2, "completed")
    assert (call["outcome"], call["model"], call["content"]) == ("ok", answered, "At six.")
    assert call["toolCalls"] == [{"id": "id-tides", "name": "tides", "args": ARGS}]
    assert [call["usage"][name] for name in ("input", "output", "cacheRead")] == [10000, 1000, 8000]
    assert run["costUsd"] == pytest.approx(0.0234 if api == "messages" else 0.0015)
    view.assert_settled()


@every_api
@sync_and_async
async def test_tokens_are_live(vendor, view, api, is_async):
    seen = set()
    vendor.script(Reply("At six.", until=lambda: "At six." in seen))

    def look():
        seen.update(run.partial for run in view.live())

    await request(vendor, api, is_async, look, stream=True)
    assert "At six." in seen


@pytest.mark.parametrize("stream", [False, True])
async def test_cache_writes_are_priced_by_their_lifetime(vendor, view, stream):
    tokens = Tokens(cache_write=9000, cache_write_1h=4000)
    vendor.script(Reply("Six.", model="claude-sonnet-4-5", tokens=tokens))
    await request(vendor, "messages", stream=stream)
    # For each million tokens: $3 plain, $3.75 kept for five minutes, $6 for an hour, $15 out.
    assert view.run()["costUsd"] == pytest.approx(0.003 + 0.01875 + 0.024 + 0.015)


async def test_usage_that_is_not_given_is_unknown_and_the_request_is_unchanged(vendor, view):
    vendor.script(Reply("Six.", tokens=None))
    await request(vendor, "chat", stream=True)
    assert vendor.requests == [{"model": "gpt-4o", "messages": QUESTION, "stream": True}]
    assert (view.run()["callsWithoutUsage"], view.run()["costUsd"]) == (1, None)


@every_api
async def test_a_refused_request_fails_and_costs_nothing(vendor, view, api):
    vendor.script(Reply(status=400))
    with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)):
        await request(vendor, api)
    run = view.run()
    assert (run["status"], run["calls"][0]["outcome"], run["costUsd"]) == ("failed", "error", 0)


def streaming(*events):
    """Options for a client whose server sends just these events, a few bytes at a time."""
    text = "".join(f"event: {e.get('type', '')}\r\ndata: {json.dumps(e)}\r\n\r\n" for e in events)
    data = text.encode()

    def answer(request):
        pieces = (data[at : at + 7] for at in range(0, len(data), 7))
        return httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=pieces)

    return {"http_client": httpx2.Client(transport=httpx2.MockTransport(answer))}


@every_api
async def test_an_error_in_a_stream_fails_the_call(vendor, view, api):
    options = streaming({"type": "error", "error": {"type": "overloaded", "message": "Too busy"}})
    with pytest.raises((openai.APIError, anthropic.APIError)):
        await request(vendor, api, options=options, stream=True)
    assert view.run()["calls"][0]["error"] == "Too busy"


async def test_a_stream_that_is_cut_short_fails_the_call(vendor, view):
    options = streaming({"choices": [{"index": 0, "delta": {"content": "At 六"}}]})
    await request(vendor, "chat", options=options, stream=True)
    (call,) = view.run()["calls"]
    assert (call["content"], call["error"]) == ("At 六", "the stream ended before the answer did")


@pytest.mark.parametrize("thinking", [False, True])
async def test_a_ping_is_progress_only_while_the_model_is_at_work(vendor, view, client, thinking):
    block = {"type": "thinking", "thinking": "", "signature": ""}
    opened = [{"type": "content_block_start", "index": 0, "content_block": block}] * thinking
    options = streaming({"type": "message_start", "message": {}}, *opened, {"type": "ping"})
    sent, put = [], client._emitter.sender.put
    client._emitter.sender.put = lambda data, *more: sent.append(data) or put(data, *more)
    await request(vendor, "messages", options=options, stream=True)
    assert any(b'"llm_progress"' in data for data in sent) == thinking


@every_api
@pytest.mark.parametrize("how", ["closed", "closed unread", "dropped", "dropped unread"])
def test_a_stream_that_its_reader_leaves_does_not_hang(vendor, view, api, how):
    left = []
    vendor.script(Reply("At", until=lambda: left))
    resource, arguments = endpoint(vendor, api)
    stream = resource.create(**arguments, stream=True)
    if "unread" not in how:
        next(stream)
    if "closed" in how:
        stream.close()
    else:
        del stream
        gc.collect()
    left.append(True)
    assert view.run()["status"] == "cancelled"
    view.assert_settled()


@every_api
@pytest.mark.parametrize("way", ["helper", "raw", "raw stream", "lines", "lazy"])
def test_every_way_to_make_a_request(vendor, view, api, way):
    vendor.script("At six.")
    resource, arguments = endpoint(vendor, api)
    if way == "helper" and api == "responses":
        # Its helper needs more events than the scripted server sends, so `parse` stands for it.
        resource.parse(**arguments)
    elif way == "helper":
        with resource.stream(**arguments) as stream:
            list(stream)
    elif way == "raw":
        resource.with_raw_response.create(**arguments)
    elif way == "raw stream":
        list(resource.with_raw_response.create(**arguments, stream=True).parse())
    else:
        with resource.with_streaming_response.create(**arguments, stream=way == "lines") as raw:
            list(raw.iter_lines()) if way == "lines" else raw.parse()
    (call,) = view.run()["calls"]
    assert (call["outcome"], call["content"], call["usage"]["output"]) == ("ok", "At six.", 1000)


async def test_no_stall_while_arguments_or_hidden_reasoning_stream(vendor, tmp_path):
    """Each stream goes on until a silent call, which starts after it, has raised the alert."""
    settings = tmp_path / "hub.toml"
    settings.write_text('[[rules]]\nkind = "llm_stalled"\nafter = "3s"\nfirst_token_after = "3s"\n')
    with Hub("--config", settings) as hub, Client(hub.url) as client:
        install(client)
        over = []
        streams = []
        for api in APIS:
            for reply in (use("write", text="So:"), Reply("So:")):
                reply.until = lambda: over
                vendor.script(reply)
                streams.append(asyncio.create_task(request(vendor, api, True, stream=True)))
                while vendor.replies:
                    await asyncio.sleep(0.01)
        await asyncio.sleep(0.5)
        with client.run("silent"), client.model_call("m"):
            alerts = await asyncio.to_thread(
                hub.wait_for, lambda: hub.get("/api/alerts", kind="llm_stalled")["alerts"], 30
            )
        over.append(True)
        await asyncio.gather(*streams)
    assert [alert["agent"] for alert in alerts] == ["silent"]


async def test_calls_join_the_current_run_and_a_wrapped_one_counts_once(vendor, view, client):
    install(None)
    vendor.script(*["Six."] * 5)
    with client.run():
        await asyncio.gather(request(vendor, "chat", True), request(vendor, "chat", True))
        with client.model_call("by hand"):
            await request(vendor, "chat")
        resource, arguments = endpoint(vendor, "chat")
        unread = resource.create(**arguments, stream=True)
        await request(vendor, "chat")
        list(unread)
    models = [call["model"] for call in view.run()["calls"]]
    assert models == ["gpt-4o", "gpt-4o", "by hand", "gpt-4o", "gpt-4o"]
    assert view.run()["costUsd"] == pytest.approx(4 * GPT_4O_COST)


@pytest.mark.parametrize("in_run", [False, True])
async def test_a_cancel_stops_a_sync_stream(vendor, shared_hub, in_run):
    with Client(shared_hub.url, agent="tester", control=True) as client:
        install(client)
        operator, sent = Operator(shared_hub, client), []
        vendor.script(Reply("At", until=lambda: len(sent) > 1))
        with pytest.raises(RunCancelled), client.run() if in_run else nullcontext():
            resource, arguments = endpoint(vendor, "chat")
            for _ in resource.create(**arguments, stream=True):
                sent = sent or [operator.send(operator.find(), "cancel")]
        sent.append(None)
        assert (operator.result(sent[0]), operator.run()["status"]) == (APPLIED, "cancelled")


@pytest.fixture
def harbour():
    server = MCPServer("harbour")
    server.free = asyncio.Event()

    @server.tool()
    def berth() -> str:
        raise ValueError("no berth is free")

    @server.tool()
    async def moor(ship: str) -> str:
        await server.free.wait()
        return f"{ship} is moored"

    return server


async def test_an_mcp_call_alerts_while_it_hangs_and_a_failure_is_an_error(harbour, view, client):
    async with mcp.Client(harbour) as tools_client, client.run():
        mooring = asyncio.create_task(tools_client.call_tool("moor", {"ship": "Tern"}))
        await asyncio.to_thread(view.await_slow_alert)
        harbour.free.set()
        await mooring
        assert (await tools_client.session.call_tool("berth")).is_error
        with client.tool_call("harbour_berth"):
            await tools_client.call_tool("berth")
    run = view.run()
    assert tools(run) == [("moor", "ok"), ("berth", "error"), ("harbour_berth", "error")]
    moor = calls(run, "tool")[0]
    assert (moor["args"], moor["result"]) == ({"ship": "Tern"}, {"result": "Tern is moored"})
