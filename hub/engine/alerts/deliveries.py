"""How far each webhook and chat target, and the OTLP export, has got."""

from hub.engine.alerts import ranges
from hub.engine.records import Delivered, Exported, Held, RegisterTargets, TargetTested
from hub.engine.state import Progress, State, trim
from hub.wire.alerts import TargetTest

_MAX_TARGETS = 1000


def register_targets(state: State, record: RegisterTargets) -> None:
    heard = [f.announced for f in state.firing.values() if f.announced]
    for target in record.targets:
        new = Progress(state.alert_changes, owed=dict.fromkeys(heard, 0))
        progress = state.targets[target] = state.targets.pop(target, new)
        address = record.addresses.get(target, progress.address)
        if address != progress.address:
            progress.address = address
            progress.paused_until = 0
            progress.last_test = None
    trim(state.targets, _MAX_TARGETS + len(record.targets))


def retry(state: State, target: str) -> None:
    if progress := state.targets.get(target):
        progress.paused_until = 0
        progress.retries += 1


def note_test(state: State, record: TargetTested) -> None:
    if progress := state.targets.get(record.target):
        progress.last_test = TargetTest(state.now, record.error)
    if record.error is None:
        retry(state, record.target)


def note_progress(state: State, record: Delivered) -> None:
    progress = state.targets.setdefault(record.target, Progress(record.through))
    # A record from a node that has lost the lease may come late, and must not undo anything.
    was_held = [progress.held[id] for id in record.held if id in progress.held]
    released = {n for held in was_held for n in (held.fired, held.resolved)}
    progress.owed |= {n: 0 for n in record.owed if abs(n) > progress.through or n in released}
    if record.through >= progress.through:
        _note_held(progress, record.held)
    progress.through = max(progress.through, record.through)
    progress.paused_until = max(progress.paused_until, record.paused_until)
    for delivery in record.deliveries:
        progress.last = delivery
        if delivery.change in progress.owed:
            progress.owed[delivery.change] = delivery.attempts
    for n in record.settled:
        progress.owed.pop(n, None)


def _note_held(progress: Progress, changed: dict[str, Held | None]) -> None:
    for id, held in changed.items():
        if held is None:
            progress.held.pop(id, None)
        else:
            progress.held[id] = held


def note_export(state: State, record: Exported) -> None:
    export = state.export
    export.error = record.error
    if (through := record.through) is not None:
        export.through = through if export.through is None else max(export.through, through)
        export.rejected_spans += record.rejected_spans
    if record.runs:
        export.runs += record.runs
        export.last_at = state.now
    if record.taken or record.given_up:
        export.resend = ranges.without(export.resend, record.taken + record.given_up)
        still_missing = ranges.without(export.given_up, record.taken)
        export.given_up = ranges.union(still_missing, [(n, n) for n in record.given_up])
        export.reason = record.reason or export.reason


def resend_export(state: State) -> None:
    export = state.export
    export.resend, export.given_up = ranges.union(export.resend, export.given_up), []
