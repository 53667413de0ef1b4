"""`interrupt()` in a graph's own code, and threads that move between processes."""

import operator
from contextlib import closing
from typing import Annotated, Literal, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

from hub.client import Client
from hub.integrations.langchain import LivehubHandler, LivehubMiddleware
from tests.client.support import PATIENT, run_python
from tests.integrations import replaying
from tests.integrations.durable_apps import LangGraph


class Answers(TypedDict):
    got: Annotated[list, operator.add]


@pytest.fixture
def app(client, shared_hub):
    return LangGraph(client, shared_hub)


def side_by_side(**nodes):
    graph = StateGraph(Answers)
    for name, ask in nodes.items():
        graph.add_node(name, lambda state, name=name, ask=ask: {"got": [(name, ask())]})
        graph.add_edge(START, name)
    return graph.compile(InMemorySaver(), name="billing")


def got(app):
    return dict(app.graph.get_state(app.config).values["got"])


def by_reason(run):
    return {wait.reason: wait for wait in run.waits}


def deploy(to: str):
    return f"{to}: {interrupt(f'Deploy to {to}?')}"


async def test_parallel_interrupts_get_their_own_answers(app):
    app.graph = side_by_side(
        ship=lambda: interrupt({"ship": 3}),
        bill=lambda: interrupt("Bill?"),
        port=lambda: interrupt("Port?", response_schema=Literal["Leith", "Brest"]),
        note=lambda: interrupt("Note?", response_schema=str),
    )
    await app.graph.ainvoke({}, app.config)
    run = app.waiting()
    waits = by_reason(run)
    assert (len(run.waits), waits["Port?"].options) == (4, ["Leith", "Brest"])
    app.operator.approve(run.id, waits['{"ship":3}'].wait_id)
    app.operator.deny(run.id, waits["Bill?"].wait_id)
    app.operator.answer(run.id, waits["Port?"].wait_id, "Brest")
    await app.work(app.operator.answer(run.id, waits["Note?"].wait_id, "no"))
    assert got(app) == {"ship": True, "bill": False, "port": "Brest", "note": "no"}
    assert [run["status"] for run in app.runs()] == ["completed"]


async def test_what_the_hub_cannot_answer_is_left_to_the_application(app):
    app.graph = side_by_side(
        bill=lambda: interrupt("Bill?"), count=lambda: interrupt("Count?", response_schema=int)
    )
    await app.graph.ainvoke({}, app.config)
    run = app.waiting()
    waits = by_reason(run)
    assert [waits[each].answerable for each in ("Bill?", "Count?")] == [True, False]
    await app.work(app.operator.approve(run.id, waits["Bill?"].wait_id))
    assert list(by_reason(app.waiting())) == ["Count?"]
    await app.graph.ainvoke(Command(resume=3), app.config)
    assert (got(app), len(app.runs())) == ({"bill": True, "count": 3}, 1)


async def test_a_question_that_is_declined_is_asked_again(app):
    app.graph = side_by_side(note=lambda: interrupt("Note?", response_schema=str))
    await app.graph.ainvoke({}, app.config)
    run = app.waiting()
    with pytest.raises(ValueError, match="without an answer"):
        await app.work(app.operator.deny(run.id, run.waits[0].wait_id))
    assert "without an answer" in app.waiting().waits[0].refusal


@pytest.mark.parametrize("middleware", [[], [LivehubMiddleware()]])
async def test_tools_that_interrupt_get_their_own_answers(app, middleware):
    app.use([deploy], middleware=middleware)
    await app.ask([("deploy", {"to": "staging"}), ("deploy", {"to": "production"})])
    run = app.waiting()
    waits = by_reason(run)
    assert len(run.waits) == 2
    app.operator.deny(run.id, waits["Deploy to production?"].wait_id)
    await app.work(app.operator.approve(run.id, waits["Deploy to staging?"].wait_id))
    assert app.runs()[0]["output"] == "staging: True\nproduction: False"


@pytest.mark.parametrize("places", [["staging"], ["staging", "production"]])
@pytest.mark.parametrize("is_sub_agent", [False, True])
async def test_a_tool_node_is_answered_only_if_no_answer_can_be_swapped(app, places, is_sub_agent):
    model = replaying.LangChainModel()
    graph = StateGraph(MessagesState).add_node(ToolNode([tool(deploy, description="-")]))
    graph.add_node("think", lambda state: {"messages": model.invoke(state["messages"])})
    graph.add_edge(START, "think").add_conditional_edges("think", tools_condition)
    turn = [("deploy", {"to": place}) for place in places]

    def delegate():
        graph.compile().invoke({"messages": replaying.prompt(turn)})

    if is_sub_agent:
        app.use([delegate])
        await app.ask([("delegate", {})])
    else:
        app.graph = graph.compile(InMemorySaver(), name="billing")
        await app.ask(turn)
    seen = {(wait.answerable, "cannot answer" in wait.reason) for wait in app.waiting().waits}
    assert seen == ({(True, False)} if len(places) == 1 else {(False, True)})


