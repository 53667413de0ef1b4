"""Shows deferred tool calls as waits, and turns the answers that a worker claims into results.

An answer counts only for the very call that was asked about.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, ToolApproved, ToolDenied
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart

from hub.client import Answer, Claim, Run, ToolCall
from hub.client.integration import current_claim, preview
from hub.integrations import _control as control
from hub.integrations._edits import Changes

# Begins the id of a wait whose answer is the call's result.
_QUESTION = "question/"


def announce(
    run: Run, call: ToolCallPart, requests: DeferredToolRequests, *, durable: bool
) -> None:
    """Show a call that waits before it has begun."""
    id = call.tool_call_id
    held = run.tool_call(call.tool_name, call.args_as_dict(), id=id, pending=True, exact=durable)
    if any(call is each for each in requests.approvals):
        _await_approval(held, call, f"approve {call.tool_name}", durable)
    else:
        _await_result(held, call, requests.metadata.get(id), durable)


def suspend_running(
    held: ToolCall, call: ToolCallPart, signal: ApprovalRequired | CallDeferred, *, durable: bool
) -> None:
    """The tool's own code has deferred its call."""
    if isinstance(signal, CallDeferred):
        _await_result(held, call, signal.metadata, durable)
        return
    # The call was not shown exactly, since nothing said that it would need approval.
    whole = f" {preview(call.args_as_dict(), whole=True)}" if durable else ""
    _await_approval(held, call, f"approve {call.tool_name}{whole}", durable)


def _await_approval(held: ToolCall, call: ToolCallPart, reason: str, durable: bool) -> None:
    args = call.args_as_dict()
    held.suspend(reason, ask="approval", durable=durable, editable=True, saved_args=args)


def _await_result(
    held: ToolCall, call: ToolCallPart, metadata: Mapping[str, Any] | None, durable: bool
) -> None:
    """A result is the application's to give, unless the tool says that it asks a person."""
    question = (metadata or {}).get("question")
    if not (durable and isinstance(question, str)):
        held.suspend(f"answer {call.tool_name}")
        return
    id, args = _QUESTION + call.tool_call_id, call.args_as_dict()
    held.suspend(question, ask="question", durable=True, id=id, saved_args=args)


def deferred_results(history: Sequence[ModelMessage], claim: Claim) -> DeferredToolResults:
    """The claim's answers to the calls that `history` ends with, for `deferred_tool_results`."""
    calls, results = _open_calls(history)[1], DeferredToolResults()
    for answer in claim.answers:
        id = answer.tool_call_id or ""
        call = calls.get(id)
        if call is None or not answer.covers(call.tool_name, call.args_as_dict()):
            raise ValueError("the saved messages are not waiting for this answer")
        no = control.denial(Answer(False, answer.text))
        if answer.id.startswith(_QUESTION):
            results.calls[id] = answer.text if answer.ok else ToolFailed(no)
        elif answer.ok:
            edited = {**call.args_as_dict(), **answer.args} if answer.args else None
            results.approvals[id] = ToolApproved(override_args=edited)
        else:
            results.approvals[id] = ToolDenied(no)
        results.answered_by[id] = answer.by
    return results


def claimed_changes(tool_call_id: str) -> Changes:
    """What a person replaced in a deferred call, if this code is a worker's."""
    claim = current_claim()
    answer = claim.answer_for(tool_call_id) if claim else None
    return answer.args if answer else {}


def unanswered(history: Sequence[ModelMessage]) -> tuple[str | None, set[str]]:
    """The run that left tool calls without answers at the history's end, and those calls' ids."""
    run_id, calls = _open_calls(history)
    return run_id if calls else None, set(calls)


def _open_calls(history: Sequence[ModelMessage]) -> tuple[str | None, dict[str, ToolCallPart]]:
    answered: set[str] = set()
    for message in reversed(history):
        if isinstance(message, ModelResponse):
            calls = {
                c.tool_call_id: c for c in message.tool_calls if c.tool_call_id not in answered
            }
            return history[-1].run_id or message.run_id, calls
        answered |= {getattr(part, "tool_call_id", "") for part in message.parts}
    return None, {}
