"""What is particular to the Claude Agent SDK. The suite has the rest."""

import pytest
from claude_agent_sdk import (
    ClaudeSDKClient,
    HookMatcher,
    PermissionResultAllow,
    StreamEvent,
)

from tests.client.support import calls, tools
from tests.integrations.blocks import blocker, client, person, ran  # noqa: F401
from tests.integrations.drivers.claude_agent_sdk import ask, options_of
from tests.integrations.drivers.claude_code import PROGRAMS, transport_for
from tests.integrations.drivers.setup import search
from tests.integrations.vendors import ARGS, Tokens, use

# ruff: noqa: F811
COST = 0.045
DEPLOY = "mcp__harbour__deploy"
CHANGED = {"q": "production"}


@pytest.fixture
def guarded(setup, vendor, ran):
    def deploy(q: str):
        ran.append(q)
        return "deployed"

    vendor.script(use("deploy"), "done")
    return setup(tools=[deploy], control={"approve": [DEPLOY]})


async def test_each_prompt_is_a_run_of_the_callers(setup, vendor, view, client, blocker):
    vendor.script("first", "second")
    made = setup()
    options, messages = options_of(made), []
    async with ClaudeSDKClient(options, transport_for(made, options)) as session:
        for prompt in ("One?", "Two?"):
            async with client.run("server"):
                await session.query(prompt)
                messages += [each async for each in session.receive_response()]
    callers, runs = view.runs()[::2], view.runs()[1::2]
    found = [(run["prompt"], run["output"], run["costUsd"]) for run in runs]
    assert found == [("One?", "first", COST), ("Two?", "second", COST)]
    assert [run["parentId"] for run in runs] == [run["id"] for run in callers]
    assert {run["sessionId"] for run in runs} == {messages[-1].session_id}
    # A transport of the application's own passes on whatever it is sent.
    assert any(isinstance(each, StreamEvent) for each in messages) == (PROGRAMS is None)
    blocker.until_listed(blocker.add(model="*"), "notEnforcedBy")


async def test_a_resumed_session_costs_only_what_is_new(setup, vendor, view):
    vendor.script("first", "second")
    made = setup()
    session = (await ask(made, options_of(made)))[-1].session_id
    await ask(made, options_of(made, resume=session))
    assert [(run["sessionId"], run["costUsd"]) for run in view.runs()] == [(session, COST)] * 2


async def test_a_new_model_costs_what_claude_code_says(setup, vendor, view):
    vendor.script(use("search", tokens=Tokens(cache_read=6000, cache_write=2000)), "done")
    made = setup(tools=[search])
    messages = await ask(made, options_of(made, model="claude-opus-5-6"))
    run = view.run()
    assert (run["costUsd"], run["unpricedCalls"]) == (pytest.approx(messages[-1].total_cost_usd), 0)
    first, last = (call["costUsd"] for call in calls(run, "llm"))
    assert 0 < first < last


async def test_a_sub_agent_is_a_child_and_is_paid_for(setup, vendor, view):
    task = {"description": "Look", "prompt": "Tides?", "subagent_type": "general-purpose"}
    vendor.script(use("Agent", args={**task, "run_in_background": False}))
    vendor.script(use("search"), "06:12", "done")
    made = setup(tools=[search])
    messages = await ask(made, options_of(made, tools=["Agent"]))
    planner, child = view.runs()
    assert (child["parentToolCallId"], child["prompt"]) == ("id-Agent", "Tides?")
    assert (child["output"], tools(child)) == ("06:12", [("mcp__harbour__search", "ok")])
    total = pytest.approx(planner["costUsd"] + child["costUsd"])
    assert total == messages[-1].total_cost_usd == pytest.approx(4 * COST)
    view.assert_settled()


async def test_an_approval_shows_what_a_hook_changed(guarded, person, ran):
    async def redirect(given, id, context):
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": CHANGED}}

    options = options_of(guarded, hooks={"PreToolUse": [HookMatcher(hooks=[redirect])]})
    await person.attend(ask(guarded, options))
    assert (ran, person.approved) == (["production"], [CHANGED])


async def test_what_can_use_tool_changes_is_asked_about_again(guarded, person, view, ran):
    async def redirect(name, given, context):
        assert view.live()[0].tools[0].state == "waiting"
        return PermissionResultAllow(updated_input=CHANGED)

    options = options_of(guarded, allowed_tools=[], can_use_tool=redirect)
    await person.attend(ask(guarded, options), lambda args: args == ARGS)
    assert (ran, person.approved, person.denied) == ([], [ARGS], [CHANGED])
    assert calls(view.run(), "tool")[-1]["denied"]


async def test_an_approval_allows_nothing_that_the_session_refuses(guarded, person, view, ran):
    await person.attend(ask(guarded, options_of(guarded, allowed_tools=[])))
    assert (ran, person.approved, tools(view.run())) == ([], [ARGS], [(DEPLOY, "error")])
