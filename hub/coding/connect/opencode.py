"""opencode: one plugin file."""

import json
import os
from importlib import resources
from pathlib import Path

from hub.coding.connect.program import Connection, Program
from hub.coding.relay.command import hook_arguments
from hub.relay.hook import AWAITING_BLOCKS, BLOCKS
from hub.wire.base import InvalidInputError

_FIRST_WORDS = "// Written by `livehub connect opencode"


def _default_path() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or "~/.config") / "opencode/plugins/livehub.js"


def _add(text: str, connection: Connection) -> str:
    if _remove(text):
        raise InvalidInputError("is not Livehub's plugin")
    hook = {
        "command": hook_arguments(connection.hook_url, connection.spool),
        "control": connection.control,
        "blocksFile": str(connection.spool / BLOCKS),
        "awaitingFile": str(connection.spool / AWAITING_BLOCKS),
    }
    plugin = resources.files("hub.coding.relay").joinpath("opencode.js").read_text(encoding="utf-8")
    return plugin.replace('JSON.parse("__HOOK__")', json.dumps(hook))


def _remove(text: str) -> str:
    return "" if text.startswith(_FIRST_WORDS) else text


PROGRAM = Program("opencode", "opencode", None, _default_path, _add, _remove)
