"""What each tracing library really exports, and the inputs that have been misread."""

import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from hub.ingest.dialects.otlp.body import JSON, PROTOBUF
from tests.hubs import ThreadHub
from tests.ingest.dialects.runtimes import RECORDINGS, body_of, live, model_calls, post, runs, tools
from tests.support import DATA

PROMPT, ANSWER = "When is high tide?", "High tide is at six"


@pytest.fixture(scope="module")
def hub():
    with ThreadHub() as started:
        yield started


@pytest.fixture
def export(hub, request):
    def export(*bodies, form=JSON):
        source = request.node.name
        for body in bodies:
            response = post(hub, "/v1/traces", body, {"Content-Type": form}, source=source)
            assert (response.status_code, response.content in (b"", b"{}")) == (200, True)
        return runs(hub, source=source)

    return export


def recorded(export, name, apart=False):
    body = (RECORDINGS / "otlp" / name).read_bytes()
    if name.endswith(".json"):
        (scope,) = json.loads(body)["resourceSpans"][0]["scopeSpans"]
        return export(*map(body_of, scope["spans"])) if apart else export(body)
    groups = ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans
    spans = sorted((s for group in groups for s in group.spans), key=lambda s: s.end_time_unix_nano)
    alone = [
        ExportTraceServiceRequest(resource_spans=[{"scope_spans": [{"spans": [span]}]}])
        for span in spans
    ]
    return export(*([one.SerializeToString() for one in alone] if apart else [body]), form=PROTOBUF)


def sample(export, name):
    return export((DATA / "inputs" / f"{name}.otlp.json").read_bytes())


def span(attributes, number=1):
    pairs = [{"key": key, "value": {"stringValue": str(v)}} for key, v in attributes.items()]
    return {"traceId": f"{number:032x}", "spanId": f"{number:016x}", "attributes": pairs}


def whole(hub, run, call):
    return hub.get(f"/api/runs/{run['id']}/calls/{call['n']}")


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize(
    ("name", "model", "labels"),
    [
        ("strands.pb", "gpt-4o-mini", {"tags": "a,b"}),
        ("strands-latest.pb", "gpt-4o-mini", {"tags": "a,b"}),
        ("openllmetry.pb", "gpt-4o-2024-08-06", {"team": "ops"}),
        ("vercel-ai-5.json", "gpt-4o-2024-08-06", {"team": "ops"}),
        ("vercel-ai-6.json", "gpt-4o-2024-08-06", {"team": "ops"}),
        ("vercel-ai-7-legacy.json", "gpt-4o-2024-08-06", {"team": "ops"}),
        ("vercel-ai-7.json", "gpt-4o-2024-08-06", None),
    ],
)
def test_a_recording_is_one_whole_run(export, hub, name, model, labels, apart):
    (run,) = recorded(export, name, apart)
    assert (run["agent"], run["status"]) == ("planner", "completed")
    assert (run["prompt"], run["output"].strip()) == (PROMPT, ANSWER)
    (tool,) = [call for call in run["calls"] if call["kind"] == "tool"]
    assert (tool["toolName"], tool["args"], tool["result"]) == ("tides", {"port": "Leith"}, "06:12")
    first, last = model_calls(run)
    assert (first["model"], last["content"]) == (model, ANSWER)
    assert [run["usage"][part] for part in ("input", "output", "cacheRead")] == [2000, 200, 800]
    assert run["costUsd"] == pytest.approx(0.00036 if model == "gpt-4o-mini" else 0.006)
    asked = {"id": "c1", "name": "tides", "args": {"port": "Leith"}}
    assert first["toolCalls"] == [asked]
    assert whole(hub, run, last)["input"]["messages"] == [
        {"role": "user", "content": PROMPT},
        {"role": "assistant", "content": "", "toolCalls": [asked]},
        {"role": "tool", "content": "06:12", "toolCallId": "c1"},
    ]
    first = whole(hub, run, first)
    assert first["input"]["system"] == "Be brief."
    if "strands" not in name:
        assert first["input"]["parameters"] == {"temperature": 0.5}
        assert [tool["name"] for tool in first["input"]["tools"]] == ["tides"]
    if labels:
        assert run["sessionId"] == "s1"
        assert run["labels"].items() >= {"userId": "u7", **labels}.items()


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("name", ["adk.pb", "adk-content.pb"])
def test_google_adk_counts_each_call_once(export, hub, name, apart):
    (run,) = [run for run in recorded(export, name, apart) if run["calls"]]
    assert live(hub, source=run["source"]) == []
    assert (run["agent"], run["sessionId"], run["status"]) == ("planner", "s1", "completed")
    assert (tools(run), run["llmCalls"]) == ([("tides", "ok")] * 2, 2)
    usage = {"input": 2000, "output": 240, "cacheRead": 800, "cacheWrite": 0, "thinking": 40}
    assert run["usage"].items() >= usage.items()
    assert run["costUsd"] > 0


