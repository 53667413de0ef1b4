"""Runs the Python examples, and the Python snippets of the README and of the client's page."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.client.support import ROOT, calls, run_python, tools
from tests.support import event, tool_end, tool_start

ANSWER = "High tide is at 06:12"


def check_example(hub, name, **env):
    assert run_python(hub.url, f"examples/{name}.py", **env).stdout.endswith(f"{ANSWER}\n")
    (listed,) = hub.get("/api/runs", agent=name.replace("_", "-"))["runs"]
    run = hub.get(f"/api/runs/{listed['id']}")
    assert (run["status"], run["output"]) == ("completed", ANSWER)
    assert (run["prompt"], tools(run)) == ("When is high tide?", [("search", "ok")])
    return run


@pytest.mark.parametrize(
    "name", ["plain_python", "langchain_agent", "openai_agents_agent", "pydantic_ai_agent"]
)
def test_agents(shared_hub, name):
    assert calls(check_example(shared_hub, name), "llm")[-1]["content"] == ANSWER


class MockOpenAI(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        last = request["messages"][-1]
        if last["role"] == "tool":
            deltas, reason = [{"content": "High tide is at "}, {"content": last["content"]}], "stop"
        else:
            function = {"name": "search", "arguments": '{"query": "high tide"}'}
            wanted = {"index": 0, "id": "c1", "type": "function", "function": function}
            deltas, reason = [{"tool_calls": [wanted]}], "tool_calls"
        choices = [{"delta": delta} for delta in ({"role": "assistant"}, *deltas)]
        choices.append({"delta": {}, "finish_reason": reason})
        chunks = [{"choices": [{"index": 0, **choice}]} for choice in choices]
        usage = {"prompt_tokens": 20, "completion_tokens": 5, "total_tokens": 25}
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        for chunk in (*chunks, {"choices": [], "usage": usage}):
            chunk |= {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "mock"}
            self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
        self.wfile.write(b"data: [DONE]\n\n")


def test_the_openai_loop(shared_hub):
    with HTTPServer(("127.0.0.1", 0), MockOpenAI) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            run = check_example(
                shared_hub,
                "openai_loop",
                OPENAI_BASE_URL=f"http://127.0.0.1:{server.server_port}/v1",
                OPENAI_API_KEY="unused",
                OPENAI_MODEL="mock",
                NO_PROXY="127.0.0.1",
            )
        finally:
            server.shutdown()
    first, last = calls(run, "llm")
    assert (first["stopReason"], last["tokens"], run["usage"]["input"]) == ("tool_calls", 2, 40)


def test_watching_alerts(hub):
    meta = {"runId": "r", "agent": "planner"}
    start = {"toolCallId": "c", "toolName": "search", "slowAfterMs": 1}
    hub.send(
        [
            {"type": "turn_start", "payload": {"userPrompt": "Tides?"}, "meta": meta},
            {"type": "tool_start", "payload": start, "meta": meta},
        ]
    )
    printed = run_python(hub.url, "examples/watch_alerts.py", "1").stdout
    assert printed == "'planner' is stuck in ['search'] on 'Tides?'\n"


def snippets(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["README.md", "docs/guides/python.md"])
def test_snippets(hub, page):
    """A page's snippets run in order, as one program."""
    assert snippets(page), f"{page} has no Python snippet"
    done = run_python(hub.url, code="\n".join(snippets(page)))
    assert done.stderr == ""
    runs = hub.get("/api/runs")["runs"]
    assert {run["status"] for run in runs} == {"completed"}
    assert hub.get("/api/sources")["refused"] == []


def test_stopping_runaways(hub):
    start = {"type": "run_start", "payload": {"controls": ["cancel"]}}
    steps = [
        step
        for n in range(6)
        for step in (tool_start(f"c{n}", args={"q": 1}), tool_end(f"c{n}", result=""))
    ]
    for env in ("production", "staging"):
        meta = {"runId": "r1", "agent": env, "labels": {"env": env}}
        hub.send([start | {"meta": meta}, *steps], source=env)
    with ThreadPoolExecutor() as pool:
        service = pool.submit(run_python, hub.url, "examples/stop_runaways.py", "2")
        (command,) = hub.get("/api/commands/pending", source="staging", wait="50s")["commands"]
        hub.send([event("command_result", commandId=command["id"], status="applied")], "staging")
    assert service.result().stdout == "Cancelling 'staging': applied\n"
    assert hub.get("/api/commands/pending", source="production") == {"commands": []}
