"""Gives a saved run the answers that a worker has claimed.

An answer counts only for the very call that was asked about. Whatever can be wrong with one is
found before the run goes on, and the person is asked again, with the reason.
"""

from contextlib import suppress
from typing import Any

from agents import FunctionTool, RunState
from agents.items import ToolApprovalItem
from agents.tool_context import ToolContext

from hub.client import Claim
from hub.integrations import _durable as durable
from hub.integrations import _edits as edits
from hub.integrations._inputs import tool_call
from hub.integrations.openai_agents._validation import validate, validate_edit

# On a state: its calls that were approved with changes.
_EDITED = "_livehub_edited"


def held_call(item: ToolApprovalItem) -> dict[str, Any]:
    return tool_call(item.call_id, str(item.name), item.arguments)


def wait_id(item: ToolApprovalItem) -> str:
    return durable.wait_id(item.call_id, item.agent.name, item.name, item.arguments)


def find_tool(item: ToolApprovalItem) -> FunctionTool | None:
    tools = (tool for tool in item.agent.tools if isinstance(tool, FunctionTool))
    return next((tool for tool in tools if tool.qualified_name == item.qualified_name), None)


def as_shown(item: ToolApprovalItem) -> Any:
    """The model's own arguments stand if no function gets them, or it is going to refuse them."""
    tool = find_tool(item)
    if tool is not None:
        with suppress(Exception):
            first, second = (validate(*_to_validate(tool, item)).args for _ in range(2))
            return durable.shown_arguments(first, second)
    return held_call(item)["args"]


def _to_validate(
    tool: FunctionTool, item: ToolApprovalItem
) -> tuple[FunctionTool, Any, ToolContext[Any], str]:
    source = item.arguments or ""
    context = ToolContext(None, tool_name=tool.name, tool_call_id="held", tool_arguments=source)
    body = getattr(tool.on_invoke_tool, "_invoke_tool_impl", tool.on_invoke_tool)
    return tool, body, context, source


def apply_answers(state: RunState[Any, Any], claim: Claim) -> None:
    """Approve or reject the calls that `state` holds. Then pass that same object to the runner."""
    held = {wait_id(item): item for item in state.get_interruptions()}
    edited = []
    for answer in claim.answers:
        item = held.get(answer.id)
        if item is None:
            raise ValueError("the saved run is not waiting for this answer")
        if not answer.ok:
            state.reject(item, rejection_message=durable.not_run(answer))
        elif not answer.covers(str(item.name), as_shown(item)):
            # The run stops at this call again, and shows it as it is now.
            continue
        elif not answer.args:
            state.approve(item)
        else:
            _check_edit(item, answer.args)
            edited.append((item, answer.args))
    vars(state)[_EDITED] = edited


def _check_edit(item: ToolApprovalItem, changes: edits.Changes) -> None:
    tool = find_tool(item)
    if tool is None:
        raise ValueError(f"{item.name} takes no edits")
    edits.check_kept(changes, validate_edit(*_to_validate(tool, item), changes).args)


def approve_edited(state: RunState[Any, Any]) -> dict[str, edits.Changes]:
    """Approve the calls that were edited, and give their changes by the calls' ids.

    The SDK's state has no place for an edit. So these are approved only as a run starts that will
    apply it: from a state that is saved again meanwhile, they ask anew, and never run unchanged.
    """
    edited = vars(state).pop(_EDITED, ())
    for item, _ in edited:
        state.approve(item)
    return {item.call_id: changes for item, changes in edited}
