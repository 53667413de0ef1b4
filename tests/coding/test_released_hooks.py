"""Claude Code with the few hooks that Livehub 0.1 installed, against a real hub."""

import json

import pytest

from hub.relay.blocks import project_folder
from tests.hubs import ThreadHub
from tests.ingest.dialects.runtimes import live, post, runs, tools


@pytest.fixture(scope="module")
def hub():
    with ThreadHub("--slow-default", "300ms", "--slow-min-samples", "200") as started:
        yield started


class Session:
    def __init__(self, hub, name):
        self.hub, self.name, self.sent = hub, name, 0

    def hook(self, event, **fields):
        common = {"session_id": self.name, "cwd": "/home/me/tides", "hook_event_name": event}
        response = post(self.hub, "/hooks/claude-code", json.dumps(common | fields))
        assert (response.status_code, response.content) == (200, b"")

    def tool(self, event, call_id, name="Bash", command="ls", **fields):
        ids = {"tool_use_id": call_id} if call_id else {}
        self.hook(event, tool_name=name, tool_input={"command": command}, **ids, **fields)

    def runs(self, *statuses):
        """A busy hub answers a hook before it has stored it, so this waits."""

        def settled():
            found = runs(self.hub, sessionId=self.name)
            return tuple(run["status"] for run in found) == statuses and found

        return self.hub.wait_for(settled)

    def expect_tools(self, *states):
        def shown():
            open_runs = live(self.hub, sessionId=self.name)
            return [(t["toolCallId"], t["state"]) for run in open_runs for t in run["tools"]]

        assert self.hub.wait_for(lambda: shown() == list(states))


@pytest.fixture
def session(hub, request):
    session = Session(hub, request.node.name)
    session.hook("UserPromptSubmit", prompt="Fix the tests")
    return session


def test_each_prompt_is_a_run(session):
    session.tool("PreToolUse", "a")
    session.tool("PostToolUse", "a", tool_response={"stdout": "src"}, duration_ms=12)
    session.tool("PreToolUse", "b", "Read")
    session.tool("PostToolUseFailure", "b", "Read", error="no such file")
    session.hook("Stop", last_assistant_message="Fixed.")
    session.hook("Notification", notification_type="idle_prompt")
    session.hook("UserPromptSubmit", prompt="Again", cwd="/home/me/tides/src")
    session.hook("StopFailure", error="rate_limit")
    session.hook("SessionEnd", reason="logout")
    first, second = session.runs("completed", "failed")
    assert (first["source"], first["agent"], second["agent"]) == ("claude-code", "tides", "tides")
    assert (first["prompt"], first["output"]) == ("Fix the tests", "Fixed.")
    listed, read = first["calls"]
    assert (listed["result"], listed["durationMs"]) == ({"stdout": "src"}, 12)
    assert (read["error"], second["error"]) == ("no such file", "rate_limit")


def test_a_permission_request_finds_its_call_and_stops_its_timer(session, hub):
    session.tool("PreToolUse", "asks", command="rm -r build")
    session.tool("PermissionRequest", None, command="rm -r build")
    session.hook("Notification", notification_type="permission_prompt")
    session.tool("PreToolUse", "hangs", command="sleep 999")
    session.expect_tools(("asks", "waiting"), ("hangs", "executing"))

    def slow():
        alerts = session.runs("waiting")[0]["alerts"]
        return [
            a["toolCallId"] for a in alerts if (a["kind"], a["state"]) == ("tool_slow", "firing")
        ]

    assert hub.wait_for(lambda: "hangs" in slow())
    session.tool("PostToolUse", "asks", command="rm -r build", duration_ms=5)
    assert session.runs("running")[0]["calls"][0]["durationMs"] == 5


def test_a_request_is_matched_by_its_input(session):
    for call_id in "abc":
        session.tool("PreToolUse", call_id, command=call_id)
    session.tool("PermissionRequest", None, command="b")
    session.expect_tools(("a", "executing"), ("b", "waiting"), ("c", "executing"))


def test_a_prompt_without_a_request_waits_too(session):
    session.hook("Notification", notification_type="permission_prompt")
    session.runs("waiting")
    session.tool("PreToolUse", "a")
    session.expect_tools(("a", "executing"))
    session.hook("Notification", notification_type="permission_prompt")
    session.expect_tools(("a", "waiting"))


