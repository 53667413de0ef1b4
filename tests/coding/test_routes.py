import gzip
import json

import pytest
from google.protobuf import json_format
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData

from hub.coding.relay import reports as relay
from hub.ingest.dialects.otlp import body as otlp_body
from hub.testing import Hub
from tests.coding.replay import recording
from tests.ingest.dialects.runtimes import model_calls, post, runs, tools

JSON = {"content-type": otlp_body.JSON}


@pytest.fixture(scope="module")
def hub():
    with Hub() as started:
        yield started
        assert "Traceback" not in started.log


def play(hub, name, relayed=False):
    """Returns the session's id."""
    for number, line in enumerate(recording(name)):
        payload, route = line["payload"], f"/hooks/{name.split('/')[0]}"
        for _ in range(2 if relayed else 1):
            response = post(hub, route, json.dumps(payload), **{"id": number} if relayed else {})
            assert (response.status_code, response.content) == (200, b"")
    return payload.get("session_id") or payload["properties"]["sessionID"]


def finished(hub, session):
    return hub.wait_for(lambda: runs(hub, sessionId=session, status="completed"))


@pytest.mark.parametrize(
    ("source", "tool"),
    [("codex", "Bash"), ("gemini-cli", "run_shell_command"), ("opencode", "bash")],
)
def test_each_program_has_a_route_and_a_relays_repeats_count_once(hub, source, tool):
    (run,) = finished(hub, play(hub, f"{source}/granted", relayed=True))
    assert (run["source"], tools(run), run["llmCalls"]) == (source, [(tool, "ok")], 2)
    assert run["output"] == "Done after asking."
    # Gemini CLI gives no cost, so its model's list price is used.
    assert (run["costUsd"] is None) == (source == "codex")


def test_logs_and_traces_join_the_run_of_their_session(hub):
    session = play(hub, "claude-code/with-traces")
    finished(hub, session)
    for export in recording("claude-code/with-traces.otlp"):
        route = "/v1/logs" if "resourceLogs" in export else "/v1/traces"
        assert post(hub, route, json.dumps(export), JSON).json() == {}
    (run,) = runs(hub, source="claude-code")
    assert [call["usage"]["output"] for call in model_calls(run)] == [42] * 3
    assert (run["costUsd"], run["name"]) == (pytest.approx(3 * 0.00564), "Tide times")


def test_traces_of_a_session_that_sends_no_hooks_still_make_a_run(hub):
    for export in recording("claude-code/with-traces.otlp"):
        if "resourceSpans" in export:
            body = json.dumps(export).replace(
                '"session.id", "value": {"stringValue": "',
                '"session.id", "value": {"stringValue": "other-',
            )
            post(hub, "/v1/traces", body, JSON, source="traces-only")
    assert runs(hub, source="traces-only")


def test_logs_may_be_protobuf(hub):
    session = play(hub, "claude-code/granted-hang")
    finished(hub, session)
    headers = {"content-type": otlp_body.PROTOBUF, "content-encoding": "gzip"}
    for export in recording("claude-code/granted-hang.otlp"):
        body = json_format.ParseDict(export, LogsData(), True).SerializeToString()
        assert post(hub, "/v1/logs", gzip.compress(body), headers).status_code == 200
    assert runs(hub, sessionId=session)[0]["usage"]["output"] == 3 * 42


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        ('{"resourceLogs": [{"scopeLogs": [{"logRecords": [{"body": 5}]}]}]}', JSON, 200),
        ('{"resourceLogs": 5}', JSON, 400),
        ("{}", {"content-type": "text/plain"}, 415),
    ],
)
def test_other_logs_are_ignored_and_bad_ones_refused(hub, body, headers, status):
    assert post(hub, "/v1/logs", body, headers).status_code == status


def test_a_relay_is_told_what_an_agent_is_not(hub):
    assert post(hub, "/hooks/codex", "{}").status_code == 200
    refused = post(hub, "/hooks/codex", "{}", id="1")
    assert (refused.status_code, "session_id" in refused.json()["error"]) == (400, True)


def test_a_secret_is_masked_before_a_title_is_cut(hub):
    prompt = "x" * 60 + " ghp_" + "a1B2" * 9
    hook = {"session_id": "secret", "hook_event_name": "UserPromptSubmit", "prompt": prompt}
    post(hub, "/hooks/codex", json.dumps(hook), id="1")
    (run,) = runs(hub, sessionId="secret")
    assert run["name"].startswith("xxx") and "a1B2" not in json.dumps(run)


@pytest.mark.parametrize(
    ("early", "controls"), [([relay.HELD], ["answer"]), ([relay.HELD, relay.RELEASED], [])]
)
def test_opencodes_hold_may_arrive_before_its_request(hub, early, controls):
    session = {"session_id": f"early-{len(early)}"}
    asked = {"sessionID": session["session_id"], "id": "p", "permission": "bash"}
    for payload in (
        *({"hook_event_name": name, "wait_id": "p"} for name in early),
        {"type": "permission.asked", "properties": {**asked, "tool": {"callID": "a"}}},
    ):
        post(hub, "/hooks/opencode", json.dumps(session | payload))
    (run,) = hub.wait_for(lambda: runs(hub, sessionId=session["session_id"], status="waiting"))
    assert (run["controls"], run["waits"][0]["answerable"]) == (controls, bool(controls))
