"""opencode's bus events, as Livehub's plugin passes them on.

The plugin adds `cwd` and `session_id`. A sub-agent has a session of its own, so its events get the
top session's id there, and their own as `agent_id`. Each assistant message is one model call.
"""

from typing import Any

from hub.coding.dialects.hooks import CodingAgent, Hook, count, short_id
from hub.coding.dialects.state import Call
from hub.coding.dialects.tool_calls import APPROVED
from hub.coding.dialects.tracker import Tracker
from hub.coding.relay import reports as relay
from hub.ingest.convert import convert
from hub.ingest.dialects.webhook import read_payload
from hub.parsing.decode import Json, as_object, optional_amount, optional_text
from hub.wire.events import Usage

_UNNAMED = "New session - "
_TIMED_OUT = "terminated command after exceeding timeout"


class OpencodeEvent(Hook):
    properties: Any = None


class Opencode(CodingAgent):
    """Take one event from Livehub's plugin for opencode."""

    name, path, operation_id = "opencode", "/hooks/opencode", "post_opencode_event"
    takes = Json

    @classmethod
    def read_hook(cls, data: bytes) -> Hook | None:
        event = read_payload(data, Json)
        properties = as_object(event.get("properties"))
        usual = {
            "session_id": properties.get("sessionID"),
            "hook_event_name": event.get("type"),
            "cwd": as_object(properties.get("info")).get("directory"),
        }
        fields = {**usual, **event}
        # Some events, such as a plugin being loaded, belong to no session.
        return convert(fields, OpencodeEvent) if fields["session_id"] else None

    @staticmethod
    def take_hook(tracker: Tracker, hook: OpencodeEvent) -> None:
        tracker.session.has_all_hooks = True
        fields, agent_id = as_object(hook.properties), hook.agent_id
        info = as_object(fields.get("info"))
        match hook.hook_event_name:
            case "session.updated" if not agent_id:
                title = optional_text(info.get("title")) or ""
                if not title.startswith(_UNNAMED):
                    tracker.set_title(title)
            case "message.updated" if info.get("role") == "assistant":
                _start_model_call(tracker, agent_id, info)
            case "message.part.updated":
                _take_part(tracker, agent_id, as_object(fields.get("part")))
            case "message.part.delta":
                call = tracker.models.with_message(short_id(fields.get("messageID")))
                if call and call.open:
                    thinking = short_id(fields.get("partID")) == call.thinking_part_id
                    text = optional_text(fields.get("delta")) or ""
                    tracker.models.add_text(call, text, thinking=thinking)
            case "tool.execute.before":
                name = hook.required_tool_name
                _start_tool(tracker, agent_id, str(hook.tool_use_id), name, hook.tool_input)
            case "permission.asked":
                _ask_permission(tracker, agent_id, fields)
            case "permission.replied":
                _take_reply(tracker, fields)
            case "session.error":
                _take_error(tracker, agent_id, as_object(fields.get("error")))
            case "session.idle":
                _go_idle(tracker, agent_id)


def _start_model_call(tracker: Tracker, agent_id: str | None, info: Json) -> None:
    message_id = short_id(info.get("id"))
    is_over = "completed" in as_object(info.get("time")) or "finish" in info
    if not is_over and not tracker.models.with_message(message_id):
        model, provider = short_id(info.get("modelID")), short_id(info.get("providerID"))
        call = tracker.models.start(tracker.working_run(agent_id), agent_id, model, provider)
        call.message_id = message_id


def _take_part(tracker: Tracker, agent_id: str | None, part: Json) -> None:
    call = tracker.models.with_message(short_id(part.get("messageID")))
    text = optional_text(part.get("text"))
    match part.get("type"):
        # Only the model's text has times.
        case "text" if "time" not in part:
            is_typed = not part.get("synthetic") and not part.get("ignored")
            if is_typed and tracker.session.first_sight("prompt", str(part.get("messageID"))):
                _prompt(tracker, agent_id, text)
        case "text" if call and not call.open:
            tracker.models.end(call, content=text)
        case "reasoning" if call:
            call.thinking_part_id = short_id(part.get("id"))
        case "tool":
            _take_tool(tracker, agent_id, part)
        case "step-finish" if call and call.report_id is None:
            call.report_id = short_id(part.get("id")) or call.id
            reason = optional_text(part.get("reason"))
            # The cost is 0 for a model whose price opencode does not know.
            cost = optional_amount(part.get("cost")) or None
            tracker.models.end(call, usage=_usage(part), cost_usd=cost, stop_reason=reason)
            if reason == "stop" and not agent_id and not tracker.tools.foreground(call.run_id):
                tracker.stop(None)


