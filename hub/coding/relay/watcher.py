"""Watches the agents' processes and files, for what their hooks do not say.

It only reads, and it reports nothing that it has not seen: where it cannot look, the hub gets
the hooks alone. Times are Unix seconds.
"""

from collections.abc import Iterator
from typing import Any

import psutil

from hub.coding.relay import reports as relay
from hub.coding.relay.processes import Commands, is_alive, started_since
from hub.coding.relay.program_files import Status, Transcript, read_status
from hub.parsing.decode import Json

# Hooks run side by side, so one that explains a change may come a little after it.
_SETTLE_SECONDS = 1
# Codex tries a failed request again without saying that it will.
_RETRY_SECONDS = 30
# A process that began with the stop hooks and is still there after this long is not one of them.
_STOP_HOOK_SECONDS = 120
_CHECK_SECONDS = 0.5
_STOPS = ("Stop", "AfterAgent")
_TOOL_STARTS = ("PreToolUse", "BeforeTool")
_TOOL_ENDS = ("PostToolUse", "PostToolUseFailure", "AfterTool")
# These may trail the end of a turn, so they are no sign of more work.
_TRAILING = ("MessageDisplay", "Notification", "SessionStart")


class Watcher:
    def __init__(self) -> None:
        self._sessions: dict[str, _Session] = {}

    @property
    def has_sessions(self) -> bool:
        return bool(self._sessions)

    def note(self, payload: Json, agent_pid: int, at: float) -> list[Json]:
        """Take a hook's payload. Returns observations that the hub must get before it."""
        session_id = payload.get("session_id")
        if not isinstance(session_id, str):
            return []
        if payload.get("hook_event_name") == "SessionEnd":
            self._sessions.pop(session_id, None)
            return []
        if session_id not in self._sessions:
            self._sessions[session_id] = _Session(session_id, at)
        return list(self._sessions[session_id].note(payload, agent_pid, at))

    def for_each_session(self, name: str) -> list[Json]:
        return [{"session_id": id, "hook_event_name": name} for id in self._sessions]

    def observe(self, now: float, *, heartbeats: bool) -> list[Json]:
        seen = [one for s in self._sessions.values() for one in s.observe(now, heartbeats)]
        self._sessions = {key: s for key, s in self._sessions.items() if not s.is_over}
        return seen


class _Session:
    def __init__(self, session_id: str, at: float) -> None:
        self._id = session_id
        self.is_over = False
        self._pid = 0
        self._process: psutil.Process | None = None
        # A wrapper may start each hook, and its exit means nothing. The agent's pid comes twice.
        self._pid_is_confirmed = False
        self._gone_at: float | None = None
        self._commands = Commands()
        self._transcript = Transcript(since=at)
        self._transcript_path = ""
        self._title: str | None = None
        self._next_check = self._next_heartbeat = 0.0
        # The main agent's last sign of work, until it has been reported idle.
        self._last_work: Json | None = None
        self._last_work_at = at
        self._asked_at: float | None = None

    def note(self, payload: Json, agent_pid: int, at: float) -> Iterator[Json]:
        name = payload.get("hook_event_name")
        self._follow(agent_pid)
        self._transcript_path = str(payload.get("transcript_path") or self._transcript_path)
        if name == "BeforeAgent":
            self._transcript.follow(self._transcript_path)
        yield from self._read_transcript(at)
        if name in _TOOL_STARTS:
            # Only Codex names its turns here, and only it runs a command with nothing around it.
            is_codex = "turn_id" in payload
            self._commands.expect(payload.get("tool_input"), at, may_replace_shell=is_codex)
        elif name in _TOOL_ENDS:
            self._commands.forget(payload.get("tool_input"))
        elif name == "PreModelRequest":
            # Codex goes on while a command runs, and the hub must know which ones do.
            yield from self._watch_commands()
        if name in ("PermissionRequest", "PostToolBatch", *_TOOL_ENDS):
            self._asked_at = at if name == "PermissionRequest" else None
        if name in ("PermissionRequest", relay.HELD):
            # The hub notices a relay's death only in a run that has had a heartbeat.
            self._next_heartbeat = 0.0
        if name and name not in _TRAILING and not payload.get("agent_id"):
            self._last_work, self._last_work_at = payload, at

    def _follow(self, pid: int) -> None:
        self._pid_is_confirmed = pid == self._pid
        if pid != self._pid:
            self._pid, self._gone_at = pid, None
            try:
                self._process = psutil.Process(pid)
            except psutil.Error:
                self._process = None

    def observe(self, now: float, heartbeats: bool) -> Iterator[Json]:
        # The second test is for a clock that was set back.
        if self._next_check - _CHECK_SECONDS <= now < self._next_check:
            return
        self._next_check = now + _CHECK_SECONDS
        yield from self._read_transcript(now)
        if self._process is None or not is_alive(self._process):
            self._gone_at = self._gone_at or now
            self.is_over = now - self._gone_at >= _SETTLE_SECONDS
            if self.is_over and self._pid_is_confirmed:
                yield self._say(relay.EXITED)
            return
        status = read_status(self._transcript_path, self._pid, self._id)
        if status.title and status.title != self._title:
            self._title = status.title
            yield self._say(relay.TITLED, message=status.title)
        yield from self._watch_commands()
        settled = now - status.since >= _SETTLE_SECONDS
        if self._asked_at and status.name == "busy" and status.since > self._asked_at and settled:
            self._asked_at = None
            yield self._say(relay.GRANTED)
        if self._last_work and settled and self._is_idle(self._last_work, status, now):
            words, self._last_work = self._last_work.get("last_assistant_message"), None
            self._commands.forget_unstarted()
            yield self._say(relay.IDLE, last_assistant_message=words)
        if heartbeats and self._pid_is_confirmed and now >= self._next_heartbeat:
            self._next_heartbeat = now + relay.HEARTBEAT_MS / 1000 - _CHECK_SECONDS
            yield self._say(relay.HEARTBEAT)

    def _is_idle(self, last_work: Json, status: Status, now: float) -> bool:
        quiet = now - self._last_work_at
        if quiet < _SETTLE_SECONDS or status.name in ("busy", "waiting"):
            return False
        if status.name in ("idle", "shell") and status.since >= self._last_work_at:
            return True
        if last_work.get("hook_event_name") == "PostModelRequest":
            return last_work.get("status") == "failed" and quiet >= _RETRY_SECONDS
        if last_work.get("hook_event_name") not in _STOPS:
            return False
        # Another stop hook may still be deciding whether the agent must go on.
        children = started_since(self._process, self._last_work_at, recursive=False)
        return all(map(self._commands.is_running_as, children)) or quiet >= _STOP_HOOK_SECONDS

    def _watch_commands(self) -> Iterator[Json]:
        for command, is_running in self._commands.changes(self._process):
            name = relay.COMMAND_STARTED if is_running else relay.COMMAND_EXITED
            yield self._say(name, command=command)

    def _read_transcript(self, until: float) -> Iterator[Json]:
        for error in self._transcript.endings(until):
            self._commands.forget_unstarted()
            yield self._say(relay.FAILED, error=error) if error else self._say(relay.CANCELLED)

    def _say(self, name: str, **fields: Any) -> Json:
        return {"session_id": self._id, "hook_event_name": name, **fields}
