"""A framework's own approvals, answered in the hub and taken up from a saved checkpoint."""

import uuid
from contextlib import suppress
from typing import Annotated

import agents
import pydantic
import pydantic_ai
import pytest
from pydantic_ai.models.function import DeltaToolCall, FunctionModel

from hub.client import HubError
from hub.integrations.openai_agents import apply_answers
from tests.client.support import calls
from tests.integrations import replaying
from tests.integrations.durable_apps import AgentsSdk, LangGraph, LangGraphPerCall, PydanticAi
from tests.support import call

SECRET = "sk-proj-" + "a1B2c3D4" * 5
pytestmark = pytest.mark.usefixtures("setup")


@pytest.fixture(params=[LangGraph, LangGraphPerCall, AgentsSdk, PydanticAi])
def app(request, client, shared_hub):
    return request.param(client, shared_hub)


def only(*kinds):
    return pytest.mark.parametrize("app", kinds, indirect=True)


def refund(order, amount=40, **more):
    return "refund", {"order": order, "amount": amount, **more}


def waits_by_order(run):
    orders = {call.tool_call_id: call.args["order"] for call in run.tools}
    return {orders[wait.tool_call_id]: wait.wait_id for wait in run.waits}


def approve_the_one(app, **options):
    run = app.waiting()
    (wait,) = run.waits
    return app.operator.approve(run.id, wait.wait_id, **options)


async def test_each_of_several_calls_gets_its_own_answer(app):
    first = [refund("a"), ("look_up", {"order": "x"}), refund("b"), refund("c", api_key=SECRET)]
    await app.ask(first, [refund("d")])
    run = app.waiting()
    waits = waits_by_order(run)
    assert (len(run.waits), SECRET in str(run)) == (3, False)
    commands = [app.operator.approve(run.id, waits["c"], args={"amount": "25"})]
    commands.append(app.operator.deny(run.id, waits["a"], "too late"))
    assert app.client.claim(commands[0].id) is None
    commands.append(app.operator.approve(run.id, waits["b"]))
    await app.work(commands[0])
    assert sorted(app.ran, key=str) == [("b", 40, ""), ("c", 25, SECRET), "x"]
    assert [app.operator.result(each).state for each in commands] == ["applied"] * 3

    await app.work(approve_the_one(app))
    (done,) = app.runs()
    assert (done["id"], done["status"], app.ran[3:]) == (run.id, "completed", [("d", 40, "")])
    ended = {c["args"]["order"]: (c["outcome"], c["denied"]) for c in calls(done, "tool")}
    assert ended == {"a": ("error", True), **dict.fromkeys("bcdx", ("ok", False))}
    assert len(calls(done, "tool")) == 5
    resolutions = sorted(wait["resolution"] for wait in done["waits"])
    assert resolutions == ["approved"] * 3 + ["denied"]
    told = calls(done, "llm")[-1]["content"]
    assert "too late" in told and '"25"' in told


async def test_the_hub_follows_an_application_that_answers_by_itself(app):
    await app.ask([refund("a")])
    command = approve_the_one(app)
    await app.deny_by_itself()
    (run,) = app.runs()
    assert (run["status"], app.operator.result(command).state) == ("completed", "expired")
    assert (app.client.claim(command.id), app.ran) == (None, [])


async def test_an_answer_does_not_count_for_another_call_with_its_id(app):
    await app.ask([refund("a")])
    command = approve_the_one(app)
    claim = app.client.claim(command.id)
    await app.ask([refund("a", 4000)])
    with pytest.raises(ValueError, match="not waiting for this answer"), claim:
        await app.go_on(claim)
    assert app.ran == []


async def test_a_mask_is_never_taken_as_an_edit(app):
    await app.ask([refund("a", api_key=SECRET)])
    shown = app.waiting().tools[0].args
    with pytest.raises(HubError, match="mask"):
        approve_the_one(app, args={"api_key": shown["api_key"] + "x"})


