"""LangChain and LangGraph: call `install()`, or pass a `LivehubHandler` among the callbacks.

LangChain reports a tree of steps, each with its own id. A root chain is one run, and so is a chain
that a tool starts. When a root ends, all of its steps are forgotten, even those that never ended.
"""

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tracers.context import register_configure_hook

from hub.client import Client, ModelCall, Run, ToolCall, default_client, integration
from hub.client.integration import Invocation, guarded
from hub.integrations import _messages as messages

if TYPE_CHECKING:
    _Handler = BaseCallbackHandler
else:
    try:
        # Only this kind of handler hears of a graph's breakpoints.
        from langgraph.callbacks import GraphCallbackHandler as _Handler
    except ImportError:
        _Handler = BaseCallbackHandler

__all__ = ["LivehubHandler", "install"]

_RUNTIME = "langchain"


@dataclass(eq=False)
class _Tree:
    """A root chain, or a chain that a tool started, with all that runs below it."""

    invocation: Invocation
    root: UUID
    # What names it when it is resumed: its agent and thread. None inside a tool.
    key: tuple[str | None, str | None] | None
    members: set[UUID] = field(default_factory=set)
    pause_reason: str | None = None


@dataclass
class _Step:
    tree: _Tree
    call: ModelCall | ToolCall | None = None
    # The tool call that this step is, or runs inside.
    tool: ToolCall | None = None


class LivehubHandler(_Handler):
    """Reports chains, models and tools. One handler serves any number of runs and threads.

    `agent` names the root runs; the default is the chain's own name.
    """

    run_inline = True

    def __init__(self, client: Client | None = None, *, agent: str | None = None) -> None:
        self._client = client or default_client()
        self._agent = agent
        self._steps: dict[UUID | None, _Step] = {}

    @guarded
    def on_chain_start(self, serialized: Any, inputs: Any, **about: Any) -> None:
        above = self._steps.get(about.get("parent_run_id"))
        if above is not None and above.tool is None:
            tree = above.tree
        else:
            name = about.get("name") or (serialized or {}).get("name")
            tree = self._start_tree(name, inputs, about, above.tool if above else None)
        self._add(about["run_id"], _Step(tree))

    @guarded
    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, outputs)

    @guarded
    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, None, error)

    @guarded
    def on_chat_model_start(self, serialized: Any, messages: Any, **about: Any) -> None:
        self._start_model(messages[0], about)

    @guarded
    def on_llm_start(self, serialized: Any, prompts: list[str], **about: Any) -> None:
        self._start_model(prompts[0], about)

    @guarded
    def on_retriever_start(self, serialized: Any, query: str, **about: Any) -> None:
        self._start_tool(about.get("name") or "retriever", {"query": query}, about)

    @guarded
    def on_tool_start(self, serialized: Any, input_str: str, **about: Any) -> None:
        args = input_str if about.get("inputs") is None else about["inputs"]
        self._start_tool((serialized or {}).get("name") or about.get("name"), args, about)

    @guarded
    def on_llm_new_token(self, token: Any, *, run_id: UUID, **about: Any) -> None:
        step = self._steps.get(run_id)
        if step is not None and isinstance(step.call, ModelCall):
            for text, thinking in messages.pieces(token, about.get("chunk")):
                step.call.token(text, thinking=thinking)

    @guarded
    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        step = self._steps.get(run_id)
        if step is not None and isinstance(step.call, ModelCall):
            _fill_in(step.call, response)
            self._end(run_id, step.call.output)

    @guarded
    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        step = self._steps.get(run_id)
        if step is not None and isinstance(step.call, ToolCall):
            step.call.result = output.content if isinstance(output, BaseMessage) else output
            if isinstance(output, ToolMessage) and output.status == "error":
                step.call.end(output.text)
            self._end(run_id, output)

    def on_retriever_end(self, documents: Any, *, run_id: UUID, **_: Any) -> None:
        self.on_tool_end(documents, run_id=run_id)

    on_llm_error = on_tool_error = on_retriever_error = on_chain_error

    @guarded
    def on_interrupt(self, event: Any) -> None:
        if (step := self._steps.get(event.run_id)) is not None:
            step.tree.pause_reason = step.tree.pause_reason or _question(event.interrupts)

    def _start_tree(
        self, name: str | None, inputs: Any, about: Mapping[str, Any], tool: ToolCall | None
    ) -> _Tree:
        agent = name if tool else self._agent or name
        thread = (about.get("metadata") or {}).get("thread_id")
        thread = None if thread is None else str(thread)
        key = None if tool else (agent, thread)
        resumes = self._run_to_resume(agent, thread, inputs) if key and thread else None
        invocation = Invocation(
            self._client,
            agent,
            runtime=_RUNTIME,
            session_id=thread,
            prompt=messages.prompt(inputs),
            resumes=resumes,
            parent=tool,
        )
        return _Tree(invocation, about["run_id"], key)

    def _run_to_resume(self, agent: str | None, thread: str, inputs: Any) -> str | None:
        paused = integration.take_paused_run(_RUNTIME, (agent, thread))
        # LangGraph goes on from a checkpoint when it is given a `Command`, or nothing.
        if inputs is None or type(inputs).__name__ == "Command":
            return paused or integration.ANY_WAITING
        if paused:
            # A new prompt on the thread cancels the run that was waiting there.
            lapsed = self._client.run(agent, session_id=thread, resumes=paused, parent=None)
            lapsed.end(GeneratorExit())
        return None

    def _parent_step(self, inputs: Any, about: Mapping[str, Any]) -> _Step:
        """The step that a call runs in. A model or tool invoked by itself gets a run."""
        above = self._steps.get(about.get("parent_run_id"))
        return above or _Step(self._start_tree(None, inputs, {"run_id": about["run_id"]}, None))

    def _start_model(self, inputs: Any, about: Mapping[str, Any]) -> None:
        above = self._parent_step(inputs, about)
        metadata = about.get("metadata") or {}
        call = above.tree.invocation.run.model_call(
            metadata.get("ls_model_name"), provider=metadata.get("ls_provider")
        )
        self._add(about["run_id"], _Step(above.tree, call, above.tool))

    def _start_tool(self, name: Any, args: Any, about: Mapping[str, Any]) -> None:
        tree = self._parent_step("", about).tree
        call = tree.invocation.run.tool_call(name, args, id=about.get("tool_call_id"))
        self._add(about["run_id"], _Step(tree, call, call))

    def _add(self, run_id: UUID, step: _Step) -> None:
        step.tree.members.add(run_id)
        self._steps[run_id] = step

    def _end(self, run_id: UUID, output: Any, error: BaseException | None = None) -> None:
        step = self._steps.pop(run_id, None)
        if step is None:
            return
        tree = step.tree
        tree.members.discard(run_id)
        # LangGraph uses exceptions for control flow. Those are not failures.
        signals = {kind.__name__ for kind in type(error).__mro__}
        if error is not None and "GraphInterrupt" in signals:
            tree.pause_reason = _question(error.args[0] if error.args else ())
            if isinstance(step.call, ToolCall):
                step.call.suspend(tree.pause_reason)
        if "GraphBubbleUp" in signals:
            error = None
        if step.call is not None:
            step.call.end(error)
        if run_id == tree.root:
            self._end_tree(tree, output, error)

    def _end_tree(self, tree: _Tree, output: Any, error: BaseException | None) -> None:
        # Some steps never report their end, for example after a cancellation.
        for member in list(tree.members):
            self._steps.pop(member, None)
        if error is not None:
            tree.invocation.end(error)
        elif tree.pause_reason is None:
            tree.invocation.finish(messages.answer(output))
        elif tree.key is None:
            # The calling tool does the waiting, and starts this agent afresh afterwards.
            tree.invocation.run.outcome = "paused"
            tree.invocation.end()
        else:
            tree.invocation.pause(tree.pause_reason, key=tree.key)


