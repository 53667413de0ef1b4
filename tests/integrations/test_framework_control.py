"""Commands from the hub, in each framework. The agent's own record shows what really ran."""

import asyncio
import gc
import threading

import pydantic_ai
import pytest

from hub.client import Client, RunCancelled
from hub.integrations.langchain import LivehubHandler
from hub.testing import Hub
from tests.client.support import PATIENT, View, calls, tools
from tests.integrations.frameworks import (
    agents_sdk,
    langchain,
    langchain_in_a_notebook,
    langchain_model,
    langchain_sync,
    pydantic,
)
from tests.integrations.vendors import ARGS, Reply, use
from tests.support import call as request

# An HTTP client that is cancelled as it connects leaves its socket to the garbage collector.
pytestmark = pytest.mark.filterwarnings("ignore:unclosed:ResourceWarning")

RULES = """
[[rules]]
kind = "budget_exceeded"
agent = "capped"
cost-usd = 0.05
action = "cancel"
"""
# Each way to run, and what its caller gets from a cancel. A cancelled stream just ends.
WAYS = {
    "langchain": (langchain, False, RunCancelled),
    "langchain streamed": (langchain, True, RunCancelled),
    "langchain sync": (langchain_sync, False, RunCancelled),
    "agents": (agents_sdk, False, RunCancelled),
    "agents streamed": (agents_sdk, True, type(None)),
    "pydantic": (pydantic, False, pydantic_ai.RunCancelled),
    "pydantic streamed": (pydantic, True, pydantic_ai.RunCancelled),
}


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    config = tmp_path_factory.mktemp("control") / "hub.toml"
    config.write_text(RULES)
    with Hub("--config", config) as hub:
        yield hub
    gc.collect()


@pytest.fixture
def client(hub):
    with Client(hub.url, token="", control=True) as client:
        yield client


class Scene:
    """An agent at work, and an operator."""

    def __init__(self, way, setup, hub, client):
        self._go, self._stream, self.cancelled_as = WAYS[way]
        self._setup, self.view = setup, View(hub, client)
        self.is_sync = self._go is langchain_sync
        self.done, self.working, self.release = [], threading.Event(), threading.Event()

    def start(self, **options):
        def deploy(q: str):
            self.done.append("deploy")
            return "deployed"

        def block(q: str):
            self.working.set()
            self.release.wait(PATIENT)
            return "late"

        async def hang(q: str):
            self.working.set()
            await asyncio.sleep(PATIENT)
            self.done.append("hang")

        async def delegate(q: str):
            await self._go(self._setup(name="helper", tools=[hang]))

        async def run():
            made = self._setup(
                stream=self._stream, tools=[deploy, block, hang, delegate], **options
            )
            try:
                return await self._go(made)
            except BaseException as error:
                return error

        self.task = asyncio.create_task(run())

    async def until(self, probe):
        return await asyncio.to_thread(self.view.hub.wait_for, probe, PATIENT)

    async def wait(self):
        return (await self.until(lambda: [w for run in self.view.live() for w in run.waits]))[0]

    def send(self, action, agent="planner", **fields):
        (run,) = [run for run in self.view.live() if run.agent == agent]
        path = f"/api/runs/{run.id}/commands"
        return request(self.view.hub, "POST", path, json={"action": action, **fields})

    def heard(self, state):
        controls = self.view.client._emitter.sender.commands.runs.values()
        return any(getattr(control, state) for control in list(controls))

    def commands(self):
        return [(c["action"], c["state"], c["reason"]) for c in self.view.run()["commands"]]


@pytest.fixture(params=WAYS)
async def scene(request, setup, hub, client):
    scene = Scene(request.param, setup, hub, client)
    yield scene
    scene.release.set()


@pytest.mark.parametrize("action", ["approve", "deny"])
async def test_approval(scene, vendor, action):
    vendor.script(use("deploy"), "done")
    scene.start(control={"approve": ["deploy"]})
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


@pytest.mark.parametrize("why", ["nobody answered", "control=True"])
async def test_no_answer_is_a_no(scene, vendor, hub, why):
    vendor.script(use("deploy"), "done")
    with Client(hub.url, token="", control=why == "nobody answered") as client:
        scene.start(client=client, control={"approve": ["deploy"], "approval_timeout": 0.01})
        assert (await scene.task, scene.done) == ("done", [])
        run = View(hub, client).run()
    assert why in vendor.last_result()
    assert (calls(run, "tool")[0]["denied"], bool(run["controls"])) == (True, client.control)


