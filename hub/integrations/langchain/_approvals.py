"""Shows the tool calls that fire no callback: those that await approval, and those refused."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from hub.client import Run
from hub.client.integration import guarded, preview
from hub.integrations.langchain._steps import Node

# The node in which `create_agent` runs tools.
_TOOLS_NODE = "tools"


@guarded
def agent_node(inputs: Any, metadata: Mapping[str, Any], branch: str) -> Node | None:
    """A node of `create_agent`. In other graphs, nothing says that an unseen call never ran."""
    graph, separator, name = branch.rpartition("/")
    # A middleware's node is named after its class and hook.
    is_known = name == _TOOLS_NODE or name.endswith(".after_model")
    if metadata.get("ls_integration") != "langchain_create_agent" or not is_known:
        return None
    calls: Sequence[Any] = inputs if isinstance(inputs, list) else ()
    answered = set()
    for message in reversed(_messages(inputs)):
        if isinstance(message, AIMessage):
            calls = message.tool_calls
            break
        answered.add(getattr(message, "tool_call_id", None))
    wanted = (call for call in calls if isinstance(call, Mapping) and "args" in call)
    return Node(
        graph + separator + _TOOLS_NODE,
        {call["id"]: call for call in wanted if call["id"] not in answered},
    )


@guarded
def report_unstarted(run: Run, node: Node, output: Any) -> None:
    """Report the calls that a person or a middleware answered in the tool's place."""
    if not node.requested:
        return
    for message in _messages(output):
        if isinstance(message, ToolMessage) and message.tool_call_id in node.requested:
            asked = node.requested.pop(message.tool_call_id)
            call = run.tool_call(asked["name"], asked["args"], id=asked["id"], branch=node.branch)
            call.result = message.content
            if message.status != "error":
                call.end()
            elif "is not a valid tool" in message.text:
                call.end(message.text)
            else:
                call.deny(message.text)


@guarded
def announce(run: Run, node: Node, interrupts: Sequence[Any]) -> None:
    """Show each call that the human-in-the-loop middleware holds, with its arguments."""
    for action in _actions(interrupts):
        for id, asked in node.requested.items():
            if (asked["name"], asked["args"]) == (action.get("name"), action.get("args")):
                call = run.tool_call(
                    asked["name"], asked["args"], id=id, branch=node.branch, pending=True
                )
                call.suspend(f"approve {asked['name']}", ask="approval")
                del node.requested[id]
                break


def question(interrupts: Sequence[Any], *, with_args: bool = False) -> str:
    """What a paused graph is asking."""
    values = _values(interrupts)
    if not values:
        return "paused at a breakpoint"
    if all(isinstance(value, str) for value in values):
        return "; ".join(values)
    asks = [
        f"{action.get('name')} {preview(action.get('args'))}"
        if with_args
        else str(action.get("name"))
        for action in _actions(interrupts)
    ]
    return f"approve {', '.join(asks)}" if asks else preview(values[0])


def _values(interrupts: Sequence[Any]) -> list[Any]:
    return [getattr(interrupt, "value", interrupt) for interrupt in interrupts]


def _actions(interrupts: Sequence[Any]) -> Iterator[Mapping[str, Any]]:
    for value in _values(interrupts):
        if isinstance(value, Mapping):
            one = [value] if value.get("type") == "tool_approval" else []
            yield from value.get("action_requests") or one


def _messages(update: Any) -> list[Any]:
    """The messages in a node's state or result, which may be a list of commands."""
    if isinstance(update, list):
        return [message for item in update for message in _messages(item)]
    if not isinstance(update, Mapping):
        update = getattr(update, "update", None)
    found = update.get("messages") if isinstance(update, Mapping) else None
    return found if isinstance(found, list) else []
