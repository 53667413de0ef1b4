"""Goes on with a paused graph, with the answers that a worker has claimed.

An answer counts only for the interrupt that it was given to. Whatever can be wrong with one is
found before the graph runs, and the person is asked again, with the reason.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from hub.client import Claim, DurableAnswer
from hub.integrations import _edits as edits
from hub.integrations._durable import not_run
from hub.integrations.langchain import _graphs as graphs
from hub.integrations.langchain import _interrupts as interrupts
from hub.integrations.langchain._blocks import ended_calls
from hub.integrations.langchain._interrupts import Ask

Graph = Pregel[Any, Any, Any, Any]


def resume(graph: Graph, claim: Claim, config: RunnableConfig | None = None, **options: Any) -> Any:
    """Invoke `graph` on the claim's thread, with its answers. `options` go to `invoke`."""
    config = _on_thread(claim, config)
    with _skipping_ended_calls(claim):
        return graph.invoke(_command(graph, graph.get_state(config), claim), config, **options)


async def resume_async(
    graph: Graph, claim: Claim, config: RunnableConfig | None = None, **options: Any
) -> Any:
    """`resume`, for a task."""
    config = _on_thread(claim, config)
    state = await graph.aget_state(config)
    with _skipping_ended_calls(claim):
        return await graph.ainvoke(_command(graph, state, claim), config, **options)


@contextmanager
def _skipping_ended_calls(claim: Claim) -> Iterator[None]:
    """A lost worker may have saved a call's approval, and not its result."""
    ended = {each.tool_call_id: not_run(each) for each in claim.answers if each.call_ended}
    token = ended_calls.set(ended)
    try:
        yield
    finally:
        ended_calls.reset(token)


def _on_thread(claim: Claim, config: RunnableConfig | None) -> RunnableConfig:
    return merge_configs({"configurable": {"thread_id": claim.session_id}}, config)


def _command(graph: Graph, state: StateSnapshot, claim: Claim) -> Command[Any] | None:
    asks = {ask.id: ask for ask in interrupts.read(state.interrupts)}
    answers = {answer.id: answer for answer in claim.answers}
    # A worker that was lost may have saved some of the answers, and gone on from there.
    may_have_gone_on = claim.is_offered_again and state.created_at is not None
    if not (answers.keys() <= asks.keys() or may_have_gone_on):
        raise ValueError(f"thread {claim.session_id} is not waiting for this answer")
    answered = [ask for ask in asks.values() if ask.id in answers]
    # An interrupt that is given no answer is raised again, and shows its calls as they are now.
    changed = {ask.interrupt_id for ask in answered if _has_changed(graph, ask, answers[ask.id])}
    values: dict[str, Any] = {}
    for ask in answered:
        if ask.interrupt_id in changed:
            answer = answers[ask.id]
            answer.refusal = answer.refusal or "a call that waits with it has changed"
            continue
        value = _value(graph, ask, answers[ask.id])
        if ask.is_batched:
            values.setdefault(ask.interrupt_id, {"decisions": []})["decisions"].append(value)
        else:
            values[ask.interrupt_id] = value
    return Command(resume=values) if values else None


def _has_changed(graph: Graph, ask: Ask, answer: DurableAnswer) -> bool:
    if ask.action is None or not answer.ok:
        return False
    name = ask.action["name"]
    return not answer.covers(name, graphs.as_shown(graph, name, ask.action["args"]))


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
    for tool in graphs.tools_named(graph, name):
        # The middleware would check too, but only once the calls beside this one have begun.
        with edits.validating():
            validated = graphs.validate(tool, args)
        edits.check_kept(answer.args, validated)
    return {"type": "edit", "edited_action": {"name": name, "args": args}}
