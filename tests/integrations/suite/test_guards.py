"""Blocks and approvals, in each framework. What the tools and the vendor saw shows what ran."""

import asyncio
import uuid

import pytest
from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from hub.client import Denied
from tests.client.support import tools
from tests.integrations.blocks import COMMENT, blocker, client, denied, person, ran, refund  # noqa: F401
from tests.integrations.drivers.setup import search
from tests.integrations.scene import Scene
from tests.integrations.suite.runtimes import (
    APPROVALS,
    BLOCK_MODELS,
    BLOCK_TOOLS,
    EDITS,
    first,
    in_process,
    scenario,
)
from tests.integrations.vendors import use

# ruff: noqa: F811


@pytest.fixture
def go(way, setup, refund):
    """Blocks need no option. One way in each framework has it all the same."""
    control = {} if way.stream else None
    return lambda **more: way(setup(tools=(refund, search), **{"control": control} | more))


@scenario(BLOCK_TOOLS, where=[in_process])
async def test_a_block_stops_its_tool_in_a_new_process(way, go, blocker, vendor, view, ran):
    block = blocker.confirmed(toolName="ref*", agent="planner", **{"label:customer": "acme"})
    vendor.script(use("search", "refund"), "Sorry.")
    assert await go(metadata={"customer": "acme"}) == "Sorry."
    assert ran == [] and COMMENT in vendor.last_result()
    run = view.run()
    assert (run["status"], denied(run, "tool")) == ("completed", [COMMENT])
    assert len(tools(run)) == 2 and ("search", "ok") in tools(run)
    blocker.until_listed(block, "enforcedBy")
    vendor.script(use("refund"), "Done.")
    await go(metadata={"customer": "another"})
    assert len(ran) == 1
    view.assert_settled()


@scenario(BLOCK_TOOLS)
async def test_a_block_that_comes_while_the_model_answers(way, go, blocker, vendor, view, ran):
    vendor.script(
        use("refund", before=lambda: blocker.confirmed(toolName=way.tool("refund"))), "Sorry."
    )
    assert await go() == "Sorry."
    assert (ran, denied(view.run(), "tool")) == ([], [COMMENT])


@scenario(BLOCK_MODELS)
async def test_a_blocked_model_is_never_asked(way, go, blocker, vendor, view):
    blocker.confirmed(model="gpt-4*")
    with pytest.raises(Denied, match=COMMENT):
        await go()
    assert (vendor.requests, denied(view.run(), "llm")) == ([], [COMMENT])
    view.assert_settled()


@scenario(BLOCK_TOOLS, where=[in_process])
async def test_ask_shows_exactly_what_then_runs(way, go, blocker, vendor, person, view, ran):
    blocker.confirmed("ask", toolName=way.tool("refund"))
    vendor.script(use("refund"), "Done.", use("refund"), "Sorry.")
    assert await person.attend(go()) == "Done."
    assert await person.attend(go(), lambda _: False) == "Sorry."
    assert ran == person.approved and [args["cents"] for args in ran] == [5]
    assert len(person.denied) == 1 and "denied" in vendor.last_result()
    assert [len(tools(run)) for run in view.runs()] == [1, 1]


@scenario(BLOCK_TOOLS, APPROVALS)
async def test_one_yes_serves_the_code_and_the_block(way, go, blocker, vendor, person, ran):
    blocker.confirmed("ask", toolName=way.tool("refund"))
    vendor.script(use("refund"), "Done.")
    await person.attend(go(control={"approve": [way.tool("refund")]}))
    assert len(ran) == len(person.approved) == 1


@scenario(BLOCK_TOOLS)
async def test_a_block_beats_a_yes_that_comes_after_it(way, go, blocker, vendor, person, ran):
    blocker.confirmed("ask", toolName=way.tool("refund"))
    vendor.script(use("refund"), "Sorry.")
    await person.attend(go(), lambda _: blocker.confirmed(toolName=way.tool("refund")))
    assert (ran, len(person.approved)) == ([], 1) and COMMENT in vendor.last_result()


@scenario(BLOCK_MODELS)
async def test_a_model_that_needs_approval(way, go, blocker, vendor, person):
    blocker.confirmed("ask", model="gpt-4o")
    vendor.script("At six.")
    assert await person.attend(go(), lambda _: vendor.requests == []) == "At six."
    assert len(person.approved) == 1


@scenario(BLOCK_TOOLS, where=[lambda way: way.is_sync])
async def test_a_block_in_sync_code_with_the_control_option(way, go, blocker, vendor, person, ran):
    blocker.confirmed("ask", toolName=way.tool("refund"))
    vendor.script(use("refund"), "Sorry.")
    await person.attend(go(control={}), lambda _: blocker.confirmed(toolName=way.tool("refund")))
    assert (ran, len(person.approved)) == ([], 1) and COMMENT in vendor.last_result()


class Target(BaseModel):
    host: str = "primary"
    # Each validation gives another value, so a second one would show.
    key: str = Field(default_factory=lambda: uuid.uuid4().hex[:8])


@scenario(APPROVALS, where=[first, in_process])
async def test_an_approval_shows_what_the_tool_gets(way, setup, vendor, person, ran):
    def push(target: Target, force: bool = False, env: str = "production"):
        ran.append(to_jsonable_python({"target": target, "force": force, "env": env}))
        return "pushed"

    vendor.script(use("push", args={"target": {}, "force": "true"}), "done")
    await person.attend(way(setup(tools=[push], control={"approve": ["push"]})))
    assert ran == person.approved and [args["env"] for args in ran] == ["production"]


@scenario(EDITS, where=[first])
async def test_an_edit_is_validated_and_then_runs(way, setup, vendor, shared_hub, client, ran):
    def refund(q: str, cents: int = 5):
        ran.append((q, cents))
        return "refunded"

    scene = Scene(way, setup, shared_hub, client)
    vendor.script(use("refund"), "done")
    scene.task = asyncio.create_task(way(setup(tools=[refund], control={"approve": ["refund"]})))
    wait = await scene.wait()
    for args in ({"cents": "many"}, {"pounds": 1}):
        sent = scene.send("approve", waitId=wait.wait_id, args=args).json()
        path = f"/api/commands/{sent['id']}"
        await scene.until(lambda path=path: shared_hub.get(path)["state"] == "refused")
    scene.send("approve", waitId=wait.wait_id, args={"cents": "7"})
    assert (await scene.task, ran) == ("done", [("tides", 7)])
    assert "A person changed these arguments" in str(vendor.requests[-1])
