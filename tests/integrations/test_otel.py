import asyncio
import json
import time

import pytest
from langchain.agents import create_agent
from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor
from pydantic_ai import Agent, DeferredToolRequests, Tool
from pydantic_ai.capabilities import Instrumentation
from pydantic_ai.models.instrumented import InstrumentationSettings
from pydantic_ai.models.test import TestModel as ScriptedModel

from hub.client import Client
from hub.integrations.otel import HubSpanProcessor
from hub.testing import Hub
from tests.ingest.dialects.runtimes import live, runs, tools

TOOL = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.id": "c1"}
CHAT = {"gen_ai.operation.name": "chat"}


@pytest.fixture(scope="module")
def hub():
    with Hub("--slow-default", "300ms", "--slow-min-samples", "200") as started:
        yield started


class Traced:
    def __init__(self, hub, source, processor):
        self.hub, self.source = hub, source
        self.provider = TracerProvider(resource=Resource({"service.name": source}))
        self.provider.add_span_processor(processor)
        self.span = self.provider.get_tracer("test").start_as_current_span

    def agent(self, name, *functions):
        settings = InstrumentationSettings(tracer_provider=self.provider)
        capabilities = [Instrumentation(settings=settings)]
        return Agent(ScriptedModel(), name=name, tools=functions, capabilities=capabilities)

    def runs(self):
        """The runs by agent, once nothing is open."""
        assert self.provider.force_flush()
        assert live(self.hub, source=self.source) == []
        return sorted(runs(self.hub, source=self.source), key=lambda run: run["agent"])


@pytest.fixture
def processed(hub, request):
    with Client(hub.url, source=request.node.name) as client:
        traced = Traced(hub, client.source, HubSpanProcessor(client))
        yield traced
        traced.provider.shutdown()


@pytest.fixture(params=["processor", BatchSpanProcessor, SimpleSpanProcessor])
def traced(hub, request):
    """The processor and the standard exporter must give the same history."""
    if request.param == "processor":
        yield request.getfixturevalue("processed")
        return
    exporter = OTLPSpanExporter(f"{hub.url}/v1/traces", compression=Compression.Gzip, timeout=60)
    traced = Traced(hub, request.node.name, request.param(exporter))
    yield traced
    traced.provider.shutdown()


def get_weather(city: str) -> str:
    """Say what the weather is."""
    return "sunny"


async def test_parallel_tools_and_a_subagent(traced):
    scout = traced.agent("scout", get_weather)

    async def ask_scout() -> str:
        return (await scout.run("Look outside")).output

    result = await traced.agent("planner", get_weather, ask_scout).run("Plan a day")
    planner, child = traced.runs()
    assert (planner["status"], planner["prompt"]) == ("completed", "Plan a day")
    assert sorted(tools(planner)) == [("ask_scout", "ok"), ("get_weather", "ok")]
    assert (planner["llmCalls"], planner["usage"]["input"]) == (2, result.usage.input_tokens)
    assert (child["agent"], child["parentId"]) == ("scout", planner["id"])
    assert child["parentToolCallId"].endswith("ask_scout")
    assert (child["status"], tools(child)) == ("completed", [("get_weather", "ok")])


async def test_a_tool_error(traced):
    def boom() -> str:
        raise ValueError("station offline")

    with pytest.raises(ValueError, match="station offline"):
        await traced.agent("planner", boom).run("Plan a day")
    (run,) = traced.runs()
    assert (run["status"], run["error"]) == ("failed", "ValueError: station offline")
    assert tools(run) == [("boom", "error")]


async def test_a_hanging_tool_shows_and_alerts_until_it_is_cancelled(processed, hub):
    async def hang(city: str) -> str:
        await asyncio.Event().wait()

    def alerts():
        return [a for a in hub.get("/api/live")["alerts"] if a["source"] == processed.source]

    task = asyncio.create_task(processed.agent("planner", hang).run("Plan a day"))
    (alert,) = await asyncio.to_thread(hub.wait_for, alerts)
    assert (alert["kind"], alert["toolName"]) == ("tool_slow", "hang")
    (run,) = live(hub, source=processed.source)
    assert [tool["args"] for tool in run["tools"]] == [{"city": "a"}]
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    processed.runs()
    assert alerts() == []


@pytest.mark.parametrize("says_at", ["start", "end"])
def test_a_hang_shows_when_a_span_starts_with_only_its_name(processed, hub, says_at):
    """Strands sets a span's attributes just after its start, and Google ADK a tool's at its end."""
    call = {**TOOL, "gen_ai.tool.name": "work", "gen_ai.tool.call.arguments": '{"port": "Leith"}'}
    chat = {**CHAT, "gen_ai.response.model": "gpt-4o"}

    def now():
        return hub.get("/api/live", source=processed.source)

    with processed.span("invoke_agent planner"), processed.span("execute_event_loop_cycle"):
        with processed.span("chat") as model:
            hub.wait_for(lambda: any(run["llmInFlight"] for run in now()["runs"]))
            model.set_attributes(chat)
        with processed.span("execute_tool work") as tool:
            tool.set_attributes(call if says_at == "start" else {})
            (alert,) = hub.wait_for(lambda: now()["alerts"])
            tool.set_attributes(call)
        with processed.span("execute_tool (merged)"):
            assert processed.provider.force_flush()
    assert (alert["kind"], alert["agent"], alert["toolName"]) == ("tool_slow", "planner", "work")
    (run,) = processed.runs()
    model, tool = run["calls"]
    assert (run["status"], model["model"], tool["args"]) == (
        "completed",
        "gpt-4o",
        {"port": "Leith"},
    )