@pytest.mark.parametrize("edit", [{"amount": "lots"}, {"amont": 5}, {"amount": 900}])
async def test_after_an_edit_that_is_not_valid_the_person_is_asked_again(app, edit):
    def refund(order: str, amount: Annotated[int, pydantic.Field(le=100)], api_key: str):
        return app.refund(order, amount, api_key)

    app.deploy(refund)
    await app.ask([("refund", {"order": "a", "amount": 40, "api_key": SECRET})])
    # The hub itself refuses a name that it has not been shown.
    with suppress(ValueError, HubError):
        await app.work(approve_the_one(app, args=edit))
        assert isinstance(app, PydanticAi)
    run = app.waiting()
    (wait,) = run.waits
    assert (app.ran, run.tools[0].args["amount"]) == ([], 40)
    assert "amont" in edit or "amount" in (wait.refusal or wait.reason)
    await app.work(approve_the_one(app, args={"amount": 5}))
    assert (app.ran, len(app.runs())) == ([("a", 5, SECRET)], 1)


@only(AgentsSdk, PydanticAi)
async def test_the_notice_of_an_edit_gives_away_no_part_of_a_secret(app):
    await app.ask([refund("a", api_key=SECRET)])
    await app.work(approve_the_one(app, args={"api_key": "open'sesame"}))
    (run,) = app.runs()
    assert app.ran == [("a", 40, "open'sesame")]
    assert "A person changed" in run["output"] and "sesame" not in str(run)


def refund_in(app, default_currency):
    def refund(order: str, amount: int, currency: str = default_currency):
        return app.refund(order, amount, currency)

    return refund


async def test_a_person_sees_and_edits_what_the_tool_will_get(app):
    app.deploy(refund_in(app, "EUR"))
    await app.ask([refund("a", "40")])
    assert app.waiting().tools[0].args == {"order": "a", "amount": 40, "currency": "EUR"}
    await app.work(approve_the_one(app, args={"currency": "GBP"}))
    assert app.ran == [("a", 40, "GBP")]


@pytest.mark.parametrize("edit", [None, {"amount": 5}])
async def test_a_deploy_that_changes_what_the_tool_gets_asks_again(app, edit):
    app.deploy(refund_in(app, "JPY"))
    await app.ask([refund("a")])
    command = approve_the_one(app, args=edit)
    app.deploy(refund_in(app, "USD"))
    await app.work(command)
    run = app.waiting()
    assert (app.ran, run.tools[0].args) == ([], {"order": "a", "amount": 40, "currency": "USD"})
    assert ("no longer" in run.waits[0].reason, app.operator.result(command).state) == (
        True,
        "refused",
    )
    await app.work(approve_the_one(app))
    (done,) = app.runs()
    assert (app.ran, done["status"], len(calls(done, "tool"))) == (
        [("a", 40, "USD")],
        "completed",
        1,
    )


async def test_a_default_that_is_new_each_time_is_shown_as_such(app):
    class Order(pydantic.BaseModel):
        name: str
        key: uuid.UUID = pydantic.Field(default_factory=uuid.uuid4)

    def refund(order: Order, amount: int):
        return app.refund(order.name, amount)

    app.deploy(refund)
    await app.ask([("refund", {"order": {"name": "a"}, "amount": 40})])
    shown = app.waiting().tools[0].args["order"]
    assert shown == {"name": "a", "key": "<made when the call runs>"}
    await app.work(approve_the_one(app))
    assert app.ran == [("a", 40, "")]


@only(AgentsSdk)
async def test_an_edited_call_never_runs_unchanged_from_a_state_that_was_saved_again(app):
    await app.ask([refund("a")])
    with app.client.claim(approve_the_one(app, args={"amount": 5}).id) as claim:
        state = await app.load()
        apply_answers(state, claim)
        app.saved = state.to_string()
        await app.run(await app.load())
    assert (app.ran, len(app.waiting().waits)) == ([], 1)


