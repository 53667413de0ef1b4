"""A token that is limited to some sources cannot touch another's runs, by any way in."""

import secrets

import pytest

from hub.node.dialects import DIALECTS
from hub.testing import Hub
from tests.node.clients import bearer, named_tokens, request, status_of
from tests.support import event, only_run, send_batch, socket, tool_start

CI = bearer("ci-token")


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    limited = "role = 'ingest'\nsources = ['ci-*', 'nightly']"
    named = named_tokens(
        tmp_path_factory.mktemp("tokens"), ci=limited, coder="role = 'ingest'\nsources = 'codex'"
    )
    with Hub("--token", "admin-token", *named) as hub:
        yield hub


@pytest.fixture
def name():
    """For a run, an agent or a session that no other test has."""
    return secrets.token_hex(8)


def as_ci(hub, *events, source="ci-1"):
    return request(hub, "POST", f"/api/events?source={source}", json=events, headers=CI).json()


def sources(hub):
    return {source["name"] for source in hub.get("/api/sources")["sources"]}


def test_it_writes_as_each_of_its_sources_and_can_ask_which_they_are(hub, name):
    for source in ("ci-7", "nightly"):
        assert as_ci(hub, tool_start(run=name), source=source)["accepted"] == 1
    assert {run["source"] for run in hub.get("/api/runs", runId=name)["runs"]} == {
        "ci-7",
        "nightly",
    }
    assert request(hub, "GET", "/api/whoami", headers=CI).json()["sources"] == ["ci-*", "nightly"]


@pytest.mark.parametrize("query", ["", "?source=prod", "?source=CI-1", "?source=nightly-2"])
def test_every_dialect_refuses_another_source_or_a_default_one(hub, query):
    before = sources(hub)
    for dialect in DIALECTS:
        if dialect.socket_path:
            assert status_of(hub, "WS", dialect.socket_path + query, CI) == 403, dialect
        if dialect.path and not dialect.source_in_body:
            answer = request(hub, "POST", dialect.path + query, json=[tool_start()], headers=CI)
            assert answer.status_code == 403, dialect
            assert "this token is limited to ci-*, nightly" in answer.json()["error"]
    assert hub.wait_for(lambda: "ci-*" in sources(hub))
    assert sources(hub) <= {*before, "ci-*"}


def export(name, *services):
    span = {
        "traceId": name * 2,
        "spanId": name,
        "name": "execute_tool search",
        "startTimeUnixNano": "1700000000000000000",
        "endTimeUnixNano": "1700000001000000000",
        "attributes": [{"key": "gen_ai.operation.name", "value": {"stringValue": "execute_tool"}}],
    }
    return {
        "resourceSpans": [
            {
                "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": s}}]},
                "scopeSpans": [{"spans": [span]}],
            }
            for s in services
        ]
    }


def test_otlp_keeps_its_own_services_spans_and_rejects_the_others(hub, name):
    def post(*services, query=""):
        return request(hub, "POST", f"/v1/traces{query}", json=export(name, *services), headers=CI)

    assert post("otel-prod").status_code == 403
    assert post("ci-otel", query="?source=otel-prod").status_code == 403
    partly = post("otel-prod", "ci-otel").json()["partialSuccess"]
    assert int(partly["rejectedSpans"]) == 1
    assert "'otel-prod'" in partly["errorMessage"]
    assert only_run(hub, source="ci-otel")["toolCalls"] == 1
    assert "otel-prod" not in sources(hub)


def test_otlp_logs_count_only_for_the_coding_agents_that_it_allows(hub, name):
    def post(event_name):
        fields = {"event.name": event_name, "session.id": name}
        attributes = [{"key": k, "value": {"stringValue": v}} for k, v in fields.items()]
        body = {"resourceLogs": [{"scopeLogs": [{"logRecords": [{"attributes": attributes}]}]}]}
        return request(hub, "POST", "/v1/logs", json=body, headers=bearer("coder-token"))

    assert post("codex.api_request").status_code == 200
    assert post("claude_code.api_request").status_code == 403
    assert "claude-code" not in sources(hub)


