"""Codex's hooks and OTel logs.

After ten seconds or so Codex lets the model go on while a command runs. A call that is still open
when the model resumes is therefore either in the background or was denied by another hook.
"""

from typing import Any

from hub.coding.dialects.hooks import (
    CodingAgent,
    Hook,
    LogRecord,
    ask_permission,
    count,
    short_id,
    stop_subagent,
)
from hub.coding.dialects.tracker import Tracker
from hub.parsing.decode import as_object, optional_text, parse
from hub.wire.events import Usage

# A denial by a hook comes sooner than this, and the move to the background later.
_SURELY_RAN_MS = 8000
_DENIED = "The model went on without its result: it was denied"
# Codex does not try these again.
_FINAL_STATUSES = (400, 401, 403, 404)


class CodexHook(Hook):
    turn_id: Any = None
    thread_id: Any = None
    kind: Any = None
    status: Any = None
    token_usage: Any = None

    @property
    def is_side_task(self) -> bool:
        """Such as compacting, which may happen outside any turn, or while a call waits."""
        return self.kind not in ("sampling", None)


class Codex(CodingAgent):
    """Take one Codex hook. The answer is always empty: a body would be read as a decision."""

    name, path, operation_id = "codex", "/hooks/codex", "post_codex_hook"
    takes, log_prefix = CodexHook, "codex."
    hosted_tools = ("web_search", "image_generation")

    @staticmethod
    def take_hook(tracker: Tracker, hook: CodexHook) -> None:
        if tracker.subagent(short_id(hook.thread_id)):
            hook.agent_id = hook.thread_id
        match hook.hook_event_name:
            case "UserPromptSubmit" if not hook.agent_id:
                turn_id, session = short_id(hook.turn_id), tracker.session
                is_queued = turn_id is not None and turn_id == session.prompt_id
                session.prompt_id = turn_id
                tracker.prompt(optional_text(hook.prompt), joins_turn=is_queued)
            case "PreModelRequest":
                _start_model_call(tracker, hook)
            case "PostModelRequest":
                _end_model_call(tracker, hook)
            case "PreToolUse":
                _start_tool(tracker, hook)
            case "PermissionRequest":
                ask_permission(tracker, hook)
            case "PostToolUse":
                _end_tool(tracker, hook)
            case "SubagentStart" if hook.agent_id and not tracker.subagent(hook.agent_id):
                tracker.start_subagent(hook.agent_id, hook.agent_type)
            case "SubagentStop":
                stop_subagent(tracker, hook)
            case "Stop":
                _give_up_unwatched_calls(tracker)
                tracker.stop(optional_text(hook.last_assistant_message))
            case "Interrupt":
                _give_up_unwatched_calls(tracker)
                calls = tracker.tools.foreground(tracker.session.run_id)
                tracker.interrupt(
                    denies=tracker.session.has_logs or all(map(tracker.watches, calls))
                )

    @staticmethod
    def take_log(tracker: Tracker, record: LogRecord) -> None:
        fields = record.attributes
        if record.name == "tool_decision" and str(fields.get("decision")).startswith("approved"):
            by_person = str(fields.get("source")).lower() != "config"
            tracker.tools.grant_by_id(str(fields.get("call_id")), by_person=by_person)


def _start_model_call(tracker: Tracker, hook: CodexHook) -> None:
    if hook.is_side_task:
        # It does not show that the agent has gone on, and no stop follows it.
        if known := tracker.known_run(hook.agent_id):
            tracker.models.start_side_task(known, short_id(hook.model))
        return
    run_id = tracker.working_run(hook.agent_id)
    tools, session = tracker.tools, tracker.session
    for call in tools.foreground(run_id):
        is_old = tracker.out.at_ms - call.started_at_ms >= _SURELY_RAN_MS
        if call.answer and call.answer.action == "deny":
            tools.deny(call, _DENIED)
        elif call.ran or (is_old and not (call.waiting and session.has_logs)):
            call.ran = True
            tools.move_to_background(call, on_purpose=False)
        elif call.waiting or tracker.relayed:
            tools.deny(call, _DENIED)
        else:
            # With no relay to look for its process, only a result or the stop can tell.
            tools.move_to_background(call, on_purpose=False)
    tracker.models.start(run_id, hook.agent_id, short_id(hook.model))


def _end_model_call(tracker: Tracker, hook: CodexHook) -> None:
    run_id = tracker.known_run(hook.agent_id)
    if hook.is_side_task and not hook.agent_id:
        # It may outlast its turn.
        run_id = tracker.session.run_id
    call = tracker.models.open_in(run_id, side_task=hook.is_side_task)
    if hook.status == "completed":
        tokens = as_object(hook.token_usage)
        names = ("input", "output", "cached_input", "cache_write_input", "reasoning_output")
        usage = Usage(*(count(tokens.get(f"{name}_tokens")) for name in names))
        tracker.models.end(call, usage=usage if tokens else None)
    elif hook.status == "failed" and call:
        words, status = _read_error(optional_text(hook.error))
        tracker.models.end(call, error=words or True)
        if not (hook.agent_id or hook.is_side_task):
            _give_up_unwatched_calls(tracker)
            tracker.stop_on_error(words, final=status in _FINAL_STATUSES)


def _read_error(text: str | None) -> tuple[str | None, Any]:
    """The API's own words and its status, if the text is its JSON answer."""
    error = as_object(as_object(parse(text or "")).get("error"))
    status = 400 if error.get("type") == "invalid_request_error" else error.get("code")
    return optional_text(error.get("message")) or text, status


def _start_tool(tracker: Tracker, hook: CodexHook) -> None:
    name, run_id = hook.required_tool_name, tracker.working_run(hook.agent_id)
    tracker.end_prompting()
    call = tracker.tools.start(run_id, hook.tool_use_id, name, hook.tool_input)
    if name == "request_user_input":
        tracker.tools.ask_questions(call, hook.tool_input)


def _end_tool(tracker: Tracker, hook: CodexHook) -> None:
    if tracker.tools.is_new(hook.tool_use_id) and tracker.known_run():
        _start_tool(tracker, hook)
    if call := tracker.tools.find(hook.tool_use_id):
        tracker.end_background_call(call, result=hook.tool_response)


def _give_up_unwatched_calls(tracker: Tracker) -> None:
    """Codex will say no more of a command in the background. Only the relay could."""
    for call in tracker.tools.background(tracker.session.run_id):
        if not call.ran:
            tracker.tools.deny(call, _DENIED)
        elif not call.watched:
            tracker.tools.forget(call)