def test_a_model_call_ends_with_its_own_span_though_one_around_it_stays_open(processed, hub):
    """Google ADK keeps `call_llm` open while the tools run."""
    with processed.span("invoke_agent planner"), processed.span("call_llm") as outer:
        with processed.span("generate_content m", attributes=CHAT):
            pass
        outer.set_attribute("gen_ai.request.model", "m")
        assert processed.provider.force_flush()
        assert [run["llmInFlight"] for run in live(hub, source=processed.source)] == [False]
    (run,) = processed.runs()
    assert run["llmCalls"] == 1


def test_a_model_s_input_may_be_set_after_its_span_has_started(processed, hub, monkeypatch):
    monkeypatch.setattr("hub.integrations.otel._SECOND_LOOK_SECONDS", 5)
    with processed.span("openai.chat", attributes=CHAT) as model:
        model.set_attributes({"gen_ai.prompt.0.role": "user", "gen_ai.prompt.0.content": "When?"})
    (run,) = processed.runs()
    sent = hub.get(f"/api/runs/{run['id']}/calls/{run['calls'][0]['n']}")["input"]
    assert sent == {"messages": [{"role": "user", "content": "When?"}]}


def test_arguments_that_come_at_the_end_are_masked_too(processed):
    with processed.span("execute_tool login") as tool:
        assert processed.provider.force_flush()
        tool.set_attributes({**TOOL, "gen_ai.tool.call.arguments": '{"password": "plain"}'})
    assert processed.runs()[0]["calls"][0]["args"] == {"password": "[redacted]"}


def test_a_span_that_is_only_named_like_a_model_call_is_none(processed):
    with processed.span("POST /chat"), processed.span("chat"):
        assert processed.runs() == []
    assert processed.runs() == []


async def test_approval_waits_until_the_conversation_goes_on(processed, hub):
    agent = processed.agent("planner", Tool(get_weather, requires_approval=True))
    first = await agent.run("Plan a day", output_type=[str, DeferredToolRequests])
    assert processed.provider.force_flush()
    (waiting,) = live(hub, source=processed.source)
    assert (waiting["status"], "get_weather" in waiting["waitReason"]) == ("waiting", True)
    approved = first.output.build_results(approve_all=True)
    await agent.run(message_history=first.all_messages(), deferred_tool_results=approved)
    (run,) = processed.runs()
    assert (run["id"], run["status"]) == (waiting["id"], "completed")
    assert (run["llmCalls"], tools(run)) == (2, [("get_weather", "ok")])


class ToolUsingModel(GenericFakeChatModel):
    def bind_tools(self, tools, **options):
        return self


def langchain_agent(name, tool):
    usage = {"input_tokens": 11, "output_tokens": 3, "total_tokens": 14}
    call = {"name": tool.__name__, "args": {"city": "Northville"}, "id": "call_0"}
    script = [AIMessage("", tool_calls=[call], usage_metadata=usage), AIMessage("All done")]
    return create_agent(ToolUsingModel(messages=iter(script)), [tool], name=name)


def test_openinference_with_a_subagent(traced, monkeypatch):
    monkeypatch.setenv("LANGSMITH_TRACING", "false")

    def ask_agent(city: str) -> str:
        """Ask the scout."""
        langchain_agent("scout", get_weather).invoke({"messages": [("user", city)]})
        return "asked"

    instrumentor = LangChainInstrumentor()
    instrumentor.instrument(tracer_provider=traced.provider)
    try:
        config = {"configurable": {"thread_id": "thread-1"}}
        langchain_agent("planner", ask_agent).invoke({"messages": [("user", "Plan")]}, config)
    finally:
        instrumentor.uninstrument()
    planner, scout = traced.runs()
    assert (planner["agent"], planner["sessionId"]) == ("planner", "thread-1")
    assert (planner["llmCalls"], planner["usage"]["input"]) == (2, 11)
    assert (planner["prompt"], planner["output"]) == ("Plan", "All done")
    assert (tools(planner), tools(scout)) == ([("ask_agent", "ok")], [("get_weather", "ok")])
    assert (scout["agent"], scout["parentId"]) == ("scout", planner["id"])


