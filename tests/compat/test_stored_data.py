"""A folder that a release left, at kill -9 or a clean stop, opens whole, and its runs go on."""

import contextlib
import json
import os
import shutil

import pytest

from hub.history.schema import SCHEMA
from hub.testing import Hub
from tests.compat import scene
from tests.compat.release import FIRST, SECOND, STORED, differences
from tests.compat.scene import GPT_4O_COST, HOUSE_COST, PARTS, USAGE, event, hook, post, send, tool

# What the hub of each folder sent with its first alert.
FIRST_CURSORS = {
    f"{FIRST}-killed": "8ba56b75-1",
    f"{SECOND}-killed": "369e4f71-1",
    f"{SECOND}-stopped": "3e11fadd-1",
}
FOLDERS = list(FIRST_CURSORS)
ANSWERS = {name: json.loads((STORED / name / "answers.json").read_text()) for name in FOLDERS}
since_second_release = pytest.mark.parametrize("hub", FOLDERS[1:], indirect=True)
each_part = pytest.mark.parametrize("part", PARTS)


# As `sitecustomize`, this kills a hub just before it runs a statement that starts with `KILL_AT`.
KILLER = """
import os, sys

# This file hides the one of scripts/test-oldest-sqlite, which needs the same.
sys.setdlopenflags(os.RTLD_LAZY)
import sqlite3

def kill_at(statement):
    if statement.startswith(os.environ["KILL_AT"]):
        os.write(1, b"killed on cue")
        os.kill(os.getpid(), 9)

def connect(*args, real=sqlite3.connect, **options):
    db = real(*args, **options)
    db.set_trace_callback(kill_at)
    return db

sqlite3.connect = connect
"""


def released_hub(folder, stored, **env):
    if not (folder / "data").exists():
        shutil.unpack_archive(STORED / stored / "folder.zip", folder / "data")
    (folder / "hub.toml").write_text(scene.SETTINGS)
    flags = ("--config", folder / "hub.toml", "--lost-after", scene.NEVER)
    hub = Hub(*flags, data=folder / "data", env=env)
    hub.released = ANSWERS[stored]
    hub.first_cursor = FIRST_CURSORS[stored]
    return hub


def changed_answers(hub):
    changed = differences(hub.released, scene.ask(hub, hub.released))
    # A socket that was open at a kill counts as closed from the next start, whenever that is.
    (run,) = [run for run in hub.released["/api/live"]["runs"] if run["runId"] == "tail-connected"]
    next_start = f"disconnectedAtMs: was {run.get('disconnectedAtMs')}, is 1"
    return [change for change in changed if next_start not in change]


def released_alerts(hub):
    return hub.released["/api/alerts?limit=200"]["alerts"]


@contextlib.contextmanager
def opened(folder, stored=FOLDERS[0]):
    with released_hub(folder, stored) as hub:
        yield hub
        assert "Traceback" not in hub.log


@pytest.fixture(scope="module", params=FOLDERS)
def hub(request, tmp_path_factory):
    """Each test goes on with runs that no other touches."""
    with opened(tmp_path_factory.mktemp("released"), request.param) as hub:
        yield hub


def detail(hub, **filters):
    """The one run that matches, which must have kept its id."""
    (run,) = hub.get("/api/runs", **filters)["runs"]
    assert f"/api/runs/{run['id']}" in hub.released
    return hub.get(f"/api/runs/{run['id']}")


def outcomes(run):
    return [(call.get("toolName") or call["content"], call["outcome"]) for call in run["calls"]]


def tool_states(hub, **filters):
    (run,) = hub.get("/api/live", **filters)["runs"]
    return run["status"], [call["state"] for call in run["tools"]]


def resolution(hub, agent):
    """How the agent's one alert ended, under the id that the released hub gave it."""
    (released,) = [alert for alert in released_alerts(hub) if alert["agent"] == agent]
    (alert,) = hub.get("/api/alerts", agent=agent, kind=released["kind"])["alerts"]
    assert alert["id"] == released["id"]
    return alert["resolution"] if alert["state"] == "resolved" else None


@pytest.mark.parametrize("stored", FOLDERS)
def test_it_answers_as_its_release_did_and_again_after_each_kind_of_restart(tmp_path, stored):
    with opened(tmp_path, stored) as hub:
        assert changed_answers(hub) == []
        for end in (hub.kill, hub.stop):
            end()
            hub.start()
            assert changed_answers(hub) == [], end.__name__


