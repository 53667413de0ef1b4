"""The real hook and relay, between a stand-in for an agent's process and a real hub."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime

import psutil
import pytest

from hub.coding.connect import opencode
from hub.coding.connect.program import Connection
from hub.coding.relay.command import LOG_FILE, hook_command
from hub.testing import Hub
from tests.coding.replay import recording
from tests.ingest.dialects.runtimes import live, runs, tools

# Each line of input is a shell command with what to feed it, or with null to leave it running.
AGENT = """
import json, subprocess, sys
for line in sys.stdin:
    command, payload = json.loads(line)
    if payload is None:
        subprocess.Popen(["sh", "-c", command], stdout=subprocess.DEVNULL)
        print("[]", flush=True)
    else:
        done = subprocess.run(command, shell=True, input=payload, text=True, capture_output=True)
        print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)
"""
BASH = {"tool_name": "Bash", "tool_input": {"command": "sleep '600'; echo \"done\""}}


@pytest.fixture(scope="module")
def hub():
    with Hub() as started:
        yield started


class Agent:
    def __init__(self, hub, program, folder, process):
        self.hub, self.folder, self.process, self.session = hub, folder, process, folder.name
        self.command = hook_command(f"{hub.url}/hooks/{program}", folder / "spool")
        self.transcript = folder / "projects" / "tides" / "session.jsonl"
        self.transcript.parent.mkdir(parents=True)

    def run(self, command, payload=None):
        print(json.dumps([command, payload]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def hook(self, name, **fields):
        common = {"session_id": self.session, "transcript_path": str(self.transcript)}
        payload = json.dumps({**common, "hook_event_name": name, **fields})
        assert self.run(self.command, payload) == [0, "", ""]

    def until(self, status):
        def found():
            return next((r for r in runs(self.hub, sessionId=self.session, status=status)), None)

        return self.hub.wait_for(found, 60)

    def set_status(self, status, **more):
        record = {"sessionId": self.session, "status": status, **more}
        record["statusUpdatedAt"] = datetime.now(UTC).timestamp() * 1000
        (self.folder / "sessions").mkdir(exist_ok=True)
        (self.folder / "sessions" / f"{self.process.pid}.json").write_text(json.dumps(record))


@pytest.fixture
def start_agent(hub, tmp_path):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", AGENT], start_new_session=True, **pipes) as agent:
        yield lambda program="claude-code", hub=hub: Agent(hub, program, tmp_path, agent)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(agent.pid, signal.SIGKILL)
    # That ends the relay.
    shutil.rmtree(tmp_path / "spool", ignore_errors=True)


def relays_of(folder):
    spool = str(folder / "spool")
    commands = (p.info["cmdline"] or [] for p in psutil.process_iter(["cmdline"]))
    return [command for command in commands if "hub.coding.relay" in command and spool in command]


def test_payloads_wait_in_order_for_an_absent_hub(start_agent, start_hub):
    agent = start_agent(hub=(hub := start_hub()))
    hub.stop()
    agent.hook("UserPromptSubmit", prompt="Go")
    for n in range(10):
        agent.hook("PreToolUse", tool_name=f"t{n}", tool_use_id=str(n))
        agent.hook("PostToolUse", tool_use_id=str(n), tool_response="x" * 100_000)
    agent.run(agent.command, "not JSON")
    agent.hook("Stop", last_assistant_message="Done.")
    log = agent.folder / "spool" / LOG_FILE
    hub.wait_for(lambda: log.exists() and "Cannot reach the hub" in log.read_text(), 60)
    assert len(relays_of(agent.folder)) == 1
    hub.start()
    run = agent.until("completed")
    assert tools(run) == [(f"t{n}", "ok") for n in range(10)]
    (alert,) = hub.wait_for(lambda: hub.get("/api/live")["alerts"])
    assert (alert["kind"], alert["evidence"]) == ("your_turn", {"lastWords": "Done."})
    assert "not a JSON object" in log.read_text()
    shutil.rmtree(agent.folder / "spool")
    assert hub.wait_for(lambda: not relays_of(agent.folder))


def test_the_hook_returns_while_the_hub_is_frozen(start_agent, hub):
    agent = start_agent()
    os.kill(hub.pid, signal.SIGSTOP)
    try:
        agent.hook("UserPromptSubmit")
        agent.hook("Interrupt")
    finally:
        os.kill(hub.pid, signal.SIGCONT)
    agent.until("cancelled")


def test_a_commands_process_is_the_sign_of_a_grant_and_a_kill_is_noticed(start_agent, hub):
    agent = start_agent()
    agent.hook("UserPromptSubmit")
    agent.hook("PreToolUse", tool_use_id="a", **BASH)
    agent.hook("PermissionRequest", **BASH)
    assert "hanging" not in agent.until("waiting")["waitReason"]
    agent.run(BASH["tool_input"]["command"].replace("'", '"'))
    agent.until("running")
    assert live(hub, sessionId=agent.session)[0]["toolExecuting"]
    agent.process.kill()
    assert "process ended" in agent.until("failed")["error"]
    assert hub.wait_for(lambda: not relays_of(agent.folder), 60)


def test_a_command_that_has_replaced_codexs_shell_is_followed_to_its_end(start_agent):
    agent = start_agent("codex")
    call = {"tool_name": "Bash", "tool_input": {"command": "cd / && sleep 600"}, "turn_id": "1"}
    agent.hook("UserPromptSubmit")
    agent.hook("PreToolUse", tool_use_id="a", **call)
    agent.hook("PermissionRequest", **call)
    agent.until("waiting")
    agent.run("cd / && exec sleep 600")
    agent.until("running")
    agent.hook("PreModelRequest")
    agent.hook("Stop")
    agent.hub.wait_for(lambda: agent.hub.get("/api/live", sessionId=agent.session)["alerts"], 60)
    (command,) = psutil.Process(agent.process.pid).children()
    command.kill()
    assert tools(agent.until("completed")) == [("Bash", "ok")]


def test_claude_codes_status_file_gives_a_title_a_grant_and_an_end(start_agent):
    agent = start_agent()
    agent.hook("UserPromptSubmit", prompt="Look it up")
    agent.hook("PreToolUse", tool_use_id="a", tool_name="WebFetch")
    agent.hook("PermissionRequest", tool_name="WebFetch")
    agent.until("waiting")
    agent.set_status("busy", name="Tide tables", nameSource="auto")
    assert agent.until("running")["name"] == "Tide tables"
    agent.set_status("idle")
    agent.until("cancelled")


def test_gemini_clis_transcript_tells_how_a_turn_ended(start_agent):
    agent = start_agent("gemini-cli")

    def record(kind, content):
        line = {"timestamp": datetime.now(UTC).isoformat(), "type": kind, "content": content}
        with agent.transcript.open("a") as file:
            print(json.dumps(line), '{"$set": {}}', sep="\n", file=file)

    record("error", "[API Error: from before the session was resumed]")
    agent.hook("BeforeAgent")
    record("info", "Request cancelled.")
    agent.hook("BeforeAgent")
    record("error", "[API Error: quota]")
    assert agent.until("failed")["error"] == "[API Error: quota]"
    assert len(runs(agent.hub, sessionId=agent.session, status="cancelled")) == 1


def test_the_hook_is_silent_when_it_cannot_work(start_agent):
    agent = start_agent()
    (agent.folder / "spool").write_text("in the way")
    agent.hook("UserPromptSubmit")
    assert agent.run(agent.command.replace("hook.py", "uninstalled.py"), "{}") == [0, "", ""]


def test_the_opencode_plugin_passes_on_a_session_and_its_end(hub, require, tmp_path):
    connection = Connection("opencode", hub.url, {}, tmp_path / "spool", None)
    (tmp_path / "plugin.mjs").write_text(opencode.PROGRAM.add("", connection))
    events = [line["payload"] for line in recording("opencode/subagent-question-error")]
    bare = [{"type": event["type"], "properties": event["properties"]} for event in events]
    script = """
        import { readFileSync } from "node:fs";
        const plugin = await (await import("./plugin.mjs")).Livehub({ directory: "/work/tides" });
        for (const event of JSON.parse(readFileSync(0))) await plugin.event({ event });
        await plugin.dispose();
    """
    command = [require("node"), "--input-type=module", "-e", script]
    subprocess.run(command, input=json.dumps(bare), text=True, cwd=tmp_path, check=True)
    hub.wait_for(lambda: runs(hub, source="opencode", status="failed"), 60)
    shutil.rmtree(tmp_path / "spool")
    found = runs(hub, source="opencode")
    assert [(run["agent"], run["output"]) for run in found[:3]] == [("tides", "All done.")] * 3
    assert found[1]["parentId"] == found[0]["id"]
