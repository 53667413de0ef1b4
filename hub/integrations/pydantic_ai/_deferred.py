"""Shows deferred tool calls as waits, and turns the answers that a worker claims into results.

An answer counts only for the very call that was asked about.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_ai import DeferredToolRequests, DeferredToolResults, ToolApproved, ToolDenied
from pydantic_ai.exceptions import ApprovalRequired, CallDeferred, ToolFailed
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart
from pydantic_ai.tool_manager import ToolManager

from hub.client import Claim, DurableAnswer, Run, ToolCall
from hub.client.integration import current_claim, guarded, preview
from hub.integrations import _edits as edits
from hub.integrations._durable import (
    claimed_answer,
    not_run,
    shown_arguments,
    wait_id,
    with_refusal,
)

# Begins the id of a wait whose answer is the call's result.
_QUESTION = "question/"


@guarded
def announce(
    run: Run, call: ToolCallPart, args: Any, requests: DeferredToolRequests, *, durable: bool
) -> None:
    """Show a call that waits before it has begun."""
    id = call.tool_call_id
    held = run.tool_call(call.tool_name, args, id=id, pending=True, exact=durable)
    if any(id == each.tool_call_id for each in requests.approvals):
        _await_approval(held, call, args, durable)
    else:
        _await_result(held, call, requests.metadata.get(id), durable)


def suspend_running(
    held: ToolCall,
    call: ToolCallPart,
    args: Any,
    signal: ApprovalRequired | CallDeferred,
    *,
    durable: bool,
) -> None:
    """The tool's own code has deferred its call."""
    if isinstance(signal, CallDeferred):
        _await_result(held, call, signal.metadata, durable)
    else:
        _await_approval(held, call, args, durable, is_running=True)


def _await_approval(
    held: ToolCall, call: ToolCallPart, args: Any, durable: bool, *, is_running: bool = False
) -> None:
    # A running call was not shown exactly, since nothing said that it would need approval.
    whole = f" {preview(args, whole=True)}" if durable and is_running else ""
    id = _approval_id(call)
    reason = with_refusal(f"approve {call.tool_name}{whole}", id)
    covered = call.tool_name, args
    held.suspend(reason, ask="approval", durable=durable, editable=True, id=id, call=covered)


def _approval_id(call: ToolCallPart) -> str:
    return wait_id(call.tool_call_id, call.tool_name, call.args_as_dict())


async def as_shown(tools: ToolManager[Any] | None, call: ToolCallPart) -> Any:
    """The model's own arguments stand if the tool is going to refuse them."""
    with suppress(Exception):
        return shown_arguments(await _validate(tools, call), await _validate(tools, call))
    return call.args_as_dict()


async def _validate(tools: ToolManager[Any] | None, call: ToolCallPart) -> dict[str, Any]:
    assert tools is not None
    validated = await tools.validate_tool_call(call, wrap_validation_errors=False)
    assert validated.validated_args is not None
    return validated.validated_args


async def may_run(tools: ToolManager[Any] | None, call: ToolCallPart) -> bool:
    """False if a claimed approval is not of what the tool would get, or its edit is not valid."""
    answer = claimed_answer(_approval_id(call)) if current_claim() else None
    if answer is None:
        return True
    if answer.covers(call.tool_name, await as_shown(tools, call)) and answer.args:
        try:
            with edits.validating():
                validated = await _validate(tools, replace(call, args=_edited(call, answer)))
            edits.check_kept(answer.args, validated)
        except ValueError as error:
            answer.refusal = str(error)
    return answer.refusal is None


def _edited(call: ToolCallPart, answer: DurableAnswer) -> dict[str, Any] | None:
    return {**call.args_as_dict(), **answer.args} if answer.args else None


def _await_result(
    held: ToolCall, call: ToolCallPart, metadata: Mapping[str, Any] | None, durable: bool
) -> None:
    """A result is the application's to give, unless the tool says that it asks a person."""
    question = (metadata or {}).get("question")
    if not (durable and isinstance(question, str)):
        held.suspend(f"answer {call.tool_name}")
        return
    id, covered = _QUESTION + call.tool_call_id, (call.tool_name, call.args_as_dict())
    held.suspend(question, ask="question", durable=True, id=id, call=covered)


def deferred_results(history: Sequence[ModelMessage], claim: Claim) -> DeferredToolResults:
    """The claim's answers to the calls that `history` ends with, for `deferred_tool_results`."""
    calls, results = _open_calls(history)[1], DeferredToolResults()
    for answer in claim.answers:
        id = answer.tool_call_id or ""
        call = calls.get(id)
        if call is None or not _is_about(answer, call):
            raise ValueError("the saved messages are not waiting for this answer")
        if answer.id.startswith(_QUESTION):
            results.calls[id] = answer.text if answer.ok else ToolFailed(not_run(answer))
        elif answer.ok:
            results.approvals[id] = ToolApproved(override_args=_edited(call, answer))
        else:
            results.approvals[id] = ToolDenied(not_run(answer))
        results.answered_by[id] = answer.by
    return results


def _is_about(answer: DurableAnswer, call: ToolCallPart) -> bool:
    """What an approved tool will get is checked by `may_run`, as the run goes on."""
    if answer.id.startswith(_QUESTION):
        return answer.covers(call.tool_name, call.args_as_dict())
    return answer.id == _approval_id(call)


def claimed_changes(tool_call_id: str) -> edits.Changes:
    """What a person replaced in a deferred call, if this code is a worker's."""
    claim = current_claim()
    answer = claim.answer_for(tool_call_id) if claim else None
    return answer.args if answer else {}


def unanswered(history: Sequence[ModelMessage]) -> tuple[str | None, dict[str, ToolCallPart]]:
    """The run that left tool calls without answers at the history's end, and those calls by id."""
    run_id, calls = _open_calls(history)
    return run_id if calls else None, calls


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
