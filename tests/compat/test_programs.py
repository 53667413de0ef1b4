"""Programs, commands and settings that were written for the released version keep working."""

import json
import subprocess
import tomllib
from pathlib import Path

import httpx2
import pytest
from websockets.sync.client import connect

from hub.testing import Hub
from tests.compat import release, surface
from tests.compat.release import ROOT, differences, run_python

HERE = Path(__file__).parent
SIGNED_IN = {"Authorization": "Bearer secret"}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return release.unpack(tmp_path_factory.mktemp("released"))


@pytest.fixture(scope="module")
def promised(released):
    return json.loads(run_python(released, HERE / "surface.py"))


@pytest.fixture(scope="module")
def hub():
    with Hub("--token", "secret") as hub:
        yield hub


def details(hub, **filters):
    runs = hub.get("/api/runs", **filters)["runs"]
    return {run["runId"]: hub.get(f"/api/runs/{run['id']}") for run in runs}


@pytest.mark.parametrize("client", ["released", "today"])
def test_a_program_that_uses_the_whole_client(hub, released, client):
    run_python(released if client == "released" else ROOT, HERE / "program.py", hub.url, client)
    main = {
        "status": "completed",
        "name": "Tides",
        "labels": {"team": "sea"},
        "outcome": "Shipped",
        "prompt": "When is high tide?",
        "costUsd": 0.5045,
        "calls": [
            {"content": "At six", "thinking": "Hmm", "stopReason": "stop", "costUsd": 0.0045},
            {"content": "Cut short", "outcome": "error", "error": "overloaded"},
            {"toolName": "tides", "args": {"city": "Northville"}, "result": ["06:12"]},
            {"toolName": "moon", "args": {"day": 3}, "result": "full"},
            {"toolCallId": "d1", "outcome": "ok", "result": "done"},
        ],
        "waits": [{"reason": text} for text in ("Go ahead?", "Sure?", "Close the ticket?")],
        "decisions": [{"outcome": "success", "confidence": 0.9, "notes": "Smooth"}],
    }
    runs = details(hub, source=client)
    expected = {
        "main": main,
        "child": {"status": "failed", "parentId": runs["main"]["id"], "parentToolCallId": "d1"},
        "alone": {"status": "completed", "parentId": None},
        "raw": {"status": "cancelled"},
        "quiet": {"calls": [{"toolName": "search", "args": None}]},
    }
    assert list(differences(expected, runs)) == []
    assert len(details(hub, agent="shared", sessionId=client, status="completed")) == 1


def test_the_released_node_module(hub, released, require):
    script = """
        import { connect } from "./static/livehub.mjs";
        const warn = (message) => { throw new Error(message); };
        const hub = connect({ url: process.argv[1], token: "secret", source: "node", warn });
        const emit = (type, payload) => hub.send({ type, payload, meta: { runId: "r" } });
        emit("tool_start", { toolCallId: "c1", toolName: "tides" });
        await hub.flush(60000);
        emit("tool_end", { toolCallId: "c1", result: "06:12" });
        emit("run_end");
        console.log(await hub.flush(60000), hub.dropped);
    """
    command = [require("node"), "--input-type=module", "-e", script, hub.url]
    assert subprocess.check_output(command, cwd=released, text=True).split() == ["true", "0"]
    run = details(hub, source="node")["r"]
    assert (run["status"], [call["result"] for call in run["calls"]]) == ("completed", ["06:12"])


def test_the_hook_settings_that_the_released_command_writes(hub, released, tmp_path):
    path = tmp_path / "settings.json"
    command = ("connect", "claude-code", "--write", "--settings", path)
    run_python(released, "-m", "hub", *command, HUB_URL=hub.url, HUB_TOKEN="secret")
    hooks = json.loads(path.read_text())["hooks"]
    call = {"tool_name": "Bash", "tool_use_id": "t1", "tool_input": {"command": "ls"}}
    session = ["UserPromptSubmit", "PreToolUse", "PermissionRequest", "PostToolUse", "Stop"]
    for name in [*session, *(name for name in hooks if name not in session)]:
        (hook,) = hooks[name][0]["hooks"]
        payload = {"session_id": "s" if name in session else name, "hook_event_name": name}
        options = {"headers": hook["headers"], "timeout": 60, "trust_env": False}
        answer = httpx2.post(hook["url"], json=payload | call, **options)
        # A body could decide something for Claude Code.
        assert (answer.status_code, answer.content) == (200, b""), name
    (run,) = hub.wait_for(lambda: details(hub, sessionId="s", status="completed")).values()
    assert [(call["toolName"], call["outcome"]) for call in run["calls"]] == [("Bash", "ok")]


def breaks(released, today):
    """Why a call that suited the released parameters might not suit today's."""
    by_name = {parameter[0]: parameter for parameter in today}
    for place, (name, kind, default) in enumerate(released):
        _, kind_now, default_now = by_name.pop(name, (name, "gone", None))
        if kind_now not in (kind, "POSITIONAL_OR_KEYWORD") or default not in (None, default_now):
            yield f"{name} was {kind} = {default}, and is {kind_now} = {default_now}"
        elif kind.startswith("POSITIONAL") and today[place][0] != name:
            yield f"{name} has moved"
    for name, kind, default in by_name.values():
        if default is None and not kind.startswith("VAR"):
            yield f"{name} is new and required"


@pytest.mark.parametrize("module", surface.MODULES)
def test_every_public_name_and_signature(promised, module):
    released = promised["python"][module]
    today = surface.public_names(module)
    assert released and set(released) - set(today) == set()
    called = {name: parameters for name, parameters in released.items() if parameters is not None}
    assert [(name, why) for name in called for why in breaks(called[name], today[name])] == []


def test_every_command_and_flag(promised):
    assert "--no-slow-alerts" in promised["commands"]["serve"]
    assert "--write" in promised["commands"]["connect claude-code"]
    assert list(differences(promised["commands"], surface.commands())) == []


def test_every_route_and_parameter(promised, hub):
    assert "endedSince" in promised["routes"]["GET /api/runs"]
    assert list(differences(promised["routes"], surface.routes(hub.get("/openapi.json")))) == []
    for path in ("/ws/ingest", "/ws/ag-ui", "/ws/live", "/ws/alerts"):
        with connect(hub.ws_url + path, additional_headers=SIGNED_IN, proxy=None) as socket:
            assert socket.ping().wait(60)
    module = httpx2.get(hub.url + "/static/livehub.mjs", trust_env=False)
    assert "export function connect" in module.text


@pytest.mark.parametrize("form", ["file", "variables"])
def test_every_setting(promised, hub, tmp_path, form):
    path = tmp_path / "hub.toml"
    path.write_text((HERE / "settings.toml").read_text().replace("RECEIVER", hub.url))
    settings = tomllib.loads(path.read_text())
    plain = {
        key: value for key, value in settings.items() if f"--{key}" in promised["commands"]["serve"]
    }
    assert set(settings) - set(plain) == {"rules", "targets", "prices"}
    variables = {
        "HUB_" + key.upper().replace("-", "_"): " ".join(value)
        if type(value) is list
        else str(value)
        for key, value in plain.items()
    }
    with Hub(
        env={"HUB_TOKEN": "secret"} | ({"HUB_CONFIG": str(path)} if form == "file" else variables)
    ) as configured:
        ingest = {"Authorization": "Bearer sender"}
        with connect(
            configured.ws_url + "/ws/ingest", additional_headers=ingest, proxy=None
        ) as socket:
            limits = json.loads(socket.recv(60))["limits"]
        assert {2**20, 2**15, 32, 100, 50, 500} <= set(limits.values())
