"""Leaves out the events of an export that the hub has taken before.

An export numbers the events of each run. So a file that is sent again adds nothing, and one that
was cut off, or that overlaps an earlier one, adds just what is new.
"""

from hub.history.query.runs.imports import ExportedRun, events_taken, executions_taken
from hub.ingest.frame import ParsedFrame
from hub.project.pipeline.pipeline import Pipeline
from hub.wire.events import Meta, PostedExecution


async def drop_repeats(pipeline: Pipeline, frame: ParsedFrame) -> None:
    places = [_place(event.meta) for event in frame.events]
    if not any(places) and not any(type(event) is PostedExecution for event in frame.events):
        return
    taken = await pipeline.read(events_taken, list({place[0] for place in places if place}))
    is_new = [place is None or place[1] > taken.get(place[0], 0) for place in places]
    # A posted execution belongs to no run, and is known by its id. So is a decision, in history.
    posted = {n: e for n, e in enumerate(frame.events) if type(e) is PostedExecution}
    if posted:
        sessions = list({event.payload.session_id for event in posted.values()})
        times = list({event.meta.recorded_at_ms or 0 for event in posted.values()})
        ids = await pipeline.read(executions_taken, sessions, times)
        for n, event in posted.items():
            is_new[n] = event.meta.run_id not in ids
    if all(is_new):
        return
    indexes = frame.indexes or range(len(places))
    kept = [place for place, new in enumerate(is_new) if new]
    frame.indexes = [indexes[place] for place in kept]
    frame.events = [frame.events[place] for place in kept]
    frame.media = {now: frame.media[old] for now, old in enumerate(kept) if old in frame.media}
    frame.repeated = len(set(indexes)) - len(set(frame.indexes))
    frame.accepted -= frame.repeated


def _place(meta: Meta) -> tuple[ExportedRun, int] | None:
    if meta.recorded_place is None or meta.source is None:
        return None
    started_at, number = meta.recorded_place
    return (meta.source, meta.run_id, started_at), number
