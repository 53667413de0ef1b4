import json

import pytest

from hub.ingest.dialects.agentfootprint import translate
from hub.wire.events import LlmProgress
from tests.hubs import ThreadHub
from tests.support import DATA, event, only_run, receive, socket

RECORDINGS = sorted((DATA / "recordings" / "agentfootprint").glob("*.jsonl"))


@pytest.fixture(scope="module")
def hub():
    with ThreadHub() as hub:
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


def stream(kind, **payload):
    return event(f"agentfootprint.stream.{kind}", **payload)


def test_what_a_vendor_counts_apart_is_priced_and_a_failure_is_an_error(hub):
    lines = (DATA / "inputs" / "agentfootprint_usage.jsonl").read_text().splitlines()
    hub.send(map(json.loads, lines), "apart")
    claude, gemini, refund = only_run(hub, source="apart")["calls"]
    assert (claude["usage"]["input"], gemini["usage"]["output"]) == (100_000, 8100)
    assert [claude["costUsd"], gemini["costUsd"]] == pytest.approx([0.1665, 0.031], rel=0.01)
    assert (refund["outcome"], refund["error"]) == ("error", "card declined")


@pytest.mark.parametrize(
    ("provider", "sent", "totals"),
    [
        ("browser-anthropic", {"input": 90, "output": 9, "cacheWrite": 10}, (100, 9)),
        ("anthropic", {"input": 5, "output": 9, "cacheRead": 80, "cacheWrite": 15}, (100, 9)),
        ("gemini", {"input": 100, "output": 9, "cacheRead": 80, "thinking": 1}, (100, 10)),
        ("openai", {"input": 100, "output": 9, "cacheRead": 80, "thinking": 1}, (100, 9)),
        ("ollama", {"input": 0, "output": 0}, None),
    ],
)
def test_each_provider_s_totals_and_zeros_that_mean_unknown(hub, provider, sent, totals):
    hub.send([stream("llm_start", provider=provider), stream("llm_end", usage=sent)], provider)
    usage = only_run(hub, source=provider)["calls"][0]["usage"]
    assert (usage and (usage["input"], usage["output"])) == totals


def test_each_status_of_a_tool(hub):
    for status in ("success", "partial", "invalid", "denied"):
        start = stream("tool_start", toolCallId="c", toolName=status)
        hub.send([start, stream("tool_end", toolCallId="c", status=status)], "status")
    calls = only_run(hub, source="status")["calls"]
    assert [call["outcome"] for call in calls] == ["ok", "ok", "error", "error"]
    assert [call["toolName"] for call in calls if call.get("denied")] == ["denied"]


def test_hidden_reasoning_is_progress_and_no_token():
    (translated,) = translate(stream("thinking_delta", content=""))
    assert isinstance(translated, LlmProgress)
