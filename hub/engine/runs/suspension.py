"""Leaves out of every limit the time in which the hub was suspended.

When a laptop sleeps, its agents sleep too, and no call has been slow. When only the hub was frozen,
ends and tokens are waiting in its sockets. It cannot tell which, so it treats that time as a wait:
a call that really hangs alerts once its time outside the suspension reaches its threshold.
"""

from hub.engine.context import FoldContext
from hub.engine.state import Call, LlmCall, State


def on_resume(ctx: FoldContext, ms: int) -> None:
    """Timers that are now early find their deadlines moved, and are set again."""
    state = ctx.state
    state.suspension = state.now - ms, state.now
    ctx.timers.delay_sources(ms)
    for run in state.runs.values():
        run.last_seen += ms
        run.suspended_ms += 0 if run.waits else ms
        ctx.tracker.mark(run)
        for call in run.calls:
            if call.paused is None and run.status != "lost":
                allow_for(state, call)
                ctx.tracker.mark(run, call)


def allow_for(state: State, call: Call) -> None:
    """Also for a call that started before the last suspension, but is reported only now."""
    began, ended = state.suspension
    if (overlap := ended - max(began, call.start.at)) > 0:
        call.waited_ms += overlap
        call.was_suspended = True
        if type(call) is LlmCall:
            call.last_token_at = min(ended, call.last_token_at + overlap)
