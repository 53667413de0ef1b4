import asyncio
import sys
import uuid

import pytest
from agents import (
    Agent,
    GuardrailFunctionOutput,
    InputGuardrailTripwireTriggered,
    OpenAIProvider,
    RunConfig,
    RunHooks,
    Runner,
    RunState,
    ToolGuardrailFunctionOutput,
    Usage,
    function_tool,
    input_guardrail,
    set_trace_processors,
    set_tracing_disabled,
    tool_input_guardrail,
)
from agents.mcp import MCPServerStdio
from agents.models.default_models import get_default_model
from agents.run import set_default_agent_runner
from agents.testing import ScriptedModel, assistant_message, function_call
from openai import AsyncOpenAI

from hub.client import integration
from hub.integrations import openai_agents
from tests.client.support import calls, tools
from tests.integrations import vendors

ASK = "When is high tide?"


@pytest.fixture(autouse=True, params=["traced", "untraced"])
def installed(request, client, caplog):
    set_trace_processors([])
    set_tracing_disabled(request.param == "untraced")
    openai_agents.install(client)
    openai_agents.install(client)
    yield
    set_default_agent_runner(None)
    set_tracing_disabled(True)
    assert openai_agents._report.calls_by_span == {}
    assert [r.message for r in caplog.get_records("call") if r.name == "hub.client"] == []


def use(*names):
    return [function_call(name, {"input": "tides"}, call_id=f"id-{name}") for name in names]


def agent_of(steps, *made, name="planner", **options):
    steps = [[assistant_message(step)] if isinstance(step, str) else step for step in steps]
    usage = Usage(requests=1, input_tokens=90, output_tokens=4)
    model = ScriptedModel(steps, emit_traces=True, default_usage=usage)
    return Agent(name=name, model=model, tools=list(made), **options)


async def streamed(*args, **options):
    result = Runner.run_streamed(*args, **options)
    async for _ in result.stream_events():
        pass
    return result


either_way = pytest.mark.parametrize("go", [Runner.run, streamed], ids=["run", "streamed"])


@function_tool
async def search(input: str):
    return "06:12"


@function_tool
async def hang(input: str):
    await asyncio.Event().wait()


@function_tool(needs_approval=True)
async def deploy(input: str):
    return "deployed"


@either_way
async def test_a_run_with_the_callers_own_hooks(go, view):
    heard = []

    class Hooks(RunHooks):
        async def on_tool_end(self, context, agent, tool, result):
            heard.append(result)

    agent = agent_of([use("search"), "At 06:12"], search)
    await go(agent, ASK, hooks=Hooks(), run_config=RunConfig(group_id="s1"))
    run = view.run()
    assert (run["agent"], run["sessionId"], run["status"]) == ("planner", "s1", "completed")
    assert (run["prompt"], run["output"], run["usage"]["input"]) == (ASK, "At 06:12", 180)
    _, called, last = run["calls"]
    assert (called["toolCallId"], called["args"]) == ("id-search", {"input": "tides"})
    assert [called["result"]] == heard == ["06:12"]
    assert (last["content"], last["tokens"] > 0) == ("At 06:12", go is streamed)
    view.assert_settled()


def test_run_sync(view):
    asyncio.set_event_loop(loop := asyncio.new_event_loop())
    try:
        Runner.run_sync(agent_of(["done"]), [{"role": "user", "content": ASK}])
    finally:
        loop.close()
        asyncio.set_event_loop(None)
    assert (view.run()["prompt"], view.run()["output"]) == (ASK, "done")


async def test_a_cancelled_stream(view):
    result = Runner.run_streamed(agent_of([use("hang")], hang), ASK)
    await asyncio.to_thread(view.await_slow_alert)
    result.cancel()
    await asyncio.wait([result.run_loop_task])
    assert view.run()["status"] == "cancelled"
    view.assert_settled()


@either_way
async def test_tool_errors(go, view):
    async def broken(input: str):
        raise OSError("disk full")

    handled = function_tool(broken, name_override="handled")
    fatal = function_tool(broken, name_override="fatal", failure_error_function=None)
    with pytest.raises(Exception, match="disk full"):
        await go(agent_of([use("handled"), use("fatal")], handled, fatal), ASK)
    run = view.run()
    assert (run["status"], tools(run)) == ("failed", [("handled", "error"), ("fatal", "error")])
    assert "disk full" in calls(run, "tool")[1]["error"]
    view.assert_settled()


@either_way
async def test_a_guardrail_fails_the_run(go, view):
    @input_guardrail
    async def never(context, agent, input):
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    with pytest.raises(InputGuardrailTripwireTriggered):
        await go(agent_of(["done"], input_guardrails=[never]), ASK)
    assert view.run()["status"] == "failed"
    view.assert_settled()


@either_way
async def test_a_sub_agent(go, view):
    helper = agent_of([use("search"), "06:12"], search, name="helper")
    await go(agent_of([use("ask"), "done"], helper.as_tool("ask", "-")), ASK)
    planner, child = view.runs()
    assert (child["parentId"], child["parentToolCallId"]) == (planner["id"], "id-ask")
    assert (tools(planner), tools(child)) == ([("ask", "ok")], [("search", "ok")])
    view.assert_settled()


