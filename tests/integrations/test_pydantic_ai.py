import asyncio

import pytest
from pydantic_ai import (
    Agent,
    ApprovalRequired,
    CallDeferred,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    RequestUsage,
    RunContext,
    Tool,
    models,
)
from pydantic_ai.capabilities import AbstractCapability, HandleDeferredToolCalls, ModelFallback
from pydantic_ai.exceptions import SkipModelRequest, ToolFailed
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.fallback import FallbackModel
from pydantic_ai.models.function import DeltaThinkingPart, FunctionModel

from hub.integrations.pydantic_ai import Livehub
from tests.client.support import calls, tools
from tests.integrations.frameworks import pydantic_model
from tests.integrations.vendors import GPT_4O_COST, Reply

ASK = "When is high tide?"


@pytest.fixture(autouse=True)
def no_real_models(monkeypatch):
    monkeypatch.setattr(models, "ALLOW_MODEL_REQUESTS", False)


@pytest.fixture
def agent_of(client, caplog):
    """Its models cannot stream."""

    def make(replies, *functions, name="planner", **options):
        script = iter(replies)

        async def respond(messages, info):
            reply = next(script)
            if isinstance(reply, Exception):
                raise reply
            return ModelResponse([TextPart(reply)] if isinstance(reply, str) else reply)

        model = FunctionModel(respond)
        return Agent(model, name=name, tools=functions, capabilities=[Livehub(client)], **options)

    yield make
    assert [r.message for r in caplog.get_records("call") if r.name == "hub.client"] == []


def use(*names):
    return [ToolCallPart(name, {"q": "tides"}, f"id-{name}") for name in names]


async def search(q: str):
    return "06:12"


async def test_a_model_that_cannot_stream(agent_of, view):
    result = await agent_of([use("search"), "At 06:12"], search).run(ASK, conversation_id="s1")
    run = view.run()
    assert (run["agent"], run["sessionId"], run["status"]) == ("planner", "s1", "completed")
    assert (run["prompt"], run["output"]) == (ASK, "At 06:12")
    assert run["usage"]["input"] == result.usage.input_tokens > 0
    (called,) = calls(run, "tool")
    assert (called["toolCallId"], called["args"]) == ("id-search", {"q": "tides"})
    assert called["result"] == "06:12"
    view.assert_settled()


async def by_option(model, client):
    await Agent(model, capabilities=[Livehub(client, stream=True)]).run(ASK)


async def by_run_stream(model, client):
    async with Agent(model, capabilities=[Livehub(client)]).run_stream(ASK) as result:
        await result.get_output()


async def by_events(model, client):
    async with Agent(model, capabilities=[Livehub(client)]).run_stream_events(ASK) as events:
        async for _ in events:
            pass


each_way = pytest.mark.parametrize("go", [by_option, by_run_stream, by_events])


@each_way
async def test_streaming(go, client, view):
    seen = []

    async def stream(messages, info):
        yield {0: DeltaThinkingPart(content="Hmm")}
        yield "At "
        yield "06:"
        seen.append(view.live()[0].partial)
        yield "12"

    await go(FunctionModel(stream_function=stream), client)
    (call,) = view.run()["calls"]
    assert (call["content"], call["thinking"], call["tokens"]) == ("At 06:12", "Hmm", 4)
    assert (seen, view.run()["output"]) == (["At 06:"], "At 06:12")
    view.assert_settled()


@each_way
async def test_a_stream_that_breaks(go, client, view):
    async def stream(messages, info):
        yield "At "
        raise OSError("reset")

    with pytest.raises(OSError, match="reset"):
        await go(FunctionModel(stream_function=stream), client)
    run = view.run()
    assert (run["status"], run["calls"][0]["error"]) == ("failed", "OSError: reset")
    view.assert_settled()


async def test_parallel_tools_and_concurrent_runs_of_one_agent(agent_of, view):
    all_four, seen = asyncio.Barrier(4), []

    async def meet(q: str):
        await all_four.wait()
        seen.append([sorted(run.tool_names) for run in view.live()])

    replies = [use("left", "right"), use("left", "right"), "done", "done"]
    agent = agent_of(replies, Tool(meet, name="left"), Tool(meet, name="right"))
    await asyncio.gather(agent.run(ASK), agent.run(ASK))
    assert seen[0] == [["left", "right"]] * 2
    assert [sorted(tools(run)) for run in view.runs()] == [[("left", "ok"), ("right", "ok")]] * 2
    view.assert_settled()


async def test_tool_errors(agent_of, view):
    async def retried(q: str):
        raise ModelRetry("name a port")

    async def fatal(q: str):
        raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        await agent_of([use("retried"), use("fatal")], retried, fatal).run(ASK)
    run = view.run()
    first, second = (call["error"] for call in calls(run, "tool"))
    assert "name a port" in first
    assert (second, run["status"]) == ("OSError: disk full", "failed")
    view.assert_settled()


async def asking(ctx: RunContext, q: str):
    if not ctx.tool_call_approved:
        raise ApprovalRequired
    return "deployed"


async def external(q: str):
    raise CallDeferred


