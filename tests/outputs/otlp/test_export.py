import json

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Status

from hub.settings import load_settings
from hub.wire.base import InvalidInputError
from tests.history.worked_case import EVENING, SYSTEM, model_call, send_worked_case
from tests.ingest.dialects.runtimes import post
from tests.outputs.notify.receiver import Receiver
from tests.support import PATIENCE, call, event, only_run, tool_end, tool_start

FOREVER = ("--retain", "9999d")


def spans_in(requests):
    decoded = (ExportTraceServiceRequest.FromString(request.body) for request in requests)
    scopes = (s for each in decoded for r in each.resource_spans for s in r.scope_spans)
    return [span for scope in scopes for span in scope.spans]


def attributes(span):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}


def status(hub, **wanted):
    def reached():
        now = hub.get("/api/otlp-export")
        return wanted.items() <= now.items() and now

    return hub.wait_for(reached, PATIENCE)


def delegation():
    child = {"agent": "reader", "parentRunId": "top", "parentToolCallId": "c1"}
    return [
        event("turn_start", "top", {"agent": "lead"}, userPrompt="Find the kelp"),
        tool_start(name="delegate", run="top", args={"to": "kelp"}),
        event("run_start", "kid", child),
        *model_call("kid", "small", 0.5, input={"system": "kelp"}, content="kelp"),
        event("run_end", "kid"),
        tool_end(run="top", error="No kelp"),
        event("error.fatal", "top", error="Out of kelp"),
    ]


def test_a_second_hub_gets_the_same_runs(start_hub):
    copy = start_hub("--token", "secret-token")
    header = ("--otlp-export-header", "Authorization=Bearer secret-token")
    hub = start_hub("--otlp-export", copy.url, *header, *FOREVER)
    send_worked_case(hub)
    hub.send(delegation())
    hub.send([event("run_end", "stopped", {"agent": "stopped"}, status="cancelled")], "other")
    hub.send([event("turn_start", "gone", {"agent": "gone"}, userPrompt="Dig")], "other")
    ending = f"/api/runs/{only_run(hub, runId='gone')['id']}/commands"
    call(hub, "POST", ending, json={"action": "end"})
    status(hub, behind=0, state="ok", rejectedSpans=0)

    def comparable(hub):
        listed = hub.get("/api/runs")["runs"]
        agents, runs = {run["id"]: run["agent"] for run in listed}, []
        for run in (hub.get(f"/api/runs/{id}") for id in agents):
            calls = [hub.get(f"/api/runs/{run['id']}/calls/{c['n']}") for c in run["calls"]]
            for tool in (t for c in calls for t in (c.get("input") or {}).get("tools", ())):
                # The conventions give every tool a type.
                tool.setdefault("type", "function")
            of_call = "kind outcome model usage costUsd input toolName args result error".split()  # noqa: SIM905
            of_run = "source agent sessionId status error usage costUsd totalCostUsd".split()  # noqa: SIM905
            # A span that failed needs a message, even if its run gave none.
            run["error"] = run["error"] or (run["status"] == "failed" and "failed")
            runs.append(
                {name: run[name] for name in of_run}
                | {"parent": (agents.get(run["parentId"]), run["parentToolCallId"])}
                | {
                    "said": [
                        (t["userPrompt"], t["finalContent"])
                        for t in run["turns"][:1]
                        if t["userPrompt"]
                    ]
                }
                | {"version": run["labels"].get("version")}
                | {"calls": [{name: each.get(name) for name in of_call} for each in calls]}
            )
        return sorted(
            runs, key=lambda run: (run["agent"], run["costUsd"] or 0, run["sessionId"] or "")
        )

    assert comparable(copy) == comparable(hub)
    assert len(comparable(hub)) == 10
    assert only_run(copy, agent="gone")["status"] == "interrupted"


def test_spans_follow_the_conventions(start_hub):
    with Receiver(lambda request: 200) as collector:
        hub = start_hub("--otlp-export", collector.url, *FOREVER)
        send_worked_case(hub)
        hub.send([*delegation(), tool_start(run="unfinished", meta={"agent": "busy"})])
        status(hub, behind=0)
    assert {(r.path, r.headers["content-type"]) for r in collector.requests} == {
        ("/v1/traces", "application/x-protobuf")
    }
    named = {span.name: span for span in reversed(spans_in(collector.requests))}
    assert "invoke_agent busy" not in named
    chat, found = named["chat large"], attributes(named["chat large"])
    assert chat.start_time_unix_nano == EVENING * 10**6
    assert (found["gen_ai.usage.input_tokens"], found["gen_ai.usage.cost"]) == (1000, 1)
    assert json.loads(found["gen_ai.system_instructions"]) == [{"type": "text", "content": SYSTEM}]
    assert json.loads(found["gen_ai.input.messages"]) == [
        {"role": "user", "parts": [{"type": "text", "content": "When is high tide?"}]}
    ]
    read = named["execute_tool Read"]
    assert read.end_time_unix_nano - read.start_time_unix_nano == 2 * 10**9
    top, tool, kid = map(
        named.get, ("invoke_agent lead", "execute_tool delegate", "invoke_agent reader")
    )
    assert top.trace_id == tool.trace_id == kid.trace_id != chat.trace_id
    assert (top.parent_span_id, tool.parent_span_id) == (b"", top.span_id)
    assert kid.parent_span_id == tool.span_id
    assert top.status == Status(code=Status.STATUS_CODE_ERROR, message="Out of kelp")


