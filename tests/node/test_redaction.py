"""Credentials are masked before they are stored or sent on."""

import json

import pytest

from hub.ingest.masking.redact import MASK
from hub.testing import Hub
from tests.node.clients import request, stored_bytes
from tests.support import DATA, call, event, only_run, receive, socket, tool_end, tool_start

SECRET = "example-value-9"
TEXT, MASKED = f"with Bearer {SECRET}", f"with Bearer {MASK}"
FIELDS = {"api_key": SECRET}
DECISION = {
    "task": TEXT,
    "decisionType": "verification",
    "reasoning": TEXT,
    "expectedOutcome": TEXT,
    "alternatives": [{"option": TEXT, "reason": TEXT}],
    "metadata": FIELDS,
}
OUTCOME = {"outcome": "success", "actualResult": FIELDS, "notes": TEXT}


@pytest.fixture(scope="module")
def hub():
    with Hub("--redact-pattern", r"acct-\d+") as hub:
        yield hub


def assert_masked_everywhere(hub, *answers):
    for written in (*map(json.dumps, answers), stored_bytes(hub).decode("latin-1")):
        assert MASK in written
        assert "example-value" not in written
    assert "example-value" not in hub.log


def test_the_sample_is_masked_in_broadcast_and_on_disk(hub):
    with socket(hub, "/ws/live?source=sample") as viewer:
        receive(viewer, "snapshot")
        body = (DATA / "inputs" / "credentials.jsonl").read_bytes()
        request(hub, "POST", "/api/events?source=sample", content=body)
        delta = receive(viewer, "delta")
    run = only_run(hub, source="sample")
    assert run["calls"][0]["args"] == {
        "retry": {"user_api_key": MASK},
        "max_tokens": 200,
        "cmd": f"curl -H 'Authorization: Bearer {MASK}' localhost",
    }
    assert_masked_everywhere(hub, delta, run)


@pytest.mark.parametrize("path", ["fast", "careful"])
def test_every_text_of_every_event_is_masked(hub, path):
    events = [
        event("run_start", meta={"labels": {"note": TEXT, **FIELDS}}, name=TEXT),
        event("turn_start", userPrompt=TEXT),
        event("llm_start"),
        event("token", content=TEXT),
        event("token", content=TEXT, thinking=True),
        event("llm_end", content=TEXT, error=TEXT, stopReason=TEXT),
        tool_start(args=FIELDS),
        event("tool_progress", toolCallId="c1", message=TEXT),
        event("wait_start", reason=TEXT),
        event("wait_end"),
        tool_end(result=[TEXT], error=TEXT),
        event("decision", decisionId="d1", **DECISION),
        event("decision_outcome", decisionId="d1", **OUTCOME),
        event("turn_end", finalContent=TEXT),
        event("error.fatal", error=TEXT),
        event("run_end", outcome=TEXT),
    ]
    if path == "careful":
        events += [event("unheard_of", **FIELDS), event("agentfootprint.unheard_of", text=TEXT)]
    with socket(hub, f"/ws/alerts?agent={path}") as subscriber:
        assert hub.send(events, path) == {"accepted": len(events), "rejected": []}
        alert = receive(subscriber, "alert")
    run = only_run(hub, source=path)
    assert_masked_everywhere(hub, alert, run, hub.get(f"/api/runs/{run['id']}/events"))


def test_posted_decisions_and_executions_are_masked(hub):
    made = request(hub, "POST", "/api/decisions", json={"sessionId": "s", **DECISION}).json()
    request(hub, "POST", f"/api/decisions/{made['id']}/outcome", json=OUTCOME)
    call = {"toolName": "t", "input": FIELDS, "output": TEXT, "error": TEXT, "durationMs": 1}
    request(hub, "POST", "/api/tool-executions", json={"sessionId": "s", "success": False, **call})
    decision = hub.get(f"/api/decisions/{made['id']}")
    assert (decision["reasoning"], decision["notes"]) == (MASKED, MASKED)
    assert_masked_everywhere(hub, decision, hub.get("/api/tool-executions", sessionId="s"))


def test_a_refusal_does_not_repeat_a_secret(hub):
    answer = hub.send([event("run_end", status=TEXT)], "refused")
    assert_masked_everywhere(hub, answer, hub.get("/api/sources")["refused"])