def _usage(part: Json) -> Usage | None:
    tokens = as_object(part.get("tokens"))
    read, written = (count(as_object(tokens.get("cache")).get(name)) for name in ("read", "write"))
    sent, said, thinking = (count(tokens.get(name)) for name in ("input", "output", "reasoning"))
    usage = Usage(sent + read + written, said + thinking, read, written, thinking)
    return usage if usage.input or usage.output else None


def _prompt(tracker: Tracker, agent_id: str | None, text: str | None) -> None:
    if agent_id is None:
        tracker.prompt(text, joins_turn=True)
    elif not tracker.subagent(agent_id):
        calls = tracker.session.calls
        call = next((c for c in calls if c.name == "task" and not c.delegated), None)
        tracker.start_subagent(agent_id, None, call, text)


def _start_tool(
    tracker: Tracker, agent_id: str | None, call_id: str, name: str, args: Any
) -> Call | None:
    """A part comes again with every change, and even after its turn is over."""
    if call := tracker.tools.find(call_id):
        return call
    run_id = None if tracker.tools.has_ended(call_id) else tracker.known_run(agent_id)
    if not run_id:
        return None
    tracker.models.end(tracker.models.open_in(run_id))
    call = tracker.tools.start(run_id, call_id, name, args)
    if name == "question":
        tracker.tools.ask_questions(call, args)
    return call


def _take_tool(tracker: Tracker, agent_id: str | None, part: Json) -> None:
    state, call_id = as_object(part.get("state")), str(part.get("callID"))
    status, metadata = state.get("status"), as_object(state.get("metadata"))
    # Compacting sends old calls again, as completed.
    if status == "pending" or (status == "completed" and not tracker.tools.find(call_id)):
        return
    call = _start_tool(tracker, agent_id, call_id, str(part.get("tool")), state.get("input"))
    if call and status == "error":
        tracker.tools.end(call, error=optional_text(state.get("error")) or True)
    elif call and status == "completed":
        output, code = state.get("output"), metadata.get("exit")
        timed_out = code is None and "exit" in metadata and _TIMED_OUT in str(output)
        error = "Timed out" if timed_out else f"Exit code {code}" if code else None
        tracker.tools.end(
            call, answer=_answers(metadata), result=output, error=error, timed_out=timed_out
        )


def _answers(metadata: Json) -> str | None:
    """For each question, the choices that were made."""
    answers = metadata.get("answers")
    lists = [a for a in answers if isinstance(a, list)] if isinstance(answers, list) else []
    return "; ".join(", ".join(map(str, choices)) for choices in lists) or None


def _ask_permission(tracker: Tracker, agent_id: str | None, fields: Json) -> None:
    name, args = str(fields.get("permission")), fields.get("metadata")
    call_id = as_object(fields.get("tool")).get("callID")
    if not call_id:
        tracker.start_prompting(f"Permission for {name}", ask="approval")
    elif call := _start_tool(tracker, agent_id, str(call_id), name, args):
        wait_id = short_id(fields.get("id"))
        tracker.tools.ask_permission(call, args, grant_is_reported=True, wait_id=wait_id)
        seen = tracker.session.has_seen
        if wait_id and seen(relay.HELD, wait_id) and not seen(relay.RELEASED, wait_id):
            tracker.tools.answers.offer(call)


def _take_reply(tracker: Tracker, fields: Json) -> None:
    call = tracker.tools.with_wait(short_id(fields.get("requestID")))
    if call is None:
        tracker.end_prompting(optional_text(fields.get("reply")))
    elif fields.get("reply") == "reject":
        tracker.tools.deny(call, "The person denied it")
    else:
        tracker.tools.end_wait(call, APPROVED)


def _take_error(tracker: Tracker, agent_id: str | None, error: Json) -> None:
    is_abort = error.get("name") == "MessageAbortedError"
    words = optional_text(as_object(error.get("data")).get("message") or error.get("name"))
    if child := tracker.subagent(agent_id):
        tracker.end_subagent(child, "cancelled" if is_abort else "failed", words)
    elif is_abort and not agent_id:
        tracker.interrupt()
    elif not agent_id:
        # After some errors, such as a full context, it compacts the session and goes on.
        tracker.models.end(tracker.models.open_in(tracker.session.run_id), error=words or True)
        tracker.stop_on_error(words)


def _go_idle(tracker: Tracker, agent_id: str | None) -> None:
    if child := tracker.subagent(agent_id):
        tracker.end_subagent(child, "cancelled" if tracker.session.just_denied else "completed")
    elif not agent_id:
        if not tracker.session.just_denied:
            tracker.stop(None)
        tracker.at_prompt()