async def test_a_sub_agents_calls_are_answered_one_by_one(app):
    review = HumanInTheLoopMiddleware({"refund": True})
    helper = create_agent(replaying.LangChainModel(), [app.refund], middleware=[review])

    def delegate():
        both = [("refund", {"order": order, "amount": 40}) for order in "ab"]
        return helper.invoke({"messages": replaying.prompt(both)})["messages"][-1].text

    app.use([delegate])
    await app.ask([("delegate", {})])
    run = app.waiting()
    a, b = (wait for wait in run.waits if wait.durable)
    assert a.reason == 'approve refund {"order":"a","amount":40}'
    app.operator.deny(run.id, a.wait_id)
    await app.work(app.operator.approve(run.id, b.wait_id))
    assert (app.ran, app.runs()[0]["status"]) == ([("b", 40, "")], "completed")


async def test_a_sub_agents_only_call_is_one_wait(app):
    helper = create_agent(
        replaying.LangChainModel(), [app.refund], middleware=app.options["middleware"]
    )

    def delegate():
        helper.invoke({"messages": replaying.prompt([("refund", {"order": "a", "amount": 40})])})

    app.use([delegate])
    await app.ask([("delegate", {})])
    run = app.waiting()
    (wait,) = run.waits
    await app.work(app.operator.approve(run.id, wait.wait_id))
    assert app.ran == [("a", 40, "")]


@pytest.mark.parametrize("durable", [False, True])
@pytest.mark.parametrize("by_id", [False, True])
@pytest.mark.parametrize("where", ["node", "tool"])
def test_one_interrupt_is_one_wait_with_its_answer(app, where, by_id, durable):
    app.config["callbacks"] = [LivehubHandler(app.client, durable=durable)]
    app.use([deploy])
    if where == "node":
        app.graph = side_by_side(ask=lambda: deploy("staging"))
    prompt = replaying.prompt([("deploy", {"to": "staging"})])
    (asked,) = app.graph.invoke({"messages": prompt}, app.config)["__interrupt__"]
    app.graph.invoke(Command(resume={asked.id: "go"} if by_id else "go"), app.config)
    (run,) = app.runs()
    (wait,) = run["waits"]
    assert (wait["reason"], wait["answer"]) == ("Deploy to staging?", "go")


def test_replicas_that_take_turns_on_a_thread_make_one_run_of_each_prompt(app):
    graph = side_by_side(ask=lambda: [interrupt("First?"), interrupt("Second?")])
    steps = [{}, Command(resume=1), Command(resume=2), {}, {}, Command(resume=1), Command(resume=2)]
    with Client(app.hub.url, token="") as other:
        for turn, step in enumerate(steps):
            replica = (app.client, other)[turn % 2]
            graph.invoke(step, {**app.config, "callbacks": [LivehubHandler(replica)]})
            assert replica.flush(PATIENT)
    assert [run["status"] for run in app.runs()] == ["completed", "cancelled", "completed"]


CRASHING = """
import os, sqlite3, sys
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import START, MessagesState, StateGraph
from hub.client import default_client
from hub.integrations.langchain import install

def work(state):
    if crashes:
        default_client().flush()
        os._exit(0)

def graph(path):
    saver = SqliteSaver(sqlite3.connect(path, check_same_thread=False))
    return StateGraph(MessagesState).add_node(work).add_edge(START, "work").compile(saver)

if crashes := __name__ == "__main__":
    install()
    graph(sys.argv[1]).invoke({"messages": "Go"}, {"thread_id": "t1"}, durability="sync")
"""


def test_a_thread_that_goes_on_after_a_crash_is_one_run(start_hub, tmp_path):
    hub, names = start_hub("--lost-after", "200ms"), {"__name__": "replica"}
    run_python(hub.url, tmp_path / "threads.db", code=CRASHING)
    hub.wait_for(lambda: hub.get("/api/alerts", kind="source_lost")["alerts"], PATIENT)
    exec(CRASHING, names)
    graph = names["graph"](tmp_path / "threads.db")
    with Client(hub.url, token="") as client, closing(graph.checkpointer.conn):
        graph.invoke(None, {"thread_id": "t1", "callbacks": [LivehubHandler(client)]})
    assert [run["status"] for run in hub.get("/api/runs")["runs"]] == ["completed"]
    assert hub.get("/api/alerts", state="firing")["alerts"] == []


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize(
    ("allowed", "offered"), [(["approve"], (False, False)), (["approve", "reject"], (True, False))]
)
async def test_only_what_the_middleware_allows_is_offered(app, mode, allowed, offered):
    review = HumanInTheLoopMiddleware(
        {"refund": {"allowed_decisions": allowed}}, interrupt_mode=mode
    )
    app.use([app.refund], middleware=[review])
    await app.ask([("refund", {"order": "a", "amount": 40})])
    (wait,) = app.waiting().waits
    assert (wait.answerable, wait.editable) == offered
