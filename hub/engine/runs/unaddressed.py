"""Finds the run for an event that names none, by its source and its tool call.

Some runtimes report a pause from outside the run, and then go on under a new run id. A dialect
cannot place such events, since only the fold knows what is open. They are rare, so they may search.
"""

from hub.engine.runs.index import RunIndex
from hub.engine.state import Run, Source
from hub.wire.events import Event, Meta, Other, Pause, Resume, WaitEnd, WaitPayload, WaitStart


def place(index: RunIndex, source: Source, event: Pause | Resume | Other) -> Event | None:
    """The same event, addressed to its run. None if there is no such run."""
    if isinstance(event, Pause):
        return _place_pause(index, source, event)
    if isinstance(event, Resume):
        return _place_resume(index, source, event)
    run = _last_heard(index.hosted_by(source.name))
    return None if run is None else Other(_meta(run, event, ""), event.name, event.payload, True)


def _last_heard(runs: list[Run]) -> Run | None:
    working = (run for run in runs if run.status in ("running", "idle"))
    return max(working, key=lambda run: (run.last_seen, run.n), default=None)


def _place_pause(index: RunIndex, source: Source, event: Pause) -> WaitStart | None:
    """The wait that a pause means: on the newest executing call with its id."""
    call_id, runs = event.payload.tool_call_id, index.hosted_by(source.name)
    calls = [
        (call.serial, run, call)
        for run in runs
        for call in run.tools.values()
        if call.call_id == call_id and call.paused is None
    ]
    if calls:
        _, run, call = max(calls, key=lambda found: found[0])
        call.duration_includes_waits = True
        return WaitStart(_meta(run, event, call.branch), event.payload)
    if (latest := _last_heard(runs)) is None:
        return None
    return WaitStart(_meta(latest, event, ""), WaitPayload(reason=event.payload.reason))


def _place_resume(index: RunIndex, source: Source, event: Resume) -> WaitEnd | None:
    """The end of the wait that began when the resume says that its pause did."""
    call_id, wall = event.payload.tool_call_id, event.meta.wall_clock_ms
    waits = [
        (run, wait)
        for run in index.hosted_by(source.name)
        for wait in run.waits.values()
        if call_id is None or wait.call_id == call_id
    ]
    if not waits:
        # Paused in another process: the next run that this one starts says which.
        source.resumes_next_run = True
        return None
    began = (wall or 0) - (event.paused_ms or 0)
    run, wait = min(waits, key=lambda found: abs((found[1].start.wall or 0) - began))
    run.awaits_run_id = True
    return WaitEnd(_meta(run, event, wait.branch), WaitPayload(wait.call_id))


def _meta(run: Run, event: Pause | Resume | Other, branch: str) -> Meta:
    return Meta(run.latest_run_id, branch=branch, wall_clock_ms=event.meta.wall_clock_ms)