DEFERRALS = {
    "declared": (Tool(search, name="act", requires_approval=True), "approvals", True, ["ok"]),
    "raised": (Tool(asking, name="act"), "approvals", True, ["interrupted", "ok"]),
    "denied": (Tool(asking, name="act"), "approvals", False, ["error"]),
    "declared, denied": (
        Tool(search, name="act", requires_approval=True),
        "approvals",
        False,
        ["error"],
    ),
    "external": (Tool(external, name="act"), "calls", "06:12", ["ok"]),
}


@pytest.mark.parametrize("kind", DEFERRALS)
async def test_approval_is_waiting(agent_of, view, kind):
    act, field, answer, outcomes = DEFERRALS[kind]
    agent = agent_of(
        [use("act", "search"), "done"], act, search, output_type=[str, DeferredToolRequests]
    )
    result = await agent.run(ASK)
    (live,) = view.live()
    assert (live.status, live.tool_executing) == ("waiting", False)
    assert live.wait_reason.endswith(" act")
    assert [(call.args, call.state) for call in live.tools] == [({"q": "tides"}, "waiting")]
    answers = DeferredToolResults(**{field: {"id-act": answer}})
    await agent.run(message_history=result.all_messages(), deferred_tool_results=answers)
    run = view.run()
    assert (run["status"], run["output"]) == ("completed", "done")
    assert [outcome for name, outcome in tools(run) if name == "act"] == outcomes
    assert any(call["denied"] for call in calls(run, "tool")) == (answer is False)
    view.assert_settled()


@pytest.mark.parametrize("first", [True, False], ids=["listed first", "listed last"])
@pytest.mark.parametrize("approved", [True, False])
async def test_an_inline_approval_is_a_wait(client, view, first, approved):
    seen = []

    def decide(ctx, requests):
        (live,) = view.live()
        seen.append((live.status, live.waits[0].ask, live.tools[0].args))
        return DeferredToolResults(approvals={"id-act": approved})

    replies = iter([use("act"), [TextPart("done")]])
    agent = Agent(
        FunctionModel(lambda *_: ModelResponse(next(replies))),
        tools=[Tool(search, name="act", requires_approval=True)],
        capabilities=[Livehub(client), HandleDeferredToolCalls(decide)][:: 1 if first else -1],
    )
    await agent.run(ASK)
    assert seen == [("waiting", "approval", {"q": "tides"})]
    (call,) = calls(view.run(), "tool")
    assert (call["outcome"], call["denied"]) == (("ok", False) if approved else ("error", True))
    view.assert_settled()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("how", ["model", "capability"])
async def test_a_fallback_is_priced_by_the_model_that_answered(setup, vendor, view, how, stream):
    vendor.script(Reply(status=500), "done")
    first, second = (pydantic_model(setup(model=name)) for name in ("gpt-4o-mini", "gpt-4o"))
    ours = Livehub(view.client, stream=stream)
    if how == "model":
        await Agent(FallbackModel(first, second), capabilities=[ours]).run(ASK)
    else:
        await Agent(first, capabilities=[ours, ModelFallback(second)]).run(ASK)
    run = view.run()
    assert (run["status"], run["costUsd"], run["unpricedCalls"]) == ("completed", GPT_4O_COST, 0)
    assert run["calls"][-1]["model"] == "gpt-4o"


@pytest.mark.parametrize("by", ["fallback", "hook"])
async def test_a_rejected_answer_is_still_paid_for(setup, vendor, view, by):
    def is_bad(response: ModelResponse):
        return response.text == "bad"

    class Picky(AbstractCapability):
        async def after_model_request(self, ctx, *, request_context, response):
            if is_bad(response):
                raise ModelRetry("again")
            return response

    vendor.script("bad", "done")
    model = pydantic_model(setup())
    model = FallbackModel(model, model, fallback_on=is_bad) if by == "fallback" else model
    await Agent(model, capabilities=[Livehub(view.client), Picky()]).run(ASK)
    assert view.run()["costUsd"] == 2 * GPT_4O_COST


async def test_a_cached_answer_costs_nothing(setup, view):
    class Cache(AbstractCapability):
        async def before_model_request(self, ctx, request_context):
            usage = RequestUsage(input_tokens=10_000, output_tokens=1000)
            raise SkipModelRequest(
                ModelResponse([TextPart("done")], usage=usage, model_name="gpt-4o")
            )

    await Agent(pydantic_model(setup()), capabilities=[Livehub(view.client), Cache()]).run(ASK)
    run = view.run()
    assert (run["output"], run["costUsd"] or 0, run["unpricedCalls"]) == ("done", 0, 0)


async def test_a_run_that_is_left_after_a_step_is_cancelled(agent_of, view):
    async with agent_of([use("search"), "done"], search).iter(ASK) as steps:
        async for step in steps:
            if Agent.is_call_tools_node(step):
                break
    assert view.run()["status"] == "cancelled"
    view.assert_settled()


async def test_a_call_that_an_outer_capability_refuses_is_denied(setup, vendor, view):
    class Policy(AbstractCapability):
        async def wrap_tool_execute(self, ctx, **call):
            raise ToolFailed("not on Friday")

    vendor.script(Reply(calls=("search",)), "done")
    capabilities = [Policy(), Livehub(view.client)]
    await Agent(pydantic_model(setup()), tools=[search], capabilities=capabilities).run(ASK)
    (call,) = calls(view.run(), "tool")
    assert (call["denied"], call["args"], call["error"]) == (True, {"q": "tides"}, "not on Friday")
