"""Shows what a graph's interrupts wait for, and the refused tool calls, which fire no callback."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage, ToolMessage

from hub.client import Run, ToolCall
from hub.client.integration import guarded
from hub.integrations._durable import with_refusal
from hub.integrations.langchain import _interrupts as interrupts
from hub.integrations.langchain._graphs import as_shown
from hub.integrations.langchain._interrupts import Ask
from hub.integrations.langchain._steps import Node, Step, Tree

# The node in which `create_agent` runs tools.
_TOOLS_NODE = "tools"
_SHARED_TASK = (
    "The hub cannot answer this, because its node runs several tool calls as one task. "
    "Give each its own, with create_agent or Send."
)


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
def has_several_calls(inputs: Any) -> bool:
    """Whether a node is given several tool calls: as a list, or in its state's latest answer."""
    state = inputs if isinstance(inputs, Mapping) else getattr(inputs, "__dict__", {})
    for value in (inputs, *state.values()):
        items = value if isinstance(value, list) else []
        answers = (item for item in reversed(items) if isinstance(item, AIMessage))
        latest = next(answers, None)
        if latest is not None and len(latest.tool_calls) > 1:
            return True
    return isinstance(inputs, list) and sum(isinstance(item, Mapping) for item in inputs) > 1


@guarded
def on_interrupt(step: Step, raised: Iterable[Any], call: ToolCall | None = None) -> None:
    """Give each ask one wait, on the call that it is about. It is heard of at every step above."""
    tree, node = step.tree, step.node
    tree.is_interrupted = True
    asks = interrupts.read(raised)
    if call is not None:
        _hold_running(step, call, asks)
        return
    for ask in asks:
        if ask.id in tree.shown:
            continue
        asked = _take_requested(node, ask) if tree.key is not None else None
        if node is None or asked is None:
            tree.unshown[ask.id] = ask
            continue
        name, durable = asked["name"], _is_durable(tree, ask)
        args = as_shown(tree.graph, name, asked["args"]) if durable else asked["args"]
        held = tree.invocation.run.tool_call(
            name, args, id=asked["id"], branch=node.branch, pending=True, exact=durable
        )
        reason = with_refusal(f"approve {name}", ask.id)
        held.suspend(reason, ask="approval", durable=durable, editable=ask.editable, id=ask.id)
        tree.shown[ask.id] = ask


def _hold_running(step: Step, call: ToolCall, asks: list[Ask]) -> None:
    """The tool itself has asked, or a sub-agent in it. Only the reason can show what about."""
    tree = step.tree
    tree.shown |= {ask.id: ask for ask in asks}
    # In a sub-agent, it is a call further up that does the waiting.
    above = step.parent
    while step.has_several_calls and above is not None:
        above.has_several_calls, above = True, above.parent
    durable = [ask for ask in asks if _is_durable(tree, ask)]
    if durable and step.has_several_calls:
        # LangGraph gives an answer to whichever of them asks first, and runs them all again.
        call.suspend(f"{_reason(asks)}\n{_SHARED_TASK}")
    elif len(durable) == len(asks) == 1 and not asks[0].options:
        (ask,) = asks
        covered = None
        if ask.action is not None:
            name = ask.action["name"]
            covered = name, as_shown(tree.graph, name, ask.action["args"])
        call.suspend(ask.reason(whole=True), ask=ask.kind, durable=True, id=ask.id, call=covered)
    else:
        call.suspend(_reason(asks))
        # Each of these gets a wait of its own, so that each can be answered.
        tree.unshown |= {ask.id: ask for ask in durable}


def _take_requested(node: Node | None, ask: Ask) -> Mapping[str, Any] | None:
    if node is None or ask.action is None:
        return None
    for id, asked in node.requested.items():
        is_same = (asked["name"], asked["args"]) == (ask.action["name"], ask.action["args"])
        if is_same and ask.action.get("tool_call_id", id) == id:
            return node.requested.pop(id)
    return None


def pause(tree: Tree) -> None:
    """Leave the run waiting. Its checkpoint has been saved by now."""
    run, rest = tree.invocation.run, []
    for ask in tree.unshown.values():
        if ask.kind is not None and tree.durable:
            run.ask_later(ask.reason(whole=True), id=ask.id, ask=ask.kind, options=ask.options)
        else:
            rest.append(ask)
    if rest or not (tree.shown or tree.unshown):
        tree.invocation.pause(_reason(rest))
    else:
        tree.invocation.pause()


def _is_durable(tree: Tree, ask: Ask) -> bool:
    return tree.durable and ask.kind is not None


def _reason(asks: list[Ask]) -> str:
    return "; ".join(ask.reason() for ask in asks) or "paused at a breakpoint"


def _messages(update: Any) -> list[Any]:
    """The messages in a node's state or result, which may be a list of commands."""
    if isinstance(update, list):
        return [message for item in update for message in _messages(item)]
    if not isinstance(update, Mapping):
        update = getattr(update, "update", None)
    found = update.get("messages") if isinstance(update, Mapping) else None
    return found if isinstance(found, list) else []
