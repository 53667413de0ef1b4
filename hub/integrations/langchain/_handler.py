"""Turns LangChain's callbacks into runs and calls.

LangChain reports a tree of steps, each with its own id. A root chain is one run, and so is a chain
that a tool starts. A step may outlive its parent, in a task or thread of its own, and the run stays
open until it ends. A step that can no longer report its end is ended here, so no run stays open.
"""

import asyncio
import functools
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from itertools import takewhile
from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

from hub.client import Client, Run, ToolCall, default_client, integration
from hub.client.integration import Invocation, guarded
from hub.integrations import _frameworks as frameworks
from hub.integrations import _messages as messages
from hub.integrations._inputs import hosted_tools
from hub.integrations.langchain import _approvals as approvals
from hub.integrations.langchain import _cancel
from hub.integrations.langchain import _chains as chains
from hub.integrations.langchain._blocks import (
    Attempt,
    current_attempt,
    ended_calls,
    follow_attempts,
)
from hub.integrations.langchain._checkpoint import Checkpoint, Start
from hub.integrations.langchain._graphs import starting_graph
from hub.integrations.langchain._interrupts import given_answers
from hub.integrations.langchain._models import ModelReport
from hub.integrations.langchain._steps import (
    Step,
    Tree,
    current_step,
    end_tool,
    node_path,
    steps_by_client,
)

if TYPE_CHECKING:
    _Handler = BaseCallbackHandler
else:
    try:
        # Only this kind of handler hears of a graph's breakpoints.
        from langgraph.callbacks import GraphCallbackHandler as _Handler
    except ImportError:
        _Handler = BaseCallbackHandler

_RUNTIME = "langchain"
# How the metadata and tags begin that LangChain and LangGraph add for themselves.
_INTERNAL_METADATA = ("ls_", "lc_", "langgraph_", "checkpoint_", "thread_id", "_")
_INTERNAL_TAGS = ("seq:", "map:", "graph:", "retry:", "branch:", "condition:", "langsmith:")