def test_a_question_to_the_user_waits(session):
    session.tool("PreToolUse", "a", "AskUserQuestion")
    session.expect_tools(("a", "waiting"))


def test_a_denied_call_ends_once_the_agent_has_moved_on(session):
    session.tool("PreToolUse", "denied")
    session.tool("PermissionRequest", None)
    session.tool("PreToolUse", "b", "Read")
    session.tool("PostToolUse", "b", "Read")
    session.tool("PreToolUse", "c", "Edit")
    session.expect_tools(("c", "executing"))
    assert "denied" in session.runs("running")[0]["calls"][0]["error"]


@pytest.mark.parametrize(
    ("event", "fields", "statuses"),
    [
        ("UserPromptSubmit", {}, ("interrupted", "running")),
        ("Notification", {"notification_type": "idle_prompt"}, ("cancelled",)),
        ("Interrupt", {}, ("cancelled",)),
        ("SessionEnd", {}, ("cancelled",)),
        ("Stop", {}, ("completed",)),
    ],
)
def test_escape_leaves_nothing_open(session, event, fields, statuses):
    session.tool("PreToolUse", "a")
    session.tool("PermissionRequest", None)
    session.hook(event, **fields)
    assert tools(session.runs(*statuses)[0]) == [("Bash", "interrupted")]


def test_a_subagent_is_a_child_and_may_outlive_the_prompt(session):
    inside = {"agent_id": "a7", "agent_type": "Explore"}
    session.tool("PreToolUse", "task", "Agent")
    session.hook("SubagentStart", **inside)
    session.tool("PreToolUse", "grep", "Grep", **inside)
    session.tool("PostToolUse", "task", "Agent")
    session.hook("Stop")
    session.runs("idle", "running")
    session.tool("PostToolUse", "grep", "Grep", **inside)
    session.hook("SubagentStop", last_assistant_message="Found it", **inside)
    parent, child = session.runs("completed", "completed")
    assert (child["parentId"], child["parentToolCallId"]) == (parent["id"], "task")
    assert (child["name"], child["output"], tools(child)) == (
        "Explore",
        "Found it",
        [("Grep", "ok")],
    )


def test_sessions_in_one_project_stay_apart(session, hub):
    other = Session(hub, "joined late")
    other.tool("PostToolUse", "a")
    other.hook("Stop")
    assert tools(other.runs("completed")[0]) == [("Bash", "ok")]
    assert session.runs("running")[0]["calls"] == []


def test_a_session_outlives_a_restart():
    with ThreadHub() as hub:
        session = Session(hub, "s1")
        session.tool("PreToolUse", "a")
        session.expect_tools(("a", "executing"))
        hub.stop()
        hub.start()
        session.tool("PostToolUse", "a")
        session.hook("Stop")
        assert tools(session.runs("completed")[0]) == [("Bash", "ok")]


@pytest.mark.parametrize(
    ("body", "cause"),
    [(b"{", "invalid JSON"), (b'{"cwd": "/"}', "session_id"), (bytes(17 * 2**20), "16777216")],
    ids=["broken", "incomplete", "huge"],
)
def test_a_bad_payload_is_told_to_the_operator_and_not_to_the_agent(hub, body, cause):
    response = post(hub, "/hooks/claude-code", body)
    assert (response.status_code, response.content) == (200, b"")
    assert hub.wait_for(lambda: cause in json.dumps(hub.get("/api/sources")).replace(",", ""))


@pytest.mark.parametrize(
    ("cwd", "transcript", "folder"),
    [
        ("/home/me/tides/", None, "/home/me/tides"),
        (
            "/home/me/my.app/src",
            "/home/me/.claude/projects/-home-me-my-app/1.jsonl",
            "/home/me/my.app",
        ),
        (
            "C:\\code\\tides\\src",
            "C:\\me\\.claude\\projects\\C--code-tides\\1.jsonl",
            "C:/code/tides",
        ),
        ("/", None, ""),
    ],
)
def test_the_agent_is_the_project_folder(cwd, transcript, folder):
    assert project_folder(cwd, transcript) == folder
