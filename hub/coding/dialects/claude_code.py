"""Claude Code's hooks and OTel logs.

No hook marks a model call. One starts with each prompt and after each batch of tools, and ends
when a tool starts or the turn stops. Its usage comes later, in a log record.
"""

import re
from collections.abc import Callable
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
from hub.coding.dialects.state import Call, UsageReport
from hub.coding.dialects.tracker import Tracker
from hub.parsing.decode import Json, as_object, objects_in, optional_amount, optional_text, parse
from hub.parsing.units import clip
from hub.wire.events import Usage

_DELEGATING_TOOLS = ("Task", "Agent")
_PROBABLY_DENIED = "No result came after the permission prompt: it was probably denied"
_MAX_SUBAGENT_PROMPT_CHARS = 64_000
_NOTICE = "<task-notification>"
_INVALID_INPUT = re.compile(r"</?tool_use_error>")
# Any other source of a request is a side task, such as naming the session or compacting it.
_CONVERSATION = re.compile(r"repl_main_thread|sdk|agent:")


class ClaudeHook(Hook):
    is_interrupt: Any = None
    tool_calls: Any = None
    background_tasks: Any = None
    message_id: Any = None
    delta: Any = None
    final: Any = None
    mcp_server_name: Any = None
    requested_schema: Any = None


class ClaudeCode(CodingAgent):
    """Take one Claude Code hook. The answer is always empty: a body would be read as a decision."""

    name, path, operation_id = "claude-code", "/hooks/claude-code", "post_hook"
    takes, log_prefix = ClaudeHook, "claude_code."

    @staticmethod
    def take_hook(tracker: Tracker, hook: ClaudeHook) -> None:
        session = tracker.session
        if isinstance(hook.model, str) and not hook.agent_id:
            session.model = hook.model[:200]
        if hook.hook_event_name != "MessageDisplay" and not hook.agent_id:
            _end_text_that_trails(tracker)
        if handler := _HANDLERS.get(hook.hook_event_name):
            handler(tracker, hook)

    @staticmethod
    def take_log(tracker: Tracker, record: LogRecord) -> None:
        fields = record.attributes
        request_id = str(fields.get("request_id") or fields.get("event.sequence"))[:100]
        if record.name == "api_request" and tracker.session.first_sight("request", request_id):
            _take_usage(tracker, request_id, fields)
        elif record.name == "assistant_response":
            _take_response(tracker, request_id, fields)
        elif record.name == "tool_decision" and fields.get("decision") == "accept":
            by_person = fields.get("source") != "config"
            tracker.tools.grant_by_id(str(fields.get("tool_use_id")), by_person=by_person)


def _start_model_call(tracker: Tracker, run_id: str, agent_id: str | None = None) -> None:
    if tracker.session.has_all_hooks and not tracker.models.open_in(run_id):
        tracker.models.start(run_id, agent_id, None if agent_id else tracker.session.model)


def _prompt(tracker: Tracker, hook: ClaudeHook) -> None:
    session, text = tracker.session, optional_text(hook.prompt)
    prompt_id = short_id(hook.prompt_id)
    # A prompt that is typed during a turn comes at once, under that turn's id.
    is_queued = session.running and prompt_id is not None and prompt_id == session.prompt_id
    session.prompt_id = prompt_id
    if text and text.lstrip().startswith(_NOTICE):
        owner = _take_notices(tracker, text)
        run_id = tracker.resume(owner) or tracker.working_run()
    else:
        run_id = tracker.prompt(text, joins_turn=is_queued)
    if not is_queued and not tracker.tools.foreground(run_id):
        _start_model_call(tracker, run_id)


def _take_notices(tracker: Tracker, text: str) -> str | None:
    """End the background work that the program reports on. Returns the run that began it."""
    owner = None
    for notice in text.split(_NOTICE)[1:]:
        task_id, status = _tag(notice, "task-id"), _tag(notice, "status")
        # One with no status tells of progress.
        if status and (call := _task(tracker, task_id)):
            owner = call.run_id
            _end_task(tracker, call, status, _tag(notice, "summary"))
    return owner


def _tag(notice: str, name: str) -> str | None:
    return notice.partition(f"<{name}>")[2].partition(f"</{name}>")[0] or None


def _task(tracker: Tracker, task_id: str | None) -> Call | None:
    return next((c for c in tracker.session.calls if task_id and c.task_id == task_id), None)


def _end_task(tracker: Tracker, call: Call, status: str | None, summary: str | None) -> None:
    if child := tracker.subagent(call.task_id):
        if status in ("completed", "failed"):
            tracker.end_subagent(child, "failed" if status == "failed" else "completed", summary)
        else:
            tracker.end_subagent(child, "cancelled")
    if status in ("completed", None):
        tracker.end_background_call(call, result=summary)
    else:
        tracker.end_background_call(call, error=summary or status)


