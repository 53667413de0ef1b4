"""Codex: hooks alone.

Its OTel logs would add little, and while their endpoint does not answer it takes 5 s to exit.
"""

import os
from pathlib import Path

from hub.coding.connect import json_settings
from hub.coding.connect.program import Connection, Program
from hub.coding.relay.command import BLOCKING_SECONDS

_RUN_WITH = (0, 177, 3)
_HOOKS = {
    **dict.fromkeys(("SessionStart", "UserPromptSubmit", "PreToolUse", "PostToolUse"), (0,)),
    **dict.fromkeys(("PermissionRequest", "Stop"), (0,)),
    **dict.fromkeys(("PreModelRequest", "PostModelRequest", "Interrupt"), _RUN_WITH),
    **dict.fromkeys(("SubagentStart", "SubagentStop", "SessionEnd"), _RUN_WITH),
}


def _default_path() -> Path:
    return Path(os.environ.get("CODEX_HOME") or "~/.codex") / "hooks.json"


def _add(text: str, connection: Connection) -> str:
    hook = {"type": "command", "command": connection.command, "timeout": 3}
    hooks = dict.fromkeys(connection.known_hooks(_HOOKS, _RUN_WITH), hook)
    if connection.control:
        hooks["SessionStart"] = hook | {"command": connection.start_command}
        hooks["PreToolUse"] = hook | {"command": connection.check_command, "timeout": 5}
        hooks["PermissionRequest"] = hook | {
            "command": connection.hold_command,
            "timeout": BLOCKING_SECONDS + 10,
            "statusMessage": f"Waiting up to {BLOCKING_SECONDS} s for an answer from Livehub",
        }
        connection.notes.append(
            f"Codex shows its own prompt only once the hub has had {BLOCKING_SECONDS} s to answer, "
            "or is found to be away."
        )
    connection.notes.append(
        "Codex runs new hooks only once you trust them: it asks when it starts."
    )
    return json_settings.add_hooks(text, hooks)


PROGRAM = Program("codex", "Codex", "codex", _default_path, _add, json_settings.remove_hooks)