class LivehubHandler(_Handler):
    """Reports chains, models and tools. One handler serves any number of runs and threads.

    `agent` names the root runs; the default is the chain's own name. With `durable`, the hub takes
    the answers to a thread's interrupts, and a worker passes them to `resume`.
    """

    run_inline = True
    # Every callback is guarded, so only a refusal is ever raised.
    raise_error = True

    def __init__(
        self, client: Client | None = None, *, agent: str | None = None, durable: bool = False
    ) -> None:
        self._client = client or default_client()
        self._agent, self._durable = agent, durable
        self._steps = steps_by_client.setdefault(self._client, {})
        chains.follow_chains()
        if self._client.control or durable:
            follow_attempts()

    @Checkpoint
    def on_chain_start(self, serialized: Any, inputs: Any, **about: Any) -> None:
        if about["run_id"] in self._steps:
            return
        above = self._parent(about)
        if above is None or above.tool is not None:
            name = about.get("name") or (serialized or {}).get("name")
            tree = self._start_tree(name, inputs, about, above)
            self._add(Step(about["run_id"], tree, self, above))
            return
        step = Step(about["run_id"], above.tree, self, above, node=above.node)
        step.release = above.tree.invocation.hold()
        metadata = about.get("metadata") or {}
        is_node = about.get("name") == metadata.get("langgraph_node")
        branch = step.tree.branch(metadata) if is_node else None
        if branch:
            step.node = approvals.agent_node(inputs, metadata, branch)
        self._add(step)
        if is_node and self._durable:
            step.has_several_calls = bool(approvals.has_several_calls(inputs))

    @guarded
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        step = self._steps.get(run_id)
        if step is not None and run_id == step.tree.root and step.tree.cancelled_tasks:
            # LangGraph passes over parallel nodes that were cancelled, and returns as if done.
            self.on_chain_error(asyncio.CancelledError(), run_id=run_id)
        else:
            self._end(run_id, outputs)

    @guarded
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        step = self._steps.get(run_id)
        self._end(run_id, None, error)
        if step is not None and run_id == step.tree.root:
            _cancel.replace_error(step.tree, error)

    @Checkpoint
    def on_chat_model_start(self, serialized: Any, messages: Any, **about: Any) -> Start | None:
        return self._start_model(serialized, messages[0], about)

    @Checkpoint
    def on_llm_start(self, serialized: Any, prompts: list[str], **about: Any) -> Start | None:
        return self._start_model(serialized, prompts[0], about)

    @Checkpoint
    def on_retriever_start(self, serialized: Any, query: str, **about: Any) -> Start | None:
        return self._start_tool(about.get("name") or "retriever", {"query": query}, about)

    @Checkpoint
    def on_tool_start(self, serialized: Any, input_str: str, **about: Any) -> Start | None:
        args = input_str if about.get("inputs") is None else about["inputs"]
        name = (serialized or {}).get("name") or about.get("name")
        return self._start_tool(name, args, about, current_attempt(name))

    @guarded
    def on_llm_new_token(self, token: Any, *, run_id: UUID, **about: Any) -> None:
        if model := self._own_model(run_id):
            model.on_chunk(token, about.get("chunk"))

    @guarded
    def on_stream_event(self, event: Any, *, run_id: UUID, **_: Any) -> None:
        if model := self._own_model(run_id):
            model.on_event(event)

    @guarded
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        if model := self._own_model(run_id):
            model.on_result(response)
            self._end(run_id, model.call.output)

    @guarded
    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        step = self._steps.get(run_id)
        if step is not None and step.call is not None:
            end_tool(step.call, output)
        self._end(run_id, output)

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **_: Any) -> None:
        self.on_tool_end(documents, run_id=run_id)

    on_llm_error = on_tool_error = on_retriever_error = on_chain_error

    @guarded
    def on_interrupt(self, event: Any) -> None:
        if (step := self._steps.get(event.run_id)) is not None:
            approvals.on_interrupt(step, event.interrupts)

    def _own_model(self, run_id: UUID) -> ModelReport | None:
        step = self._steps.get(run_id)
        return step.model if step is not None and step.owner is self else None

    def _parent(self, about: Mapping[str, Any]) -> Step | None:
        if (parent_id := about.get("parent_run_id")) is not None:
            return self._steps.get(parent_id)
        # A fallback names no parent for its attempts. A handler that names an agent starts a run.
        above = self._steps.get(chains.parent_in_context())
        return above if above and (above.owner is self or self._agent is None) else None

    def _start_tree(
        self, name: str | None, inputs: Any, about: Mapping[str, Any], above: Step | None = None
    ) -> Tree:
        tool = above.tool if above else None
        agent = name if tool else self._agent or name
        metadata = about.get("metadata") or {}
        thread = None if metadata.get("thread_id") is None else str(metadata["thread_id"])
        key = None if tool else (agent, thread)
        is_on_thread = bool(key and name and thread)
        chain = chains.enclosing_chain(about.get("parent_run_id"))
        invocation = (chain and chain.take_failed(self._client)) or Invocation(
            self._client,
            agent,
            runtime=_RUNTIME,
            labels=frameworks.labels(
                self._client,
                {k: v for k, v in metadata.items() if not str(k).startswith(_INTERNAL_METADATA)},
                (tag for tag in about.get("tags") or () if not tag.startswith(_INTERNAL_TAGS)),
            ),
            session_id=thread,
            prompt=messages.prompt(inputs),
            parent=tool,
            controls=("cancel", "pause"),
            enforces=integration.ABILITIES,
            **(_on_thread(inputs, self._durable) if is_on_thread else {}),
        )
        invocation.on_cancel = functools.partial(_cancel.cancel, self._steps, invocation.run.id)
        durable = self._durable and is_on_thread
        graph = starting_graph() if durable else None
        return Tree(invocation, about["run_id"], key, chain, node_path(metadata), durable, graph)

    def _call_step(self, inputs: Any, about: Mapping[str, Any]) -> Step:
        """The step of a model or a tool. One that is invoked by itself gets a run."""
        above = self._parent(about)
        tree = above.tree if above else self._start_tree(None, inputs, about)
        if not tree.sought_user:
            tree.sought_user = True
            # LangGraph tells callbacks nothing of this, so it is known only inside a node.
            if labels := frameworks.labels(self._client, {"user_id": _user_in_context()}):
                tree.invocation.run.add_labels(labels)
        return Step(about["run_id"], tree, self, above, tool=above.tool if above else None)

    def _start_model(self, serialized: Any, prompt: Any, about: Mapping[str, Any]) -> Start | None:
        if about["run_id"] in self._steps:
            return None
        step = self._call_step(prompt, about)
        branch = step.tree.branch(about.get("metadata"))
        if step.tool is None and step.tree.durable:
            # The model's next calls may have the same ids.
            ended_calls.get({}).clear()
        step.model = ModelReport(step.tree.invocation.run, serialized, prompt, about, branch)
        self._add(step)
        hosted = hosted_tools((about.get("invocation_params") or {}).get("tools"))
        integration.limit_enforcement(self._client, except_tools=hosted)
        # A node may run its tools as plain functions, or this handler may be the model's alone.
        results = takewhile(lambda message: isinstance(message, ToolMessage), reversed(prompt))
        integration.note_tool_results(step.tree.invocation.run, (each.name for each in results))
        return Start(step.id, step.model.call)

    def _start_tool(
        self, name: Any, args: Any, about: Mapping[str, Any], attempt: Attempt | None = None
    ) -> Start | None:
        if about["run_id"] in self._steps:
            return None
        step, id = self._call_step("", about), about.get("tool_call_id")
        above = step.parent or step
        block = integration.blocking(step.tree.invocation.run, tool=str(name))
        asks = block is not None and block.effect == "ask"
        # A later middleware may have put another tool in its place, or be trying it again.
        if id in above.middleware_calls and (not block or (asks and (id, name) in above.approved)):
            step.tool = above.middleware_calls[id]
            self._add(step)
            return None
        validated = attempt.validate() if attempt and asks else args
        shown = args if validated is None else validated
        step.call = step.tool = above.start_tool(name, shown, id, about.get("metadata"))
        self._add(step)
        # Nobody is asked about a call that its own validation is about to stop.
        return None if asks and validated is None else Start(step.id, step.call, attempt)

    def _add(self, step: Step) -> None:
        if step.parent is not None:
            step.parent.children.add(step)
            step.has_several_calls = step.parent.has_several_calls
        self._steps[step.id] = step

    def _end(self, run_id: UUID, output: Any, error: BaseException | None = None) -> None:
        step = self._steps.pop(run_id, None)
        if step is None:
            return
        if step.parent is not None:
            step.parent.children.discard(step)
        for child in list(step.children):
            self._end_when_stopped(child, step)
        tree = step.tree
        # LangGraph uses exceptions for control flow. Those are not failures.
        signals = {kind.__name__ for kind in type(error).__mro__}
        if error is not None and "GraphInterrupt" in signals:
            raised = error.args[0] if error.args else ()
            approvals.on_interrupt(step, raised, step.call)
        if "GraphDrained" in signals:
            tree.invocation.run.outcome, error = "drained", asyncio.CancelledError()
        elif "GraphBubbleUp" in signals:
            error = None
        if step.model is not None:
            if error is not None:
                step.model.stream.on_error(error)
            step.model.call.end(error)
        if step.call is not None:
            step.call.end(error)
        if step.node is not None:
            approvals.report_unstarted(tree.invocation.run, step.node, output)
        if step.release is not None:
            step.release()
        if run_id == tree.root:
            self._end_tree(tree, output, error)

    def _end_when_stopped(self, step: Step, ended_parent: Step) -> None:
        """Some steps never report their end, for example a retriever that was cancelled."""
        worker = step.worker

        def end(*_: object) -> None:
            self._end(step.id, None, asyncio.CancelledError())

        if worker is ended_parent.worker or (isinstance(worker, asyncio.Task) and worker.done()):
            end()
        elif isinstance(worker, asyncio.Task):
            worker.add_done_callback(end)

    def _end_tree(self, tree: Tree, output: Any, error: BaseException | None) -> None:
        invocation = tree.invocation
        if tree.is_interrupted and isinstance(error, GeneratorExit):
            # The caller stopped reading at the interrupt, which can still be resumed.
            error = None
        if error is not None:
            chains.fail(tree.chain, self._client, invocation, error)
        elif not tree.is_interrupted:
            invocation.finish(messages.answer(output), wait=True)
        elif tree.key is None:
            # The calling tool does the waiting, and starts this agent afresh afterwards.
            invocation.run.outcome = "paused"
            invocation.end()
        else:
            approvals.pause(tree)


