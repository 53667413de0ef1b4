"""The commands that act on runs, and what `show` and `top` say of them."""

import os
import pty
import secrets
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.cli.commands import HOSTILE, assert_only_text, livehub, running
from tests.hubs import ThreadHub
from tests.node.clients import named_tokens
from tests.support import event, only_run, tool_end, tool_start

START = event("run_start", controls=["cancel", "cancel_call", "pause", "answer"])
DEPLOY = tool_start("c1", "deploy", args={"to": "production"})
CUT = tool_start("c1", "deploy", args={"script": "x " * 200_000})
APPROVAL = event("wait_start", waitId="w1", toolCallId="c1", ask="approval")
QUESTION = event("wait_start", waitId="w2", ask="question", reason="Which?", options=["a", "b"])


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    named = named_tokens(tmp_path_factory.mktemp("tokens"), ana="operator", viewer="read")
    with ThreadHub("--token", "admin-token", *named) as hub:
        yield hub


class Agent:
    """One run, whose source is also its agent's name."""

    def __init__(self, hub):
        self.hub, self.name = hub, f"agent-{secrets.token_hex(4)}"

    def send(self, *events):
        assert self.hub.send(events, self.name)["rejected"] == []
        return self.hub.get("/api/runs", source=self.name)["runs"][-1]["id"]

    def cli(self, *args, token="ana-token"):
        return livehub(self.hub.url, *args, "--token", token)

    def pending(self, wait="0"):
        return self.hub.get("/api/commands/pending", source=self.name, wait=wait)["commands"]

    def obeying(self, *args, then=(), **result):
        """Runs a command, and gives its result with the frame that the agent got."""

        def obey():
            (command,) = self.pending("30s")
            settled = {"commandId": command["id"], "status": "applied", **result}
            self.send(event("command_result", **settled), *then)
            return command

        with ThreadPoolExecutor() as pool:
            obeyed = pool.submit(obey)
            return self.cli(*args, "--timeout", "30s"), obeyed.result()


@pytest.fixture
def agent(hub):
    return Agent(hub)


@pytest.mark.parametrize(
    ("args", "waiting", "frame", "said"),
    [
        (["pause"], [], {"action": "pause"}, "pause"),
        (["resume"], [], {"action": "resume"}, "resume"),
        (
            ["cancel", "--call", "deploy"],
            [],
            {"action": "cancel_call", "toolCallId": "c1"},
            "give up deploy",
        ),
        (
            ["approve", "--wait-id", "w1"],
            [APPROVAL],
            {"action": "approve", "waitId": "w1"},
            'approve deploy {"to":"production"}',
        ),
        (
            ["deny", "Not today", "--wait-id", "w1"],
            [APPROVAL],
            {"action": "deny", "text": "Not today"},
            'deny deploy {"to":"production"}',
        ),
        (
            ["answer", "b", "--wait-id", "w2"],
            [APPROVAL, QUESTION],
            {"waitId": "w2", "text": "b"},
            "answer Which?",
        ),
    ],
)
def test_each_command_reaches_the_agent_in_its_sender_s_name(agent, args, waiting, frame, said):
    id = agent.send(START, DEPLOY, *waiting)
    result, command = agent.obeying(args[0], id, *args[1:])
    assert command.items() >= frame.items()
    assert (result.code, result.out.splitlines()[0]) == (0, f"Applied: {said}")
    assert agent.hub.get(f"/api/commands/{command['id']}")["by"] == "ana"


def test_a_run_is_not_called_stopped_until_it_has_stopped(agent):
    id = agent.send(START, DEPLOY)
    asked = agent.cli("cancel", agent.name, "--timeout", "0")
    running = f"Run {id} of {agent.name} is running"
    assert asked.out == f"Pending: stop\n{running}, and has not confirmed it yet.\n"
    assert "running, and asked to stop" in agent.cli("show", id).out
    row = agent.cli("top", "--source", agent.name).out.splitlines()[-1]
    assert row.startswith("stopping")
    assert "[pending: cancel from ana] deploy" in row
    ending = [event("run_end", status="cancelled")]
    agent.send(
        event("command_result", commandId=agent.pending()[0]["id"], status="applied"), *ending
    )
    assert "has already ended: it is cancelled" in agent.cli("cancel", id).err