def _text(tracker: Tracker, hook: ClaudeHook) -> None:
    """This hook does not hold up the agent, so it can arrive after the tool or stop it led to."""
    session, models = tracker.session, tracker.models
    message_id, text = str(hook.message_id)[:100], optional_text(hook.delta) or ""
    session.has_all_hooks = True
    call = models.with_message(message_id) or models.open_in(session.run_id)
    latest = models.latest(session.run_id)
    if call is None and latest and latest.message_id is None:
        if session.running and tracker.tools.foreground(session.run_id):
            latest.message_id = message_id
            models.end(latest, content=text)
            return
        if not session.running:
            # The stop has given its text.
            latest.message_id = message_id
            return
    if call is None:
        run_id = tracker.resume(session.run_id) or tracker.known_run()
        if not run_id:
            return
        call = models.start(run_id, None, session.model)
    if call.open:
        call.message_id, call.streaming = message_id, not hook.final
        models.add_text(call, text)
        if hook.final:
            _end_text_that_trails(tracker)


def _end_text_that_trails(tracker: Tracker) -> None:
    """A model call stays open beside its first tool only to take the last of its text."""
    if tracker.tools.foreground(tracker.session.run_id):
        tracker.models.end(tracker.models.open_in(tracker.session.run_id))


def _start_tool_once(tracker: Tracker, hook: ClaudeHook) -> None:
    """It comes twice where two settings files each have a hook for this hub."""
    if tracker.tools.is_new(hook.tool_use_id):
        _start_tool(tracker, hook)


def _start_tool(tracker: Tracker, hook: ClaudeHook) -> Call:
    name, tools = hook.required_tool_name, tracker.tools
    run_id = tracker.working_run(hook.agent_id)
    tracker.end_prompting()
    if (speaking := tracker.models.open_in(run_id)) and not speaking.streaming:
        tracker.models.end(speaking)
    # Without PostToolBatch a denial shows only when the agent has done other work and goes on.
    for denied in [call for call in tools.foreground(run_id) if call.waiting and call.overtaken]:
        tools.deny(denied, _PROBABLY_DENIED)
    call = tools.start(run_id, hook.tool_use_id, name, hook.tool_input)
    if name in _DELEGATING_TOOLS:
        prompt = optional_text(as_object(hook.tool_input).get("prompt"))
        call.subagent_prompt = prompt and clip(tracker.mask(prompt), _MAX_SUBAGENT_PROMPT_CHARS)
    elif name == "AskUserQuestion":
        tools.ask_questions(call, hook.tool_input)
    elif name == "ExitPlanMode":
        tools.start_wait(call, "Approval of its plan", "approval")
    return call


def _end_tool(tracker: Tracker, hook: ClaudeHook) -> None:
    tools, run_id = tracker.tools, tracker.known_run(hook.agent_id)
    call = tools.find(hook.tool_use_id)
    if not hook.tool_use_id:
        call = next(iter(tools.alike(run_id, hook.tool_name, hook.tool_input)), None)
    if call is None:
        if run_id is None or tools.has_ended(hook.tool_use_id):
            return
        call = _start_tool(tracker, hook)
    response, duration = as_object(hook.tool_response), optional_amount(hook.duration_ms)
    is_launch = response.get("status") == "async_launched"
    if hook.hook_event_name == "PostToolUseFailure":
        error = optional_text(hook.error) or ("Interrupted" if hook.is_interrupt else True)
        timed_out = "Command timed out after" in str(error)
        tools.end(call, error=error, duration_ms=duration, timed_out=timed_out)
    elif task_id := response.get("agentId" if is_launch else "backgroundTaskId"):
        call.task_id, call.timed_out = str(task_id)[:100], bool(response.get("timedOutAfterMs"))
        tools.move_to_background(call, on_purpose=not call.timed_out)
    else:
        answers = as_object(response.get("answers")).values()
        answer = "; ".join(optional_text(answer) or "" for answer in answers) or None
        tools.end(call, answer=answer, result=hook.tool_response, duration_ms=duration)


def _end_batch(tracker: Tracker, hook: ClaudeHook) -> None:
    """The only word of a call that never ran: it was denied, or its input was invalid."""
    tools, session = tracker.tools, tracker.session
    session.has_all_hooks = True
    entries = objects_in(hook.tool_calls)
    if (run_id := tracker.known_run(hook.agent_id)) is None:
        return
    for entry in entries:
        call_id = str(entry.get("tool_use_id"))
        why = optional_text(entry.get("tool_response")) or ""
        call, is_invalid = tools.find(call_id), bool(_INVALID_INPUT.match(why))
        if is_invalid and tools.is_new(call_id):
            tracker.models.end(tracker.models.open_in(run_id))
            call = tools.start(
                run_id, call_id, str(entry.get("tool_name")), entry.get("tool_input")
            )
        if call is None or call.background:
            continue
        if is_invalid:
            tools.end(call, error=_INVALID_INPUT.sub("", why) or True)
        elif call.watched:
            # It did run, so the hook with its result was lost.
            tools.end(call, result=entry.get("tool_response"))
        else:
            tools.deny(call, why or "Denied")
    _start_model_call(tracker, run_id, hook.agent_id)


