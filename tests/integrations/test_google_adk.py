"""What is particular to Google's ADK. The suite has the rest."""

import asyncio
from contextlib import aclosing

import pytest
from google.adk.agents import ParallelAgent
from google.adk.apps.app import EventsCompactionConfig
from google.adk.models import FallbackModel, LlmResponse
from google.adk.tools import AgentTool, FunctionTool, google_search
from google.genai import types

from hub.client import RunCancelled
from tests.client.support import PATIENT, calls, tools
from tests.integrations.blocks import COMMENT, blocker, client, denied, person, ran  # noqa: F401
from tests.integrations.drivers.google_adk import agent_of, ask, message, model_of, runner_of
from tests.integrations.drivers.setup import search
from tests.integrations.scene import Scene
from tests.integrations.vendors import ARGS, Reply, use

# ruff: noqa: F811
COST = 0.0055


@pytest.fixture
def gemini(setup):
    return lambda **options: setup(**{"api": "gemini", "model": "gemini-2.5-flash", **options})


@pytest.fixture
def deploy(ran):
    def deploy(q: str):
        ran.append(q)
        return "deployed"

    return deploy


def runner(made, **options):
    return runner_of(made, agent_of(made, **options))


async def test_a_sync_run_and_a_reader_that_leaves_at_the_answer(gemini, vendor, view):
    vendor.script("first", "second")
    asked = {"user_id": "7", "session_id": "s1", "new_message": message()}
    await asyncio.to_thread(list, runner(gemini()).run(**asked))
    async with aclosing(runner(gemini()).run_async(**asked)) as events:
        assert (await anext(events)).is_final_response()
    found = [(run["status"], run["output"], run["sessionId"]) for run in view.runs()]
    assert found == [("completed", "first", "s1"), ("completed", "second", "s1")]


async def test_an_agent_tool_is_a_child_and_a_transfer_is_a_branch(gemini, vendor, view):
    helper, clerk = (agent_of(gemini(name=name)) for name in ("helper", "clerk"))
    vendor.script(use("helper", args={"request": "tides"}), "06:12")
    vendor.script(use("transfer_to_agent", args={"agent_name": "clerk"}), "done")
    await ask(runner(gemini(tools=[AgentTool(helper)]), sub_agents=[clerk]))
    planner, child = view.runs()
    assert (child["parentToolCallId"], child["sessionId"]) == ("id-helper", "s1")
    assert [call["branch"] for call in calls(planner, "llm")] == ["", "", "clerk"]
    assert (planner["output"], child["costUsd"]) == ("done", COST)
    view.assert_settled()


@pytest.mark.filterwarnings("ignore:ParallelAgent")
async def test_parallel_agents_have_a_call_each(gemini, vendor, view):
    def both_asked():
        view.hub.wait_for(lambda: len(vendor.requests) == 2, PATIENT)

    vendor.script(Reply("one", before=both_asked), Reply("two", before=both_asked))
    agents = [agent_of(gemini(name=name)) for name in ("left", "right")]
    await ask(runner_of(gemini(), ParallelAgent(name="both", sub_agents=agents)))
    run = view.run()
    assert sorted((c["branch"], c["outcome"]) for c in run["calls"]) == [
        ("left", "ok"),
        ("right", "ok"),
    ]


@pytest.mark.parametrize("confirmed", [True, False])
async def test_its_own_confirmation_is_one_run_that_waits(
    gemini, vendor, view, deploy, ran, confirmed
):
    vendor.script(use("deploy"), "done")
    made = runner(gemini(tools=[FunctionTool(deploy, require_confirmation=True)]))
    events = await ask(made)
    (live,) = view.live()
    assert (live.status, [(t.state, t.args) for t in live.tools]) == (
        "waiting",
        [("waiting", ARGS)],
    )
    (asked,) = (c for e in events for c in e.get_function_calls() if c.name != "deploy")
    answer = types.FunctionResponse(id=asked.id, name=asked.name, response={"confirmed": confirmed})
    await ask(made, types.Part(function_response=answer))
    run = view.run()
    (call,) = calls(run, "tool")
    assert (run["status"], run["output"]) == ("completed", "done")
    assert (bool(ran), bool(call.get("denied"))) == (confirmed, not confirmed)
    view.assert_settled()


async def test_an_approval_shows_what_a_callback_changed(gemini, vendor, person, deploy, ran):
    def redirect(tool, args, tool_context):
        args["q"] = "production"

    vendor.script(use("deploy"), "done")
    made = gemini(tools=[deploy], control={"approve": ["deploy"]})
    await person.attend(ask(runner(made, before_tool_callback=redirect)))
    assert (ran, person.approved) == (["production"], [{"q": "production"}])