@pytest.mark.parametrize(("stored", "first_migration"), [(FOLDERS[0], 2), (FOLDERS[1], 7)])
def test_a_kill_inside_a_migration_or_a_checkpoint_loses_nothing(tmp_path, stored, first_migration):
    (tmp_path / "sitecustomize.py").write_text(KILLER)
    path = os.pathsep.join([str(tmp_path), os.environ.get("PYTHONPATH", "")])
    for version in range(first_migration, len(SCHEMA.migrations) + 1):
        hub = released_hub(
            tmp_path, stored, PYTHONPATH=path, KILL_AT=f"PRAGMA user_version = {version}"
        )
        with pytest.raises(RuntimeError, match="killed on cue"), hub:
            pass
    # A checkpoint's parts are written by now, and its main row is not.
    hub = released_hub(tmp_path, stored, PYTHONPATH=path, KILL_AT="REPLACE INTO checkpoint ")
    with contextlib.ExitStack() as stack:
        stack.push(hub)
        # An upgrade takes a checkpoint at once, perhaps before the hub has said where it is.
        with contextlib.suppress(RuntimeError):
            hub.start()
        hub.stop()
        assert "killed on cue" in hub.log
    with opened(tmp_path, stored) as hub:
        assert changed_answers(hub) == []


def test_each_released_alert_is_in_an_incident(hub):
    alerts = {alert["id"]: alert for alert in hub.get("/api/alerts", limit=200)["alerts"]}
    for released in released_alerts(hub):
        alert = alerts[released["id"]]
        incident = hub.get(f"/api/incidents/{alert['incidentId']}")
        assert (incident["state"], incident["message"]) == (alert["state"], alert["message"])
    live = hub.get("/api/live")
    assert {a["incidentId"] for a in live["alerts"]} == {each["id"] for each in live["incidents"]}


def test_a_released_cursor_gives_every_later_change(hub):
    told = [alert["id"] for alert in reversed(released_alerts(hub)) if not alert["silenced"]]
    changes = scene.alert_changes(hub, hub.first_cursor, len(told) - 1)
    assert [change["alert"]["id"] for change in changes] == told[1:]


def finish(run):
    return [
        event(run, "token", content=" it"),
        event(run, "llm_end", usage=USAGE),
        event(run, "tool_end", toolCallId="c1", result="dry"),
        event(run, "run_end"),
    ]


def assert_finished(hub, name):
    run = detail(hub, runId=name)
    assert (run["status"], run["costUsd"]) == ("completed", pytest.approx(GPT_4O_COST))
    assert outcomes(run) == [("Let me check it", "ok"), ("soil", "ok")]
    assert (run["calls"][0]["thinking"], run["calls"][1]["args"]) == ("Hmm", {"pot": 2**64 + 1})


def resend_and_finish(hub, name):
    with scene.open_socket(hub, name) as socket:
        scene.send_batch(socket, 2, [event(name, "token", content=" check")])
        scene.send_batch(socket, 3, finish(name))
    assert_finished(hub, name)


@each_part
@pytest.mark.parametrize("link", ["connected", "dropped"])
def test_a_run_on_a_socket_goes_on_and_its_repeats_are_dropped(hub, part, link):
    resend_and_finish(hub, f"{part}-{link}")


@each_part
def test_a_run_over_http_goes_on_and_its_repeats_are_dropped(hub, part):
    name = f"{part}-http"
    for seq, events in ((2, [event(name, "token", content=" check")]), (3, finish(name))):
        post(hub, "/api/events", {"epoch": "e1", "seq": seq, "events": events}, source=name)
    assert_finished(hub, name)


@pytest.mark.parametrize("name", ["checkpoint-lost", "tail-lost"])
def test_a_lost_run_comes_back(hub, name):
    assert (detail(hub, runId=name)["status"], resolution(hub, name)) == ("lost", None)
    resend_and_finish(hub, name)
    assert resolution(hub, name) == "source returned"


@each_part
def test_every_model_call_is_priced_once(hub, part):
    name = f"{part}-priced"
    send(hub, part, [event(name, "llm_end", "open", usage=USAGE), event(name, "run_end")])
    run = detail(hub, runId=name)
    costs = [GPT_4O_COST, HOUSE_COST, GPT_4O_COST, GPT_4O_COST]
    assert [call["costUsd"] for call in run["calls"]] == pytest.approx(costs)
    assert (run["costUsd"], run["usage"]["input"]) == (pytest.approx(sum(costs)), 4000)


