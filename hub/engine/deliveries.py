"""How far each webhook and chat target, and the OTLP export, has got."""

from hub.engine.records import Delivered, Exported, RegisterTargets
from hub.engine.state import Progress, State, trim

_MAX_TARGETS = 1000


def register_targets(state: State, record: RegisterTargets) -> None:
    heard = [f.announced for f in state.firing.values() if f.announced]
    for target in record.targets:
        new = Progress(state.alert_changes, owed=dict.fromkeys(heard, 0))
        state.targets[target] = state.targets.pop(target, new)
    trim(state.targets, _MAX_TARGETS + len(record.targets))


def note_progress(state: State, record: Delivered) -> None:
    progress = state.targets.setdefault(record.target, Progress(record.through))
    # A record from a node that has lost the lease may come late, and must not undo anything.
    progress.owed |= {n: 0 for n in record.owed if abs(n) > progress.through}
    progress.through = max(progress.through, record.through)
    progress.paused_until = max(progress.paused_until, record.paused_until)
    for delivery in record.deliveries:
        progress.last = delivery
        if delivery.change in progress.owed:
            progress.owed[delivery.change] = delivery.attempts
    for n in record.settled:
        progress.owed.pop(n, None)


def note_export(state: State, record: Exported) -> None:
    export = state.export
    export.error = record.error
    if (through := record.through) is not None:
        export.through = through if export.through is None else max(export.through, through)
        export.runs, export.last_at = export.runs + record.runs, state.now
        export.rejected_spans += record.rejected_spans
