"""What every framework says of a run and its tools."""

import asyncio

import pytest

from hub.client import Client
from tests.client.support import PATIENT, View, calls, tools
from tests.integrations.drivers.setup import ASK, search
from tests.integrations.suite.runtimes import COST, TOOLS, first, in_process, scenario
from tests.integrations.vendors import ARGS, Reply, use


@scenario(TOOLS)
async def test_a_run(way, setup, vendor, view):
    vendor.script(use("search"), "At 06:12")
    assert await way(setup(tools=[search])) == "At 06:12"
    run = view.run()
    assert (run["agent"], run["status"]) == ("planner", "completed")
    assert (run["prompt"], run["output"]) == (ASK, "At 06:12")
    assert [call["kind"] for call in run["calls"]] == ["llm", "tool", "llm"]
    (called,) = calls(run, "tool")
    assert (called["toolCallId"], called["args"], called["result"]) == ("id-search", ARGS, "06:12")
    view.assert_settled()


@scenario(TOOLS, where=[first, in_process])
async def test_parallel_tools_are_open_together(way, setup, vendor, view):
    both, seen = asyncio.Barrier(2), []

    async def left(q: str):
        async with asyncio.timeout(PATIENT):
            await both.wait()
        (live,) = view.live()
        seen.append((sorted(live.tool_names), live.llm))
        return "met"

    async def right(q: str):
        return await left(q)

    vendor.script(use("left", "right"), "done")
    await way(setup(tools=[left, right]))
    assert seen[0] == (["left", "right"], [])
    assert sorted(tools(view.run())) == [("left", "ok"), ("right", "ok")]


@scenario(TOOLS, where=[first])
async def test_a_hanging_tool_alerts_and_its_caller_cancels(way, setup, vendor, view):
    async def hang(q: str):
        await asyncio.sleep(PATIENT)

    vendor.script(use("hang"))
    task = asyncio.create_task(way(setup(tools=[hang])))
    assert (await asyncio.to_thread(view.await_slow_alert))["toolName"] == way.tool("hang")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert view.run()["status"] == "cancelled"
    view.assert_settled()


@scenario(TOOLS, where=[first])
async def test_a_tool_that_raises(way, setup, vendor, view):
    async def broken(q: str):
        raise OSError("disk full")

    vendor.script(use("broken"), "Sorry.")
    # Some frameworks tell the model, and some fail the run.
    (outcome,) = await asyncio.gather(way(setup(tools=[broken])), return_exceptions=True)
    run = view.run()
    assert run["status"] == ("completed" if outcome == "Sorry." else "failed")
    assert tools(run) == [(way.tool("broken"), "error")]
    # With tracing off, the Agents SDK keeps the error to itself.
    assert "disk full" in calls(run, "tool")[0]["error"] or way.runtime.name == "agents"
    view.assert_settled()


@scenario(TOOLS, where=[first, in_process])
async def test_an_agent_inside_a_tool_is_a_child(way, setup, vendor, view):
    async def delegate(q: str):
        return await way(setup(name="helper", tools=[search]))

    vendor.script(use("delegate"), use("search"), "06:12", "done")
    await way(setup(tools=[delegate]))
    planner, helper = view.runs()
    assert (helper["parentId"], helper["parentToolCallId"]) == (planner["id"], "id-delegate")
    assert (tools(planner), tools(helper)) == ([("delegate", "ok")], [("search", "ok")])
    view.assert_settled()


@scenario(COST)
async def test_a_refused_request_fails_the_run_and_costs_nothing(way, setup, vendor, view):
    vendor.script(Reply(status=500))
    with pytest.raises(Exception, match="overloaded"):
        await way(setup())
    run = view.run()
    assert (run["status"], run["costUsd"], run["unpricedCalls"]) == ("failed", 0, 0)
    assert "overloaded" in run["calls"][0]["error"]
    view.assert_settled()


@scenario(TOOLS, where=[first, in_process])
@pytest.mark.parametrize("content", [True, False])
async def test_metadata_becomes_labels(way, content, setup, vendor, shared_hub):
    vendor.script("done")
    metadata = {"team": "harbour", "user_id": 7, "beta": True, "runtime": "mine", "page": "x" * 999}
    with Client(shared_hub.url, token="", content=content) as client:
        await way(setup(client=client, metadata={**metadata, "nested": {"a": 1}}))
        labels = View(shared_hub, client).run()["labels"]
    assert labels.pop("runtime") != "mine"
    assert labels == ({"team": "harbour", "userId": "7", "beta": "true"} if content else {})