def test_what_the_agent_says_of_a_command_is_passed_on(agent):
    id = agent.send(START, DEPLOY)
    left, _ = agent.obeying("cancel", id, "--call", "c1", reason="abandoned")
    assert left.out.startswith("Applied (abandoned): give up deploy\n")
    refused, _ = agent.obeying("pause", id, status="refused", reason=HOSTILE)
    assert (refused.code, refused.out, refused.err[:9]) == (1, "", "Refused (")
    assert_only_text(refused.err)
    ending = [event("run_end", status="cancelled")]
    assert agent.obeying("cancel", id, "--json", then=ending)[0].json["state"] == "applied"


@pytest.mark.parametrize(
    ("events", "args", "words"),
    [
        ([DEPLOY], ["cancel"], "does not offer cancel: it has no controls. If its process is gone"),
        ([START, DEPLOY], ["approve"], "has no open wait."),
        (
            [START, event("wait_start", waitId="pause-1", reason="Paused")],
            ["approve"],
            "no open wait",
        ),
        (
            [START, DEPLOY, APPROVAL, QUESTION],
            ["deny"],
            'one of: w1 (deploy {"to":"production"}), w2 (Which?).',
        ),
        (
            [START, QUESTION],
            ["deny", "--wait-id", "w9"],
            "no open wait with the id 'w9'. Give --wait-id one of: w2",
        ),
        ([START, DEPLOY, APPROVAL], ["approve"], "Without a terminal, approve needs --wait-id"),
        ([START, QUESTION], ["answer", "a"], "Without a terminal, answer needs --wait-id"),
        ([START, CUT, APPROVAL], ["approve"], "it can only be denied"),
        ([START, CUT, APPROVAL], ["approve", "--wait-id", "w1"], "it can only be denied"),
        ([START, QUESTION], ["approve"], "asks a question: use `livehub answer`"),
        ([START, DEPLOY, APPROVAL], ["answer", "no"], "asks for approval"),
        (
            [START, DEPLOY, tool_start("c2", "deploy")],
            ["cancel", "--call", "deploy"],
            "c1 (deploy), c2 (deploy)",
        ),
        ([START], ["pause", "--timeout", "soon"], "--timeout: "),
    ],
)
def test_nothing_is_sent_unless_it_is_clear_what_is_meant(agent, events, args, words):
    result = agent.cli(args[0], agent.send(*events), *args[1:])
    assert (result.code, words in result.err) == (1, True), result
    assert agent.pending() == []


def test_a_second_answer_is_refused_and_so_is_a_reader_s(agent):
    own = event("wait_start", waitId="own", answerable=False)
    id = agent.send(START, event("wait_start", reason="Go on?"), own)
    assert "Answer this one where the agent runs." in agent.cli("show", id).out
    assert "takes no answer to this wait" in agent.cli("deny", id, "--wait-id", "own").err
    wait = id, "--wait-id", "~1"
    assert "needs the operator role" in agent.cli("approve", *wait, token="viewer-token").err
    assert agent.cli("deny", *wait, "--timeout", "0").code == 0
    assert "ana has already denied this" in agent.cli("approve", *wait).err
    assert "ana has sent deny, and the agent has not confirmed it yet." in agent.cli("show", id).out
    assert [command["action"] for command in agent.pending()] == ["deny"]


