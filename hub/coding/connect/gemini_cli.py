"""Gemini CLI: hooks alone. The relay reads from the transcript what they leave out."""

import os
from pathlib import Path

from hub.coding.connect import json_settings
from hub.coding.connect.program import Connection, Program

# Every version that has hooks has these.
_HOOKS = [
    *("SessionStart", "BeforeAgent", "BeforeModel", "AfterModel", "BeforeTool", "Notification"),
    *("AfterTool", "AfterAgent", "SessionEnd"),
]


def _default_path() -> Path:
    return Path(os.environ.get("GEMINI_CLI_HOME") or "~") / ".gemini" / "settings.json"


def _add(text: str, connection: Connection) -> str:
    hook = {"name": "livehub", "type": "command", "command": connection.command, "timeout": 5000}
    hooks = dict.fromkeys(_HOOKS, hook)
    if connection.control:
        hooks["SessionStart"] = hook | {"command": connection.start_command}
        hooks["BeforeTool"] = hook | {"command": connection.check_command}
        connection.notes.append(
            "Gemini CLI obeys blocks, but lets no hook answer its permission prompt."
        )
    return json_settings.add_hooks(text, hooks)


PROGRAM = Program(
    "gemini-cli",
    "Gemini CLI",
    None,
    _default_path,
    _add,
    json_settings.remove_hooks,
    takes_answers=False,
)
