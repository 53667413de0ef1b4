"""The open steps that LangChain has reported: chains, model calls and tool calls."""

import asyncio
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID
from weakref import WeakKeyDictionary

from langchain_core.messages import BaseMessage, ToolMessage

from hub.client import Client, ToolCall
from hub.client.integration import Invocation, guarded
from hub.integrations.langchain._chains import Chain, parent_in_context
from hub.integrations.langchain._interrupts import Ask
from hub.integrations.langchain._models import ModelReport

Worker = asyncio.Task[Any] | threading.Thread


def current_worker() -> Worker:
    try:
        return asyncio.current_task() or threading.current_thread()
    except RuntimeError:
        return threading.current_thread()


def node_path(metadata: Mapping[str, Any] | None) -> str | None:
    """A graph's node under the nodes of the graphs around it, such as `research/tools`."""
    levels = str((metadata or {}).get("langgraph_checkpoint_ns") or "").split("|")
    return "/".join(level.partition(":")[0] for level in levels if ":" in level) or None


@dataclass(eq=False)
class Tree:
    """A root chain, or a chain that a tool started, with all that runs below it: one run."""

    invocation: Invocation
    root: UUID
    # What names it when it is resumed: its agent and thread. None inside a tool.
    key: tuple[str | None, str | None] | None
    # The chain around it that no handler reports, such as a retry.
    chain: Chain | None
    # The node that started it, in its caller's graph. Its own branches leave that out.
    start_node: str | None = None
    # Whether the hub takes the answers to its interrupts.
    durable: bool = False
    # The graph that it runs, if it is `durable`.
    graph: Any = None
    is_interrupted: bool = False
    # What its interrupts ask, by id: those that have a wait, and those that have none yet.
    shown: dict[str, Ask] = field(default_factory=dict)
    unshown: dict[str, Ask] = field(default_factory=dict)
    sought_user: bool = False
    cancelled_tasks: list[asyncio.Task[Any]] = field(default_factory=list)

    def branch(self, metadata: Mapping[str, Any] | None) -> str | None:
        path = node_path(metadata)
        if path is None or self.start_node is None:
            return path
        return None if path == self.start_node else path.removeprefix(f"{self.start_node}/")


@dataclass(eq=False)
class Node:
    """A node of an agent that `create_agent` made, with the tool calls that it must answer."""

    # Where those calls run.
    branch: str
    # The model's calls by id, until each starts or is answered.
    requested: dict[str, Mapping[str, Any]]


@dataclass(eq=False)
class Step:
    id: UUID
    tree: Tree
    # The handler that reported it. Others with the same client leave it alone.
    owner: object
    parent: "Step | None" = None
    call: ToolCall | None = None
    model: ModelReport | None = None
    # The tool call that this step is, or runs inside.
    tool: ToolCall | None = None
    node: Node | None = None
    # Whether its graph's task has several tool calls to make.
    has_several_calls: bool = False
    # Lets the run end, for a step that is no call.
    release: Callable[[], None] | None = None
    worker: Worker = field(default_factory=current_worker)
    children: set["Step"] = field(default_factory=set)
    # The tool calls that the middleware has opened in it, by the model's ids.
    middleware_calls: dict[str | None, ToolCall] = field(default_factory=dict)
    # Those of them that a person has approved, by id and name.
    approved: set[tuple[str | None, str]] = field(default_factory=set)

    def start_tool(
        self,
        name: str,
        args: Any,
        id: str | None,
        metadata: Mapping[str, Any] | None,
        *,
        exact: bool = False,
    ) -> ToolCall:
        if self.node is not None:
            self.node.requested.pop(id or "", None)
        return self.tree.invocation.run.tool_call(
            name, args, id=id, branch=self.tree.branch(metadata), exact=exact
        )


Steps = dict[UUID | None, Step]
# A client's handlers share their steps, so a call that several of them hear of counts once.
steps_by_client = WeakKeyDictionary[Client, Steps]()


def current_step() -> Step | None:
    """The open step that the calling code runs in."""
    if (parent := parent_in_context()) is None:
        return None
    found = (steps.get(parent) for steps in list(steps_by_client.values()))
    return next(filter(None, found), None)


@guarded
def end_tool(call: ToolCall, output: Any) -> None:
    call.result = output.content if isinstance(output, BaseMessage) else output
    call.end(output.text if isinstance(output, ToolMessage) and output.status == "error" else None)
