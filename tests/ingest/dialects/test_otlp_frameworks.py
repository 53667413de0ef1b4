"""What the hub says of real frameworks' spans, which `scripts/record_spans.py` recorded.

Each request to the scripted model used 1,000 input tokens, 200 of them cached, and 100 for output.
"""

import gzip

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from hub.ingest.dialects.otlp.body import PROTOBUF
from tests.hubs import ThreadHub
from tests.ingest.dialects.runtimes import RECORDINGS, post, runs, tools

PROMPT, ANSWER = "When is high tide?", "High tide is at six"
COST_OF_A_REQUEST = 0.00325


@pytest.fixture(scope="module")
def hub():
    with ThreadHub() as started:
        yield started


def spans_of(name):
    """Each span with its scope, in the order in which they ended."""
    body = gzip.decompress((RECORDINGS / "otlp" / f"{name}.pb.gz").read_bytes())
    (resource,) = ExportTraceServiceRequest.FromString(body).resource_spans
    spans = [(group.scope, span) for group in resource.scope_spans for span in group.spans]
    return sorted(spans, key=lambda pair: pair[1].end_time_unix_nano)


@pytest.fixture(params=["together", "apart"])
def send(request, hub):
    def send(spans):
        source = request.node.name
        for group in [spans] if request.param == "together" else [[one] for one in spans]:
            scopes = [{"scope": scope, "spans": [span]} for scope, span in group]
            body = ExportTraceServiceRequest(resource_spans=[{"scope_spans": scopes}])
            headers = {"Content-Type": PROTOBUF}
            answer = post(hub, "/v1/traces", body.SerializeToString(), headers, source=source)
            assert (answer.status_code, answer.content) == (200, b"")
        return sorted(runs(hub, source=source), key=lambda run: run["agent"])

    return send


def assert_requests(run, count):
    assert (run["llmCalls"], run["unpricedCalls"], run["status"]) == (count, 0, "completed")
    assert (run["usage"]["input"], run["usage"]["cacheRead"]) == (1000 * count, 200 * count)
    assert run["costUsd"] == pytest.approx(COST_OF_A_REQUEST * count)


def tool_calls(run):
    return [(c["toolName"], c["args"], c["result"]) for c in run["calls"] if c["kind"] == "tool"]


@pytest.mark.parametrize("name", ["crewai", "crewai-events", "crewai-openllmetry"])
def test_a_crew_is_one_tree_with_a_run_for_each_task(send, name):
    crew, pilot, writer = send(spans_of(name))
    assert [run["agent"] for run in (crew, pilot, writer)] == ["harbour", "pilot", "writer"]
    assert pilot["parentId"] == writer["parentId"] == crew["id"]
    assert (crew["output"], crew["totalCostUsd"]) == (ANSWER, pytest.approx(3 * COST_OF_A_REQUEST))
    assert_requests(pilot, 2)
    assert_requests(writer, 1)
    # OpenLLMetry has no span for a tool, and no prompt on a crew's.
    if name != "crewai-openllmetry":
        assert (crew["prompt"], writer["prompt"]) == (PROMPT, "Say it briefly.")
        assert tool_calls(pilot) == [("tides", {"port": "Dover"}, "six")]


@pytest.mark.parametrize("name", ["llamaindex", "llamaindex-twice"])
def test_a_llama_index_agent_has_its_own_name_and_each_call_once(send, name):
    (run,) = send(spans_of(name))
    assert (run["agent"], run["prompt"], run["output"]) == ("pilot", PROMPT, ANSWER)
    assert_requests(run, 2)
    assert tool_calls(run) == [("tides", {"port": "Dover"}, "six")]


def test_a_retriever_is_a_tool(send):
    (run,) = send(spans_of("llamaindex-query"))
    assert_requests(run, 1)
    ((name, query, (document,)),) = tool_calls(run)
    assert (name, query, document["content"]) == ("VectorIndexRetriever.retrieve", PROMPT, "Six")


@pytest.mark.parametrize("name", ["adk-confirmation", "adk-confirmation-v1"])
def test_an_adk_call_waits_for_its_confirmation_and_goes_on_in_the_same_run(send, name):
    spans = spans_of(name)
    asking = [pair for pair in spans if pair[1].trace_id == spans[0][1].trace_id]
    (run,) = send(asking)
    assert (run["agent"], run["status"], tools(run)) == ("pilot", "waiting", [("tides", None)])
    assert [(wait["ask"], wait["toolCallId"]) for wait in run["waits"]] == [("approval", "c1")]
    (run,) = send(spans[len(asking) :])
    assert_requests(run, 2)
    assert tool_calls(run) == [("tides", {"port": "Dover"}, {"result": "six"})]
    assert [step["outcome"] for step in run["turns"] + run["waits"]] == ["ok"] * 3


def test_an_adk_call_that_is_rejected_is_denied(send):
    spans = spans_of("adk-confirmation")
    for attribute in (attribute for _, span in spans for attribute in span.attributes):
        if attribute.key == "gen_ai.tool.call.result" and "six" in attribute.value.string_value:
            attribute.value.string_value = '{"error": "This tool call is rejected."}'
    (run,) = send(spans)
    assert [call["denied"] for call in run["calls"] if call["kind"] == "tool"] == [True]
    assert (run["status"], run["errors"]) == ("completed", 0)


def test_adk_under_openinference(send):
    (run,) = send(spans_of("adk-openinference"))
    assert (run["agent"], tools(run)) == ("pilot", [("tides", "ok")])
    assert_requests(run, 2)


@pytest.mark.parametrize("name", ["litellm", "litellm-v2"])
def test_litellm_s_own_cost(send, name):
    (run,) = send(spans_of(name))
    assert (run["llmCalls"], run["costUsd"]) == (1, pytest.approx(0.01825))
    assert (run["usage"]["cacheRead"], run["labels"].keys()) == (200, {"runtime", "traceId"})
