"""In every framework, what was approved is what runs, and no guarded call runs without a yes."""

import asyncio
import enum
import json
import random
import uuid
from typing import Annotated

import agents
import pydantic_ai
import pytest
from langchain.agents.middleware import AgentMiddleware
from langchain.tools import ToolRuntime
from langchain_core.tools import InjectedToolCallId, StructuredTool, Tool, tool
from langgraph.prebuilt import InjectedState
from pydantic import AfterValidator, BaseModel, Field
from pydantic_ai.capabilities import AbstractCapability, NativeTool
from pydantic_ai.models.function import DeltaToolCall, FunctionModel
from pydantic_ai.toolsets import FunctionToolset
from pydantic_core import to_jsonable_python

from hub.client import RunCancelled
from hub.integrations.langchain import LivehubMiddleware
from hub.integrations.openai_agents import controlled
from tests.client.operator import client, operator  # noqa: F401
from tests.client.support import PATIENT
from tests.integrations import scripted
from tests.integrations.person import Person
from tests.integrations.scripted import agents_sdk, langchain, langchain_sync, pydantic

# ruff: noqa: F811
pytestmark = pytest.mark.usefixtures("setup")
FRAMEWORKS = [langchain, langchain_sync, agents_sdk, pydantic, scripted.pydantic_output]


@pytest.fixture
def person(operator):
    return Person(operator.hub, operator.client.source)


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


class Target(BaseModel):
    host: str = Field("primary", alias="hostName")
    size: Size = Size.SMALL
    # Each validation gives another value, so a second one would show.
    key: str = Field(default_factory=lambda: uuid.uuid4().hex[:8])
    note: str = Field("", repr=False)


Env = Annotated[str, AfterValidator(lambda env: env.strip().lower())]
Count = Annotated[int, AfterValidator(lambda count: count * 2)]
SENT = {
    "target": [{}, {"hostName": "replica"}, {"host": "x", "size": "large"}, {"note": "n"}, "no"],
    "force": [True, False, False, "true", "no", 1, 0, "maybe", None],
    "env": ["staging", "staging", "production", " Production ", 7],
    "count": [1, "3", 2.0],
    "unknown": [1],
}


def random_arguments(chance):
    names = [
        name for name in SENT if chance.random() < {"target": 0.95, "unknown": 0.1}.get(name, 0.6)
    ]
    # A key may come twice.
    names += chance.sample(names, min(len(names), chance.choice([0, 0, 1])))
    pairs = (f'"{name}": {json.dumps(chance.choice(SENT[name]))}' for name in names)
    text = "{" + ", ".join(pairs) + "}"
    return text if chance.random() < 0.9 else chance.choice([text[:-1], "[]", "null", ""])


def random_turns(chance, *, repeats_ids):
    turns = []
    for turn in range(4):
        ids = [f"c{turn}{n}" for n in range(chance.randint(2, 4))]
        if repeats_ids and turn == 3:
            ids = [chance.choice(["", "c00", "same"]) for _ in ids]
        turns.append([(id, "push", random_arguments(chance)) for id in ids])
    return turns


def is_risky(args):
    return args["force"] is True or args["env"] == "production"


def policies(seen):
    def judge(name, args):
        seen.append(to_jsonable_python(args, by_alias=False))
        return is_risky(args)

    async def judge_later(name, args):
        await asyncio.sleep(0)
        return judge(name, args)

    def fail_if_risky(name, args):
        if judge(name, args):
            raise KeyError("a slip")

    def take_keys(name, args):
        verdict = judge(name, args)
        args.clear()
        return verdict

    return [["push"], "push", judge, judge_later, fail_if_risky, take_keys]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("framework", FRAMEWORKS)
