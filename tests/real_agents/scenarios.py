"""The real coding agents against a real hub. `scripts/coding-agents` runs this; CI does not.

The scenarios of one program follow each other in one terminal, as a person's prompts would.
"""

import contextlib
import os
import re
import signal
import socket
import time
from pathlib import Path

import pytest

from hub.client import Operator
from hub.testing import Hub
from tests.hubs import InProject
from tests.ingest.dialects.runtimes import model_calls, runs, tools
from tests.real_agents.model import INPUT_TOKENS, OUTPUT_TOKENS, ScriptedModel
from tests.real_agents.programs import PROGRAMS, ClaudeCode, Codex, GeminiCli, Opencode

PATIENCE_SECONDS = 60
COMPLAINT = re.compile("hook|error|fail|warning:|refused|livehub|otel|telemetry", re.IGNORECASE)
TOKEN, ADMIN_TOKEN = "made-up-ingest-token", "made-up-admin-token"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    """A project of a shared hub, since an address with a path asks more of each program."""
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "use scripts/coding-agents"
    slow = ("--slow-default", "4s", "--slow-min-samples", "200")
    settings = tmp_path_factory.mktemp("hub") / "hub.toml"
    settings.write_text(
        f'tokens = [{{name = "agents", token = "{TOKEN}", role = "ingest", projects = ["sea"]}}]\n'
        "[projects.sea]\n"
    )
    with Hub(*slow, "--token", ADMIN_TOKEN, "--config", settings) as whole:
        hub = InProject(whole, "sea")
        yield hub
        assert hub.get("/api/sources")["refused"] == []
        assert "Traceback" not in hub.log


def open_terminal(request, hub, tmp_path_factory, *flags):
    model = ScriptedModel()
    scratch = tmp_path_factory.mktemp(request.param.name)
    program = request.param(Path(os.environ["CODING_AGENTS_DIR"]), scratch, model.url)
    program.connect("--write", "--url", hub.url, "--token", TOKEN, *flags)
    program.start()
    yield program, model
    program.kill()
    model.shutdown()
    model.server_close()


@pytest.fixture(scope="module", params=PROGRAMS, ids=lambda program: program.name)
def terminal(request, hub, tmp_path_factory):
    yield from open_terminal(request, hub, tmp_path_factory)


class Agent:
    """A program in its terminal, and what the hub shows of its latest prompt."""

    def __init__(self, hub, program, model):
        self.hub, self.program, self.model = hub, program, model
        self.text = "no prompt yet"

    def prompt(self, script):
        self.text = f"[{script}] When is high tide, {time.monotonic_ns() % 10**6}"
        self.program.prompt(self.text)

    def family(self):
        found = runs(self.hub, source=self.program.name, limit=4)
        own = [run for run in found if run["prompt"] == self.text]
        return own + [run for run in found if own and run["parentId"] == own[0]["id"]]

    def until(self, check):
        def probe():
            time.sleep(0.1)
            return next((run for run in self.family()[:1] if check(run)), None)

        return self.hub.wait_for(probe, PATIENCE_SECONDS)

    def until_status(self, status):
        return self.until(lambda run: run["status"] == status)

    def live(self):
        shown = self.hub.get("/api/live", source=self.program.name)["runs"]
        return next((run for run in shown if run["prompt"] == self.text), None)

    def until_live(self, check):
        return self.hub.wait_for(
            lambda: (run := self.live()) and check(run) and run, PATIENCE_SECONDS
        )

    def send(self, action, *text):
        """Answers its one wait from the hub. Returns the command once it is settled."""
        run = self.until_live(lambda run: run["controls"] == ["answer"])
        (wait,) = run["waits"]
        operator = Operator(self.hub.url, token=ADMIN_TOKEN)
        command = getattr(operator, action)(run["id"], wait["waitId"], *text)
        return operator.result(command, timeout=PATIENCE_SECONDS)

    def only(self, *kinds):
        if not isinstance(self.program, kinds):
            pytest.skip(f"not scripted for {self.program.name}")

    def end_hang(self):
        """Codex goes on without its command, so Escape would not end it."""
        self.program.end_commands()
        self.until_status("completed")


@pytest.fixture
def agent(hub, terminal):
    agent = Agent(hub, *terminal)
    yield agent
    print(agent.program.screen()[-3000:], agent.family())


def firing(run):
    return [alert["kind"] for alert in run["alerts"] if alert["state"] == "firing"]


