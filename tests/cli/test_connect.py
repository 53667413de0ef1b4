import json
import subprocess
import sys

import pytest

from hub.cli.connect import claude_code
from hub.cli.remote import Remote
from hub.testing import Hub
from hub.wire.base import InvalidInputError
from tests.dialects.runtimes import post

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
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(tmp_path / "config"))
    return tmp_path / "config" / "settings.json"


def put(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(text.encode())


def test_the_printed_settings_reach_a_hub_with_a_token(path):
    with Hub("--token", "all-access-secret", "--ingest-token", "send-only-secret") as hub:
        command = ["connect", "claude-code", "--url", hub.url, "--token", "send-only-secret"]
        printed = subprocess.check_output([sys.executable, "-m", "hub", *command])
        hooks = json.loads(printed)["hooks"]
        (hook,) = hooks["UserPromptSubmit"][0]["hooks"]
        assert (hook["type"], hook["timeout"], "SessionStart" in hooks) == ("http", 2, False)
        route = hook["url"].removeprefix(hub.url)
        body = json.dumps({"session_id": "s1", "hook_event_name": "UserPromptSubmit"})
        assert post(hub, route, body).status_code == 401
        assert post(hub, route, body, hook["headers"]).status_code == 200
        assert hub.wait_for(lambda: hub.get("/api/live", sessionId="s1")["runs"])
    assert not path.parent.exists()


@pytest.mark.parametrize(("indent", "line_end"), [(2, "\n"), ("\t", "\r\n")])
def test_write_then_remove_gives_back_the_same_bytes(path, indent, line_end):
    before = (json.dumps(THEIRS, indent=indent, ensure_ascii=False) + "\n").replace("\n", line_end)
    put(path, before)
    claude_code(write=True)
    theirs, ours = json.loads(path.read_bytes())["hooks"]["PreToolUse"]
    assert theirs == THEIRS["hooks"]["PreToolUse"][0]
    assert ours["hooks"][0]["url"] == "http://127.0.0.1:8700/hooks/claude-code"
    claude_code(remove=True)
    assert path.read_bytes().decode() == before


def test_writing_again_replaces_the_hooks(path, capsys):
    claude_code(write=True)
    claude_code(write=True)
    assert "already has" in capsys.readouterr().out
    claude_code(write=True, remote=Remote(url="127.0.0.1:9000"))
    (group,) = json.loads(path.read_text())["hooks"]["Stop"]
    assert [hook["url"] for hook in group["hooks"]] == ["http://127.0.0.1:9000/hooks/claude-code"]
    claude_code(remove=True)
    assert json.loads(path.read_text()) == {}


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