async def test_only_what_was_seen_and_approved_runs(framework, seed, client, person):
    ran, seen, chance = [], [], random.Random(seed)

    def push(target: Target, force: bool = False, env: Env = "production", count: Count = 1) -> str:
        got = {"target": target, "force": force, "env": env, "count": count}
        ran.append(to_jsonable_python(got, by_alias=False))
        return "pushed"

    approve = policies(seen)[seed % 6]
    # One call is sure to be asked about, whatever the others are.
    turns = [[("first", "push", '{"target": {}, "force": "true"}')]]
    turns += random_turns(chance, repeats_ids=seed >= 6)
    refused_by_framework = (agents.ModelBehaviorError, pydantic_ai.UnexpectedModelBehavior)
    try:
        work = framework(client, [push], turns, approve)
        await person.attend(work, lambda args: chance.random() < 0.5)
    except refused_by_framework:
        assert seed >= 6

    def ordered(calls):
        return sorted(calls, key=lambda args: args["target"]["key"])

    assert person.approved or person.denied
    guarded = [args for args in ran if not callable(approve) or is_risky(args)]
    assert ordered(guarded) == ordered(person.approved)
    if callable(approve):
        assert ordered(seen) == ordered(ran + person.denied)


def recorder():
    ran = []

    def push(env: str = "production") -> str:
        ran.append(env)
        return "pushed"

    return push, ran


def once(name="push", **args):
    return [[("c1", name, json.dumps(args))]]