def test_calls_with_no_agent_belong_to_their_root(traced):
    with traced.span("GET /health"), traced.span("SELECT"):
        pass
    with traced.span("POST /ask"):
        with traced.span("chat", attributes=CHAT), traced.span("sdk chat", attributes=CHAT):
            pass
        with traced.span("outer", attributes=TOOL), traced.span("inner", attributes=TOOL):
            pass
    (run,) = traced.runs()
    assert (run["name"], run["agent"], run["llmCalls"]) == ("POST /ask", traced.source, 1)
    assert sorted(tools(run)) == [("inner", "ok"), ("outer", "ok")]


def test_a_model_error(traced):
    with pytest.raises(TimeoutError), traced.span("chat", attributes=CHAT):
        raise TimeoutError("no answer")
    (run,) = traced.runs()
    assert (run["status"], run["calls"][0]["error"]) == ("failed", "TimeoutError: no answer")


async def test_a_client_without_content_sends_none(hub):
    with Client(hub.url, source="private", content=False) as client:
        traced = Traced(hub, "private", HubSpanProcessor(client))
        await traced.agent("planner", get_weather).run("Plan a secret day")
        (run,) = traced.runs()
    assert tools(run) == [("get_weather", "ok")]
    stored = json.dumps([run, hub.get(f"/api/runs/{run['id']}/events")])
    assert "secret" not in stored
    assert "sunny" not in stored


def test_a_failure_in_the_processor_does_not_reach_the_agent(hub, caplog):
    class Broken(Client):
        def emit(self, *args, **kwargs):
            raise RuntimeError("broken")

    with Broken(hub.url) as client:
        traced = Traced(hub, "broken", HubSpanProcessor(client))
        with traced.span("chat", attributes=CHAT):
            pass
    assert [str(record.exc_info[1]) for record in caplog.records] == ["broken", "broken"]


def test_two_instrumentations_side_by_side_count_once(traced):
    tokens = {"gen_ai.usage.input_tokens": 100, "gen_ai.usage.output_tokens": 10}
    first, second = map(traced.provider.get_tracer, ("one", "another"))
    with traced.span("invoke_agent planner", attributes={"gen_ai.operation.name": "invoke_agent"}):
        # With its input known, a call is reported as it starts.
        known = CHAT | tokens | {"gen_ai.request.temperature": 0.5}
        for span in [tracer.start_span("chat", attributes=known) for tracer in (first, second)]:
            span.end()
    (run,) = traced.runs()
    assert (run["llmCalls"], run["usage"]["input"]) == (1, 100)


@pytest.mark.parametrize("span_first", [False, True])
def test_a_request_that_a_client_also_reports_counts_once(hub, traced, span_first):
    def report(client, response_id):
        with client.run(traced.source) as run, run.model_call("gpt-4o") as call:
            call.usage(input=1000, output=100)
            call.response_id = response_id
        assert client.flush()

    same = f"chatcmpl-{traced.source}"
    tokens = {"gen_ai.usage.input_tokens": 1000, "gen_ai.usage.output_tokens": 100}
    known = CHAT | tokens | {"gen_ai.request.model": "gpt-4o", "gen_ai.response.id": same}
    with Client(hub.url, source=traced.source) as client:
        span = traced.provider.get_tracer("test").start_span("chat", attributes=known)
        # Its end is put off, so that the two overlap in time however slow the machine is.
        span_end = time.time_ns() + 60 * 10**9
        if not span_first:
            report(client, same)
        span.end(span_end)
        assert traced.provider.force_flush()
        if span_first:
            report(client, same)
        # A server that repeats its ids still gets each of the client's calls counted.
        report(client, same)
    runs = traced.runs()
    assert sum(run["llmCalls"] for run in runs) == 2
    assert sum(run["costUsd"] for run in runs) == pytest.approx(0.007)
    (group,) = hub.get("/api/stats/usage", source=traced.source, by="model")["groups"]
    assert (group["llmCalls"], group["costUsd"]) == (2, pytest.approx(0.007))


@pytest.mark.parametrize("slow", ["neither", "the asking", "the call", "both"])
def test_an_adk_call_waits_for_its_confirmation_and_goes_on_in_the_same_run(processed, slow):
    def attempt(result, is_slow):
        agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "pilot"}
        agent["gen_ai.conversation.id"] = processed.source
        with (
            processed.span("pilot", attributes=agent),
            processed.span("execute_tool tides") as span,
        ):
            if is_slow:
                processed.provider.force_flush()
            # ADK says which call it is only as the span ends.
            span.set_attributes({**TOOL, "gen_ai.tool.call.result": json.dumps(result)})
            span.set_attribute("gcp.vertex.agent.event_id", "e1")

    attempt({"error": "This tool call requires confirmation."}, slow in ("the asking", "both"))
    processed.provider.force_flush()
    (run,) = runs(processed.hub, source=processed.source)
    assert (run["status"], tools(run)) == ("waiting", [("tides", None)])
    attempt({"result": "six"}, slow in ("the call", "both"))
    (run,) = processed.runs()
    assert (run["status"], tools(run)) == ("completed", [("tides", "ok")])
    assert [step["outcome"] for step in run["turns"] + run["waits"]] == ["ok"] * 3
