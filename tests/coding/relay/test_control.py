"""Answers from a real hub, through the real relay, to the hooks that `connect --control` writes."""

import json
import os
import shutil
import signal
import subprocess

import psutil
import pytest

from hub.cli.commands.connect import command_for
from hub.cli.remote import Remote
from hub.client import CommandConflictError, HubError, Operator
from hub.coding.connect import PROGRAMS
from hub.coding.relay import reports as relay
from hub.coding.relay.command import state_folder
from hub.testing import Hub
from hub.wire.base import InvalidInputError
from tests.ingest.dialects.runtimes import live, runs

CONNECT = {program.name: command_for(program) for program in PROGRAMS}
ADMIN, INGEST = "all-access-secret-for-tests", "send-only-secret-for-tests"
BASH = {"tool_name": "Bash", "tool_input": {"command": "./deploy.sh"}}
QUESTION = {"question": "Which colour?", "options": [{"label": "Red"}, {"label": "Blue"}]}
PATIENCE_SECONDS = 60


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    settings = tmp_path_factory.mktemp("hub") / "livehub.toml"
    settings.write_text(
        'tokens = [{name = "on-call", token = "operator-secret", role = "operator"},'
        ' {name = "ci", token = "ci-secret", role = "ingest", sources = "ci-*"}]'
    )
    with Hub("--token", ADMIN, "--ingest-token", INGEST, "--config", settings) as started:
        yield started


