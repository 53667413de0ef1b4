import json
import os
import shutil
import subprocess
import sys

import pytest

from hub.cli.commands.connect import command_for
from hub.cli.remote import Remote
from hub.coding.connect import PROGRAMS
from hub.coding.relay.command import state_folder
from hub.testing import Hub
from hub.wire.base import InvalidInputError
from tests.outputs.notify.receiver import Receiver

claude_code, codex, gemini_cli, opencode = map(command_for, PROGRAMS)

THEIRS = {
    "model": "opus",
    "note": "café",
    "hooks": {
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": "lint"}]}],
        "SessionStart": [],
    },
}


@pytest.fixture(autouse=True)
def path(tmp_path, monkeypatch):
    """A scratch home, in which no real program or setting can be found."""
    for name in list(os.environ):
        if name.startswith(("OTEL_", "CLAUDE", "CODEX_", "GEMINI_", "XDG_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    return tmp_path / "config" / "settings.json"


def put(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())


def test_the_printed_settings_reach_a_hub_with_a_token(path):
    with Hub("--token", "all-access-secret", "--ingest-token", "send-only-secret") as hub:
        command = ["connect", "claude-code", "--url", hub.url, "--token", "send-only-secret"]
        printed = subprocess.check_output([sys.executable, "-m", "hub", *command])
        (hook,) = json.loads(printed)["hooks"]["UserPromptSubmit"][0]["hooks"]
        # Other accounts can see a command line.
        assert "send-only-secret" not in hook["command"]
        # Printing again, as with another HUB_TOKEN, leaves these settings their token.
        claude_code(remote=Remote(url=hub.url, token="wrong"))
        body = json.dumps({"session_id": "s1", "hook_event_name": "UserPromptSubmit"})
        subprocess.run(hook["command"], shell=True, input=body, text=True, env={}, check=True)
        assert hub.wait_for(lambda: hub.get("/api/live", sessionId="s1")["runs"], 60)
        # That ends the relay.
        shutil.rmtree(state_folder())
    assert not path.parent.exists()


@pytest.mark.parametrize(("indent", "line_end"), [(2, "\n"), ("\t", "\r\n")])
def test_write_then_remove_gives_back_the_same_bytes(path, indent, line_end):
    before = (json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n").replace("\n", line_end)
    put(path, before)
    claude_code(write=True)
    theirs, ours = json.loads(path.read_bytes())["hooks"]["PreToolUse"]
    assert theirs == THEIRS["hooks"]["PreToolUse"][0]
    assert " http://127.0.0.1:8700/hooks/claude-code " in ours["hooks"][0]["command"]
    claude_code(remove=True)
    assert path.read_bytes().decode() == before


def test_writing_again_replaces_the_hooks(path, capsys):
    claude_code(write=True)
    claude_code(write=True)
    assert "already has" in capsys.readouterr().out
    claude_code(write=True, remote=Remote(url="127.0.0.1:9000"))
    (group,) = json.loads(path.read_text())["hooks"]["Stop"]
    assert [":9000/hooks/claude-code " in hook["command"] for hook in group["hooks"]] == [True]
    claude_code(remove=True)
    assert not path.exists()


def test_a_hook_that_shares_a_group_with_ours_stays(path):
    theirs = {"type": "command", "command": "say done"}
    ours = {"type": "http", "url": "http://127.0.0.1:8700/hooks/claude-code"}
    put(path, json.dumps({"hooks": {"Stop": [{"hooks": [ours, theirs]}]}}))
    claude_code(remove=True)
    assert json.loads(path.read_text()) == {"hooks": {"Stop": [{"hooks": [theirs]}]}}


def test_removing_from_nothing_makes_no_file(path):
    claude_code(remove=True)
    assert not path.parent.exists()


def test_a_link_and_its_mode_are_kept_until_there_is_a_token(tmp_path):
    target, link = tmp_path / "dotfiles.json", tmp_path / "link.json"
    target.write_text("{}")
    target.chmod(0o644)
    link.symlink_to(target)
    claude_code(write=True, settings=link)
    assert (link.is_symlink(), target.stat().st_mode & 0o777) == (True, 0o644)
    claude_code(write=True, settings=link, remote=Remote(token="secret"))
    assert ("Bearer secret" in target.read_text(), target.stat().st_mode & 0o777) == (True, 0o600)
    claude_code(remove=True, settings=link)
    assert (link.read_text(), target.stat().st_mode & 0o777) == ("{}", 0o644)


@pytest.mark.parametrize("text", ['{"a": 1,}', "[]", '{"hooks": []}', '{"hooks": {"Stop": {}}}'])
def test_a_file_that_is_not_understood_is_left_alone(path, text):
    put(path, text)
    with pytest.raises(InvalidInputError, match="left alone"):
        claude_code(write=True)
    assert path.read_text() == text


def test_other_mistakes_are_one_sentence(tmp_path):
    with pytest.raises(InvalidInputError, match="not both"):
        claude_code(write=True, remove=True)
    with pytest.raises(InvalidInputError, match="Cannot update"):
        claude_code(write=True, settings=tmp_path)


FILES = [
    (claude_code, "config/settings.json", '\ufeff{"env":{},  "hooks": {"Stop": []}}'),
    (codex, ".codex/hooks.json", '{"hooks": {}}'),
    (gemini_cli, ".gemini/settings.json", '{"telemetry": {"enabled": true}, "n": 1.50}'),
    (opencode, ".config/opencode/plugins/livehub.js", None),
]


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


@pytest.mark.parametrize(("program", "name", "text"), FILES)
def test_remove_undoes_everything_exactly(tmp_path, program, name, text):
    if text:
        put(tmp_path / name, text)
    before = files_in(tmp_path)
    program(write=True, remote=Remote(url="127.0.0.1:9000"))
    program(write=True, remote=Remote(token="secret"))
    written = files_in(tmp_path)
    assert b"8700" in written[tmp_path / name] and b"9000" not in written[tmp_path / name]
    holders = [file for file in written if b"secret" in written[file]]
    assert {file.stat().st_mode & 0o777 for file in holders} == {0o600}
    program(remove=True)
    assert files_in(tmp_path) == before


def test_two_settings_files_share_one_hook_and_its_token(path, tmp_path):
    project = tmp_path / "project.json"
    claude_code(write=True, remote=Remote(token="secret"))
    claude_code(write=True, settings=project, remote=Remote(token="secret"))
    assert json.loads(path.read_text())["hooks"] == json.loads(project.read_text())["hooks"]
    claude_code(remove=True, settings=project)
    assert [token.read_text() for token in tmp_path.rglob("token")] == ["Bearer secret"]


def test_what_was_changed_since_survives_removal(path):
    claude_code(write=True)
    settings = json.loads(path.read_text())
    settings["env"]["OTEL_METRICS_EXPORTER"] = "prometheus"
    put(path, json.dumps({**settings, "model": "opus"}))
    claude_code(remove=True)
    env = {"CLAUDE_CODE_ENABLE_TELEMETRY": "1", "OTEL_METRICS_EXPORTER": "prometheus"}
    assert json.loads(path.read_text()) == {"env": env, "model": "opus"}


def test_the_users_own_telemetry_is_left_as_it_is(path, tmp_path, capsys, monkeypatch):
    env = {"OTEL_EXPORTER_OTLP_ENDPOINT": "https://collector.example"}
    put(path, json.dumps({"env": env}))
    claude_code(write=True)
    assert json.loads(path.read_text())["env"] == env
    assert "OTEL_EXPORTER_OTLP_ENDPOINT is set" in capsys.readouterr().err

    claude_code(write=True, settings=tmp_path / "project.json")
    assert "env" not in json.loads((tmp_path / "project.json").read_text())

    path.unlink()
    monkeypatch.setenv("OTEL_LOGS_EXPORTER", "otlp")
    claude_code(write=True, settings=tmp_path / "other.json")
    assert "env" not in json.loads((tmp_path / "other.json").read_text())


def test_the_hooks_of_an_earlier_livehub_are_replaced(path):
    old = [{"hooks": [{"type": "http", "url": "http://127.0.0.1:8700/hooks/claude-code"}]}]
    put(path, json.dumps({"hooks": {"Stop": old, "StopFailure": old}}))
    claude_code(write=True, program_version="2.1.0")
    assert '"http"' not in path.read_text() and "StopFailure" not in path.read_text()
    claude_code(remove=True)
    assert json.loads(path.read_text()) == {}


@pytest.mark.parametrize(
    ("version", "left_out"),
    [
        ("2.1.358", set()),
        ("2.1.200", {"Interrupt", "PostToolBatch"}),
        (None, {"Interrupt", "PostToolBatch", "MessageDisplay"}),
    ],
)
def test_only_hooks_that_the_version_knows_are_set(path, tmp_path, capsys, version, left_out):
    if version:
        put(program := tmp_path / "bin" / "claude", f"#!/bin/sh\necho '{version} (Claude Code)'")
        program.chmod(0o755)
    claude_code(write=True)
    newest = {"Interrupt", "PostToolBatch", "MessageDisplay", "Elicitation"}
    assert newest - set(json.loads(path.read_text())["hooks"]) == left_out
    assert ("Left out" in capsys.readouterr().err) == bool(left_out)


def test_another_plugin_of_the_same_name_is_not_replaced(tmp_path):
    put(plugin := tmp_path / "livehub.js", "export const Mine = 1;")
    with pytest.raises(InvalidInputError, match="not Livehub's plugin"):
        opencode(write=True, settings=plugin)
    opencode(remove=True, settings=plugin)
    assert plugin.read_text() == "export const Mine = 1;"


@pytest.mark.parametrize("token", [None, "send-only-secret"])
def test_on_windows_a_session_starts_with_a_command(path, tmp_path, monkeypatch, token):
    monkeypatch.setattr(sys.modules[command_for.__module__], "_ON_WINDOWS", True)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "Pat O'Brien"))
    (tmp_path / "curl.exe").symlink_to(shutil.which("curl", path=os.defpath))
    with Receiver(lambda request: 200) as receiver:
        claude_code(write=True, remote=Remote(url=receiver.url, token=token))
        hooks = json.loads(path.read_text())["hooks"]
        (hook,) = hooks.pop("SessionStart")[0]["hooks"]
        assert {groups[0]["hooks"][0]["type"] for groups in hooks.values()} == {"http"}
        assert "secret" not in hook["command"]
        env = {"PATH": str(tmp_path)}
        subprocess.run(hook["command"], shell=True, input=b"{}", env=env, check=True)
    (request,) = receiver.requests
    assert (request.path.partition("?")[0], request.json) == ("/hooks/claude-code", {})
    assert request.headers.get("authorization") == (token and f"Bearer {token}")
    claude_code(remove=True)
    assert not path.exists() or "hooks" not in path.read_text()