def _on_thread(inputs: Any, durable: bool) -> dict[str, Any]:
    """How a run stands to the one before it on its thread, which any process may have left."""
    # LangGraph goes on from a checkpoint when it is given a `Command`, or nothing.
    if inputs is not None and type(inputs).__name__ != "Command":
        return {"unfinished": "cancel"}
    answers = given_answers(inputs, by_id=durable)
    return {"resumes": integration.ANY_WAITING, "unfinished": "continue", "answers": answers}


def _user_in_context() -> Any:
    config = var_child_runnable_config.get() or {}
    if user := config.get("configurable", {}).get("user_id"):
        return user
    with suppress(ImportError, RuntimeError, KeyError, AttributeError):
        from langgraph.runtime import get_runtime

        context: Any = get_runtime().context
        return context["user_id"] if isinstance(context, Mapping) else context.user_id
    return None


def _current_call_or_run() -> Run | ToolCall | None:
    step = current_step()
    return (step.tool or step.tree.invocation.run) if step else None


integration.add_context_finder(_current_call_or_run)


def install(
    client: Client | None = None, *, agent: str | None = None, durable: bool = False
) -> None:
    """Report every chain, model and tool in this process."""
    handler = LivehubHandler(client, agent=agent, durable=durable)
    # A default reaches every thread, where a set value would reach only this one. With the class
    # given, LangChain adds no second handler beside one that is there.
    variable = ContextVar[BaseCallbackHandler | None]("livehub", default=handler)
    register_configure_hook(variable, inheritable=True, handle_class=LivehubHandler)