def _question(interrupts: Any) -> str:
    """What a paused graph is asking."""
    values = [getattr(interrupt, "value", interrupt) for interrupt in interrupts]
    if not values:
        return "paused at a breakpoint"
    if all(isinstance(value, str) for value in values):
        return "; ".join(values)
    first = values[0]
    if isinstance(first, Mapping) and (actions := first.get("action_requests")):
        return f"approve {', '.join(str(action.get('name')) for action in actions)}"
    return integration.preview(first)


@guarded
def _fill_in(call: ModelCall, response: LLMResult) -> None:
    generation = response.generations[0][0]
    call.output = generation.text or None
    message = getattr(generation, "message", None)
    details = {**(generation.generation_info or {}), **getattr(message, "response_metadata", {})}
    call.stop_reason = details.get("finish_reason") or details.get("stop_reason")
    if usage := getattr(message, "usage_metadata", None):
        cached = usage.get("input_token_details") or {}
        call.usage(
            input=usage.get("input_tokens"),
            output=usage.get("output_tokens"),
            cache_read=cached.get("cache_read"),
            cache_write=cached.get("cache_creation"),
            thinking=(usage.get("output_token_details") or {}).get("reasoning"),
        )
    elif usage := (response.llm_output or {}).get("token_usage"):
        call.usage(input=usage.get("prompt_tokens"), output=usage.get("completion_tokens"))


def _current_in_config() -> Run | ToolCall | None:
    config = var_child_runnable_config.get()
    parent = getattr(config.get("callbacks"), "parent_run_id", None) if config else None
    if parent is not None:
        for handler in config["callbacks"].handlers:  # type: ignore[index, union-attr]
            if isinstance(handler, LivehubHandler) and (step := handler._steps.get(parent)):  # noqa: SLF001
                return step.tool or step.tree.invocation.run
    return None


integration.add_context_finder(_current_in_config)


def install(client: Client | None = None, *, agent: str | None = None) -> None:
    """Report every chain, model and tool in this process."""
    handler = LivehubHandler(client, agent=agent)
    # A default reaches every thread, where a set value would reach only this one. With the class
    # given, LangChain adds no second handler beside one that is there.
    variable = ContextVar[BaseCallbackHandler | None]("livehub", default=handler)
    register_configure_hook(variable, inheritable=True, handle_class=LivehubHandler)