@pytest.mark.parametrize("over", ["http", "socket"])
def test_an_event_that_names_another_source_is_refused_alone(hub, name, over):
    hub.send([tool_start(run=name)], source="prod")
    events = [
        event("run_end", name, {"source": "prod"}),
        event("token", name, {"source": "prod"}, content="x"),
        tool_start(run="child", meta={"parentRunId": name, "parentSource": "prod"}),
        tool_start(run=f"{name}-own", meta={"source": "ci-2"}),
    ]
    if over == "http":
        refused = as_ci(hub, *events)["rejected"]
    else:
        with socket(hub, "/ws/ingest?source=ci-1", additional_headers=CI) as ws:
            refused = send_batch(ws, 1, events, epoch=name)[:-1]
    fields = [(refusal["index"], refusal["reason"].split()[0]) for refusal in refused]
    assert fields == [(0, "meta.source"), (1, "meta.source"), (2, "meta.parentSource")]
    theirs = only_run(hub, runId=name)
    assert (theirs["status"], theirs["children"]) == ("running", [])
    assert only_run(hub, runId=f"{name}-own")["source"] == "ci-2"


@pytest.mark.parametrize("resumes", [None, "*", "theirs"])
def test_it_neither_resumes_nor_resets_another_source_s_run(hub, name, resumes):
    runner = {"agent": "deployer", "sessionId": name}
    hub.send([event("wait_start", "theirs", runner, ask="approval")], source=name)
    as_ci(hub, tool_start(run=name, meta={**runner, "resumesRunId": resumes}))
    assert only_run(hub, source=name)["status"] == "waiting"
    assert only_run(hub, runId=name)["source"] == "ci-1"
    # The other source's guard still works.
    hub.send([tool_start(run="next", meta=runner)], source=name)
    assert only_run(hub, source=name, runId="theirs")["status"] == "interrupted"


def test_it_resumes_its_own_run_elsewhere_and_loses_one_that_another_source_resumes(hub, name):
    runner = {"agent": "deployer", "sessionId": name}
    as_ci(hub, event("wait_start", name, runner))
    as_ci(hub, event("wait_start", f"{name}-2", runner | {"resumesRunId": name}), source="ci-2")
    hub.send([tool_start(run=f"{name}-3", meta=runner | {"resumesRunId": name})], source="prod")
    late = as_ci(hub, event("run_end", name), tool_start(run="kid", meta={"parentRunId": name}))
    assert ["resumed" in refusal["reason"] for refusal in late["rejected"]] == [True, True]
    assert only_run(hub, sessionId=name)["status"] == "running"


def test_its_ag_ui_thread_does_not_disturb_another_source_s(hub, name):
    def post(source, headers, run, **outcome):
        ids = {"threadId": name, "runId": run}
        events = [{"type": "RUN_STARTED", **ids}, {"type": "RUN_FINISHED", **ids, **outcome}]
        path = f"/api/ag-ui?source={source}&agent=chat"
        assert request(hub, "POST", path, json=events, headers=headers).status_code == 200

    asking = {"type": "interrupt", "interrupts": [{"id": "i", "reason": "approval"}]}
    post(name, bearer("admin-token"), "first", outcome=asking)
    post("ci-1", CI, name)
    assert only_run(hub, source=name)["status"] == "waiting"
    post(name, bearer("admin-token"), "second")
    assert only_run(hub, source=name)["status"] == "completed"


def test_it_neither_fetches_nor_settles_another_source_s_command(hub, name):
    hub.send([event("run_start", name, controls=["cancel"])], source="prod")
    path = f"/api/runs/{only_run(hub, runId=name)['id']}/commands"
    id = request(
        hub, "POST", path, json={"action": "cancel"}, headers=bearer("admin-token")
    ).json()["id"]
    for query in ("", "?source=prod"):
        assert status_of(hub, "GET", f"/api/commands/pending{query}", CI) == 403
    own = request(hub, "GET", "/api/commands/pending?source=ci-1", headers=CI)
    assert own.json() == {"commands": []}
    for meta in ({}, {"source": "prod"}):
        as_ci(hub, event("command_result", name, meta, commandId=id, status="applied"))
    assert hub.get(f"/api/commands/{id}")["state"] == "pending"


def test_it_gives_outcomes_for_its_own_decisions_alone(hub, name):
    def decision(id):
        fields = {"task": "t", "decisionType": "tool_selection", "reasoning": "r"}
        return event("decision", name, decisionId=id, selectedTools=[], **fields)

    def post(id):
        path = f"/api/decisions/{id}/outcome"
        return request(hub, "POST", path, json={"outcome": "failure"}, headers=CI).status_code

    assert hub.send([decision(f"{name}-theirs")], source="prod")["accepted"] == 1
    forged = event("outcome", name, decisionId=f"{name}-theirs", outcome="failure")
    assert as_ci(hub, decision(f"{name}-own"), forged)["accepted"] == 2
    assert (post(f"{name}-theirs"), post(f"{name}-own")) == (403, 200)
    outcomes = [hub.get(f"/api/decisions/{name}-{whose}")["outcome"] for whose in ("theirs", "own")]
    assert outcomes == [None, "failure"]
