"""Events that name no run, as agentfootprint sends them. They are rare, so they may search."""

from hub.engine.registry import Registry
from hub.engine.state import Run, Source
from hub.wire.events import Meta, Other, Pause, Resume, WaitEnd, WaitPayload, WaitStart


def place(registry: Registry, source: Source, event: Pause | Resume) -> WaitStart | WaitEnd | None:
    if isinstance(event, Pause):
        return _place_pause(registry, source, event)
    return _place_resume(registry, source, event)


def place_aside(registry: Registry, source: Source, event: Other) -> Other | None:
    """The same event, for the history of the run that was last heard from."""
    run = _last_heard(registry.hosted_by(source.name))
    return None if run is None else Other(_meta(run, event, ""), event.name, event.payload, True)


def _last_heard(runs: list[Run]) -> Run | None:
    working = (run for run in runs if run.status in ("running", "idle"))
    return max(working, key=lambda run: (run.last_seen, run.n), default=None)


def _place_pause(registry: Registry, source: Source, event: Pause) -> WaitStart | None:
    """The wait that a pause means: on the newest executing call with its id."""
    call_id, runs = event.payload.tool_call_id, registry.hosted_by(source.name)
    calls = [
        (call.serial, run, call)
        for run in runs
        for call in run.tools.values()
        if call.call_id == call_id and call.paused is None
    ]
    if calls:
        _, run, call = max(calls, key=lambda found: found[0])
        call.reports_waits = True
        return WaitStart(_meta(run, event, call.branch), event.payload)
    if (latest := _last_heard(runs)) is None:
        return None
    return WaitStart(_meta(latest, event, ""), WaitPayload(reason=event.payload.reason))


def _place_resume(registry: Registry, source: Source, event: Resume) -> WaitEnd | None:
    """The end of the wait that began when the resume says that its pause did."""
    call_id, wall = event.payload.tool_call_id, event.meta.wall_clock_ms
    waits = [
        (run, wait)
        for run in registry.hosted_by(source.name)
        for wait in run.waits.values()
        if call_id is None or wait.call_id == call_id
    ]
    if not waits:
        # Paused in another process: the next run that this one starts says which.
        source.resumes_next_run = True
        return None
    began = (wall or 0) - (event.paused_ms or 0)
    run, wait = min(waits, key=lambda found: abs((found[1].start.wall or 0) - began))
    run.takes_next_id = True
    return WaitEnd(_meta(run, event, wait.branch), WaitPayload(wait.call_id))


def _meta(run: Run, event: Pause | Resume | Other, branch: str) -> Meta:
    run_id = run.aliases[-1][1] if run.aliases else run.run_id
    return Meta(run_id, branch=branch, wall_clock_ms=event.meta.wall_clock_ms)
