"""Hand-built graphs and chains: work that outlives its run, nodes, fallbacks and retries."""

import asyncio
import threading
from dataclasses import dataclass

import anyio
import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import ModelFallbackMiddleware
from langchain_core.caches import InMemoryCache
from langchain_core.messages import SystemMessage
from langchain_core.retrievers import BaseRetriever
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.tracers import context
from langgraph.errors import GraphDrained
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.runtime import RunControl

from hub.client import Client
from hub.integrations.langchain import LivehubHandler, LivehubMiddleware, install
from tests.client.support import PATIENT, View, calls, tools
from tests.integrations.frameworks import langchain_model, search
from tests.integrations.vendors import GPT_4O_COST, Reply, Tokens, use

ASK = {"messages": "When is high tide?"}


@pytest.fixture
def config(client):
    handler = LivehubHandler(client)
    yield {"callbacks": [handler]}
    assert handler._steps == {}


def graph_of(model, *functions, **node_options):
    async def think(state):
        return {"messages": await model.ainvoke(state["messages"])}

    graph = StateGraph(MessagesState).add_node(think).add_edge(START, "think")
    graph.add_node(ToolNode([tool(each, description="-") for each in functions], **node_options))
    graph.add_conditional_edges("think", tools_condition).add_edge("tools", "think")
    return graph.compile(name="planner")


async def leave(graph, config, once):
    """Stop reading as Starlette does when its client goes: by cancelling a scope."""

    async def read():
        async for _ in graph.astream(ASK, config, stream_mode="messages"):
            pass

    async with anyio.create_task_group() as group:
        group.start_soon(read)
        await asyncio.to_thread(once.wait, PATIENT)
        group.cancel_scope.cancel()


async def ended(view):
    await asyncio.to_thread(view.hub.wait_for, lambda: view.live() == [], PATIENT)
    return view.run()


@pytest.mark.parametrize("blocking", [False, True])
async def test_a_tool_that_outlives_its_run_still_alerts(setup, vendor, config, view, blocking):
    working, release = threading.Event(), threading.Event()

    def block(q: str):
        working.set()
        release.wait(PATIENT)

    async def linger(q: str):
        await asyncio.to_thread(block, q)

    function = block if blocking else linger
    vendor.script(use(function.__name__))
    try:
        await leave(graph_of(langchain_model(setup()), function), config, working)
        await asyncio.to_thread(view.await_slow_alert)
        assert [run.tool_executing for run in view.live()] == [True]
    finally:
        release.set()
    run = await ended(view)
    assert (run["status"], tools(run)) == ("cancelled", [(function.__name__, "ok")])


async def test_a_model_call_that_outlives_its_run_is_paid_for(setup, vendor, config, view):
    working, left = threading.Event(), threading.Event()
    vendor.script(Reply("done", before=working.set, until=left.is_set))
    await leave(graph_of(langchain_model(setup()), search), config, working)
    left.set()
    run = await ended(view)
    assert (run["agent"], run["status"], run["costUsd"]) == ("planner", "cancelled", GPT_4O_COST)


async def test_a_step_that_never_reports_its_end_holds_no_run(config, view):
    started = asyncio.Event()

    class Slow(BaseRetriever):
        def _get_relevant_documents(self, query):
            raise NotImplementedError

        async def _aget_relevant_documents(self, query):
            started.set()
            await asyncio.Event().wait()

    task = asyncio.create_task((RunnableLambda(str) | Slow()).ainvoke("tides", config))
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    run = await ended(view)
    assert (run["status"], tools(run)) == ("cancelled", [("Slow", "error")])


async def test_a_drained_graph_is_not_completed(setup, vendor, config, view):
    control = RunControl()
    vendor.script(use("search", before=control.request_drain))
    with pytest.raises(GraphDrained):
        await graph_of(langchain_model(setup()), search).ainvoke(ASK, config, control=control)
    assert (view.run()["status"], view.run()["outcome"]) == ("cancelled", "drained")


async def test_calls_name_their_nodes_and_subgraphs(setup, vendor, config, view):
    model = langchain_model(setup())

    async def delegate(q: str):
        await graph_of(model).ainvoke(ASK)

    vendor.script(use("delegate"), "06:12", "done")
    outer = StateGraph(MessagesState).add_node("research", graph_of(model, delegate))
    await outer.add_edge(START, "research").compile().ainvoke(ASK, config)
    branches = [[call["branch"] for call in run["calls"]] for run in view.runs()]
    assert branches == [["research/think", "research/tools", "research/think"], ["think"]]


async def test_the_middleware_guards_a_tool_node(setup, vendor, shared_hub):
    done = []

    def deploy(q: str):
        done.append(q)

    guard = LivehubMiddleware(approve=lambda name, args: args["q"] == "tides", approval_timeout=0)
    graph = graph_of(langchain_model(setup()), deploy, awrap_tool_call=guard.awrap_tool_call)
    vendor.script(use("deploy"), "done", use("deploy"), "done")
    with Client(shared_hub.url, token="", control=True) as client:
        await graph.ainvoke(ASK, {"callbacks": [LivehubHandler(client)]})
        (call,) = calls(View(shared_hub, client).run(), "tool")
    await graph.ainvoke(ASK)
    assert (done, call["denied"]) == ([], True)
    assert "not reported to a hub" in vendor.last_result()


