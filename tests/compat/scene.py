"""What the released data folders hold, shared by the script that wrote them and by their tests.

The same runs are stored three times, once in each of `PARTS`, and named after it.
"""

import contextlib
import json
from pathlib import Path

import httpx2
from websockets.sync.client import connect

from tests.compat import release

# Before the checkpoint; in the log after it; and in the log alone, not yet written to history.
PARTS = ("checkpoint", "tail", "unrecorded")
RECORDINGS = Path(__file__).parents[1] / "data" / "recordings"
# The folder's times are fixed while the clock moves on, so no limit may ever pass.
NEVER = "365000d"
SETTINGS = f"""
retain = "{NEVER}"
silent-after = "{NEVER}"
idle-after = "{NEVER}"
abandon-after = "{NEVER}"
slow-default = "{NEVER}"
rules = [
    {{kind = "llm_stalled", after = "{NEVER}", first-token-after = "{NEVER}"}},
    {{kind = "input_needed", after = "{NEVER}"}},
    {{kind = "input_needed", agent = "*-asker", after = "50ms", severity = "warning"}},
    {{kind = "tool_slow", tool = "crawl", after = "50ms"}},
    {{kind = "tool_loop", repeats = 3, window = 4}},
    {{kind = "budget_exceeded", agent = "*-spender", cost-usd = 0.004}},
    {{kind = "run_failed", resolve-after = "{NEVER}"}},
    {{kind = "source_lost", resolve-after = "{NEVER}"}},
]

[prices."house-*"]
input = 1
output = 2
"""
USAGE = {"input": 1000, "output": 200}
GPT_4O_COST, HOUSE_COST = 0.0045, 0.0014


def event(run, type, stage=None, **payload):
    meta = {"runId": run, "agent": run, "sessionId": run, "runtimeStageId": stage}
    return {"type": type, "payload": payload, "meta": meta}


def tool(run, id, name, result):
    return [
        event(run, "tool_start", toolCallId=id, toolName=name, args={"job": 7}),
        event(run, "tool_end", toolCallId=id, result=result),
    ]


def post(hub, path, body, **params):
    answer = httpx2.post(hub.url + path, json=body, params=params, trust_env=False, verify=False)
    assert answer.is_success, answer.text
    return answer.json() if answer.content else None


def send(hub, source, events):
    assert post(hub, "/api/events", events, source=source)["rejected"] == []


@contextlib.contextmanager
def open_socket(hub, source):
    with connect(f"{hub.ws_url}/ws/ingest?source={source}", proxy=None) as socket:
        assert json.loads(socket.recv(60))["type"] == "hello"
        yield socket


def send_batch(socket, seq, events):
    socket.send(json.dumps({"epoch": "e1", "seq": seq, "events": events}))
    answer = json.loads(socket.recv(60))
    assert answer["type"] == "ack" and answer["seq"] >= seq, answer


def recording(name):
    return [json.loads(line) for line in (RECORDINGS / name).read_text().splitlines()]


def footprint(part):
    """A recorded agentfootprint run, up to its pause and from there on."""
    events = recording("agentfootprint/pause-resume.jsonl")
    for each in events:
        each["meta"]["sessionId"] = f"{part}-footprint"
    return events[:20], events[20:]


def hook(hub, part, name, **fields):
    payload = {"session_id": f"{part}-claude", "hook_event_name": name, "cwd": "/code/garden"}
    post(hub, "/hooks/claude-code", payload | fields)


def export_span(hub, part, number, attributes):
    """Span 1 is the agent's, and the parent of the others."""
    span = {
        "traceId": f"{PARTS.index(part) + 1:032x}",
        "spanId": f"{number:016x}",
        "parentSpanId": "" if number == 1 else f"{1:016x}",
        "name": "span",
        "startTimeUnixNano": str((1_798_000_000 + number) * 10**9),
        "endTimeUnixNano": str((1_798_000_010 - number) * 10**9),
        "attributes": [{"key": k, "value": {"stringValue": v}} for k, v in attributes.items()],
    }
    body = {"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]}
    post(hub, "/v1/traces", body, source=f"{part}-otlp")


def export_tool_span(hub, part):
    named = {"gen_ai.tool.name": "soil", "gen_ai.agent.name": "traced"}
    export_span(hub, part, 2, {"gen_ai.operation.name": "execute_tool", **named})


def answers(hub, commit):
    """What a hub says about all that it holds, by route."""
    runs = hub.get("/api/runs", limit=200)["runs"]
    paths = [
        *("/api/live", "/api/runs?limit=200", "/api/runs?q=fern", "/api/agents"),
        *("/api/alerts?limit=200", "/api/silences", "/api/thresholds", "/api/sources"),
        *("/api/decisions", "/api/tool-executions", "/api/stats/decisions", "/api/stats/tools"),
        *(f"/api/timing?agent={part}-looper" for part in PARTS),
        *(f"/api/runs/{run['id']}{rest}" for run in runs for rest in ("", "/events")),
    ]
    if commit != release.FIRST:
        paths += [f"/api/commands/pending?source={part}" for part in PARTS]
        paths += [f"/api/stats/usage?by={by}" for by in ("agent", "model")]
    return ask(hub, paths)


def ask(hub, paths):
    found = {path: hub.get(path) for path in paths}
    del found["/api/live"]["atMs"]
    return found


def alert_changes(hub, after, count):
    with connect(f"{hub.ws_url}/ws/alerts?after={after}", proxy=None) as socket:
        frames = (json.loads(socket.recv(60)) for _ in range(count + 20))
        changes = (frame for frame in frames if frame["type"] != "heartbeat")
        return [next(changes) for _ in range(count)]
