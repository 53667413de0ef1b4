"""Stops a run when the hub cancels it.

Code that blocks stops at its next node, call or token. A task is cancelled where it waits. In both
cases the caller gets `RunCancelled`.
"""

import asyncio
from collections.abc import Iterator
from contextlib import suppress

from hub.client import RunCancelled
from hub.client.integration import awaits_thread
from hub.integrations.langchain._steps import Step, Steps, Tree


def cancel(steps: Steps, run_id: str) -> None:
    """Called on the client's thread."""
    for step in list(steps.values()):
        if step.tree.invocation.run.id == run_id and isinstance(step.worker, asyncio.Task):
            with suppress(RuntimeError):  # The loop has closed.
                step.worker.get_loop().call_soon_threadsafe(_cancel_task, steps, step, step.worker)


def _cancel_task(steps: Steps, step: Step, task: "asyncio.Task[object]") -> None:
    tree, steps_inside = step.tree, list(_with_descendants(step))
    # Only the innermost tasks are cancelled, so that the steps around them end in order.
    has_inner_task = any(isinstance(each.worker, asyncio.Task) for each in steps_inside[1:])
    if step.id not in steps or has_inner_task or task.done() or task.cancelling():
        return
    tools = [each.tool for each in steps_inside if each.tool]
    blocking = awaits_thread(task)
    if step.model is None and not tools and (blocking or step.id == tree.root):
        # A node's thread would go on unseen, and the root's task may be in the caller's own code.
        return
    if blocking:
        for tool in tools:
            tool.abandon()
    tree.cancelled_tasks.append(task)
    task.cancel()


def _with_descendants(step: Step) -> Iterator[Step]:
    yield step
    for child in list(step.children):
        yield from _with_descendants(child)


def replace_error(tree: Tree, error: BaseException) -> None:
    """As the root ends: what a cancelled task raises varies, and may not be the caller's own."""
    # A task that was cancelled raises `CancelledError`, even if its model raised `RunCancelled`.
    is_right = isinstance(error, RunCancelled) and not tree.cancelled_tasks
    while tree.cancelled_tasks:
        tree.cancelled_tasks.pop().uncancel()
    if not is_right and not isinstance(error, GeneratorExit | KeyboardInterrupt):
        tree.invocation.run.raise_if_cancelled()