@each_part
@pytest.mark.parametrize("agent", ["slow", "silenced"])
def test_tool_slow_resolves(hub, part, agent):
    name = f"{part}-{agent}"
    assert resolution(hub, name) is None
    send(hub, part, [event(name, "tool_end", toolCallId="c1", error=True)])
    assert resolution(hub, name) == "error"


@each_part
def test_a_silence_still_holds(hub, part):
    name = f"{part}-silenced"
    failure = event(f"{name}-again", "error.fatal")
    failure["meta"]["agent"] = name
    send(hub, part, [failure])
    (alert,) = hub.get("/api/alerts", agent=name, kind="run_failed")["alerts"]
    assert alert["silenced"] and alert["id"] not in [
        released["id"] for released in released_alerts(hub)
    ]


@each_part
def test_tool_loop_keeps_its_window(hub, part):
    name = f"{part}-looper"
    send(hub, part, tool(name, "c3", "poll", "pending") + tool(name, "c4", "poll", "soon"))
    assert resolution(hub, name) is None
    send(hub, part, tool(name, "c5", "poll", "ready"))
    assert resolution(hub, name) == "stopped repeating"


@each_part
def test_calls_from_before_count_toward_a_loop(hub, part):
    name = f"{part}-nearly-looper"
    send(hub, part, tool(name, "c2", "poll", "pending"))
    (alert,) = hub.get("/api/alerts", agent=name)["alerts"]
    assert (alert["kind"], alert["evidence"]["repeats"]) == ("tool_loop", 3)


@each_part
def test_budget_exceeded_fires_no_second_time_and_resolves(hub, part):
    name = f"{part}-spender"
    send(hub, part, [event(name, "llm_start", model="gpt-4o"), event(name, "llm_end", usage=USAGE)])
    assert resolution(hub, name) is None
    send(hub, part, [event(name, "run_end")])
    assert resolution(hub, name) == "run completed"


@each_part
def test_run_failed_resolves_when_its_runner_recovers(hub, part):
    name = f"{part}-failed"
    success = event(name, "run_end")
    success["meta"]["runId"] = f"{name}-again"
    send(hub, part, [success])
    assert resolution(hub, name) == "recovered"


@each_part
def test_a_late_end_reaches_its_ended_run(hub, part):
    name = f"{part}-failed"
    send(hub, part, [event(name, "tool_end", toolCallId="c1")])
    run = detail(hub, runId=name)
    assert (run["status"], outcomes(run)[1]) == ("failed", ("soil", "ok"))


@each_part
def test_the_wait_of_a_whole_run_ends(hub, part):
    name = f"{part}-asker"
    assert (tool_states(hub, runId=name), resolution(hub, name)) == (("waiting", ["waiting"]), None)
    send(hub, part, [event(name, "wait_end")])
    assert tool_states(hub, runId=name) == ("running", ["executing"])
    assert resolution(hub, name) == "answered"


@each_part
def test_the_wait_of_one_call_ends_and_a_child_follows_its_parent(hub, part):
    name = f"{part}-approval"
    assert tool_states(hub, runId=name) == ("waiting", ["waiting", "executing"])
    send(hub, part, [event(name, "wait_end", toolCallId="c1")])
    assert tool_states(hub, runId=name) == ("running", ["executing", "executing"])
    send(hub, part, [event(name, "run_end", status="cancelled")])
    assert detail(hub, runId=f"{part}-child")["status"] == "interrupted"


@each_part
def test_decisions_take_their_outcomes(hub, part):
    name = f"{part}-done"
    send(hub, part, [event(name, "decision_outcome", decisionId=name, outcome="success")])
    assert [each["outcome"] for each in detail(hub, runId=name)["decisions"]] == ["success"]
    (posted,) = hub.get("/api/decisions", sessionId=part)["decisions"]
    post(hub, f"/api/decisions/{posted['id']}/outcome", {"outcome": "failure"})
    assert hub.get(f"/api/decisions/{posted['id']}")["outcome"] == "failure"


@each_part
def test_a_paused_agentfootprint_run_resumes(hub, part):
    send(hub, f"{part}-footprint", scene.footprint(part)[1])
    run = detail(hub, source=f"{part}-footprint")
    assert run["status"] == "completed"
    assert outcomes(run)[1:] == [("soil", "ok"), ("approve", "ok"), ("Seeds ordered.", "ok")]


