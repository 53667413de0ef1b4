"""Merges the changes of one tick into the parts of a delta frame.

A snapshot followed by its deltas equals the next snapshot; `cli/display/mirror.py` applies them.
A delta holds only what differs from what viewers were last told, so its size follows what changed.
"""

from collections.abc import Iterable
from typing import Any, NamedTuple

from msgspec import UNSET
from msgspec.structs import astuple, replace

from hub.engine.changes import BoundaryChange, Changes, RunChange, RunRef, StreamedText
from hub.wire.alerts import Alert, Incident
from hub.wire.live import (
    LIVE_STATUSES,
    PARTIAL_BYTES,
    LiveLlm,
    LiveTool,
    LiveTurn,
    RunPatch,
    RunSummary,
    TextPatch,
    partial_tail,
)

_FIELDS = (*RunSummary.__struct_fields__, "waits", "pending_commands")
_LISTS: dict[type, str] = {LiveLlm: "llm", LiveTool: "tools", LiveTurn: "turns"}


class Patches(NamedTuple):
    items: list[Any]
    # For each item, what filters judge it by.
    subjects: Iterable[RunRef | Alert | Incident]


class DeltaParts(NamedTuple):
    runs: Patches
    text: Patches
    alerts: Patches
    incidents: Patches
    # The ids of deleted runs. Too little is left of those to filter them by.
    deleted: list[str]


class DeltaBuilder:
    def __init__(self) -> None:
        # What viewers were last told of each live run. Without it, a run is sent whole.
        self._told: dict[int, tuple[Any, ...]] = {}
        # For each live run, the tool calls whose arguments viewers have.
        self._told_tools: dict[int, set[int]] = {}
        self._pending = Changes()

    def __bool__(self) -> bool:
        pending = self._pending
        changed = pending.runs, pending.streamed, pending.alerts, pending.incidents
        return any(changed) or bool(pending.deleted)

    def add(self, changes: Changes) -> None:
        pending = self._pending
        pending.runs |= changes.runs
        pending.boundaries |= changes.boundaries
        pending.alerts |= changes.alerts
        pending.incidents |= changes.incidents
        pending.deleted += changes.deleted
        # A call that changed in another way is sent whole, with its text so far, or is gone.
        for serial in changes.boundaries.keys() & pending.streamed.keys():
            del pending.streamed[serial]
        joined = {
            serial: _joined(pending.streamed[serial], changes.streamed[serial])
            for serial in changes.streamed.keys() & pending.streamed.keys()
        }
        pending.streamed |= changes.streamed
        pending.streamed |= joined

    def take(self) -> DeltaParts:
        pending, self._pending = self._pending, Changes()
        patches = {n: self._changed_fields(run) for n, run in pending.runs.items()}
        for boundary in pending.boundaries.values():
            if pending.runs[boundary.run].summary.status in LIVE_STATUSES:
                self._add_boundary(patches[boundary.run], boundary)
        runs = [pending.runs[n].ref for n, fields in patches.items() if fields]
        streamed, alerts = pending.streamed.values(), list(pending.alerts.values())
        text = [TextPatch(s.run.id, s.n, s.text, s.thinking, s.tokens) for s in streamed]
        for patch in text:
            if len(patch.partial) + len(patch.thinking) > PARTIAL_BYTES // 4:
                patch.partial, patch.thinking = map(partial_tail, (patch.partial, patch.thinking))
        return DeltaParts(
            Patches([RunPatch(**{"id": run.id, **patches[run.n]}) for run in runs], runs),
            Patches(text, (each.run for each in streamed)),
            Patches(alerts, alerts),
            Patches(list(pending.incidents.values()), pending.incidents.values()),
            [record.id for record in pending.deleted],
        )

    def _changed_fields(self, run: RunChange) -> dict[str, Any]:
        now = (*astuple(run.summary), run.waits, run.pending_commands)
        before = self._told.pop(run.ref.n, None)
        if run.summary.status in LIVE_STATUSES:
            self._told[run.ref.n] = now
        else:
            self._told_tools.pop(run.ref.n, None)
        values = zip(_FIELDS, now, before or [UNSET] * len(now), strict=True)
        return {name: value for name, value, old in values if value != old}

    def _add_boundary(self, patch: dict[str, Any], change: BoundaryChange) -> None:
        told, item = self._told_tools.setdefault(change.run, set()), change.live
        if item is None:
            patch.setdefault("closed", []).append(change.span.n)
            told.discard(change.span.n)
        elif name := _LISTS.get(type(item)):
            patch.setdefault(name, []).append(_without_args(item) if item.n in told else item)
            if type(item) is LiveTool:
                told.add(item.n)


def _without_args(tool: Any) -> Any:
    return replace(tool, args=UNSET, previewed=UNSET)


def _joined(first: StreamedText, then: StreamedText) -> StreamedText:
    text, thinking = first.text + then.text, first.thinking + then.thinking
    return StreamedText(then.run, then.n, text, thinking, then.tokens)
