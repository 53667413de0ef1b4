"""The published schemas, against the hub that publishes them."""

import json

import jsonschema
import pytest
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from hub.node import app
from hub.wire.events import NATIVE_TYPES
from tests.hubs import ThreadHub
from tests.support import DATA, call, event, only_run, tool_end, tool_start

CHECKS = [
    not_a_server_error,
    status_code_conformance,
    content_type_conformance,
    response_schema_conformance,
]
API = [(endpoint.method, endpoint.path.replace(":path", "")) for endpoint in app.API]
# A stream never ends, so it has no whole answer to check.
ANSWERING = [(m, path) for m, path in API if m != "WS" and path != "/api/alerts/stream"]
DECISION = {"decisionId": "d1", "task": "t", "decisionType": "rollback", "reasoning": "r"}


@pytest.fixture(scope="module")
def hub():
    """With something of every kind in it, so that no list is checked empty."""
    with ThreadHub() as hub:
        story = [
            *(event("turn_start"), event("llm_start"), event("llm_end", usage={"input": 1})),
            *(event("decision", **DECISION), tool_start(), tool_end(), event("llm_start")),
            *(tool_start("c2", slowAfterMs=1), event("misspelt"), event("token")),
        ]
        hub.send(story, "story")
        hub.wait_for(lambda: hub.get("/api/alerts")["alerts"])
        yield hub


@pytest.fixture(scope="module")
def api(hub):
    schema = schemathesis.openapi.from_dict(hub.get("/openapi.json"))
    schema.config.update(base_url=hub.url)
    return schema


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


def test_the_document_is_valid_and_has_every_route(hub, api):
    api.validate()
    document = hub.get("/openapi.json")
    listed = {(m.upper(), path) for path, methods in document["paths"].items() for m in methods}
    assert listed | {("WS", path) for path in document["x-websockets"]} == set(API)


def test_answers_about_real_things_match_it(hub, api):
    ids = {"runs": only_run(hub, source="story")["id"], "decisions": "d1"}
    hub.send([event("turn_start")], "commanded")
    path = f"/api/runs/{only_run(hub, source='commanded')['id']}/commands"
    ids["commands"] = call(hub, "POST", path, json={"action": "end"}).json()["id"]
    hub.send([event("error.fatal", error="boom")], "failing")
    ids["incidents"] = hub.get("/api/incidents")["incidents"][0]["id"]
    hub.send([tool_start(), tool_end(result="data:;base64,/9j/")], "drawing")
    ids["media"] = only_run(hub, source="drawing")["calls"][0]["result"]["id"]
    needed = {"/api/timing": {"agent": "story"}, "/api/stats/compare": {"a": "1", "b": "2"}}
    for method, path in ANSWERING:
        if method == "GET":
            id = {"id": ids[path.split("/")[2]]} if "{id}" in path else {}
            id |= {"n": "2"} if "{n}" in path else {}
            query = needed.get(path, {})
            case = api[path][method].Case(path_parameters=id, query=query)
            assert case.call_and_validate(checks=CHECKS).status_code == 200, path


@pytest.mark.parametrize(("method", "path"), ANSWERING)
def test_answers_to_generated_requests_match_it(api, method, path):
    @settings(max_examples=8, phases=[Phase.generate])
    @given(api[path][method].as_strategy())
    def exchange(case):
        case.call_and_validate(checks=CHECKS)

    exchange()


def test_the_event_schema_agrees_with_the_hub(hub):
    schema = hub.get("/schema/events.json")
    jsonschema.Draft202012Validator.check_schema(schema)
    valid = jsonschema.Draft202012Validator(schema).is_valid
    lines = (DATA / "inputs" / "abandoned-run.jsonl").read_text().splitlines()
    events = [
        *map(json.loads, lines),
        *(event(name) for name in NATIVE_TYPES),
        *(event("run_end", status="done"), tool_end(durationMs=-1), tool_start(run="")),
        event("decision", **DECISION, confidence=2),
    ]
    refused = [refusal["index"] for refusal in hub.send(events, "schema")["rejected"]]
    assert 0 < len(refused) < len(events)
    assert [index for index, item in enumerate(events) if not valid(item)] == refused