@only(AgentsSdk)
async def test_a_sub_agents_calls_are_answered_one_by_one(app):
    helper = app.agent.clone(name="helper")
    app.agent.tools = [helper.as_tool("delegate", "-")]
    await app.ask([("delegate", {"input": replaying.prompt([refund("a"), refund("b")])})])
    run = app.waiting()
    a, b = (wait for wait in run.waits if wait.durable)
    assert '"order":"a"' in a.reason and not a.editable
    app.operator.deny(run.id, a.wait_id)
    await app.work(app.operator.approve(run.id, b.wait_id))
    assert (app.ran, app.runs()[0]["status"]) == ([("b", 40, "")], "completed")


@only(AgentsSdk)
async def test_the_tools_own_guardrail_judges_an_edit(app):
    @agents.tool_input_guardrail
    def small(data):
        verdict = agents.ToolGuardrailFunctionOutput
        is_large = "4000" in data.context.tool_arguments
        return verdict.reject_content("too much") if is_large else verdict.allow()

    app.agent.tools[0].tool_input_guardrails = [small]
    await app.ask([refund("a")])
    await app.work(approve_the_one(app, args={"amount": 4000}))
    assert (app.ran, app.runs()[0]["output"]) == ([], "too much")


@only(PydanticAi)
async def test_a_tool_asks_from_its_own_code_for_approval_or_an_answer(app):
    def refund(ctx: pydantic_ai.RunContext, order: str, amount: int = 40):
        if not ctx.tool_call_approved:
            raise pydantic_ai.ApprovalRequired
        return app.refund(order, amount)

    def ask_user(question: str):
        raise pydantic_ai.CallDeferred(metadata={"question": question})

    app.use([refund, ask_user])
    await app.ask([("refund", {"order": "a"}), ("ask_user", {"question": "Which card?"})])
    run = app.waiting()
    waits = {wait.ask: wait for wait in run.waits}
    assert waits["question"].reason == "Which card?"
    app.operator.answer(run.id, waits["question"].wait_id, "The blue one")
    await app.work(app.operator.approve(run.id, waits["approval"].wait_id, args={"amount": 5}))
    assert app.ran == [("a", 5, "")]
    assert "The blue one" in app.runs()[0]["output"]


@only(PydanticAi)
async def test_a_streamed_run_shows_what_the_tool_will_get(app):
    async def stream(messages, info):
        yield {0: DeltaToolCall("refund", '{"order": "a", "amount": "4"}', tool_call_id="c")}

    async with app.agent.run_stream("Go", model=FunctionModel(stream_function=stream)) as result:
        await result.get_output()
    assert app.waiting().tools[0].args == {"order": "a", "amount": 4, "api_key": ""}


@only(PydanticAi)
async def test_a_call_that_was_answered_inside_the_run_does_not_wait_again(app):
    def decide(ctx, requests):
        known = [call for call in requests.approvals if call.args["order"] == "a"]
        return pydantic_ai.DeferredToolResults(approvals={c.tool_call_id: True for c in known})

    inline = pydantic_ai.capabilities.HandleDeferredToolCalls(decide)
    app.use([pydantic_ai.Tool(app.refund, requires_approval=True)], inline)
    await app.ask([refund("a")], [refund("b")])
    await app.work(approve_the_one(app))
    assert app.ran == [("a", 40, ""), ("b", 40, "")]


async def test_a_run_that_fails_before_its_approved_call_is_stuck_until_it_is_offered(app):
    faults = [RuntimeError("no database")]

    def fail_once():
        if faults:
            raise faults.pop()

    await app.ask([refund("a")])
    app.before_tools(fail_once)
    command = approve_the_one(app)
    with pytest.raises(Exception, match="no database"):
        await app.work(command)
    (answer,) = app.waiting().pending_commands
    assert (answer.stuck, "no database" in answer.reason, app.ran) == (True, True, [])
    assert app.client.claim(command.id) is None
    call(app.hub, "POST", f"/api/commands/{command.id}/offer").raise_for_status()
    await app.work(command)
    (run,) = app.runs()
    assert (run["status"], run["error"], app.ran) == ("completed", None, [("a", 40, "")])
    assert [each["outcome"] for each in calls(run, "tool")] == ["ok"]
