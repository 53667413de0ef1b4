import json
import threading
import uuid

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolCallLimitMiddleware
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import ToolException, tool
from langchain_core.tracers import context
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from hub.integrations.langchain import LivehubHandler, install
from tests.client.support import PATIENT, calls, run_python, tools

ASK = {"messages": [{"role": "user", "content": "When is high tide?"}]}
USAGE = {
    "input_tokens": 90,
    "output_tokens": 4,
    "total_tokens": 94,
    "input_token_details": {"cache_read": 80},
}


class Model(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self

    def _stream(self, messages, stop=None, run_manager=None, **options):
        reply = next(self.messages)
        for piece in reply.content if isinstance(reply.content, list) else [reply.content]:
            content = [piece] if isinstance(piece, dict) else piece
            yield ChatGenerationChunk(message=AIMessageChunk(content))
        chunks = [{**call, "args": json.dumps(call["args"])} for call in reply.tool_calls]
        last = AIMessageChunk("", tool_call_chunks=chunks, usage_metadata=USAGE)
        yield ChatGenerationChunk(message=last)


def use(*names):
    wanted = [{"name": name, "args": {"q": "tides"}, "id": f"id-{name}"} for name in names]
    return AIMessage("", tool_calls=wanted)


def agent_of(replies, *functions, name="planner", **options):
    def script():
        for reply in replies:
            if isinstance(reply, Exception):
                raise reply
            yield AIMessage(reply) if isinstance(reply, str | list) else reply

    made = [each if hasattr(each, "invoke") else tool(each, description="-") for each in functions]
    return create_agent(Model(messages=script()), made, name=name, **options)


def search(q: str):
    return "06:12"


@pytest.fixture
def handler(client):
    handler = LivehubHandler(client)
    yield handler
    assert handler._steps == {}


@pytest.fixture
def config(handler, caplog):
    yield {"callbacks": [handler], "configurable": {"thread_id": str(uuid.uuid4())}}
    assert [record.getMessage() for record in caplog.get_records("call")] == []


def test_streaming(config, view):
    answer = [{"type": "thinking", "thinking": "Hmm"}, {"type": "text", "text": "At "}, "06:12"]
    agent = agent_of([use("search"), answer], search)
    list(agent.stream(ASK, config, stream_mode="messages"))
    run = view.run()
    assert (run["agent"], run["sessionId"]) == ("planner", config["configurable"]["thread_id"])
    assert (run["prompt"], run["output"]) == ("When is high tide?", "At 06:12")
    _, called, last = run["calls"]
    assert (called["toolCallId"], called["args"]) == ("id-search", {"q": "tides"})
    assert (called["result"], run["status"]) == ("06:12", "completed")
    assert (last["content"], last["thinking"], last["tokens"]) == ("At 06:12", "Hmm", 3)
    assert (run["usage"]["input"], run["usage"]["cacheRead"]) == (180, 160)
    view.assert_settled()


def test_parallel_tools(config, view):
    seen = []
    both = threading.Barrier(2, lambda: seen.extend(view.live()[0].tool_names), PATIENT)

    def left(q: str):
        both.wait()

    def right(q: str):
        both.wait()

    agent_of([use("left", "right"), "done"], left, right).invoke(ASK, config)
    assert sorted(seen) == ["left", "right"]
    assert sorted(tools(view.run())) == [("left", "ok"), ("right", "ok")]
    view.assert_settled()


def test_an_abandoned_stream_is_cancelled(config, view):
    stream = agent_of([use("search"), "done"], search).stream(ASK, config)
    next(stream)
    stream.close()
    assert view.run()["status"] == "cancelled"
    view.assert_settled()


def test_tool_errors(config, view):
    @tool(description="-")
    def handled(q: str):
        raise ToolException("no such port")

    def fatal(q: str):
        raise OSError("disk full")

    handled.handle_tool_error = True
    with pytest.raises(OSError, match="disk full"):
        agent_of([use("handled"), use("fatal")], handled, fatal).invoke(ASK, config)
    run = view.run()
    assert [call["error"] for call in calls(run, "tool")] == ["no such port", "OSError: disk full"]
    assert run["status"] == "failed"
    view.assert_settled()


async def test_sub_agents_and_the_client_inside_a_tool(config, client, view):
    async def delegate(q: str):
        await agent_of([use("search"), "06:12"], search, name="helper").ainvoke(ASK)
        client.run("by hand").end()

    with client.run("service"):
        await agent_of([use("delegate"), "done"], delegate).ainvoke(ASK, config)
    service, planner, helper, by_hand = view.runs()
    assert planner["parentId"] == service["id"]
    assert (helper["agent"], tools(helper)) == ("helper", [("search", "ok")])
    for child in (helper, by_hand):
        assert (child["parentId"], child["parentToolCallId"]) == (planner["id"], "id-delegate")
    view.assert_settled()


def deploy(q: str):
    return interrupt("Deploy?")


def ask_helper(q: str):
    return agent_of([use("deploy"), "ok"], deploy, name="helper").invoke(ASK)["messages"][-1].text


APPROVALS = {
    "in a tool": (deploy, {}, Command(resume="yes"), "Deploy?"),
    "by middleware": (
        search,
        {"middleware": [HumanInTheLoopMiddleware({"search": True})]},
        Command(resume={"decisions": [{"type": "approve"}]}),
        "approve search",
    ),
    "at a breakpoint": (search, {"interrupt_before": ["tools"]}, None, "paused at a breakpoint"),
}


@pytest.mark.parametrize("kind", APPROVALS)
def test_approval_is_waiting(config, view, kind):
    function, options, resume, reason = APPROVALS[kind]
    name = function.__name__
    agent = agent_of([use(name), "done"], function, checkpointer=InMemorySaver(), **options)
    agent.invoke(ASK, config)
    (live,) = view.live()
    assert (live.status, live.wait_reason, live.tool_executing) == ("waiting", reason, False)
    agent.invoke(resume, config)
    run = view.run()
    assert (run["status"], run["output"], run["errors"]) == ("completed", "done", 0)
    assert tools(run)[-1] == (name, "ok")
    view.assert_settled()


def test_approval_inside_a_sub_agent_makes_the_caller_wait(config, view):
    agent = agent_of([use("ask_helper"), "done"], ask_helper, checkpointer=InMemorySaver())
    agent.invoke(ASK, config)
    assert [(run.agent, run.status) for run in view.live()] == [("planner", "waiting")]
    agent.invoke(ASK, config)
    assert [run["status"] for run in view.runs()] == ["cancelled", "completed", "completed"]
    view.assert_settled()


def test_install_reaches_other_threads_and_bare_calls(client, view):
    install(client)
    install(client)
    try:
        thread = threading.Thread(target=Model(messages=iter(["hello"])).invoke, args=["hi"])
        thread.start()
        thread.join()
        tool(search, description="-").invoke("tides")
        agent = agent_of([use("deploy"), "done"], deploy, checkpointer=InMemorySaver())
        config = {"configurable": {"thread_id": str(uuid.uuid4())}}
        agent.invoke(ASK, config)
        assert [run.status for run in view.live()] == ["waiting"]
        agent.invoke(Command(resume="yes"), config)
    finally:
        del context._configure_hooks[-2:]
    bare_model, bare_tool, graph = view.runs()
    assert (bare_model["prompt"], bare_model["output"]) == ("hi", "hello")
    assert (tools(bare_tool), tools(graph)[-1]) == ([("search", "ok")], ("deploy", "ok"))
    view.assert_settled()


def hitl(mode):
    middleware = HumanInTheLoopMiddleware({"search": True}, interrupt_mode=mode)
    return {"middleware": [middleware], "checkpointer": InMemorySaver()}


EDIT = {"name": "search", "args": {"q": "neaps"}}
DECISIONS = {
    "approve": ({}, "ok", {"q": "tides"}),
    "edit": ({"edited_action": EDIT}, "ok", EDIT["args"]),
    "reject": ({"message": "not on Friday"}, "error", {"q": "tides"}),
    "respond": ({"message": "noon"}, "ok", {"q": "tides"}),
}


@pytest.mark.parametrize("mode", ["batched", "per_call"])
@pytest.mark.parametrize("kind", DECISIONS)
def test_an_approval_shows_its_arguments_and_stays_one_call(config, view, mode, kind):
    fields, outcome, args = DECISIONS[kind]
    agent = agent_of([use("search"), "done"], search, **hitl(mode))
    agent.invoke(ASK, config)
    (held,) = view.live()[0].tools
    assert (held.tool_name, held.args, held.state) == ("search", {"q": "tides"}, "waiting")
    decision = {"type": kind, **fields}
    agent.invoke(
        Command(resume={"decisions": [decision]} if mode == "batched" else decision), config
    )
    (call,) = calls(view.run(), "tool")
    assert (call["outcome"], call["args"], call["denied"]) == (outcome, args, kind == "reject")
    view.assert_settled()


def test_a_stream_that_is_left_at_an_interrupt_is_waiting(config, view):
    agent = agent_of([use("search"), "done"], search, **hitl("batched"))
    stream = agent.stream(ASK, config)
    next(update for update in stream if "__interrupt__" in update)
    stream.close()
    assert [run.status for run in view.live()] == ["waiting"]
    agent.invoke(Command(resume={"decisions": [{"type": "approve"}]}), config)
    assert (view.run()["status"], tools(view.run())) == ("completed", [("search", "ok")])


def test_a_middlewares_refusal_is_a_denial_and_an_unknown_tool_is_none(config, view):
    limit = ToolCallLimitMiddleware(tool_name="search", run_limit=1)
    replies = [use("search"), AIMessage("", tool_calls=[{**EDIT, "id": "2"}]), use("nope"), "done"]
    agent_of(replies, search, middleware=[limit]).invoke(ASK, config)
    seen = [(call["outcome"], call["denied"]) for call in calls(view.run(), "tool")]
    assert seen == [("ok", False), ("error", True), ("error", False)]


@pytest.mark.filterwarnings("ignore:.*v3")
def test_tokens_under_the_third_event_protocol(config, view):
    stream = agent_of([["High", " tide"]]).stream_events(ASK, config, version="v3")
    assert [text for message in stream.messages for text in message.text] == ["High", " tide"]
    assert view.run()["calls"][0]["tokens"] == 2


def test_langchain_core_alone_is_enough(shared_hub):
    code = """
        import sys
        sys.modules.update(langchain=None, langgraph=None)
        from langchain_core.language_models import FakeListChatModel
        from hub.integrations.langchain import install
        install(agent="core alone")
        FakeListChatModel(responses=["06:12"]).invoke("When is high tide?")
    """
    assert run_python(shared_hub.url, code=code).stderr == ""
    (run,) = shared_hub.get("/api/runs", agent="core alone")["runs"]
    assert run["status"] == "completed"
