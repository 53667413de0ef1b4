"""Claude Code's hooks. Each prompt is a run, and each sub-agent is a child run."""

import hashlib
import json
import re
import secrets
from typing import Any

import msgspec

from hub.dialects.webhook import AgentHook
from hub.wire.base import InvalidInputError, Name
from hub.wire.convert import read_event
from hub.wire.decode import Json, optional_text
from hub.wire.events import Event

SOURCE = "claude-code"

_MAX_REMEMBERED = 200
_DELEGATING_TOOLS = ("Task", "Agent")
_ASKING_TOOLS = ("AskUserQuestion", "ExitPlanMode")
_DENIED = "No result came after the permission prompt: it was probably denied"


class Hook(msgspec.Struct):
    """One payload. What varies between versions is taken as it comes."""

    session_id: Name
    hook_event_name: Name
    cwd: str | None = None
    transcript_path: str | None = None
    agent_id: str | None = None
    agent_type: str | None = None
    prompt: Any = None
    tool_name: str | None = None
    tool_use_id: str | None = None
    tool_input: Any = None
    tool_response: Any = None
    duration_ms: Any = None
    error: Any = None
    is_interrupt: Any = None
    notification_type: Any = None
    message: Any = None
    last_assistant_message: Any = None
    reason: Any = None

    @property
    def call_id(self) -> str:
        return self.tool_use_id or self.input_digest

    @property
    def input_digest(self) -> str:
        call = json.dumps([self.tool_name, self.tool_input], sort_keys=True)
        return hashlib.sha256(call.encode()).hexdigest()[:16]


def project_name(hook: Hook) -> str | None:
    """`cwd` follows the agent's `cd`, but transcripts are filed under the project's path."""
    folders = re.split(r"[/\\]", (hook.cwd or "")[:4096].rstrip("/\\"))
    filed_under = re.split(r"[/\\]", hook.transcript_path or "")
    for depth in range(len(folders), 1, -1):
        if re.sub("[^A-Za-z0-9]", "-", "/".join(folders[:depth])) in filed_under:
            return folders[depth - 1] or None
    return folders[-1] or None


class _Call(msgspec.Struct):
    id: str
    run_id: str
    name: str
    input_digest: str
    waiting: bool = False
    # Whether a call that started after this one has finished.
    overtaken: bool = False
    # Whether a sub-agent has been tied to it.
    delegated: bool = False


class _Subagent(msgspec.Struct):
    agent_id: str
    run_id: str


class Session(msgspec.Struct):
    """What one session has open."""

    agent: str | None = None
    run_id: str | None = None
    running: bool = False
    # True while the run waits at a prompt that belongs to no call.
    prompting: bool = False
    calls: list[_Call] = msgspec.field(default_factory=list)
    subagents: list[_Subagent] = msgspec.field(default_factory=list)


class ClaudeCode(AgentHook):
    """Take one Claude Code hook. The answer is always empty: a body would be read as a decision."""

    name, path, operation_id = SOURCE, "/hooks/claude-code", "post_hook"
    takes, state_type = Hook, Session

    def session_id(self, hook: Hook) -> str:
        return hook.session_id

    def translate(self, hook: Hook) -> list[Event]:
        events = translate(hook, self.state, secrets.token_hex(8))
        if hook.hook_event_name == "SessionEnd":
            self.state = None
        return events


def translate(hook: Hook, session: Session, fresh_id: str) -> list[Event]:
    """The hook's events. Updates `session`; `fresh_id` names a run that the hook starts."""
    session.agent = session.agent or project_name(hook)
    translator = _Translator(hook, session, fresh_id)
    translator.apply()
    del session.calls[:-_MAX_REMEMBERED], session.subagents[:-_MAX_REMEMBERED]
    return translator.events