def test_own_patterns_reach_across_tokens(hub):
    tokens = (event("token", content=piece) for piece in ("ac", "ct-7", "7 ok"))
    hub.send([event("llm_start"), *tokens], "own")
    assert hub.get("/api/live", source="own")["runs"][0]["partial"] == f"{MASK} ok"


@pytest.mark.process
def test_a_secret_split_over_requests_and_a_crash_is_masked_and_leaves_the_files(start_hub):
    hub = start_hub()
    hub.send([event("llm_start"), event("token", content="with Bea")])
    hub.send([event("token", content="rer example-value")])
    assert hub.get("/api/live")["runs"][0]["partial"] == "with Bearer "
    hub.kill()
    hub.start()
    hub.send([event("token", content="-9 or sk")])
    assert hub.get("/api/live")["runs"][0]["partial"] == f"{MASKED} or "
    hub.send([event("llm_end")])
    run = only_run(hub)
    assert run["calls"][0]["content"] == run["output"] == f"{MASKED} or sk"
    hub.wait_for(lambda: b"example-value" not in stored_bytes(hub))
    assert_masked_everywhere(hub, hub.get(f"/api/runs/{run['id']}/events"))


@pytest.mark.parametrize("size", [7, 40])
def test_arguments_that_ag_ui_streams_over_requests_are_masked_as_if_whole(hub, size):
    key = "sk-proj-" + "Qm7Xk2Lp9Rt4" * 3
    text = json.dumps({"command": f"login {key} acct-42", "password": "hunter2; rm -rf /"})
    pieces = [text[at : at + size] for at in range(0, len(text), size)]
    events = [
        {"type": "RUN_STARTED", "threadId": f"t{size}", "runId": "r"},
        {"type": "TOOL_CALL_START", "toolCallId": "c", "toolCallName": "sh"},
        *({"type": "TOOL_CALL_ARGS", "toolCallId": "c", "delta": piece} for piece in pieces),
        {"type": "TOOL_CALL_END", "toolCallId": "c"},
    ]
    for each in events:
        request(hub, "POST", f"/api/ag-ui?source=ag{size}", json=[each])
    assert only_run(hub, source=f"ag{size}")["calls"][0]["args"] == {
        "command": f"login {MASK} {MASK}",
        "password": f"{MASK}; rm -rf /",
    }


def test_it_can_be_turned_off(start_hub):
    hub = start_hub("--no-redact")
    hub.send([tool_start(args={"text": TEXT, **FIELDS})])
    assert only_run(hub)["calls"][0]["args"] == {"text": TEXT, **FIELDS}
    assert SECRET.encode() in stored_bytes(hub)


@pytest.mark.process
def test_a_pattern_leaves_the_protocol_s_own_words_alone(start_hub):
    hub = start_hub("--redact-pattern", "[a-z]{5,}")
    decision = {"task": "secret", "decisionType": "task_breakdown", "reasoning": "r"}
    hub.send(
        [
            event("decision", decisionId="d", **decision),
            event("decision_outcome", decisionId="d", outcome="partial_success"),
            event("run_end", status="cancelled", outcome="secret"),
        ]
    )
    request(hub, "POST", "/api/decisions", json={"sessionId": "s", **decision})
    hub.kill()
    hub.start()
    posted, streamed = hub.get("/api/decisions")["decisions"]
    assert (posted["task"], posted["decisionType"]) == (MASK, "task_breakdown")
    assert streamed["outcome"] == "partial_success"
    assert (only_run(hub)["status"], only_run(hub)["outcome"]) == ("cancelled", MASK)


@pytest.mark.parametrize("size", [3, 200])
def test_what_a_frame_spells_out_is_never_written(start_hub, size):
    # Its own hub, since another test sends the same key in pieces that no frame spells out.
    hub = start_hub("--redact-pattern", r"acct-\d+")
    text, source = "Use acct-90817263 or sk-proj-Qm7Xk2Lp9Rt4Vb8Nc3Zd6Hf", f"edge-{size}"
    tokens = [event("token", content=text[at : at + size]) for at in range(0, len(text), size)]
    hub.send([event("llm_start"), *tokens], source)
    written = stored_bytes(hub) + call(hub, "GET", "/api/backup").content
    assert [part for part in (b"90817263", b"Qm7Xk2", b'"Xk2"', b"Zd6Hf") if part in written] == []
    hub.send([event("token", content="Jw5. Done"), event("llm_end")], source)
    assert only_run(hub, source=source)["output"] == f"Use {MASK} or {MASK}. Done"
