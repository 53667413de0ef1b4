"""Commands from the hub, in each framework. The agent's own record shows what really ran."""

import asyncio
import dataclasses
import threading

import pytest

from hub.client import Client, RunCancelled
from hub.testing import Hub
from tests.client.support import PATIENT, View, calls, tools
from tests.integrations.scene import Scene, scene  # noqa: F401
from tests.integrations.suite.runtimes import (
    APPROVALS,
    CANCEL,
    GIVE_UP,
    PAUSE,
    TOOLS,
    first,
    in_process,
    scenario,
)
from tests.integrations.vendors import ARGS, Reply, use

# ruff: noqa: F811
RULES = """
[[rules]]
kind = "budget_exceeded"
agent = "capped"
cost-usd = 0.05
action = "cancel"
"""


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    config = tmp_path_factory.mktemp("control") / "hub.toml"
    config.write_text(RULES)
    with Hub("--config", config) as hub:
        yield hub


@pytest.fixture
def client(hub):
    with Client(hub.url, token="", control=True) as client:
        yield client


@scenario(APPROVALS)
@pytest.mark.parametrize("action", ["approve", "deny"])
async def test_approval(way, scene, vendor, action):
    vendor.script(use("deploy"), "done")
    scene.start(control={"approve": [way.tool("deploy")]})
    wait = await scene.wait()
    (held,) = scene.view.live()[0].tools
    assert (wait.ask, wait.tool_call_id, held.args) == ("approval", "id-deploy", ARGS)
    assert (held.state, scene.done) == ("waiting", [])
    scene.send(action, waitId=wait.wait_id, text="not on Friday")
    assert await scene.task == "done"
    (call,) = calls(scene.view.run(), "tool")
    if action == "approve":
        assert (scene.done, call["outcome"], call["result"]) == (["deploy"], "ok", "deployed")
    else:
        assert (scene.done, call["outcome"], call["denied"]) == ([], "error", True)
        assert "denied and did not run: not on Friday" in vendor.last_result()
    scene.view.assert_settled()


@scenario(APPROVALS, where=[first])
@pytest.mark.parametrize("why", ["nobody answered", "control=True"])
async def test_no_answer_is_a_no(way, scene, vendor, hub, why):
    vendor.script(use("deploy"), "done")
    with Client(hub.url, token="", control=why == "nobody answered") as client:
        scene.start(
            client=client, control={"approve": [way.tool("deploy")], "approval_timeout": 0.01}
        )
        assert (await scene.task, scene.done) == ("done", [])
        run = View(hub, client).run()
    assert why in vendor.last_result()
    assert (calls(run, "tool")[0]["denied"], bool(run["controls"])) == (True, client.control)


@scenario(GIVE_UP)
@pytest.mark.parametrize(("name", "reason"), [("hang", None), ("block", "abandoned")])
async def test_giving_up_a_call(way, scene, vendor, name, reason):
    if way.is_sync and name == "hang":
        name, reason = "block", "abandoned"
    vendor.script(use(name), "done")
    scene.start(control={})
    await scene.until(scene.working.is_set)
    assert scene.send("cancel_call", toolCallId=f"id-{name}").status_code == 202
    assert (await scene.task, scene.done) == ("done", [])
    assert (reason or "cancelled") in vendor.last_result()
    assert scene.commands() == [("cancel_call", "applied", reason)]
    run = scene.view.run()
    assert (run["status"], tools(run)) == ("completed", [(name, "error")])


@scenario(PAUSE, TOOLS)
async def test_pause_and_resume(way, scene, vendor):
    def pause():
        scene.send("pause")
        scene.view.hub.wait_for(lambda: scene.heard("paused"), PATIENT)

    vendor.script(use("deploy", before=pause), "done")
    scene.start()
    assert ((await scene.wait()).reason, scene.done, len(vendor.requests)) == ("Paused", [], 1)
    scene.send("resume")
    assert (await scene.task, scene.done) == ("done", ["deploy"])
    assert scene.commands() == [("pause", "applied", None), ("resume", "applied", None)]


@scenario(CANCEL, TOOLS, where=[in_process])
async def test_a_budget_stops_the_run(way, scene, vendor):
    # The hub's cancel takes a moment to come, in which a real model would be thinking.
    def think():
        scene.view.hub.wait_for(lambda: scene.task.done() or scene.heard("cancelled"), PATIENT)

    vendor.script(use("deploy"), use("block"), use("deploy", before=think), "done")
    scene.release.set()
    scene.start(name="capped")
    assert way.was_cancelled(await scene.task)
    run = scene.view.run()
    assert (run["status"], scene.done) == ("cancelled", ["deploy"])
    assert [(c["by"], c["state"]) for c in run["commands"]] == [("rule:budget_exceeded", "applied")]
    scene.view.assert_settled()


@scenario(CANCEL, TOOLS)
@pytest.mark.parametrize(("name", "reason"), [("hang", None), ("block", "abandoned")])
async def test_cancel_in_a_tool(way, scene, vendor, name, reason):
    await cancel_in_a_tool(way, scene, vendor, {}, name, reason)


@scenario(CANCEL, where=[lambda way: way.runtime.has_control_option])
@pytest.mark.parametrize(("name", "reason"), [("hang", None), ("block", "abandoned")])
async def test_cancel_in_a_tool_without_the_control_option(way, scene, vendor, name, reason):
    await cancel_in_a_tool(way, scene, vendor, None, name, reason)


