"""Gemini CLI's hooks and OTel logs. Tool hooks have no ids, so calls are told by their input."""

import re
from typing import Any

from hub.coding.dialects.hooks import CodingAgent, Hook, LogRecord, count, short_id
from hub.coding.dialects.tracker import Tracker
from hub.parsing.decode import as_object, objects_in, optional_text
from hub.parsing.usage import read_gemini
from hub.wire.events import Usage

# A sub-agent's hooks look like the main agent's, and come while one of these calls is open.
_DELEGATING_TOOLS = ("invoke_agent", "codebase_investigator", "generalist", "cli_help")
_DENIED = "The model went on without its result: it was denied"
_FAILED = re.compile(r"^Exit Code: [1-9][0-9]*$", re.MULTILINE)
_CAPITAL = re.compile("(?=[A-Z])")
_CANCELLED = "Command cancelled by user."
_TIMED_OUT = "Command was automatically cancelled because it exceeded the timeout"


class GeminiHook(Hook):
    llm_request: Any = None
    llm_response: Any = None
    details: Any = None


class GeminiCli(CodingAgent):
    """Take one Gemini CLI hook. The answer is always empty: a body would be read as a decision."""

    name, path, operation_id = "gemini-cli", "/hooks/gemini-cli", "post_gemini_cli_hook"
    takes, log_prefix = GeminiHook, "gemini_cli."

    @staticmethod
    def take_hook(tracker: Tracker, hook: GeminiHook) -> None:
        match hook.hook_event_name:
            case "BeforeAgent":
                tracker.prompt(optional_text(hook.prompt))
            case "BeforeModel":
                _start_model_call(tracker, hook)
            case "AfterModel":
                _take_chunk(tracker, hook)
            case "BeforeTool":
                _start_tool(tracker, hook)
            case "Notification" if hook.notification_type == "ToolPermission":
                _ask_permission(tracker, hook)
            case "AfterTool":
                _end_tool(tracker, hook)
            case "AfterAgent":
                _stop(tracker)

    @staticmethod
    def take_log(tracker: Tracker, record: LogRecord) -> None:
        fields, calls = record.attributes, tracker.session.calls
        is_denial = record.name == "tool_call" and fields.get("decision") == "reject"
        if is_denial and any(c.waiting and c.name == fields.get("function_name") for c in calls):
            tracker.interrupt(denies=True)


def _start_model_call(tracker: Tracker, hook: GeminiHook) -> None:
    run_id = tracker.working_run()
    for call in tracker.tools.foreground(run_id):
        if not call.delegated:
            tracker.tools.deny(call, _DENIED)
    tracker.models.end(
        tracker.models.open_in(run_id), error="No answer came, and it was sent again"
    )
    model = short_id(as_object(hook.llm_request).get("model"))
    tracker.models.start(run_id, None, model, "google")


def _take_chunk(tracker: Tracker, hook: GeminiHook) -> None:
    """Every chunk repeats the usage so far, so only the last one's counts."""
    if (call := tracker.models.open_in(tracker.session.run_id)) is None:
        return
    response = as_object(hook.llm_response)
    tracker.models.add_text(call, optional_text(response.get("text")) or "")
    for candidate in objects_in(response.get("candidates"))[:1]:
        if reason := optional_text(candidate.get("finishReason")):
            tracker.models.end(call, usage=_usage(response), stop_reason=reason)


def _usage(response: dict[str, Any]) -> Usage | None:
    given = as_object(response.get("usageMetadata"))
    billed = read_gemini({_CAPITAL.sub("_", name).lower(): count(n) for name, n in given.items()})
    counts = [count(billed.get(name)) for name in ("input", "output", "cache_read", "thinking")]
    sent, made, cached, thinking = counts
    return Usage(sent, made, cache_read=cached, thinking=thinking) if sent else None


def _start_tool(tracker: Tracker, hook: GeminiHook) -> None:
    name, run_id = hook.required_tool_name, tracker.working_run()
    tracker.end_prompting()
    call = tracker.tools.start(run_id, None, name, hook.tool_input)
    if name in _DELEGATING_TOOLS:
        tracker.tools.delegate(call)
    elif name == "ask_user":
        tracker.tools.ask_questions(call, hook.tool_input)


def _ask_permission(tracker: Tracker, hook: GeminiHook) -> None:
    details, tools = as_object(hook.details), tracker.tools
    calls = tools.foreground(tracker.working_run())
    same = [call for call in tools.with_command(details.get("command")) if not call.asked]
    if call := next(iter(same or calls[::-1]), None):
        if not call.waiting:
            tools.ask_permission(call, details, grant_is_reported=tracker.watches(call))
    else:
        tracker.start_prompting(optional_text(hook.message) or "Permission", ask="approval")


def _end_tool(tracker: Tracker, hook: GeminiHook) -> None:
    if (run_id := tracker.known_run()) is None:
        return
    tools, response = tracker.tools, as_object(hook.tool_response)
    if not tools.alike(run_id, hook.tool_name, hook.tool_input):
        _start_tool(tracker, hook)
    call = tools.alike(run_id, hook.tool_name, hook.tool_input)[0]
    if response.get("returnDisplay") == _CANCELLED:
        # No AfterAgent follows.
        tools.grant(call)
        tracker.interrupt()
        return
    result = response.get("llmContent", hook.tool_response)
    output = result if isinstance(result, str) and call.command_digest else ""
    error = optional_text(as_object(response.get("error")).get("message") or response.get("error"))
    timed_out = _TIMED_OUT in output
    exits = _FAILED.findall(output)
    if exits and not error:
        error = exits[-1]
    tools.end(call, result=result, error=error or timed_out or None, timed_out=timed_out)


def _stop(tracker: Tracker) -> None:
    """The payload's own copy of the answer repeats words, so the last model call's is used."""
    if call := tracker.models.open_in(tracker.session.run_id):
        tracker.models.end(call, error=True)
        # A relay will bring the error's words from the transcript.
        tracker.stop_on_error("The model call failed", final=not tracker.relayed)
    else:
        tracker.stop(None)
