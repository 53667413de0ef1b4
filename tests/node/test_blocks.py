import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import call, event, receive, send_batch, socket, tool_end, tool_start

TOKENS = """
[[tokens]]
name = "ana"
token = "operator-token-0123456789"
role = "operator"

[[tokens]]
name = "ci"
token = "ci-token-0123456789abcdef"
role = "ingest"
sources = ["ci-*"]

[[tokens]]
name = "root"
token = "admin-token-0123456789abc"
role = "admin"
"""
ANA, CI, ROOT = (
    {"Authorization": f"Bearer {line.split(chr(34))[1]}"}
    for line in TOKENS.splitlines()
    if line.startswith("token")
)


def add(hub, headers=None, **body):
    return call(hub, "POST", "/api/blocks", json=body, headers=headers)


def test_a_block_goes_to_sockets_and_viewers_and_its_confirmation_comes_back(hub):
    with socket(hub, "/ws/ingest?source=w1") as producer, socket(hub, "/ws/live") as viewer:
        assert receive(producer, "hello")["blocks"]["blocks"] == []
        assert receive(viewer, "snapshot")["blocks"] == []
        made = add(hub, matchers={"toolName": "deploy"}, comment="why")
        assert made.status_code == 201
        sent = receive(producer, "blocks")
        assert hub.get("/api/blocks")["blocks"][0].keys() == made.json().keys()
        assert hub.get("/api/blocks")["blocks"][0]["notEnforcedBy"] == ["w1"]
        send_batch(producer, 1, [], blocks={"version": sent["version"], "enforces": ["deny_tool"]})
        while not (told := receive(viewer, "delta").get("blocks")) or not told[0]["enforcedBy"]:
            pass
        assert told == hub.get("/api/blocks")["blocks"] == hub.get("/api/live")["blocks"]
        assert call(hub, "DELETE", f"/api/blocks/{made.json()['id']}").status_code == 204
        assert receive(producer, "blocks")["blocks"] == []
        assert receive(viewer, "delta")["blocks"] == []


def test_a_limited_token_learns_only_its_own_blocks_and_changes_are_audited(start_hub, tmp_path):
    (tmp_path / "hub.toml").write_text(TOKENS)
    hub = start_hub("--config", tmp_path / "hub.toml")
    assert add(hub, CI, matchers={}).status_code == 403
    assert call(hub, "GET", "/api/blocks", headers=CI).status_code == 403
    assert call(hub, "GET", "/api/blocks/held?source=prod", headers=CI).status_code == 403
    other = add(hub, ANA, matchers={"source": "prod"}, comment="a secret").json()
    assert other["by"] == "ana"
    first = call(hub, "GET", "/api/blocks/held?source=ci-1", headers=CI).json()
    assert first["blocks"] == []

    path = f"/api/blocks/held?source=ci-1&version={first['version']}&wait=30s"
    with ThreadPoolExecutor(1) as pool:
        polled = pool.submit(call, hub, "GET", path, headers=CI)
        own = add(hub, ANA, matchers={"source": "ci-*"}).json()
        held = {"id": own["id"], "matchers": {"source": "ci-*"}, "effect": "deny", "comment": ""}
        assert polled.result().json()["blocks"] == [held]
    call(hub, "DELETE", f"/api/blocks/{own['id']}", headers=ANA)
    entries = call(hub, "GET", "/api/audit", headers=ROOT).json()["entries"]
    assert [(entry["by"], entry["action"], entry["target"]) for entry in entries] == [
        ("ana", "block.end", own["id"]),
        ("ana", "block.add", own["id"]),
        ("ana", "block.add", other["id"]),
    ]


def test_a_block_that_could_be_misread_is_refused(hub):
    for body, reason in [
        ({}, "matchers"),
        ({"matchers": {"tool": "deploy"}}, "did you mean toolName?"),
        ({"matchers": {"label:": "acme"}}, "label:NAME"),
        ({"matchers": {"agent": ""}}, "agent is empty"),
        ({"matchers": {"agent": None}}, "matchers"),
        ({"matchers": {"agent": "a" * 2000}}, "over the limit"),
        ({"matchers": {}, "effect": "allow"}, "effect"),
        ({"matchers": {}, "durationMs": 0}, "durationMs"),
        ({"matchers": {}, "duration": "1h"}, "duration"),
    ]:
        answer = call(hub, "POST", "/api/blocks", content=json.dumps(body))
        assert (answer.status_code, reason in answer.json()["error"]) == (400, True), answer.text
    assert hub.get("/api/blocks")["blocks"] == []


@pytest.mark.parametrize(
    ("matchers", "expected"),
    [
        ({}, (2, 1, {"search": 2, "gpt-4o": 1})),
        ({"toolName": "s*", "label:customer": "ac*"}, (1, 1, {"search": 1})),
        ({"model": "*", "agent": "b[ot"}, (1, 0, {"gpt-4o": 1})),
        ({"source": "elsewhere"}, (0, 0, {})),
    ],
)
def test_a_preview_counts_live_runs_open_calls_and_recent_calls(hub, matchers, expected):
    acme, bot = {"agent": "shop", "labels": {"customer": "acme"}}, {"agent": "b[ot"}
    events = [tool_start(meta=acme), tool_end(), tool_start("open")]
    events += [tool_start(run="r2", meta=bot), tool_end(run="r2")]
    events += [event("llm_start", "r2", model="gpt-4o"), event("llm_end", "r2")]
    call(hub, "POST", "/api/events", json=events)
    found = call(hub, "POST", "/api/blocks/preview", json={"matchers": matchers}).json()
    recent = {each["name"]: each["calls"] for each in found["recent"]}
    assert (found["liveRuns"], found["openCalls"], recent) == expected
