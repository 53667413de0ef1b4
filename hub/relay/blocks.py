"""Decides a coding agent's tool call from the blocks that the relay has saved.

The hook imports this only while a block is in force. It runs without site packages, so this uses
the standard library alone, and matches as `hub/wire/block_index.py` does.
"""

import json
import os
import re
import time

# `typing` takes as long to import as all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# The programs that show their own permission prompt when a hook says `ask`.
CAN_ASK = ("claude-code", "gemini-cli")
# The end of a path is what tells one folder from another.
MAX_FOLDER_CHARS = 200


def project_folder(cwd: str | None, transcript_path: str | None) -> str:
    """`cwd` follows Claude Code's `cd`, but transcripts are filed under the project's path."""
    folders = re.split(r"[/\\]", (cwd or "")[:4096].rstrip("/\\"))
    filed_under = re.split(r"[/\\]", transcript_path or "")
    for depth in range(len(folders), 1, -1):
        if re.sub("[^A-Za-z0-9]", "-", "/".join(folders[:depth])) in filed_under:
            return "/".join(folders[:depth]).rstrip("/")
    return "/".join(folders)


def decide(program: str, saved: bytes, payload: bytes) -> tuple[str, str | None]:
    """What the hook prints, and if that refuses the call, the reason to record, as JSON."""
    blocks = json.loads(saved)
    try:
        block = find(blocks, _ways_to_see(program, json.loads(payload)), time.time())
    except (ValueError, TypeError, LookupError, RecursionError):
        block = {"effect": "deny", "comment": "a block is in force, and this call cannot be read"}
    if block is None:
        return "", None
    comment = f": {block['comment']}" if block["comment"] else "."
    if block["effect"] != "ask":
        refusal = block["comment"] or "blocked"
        return _reply(program, "deny", f"Livehub has blocked this call{comment}"), json.dumps(
            refusal
        )
    if program in CAN_ASK:
        return _reply(program, "ask", f"Livehub requires approval of this call{comment}"), None
    refusal = f"Livehub requires approval of this call, which this program cannot ask for{comment}"
    return _reply(program, "deny", refusal), json.dumps(refusal)


def _reply(program: str, decision: str, reason: str) -> str:
    if program in ("gemini-cli", "opencode"):
        return json.dumps({"decision": decision, "reason": reason, "systemMessage": reason})
    output = {"permissionDecision": decision, "permissionDecisionReason": reason}
    return json.dumps({"hookSpecificOutput": {"hookEventName": "PreToolUse", **output}})


def _ways_to_see(program: str, hook: "dict[str, Any]") -> list[dict[str, str]]:
    """The call's value for each matcher, once for each folder that may be its session's."""
    folders = [project_folder(hook.get("cwd"), hook.get("transcript_path"))]
    # A session keeps its name after a `cd` out of its project.
    if program == "claude-code" and "CLAUDE_PROJECT_DIR" in os.environ:
        folders.append(os.environ["CLAUDE_PROJECT_DIR"])
    return [
        {
            "toolName": str(hook["tool_name"]),
            "source": program,
            "agent": folder.rpartition("/")[2],
            "label:runtime": program,
            "label:project": folder.rpartition("/")[2],
            "label:folder": folder[-MAX_FOLDER_CHARS:],
        }
        for folder in folders
    ]


def find(
    blocks: "list[dict[str, Any]]", calls: list[dict[str, str]], now: float
) -> "dict[str, Any] | None":
    """The block that covers any of these tool calls. One that denies beats one that asks."""
    covering = [
        block
        for block in blocks
        if (block["endsAt"] is None or now < block["endsAt"])
        and any(_covers(block, call) for call in calls)
    ]
    return min(covering, key=lambda block: block["effect"] == "ask", default=None)


def _covers(block: "dict[str, Any]", call: dict[str, str]) -> bool:
    for key, pattern in block["matchers"].items():
        if key == "model":
            continue
        if key not in call:
            return False
        if not (pattern == call[key] if key in block["literal"] else _fits(pattern, call[key])):
            return False
    return True


def _fits(pattern: str, text: str) -> bool:
    """`*` stands for any text. Compiling an expression for each block would take longer."""
    if "*" not in pattern:
        return pattern == text
    first, *middle, last = pattern.split("*")
    at = len(first)
    for part in middle:
        found = text.find(part, at)
        if found < 0:
            return False
        at = found + len(part)
    return text.startswith(first) and text.endswith(last) and at <= len(text) - len(last)