class _Translator:
    def __init__(self, hook: Hook, session: Session, fresh_id: str) -> None:
        self._hook, self._session, self._fresh_id = hook, session, fresh_id
        self.events: list[Event] = []

    def apply(self) -> None:
        hook = self._hook
        match hook.hook_event_name, hook.notification_type:
            case "UserPromptSubmit", _:
                self._start_run(optional_text(hook.prompt))
            case "PreToolUse", _:
                self._start_call()
            case "PermissionRequest", _:
                self._ask_permission()
            case "Notification", "permission_prompt":
                self._notice_prompt()
            case "PostToolUse", _:
                self._end_call(result=hook.tool_response)
            case "PostToolUseFailure", _:
                unsaid = "Interrupted" if hook.is_interrupt else True
                self._end_call(error=optional_text(hook.error) or unsaid)
            case "SubagentStart", _:
                self._own_run()
            case "SubagentStop", _:
                self._stop_subagent()
            case "Stop", _:
                self._end_run("run_end", answered=True)
            case "StopFailure", _:
                self._end_run("error.fatal", error=optional_text(hook.error) or True)
            # Escape sends no Stop. The idle prompt is then the first sign that the run is over.
            case ("Interrupt", _) | ("Notification", "idle_prompt"):
                self._end_run("run_end", status="cancelled")
            case "SessionEnd", _:
                for subagent in self._session.subagents:
                    self._emit("run_end", subagent.run_id, status="cancelled")
                self._session.subagents.clear()
                self._end_run("run_end", status="cancelled", outcome=optional_text(hook.reason))

    def _emit(self, kind: str, run_id: str, meta: Json | None = None, /, **payload: Any) -> None:
        scope = {"runId": run_id, "agent": self._session.agent, "sessionId": self._hook.session_id}
        event = {"type": kind, "payload": payload, "meta": scope | (meta or {})}
        self.events.append(read_event(event))

    def _start_run(self, prompt: str | None) -> str:
        """The run-id guard ends the previous run, if it is still open."""
        session = self._session
        session.run_id, session.running, session.prompting = self._fresh_id, True, False
        self._emit("run_start", self._fresh_id, {"labels": self._labels()})
        self._emit("turn_start", self._fresh_id, userPrompt=prompt)
        return self._fresh_id

    def _labels(self) -> Json:
        return {"runtime": SOURCE, "project": self._session.agent}

    def _end_run(self, kind: str, *, answered: bool = False, **payload: Any) -> None:
        session = self._session
        if session.running and session.run_id:
            if answered:
                answer = optional_text(self._hook.last_assistant_message)
                self._emit("turn_end", session.run_id, finalContent=answer)
            self._emit(kind, session.run_id, **payload)
        session.running = session.prompting = False

    def _subagent(self) -> _Subagent | None:
        return next((s for s in self._session.subagents if s.agent_id == self._hook.agent_id), None)

    def _own_run(self) -> str:
        """The run that sent this hook, which starts now if the hub missed its beginning."""
        hook, session = self._hook, self._session
        if not hook.agent_id:
            return session.run_id if session.running and session.run_id else self._start_run(None)
        if known := self._subagent():
            return known.run_id
        parent_id = session.run_id or self._start_run(None)
        run_id = f"{self._fresh_id}-{hook.agent_id[-32:]}"
        session.subagents.append(_Subagent(hook.agent_id, run_id))
        meta: Json = {"parentRunId": parent_id, "labels": self._labels()}
        for call in self._calls(parent_id):
            if call.name in _DELEGATING_TOOLS and not call.delegated:
                call.delegated, meta["parentToolCallId"] = True, call.id
                self._end_wait(call)
                break
        self._emit("run_start", run_id, meta, name=hook.agent_type)
        self._emit("turn_start", run_id)
        return run_id

    def _stop_subagent(self) -> None:
        if subagent := self._subagent():
            self._session.subagents.remove(subagent)
            answer = optional_text(self._hook.last_assistant_message)
            self._emit("turn_end", subagent.run_id, finalContent=answer)
            self._emit("run_end", subagent.run_id)

    def _calls(self, run_id: str | None) -> list[_Call]:
        return [call for call in self._session.calls if call.run_id == run_id]

    def _start_call(self) -> _Call:
        hook, session = self._hook, self._session
        if not hook.tool_name:
            raise InvalidInputError(f"tool_name is required in {hook.hook_event_name}")
        run_id = self._own_run()
        if session.prompting and session.run_id:
            session.prompting = False
            self._emit("wait_end", session.run_id)
        # A denial sends nothing. It shows when the agent has done other work and goes on again.
        for denied in self._calls(run_id):
            if denied.waiting and denied.overtaken:
                session.calls.remove(denied)
                self._emit("tool_end", run_id, toolCallId=denied.id, error=_DENIED)
        call = _Call(hook.call_id, run_id, hook.tool_name, hook.input_digest)
        session.calls = [*(other for other in session.calls if other.id != call.id), call]
        self._emit(
            "tool_start", run_id, toolCallId=call.id, toolName=call.name, args=hook.tool_input
        )
        if call.name in _ASKING_TOOLS:
            self._start_wait(call, "Waiting for an answer")
        return call

    def _end_call(self, **outcome: Any) -> None:
        call_id, calls = self._hook.call_id, self._session.calls
        call = next((call for call in calls if call.id == call_id), None) or self._start_call()
        calls = self._session.calls
        for earlier in calls[: calls.index(call)]:
            earlier.overtaken |= earlier.waiting and earlier.run_id == call.run_id
        calls.remove(call)
        self._end_wait(call)
        duration = self._hook.duration_ms
        if type(duration) in (int, float) and 0 <= duration < 2**48:
            outcome["durationMs"] = duration
        self._emit("tool_end", call.run_id, toolCallId=call.id, **outcome)

    def _ask_permission(self) -> None:
        """The request has no id: it is for the oldest such call, or else the tool's latest."""
        hook, run_id = self._hook, self._own_run()
        named = [call for call in self._calls(run_id) if call.name == hook.tool_name]
        digest = hook.input_digest
        same = [call for call in named if call.input_digest == digest]
        candidates = [call for call in same or reversed(named) if not call.waiting]
        reason = f"Permission to use {hook.tool_name or 'a tool'}"
        if candidates:
            self._start_wait(candidates[0], reason)
        elif not named and run_id == self._session.run_id:
            self._wait_as_a_whole(reason)

    def _notice_prompt(self) -> None:
        """Usually this repeats a PermissionRequest, some seconds later."""
        session = self._session
        open_runs = {subagent.run_id for subagent in session.subagents}
        open_runs |= {session.run_id} if session.running and session.run_id else set()
        calls = [call for call in session.calls if call.run_id in open_runs and not call.delegated]
        reason = optional_text(self._hook.message) or "Permission"
        if not calls:
            self._wait_as_a_whole(reason)
        elif not any(call.waiting for call in calls):
            self._start_wait(calls[-1], reason)

    def _wait_as_a_whole(self, reason: str) -> None:
        session = self._session
        if session.running and session.run_id and not session.prompting:
            session.prompting = True
            self._emit("wait_start", session.run_id, reason=reason)

    def _start_wait(self, call: _Call, reason: str) -> None:
        call.waiting = True
        self._emit("wait_start", call.run_id, toolCallId=call.id, reason=reason)

    def _end_wait(self, call: _Call) -> None:
        if call.waiting:
            call.waiting = False
            self._emit("wait_end", call.run_id, toolCallId=call.id)