async def cancel_in_a_tool(way, scene, vendor, control, name, reason):
    # With callbacks alone, blocking code stops only once its tool has returned.
    if not in_process(way) and name == "block":
        reason = None  # Claude Code does not say that a tool's thread goes on.
    must_return = way.is_sync and control is None
    if way.is_sync:
        name, reason = "block", None if must_return else "abandoned"
    vendor.script(use(name), use("deploy"), "done")
    scene.start(control=control)
    await scene.until(scene.working.is_set)
    scene.send("cancel")
    if must_return:
        await scene.until(lambda: scene.heard("cancelled"))
        assert scene.commands() == [("cancel", "pending", None)]
        scene.release.set()
    assert way.was_cancelled(await scene.task) and scene.done == []
    assert (scene.task.cancelling(), len(vendor.requests)) == (0, 1)
    assert (scene.view.run()["status"], scene.commands()) == (
        "cancelled",
        [("cancel", "applied", reason)],
    )
    scene.view.assert_settled()


@scenario(CANCEL, TOOLS, where=[first, in_process])
@pytest.mark.parametrize("agent", ["planner", "helper"])
async def test_cancel_with_a_sub_agent(way, scene, vendor, agent):
    vendor.script(use("delegate"), use("hang"), "done")
    scene.start(control={})
    await scene.until(scene.working.is_set)
    scene.send("cancel", agent)
    result = await scene.task
    await scene.until(lambda: scene.view.live() == [])
    planner, helper = scene.view.runs()
    assert (scene.done, tools(planner)) == ([], [("delegate", "error")])
    if agent == "helper":
        assert (result, planner["status"], helper["status"]) == ("done", "completed", "cancelled")
    else:
        assert way.was_cancelled(result) and planner["status"] == "cancelled"


@scenario(CANCEL, APPROVALS)
async def test_cancel_while_it_waits_for_approval(way, scene, vendor):
    vendor.script(use("deploy"), "done")
    scene.start(control={"approve": [way.tool("deploy")]})
    await scene.wait()
    scene.send("cancel")
    await assert_cancelled(way, scene)


# The application's own loop leaves a thread behind, which the hub says.
@scenario(CANCEL, where=[lambda way: not (way.is_sync and way.runtime.name == "litellm")])
async def test_cancel_while_the_model_works(way, scene, vendor):
    def cancel():
        scene.send("cancel")
        scene.view.hub.wait_for(lambda: scene.task.done() or scene.heard("cancelled"), PATIENT)

    vendor.script(use("deploy", before=cancel), "done")
    scene.start(control={"approve": [way.tool("deploy")]})
    await assert_cancelled(way, scene)


async def assert_cancelled(way, scene):
    assert way.was_cancelled(await scene.task) and scene.done == []
    assert scene.view.run()["status"] == "cancelled"
    assert scene.commands() == [("cancel", "applied", None)]
    scene.view.assert_settled()


@scenario(PAUSE, where=[first, in_process])
async def test_a_pause_holds_the_next_model_call(way, setup, hub, client, vendor):
    scene = Scene(way, setup, hub, client)

    def pause(q: str):
        scene.send("pause")
        hub.wait_for(lambda: scene.heard("paused"), PATIENT)
        return "paused"

    vendor.script(use("pause"), "done")
    task = asyncio.create_task(way(setup(tools=[pause])))
    assert ((await scene.wait()).reason, len(vendor.requests)) == ("Paused", 1)
    scene.send("resume")
    assert await task == "done"


@scenario(CANCEL, TOOLS, where=[first])
async def test_a_run_offers_just_what_it_can_obey(way, scene, vendor):
    vendor.script(use("hang"))
    scene.start()
    await scene.until(scene.working.is_set)
    offered = set(scene.view.live()[0].controls)
    scene.send("cancel")
    await scene.task
    features = {"cancel": CANCEL, "pause": PAUSE, "cancel_call": GIVE_UP, "answer": APPROVALS}
    expected = {name for name, feature in features.items() if feature in way.runtime.features}
    assert offered == expected - ({"cancel_call"} if way.runtime.has_control_option else set())


def is_langchain(way):
    return way.runtime.name == "langchain" and first(way)


@scenario(PAUSE, where=[is_langchain])
async def test_a_sync_call_in_a_task_holds_for_a_pause(way, scene, vendor):
    scene._go = dataclasses.replace(way, driver="frameworks.langchain_in_a_notebook")
    await test_pause_and_resume(way, scene, vendor)


@scenario(CANCEL, where=[is_langchain])
@pytest.mark.parametrize("how", ["stream", "astream", "ainvoke"])
async def test_cancel_stops_a_langchain_model_as_it_streams(scene, setup, vendor, client, how):
    from hub.integrations.langchain import LivehubHandler
    from tests.integrations.frameworks import langchain_model

    over = threading.Event()
    vendor.script(Reply("At", before=lambda: scene.send("cancel", "bare"), until=over.is_set))
    model = langchain_model(setup(stream=True), callbacks=[LivehubHandler(client, agent="bare")])
    with pytest.raises(RunCancelled):
        if how == "stream":
            await asyncio.to_thread(list, model.stream("tides"))
        elif how == "astream":
            [chunk async for chunk in model.astream("tides")]
        else:
            await model.ainvoke("tides")
    over.set()
    assert (scene.view.run()["status"], asyncio.current_task().cancelling()) == ("cancelled", 0)