@pytest.fixture(scope="module", autouse=True)
def home(tmp_path_factory):
    """One for all the tests, so that they share their relays."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("XDG_", "CLAUDE"))]:
            patch.delenv(name)
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        yield
        # That ends the relays.
        shutil.rmtree(state_folder(), ignore_errors=True)


def connect(program, path, url, token=INGEST):
    remote = Remote(url=url, token=token)
    CONNECT[program](
        write=True, control=True, settings=path, program_version="9.0.0", remote=remote
    )


class Agent:
    """This process stands in for the program, and runs the hooks in its settings."""

    def __init__(self, hub, folder, program="claude-code"):
        self.hub, self.folder, self.session = hub, folder, folder.name
        self.operator = Operator(hub.url, token=ADMIN)
        connect(program, folder / "settings.json", hub.url)
        self.hooks = json.loads((folder / "settings.json").read_text())["hooks"]
        self.hook("UserPromptSubmit")

    def start(self, name, **fields):
        transcript = str(self.folder / "projects" / "tides" / "session.jsonl")
        payload = {"session_id": self.session, "transcript_path": transcript, **fields}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        process = subprocess.Popen(self.hooks[name][0]["hooks"][0]["command"], shell=True, **pipes)
        with process.stdin:
            json.dump({"hook_event_name": name, **payload}, process.stdin)
        return process

    def hook(self, name, **fields):
        assert decision(self.start(name, **fields)) is None

    def ask(self, call=BASH, call_id="a"):
        self.hook("PreToolUse", tool_use_id=call_id, **call)
        return self.start("PermissionRequest", **call)

    def until(self, check):
        def probe():
            return next(filter(check, live(self.hub, sessionId=self.session)), None)

        return self.hub.wait_for(probe, PATIENCE_SECONDS)

    def send(self, action, *text):
        run = self.until(lambda run: run["controls"] == ["answer"])
        return getattr(self.operator, action)(run["id"], run["waits"][-1]["waitId"], *text)

    def state(self, command):
        return self.hub.get(f"/api/commands/{command.id}")["state"]

    def until_state(self, command, state):
        self.hub.wait_for(lambda: self.state(command) == state, PATIENCE_SECONDS)

    def set_status(self, status):
        (self.folder / "sessions").mkdir(exist_ok=True)
        draft = self.folder / "draft"
        draft.write_text(json.dumps({"sessionId": self.session, "status": status}))
        draft.replace(self.folder / "sessions" / f"{os.getpid()}.json")


def decision(process):
    # Shorter than the time after which a hook is released in any case.
    assert process.wait(40) == 0
    with process.stdout:
        printed = process.stdout.read()
    return json.loads(printed)["hookSpecificOutput"]["decision"] if printed else None


@pytest.fixture
def agent(hub, tmp_path):
    return Agent(hub, tmp_path)


def test_an_approval_is_applied_only_once_the_call_has_run(agent):
    held = agent.ask()
    command = agent.send("approve")
    assert decision(held) == {"behavior": "allow"}
    assert agent.state(command) == "pending"
    with pytest.raises(CommandConflictError):
        agent.send("deny")
    agent.hook("PostToolUse", tool_use_id="a", **BASH)
    agent.until_state(command, "applied")
    agent.until(lambda run: run["controls"] == [])


def test_only_the_wait_that_a_hook_holds_can_be_answered(agent):
    agent.hook("PreToolUse", tool_use_id="q", tool_name="AskUserQuestion", tool_input={})
    held = agent.ask()
    run = agent.until(lambda run: run["controls"] == ["answer"])
    assert [wait["answerable"] for wait in run["waits"]] == [False, True]
    agent.send("approve")
    assert decision(held) == {"behavior": "allow"}


@pytest.mark.parametrize(("ran", "state"), [(False, "applied"), (True, "refused")])
def test_a_denial_is_applied_unless_the_terminal_had_said_yes(agent, ran, state):
    held = agent.ask()
    command = agent.send("deny", "Not on a Friday")
    message = "The user denied this from Livehub: Not on a Friday"
    assert decision(held) == {"behavior": "deny", "message": message}
    # The relay says this whenever the prompt has gone, and it must not be taken for a Yes.
    agent.hook("PreToolUse", hook_event_name=relay.GRANTED)
    if ran:
        agent.hook("PostToolUse", tool_use_id="a", **BASH)
    agent.hook("PostToolBatch", tool_calls=[{"tool_use_id": "a"}])
    agent.until_state(command, state)


def test_each_answer_reaches_its_own_hook(agent):
    first = agent.ask()
    agent.until(lambda run: run["waits"])
    second = agent.ask({"tool_name": "Bash", "tool_input": {"command": "./other.sh"}}, "b")
    run = agent.until(lambda run: len(run["waits"]) == 2)
    waits = {wait["toolCallId"]: wait["waitId"] for wait in run["waits"]}
    agent.operator.approve(run["id"], waits["b"])
    assert (decision(second), first.poll()) == ({"behavior": "allow"}, None)
    agent.operator.deny(run["id"], waits["a"])
    assert decision(first)["behavior"] == "deny"


def test_a_question_takes_an_answer_and_no_approval(agent):
    held = agent.ask({"tool_name": "AskUserQuestion", "tool_input": {"questions": [QUESTION]}})
    with pytest.raises(CommandConflictError, match="takes answer or deny"):
        agent.send("approve")
    command, answers = agent.send("answer", "Grün"), {"Which colour?": "Grün"}
    updated = {"questions": [QUESTION], "answers": answers}
    assert decision(held) == {"behavior": "allow", "updatedInput": updated}
    agent.hook("PostToolUse", tool_use_id="a", tool_response=updated)
    agent.until_state(command, "applied")


def test_several_questions_at_once_are_left_to_the_terminal(agent):
    call = {"tool_name": "AskUserQuestion", "tool_input": {"questions": [QUESTION] * 2}}
    assert decision(agent.ask(call)) is None
    assert agent.until(lambda run: run["waits"])["controls"] == []


def test_a_request_that_differs_from_the_call_on_the_page_is_not_offered(agent):
    agent.hook("PreToolUse", tool_use_id="a", **BASH)
    held = agent.start("PermissionRequest", tool_name="Bash", tool_input={"command": "./other.sh"})
    assert agent.until(lambda run: run["waits"])["controls"] == []
    held.terminate()
    held.wait()
    held.stdout.close()


def test_a_hold_beside_the_prompt_outlasts_a_restart_and_ends_with_the_prompt(agent, hub):
    agent.set_status("waiting")
    held = agent.ask()
    agent.until(lambda run: run["controls"])
    hub.stop()
    hub.start()
    assert held.poll() is None
    agent.set_status("busy")
    assert decision(held) is None
    agent.until(lambda run: run["controls"] == [])


def test_a_killed_relay_s_wait_closes_and_the_next_relay_does_not_open_it(start_hub, tmp_path):
    hub = start_hub("--token", ADMIN, "--ingest-token", INGEST, "--lost-after", "1s")
    agent = Agent(hub, tmp_path)
    held = agent.ask()
    run = agent.until(lambda run: run["controls"])
    # Each event leaves its type, so this shows that a heartbeat has come since the request.
    hub.wait_for(lambda: "run_heartbeat" in json.dumps(hub.get("/api/sources")), PATIENCE_SECONDS)
    own = ["hub.coding.relay", f"{hub.url}/hooks/claude-code"]
    for process in psutil.process_iter(["cmdline"]):
        if (process.info["cmdline"] or [])[3:5] == own:
            process.kill()
    assert decision(held) is None
    hub.wait_for(lambda: hub.get("/api/runs", status="lost")["runs"], PATIENCE_SECONDS)
    with pytest.raises(CommandConflictError, match="process is gone"):
        agent.operator.approve(run["id"], run["waits"][0]["waitId"])
    agent.hook("PreToolUse", tool_use_id="b", tool_name="Read", tool_input={})
    run = agent.until(lambda run: len(run["tools"]) == 2)
    assert (run["controls"], run["waits"][0]["answerable"]) == ([], False)


def test_codex_gets_its_denial_and_is_not_held_by_a_frozen_hub(hub, tmp_path):
    agent = Agent(hub, tmp_path, "codex")
    agent.hook("PreToolUse", tool_use_id="a", **BASH)
    args = {**BASH["tool_input"], "description": "May I?"}
    held = agent.start("PermissionRequest", tool_name="Bash", tool_input=args)
    command = agent.send("deny")
    assert decision(held)["behavior"] == "deny"
    agent.hook("PreModelRequest")
    agent.until_state(command, "applied")
    os.kill(hub.pid, signal.SIGSTOP)
    try:
        assert decision(agent.ask(call_id="b")) is None
    finally:
        os.kill(hub.pid, signal.SIGCONT)


def test_the_opencode_plugin_replies_to_a_permission(hub, require, tmp_path):
    connect("opencode", tmp_path / "plugin.mjs", hub.url)
    script = """
        const emit = (type, properties) => plugin.event({ event: { type, properties } });
        const client = {
          async postSessionIdPermissionsPermissionId({ path, body }) {
            const reply = { requestID: path.permissionID, reply: body.response };
            await emit("permission.replied", { sessionID: path.id, ...reply });
            await plugin.dispose();
          },
        };
        const plugin = await (await import("./plugin.mjs")).Livehub({ directory: "/", client });
        const asked = { id: "p", permission: "bash", tool: { callID: "a" } };
        await emit("permission.asked", { sessionID: "oc", ...asked });
    """
    command = [require("node"), "--input-type=module", "-e", script]
    with subprocess.Popen(command, cwd=tmp_path) as node:
        try:
            (run,) = hub.wait_for(
                lambda: [r for r in live(hub, sessionId="oc") if r["controls"]], PATIENCE_SECONDS
            )
            operator = Operator(hub.url, token=ADMIN)
            assert operator.result(operator.deny(run["id"], "p"), timeout=60).state == "applied"
        finally:
            node.kill()
    calls = runs(hub, sessionId="oc")[0]["calls"]
    assert [call["denied"] for call in calls if call["kind"] == "tool"] == [True]


@pytest.mark.parametrize(
    ("program", "token", "why"),
    [
        ("claude-code", ADMIN, "only an ingest token.*has the role admin"),
        ("codex", "operator-secret", "has the role operator"),
        ("opencode", None, "is missing"),
        ("claude-code", "a-wrong-token", "token"),
        ("claude-code", "ci-secret", "claude-code"),
    ],
)
def test_connect_refuses_and_writes_nothing(hub, tmp_path, monkeypatch, program, token, why):
    monkeypatch.setenv("HOME", str(tmp_path))
    with pytest.raises((InvalidInputError, HubError), match=why):
        connect(program, tmp_path / "settings.json", hub.url, token)
    assert list(tmp_path.iterdir()) == []


def test_a_hub_that_has_lost_its_tokens_can_approve_nothing(start_hub, tmp_path):
    secured = start_hub("--token", ADMIN, "--ingest-token", INGEST)
    agent = Agent(secured, tmp_path)
    agent.until(bool)
    secured.stop()
    agent.hub = start_hub("--port", secured.url.rpartition(":")[2])
    held = agent.ask()
    agent.until_state(agent.send("approve"), "refused")
    assert held.poll() is None
    held.terminate()
    held.wait()
    held.stdout.close()
    with pytest.raises(InvalidInputError, match=r"has no token.*livehub serve --ingest-token"):
        connect("claude-code", tmp_path / "other.json", agent.hub.url, None)
