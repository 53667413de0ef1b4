"""Blocks from a real hub, through the real relay, in the hooks that `connect --control` writes."""

import json
import shutil
import subprocess

import psutil
import pytest

from hub.cli.remote import Remote
from hub.client import Operator
from hub.coding.relay.command import spool_folder, state_folder
from hub.relay.blocks import decide
from tests.coding.relay.test_control import ADMIN, CONNECT, INGEST, PATIENCE_SECONDS
from tests.coding.relay.test_control import home as home
from tests.hubs import ThreadHub
from tests.ingest.dialects.runtimes import runs

BEFORE_TOOL = {"claude-code": "PreToolUse", "codex": "PreToolUse", "gemini-cli": "BeforeTool"}


@pytest.fixture
def hub():
    with ThreadHub("--token", ADMIN, "--ingest-token", INGEST) as started:
        yield started
        shutil.rmtree(state_folder(), ignore_errors=True)


@pytest.fixture
def operator(hub):
    return Operator(hub.url, token=ADMIN)


class Session:
    """This process stands in for the program, and runs the hooks in its settings."""

    def __init__(self, hub, path, program="claude-code", control=True):
        remote = Remote(url=hub.url, token=INGEST)
        CONNECT[program](
            write=True, control=control, settings=path, program_version="9.0.0", remote=remote
        )
        self.hooks, self.id, self.program = (
            json.loads(path.read_text())["hooks"],
            path.stem,
            program,
        )
        self.folder = spool_folder(program, hub.url)

    def hook(self, name, **fields):
        payload = {"hook_event_name": name, "session_id": self.id, "cwd": "/home/ada/harbour"}
        command = self.hooks[name][0]["hooks"][0]["command"]
        given = json.dumps(payload | fields)
        done = subprocess.run(command, shell=True, input=given, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    def decision(self, tool="Bash"):
        printed = self.hook(BEFORE_TOOL[self.program], tool_name=tool, tool_input={})
        reply = json.loads(printed or "{}")
        return reply.get("decision") or reply.get("hookSpecificOutput", {}).get(
            "permissionDecision"
        )

    def kill_relay(self):
        for process in psutil.process_iter(["cmdline"]):
            arguments = process.info["cmdline"] or ()
            if "hub.coding.relay" in arguments and str(self.folder) in arguments:
                process.kill()


def until(hub, probe):
    return hub.wait_for(probe, PATIENCE_SECONDS)


@pytest.mark.parametrize(
    ("program", "for_ask"), [("claude-code", "ask"), ("codex", "deny"), ("gemini-cli", "ask")]
)
def test_a_hook_refuses_a_blocked_call(hub, operator, tmp_path, program, for_ask):
    session = Session(hub, tmp_path / "one.json", program)
    session.hook("SessionStart")
    operator.block(tool="Write", effect="ask")
    operator.block(tool="Bash", agent="harbour", comment='No "shell" today')
    until(hub, lambda: operator.blocks()[0].enforced_by == [program])
    assert operator.blocks()[1].enforced_by == ([program] if for_ask == "ask" else [])
    assert [session.decision(tool) for tool in ("Bash", "Write", "Read")] == ["deny", for_ask, None]

    def recorded():
        return [call for run in runs(hub) for call in run["calls"] if call.get("denied")]

    assert until(hub, recorded)[0]["error"] == 'No "shell" today'
    operator.end_block(operator.blocks()[0].id)
    until(hub, lambda: session.decision() is None)


def test_a_program_enforces_a_block_only_if_all_its_sessions_do(hub, operator, tmp_path):
    operator.block(tool="Bash")
    Session(hub, tmp_path / "with.json").hook("SessionStart")
    until(hub, lambda: operator.blocks()[0].enforced_by == ["claude-code"])
    without = Session(hub, tmp_path / "without.json", control=False)
    assert without.decision() is None
    until(hub, lambda: operator.blocks()[0].not_enforced_by == ["claude-code"])
    without.hook("SessionEnd")
    until(hub, lambda: operator.blocks()[0].enforced_by == ["claude-code"])
    assert operator.block(model="*").not_enforced_by == ["claude-code"]


def test_blocks_outlive_the_relay_and_the_hub(hub, operator, tmp_path):
    first, later = Session(hub, tmp_path / "first.json"), Session(hub, tmp_path / "later.json")
    operator.block(tool="Bash")
    first.hook("SessionStart")
    until(hub, lambda: operator.blocks()[0].enforced_by)
    hub.stop()
    try:
        first.kill_relay()
        assert [later.decision(), later.decision("Read")] == ["deny", None]
    finally:
        hub.start()


def test_a_call_that_cannot_be_read_is_refused_while_a_block_is_in_force():
    block = {"matchers": {"toolName": "Bash"}, "effect": "deny", "endsAt": None, "literal": []}
    nested = b'{"tool_name": "Bash", "tool_input": ' + b"[" * 10**5 + b"]" * 10**5 + b"}"
    printed, _ = decide("codex", json.dumps([block]).encode(), nested)
    assert json.loads(printed)["hookSpecificOutput"]["permissionDecision"] == "deny"