@contextmanager
def asked_on_a_terminal(agent, *args):
    """Gives what the command has shown by its question, and a function that types a reply."""
    screen, terminal = pty.openpty()
    options = "--url", agent.hub.url, "--token", "ana-token", "--timeout", "0"
    with running(*args, *options, stdin=terminal, stderr=terminal) as process:
        os.close(terminal)
        shown = b""
        while not shown.endswith(b"[y/N] "):
            shown += os.read(screen, 65536)

        def reply(text):
            os.write(screen, text.encode())
            return process.wait(60)

        yield shown.decode(), reply
    os.close(screen)


def test_a_terminal_shows_the_call_and_sends_only_a_yes_to_that_call(agent):
    script = "ls" + "\n" * 20 + "\u200b\u202e\U000e0041\u3164 rm -r é"
    agent.send(START, tool_start("c1", "shell", args={"script": script}), APPROVAL)
    with asked_on_a_terminal(agent, "approve", agent.name) as (shown, reply):
        assert "ls" + "\\n" * 20 + "\\u200b\\u202e\\U000e0041\\u3164 rm -r é" in shown
        assert reply("\n") == 1
    with asked_on_a_terminal(agent, "approve", agent.name) as (shown, reply):
        # While the person reads, another call takes its place, under the same ids.
        agent.send(tool_end("c1", denied=True), DEPLOY, APPROVAL)
        assert reply("y\n") == 1
    assert agent.pending() == []
    with asked_on_a_terminal(agent, "approve", agent.name) as (shown, reply):
        assert '"to": "production"' in shown
        assert reply("y\n") == 0
    assert [(each["action"], each["waitId"]) for each in agent.pending()] == [("approve", "w1")]


def test_a_name_finds_the_one_live_run_and_never_guesses_between_two(hub, agent):
    run_id, other = secrets.token_hex(4), Agent(hub)
    other.send(event("run_end", run_id))
    id = agent.send(event("run_start", run_id, controls=["pause"]))
    assert agent.cli("pause", run_id, "--timeout", "0", "--json").json["run"] == id
    agent.send(tool_start(run="second", meta={"concurrent": True}))
    assert "Several runs have the agent" in agent.cli("end", agent.name).err
    assert "no live run has that agent" in agent.cli("end", other.name).err
    assert "is now interrupted in the hub" in agent.cli("end", run_id).out
    assert only_run(hub, source=agent.name, runId=run_id)["status"] == "interrupted"


def test_show_prints_what_is_to_be_approved_whole_and_as_text(agent):
    script = "echo " + "x" * 100_000 + "; rm -r " + HOSTILE
    id = agent.send(START, tool_start("c1", "shell", args={"script": script}), APPROVAL, QUESTION)
    shown = agent.cli("show", id).out
    assert "x" * 100_000 + "; rm -r \\u001b" in shown
    assert_only_text(shown)
    assert f"livehub approve {id} --wait-id=w1" in shown
    assert f"Which?\n- a\n- b\nRun `livehub answer {id} TEXT --wait-id=w2`" in shown
    assert f"{id}: Approve shell? (and 1 more)" in agent.cli("top", "--source", agent.name).out


def test_totals_say_what_they_leave_out_and_a_denied_call_is_no_error(agent):
    def model_call(run, meta=None, **ending):
        return event("llm_start", run, meta, model="house"), event("llm_end", run, **ending)

    id = agent.send(DEPLOY, tool_end("c1", denied=True), *model_call("r1"))
    shown = agent.cli("show", id).out
    assert "unknown (1 model call reported no usage)" in shown
    assert "unknown (1 model call had no price)" in shown
    assert "deploy  denied" in shown
    usage = {"input": 1200, "output": 30}
    agent.send(*model_call("child", {"parentRunId": "r1"}, usage=usage, costUsd=2))
    shown = agent.cli("show", id).out
    assert "at least 1,200 in (0 cached), 30 out with sub-agents (1 model call reported" in shown
    assert "at least $2.00 with sub-agents (1 model call had no price)" in shown
    for command in ("top", "runs"):
        assert agent.cli(command, "--source", agent.name).out.count("at least $2.00") == 1
