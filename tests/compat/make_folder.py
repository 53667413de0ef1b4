"""Has a released hub write a folder of tests/data/released, which is then committed.

python -m tests.compat.make_folder c361512 killed
python -m tests.compat.make_folder c361512 stopped
"""

import contextlib
import json
import os
import shutil
import socket as sockets
import sqlite3
import sys
import tempfile
import time
import urllib.request
import zipfile
from pathlib import Path

import httpx2

from hub.testing import Hub
from tests.compat import release, scene
from tests.compat.scene import USAGE, event, hook, post, send, tool

LOST_AFTER_SECONDS = 15
open_sockets = contextlib.ExitStack()


def start_working(hub, name):
    """A run on a socket, in the middle of a model call and a tool call."""
    socket = open_sockets.enter_context(scene.open_socket(hub, name))
    scene.send_batch(socket, 1, working(name))
    scene.send_batch(socket, 2, [event(name, "token", content=" check")])
    return socket


def working(run):
    return [
        event(run, "turn_start", userPrompt="Water the fern"),
        event(run, "llm_start", model="gpt-4o", provider="openai"),
        event(run, "token", content="Hmm", thinking=True),
        event(run, "token", content="Let me"),
        event(run, "tool_start", toolCallId="c1", toolName="soil", args={"pot": 2**64 + 1}),
        event(run, "tool_progress", toolCallId="c1", message="Probing"),
    ]


def drop(socket):
    socket.socket.shutdown(sockets.SHUT_RDWR)


def model_call(run, stage, model):
    return [
        event(run, "llm_start", stage, model=model),
        event(run, "llm_end", stage, content="Done", usage=USAGE),
    ]


def play_native(hub, part):
    run = f"{part}-http"
    events = [*working(run), event(run, "token", content=" check")]
    post(hub, "/api/events", {"epoch": "e1", "seq": 2, "events": events}, source=run)

    run = f"{part}-priced"
    events = [*model_call(run, "listed", "gpt-4o"), *model_call(run, "own", "house-1")]
    events += [event(run, "llm_start", stage, model="gpt-4o") for stage in ("across", "open")]
    run = f"{part}-spender"
    events += model_call(run, None, "gpt-4o")
    run = f"{part}-slow"
    events += [event(run, "tool_start", toolCallId="c1", toolName="crawl")]
    run = f"{part}-silenced"
    events += [event(run, "tool_start", toolCallId="c1", toolName="soil", slowAfterMs=50)]
    run = f"{part}-looper"
    events += [each for n in range(3) for each in tool(run, f"c{n}", "poll", "pending")]
    run = f"{part}-nearly-looper"
    events += [each for n in range(2) for each in tool(run, f"c{n}", "poll", "pending")]
    run = f"{part}-asker"
    events += [
        event(run, "tool_start", toolCallId="c1", toolName="soil"),
        event(run, "wait_start", reason="Go on?"),
    ]
    run = f"{part}-approval"
    events += [
        event(run, "tool_start", toolCallId="c1", toolName="deploy"),
        event(run, "tool_start", toolCallId="c2", toolName="soil"),
        event(run, "wait_start", toolCallId="c1", reason="Deploy?"),
    ]
    child = event(f"{part}-child", "tool_start", toolCallId="c1", toolName="soil")
    child["meta"] |= {"parentRunId": run, "parentToolCallId": "c2", "labels": {"team": "roots"}}
    run = f"{part}-failed"
    events += [child, *working(run), event(run, "error.fatal", error="The pot is gone")]
    run = f"{part}-done"
    choice = {"decisionType": "tool_selection", "task": "Water", "reasoning": "Dry"}
    events += [
        *model_call(run, None, "gpt-4o"),
        event(run, "decision", decisionId=run, confidence=0.5, **choice),
        event(run, "run_end", outcome="Watered"),
    ]
    silence = {"matchers": {"agent": f"{part}-silenced"}, "durationMs": 10**13, "comment": part}
    post(hub, "/api/silences", silence)
    send(hub, part, events)
    decision = post(hub, "/api/decisions", {"sessionId": part, **choice})
    execution = {"toolName": "hose", "input": {}, "success": True, "durationMs": 4}
    post(
        hub, "/api/tool-executions", {"sessionId": part, "decisionId": decision["id"], **execution}
    )


def play_dialects(hub, part):
    send(hub, f"{part}-footprint", scene.footprint(part)[0])
    hook(hub, part, "UserPromptSubmit", prompt="Prune the roses")
    call = {"tool_name": "Bash", "tool_input": {"command": "prune"}}
    hook(hub, part, "PreToolUse", tool_use_id="t1", **call)
    hook(hub, part, "PermissionRequest", **call)
    post(hub, "/api/ag-ui", scene.recording("ag-ui/approval.jsonl"), source=f"{part}-ag-ui")
    streaming = [
        {"type": "RUN_STARTED", "threadId": "t", "runId": "r"},
        {"type": "TEXT_MESSAGE_START", "messageId": "m", "role": "assistant"},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": "m", "delta": "Half"},
    ]
    post(hub, "/api/ag-ui", streaming, source=f"{part}-ag-ui-stream")
    scene.export_tool_span(hub, part)


def command(hub, run, action, **fields):
    (live,) = hub.get("/api/live", runId=run)["runs"]
    return post(hub, f"/api/runs/{live['id']}/commands", {"action": action, **fields})