def _notification(tracker: Tracker, hook: ClaudeHook) -> None:
    session = tracker.session
    calls = [call for call in session.calls if not call.delegated and not call.background]
    if hook.notification_type == "idle_prompt":
        # It does not follow an interrupt, so an open turn is one whose stop was missed.
        if not any(call.waiting for call in calls):
            tracker.stop(None)
        tracker.at_prompt()
    elif hook.notification_type == "permission_prompt":
        # Usually this repeats a PermissionRequest, some seconds later.
        reason = optional_text(hook.message) or "Permission"
        if not calls:
            tracker.start_prompting(reason, ask="approval")
        elif not any(call.asked for call in calls):
            tracker.tools.start_wait(calls[-1], reason, "approval")


def _asking_call(tracker: Tracker, hook: ClaudeHook) -> Call | None:
    """An MCP server asks while one of its tools is running."""
    prefix = f"mcp__{re.sub('[^A-Za-z0-9_-]', '_', str(hook.mcp_server_name))}__"
    return next((c for c in reversed(tracker.session.calls) if c.name.startswith(prefix)), None)


def _mcp_question(tracker: Tracker, hook: ClaudeHook) -> None:
    fields = list(as_object(as_object(hook.requested_schema).get("properties")).values())
    choices = as_object(fields[0]).get("enum") if len(fields) == 1 else None
    options = [str(choice) for choice in choices] if isinstance(choices, list) else None
    question = f"{hook.mcp_server_name} asks: {optional_text(hook.message) or 'for input'}"
    if call := _asking_call(tracker, hook):
        call.ran = True
        tracker.tools.start_wait(call, question, "question", options)
    else:
        tracker.start_prompting(question, ask="question", options=options)


def _mcp_answer(tracker: Tracker, hook: ClaudeHook) -> None:
    """Only whether it was answered is kept: a form's content may be a password."""
    if call := _asking_call(tracker, hook):
        tracker.tools.end_wait(call, optional_text(hook.action))
    tracker.end_prompting(optional_text(hook.action))


def _start_subagent(tracker: Tracker, hook: ClaudeHook) -> None:
    if not hook.agent_id or tracker.subagent(hook.agent_id):
        return
    calls = tracker.session.calls
    call = next((c for c in calls if c.name in _DELEGATING_TOOLS and not c.delegated), None)
    prompt = call.subagent_prompt if call else None
    child = tracker.start_subagent(hook.agent_id, hook.agent_type, call, prompt)
    _start_model_call(tracker, child.run_id, hook.agent_id)


def _stop(tracker: Tracker, hook: ClaudeHook) -> None:
    if isinstance(hook.background_tasks, list):
        # A task that the agent itself stopped sends no notice. It only drops out of this list.
        listed = [task.get("id") for task in objects_in(hook.background_tasks)]
        for call in [call for call in tracker.session.calls if call.task_id]:
            if call.task_id not in listed and call in tracker.session.calls:
                _end_task(tracker, call, None, None)
    tracker.stop(optional_text(hook.last_assistant_message))


def _take_usage(tracker: Tracker, request_id: str, fields: Json) -> None:
    read = count(fields.get("cache_read_tokens"))
    written = count(fields.get("cache_creation_tokens"))
    tokens_in = count(fields.get("input_tokens")) + read + written
    report = UsageReport(
        request_id,
        Usage(tokens_in, count(fields.get("output_tokens")), read, written),
        cost_usd=optional_amount(fields.get("cost_usd")),
        model=short_id(fields.get("model")),
        duration_ms=count(fields.get("duration_ms")),
        agent_id=short_id(fields.get("agent_id")),
        prompt_id=short_id(fields.get("prompt.id")),
    )
    purpose = short_id(fields.get("query_source"))
    if purpose and not _CONVERSATION.match(purpose):
        tracker.models.add_whole(report, purpose)
    elif tracker.session.has_all_hooks:
        tracker.models.report(report)
    else:
        tracker.models.add_whole(report)


def _take_response(tracker: Tracker, request_id: str, fields: Json) -> None:
    text = fields.get("response")
    if not isinstance(text, str) or text == "<REDACTED>":
        return
    if fields.get("query_source") != "generate_session_title":
        tracker.models.report_text(request_id, text)
        return
    title = as_object(parse(text)).get("title")
    tracker.set_title(optional_text(title) or "")


_HANDLERS: dict[str, Callable[[Tracker, ClaudeHook], object]] = {
    "UserPromptSubmit": _prompt,
    "MessageDisplay": _text,
    "PreToolUse": _start_tool_once,
    "PermissionRequest": ask_permission,
    "PostToolUse": _end_tool,
    "PostToolUseFailure": _end_tool,
    "PostToolBatch": _end_batch,
    "Notification": _notification,
    "Elicitation": _mcp_question,
    "ElicitationResult": _mcp_answer,
    "SubagentStart": _start_subagent,
    "SubagentStop": stop_subagent,
    "Stop": _stop,
    "StopFailure": lambda tracker, hook: tracker.fail(
        optional_text(hook.last_assistant_message or hook.error)
    ),
    "Interrupt": lambda tracker, hook: tracker.interrupt(denies=hook.reason == "permission_denied"),
}