@dataclass
class Caller:
    user_id: str


@pytest.mark.parametrize(
    "options", [{"configurable": {"user_id": "u7"}}, {"context": Caller("u7")}]
)
async def test_tags_and_the_user_become_labels(setup, vendor, config, view, options):
    vendor.script("done")
    config = {**config, "tags": ["prod", "eu"], "configurable": options.get("configurable", {})}
    await graph_of(langchain_model(setup())).ainvoke(ASK, config, context=options.get("context"))
    assert view.run()["labels"] == {"runtime": "langchain", "tags": "eu,prod", "userId": "u7"}


RECOVERIES = {
    "fallback": lambda first, second: first.with_fallbacks([second]),
    "retry": lambda first, second: second.with_retry(wait_exponential_jitter=False),
    "chains": lambda first, second: (RunnableLambda(str) | first).with_fallbacks(
        [RunnableLambda(str) | second]
    ),
    "middleware": lambda first, second: (
        RunnableLambda(lambda text: {"messages": text})
        | create_agent(first, middleware=[ModelFallbackMiddleware(second)])
    ),
}


@pytest.fixture(params=["installed", "in config", "on each model", "bound to each", "everywhere"])
def recovering(request, setup, client, config):
    """Builds a way to recover, with the handler attached in one of the ways that there are."""
    where, hooks = request.param, list(context._configure_hooks)
    if where in ("installed", "everywhere"):
        install(client)

    def model(name, kind):
        # The middleware takes only bare models.
        bound = where == "bound to each" and kind != "middleware"
        own = where not in ("installed", "in config") and not bound
        made = langchain_model(setup(model=name), callbacks=[LivehubHandler(client)] * own)
        return made.with_config(config) if bound else made

    def build(kind):
        given = config if where in ("in config", "everywhere") else None
        return RECOVERIES[kind](model("gpt-4o-mini", kind), model("gpt-4o", kind)), given

    yield build
    context._configure_hooks[:] = hooks


@pytest.mark.parametrize("kind", RECOVERIES)
async def test_a_recovery_is_one_completed_run(recovering, vendor, view, kind):
    runnable, config = recovering(kind)
    vendor.script(*[Reply(status=500), "done"] * 2)
    runnable.invoke("tides", config)
    await runnable.ainvoke("tides", config)
    runs = view.runs()
    assert [(run["status"], run["costUsd"], run["unpricedCalls"]) for run in runs] == [
        ("completed", GPT_4O_COST, 0)
    ] * 2
    assert [[call["outcome"] for call in run["calls"]] for run in runs] == [["error", "ok"]] * 2
    assert [run["alerts"] for run in runs] == [[], []]


def test_a_fallback_that_fails_too_is_one_failed_run(recovering, vendor, view):
    runnable, config = recovering("fallback")
    vendor.script(Reply(status=500), Reply(status=500))
    with pytest.raises(Exception, match="overloaded"):
        runnable.invoke("tides", config)
    assert (view.run()["status"], len(view.run()["calls"])) == ("failed", 2)


def test_a_cache_hit_costs_nothing(setup, vendor, config, view):
    vendor.script("done")
    model = langchain_model(setup(), cache=InMemoryCache())
    model.invoke("tides", config)
    model.invoke("tides", config)
    seen = [(run["costUsd"], run["usage"]["input"], run["output"]) for run in view.runs()]
    assert seen == [(GPT_4O_COST, 10_000, "done"), (0, 0, "done")]


def test_a_streamed_cache_write_has_the_lifetime_that_was_asked_for(setup, vendor, config, view):
    vendor.script(Reply("done", tokens=Tokens(cache_write=5000, cache_write_1h=5000)))
    kept = {"type": "text", "text": "Tables", "cache_control": {"type": "ephemeral", "ttl": "1h"}}
    model = langchain_model(setup(api="anthropic", model="claude-sonnet-4-5"))
    list(model.stream([SystemMessage([kept]), "tides"], config))
    assert view.run()["usage"]["cacheWrite1h"] == 5000


@pytest.mark.filterwarnings("ignore:.*v3")
@pytest.mark.parametrize("api", ["chat", "responses"])
def test_tokens_count_once_under_the_third_event_protocol(setup, vendor, config, view, api):
    vendor.script(Reply("done", summary="Hmm"))
    agent = create_agent(langchain_model(setup(api=api)))
    stream = agent.stream_events(ASK, config, version="v3")
    assert [text for message in stream.messages for text in message.text] == ["done"]
    (call,) = view.run()["calls"]
    assert (call["tokens"], call["thinking"]) == ((2, "Hmm") if api == "responses" else (1, ""))