def asking(run, **wait):
    return [
        event(run, "run_start", controls=["cancel", "answer", "pause"]),
        event(run, "tool_start", toolCallId="c1", toolName="deploy", args={"to": "prod"}),
        event(run, "wait_start", waitId="w1", toolCallId="c1", ask="approval", **wait),
    ]


def play_commands(hub, part):
    for name in ("unanswered", "approved", "cancelled", "confirmed", "misanswered", "ended"):
        send(hub, part, asking(f"{part}-{name}"))
    command(hub, f"{part}-approved", "approve", waitId="w1")
    command(hub, f"{part}-cancelled", "cancel", text="Too dear")
    run = f"{part}-confirmed"
    denial = command(hub, run, "deny", waitId="w1")
    result = event(run, "command_result", commandId=denial["id"], status="applied")
    send(hub, part, [result, event(run, "wait_end", waitId="w1")])
    # Later releases refuse this answer, and tell the producer of this end.
    command(hub, f"{part}-misanswered", "answer", waitId="w1", text="Perhaps")
    command(hub, f"{part}-ended", "end")


def play_late_work(hub, part):
    """Later releases undo this run's end."""
    run = f"{part}-rested"
    with scene.open_socket(hub, run) as socket:
        scene.send_batch(socket, 1, tool(run, "c1", "soil", "dry"))
    time.sleep(0.3)  # For the hub to see the socket close.
    send(hub, run, tool(run, "c2", "soil", "wet"))


def play_deletion(hub, part):
    run = f"{part}-deleted"
    send(hub, part, [event(run, "turn_start", userPrompt="Forget me"), event(run, "run_end")])
    (ended,) = hub.get("/api/runs", runId=run)["runs"]
    httpx2.delete(f"{hub.url}/api/runs/{ended['id']}", trust_env=False).raise_for_status()


def play_second_release(hub, part):
    play_commands(hub, part)
    play_late_work(hub, part)
    run = f"{part}-prompted"
    messages = [{"role": "user", "content": "Which fern?"}]
    send(hub, part, [event(run, "llm_start", model="gpt-4o", input={"messages": messages})])
    hub.send([event(run, "tool_start")], source=part)  # Refused, for its lack of a name.
    httpx2.post(f"{hub.url}/api/events?source={part}", content=b"{", trust_env=False)


def play(hub, part):
    play_native(hub, part)
    play_dialects(hub, part)
    drop(start_working(hub, f"{part}-dropped"))
    start_working(hub, f"{part}-connected")
    time.sleep(0.3)  # For the alerts that take 50 ms.


def wait_until_lost(hub, run):
    hub.wait_for(lambda: hub.get("/api/runs", runId=run, status="lost")["runs"], 60)


def end_call_across(hub, part):
    send(hub, part, [event(f"{part}-priced", "llm_end", "across", usage=USAGE)])


def play_last(hub, commit):
    end_call_across(hub, "tail")
    if commit != release.FIRST:
        play_second_release(hub, "unrecorded")
    play(hub, "unrecorded")
    end_call_across(hub, "unrecorded")


def archive(hub, stored):
    with zipfile.ZipFile(stored / "folder.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(hub.data.iterdir()):
            archive.write(path, path.name)


def write(hub, stored, commit, ending):
    if commit != release.FIRST:
        play_second_release(hub, "checkpoint")
        play_deletion(hub, "checkpoint")
    drop(start_working(hub, "checkpoint-lost"))
    wait_until_lost(hub, "checkpoint-lost")
    # This source's time runs out just after the checkpoint, and the others' after the kill.
    drop(start_working(hub, "tail-lost"))
    time.sleep(LOST_AFTER_SECONDS - 3)
    play(hub, "checkpoint")
    (slow,) = hub.get("/api/alerts", agent="checkpoint-slow")["alerts"]
    post(hub, f"/api/alerts/{slow['id']}/acknowledge", None)
    urllib.request.urlopen(hub.url + "/api/backup").read()  # A backup makes a checkpoint.
    assert hub.get("/api/live", runId="tail-lost")["runs"]
    wait_until_lost(hub, "tail-lost")
    end_call_across(hub, "checkpoint")
    play(hub, "tail")
    if commit != release.FIRST:
        play_second_release(hub, "tail")
        play_deletion(hub, "tail")
    hub.get("/api/runs")  # A query brings history up to date.
    if ending == "stopped":
        play_last(hub, commit)
        hub.stop()
        archive(hub, stored)
        return
    with contextlib.closing(sqlite3.connect(hub.data / "history.db", isolation_level=None)) as db:
        db.execute("BEGIN IMMEDIATE")  # From here on, history cannot be written.
        play_last(hub, commit)
        hub.kill()
        # Before this connection closes, which would fold the journal into the file.
        archive(hub, stored)


def main(commit, ending):
    stored = release.STORED / f"{commit}-{ending}"
    stored.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(release.unpack(Path(scratch, "source"), commit))  # For `python -m hub`.
        Path("hub.toml").write_text(scene.SETTINGS)
        with Hub("--config", "hub.toml", "--lost-after", f"{LOST_AFTER_SECONDS}s") as hub:
            write(hub, stored, commit, ending)
            open_sockets.close()
        shutil.unpack_archive(stored / "folder.zip", "data")
        with Hub("--config", "hub.toml", "--lost-after", scene.NEVER, data="data") as hub:
            answers = scene.answers(hub, commit)
    lines = (f"{json.dumps(path)}: {json.dumps(answer)}" for path, answer in answers.items())
    (stored / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