@pytest.mark.parametrize(("name", "reason"), [("hang", None), ("block", "abandoned")])
async def test_giving_up_a_call(scene, vendor, name, reason):
    if scene.is_sync and name == "hang":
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


async def test_pause_and_resume(scene, vendor):
    def pause():
        scene.send("pause")
        scene.view.hub.wait_for(lambda: scene.heard("paused"), PATIENT)

    vendor.script(use("deploy", before=pause), "done")
    scene.start()
    assert ((await scene.wait()).reason, scene.done, len(vendor.requests)) == ("Paused", [], 1)
    scene.send("resume")
    assert (await scene.task, scene.done) == ("done", ["deploy"])
    assert scene.commands() == [("pause", "applied", None), ("resume", "applied", None)]


@pytest.mark.parametrize("scene", ["langchain sync"], indirect=True)
async def test_a_sync_call_in_a_task_holds_for_a_pause(scene, vendor):
    scene._go = langchain_in_a_notebook
    await test_pause_and_resume(scene, vendor)


async def test_a_budget_stops_the_run(scene, vendor):
    # The hub's cancel takes a moment to come, in which a real model would be thinking.
    def think():
        scene.view.hub.wait_for(lambda: scene.task.done() or scene.heard("cancelled"), PATIENT)

    vendor.script(use("deploy"), use("block"), use("deploy", before=think), "done")
    scene.release.set()
    scene.start(name="capped")
    assert type(await scene.task) is scene.cancelled_as
    run = scene.view.run()
    assert (run["status"], scene.done) == ("cancelled", ["deploy"])
    assert [(c["by"], c["state"]) for c in run["commands"]] == [("rule:budget_exceeded", "applied")]
    scene.view.assert_settled()


@pytest.mark.parametrize("control", [None, {}], ids=["plain", "controlled"])
@pytest.mark.parametrize(("name", "reason"), [("hang", None), ("block", "abandoned")])
async def test_cancel_in_a_tool(scene, vendor, control, name, reason):
    # With callbacks alone, blocking code stops only once its tool has returned.
    must_return = scene.is_sync and control is None
    if scene.is_sync:
        name, reason = "block", None if must_return else "abandoned"
    vendor.script(use(name), use("deploy"), "done")
    scene.start(control=control)
    await scene.until(scene.working.is_set)
    scene.send("cancel")
    if must_return:
        await scene.until(lambda: scene.heard("cancelled"))
        assert scene.commands() == [("cancel", "pending", None)]
        scene.release.set()
    assert (type(await scene.task), scene.done) == (scene.cancelled_as, [])
    assert (scene.task.cancelling(), len(vendor.requests)) == (0, 1)
    assert (scene.view.run()["status"], scene.commands()) == (
        "cancelled",
        [("cancel", "applied", reason)],
    )
    scene.view.assert_settled()


@pytest.mark.parametrize("held_by", ["approval", "model"])
async def test_cancel_while_held(scene, vendor, held_by):
    def cancel():
        scene.send("cancel")
        scene.view.hub.wait_for(lambda: scene.task.done() or scene.heard("cancelled"), PATIENT)

    vendor.script(use("deploy", before=cancel if held_by == "model" else None), Reply("done"))
    scene.start(control={"approve": ["deploy"]})
    if held_by == "approval":
        await scene.wait()
        scene.send("cancel")
    assert (type(await scene.task), scene.done) == (scene.cancelled_as, [])
    assert (scene.view.run()["status"], scene.commands()) == (
        "cancelled",
        [("cancel", "applied", None)],
    )
    scene.view.assert_settled()


@pytest.mark.parametrize("scene", ["langchain", "agents", "pydantic"], indirect=True)
@pytest.mark.parametrize("agent", ["planner", "helper"])
async def test_cancel_with_a_sub_agent(scene, vendor, agent):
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
        assert (type(result), planner["status"]) == (scene.cancelled_as, "cancelled")


@pytest.mark.parametrize("scene", ["langchain"], indirect=True)
@pytest.mark.parametrize("how", ["stream", "astream", "ainvoke"])
async def test_cancel_stops_a_langchain_model_as_it_streams(scene, setup, vendor, client, how):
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


@pytest.mark.parametrize("scene", ["langchain", "agents", "pydantic"], indirect=True)
async def test_giving_up_a_call_is_offered_only_where_it_works(scene, vendor):
    vendor.script(use("hang"))
    scene.start()
    await scene.until(scene.working.is_set)
    offered = "cancel_call" in scene.view.live()[0].controls
    scene.send("cancel")
    assert offered == isinstance(await scene.task, pydantic_ai.RunCancelled)
