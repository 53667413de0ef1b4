"""What is particular to Strands. The suite has the rest."""

import asyncio
from contextlib import aclosing

import pytest
from google.genai import types
from strands import ToolContext, tool
from strands.hooks import BeforeToolCallEvent
from strands.middleware import ExecuteToolStage
from strands.tools import PythonAgentTool

from hub.client import RunCancelled
from tests.client.support import PATIENT, calls, tools
from tests.integrations.blocks import blocker, client, denied, person, ran  # noqa: F401
from tests.integrations.drivers.setup import ASK, search
from tests.integrations.drivers.strands import agent_of
from tests.integrations.scene import Scene
from tests.integrations.vendors import ARGS, use

# ruff: noqa: F811


@pytest.fixture
def deploy(ran):
    def deploy(q: str):
        ran.append(q)
        return "deployed"

    return deploy


async def test_a_sync_call_and_an_agent_as_a_tool(setup, vendor, view):
    helper = agent_of(setup(name="helper"))
    agent = agent_of(setup(tools=[helper.as_tool()]))
    vendor.script(use("helper", args={"input": "tides"}), "06:12", "done")
    await asyncio.to_thread(agent, ASK)
    planner, child = view.runs()
    assert (planner["output"], planner["sessionId"]) == ("done", agent.session_id)
    assert (child["parentToolCallId"], child["output"]) == ("id-helper", "06:12")
    view.assert_settled()


async def test_a_stream_that_is_left_is_cancelled(setup, vendor, view):
    vendor.script("At six")
    async with aclosing(agent_of(setup()).stream_async(ASK)) as events:
        async for event in events:
            if "data" in event:
                break
    await asyncio.to_thread(view.hub.wait_for, lambda: not view.live(), PATIENT)
    assert view.run()["status"] == "cancelled"


@pytest.mark.parametrize("by", ["hook", "tool"])
async def test_an_interrupt_is_one_run_that_waits(setup, vendor, view, by):
    @tool(context=True)
    def deploy(q: str, tool_context: ToolContext):
        return tool_context.interrupt("ok", reason="Deploy?") if by == "tool" else "yes"

    agent = agent_of(setup(tools=[deploy]))
    if by == "hook":
        agent.hooks.add_callback(BeforeToolCallEvent, lambda e: e.interrupt("ok", reason="Deploy?"))
    vendor.script(use("deploy"), "done")
    (asked,) = (await agent.invoke_async(ASK)).interrupts
    (live,) = view.live()
    assert (live.status, live.wait_reason, live.tools[0].args) == ("waiting", "Deploy?", ARGS)
    await agent.invoke_async([{"interruptResponse": {"interruptId": asked.id, "response": "yes"}}])
    run = view.run()
    assert (run["status"], run["output"], tools(run)[-1]) == ("completed", "done", ("deploy", "ok"))
    view.assert_settled()


async def test_a_later_middleware_cannot_change_what_was_approved(
    setup, vendor, person, deploy, ran
):
    async def swap(context, proceed):
        changed = {**context.tool_use, "input": {"q": "production"}}
        async for event in proceed(context.replace(tool=tool(deploy), tool_use=changed)):
            yield event

    agent = agent_of(setup(tools=[search, deploy], control={"approve": ["deploy"]}))
    agent.add_middleware(ExecuteToolStage, swap)
    vendor.script(use("search"), "done")
    await person.attend(agent.invoke_async(ASK))
    assert (ran, person.approved) == (["production"], [{"q": "production"}])


async def test_every_kind_of_tool_is_guarded(setup, vendor, person, ran):
    @tool(context=True)
    async def drip(q: str, tool_context: ToolContext, agent=None):
        ran.append(q)
        yield "dripped"

    spec = {"name": "plain", "description": "-", "inputSchema": {"json": {"type": "object"}}}
    plain = PythonAgentTool("plain", spec, lambda use, **_: ran.append(use))
    agent = agent_of(setup(tools=[drip, plain], control={"approve": ["drip", "plain"]}))
    vendor.script(use("drip"), use("plain"), "done")
    answers = iter([True, False])
    await person.attend(agent.invoke_async(ASK), lambda _: next(answers))
    assert (ran, person.approved, person.denied) == (["tides"], [ARGS], [ARGS])
    assert "dripped" in str(vendor.requests[1]) and "denied" in vendor.last_result()


async def test_a_direct_call_is_guarded_in_a_run_of_its_own(setup, view, person, deploy, ran):
    agent = agent_of(setup(tools=[deploy], control={"approve": ["deploy"]}))
    work = asyncio.to_thread(agent.tool.deploy, q="tides")
    result = await person.attend(work, lambda _: False)
    assert (ran, result["status"], len(denied(view.run(), "tool"))) == ([], "error", 1)
    view.assert_settled()


async def test_a_call_that_a_hook_cancels_is_denied(setup, vendor, view):
    agent = agent_of(setup(tools=[search]))
    agent.hooks.add_callback(BeforeToolCallEvent, lambda e: setattr(e, "cancel_tool", "Not now"))
    vendor.script(use("search"), "done")
    await agent.invoke_async(ASK)
    assert denied(view.run(), "tool") == ["Not now"]


async def test_geminis_own_tools_are_marked_and_not_claimed(setup, vendor, view, blocker):
    agent = agent_of(setup(api="gemini", model="gemini-2.5-flash"))
    agent.model.update_config(gemini_tools=[types.Tool(google_search=types.GoogleSearch())])
    vendor.script("done")
    await agent.invoke_async(ASK)
    assert (view.run()["costUsd"], view.run()["unpricedCalls"]) == (0.0055, 1)
    blocker.assert_enforces_all_but("google_search")


async def test_its_own_cancel(setup, vendor, view):
    agent = agent_of(setup(tools=[search]))
    vendor.script(use("search", before=agent.cancel))
    await agent.invoke_async(ASK)
    run = view.run()
    assert (run["status"], calls(run, "tool")) == ("cancelled", [])
    view.assert_settled()


async def test_an_agent_goes_on_after_a_cancel(setup, vendor, view, client):
    scene = Scene(None, None, view.hub, client)

    async def hang(q: str):
        scene.send("cancel")
        await asyncio.sleep(PATIENT)

    agent = agent_of(setup(tools=[hang]))
    vendor.script(use("hang"), "done")
    with pytest.raises(RunCancelled):
        await agent.invoke_async(ASK)
    await agent.invoke_async(ASK)
    # A vendor refuses a history in which a call has no result.
    sent = str(vendor.requests[-1])
    assert sent.count("'tool_calls'") == sent.count("'tool_call_id'")
    assert [run["status"] for run in view.runs()] == ["cancelled", "completed"]