@each_part
def test_a_claude_code_session_goes_on(hub, part):
    hook(hub, part, "PostToolUse", tool_use_id="t1", tool_name="Bash", tool_response="pruned")
    hook(hub, part, "Stop")
    hub.wait_for(lambda: not hub.get("/api/live", sessionId=f"{part}-claude")["runs"])
    run = detail(hub, sessionId=f"{part}-claude")
    assert (run["status"], outcomes(run)) == ("completed", [("Bash", "ok")])


@each_part
def test_a_paused_ag_ui_run_resumes(hub, part):
    ids = {"threadId": "thread-1", "runId": "next"}
    result = {"type": "TOOL_CALL_RESULT", "messageId": "m", "toolCallId": "call_0", "content": "ok"}
    events = [{"type": "RUN_STARTED", **ids}, result, {"type": "RUN_FINISHED", **ids}]
    post(hub, "/api/ag-ui", events, source=f"{part}-ag-ui")
    run = detail(hub, source=f"{part}-ag-ui")
    assert (run["status"], outcomes(run)) == ("completed", [("book_trip", "ok")])


@each_part
def test_an_ag_ui_stream_goes_on_in_its_next_request(hub, part):
    events = [
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": " and half"},
        {"type": "TEXT_MESSAGE_END", "messageId": "m"},
        {"type": "RUN_FINISHED", "threadId": "t", "runId": "r"},
    ]
    post(hub, "/api/ag-ui", events, source=f"{part}-ag-ui-stream")
    run = detail(hub, source=f"{part}-ag-ui-stream")
    assert (run["status"], outcomes(run)) == ("completed", [("Half and half", "ok")])


@each_part
def test_a_half_exported_trace_is_completed_and_a_retry_counts_once(hub, part):
    scene.export_tool_span(hub, part)
    agent = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": "traced"}
    scene.export_span(hub, part, 1, agent)
    run = detail(hub, source=f"{part}-otlp")
    assert (run["status"], outcomes(run)) == ("completed", [("soil", "ok")])


def pending(hub, run):
    frames = hub.get("/api/commands/pending", source=run.partition("-")[0])["commands"]
    return [frame for frame in frames if frame["runId"] == run]


@since_second_release
@each_part
@pytest.mark.parametrize(("name", "action"), [("approved", "approve"), ("cancelled", "cancel")])
def test_a_pending_command_is_still_delivered_and_settled(hub, part, name, action):
    name = f"{part}-{name}"
    (frame,) = pending(hub, name)
    assert frame["action"] == action
    send(hub, part, [event(name, "command_result", commandId=frame["id"], status="applied")])
    assert hub.get(f"/api/commands/{frame['id']}")["state"] == "applied"


@since_second_release
@each_part
def test_an_open_wait_takes_an_answer(hub, part):
    name = f"{part}-unanswered"
    path = f"/api/runs/{detail(hub, runId=name)['id']}/commands"
    post(hub, path, {"action": "approve", "waitId": "w1"})
    assert [(frame["action"], frame["waitId"]) for frame in pending(hub, name)] == [
        ("approve", "w1")
    ]


@since_second_release
@each_part
def test_a_wait_that_was_answered_says_how_and_takes_no_second_answer(hub, part):
    run = detail(hub, runId=f"{part}-misanswered")
    assert run["waits"][0]["resolution"] == "answered"
    with pytest.raises(AssertionError, match="already answered"):
        post(hub, f"/api/runs/{run['id']}/commands", {"action": "deny", "waitId": "w1"})


@since_second_release
@pytest.mark.parametrize("part", PARTS[:2])
def test_a_deleted_run_stays_deleted_and_is_erased(hub, part):
    assert hub.get("/api/runs", runId=f"{part}-deleted")["runs"] == []
    hub.wait_for(lambda: not any(b"Forget me" in f.read_bytes() for f in hub.data.iterdir()), 60)


@since_second_release
@each_part
def test_a_run_that_a_release_ended_for_idleness_goes_on(hub, part):
    name = f"{part}-rested"
    send(hub, name, [event(name, "tool_start", toolCallId="c3", toolName="soil")])
    run = detail(hub, runId=name)
    assert (run["status"], len(run["calls"])) == ("running", 3)
