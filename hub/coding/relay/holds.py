"""Hands the hub's answers to the hooks that are holding a permission request open.

A held hook waits on an empty file. Replacing the file gives the hook its decision, and deleting it
releases the hook with none, which leaves the matter to the program's own prompt. Only a command
that names the hook's own wait becomes a decision. A hook that may be keeping that prompt from
showing is released as soon as the hub fails to answer, and after `BLOCKING_SECONDS` in any case.
"""

import json
import secrets
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from hub.coding.relay import reports as relay
from hub.coding.relay.command import BLOCKING_SECONDS
from hub.coding.relay.poller import CommandPoller
from hub.coding.relay.processes import is_alive
from hub.coding.relay.program_files import read_status
from hub.coding.relay.sender import PayloadSender
from hub.parsing.decode import Json, as_object, objects_in
from hub.relay import hook
from hub.wire.commands import CommandFrame

_OPEN_HUB = "the hub has no token any more, so the agent itself could have sent this"


@dataclass
class _Hold:
    path: Path
    payload: Json
    process: psutil.Process
    agent_pid: int
    since: float = field(default_factory=time.monotonic)
    prompt_was_seen: bool = False
    refused_ids: set[str] = field(default_factory=set)

    def prompt_shows(self) -> bool:
        # opencode's plugin holds beside the prompt, and ends the hook when that goes.
        if self.payload["hook_event_name"] == relay.HELD:
            return True
        transcript, session_id = self.payload.get("transcript_path"), self.payload["session_id"]
        return read_status(str(transcript), self.agent_pid, session_id).name == "waiting"

    def is_over(self, hub_failed_at: float) -> bool:
        if not is_alive(self.process):
            return True
        if self.prompt_shows():
            self.prompt_was_seen = True
            return False
        # Claude Code leaves the hook running after a Yes in the terminal.
        is_late = time.monotonic() - self.since > BLOCKING_SECONDS
        return self.prompt_was_seen or is_late or hub_failed_at > self.since


class Holds:
    def __init__(self, folder: Path, sender: PayloadSender, poller: CommandPoller) -> None:
        self._sender, self._poller = sender, poller
        self._by_wait_id: dict[str, _Hold] = {}
        # An earlier relay took these hooks' payloads, so no answer can reach them.
        for path in folder.glob(f"*{hook.HELD_SUFFIX}"):
            if not path.with_suffix(hook.SUFFIX).exists():
                path.unlink(missing_ok=True)

    def note(self, payload_path: Path, payload: Json, hook_pid: int, agent_pid: int) -> None:
        """If the payload's hook is waiting for an answer, adds the id of its wait."""
        path = payload_path.with_suffix(hook.HELD_SUFFIX)
        if not path.exists():
            return
        try:
            hold = _Hold(path, payload, psutil.Process(hook_pid), agent_pid)
        except psutil.Error:
            hold = None
        if hold and _is_answerable(payload):
            self._by_wait_id[str(payload.setdefault("wait_id", secrets.token_hex(8)))] = hold
        else:
            path.unlink(missing_ok=True)

    def settle(self) -> None:
        for wait_id, hold in list(self._by_wait_id.items()):
            if hold.is_over(self._poller.failed_at):
                del self._by_wait_id[wait_id]
                hold.path.unlink(missing_ok=True)
                self._report(hold, relay.RELEASED)
        for command, hub_is_secured in self._poller.take():
            held = self._by_wait_id.get(command.wait_id or "")
            # Relays on other machines share the source, so an unknown wait may be theirs.
            if held and command.id not in held.refused_ids:
                self._obey(held, command, hub_is_secured)
        self._poller.set_needed(bool(self._by_wait_id))

    def _obey(self, hold: _Hold, command: CommandFrame, hub_is_secured: bool) -> None:
        error = _mismatch(hold.payload, command) if hub_is_secured else _OPEN_HUB
        fields = {"command_id": command.id, "action": command.action, "message": command.text}
        # Reported first, so that the hub has it before any hook that the decision leads to.
        self._report(hold, relay.ANSWERED, error=error, **fields)
        if error:
            hold.refused_ids.add(command.id)
            return
        del self._by_wait_id[command.wait_id or ""]
        output = {"hookEventName": "PermissionRequest", "decision": _decide(hold.payload, command)}
        draft = hold.path.with_suffix(".draft")
        draft.write_text(json.dumps({"hookSpecificOutput": output}))
        draft.replace(hold.path)

    def _report(self, hold: _Hold, name: str, **fields: Any) -> None:
        about = {key: hold.payload[key] for key in ("session_id", "wait_id")}
        self._sender.add({**about, "hook_event_name": name, **fields}, time.time())


def _questions(payload: Json) -> list[Json] | None:
    if payload.get("tool_name") != "AskUserQuestion":
        return None
    return objects_in(as_object(payload.get("tool_input")).get("questions"))


def _is_answerable(payload: Json) -> bool:
    """A command has one text, and approving a plan also means choosing a permission mode."""
    questions = _questions(payload)
    return (
        isinstance(payload.get("session_id"), str)
        and payload.get("hook_event_name") in ("PermissionRequest", relay.HELD)
        and payload.get("tool_name") != "ExitPlanMode"
        and (questions is None or len(questions) == 1)
    )


def _mismatch(payload: Json, command: CommandFrame) -> str | None:
    what, yes = ("a question", "answer") if _questions(payload) else ("an approval", "approve")
    return None if command.action in (yes, "deny") else f"{what} takes {yes} or deny"


def _decide(payload: Json, command: CommandFrame) -> Json:
    if command.action == "deny":
        reason = f": {command.text}" if command.text else "."
        return {"behavior": "deny", "message": f"The user denied this from Livehub{reason}"}
    if questions := _questions(payload):
        answers = {str(questions[0].get("question")): command.text}
        return {"behavior": "allow", "updatedInput": {**payload["tool_input"], "answers": answers}}
    return {"behavior": "allow"}
