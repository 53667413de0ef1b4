"""Goes on with a paused graph, with the answers that a worker has claimed.

An answer counts only for the interrupt that it was given to. Whatever can be wrong with one is
raised before the graph runs, so the hub offers the wait again, with the reason.
"""

from collections.abc import Iterator
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.tools import BaseTool
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot
from pydantic import BaseModel

from hub.client import Claim, DurableAnswer
from hub.integrations import _edits as edits
from hub.integrations.langchain import _interrupts as interrupts
from hub.integrations.langchain._interrupts import Ask

Graph = Pregel[Any, Any, Any, Any]


def resume(graph: Graph, claim: Claim, config: RunnableConfig | None = None, **options: Any) -> Any:
    """Invoke `graph` on the claim's thread, with its answers. `options` go to `invoke`."""
    config = _on_thread(claim, config)
    return graph.invoke(_command(graph, graph.get_state(config), claim), config, **options)


async def resume_async(
    graph: Graph, claim: Claim, config: RunnableConfig | None = None, **options: Any
) -> Any:
    """`resume`, for a task."""
    config = _on_thread(claim, config)
    state = await graph.aget_state(config)
    return await graph.ainvoke(_command(graph, state, claim), config, **options)


def _on_thread(claim: Claim, config: RunnableConfig | None) -> RunnableConfig:
    return merge_configs({"configurable": {"thread_id": claim.session_id}}, config)


def _command(graph: Graph, state: StateSnapshot, claim: Claim) -> Command[Any] | None:
    asks = {ask.id: ask for ask in interrupts.read(state.interrupts)}
    answers = {answer.id: answer for answer in claim.answers}
    # A worker that was lost may have saved some of the answers, and gone on from there.
    may_have_gone_on = claim.is_offered_again and state.created_at is not None
    if not (answers.keys() <= asks.keys() or may_have_gone_on):
        raise ValueError(f"thread {claim.session_id} is not waiting for this answer")
    values: dict[str, Any] = {}
    for ask in asks.values():
        if ask.id not in answers:
            continue
        value = _value(graph, ask, answers[ask.id])
        if ask.is_batched:
            values.setdefault(ask.interrupt_id, {"decisions": []})["decisions"].append(value)
        else:
            values[ask.interrupt_id] = value
    return Command(resume=values) if values else None


def _value(graph: Graph, ask: Ask, answer: DurableAnswer) -> Any:
    """What `interrupt()` is to return."""
    if ask.kind == "question":
        if not answer.ok or (ask.options and answer.text not in ask.options):
            wanted = f"one of: {', '.join(ask.options)}" if ask.options else "an answer"
            raise ValueError(f"the graph cannot go on without {wanted}")
        return answer.text
    if ask.action is None:
        return answer.ok
    if not answer.ok:
        return {"type": "reject", **({"message": answer.text} if answer.text else {})}
    if not answer.args:
        return {"type": "approve"}
    name, args = ask.action["name"], {**ask.action["args"], **answer.args}
    for tool in _tools_named(graph, name):
        # The middleware would check too, but only once the calls beside this one have begun.
        schema = tool.tool_call_schema
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            with edits.validating():
                schema.model_validate(args)
            edits.check_names(answer.args, schema.model_json_schema().get("properties", ()))
    return {"type": "edit", "edited_action": {"name": name, "args": args}}


def _tools_named(graph: Graph, name: str) -> Iterator[BaseTool]:
    for each in (graph, *(subgraph for _, subgraph in graph.get_subgraphs(recurse=True))):
        for node in getattr(each, "nodes", {}).values():
            if isinstance(node.bound, ToolNode) and name in node.bound.tools_by_name:
                yield node.bound.tools_by_name[name]