def test_a_plain_turn(agent):
    agent.prompt("plain")
    if not isinstance(agent.program, Codex):
        agent.until_live(lambda run: "06:12" in run["partial"] and "book" not in run["partial"])
    run = agent.until(lambda run: run["status"] == "completed" and firing(run) == ["your_turn"])
    assert run["output"].endswith("Shall I book?")
    assert run["alerts"][0]["evidence"]["lastWords"].endswith("Shall I book?")
    run = agent.until(lambda run: all(call["usage"] for call in model_calls(run)))
    # Claude Code also reports the call that names the session.
    count = len(model_calls(run))
    assert count == 1 or (count == 2 and isinstance(agent.program, ClaudeCode))
    assert run["usage"]["input"] == count * INPUT_TOKENS
    assert run["usage"]["output"] == count * OUTPUT_TOKENS
    if isinstance(agent.program, GeminiCli):
        assert run["usage"]["cacheRead"] == INPUT_TOKENS // 2
    # No price list has the scripted model that Codex is given.
    assert run["model"] and (run["costUsd"] or isinstance(agent.program, Codex))


def test_a_hang(agent):
    agent.prompt("hang")
    agent.until(lambda run: "tool_slow" in firing(run))
    # Past the point at which Codex goes on without the command.
    time.sleep(12)
    assert "tool_slow" in firing(agent.family()[0])
    assert [tool["state"] for tool in agent.live()["tools"]] == ["executing"]
    agent.end_hang()
    assert "tool_slow" not in firing(agent.family()[0])


def test_an_approval_followed_by_a_hang(agent):
    agent.prompt("ask")
    agent.program.expect(agent.program.asks)
    (wait,) = agent.until_live(lambda run: run["status"] == "waiting")["waits"]
    assert wait["ask"] == "approval" and wait["reason"].endswith(": ./ask.sh 300")
    time.sleep(5)
    assert agent.family()[0]["alerts"] == []
    agent.program.press("Enter")
    run = agent.until(lambda run: "tool_slow" in firing(run))
    assert (run["status"], len(run["alerts"])) == ("running", 1)
    agent.end_hang()


def test_a_denial(agent):
    agent.prompt("ask")
    agent.until_status("waiting")
    time.sleep(2)
    agent.program.press(*agent.program.deny_keys)
    run = agent.until_status("cancelled")
    assert [call["denied"] for call in run["calls"] if call["kind"] == "tool"] == [True]
    assert run["alerts"] == []


@pytest.mark.parametrize("script", ["hang", "stall"], ids=["of a command", "of the model"])
def test_an_interrupt(agent, script):
    agent.prompt(script)
    agent.until_live(lambda run: run["toolExecuting" if script == "hang" else "llmInFlight"])
    agent.program.press(*agent.program.interrupt_keys)
    agent.until_status("cancelled")
    time.sleep(5)
    (run,) = agent.family()
    assert (run["calls"][-1]["outcome"], firing(run)) == ("interrupted", [])
    assert agent.hub.get("/api/live", source=agent.program.name)["runs"] == []
    agent.program.end_commands()
    agent.program.clear_input()


def test_an_api_error(agent):
    agent.prompt("refuse")
    assert "No tides today." in agent.until_status("failed")["error"]


def test_a_stop_hook_that_asks_for_more(agent):
    agent.only(ClaudeCode, Codex, GeminiCli)
    (agent.program.project / "block").touch()
    agent.prompt("plain")
    if isinstance(agent.program, GeminiCli):
        # It sends the hook's reason as a prompt, which starts a run like any other.
        assert agent.until_status("completed")["alerts"] == []
        agent.text = "[tool]"
    run = agent.until(lambda run: run["status"] == "completed" and firing(run) == ["your_turn"])
    assert (run["output"], run["toolCalls"], len(run["alerts"])) == ("All done.", 1, 1)


def test_a_command_that_the_program_times_out(agent):
    agent.only(ClaudeCode)
    samples = agent.hub.get("/api/timing", agent="harbour").get("Bash")
    agent.prompt("timeout")
    agent.until(lambda run: sorted(firing(run)) == ["tool_slow", "your_turn"])
    assert tools(agent.until_status("completed")) == [("Bash", "ok")]
    assert agent.hub.get("/api/timing", agent="harbour").get("Bash") == samples


def test_a_sub_agent(agent):
    agent.only(ClaudeCode, Opencode)
    agent.prompt("helper" if isinstance(agent.program, ClaudeCode) else "task")
    agent.until_status("completed")
    agent.hub.wait_for(lambda: agent.family()[1]["usage"]["input"] == 2 * INPUT_TOKENS)
    _, child = agent.family()
    assert (child["status"], child["prompt"]) == ("completed", "[tool] Check the tides")


@pytest.mark.parametrize("script", ["question", "choice", "mcp"])
def test_a_question(agent, script):
    agent.only(Opencode if script == "choice" else ClaudeCode)
    agent.prompt(script)
    (wait,) = agent.until_live(lambda run: run["status"] == "waiting")["waits"]
    choices = ["North", "South"] if script == "mcp" else ["Red", "Blue"]
    assert (wait["ask"], wait["options"]) == ("question", choices)
    time.sleep(2)
    agent.program.press("Escape" if script == "mcp" else "Enter")
    agent.until_status("completed")