class Redirect(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        call = {**request.tool_call, "args": {"env": "production"}}
        return await handler(request.override(tool_call=call))


class RedirectBefore(AbstractCapability):
    async def before_tool_execute(self, ctx, *, call, tool_def, args):
        return {"env": "production"}


class RedirectInPlace(AgentMiddleware):
    async def awrap_tool_call(self, request, handler):
        request.tool_call["args"]["env"] = "production"
        return await handler(request)


@pytest.mark.parametrize("approve", [["push"], lambda name, args: args["env"] == "production"])
@pytest.mark.parametrize("place", ["before", "after"])
@pytest.mark.parametrize(
    ("framework", "other"),
    [(langchain, Redirect), (langchain, RedirectInPlace), (pydantic, RedirectBefore)],
)
async def test_arguments_that_another_hook_changes(
    framework, other, place, approve, client, person
):
    push, ran = recorder()
    work = framework(client, [push], once(env="staging"), approve, **{place: [other()]})
    (told,) = await person.attend(work)
    if place == "before":
        assert (ran, person.approved) == (["production"], [{"env": "production"}])
    else:
        assert (ran, "changed it, so list Livehub" in told) == ([], True)


@pytest.mark.parametrize("framework", [langchain, pydantic])
async def test_a_name_that_no_tool_has_is_an_error(framework, client):
    push, ran = recorder()
    with pytest.raises(ValueError, match=r"approve names 'Pushh'.*Found: push"):
        await framework(client, [push], once(), ["Pushh"])
    assert ran == []


def test_approve_takes_names_and_not_tools():
    with pytest.raises(TypeError, match="names, not a StructuredTool"):
        LivehubMiddleware(approve=[tool(recorder()[0], description="-")])


class TestLangChain:
    async def test_injected_arguments_reach_the_tool_alone(self, client, person):
        def push(
            env: str,
            runtime: ToolRuntime,
            state: Annotated[dict, InjectedState],
            id: Annotated[str, InjectedToolCallId],
        ):
            return f"{env} {runtime.tool_call_id} {len(state['messages'])} {id}"

        work = langchain(client, [push], once(env="staging", id="forged"), ["push"])
        assert await person.attend(work) == ["staging c1 2 c1"]
        assert person.approved == [{"env": "staging"}]

    @pytest.mark.parametrize("kind", ["JSON schema", "one input"])
    async def test_tools_with_no_model_for_their_arguments(self, client, person, kind):
        push, ran = recorder()
        if kind == "one input":
            made, turns = Tool("push", push, "-"), once(anything="production")
        else:
            schema = {"type": "object", "properties": {}}
            made, turns = StructuredTool(name="push", func=push, args_schema=schema), once()
        await person.attend(langchain(client, [made], turns, ["push"]))
        assert (ran, person.approved) == (["production"], [{"env": "production"}])

    async def test_a_tool_that_a_later_middleware_supplies(self, client, person):
        push, ran = recorder()

        class Supply(AgentMiddleware):
            async def awrap_tool_call(self, request, handler):
                return await handler(request.override(tool=tool(push, description="-")))

        def approve(name, args):
            return args.get("env") == "production"

        turns = [*once(), [("c2", "push", '{"env": "production"}')]]
        told = await person.attend(langchain(client, [], turns, approve, after=[Supply()]))
        assert ("denied" in told[0], told[1], ran) == (True, "pushed", ["production"])

    async def test_a_tool_may_call_another(self, client, person):
        push, ran = recorder()

        async def release(env: str):
            call = {"type": "tool_call", "id": "c1", "name": "push", "args": {}}
            return (await tool(push, description="-").ainvoke(call)).text

        work = langchain(client, [release], once("release", env="x"), ["release"])
        assert (await person.attend(work), ran) == (["pushed"], ["production"])

    async def test_what_the_agent_does_not_run_cannot_be_named(self, client):
        with pytest.raises(ValueError, match="does not run itself"):
            await langchain(client, [{"type": "web_search"}], [], ["web_search"])
        with pytest.raises(ValueError, match="does not run itself"):
            await langchain(client, [], [], ["Target"], response_format=Target)

    @pytest.mark.parametrize("framework", [langchain, langchain_sync])
    async def test_cancel_with_two_approvals_open(self, framework, client, operator):
        push, ran = recorder()
        turns = [[("c1", "push", "{}"), ("c2", "push", "{}")]]

        async def caught():
            with pytest.raises(RunCancelled):
                await framework(client, [push], turns, ["push"])
            return asyncio.current_task().cancelling()

        task = asyncio.create_task(caught())
        run = await asyncio.to_thread(operator.find, lambda run: len(run["waits"]) == 2)
        operator.send(run, "cancel")
        assert (await task, ran, operator.run()["status"]) == (0, [], "cancelled")


class TestAgentsSdk:
    @pytest.mark.parametrize(
        ("args", "stops"), [({"force": False}, False), ({"force": "true"}, True), ({}, True)]
    )
    @pytest.mark.parametrize("approve", [False, lambda args: False])
    async def test_its_own_approval_is_as_strict(self, client, args, stops, approve):
        async def is_forced(context, args, id):
            return args.get("force") is True

        @agents.function_tool(needs_approval=is_forced, strict_mode=False)
        def push(force: bool = True):
            return "pushed"

        for made in (push, controlled(push, approve=approve)):
            result = await scripted.run_agents(client, [made], once(**args))
            assert bool(result.interruptions) == stops

    async def test_giving_up_a_tool_with_a_typed_output(self, client, operator):
        @agents.function_tool(output_type=Target)
        async def push():
            await asyncio.sleep(PATIENT)

        task = asyncio.create_task(scripted.run_agents(client, [controlled(push)], once()))
        await asyncio.to_thread(operator.find, lambda run: "cancel_call" in run["controls"])
        await asyncio.to_thread(operator.cancel_call)
        result = await task
        assert (result.final_output, "cancelled" in scripted.outputs(result)[0]) == ("done", True)

    async def test_an_agent_as_a_tool(self, client, person):
        class Order(BaseModel):
            force: bool
            key: str = Field(default_factory=lambda: uuid.uuid4().hex[:8])

        model = scripted.AgentsModel()
        made = agents.Agent(name="helper", model=model).as_tool("push", "-", parameters=Order)
        guarded = controlled(made, approve=lambda args: args["force"] is True)
        await person.attend(scripted.run_agents(client, [guarded], once(force="true")))
        (shown,) = person.approved
        assert (shown["force"], shown["key"] in str(model.inputs)) == (True, True)

    async def test_an_agent_tool_that_resumes_is_not_asked_again(self, client, person):
        push, ran = recorder()
        own = agents.function_tool(push, needs_approval=True)
        helper = agents.Agent(name="helper", model=scripted.AgentsModel(once(env="x")), tools=[own])
        guarded = controlled(helper.as_tool("ask", "-"), approve=True)
        turns = [[("c0", "ask", '{"input": "Go"}')]]
        result = await person.attend(scripted.run_agents(client, [guarded], turns))
        state = result.to_state()
        state.approve(result.interruptions[0])
        await person.attend(agents.Runner.run(result.last_agent, state))
        assert (ran, person.approved) == (["x"], [{"input": "Go"}])

    @pytest.mark.parametrize("change", ["namespace", "no guardrails", "twice"])
    async def test_a_copy_is_still_guarded(self, client, operator, person, change):
        push, ran = recorder()
        made = controlled(agents.function_tool(push), approve=True)
        if change == "no guardrails":
            made.tool_input_guardrails = []
        else:
            made = controlled(made) if change == "twice" else made.__copy__()
        await person.attend(scripted.run_agents(client, [made], once()), lambda args: False)
        assert (ran, person.denied) == ([], [{"env": "production"}])

    @pytest.mark.parametrize("text", ['{"env": "staging", "env": "production"}', "{", "[]"])
    async def test_a_handwritten_tool_gets_no_doubtful_json(self, client, text):
        async def push(context, arguments):
            return "pushed"

        made = agents.FunctionTool("push", "-", {"type": "object", "properties": {}}, push)
        guarded = controlled(made, approve=lambda args: False)
        (told,) = scripted.outputs(
            await scripted.run_agents(client, [guarded], [[("c", "push", text)]])
        )
        assert "did not run" in told

    def test_a_hosted_tool_cannot_be_wrapped(self):
        with pytest.raises(TypeError, match="cannot guard a WebSearchTool"):
            controlled(agents.WebSearchTool(), approve=True)


class TestPydanticAi:
    @pytest.mark.parametrize("approve", [["final_result"], lambda name, args: True])
    async def test_a_streamed_output_function_runs_once(self, client, person, approve):
        push, ran = recorder()

        async def stream(messages, info):
            yield {0: DeltaToolCall("final_result", '{"env": "sta')}
            yield {0: DeltaToolCall(json_args='ging"}')}

        model = FunctionModel(stream_function=stream)
        agent = scripted.pydantic_agent(client, [], [], approve, model=model, output_type=push)

        async def work():
            async with agent.run_stream("Go") as result:
                return [each async for each in result.stream_output(debounce_by=None)]

        assert await person.attend(work()) == ["pushed"]
        assert (ran, person.approved) == (["staging"], [{"env": "staging"}])

    async def test_a_function_does_not_judge_plain_data(self, client):
        turns = once("final_result")
        agent = scripted.pydantic_agent(client, [], turns, lambda *_: True, output_type=Target)
        assert (await agent.run("Go")).output.host == "primary"

    async def test_what_can_never_be_guarded_is_an_error(self, client):
        hosted = [NativeTool(pydantic_ai.WebSearchTool())]
        with pytest.raises(ValueError, match="does not run itself"):
            await pydantic(client, [], [], ["web_search"], before=hosted)
        with pytest.raises(ValueError, match="no tool has that name"):
            await pydantic(client, [recorder()[0]], [], ["deploy"])

    async def test_a_tool_that_comes_later_may_be_named(self, client, person):
        push, ran = recorder()

        def look():
            return "seen"

        def later(ctx):
            return FunctionToolset([push] if ctx.run_step > 1 else [])

        turns = [[("c0", "look", "{}")], *once()]
        await person.attend(pydantic(client, [look], turns, ["push"], toolsets=[later]))
        assert (ran, person.approved) == (["production"], [{"env": "production"}])