@either_way
@pytest.mark.parametrize("restarted", [False, True])
async def test_approval_is_waiting(go, view, restarted):
    agent = agent_of([use("deploy"), "done"], deploy)
    config = RunConfig(group_id=str(uuid.uuid4()) if restarted else None)
    result = await go(agent, ASK, run_config=config)
    (live,) = view.live()
    assert (live.status, live.wait_reason) == ("waiting", "approve deploy")
    state = await RunState.from_string(agent, result.to_state().to_string())
    state.approve(state.get_interruptions()[0])
    if restarted:
        integration._paused.clear()
    await go(agent, state, run_config=config)
    run = view.run()
    assert (run["status"], run["output"], tools(run)) == ("completed", "done", [("deploy", "ok")])
    view.assert_settled()


async def test_approval_inside_a_sub_agent_makes_the_caller_wait(view):
    helper = agent_of([use("deploy"), "ok"], deploy, name="helper")
    agent = agent_of([use("ask"), "done"], helper.as_tool("ask", "-"))
    result = await Runner.run(agent, ASK)
    assert [(run.agent, run.status) for run in view.live()] == [("planner", "waiting")]
    state = result.to_state()
    state.approve(result.interruptions[0])
    await Runner.run(agent, state)
    planner = view.runs()[0]
    assert (planner["status"], tools(planner)) == ("completed", [("ask", "ok")])
    view.assert_settled()


async def test_an_sdk_without_the_queue_costs_only_tokens_and_says_so(view, caplog, monkeypatch):
    follow = openai_agents._follow.__wrapped__

    def without_queue(result, report):
        queue = result._event_queue
        result._event_queue = None
        try:
            follow(result, report)
        finally:
            result._event_queue = queue

    monkeypatch.setattr(openai_agents, "_follow", integration.guarded(without_queue))
    await streamed(agent_of(["At 06:12"]), ASK)
    run = view.run()
    assert (run["status"], run["output"], run["calls"][0]["tokens"]) == ("completed", "At 06:12", 0)
    assert "cannot report tokens: openai-agents" in caplog.text
    caplog.clear()


@either_way
@pytest.mark.parametrize("restarted", [False, True])
async def test_an_approval_shows_its_arguments_and_a_denial_is_kept(go, view, restarted):
    agent = agent_of([use("deploy"), "done"], deploy)
    config = RunConfig(group_id=str(uuid.uuid4()))
    state = (await go(agent, ASK, run_config=config)).to_state()
    (held,) = view.live()[0].tools
    assert (held.tool_name, held.args, held.state) == ("deploy", {"input": "tides"}, "waiting")
    state.reject(state.get_interruptions()[0], rejection_message="not on Friday")
    if restarted:
        integration._paused.clear()
    await go(agent, state, run_config=config)
    (call,) = calls(view.run(), "tool")
    assert (call["denied"], call["error"]) == (True, "not on Friday")
    view.assert_settled()


@pytest.mark.parametrize("then", ["run_llm_again", "stop_on_first_tool"])
async def test_a_guardrails_refusal_is_a_denial_and_a_handoff_is_none(view, then):
    @tool_input_guardrail
    def never(data):
        return ToolGuardrailFunctionOutput.reject_content("no")

    @function_tool(tool_input_guardrails=[never])
    async def guarded(input: str):
        raise AssertionError

    helper = agent_of([use("guarded"), "done"], guarded, name="helper", tool_use_behavior=then)
    await Runner.run(agent_of([use("transfer_to_helper")], handoffs=[helper]), ASK)
    (call,) = calls(view.run(), "tool")
    assert (call["toolName"], call["args"], call["denied"]) == ("guarded", {"input": "tides"}, True)


async def test_a_run_that_is_cancelled_after_its_turn(view):
    @function_tool
    async def stop(input: str):
        result.cancel("after_turn")

    result = Runner.run_streamed(agent_of([use("stop"), "done"], stop), ASK)
    async for _ in result.stream_events():
        pass
    await asyncio.wait([result.run_loop_task])
    assert (view.run()["status"], tools(view.run())) == ("cancelled", [("stop", "ok")])


async def test_the_default_model_is_named_while_it_works_and_a_retry_is_one_call(view, vendor):
    seen = []
    name = get_default_model()
    look = lambda: seen.append(view.live()[0].llm[0].model)  # noqa: E731
    vendor.script(vendors.Reply(status=500, before=look), vendors.Reply("done", model="gpt-4o"))
    async with AsyncOpenAI(base_url=vendor.url, api_key="-") as http:
        config = RunConfig(model_provider=OpenAIProvider(openai_client=http))
        await Runner.run(Agent(name="planner"), ASK, run_config=config)
    run = view.run()
    assert (seen, run["status"], len(run["calls"])) == ([name], "completed", 1)
    assert run["costUsd"] == vendors.GPT_4O_COST


MCP_SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("harbour")
@server.tool()
def berth(input: str) -> str:
    raise ValueError("no berth is free")
server.run()
"""


async def test_a_failed_mcp_tool(view):
    params = {"command": sys.executable, "args": ["-c", MCP_SERVER]}
    async with MCPServerStdio(params, client_session_timeout_seconds=60) as server:
        await Runner.run(agent_of([use("berth"), "Sorry."], mcp_servers=[server]), ASK)
    assert (view.run()["status"], tools(view.run())) == ("completed", [("berth", "error")])