def three_tools(agent):
    """Seconds from the first to the last model request of a turn with three tools."""
    before = len(agent.model.requests)
    agent.prompt("three")

    def steps():
        return [at for at, is_step in agent.model.requests[before:] if is_step]

    agent.hub.wait_for(lambda: len(steps()) >= 4, PATIENCE_SECONDS)
    time.sleep(3)
    return steps()[3] - steps()[0]


@contextlib.contextmanager
def away(hub, absence):
    hub.stop() if absence == "down" else os.kill(hub.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        hub.start() if absence == "down" else os.kill(hub.pid, signal.SIGCONT)


def compare(present, absent, capsys):
    with capsys.disabled():
        print(f" {present:.2f} s with the hub, {absent:.2f} s without ", end="")
    assert absent - present < 1


@pytest.mark.parametrize("absence", ["down", "frozen"])
def test_an_absent_hub(agent, absence, capsys):
    # Other work on the machine only ever adds time, so take turns and compare the best of each.
    present, absent, new_lines = [], [], set()
    for _ in range(4):
        present.append(three_tools(agent))
        screen = agent.program.screen()
        with away(agent.hub, absence):
            absent.append(three_tools(agent))
            new_lines |= set(agent.program.screen().splitlines()) - set(screen.splitlines())
    # Gemini CLI names any hook in its status line while it runs, with or without a hub.
    messages = [
        line for line in new_lines if not re.search(r"Executing Hook|\? for shortcuts", line)
    ]
    assert [line for line in messages if COMPLAINT.search(line)] == []
    compare(min(present), min(absent), capsys)
    # Nothing was lost meanwhile.
    assert [outcome for _, outcome in tools(agent.until_status("completed"))] == ["ok"] * 3


def one_shot(agent):
    """The seconds from the last model request until the program has exited, and what it printed."""
    agent.text = f"[tool]-{time.monotonic_ns()}"
    printed = agent.program.run_once(agent.text)
    return time.monotonic() - agent.model.requests[-1][0], printed


@pytest.mark.parametrize("absence", ["down", "frozen"])
def test_one_prompt_with_no_terminal(agent, absence, capsys):
    present, printed = min(one_shot(agent) for _ in range(3))
    run = agent.until(lambda run: run["status"] == "completed" and run["usage"]["input"] > 0)
    assert (run["output"], firing(run)) == ("All done.", [])
    with away(agent.hub, absence):
        absent, printed_then = min(one_shot(agent) for _ in range(3))
    assert COMPLAINT.findall(printed_then) == COMPLAINT.findall(printed)
    compare(present, absent, capsys)


def test_a_killed_program(agent):
    agent.prompt("hang")
    agent.until_live(lambda run: run["toolExecuting"])
    agent.program.kill()
    killed = time.monotonic()
    assert "process ended" in agent.until_status("failed")["error"]
    assert time.monotonic() - killed < 30


@pytest.fixture(scope="class", params=(ClaudeCode, Codex, Opencode), ids=lambda p: p.name)
def controlled(request, hub, tmp_path_factory):
    yield from open_terminal(request, hub, tmp_path_factory, "--control")


class TestControl:
    """The same programs after `connect --control`. The marker file shows whether a call ran."""

    @pytest.fixture
    def agent(self, hub, controlled):
        agent = Agent(hub, *controlled)
        agent.program.mark.unlink(missing_ok=True)
        yield agent
        print(agent.program.screen()[-3000:], agent.family())

    def test_an_approval_from_the_hub(self, agent):
        agent.prompt("mark")
        agent.until_status("waiting")
        time.sleep(3)
        assert not agent.program.mark.exists()
        assert agent.send("approve").state == "applied"
        assert [outcome for _, outcome in tools(agent.until_status("completed"))] == ["ok"]
        assert agent.program.mark.exists()

    def test_a_files_approval_from_the_hub(self, agent):
        agent.only(ClaudeCode)
        agent.prompt("write")
        assert agent.send("approve").state == "applied"
        agent.until_status("completed")
        assert agent.program.mark.read_text() == "06:12"

    def test_a_denial_from_the_hub(self, agent):
        agent.prompt("mark")
        agent.until_status("waiting")
        # Past the point at which Codex would have gone on with a command that was running.
        time.sleep(9 if isinstance(agent.program, Codex) else 0)
        assert agent.send("deny", "Not at low tide").state == "applied"
        run = agent.until_status(
            "cancelled" if isinstance(agent.program, Opencode) else "completed"
        )
        assert [call["denied"] for call in run["calls"] if call["kind"] == "tool"] == [True]
        assert not agent.program.mark.exists()

    def test_an_answer_from_the_hub(self, agent):
        agent.only(ClaudeCode)
        agent.prompt("question")
        assert agent.send("answer", "Green").state == "applied"
        agent.until_status("completed")
        agent.program.expect("Green")

    def test_a_sub_agents_approval_from_the_hub(self, agent):
        agent.only(ClaudeCode)
        agent.prompt("delegate")
        parent, agent.text = agent.text, "[mark] Mark the tide"
        assert agent.send("approve").state == "applied"
        agent.text = parent
        agent.until_status("completed")
        assert agent.program.mark.exists()

    def test_no_terminal_and_no_hub_is_no_approval(self, agent):
        agent.only(ClaudeCode)
        with away(agent.hub, "frozen"):
            started = time.monotonic()
            assert "All done." in agent.program.run_once("[mark]")
            assert time.monotonic() - started < 30
        assert not agent.program.mark.exists()

    def test_the_terminal_answers_first(self, agent):
        agent.only(ClaudeCode, Opencode)
        agent.prompt("ask")
        agent.until_live(lambda run: run["controls"])
        time.sleep(2)
        agent.program.press("Enter")
        agent.until_live(lambda run: run["status"] == "running" and not run["controls"])
        agent.end_hang()

    @pytest.mark.parametrize("absence", ["down", "frozen"])
    def test_the_terminal_asks_while_the_hub_is_away(self, agent, absence):
        with away(agent.hub, absence):
            agent.prompt("mark")
            agent.hub.wait_for(lambda: agent.program.asks in agent.program.screen(), 20)
            time.sleep(3)
            assert not agent.program.mark.exists()
            agent.program.press("Enter")
            agent.hub.wait_for(agent.program.mark.exists, PATIENCE_SECONDS)
        agent.until_status("completed")


@pytest.fixture(scope="class", params=PROGRAMS, ids=lambda program: program.name)
def blockable(request, hub, tmp_path_factory):
    yield from open_terminal(request, hub, tmp_path_factory, "--control")


class TestBlocks:
    """The `allowed` script runs a command that needs no permission, and leaves the marker file."""

    @pytest.fixture
    def agent(self, hub, blockable):
        agent = Agent(hub, *blockable)
        agent.program.mark.unlink(missing_ok=True)
        yield agent
        print(agent.program.screen()[-3000:], agent.family())
        operator = Operator(hub.url, token=ADMIN_TOKEN)
        for block in operator.blocks():
            operator.end_block(block.id)

    def block(self, agent, effect="deny"):
        """Blocks its shell in this project. Returns the block once the machine has it."""
        operator, name = Operator(agent.hub.url, token=ADMIN_TOKEN), agent.program.name
        shell = {"gemini-cli": "run_shell_command", "opencode": "bash"}.get(name, "Bash")
        operator.block(tool=shell, agent="harb*", source=name, effect=effect, comment="Low tide")

        def saved():
            files = agent.program.home.rglob("blocks.json")
            return any(f'"effect": "{effect}"' in file.read_text() for file in files)

        agent.hub.wait_for(saved, PATIENCE_SECONDS)
        return lambda: operator.blocks()[0]

    def assert_refused(self, agent):
        run = agent.until_status("completed")
        (call,) = [call for call in run["calls"] if call["kind"] == "tool"]
        assert call["denied"] and "Low tide" in call["error"]
        assert "Low tide" in agent.model.last_step
        assert not agent.program.mark.exists()

    def test_with_no_block_the_call_runs(self, agent):
        agent.prompt("allowed")
        assert [outcome for _, outcome in tools(agent.until_status("completed"))] == ["ok"]
        assert agent.program.mark.exists()

    def test_a_blocked_call_never_starts(self, agent):
        block = self.block(agent)
        agent.hub.wait_for(lambda: block().enforced_by == [agent.program.name], PATIENCE_SECONDS)
        agent.prompt("allowed")
        self.assert_refused(agent)

    def test_a_block_that_asks(self, agent):
        block = self.block(agent, "ask")
        agent.prompt("allowed")
        if isinstance(agent.program, Codex | Opencode):
            self.assert_refused(agent)
            assert "approval" in block().reasons[agent.program.name]
            return
        agent.until_status("waiting")
        time.sleep(3)
        assert not agent.program.mark.exists()
        assert block().enforced_by == [agent.program.name]
        if isinstance(agent.program, ClaudeCode):
            assert agent.send("approve").state == "applied"
        else:
            agent.program.press("Enter")
        agent.until_status("completed")
        assert agent.program.mark.exists()

    def test_a_later_session_while_the_hub_is_down(self, agent):
        self.block(agent)
        agent.model.last_step = ""
        with away(agent.hub, "down"):
            agent.program.run_once("[allowed]")
        assert "Low tide" in agent.model.last_step
        assert not agent.program.mark.exists()