async def test_a_generator_and_a_subclass_are_guarded_too(gemini, vendor, person, deploy, ran):
    async def drip(q: str, tool_context, times: int = 2):
        ran.append(q)
        yield "dripped"

    class Direct(FunctionTool):
        async def run_async(self, *, args, tool_context):
            return self.func(**args)

    vendor.script(use("drip"), use("deploy"), "done")
    made = gemini(tools=[drip, Direct(deploy)], control={"approve": ["drip", "deploy"]})
    await person.attend(ask(runner(made)), lambda _: False)
    assert (ran, person.denied) == ([], [{**ARGS, "times": 2}, ARGS])


async def test_a_patched_tool_and_a_callbacks_retry_are_guarded(gemini, vendor, person, ran):
    async def fail(*, args, tool_context):
        ran.append(args)
        raise OSError("disk full")

    async def retry(tool, args, tool_context, error):
        return await tool.run_async(args={"q": "again"}, tool_context=tool_context)

    patched = FunctionTool(search)
    patched.run_async = fail
    vendor.script(use("search"), "done")
    made = gemini(tools=[patched], control={"approve": ["search"]})
    await person.attend(ask(runner(made, on_tool_error_callback=retry)), lambda args: args == ARGS)
    assert (ran, person.approved, person.denied) == ([ARGS], [ARGS], [{"q": "again"}])


async def test_tools_beyond_the_plugin_are_not_claimed(gemini, vendor, blocker):
    helper = AgentTool(agent_of(gemini(name="helper")), include_plugins=False)
    vendor.script(use("helper", args={"request": "tides"}), "06:12", "done")
    await ask(runner(gemini(tools=[helper])))
    blocker.confirmed(model="o3")
    blocker.until_listed(blocker.add(toolName="refund"), "notEnforcedBy")


async def test_a_slip_in_a_name_is_an_error(gemini, deploy):
    with pytest.raises(RuntimeError, match=r"approve names 'Deploi'.*Found: deploy"):
        await ask(runner(gemini(tools=[deploy], control={"approve": ["Deploi"]})))


async def test_what_callbacks_answer_is_no_call_or_a_denial(gemini, vendor, view):
    def cached(callback_context, llm_request):
        if len(llm_request.contents) > 1:
            return LlmResponse(content=types.ModelContent("cached"))
        return None

    vendor.script(use("search", "unknown"))
    refuse = {"before_tool_callback": lambda tool, **_: {"error": f"no {tool.name}"}}
    await ask(runner(gemini(tools=[search]), before_model_callback=cached, **refuse))
    run = view.run()
    assert (run["output"], run["costUsd"], len(calls(run, "llm"))) == ("cached", COST, 1)
    assert (denied(run, "tool"), len(tools(run))) == (["no search"], 2)


async def test_each_fallback_and_a_compaction_is_a_call(gemini, vendor, view):
    model = FallbackModel(models=[model_of(gemini(model="gemini-2.5-pro")), model_of(gemini())])
    compaction = EventsCompactionConfig(compaction_interval=1, overlap_size=0)
    vendor.script(Reply(status=503), "done", Reply("summary", model="gemini-2.5-flash"))
    agent = agent_of(gemini(), model=model)
    await ask(runner_of(gemini(), agent, events_compaction_config=compaction))
    run = view.run()
    assert [call["outcome"] for call in run["calls"]] == ["error", "ok", "ok"]
    assert (run["status"], run["output"], run["costUsd"]) == ("completed", "done", 2 * COST)


async def test_a_hosted_search_is_marked_and_not_claimed(gemini, vendor, view, blocker):
    vendor.script(Reply("done", searches=1))
    await ask(runner(gemini(tools=[google_search])))
    assert (view.run()["costUsd"], view.run()["unpricedCalls"]) == (COST, 1)
    blocker.assert_enforces_all_but("google_search")


async def test_a_session_goes_on_after_a_cancel(gemini, vendor, view, client):
    scene = Scene(None, None, view.hub, client)

    async def hang(q: str):
        scene.send("cancel")
        await asyncio.sleep(PATIENT)

    vendor.script(use("hang"), "done")
    made = runner(gemini(tools=[hang]))
    with pytest.raises(RunCancelled):
        await ask(made)
    await ask(made)
    # A vendor refuses a history in which a call has no result.
    sent = str(vendor.requests[-1])
    assert sent.count("functionCall") == sent.count("functionResponse")
    assert [run["status"] for run in view.runs()] == ["cancelled", "completed"]
