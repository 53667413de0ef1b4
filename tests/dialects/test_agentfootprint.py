import json

import pytest

from hub.testing import Hub
from tests.support import DATA, receive, socket

RECORDINGS = sorted((DATA / "recordings" / "agentfootprint").glob("*.jsonl"))


@pytest.fixture(scope="module")
def hub():
    with Hub() as hub:
        yield hub


def what_is_open(runs):
    tools = [tool for run in runs for tool in run["tools"]]
    return {
        "partials": sorted(call["partial"] for run in runs for call in run["llm"]),
        "executing": sorted(t["toolName"] for t in tools if t["state"] == "executing"),
        "waiting": sorted(t["toolName"] for t in tools if t["state"] == "waiting"),
        "turns": sum(len(run["turns"]) for run in runs),
    }


def test_all_recordings_are_here():
    assert len(RECORDINGS) == 20


@pytest.mark.parametrize("path", RECORDINGS, ids=lambda path: path.stem)
def test_recording_gives_its_state_after_every_line(hub, path):
    expected = json.loads(path.with_suffix(".expected.json").read_text())
    lines = path.read_text().rstrip("\n").split("\n")
    source = path.stem
    with socket(hub, f"/ws/ingest?source={source}") as ws:
        for seq, (line, after) in enumerate(zip(lines, expected["after"], strict=True), 1):
            ws.send(f'{{"epoch": "e", "seq": {seq}, "events": [{line}]}}')
            assert receive(ws, "ack", "rejected", "notice") == {"type": "ack", "seq": seq}
            assert what_is_open(hub.get("/api/live", source=source)["runs"]) == after, seq
        runs = [
            hub.get(f"/api/runs/{r['id']}") for r in hub.get("/api/runs", source=source)["runs"]
        ]
    assert [
        {
            "runId": run["runId"],
            "status": run["status"],
            "tools": [[c["toolName"], c["outcome"]] for c in run["calls"] if c["kind"] == "tool"],
        }
        for run in reversed(runs)
    ] == expected["runs"]
    assert hub.get("/api/sources")["unknown"] == []
    kinds = [
        alert["kind"] for alert in hub.get("/api/alerts")["alerts"] if alert["source"] == source
    ]
    failures = ["run_failed" for run in expected["runs"] if run["status"] == "failed"]
    assert kinds == failures + ["tool_loop"] * (source == "repeat-until-max-iterations")
