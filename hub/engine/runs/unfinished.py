"""What a new start does about the run that its agent and session have left unfinished.

A framework that keeps checkpoints does one run at a time on a session, in whichever process gets
the work. No process knows what the others have left there, so the hub decides. It never touches a
run that a process is still working on.
"""

from hub.engine.calls import boundaries
from hub.engine.context import FoldContext
from hub.engine.records import UNKNOWN_EPOCH
from hub.engine.runs import lifecycle
from hub.engine.sources.permissions import permits
from hub.engine.state import Link, Run, ToolCall
from hub.wire.events import Meta, RunEnd, RunEndPayload


def take_crashed(ctx: FoldContext, runner: str) -> Run | None:
    """The runner's latest run whose process is gone. The calls that it was making are over."""
    candidates = (run for run in ctx.state.runs.values() if run.runner == runner)
    crashed = [run for run in candidates if _has_no_process(ctx, run)]
    # A worker may have acted on an answer that it claimed, so an operator must decide on those.
    crashed = [run for run in crashed if not any(c.claimed_by for c, _ in run.commands.values())]
    allowed = [run for run in crashed if permits(ctx.sources, run.host)]
    if not allowed:
        return None
    run = max(allowed, key=lambda each: each.n)
    for call in list(run.calls):
        if not (isinstance(call, ToolCall) and call.pending):
            boundaries.close(ctx, run, call, run.last, "interrupted")
    return run


def _has_no_process(ctx: FoldContext, run: Run) -> bool:
    if run.status == "lost" or run.link is Link.DISCONNECTED:
        return True
    # Replicas may share a source's name, which then stays connected.
    sockets = ctx.state.sources[run.host].epochs.values()
    is_connected = any(run.epoch in epochs or UNKNOWN_EPOCH in epochs for epochs in sockets)
    return run.link is not Link.HTTP and bool(run.epoch) and not is_connected


def cancel_paused(ctx: FoldContext, runner: str, at: int) -> None:
    """The session has moved on, so nothing can act on an answer to these runs any more."""
    for _, run in sorted(ctx.runs.waiting.get(runner, {}).items()):
        # A process that is itself waiting names its wait, so that it can end it.
        is_paused = not any(wait.named and not wait.durable for wait in run.waits.values())
        if is_paused and run.end is None and permits(ctx.sources, run.host):
            end = RunEnd(Meta(run.latest_run_id), RunEndPayload("cancelled"))
            ctx.tracker.add_event(run, at, end)
            lifecycle.end(ctx, run, end, run.moment_at(at))
