"""Notes what the fold changes, and turns that into values once for each log entry."""

from hub.engine import views
from hub.engine.changes import Changes, RunEvents
from hub.engine.state import AnyBoundary, Run
from hub.wire.events import Event


class ChangeTracker:
    def __init__(self) -> None:
        self.changes = Changes()
        self._runs: dict[int, Run] = {}
        self._boundaries: dict[int, tuple[Run, AnyBoundary]] = {}
        # The serials of the calls for `Changes.finished`.
        self.finished: list[int] = []

    def mark(self, run: Run, boundary: AnyBoundary | None = None) -> None:
        """Note that a run has changed, and perhaps one of its boundaries."""
        self._runs[run.n] = run
        if boundary is not None:
            self._boundaries[boundary.serial] = (run, boundary)

    def add_event(self, run: Run, at: int, event: Event) -> None:
        """Add an event to the run's history."""
        run.events += 1
        if (pending := self.changes.events.get(run.n)) is None:
            self.changes.events[run.n] = RunEvents(run.events, [(at, event)])
        else:
            pending.events.append((at, event))

    def take(self) -> Changes:
        changes = self.changes
        changes.runs = {n: views.run_change(run) for n, run in self._runs.items()}
        for serial, (run, boundary) in self._boundaries.items():
            changes.boundaries[serial] = views.boundary_change(run, boundary)
            changes.streamed.pop(serial, None)
        changes.finished = [changes.boundaries[serial].span for serial in self.finished]  # type: ignore[misc]
        self.discard()
        return changes

    def discard(self) -> None:
        self.changes = Changes()
        self._runs.clear()
        self._boundaries.clear()
        self.finished.clear()