def test_units_marks_and_names_of_the_current_conventions(start_hub):
    usage = {"input": 900, "output": 90, "cacheWrite": 50, "cacheWrite1h": 20}
    usage |= {"inputAudio": 30, "outputAudio": 10, "webSearches": 2}
    sent = {"tools": [{"type": "function", "function": {"name": "tides"}}]}
    with Receiver(lambda request: 200) as collector:
        hub, copy = start_hub("--otlp-export", collector.url), start_hub()
        hub.send(
            [
                event("llm_start", model="asked", provider="x-ai", input=sent),
                event("llm_end", model="answered", usage=usage, costUsd=1, otherFees=True),
                tool_start(),
                event("run_end"),
            ]
        )
        status(hub, behind=0)
    chat, tool, _ = spans_in(collector.requests)
    expected = {
        "gen_ai.provider.name": "x_ai",
        "gen_ai.request.model": "asked",
        "gen_ai.response.model": "answered",
        "gen_ai.usage.cache_write.input_tokens": 50,
        "gen_ai.usage.audio.input_tokens": 30,
        "gen_ai.usage.audio.output_tokens": 10,
        "livehub.cost_partial": True,
    }
    assert attributes(chat).items() >= expected.items()
    definitions = json.loads(attributes(chat)["gen_ai.tool.definitions"])
    assert definitions == [{"type": "function", "name": "tides"}]
    assert (attributes(tool)["gen_ai.tool.type"], tool.status) == ("function", Status())

    (request,) = collector.requests
    post(copy, "/v1/traces", request.body, {"Content-Type": "application/x-protobuf"})
    model_call, tool_call = only_run(copy)["calls"]
    assert model_call["usage"].items() >= usage.items()
    assert (model_call["costPartial"], tool_call["outcome"]) == (True, "interrupted")


def test_content_can_stay_behind(start_hub):
    with Receiver(lambda request: 200) as collector:
        hub = start_hub("--otlp-export", collector.url, "--no-otlp-export-content")
        hub.send(delegation())
        status(hub, behind=0)
    assert len(spans_in(collector.requests)) == 4
    assert not any(b"kelp" in request.body for request in collector.requests)


@pytest.mark.process
def test_a_failing_collector_delays_nothing_shows_and_misses_nothing_across_a_crash(start_hub):
    with Receiver(lambda request: 200) as collector:
        hub = start_hub("--otlp-export", f"http://user:hunter2@{collector.address}/x")
        hub.send([event("run_end", "taken")])
        status(hub, behind=0)
        collector.answer = lambda request: 401
        hub.send([event("run_end", "owed")])
        failing = status(hub, state="retrying", behind=1, error="answered 401 Unauthorized")
        assert failing["collector"] == collector.url
        metrics = call(hub, "GET", "/metrics").text
        assert "livehub_otlp_export_up 0.0" in metrics
        assert "livehub_otlp_export_backlog 1.0" in metrics
        collector.answer = lambda request: None
        hub.send([event("run_end", "later")])
        assert only_run(hub, runId="later")["status"] == "completed"
        hub.kill()
        collector.answer = lambda request: 200
        hub.start()
        status(hub, state="ok", behind=0, exportedRuns=3)
    taken = [attributes(span)["livehub.run_id"] for span in spans_in(collector.accepted)]
    assert taken == ["taken", "owed", "later"]
    tries = [s for s in spans_in(collector.requests) if attributes(s)["livehub.run_id"] == "owed"]
    assert len(tries) > 1
    assert len({(span.trace_id, span.span_id) for span in tries}) == 1
    assert "hunter2" not in hub.log


def test_large_runs_go_in_parts_and_a_span_that_is_refused_costs_only_itself(start_hub):
    with Receiver(lambda request: 413 if b"poison" in request.body else 200) as collector:
        hub = start_hub("--otlp-export", collector.url)
        for n in range(30):
            result = "poison" if n == 7 else "x " * 50_000
            hub.send([tool_start(str(n)), tool_end(str(n), result=result)])
        hub.send([event("run_end")])
        status(hub, behind=0, rejectedSpans=1, givenUpRuns=1, state="incomplete")
    assert len(spans_in(collector.accepted)) == 30
    assert max(len(request.body) for request in collector.requests) < 1_300_000


def test_it_is_off_unless_asked_for(hub):
    assert hub.get("/api/otlp-export")["state"] == "off"


def test_a_header_may_hold_spaces_and_a_bad_one_is_not_quoted():
    given = {"HUB_OTLP_EXPORT_HEADER": "Authorization=Basic a2V5==\nX-Team: tides"}
    expected = (("Authorization", "Basic a2V5=="), ("X-Team", "tides"))
    assert load_settings({}, given).otlp_export_header == expected
    with pytest.raises(InvalidInputError, match="expected NAME=VALUE") as refusal:
        load_settings({"otlp_export_header": ["Bearer hunter2"]}, {})
    assert "hunter2" not in str(refusal.value)