def test_google_adk_s_content(export, hub):
    (run,) = recorded(export, "adk-content.pb")
    assert (run["prompt"], run["output"]) == (PROMPT, ANSWER)
    first, leith, *_ = run["calls"]
    assert (leith["args"], leith["result"]) == ({"port": "Leith"}, {"result": "06:12"})
    first = whole(hub, run, first)
    assert first["input"]["system"].startswith("Be brief.")
    assert first["input"]["parameters"] == {"temperature": 0.5}
    assert [tool["name"] for tool in first["input"]["tools"]] == ["tides"]
    assert [call["args"]["port"] for call in first["toolCalls"]] == ["Leith", "Brest"]


def test_openllmetry_s_numbered_attributes(export, hub):
    attributes = {
        "llm.request.type": "chat",
        **{f"gen_ai.prompt.{n}.role": "user" for n in range(11)},
        **{f"gen_ai.prompt.{n}.content": f"Line {n}" for n in range(11)},
        "llm.request.functions.0.name": "tides",
        "gen_ai.completion.0.content": "Looking",
        "gen_ai.completion.0.tool_calls.0.name": "tides",
        "gen_ai.completion.0.tool_calls.0.arguments": '{"port": "Leith"}',
    }
    (run,) = export(body_of(span(attributes)))
    call = whole(hub, run, run["calls"][0])
    assert (run["prompt"], call["content"], call["usage"]) == ("Line 10", "Looking", None)
    assert call["input"]["tools"] == [{"name": "tides"}]
    assert call["toolCalls"] == [{"name": "tides", "args": {"port": "Leith"}}]


def test_openinference_s_metadata_and_tags_are_labels(export):
    metadata = {"team": "ops", "beta": True, "langgraph_step": 3, "nested": {"a": 1}}
    attributes = {"openinference.span.kind": "LLM", "user.id": "u7", "tag.tags": '["a", "b"]'}
    (run,) = export(body_of(span(attributes | {"metadata": json.dumps(metadata)})))
    del run["labels"]["traceId"], run["labels"]["runtime"]
    assert run["labels"] == {"userId": "u7", "tags": "a,b", "team": "ops", "beta": "true"}


def test_more_metadata_than_there_can_be_labels_loses_no_run(export):
    metadata = json.dumps({"x" * 2000: 1} | {f"name{n}": n for n in range(100)})
    (run,) = export(body_of(span({"gen_ai.operation.name": "chat", "metadata": metadata})))
    assert (run["llmCalls"], run["labels"]["name0"]) == (1, "0")


def test_every_name_of_the_cache_s_counts(export):
    costs = [run["costUsd"] for run in sample(export, "cache_attribute_names")]
    assert costs == pytest.approx([0.11025] * 3)


def test_parts_that_their_totals_left_out(export):
    costs = [run["costUsd"] for run in sample(export, "usage_parts_outside_totals")]
    assert costs == pytest.approx([0.11025, 0.0108])


def test_the_text_beside_an_image_is_the_prompt(export):
    assert [run["prompt"] for run in sample(export, "image_before_text")] == ["Which buoy is this?"]


def test_merged_tools_are_no_tool(export):
    calls = [call for run in sample(export, "adk_merged") for call in run["calls"]]
    assert [(call["toolName"], call["args"]) for call in calls] == [("tides", {"port": "Leith"})]


def test_a_tool_inside_its_model_call_s_span(export):
    (run,) = sample(export, "vercel_ai_5")
    assert (tools(run), run["usage"]["cacheRead"]) == ([("tide", "ok")], 8000)


def test_spans_that_mean_nothing_to_the_hub_are_counted(export, hub, request):
    others = [span({"db.system": "sqlite"}, number) for number in (1, 2, 3)]
    assert export(body_of(*others[:2])) == []
    assert len(export(body_of(others[2], span({"gen_ai.operation.name": "chat"}, 4)))) == 1
    (source,) = [s for s in hub.get("/api/sources")["sources"] if s["name"] == request.node.name]
    assert (source["ignored"], source["refused"]) == (3, 0)


def test_an_export_may_be_larger_than_a_frame(export, hub):
    attributes = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": "word " * 40_000}
    spans = [
        span(attributes) | {"spanId": f"{n + 2:016x}", "parentSpanId": "1" * 16} for n in range(100)
    ]
    assert [run["llmCalls"] for run in export(body_of(*spans))] == [100]
    too_large = post(hub, "/v1/traces", b" " * (64 * 2**20 + 1), {"Content-Type": JSON})
    assert too_large.status_code == 413
