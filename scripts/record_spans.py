"""Record what a real framework exports, for `tests/ingest/dialects/test_otlp_frameworks.py`.

    python scripts/record_spans.py crewai

Run it in an environment of its own, with the packages that the scene's docstring names, and
`opentelemetry-exporter-otlp-proto-http`. The model is a script on loopback. With `HUB_URL` set, the
spans also go to that hub as they end.
"""

import asyncio
import gzip
import json
import os
import sys
import tempfile
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from typing import Any

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

RECORDINGS = Path(__file__).parent.parent / "tests/data/recordings/otlp"
PROMPT, ANSWER, MODEL = "When is high tide?", "High tide is at six", "gpt-4o"
ENVIRONMENT = {
    "OPENAI_API_KEY": "made-up",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
requests: list[dict[str, Any]] = []


class Model(BaseHTTPRequestHandler):
    """Calls the first tool that it is offered, and answers once it has a result."""

    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        requests.append(asked)
        message: dict[str, Any] = {"role": "assistant", "content": ANSWER}
        if asked.get("tools") and not any(m["role"] == "tool" for m in asked["messages"]):
            function = {
                "name": asked["tools"][0]["function"]["name"],
                "arguments": '{"port": "Dover"}',
            }
            call = {"index": 0, "id": f"c{len(requests)}", "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
        usage: dict[str, Any] = {"prompt_tokens": 1000, "completion_tokens": 100}
        usage |= {"total_tokens": 1100, "prompt_tokens_details": {"cached_tokens": 200}}
        choice = {"index": 0, "finish_reason": "stop" if message["content"] else "tool_calls"}
        answer = {"id": f"chatcmpl-{len(requests)}", "created": 1, "model": asked["model"]}
        answer["object"] = "chat.completion.chunk" if asked.get("stream") else "chat.completion"
        if asked.get("stream"):
            chunks = [answer | {"choices": [choice | {"delta": message}]}]
            # As OpenAI does, a stream has usage only if it was asked for.
            if asked.get("stream_options", {}).get("include_usage"):
                chunks.append(answer | {"choices": [], "usage": usage})
            body = "".join(f"data: {data}\n\n" for data in [*map(json.dumps, chunks), "[DONE]"])
        else:
            body = json.dumps(answer | {"choices": [choice | {"message": message}], "usage": usage})
        self.send_response(200)
        kind = "text/event-stream" if asked.get("stream") else "application/json"
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_: object) -> None:
        pass


def tides(port: str) -> str:
    """Give the time of high tide at a port."""
    return "six"


def _openinference(module: str, name: str, **options: Any) -> None:
    instrumentor = getattr(import_module(f"openinference.instrumentation.{module}"), name)
    instrumentor().instrument(**options)


def _crew() -> None:
    crew = import_module("crewai")
    tool = import_module("crewai.tools").tool("tides")(tides)
    common = {"goal": "Help", "backstory": "A sailor", "llm": MODEL}
    pilot = crew.Agent(role="pilot", tools=[tool], **common)
    writer = crew.Agent(role="writer", **common)
    tasks = [
        crew.Task(description=PROMPT, expected_output="A time", agent=pilot),
        crew.Task(description="Say it briefly.", expected_output="A line", agent=writer),
    ]
    crew.Crew(name="harbour", agents=[pilot, writer], tasks=tasks).kickoff()
    import_module("crewai.events").crewai_event_bus.flush()


def crewai() -> None:
    """crewai, openinference-instrumentation-crewai and openinference-instrumentation-openai"""
    _openinference("crewai", "CrewAIInstrumentor")
    _openinference("openai", "OpenAIInstrumentor")
    _crew()


def crewai_events() -> None:
    """crewai and openinference-instrumentation-crewai"""
    _openinference("crewai", "CrewAIInstrumentor", use_event_listener=True)
    _crew()


def crewai_openllmetry() -> None:
    """crewai, opentelemetry-instrumentation-crewai and opentelemetry-instrumentation-openai"""
    import_module("opentelemetry.instrumentation.openai").OpenAIInstrumentor().instrument()
    import_module("opentelemetry.instrumentation.crewai").CrewAIInstrumentor().instrument()
    _crew()


def _llama_llm(**options: Any) -> Any:
    return import_module("llama_index.llms.openai").OpenAI(MODEL, **options)


def _llama_agent(llm: Any, **options: Any) -> None:
    async def ask() -> None:
        kind = import_module("llama_index.core.agent.workflow").FunctionAgent
        await kind(name="pilot", tools=[tides], llm=llm, **options).run(PROMPT)

    asyncio.run(ask())


def llamaindex() -> None:
    """llama-index-llms-openai and openinference-instrumentation-llama-index"""
    _openinference("llama_index", "LlamaIndexInstrumentor")
    _llama_agent(_llama_llm(), streaming=False)


def llamaindex_twice() -> None:
    """The same, and openinference-instrumentation-openai. The agent streams, as is its default."""
    _openinference("llama_index", "LlamaIndexInstrumentor")
    _openinference("openai", "OpenAIInstrumentor")
    _llama_agent(_llama_llm(additional_kwargs={"stream_options": {"include_usage": True}}))


def llamaindex_query() -> None:
    """llama-index-llms-openai and openinference-instrumentation-llama-index"""
    core = import_module("llama_index.core")
    core.Settings.embed_model = core.MockEmbedding(embed_dim=2)
    index = core.VectorStoreIndex([import_module("llama_index.core.schema").TextNode(text="Six")])
    _openinference("llama_index", "LlamaIndexInstrumentor")
    index.as_query_engine(llm=_llama_llm()).query(PROMPT)


def _adk(*, confirm: bool) -> None:
    agents, types = import_module("google.adk.agents"), import_module("google.genai.types")
    model = import_module("google.adk.models.lite_llm").LiteLlm(f"openai/{MODEL}")
    tool = import_module("google.adk.tools").FunctionTool(tides, require_confirmation=confirm)
    agent = agents.Agent(name="pilot", model=model, tools=[tool])
    runner = import_module("google.adk.runners").InMemoryRunner(agent, app_name="harbour")

    async def ask() -> None:
        who = {"user_id": "ada", "session_id": "s1"}
        await runner.session_service.create_session(app_name="harbour", **who)
        message = types.Content(role="user", parts=[types.Part(text=PROMPT)])
        events = [event async for event in runner.run_async(new_message=message, **who)]
        for call in (call for event in events for call in event.get_function_calls()):
            if call.name == "adk_request_confirmation":
                yes = {"id": call.id, "name": call.name, "response": {"confirmed": True}}
                message = types.Content(role="user", parts=[types.Part(function_response=yes)])
                async for _ in runner.run_async(new_message=message, **who):
                    pass

    asyncio.run(ask())


def adk_confirmation() -> None:
    """google-adk and litellm"""
    os.environ["OTEL_SEMCONV_STABILITY_OPT_IN"] = "gen_ai_latest_experimental"
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
    _adk(confirm=True)


def adk_confirmation_v1() -> None:
    """google-adk and litellm, with the older form of ADK's spans"""
    os.environ["ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN"] = "1"
    _adk(confirm=True)


def adk_openinference() -> None:
    """google-adk, litellm and openinference-instrumentation-google-adk"""
    _openinference("google_adk", "GoogleADKInstrumentor")
    _adk(confirm=False)


def litellm(callback: Any = "otel") -> None:
    """litellm. The price is the application's own, which the hub cannot know."""
    library = import_module("litellm")
    library.callbacks = [callback]
    prices = {"input_cost_per_token": 1e-5, "output_cost_per_token": 1e-4}

    async def ask() -> None:
        messages = [{"role": "user", "content": PROMPT}]
        answer = await library.acompletion(MODEL, messages, **prices)
        print("LiteLLM's cost:", answer._hidden_params["response_cost"])
        # It writes its spans in the background.
        await asyncio.sleep(2)

    asyncio.run(ask())


def litellm_v2() -> None:
    """litellm, with the newer form of its spans"""
    logger = import_module("litellm.integrations.otel.logger").OpenTelemetryV2
    litellm(logger(tracer_provider=trace.get_tracer_provider()))


SCENES: dict[str, Callable[[], None]] = {
    scene.__name__.replace("_", "-"): scene
    for scene in (
        *(crewai, crewai_events, crewai_openllmetry),
        *(llamaindex, llamaindex_twice, llamaindex_query),
        *(adk_confirmation, adk_confirmation_v1, adk_openinference, litellm, litellm_v2),
    )
}


def record(name: str) -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}/v1"
    os.environ.update(ENVIRONMENT, OPENAI_BASE_URL=address, OPENAI_API_BASE=address)
    provider, memory = (
        TracerProvider(resource=Resource({"service.name": name})),
        InMemorySpanExporter(),
    )
    provider.add_span_processor(SimpleSpanProcessor(memory))
    if hub := os.environ.get("HUB_URL"):
        provider.add_span_processor(SimpleSpanProcessor(OTLPSpanExporter(f"{hub}/v1/traces")))
    trace.set_tracer_provider(provider)
    with tempfile.TemporaryDirectory() as home:
        os.environ["HOME"] = home
        SCENES[name]()
    spans = memory.get_finished_spans()
    body = encode_spans(spans).SerializeToString()
    (RECORDINGS / f"{name}.pb.gz").write_bytes(gzip.compress(body, mtime=0))
    print(f"{name}: {len(requests)} model requests, {len(spans)} spans")


if __name__ == "__main__":
    record(sys.argv[1])
