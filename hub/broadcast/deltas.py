"""Merges the changes of one tick into a delta."""

from typing import Any, NamedTuple

import msgspec

from hub.engine import views
from hub.engine.changes import Changes, Streamed
from hub.engine.state import AnyBoundary, LlmCall, Run, ToolCall, Turn, Wait
from hub.wire.alerts import Alert
from hub.wire.live import LIVE_STATUSES, RunSummary, partial_tail

_KEYS = RunSummary.__struct_encode_fields__


class Delta(NamedTuple):
    """Each part is paired with the run that filters judge it by."""

    runs: list[tuple[Run, dict[str, Any]]]
    text: list[tuple[Run, tuple[str, int, str, str, int]]]
    alerts: list[Alert]
    # The ids of deleted runs. Too little is left of those to filter them by.
    deleted: list[str]


class DeltaBuilder:
    def __init__(self) -> None:
        # What viewers were last told of each live run. Without it, a run is sent whole.
        self._told: dict[int, tuple[Any, ...]] = {}
        # For each live run, the tool calls whose arguments viewers have.
        self._told_tools: dict[int, set[int]] = {}
        self._runs: dict[int, Run] = {}
        self._boundaries: dict[int, tuple[Run, AnyBoundary]] = {}
        self._streamed: dict[int, Streamed] = {}
        self._alerts: dict[str, Alert] = {}
        self._deleted: list[str] = []

    def __bool__(self) -> bool:
        return bool(self._runs or self._streamed or self._alerts or self._deleted)

    def add(self, changes: Changes) -> None:
        self._runs |= changes.runs
        self._boundaries |= changes.boundaries
        self._alerts |= changes.alerts
        self._deleted += (record.id for record in changes.forgotten)
        for serial, more in changes.streamed.items():
            if (earlier := self._streamed.setdefault(serial, more)) is not more:
                earlier.text.extend(more.text)
                earlier.thinking.extend(more.thinking)

    def take(self) -> Delta:
        patches = {n: self._patch(run) for n, run in self._runs.items()}
        for run, boundary in self._boundaries.values():
            if self._runs[run.n].status in LIVE_STATUSES:
                self._add_boundary(patches[run.n], run, boundary)
        text = [
            (s.run, (s.run.id, s.call.n, _joined(s.text), _joined(s.thinking), s.call.tokens))
            for serial, s in self._streamed.items()
            # A call that changed in another way is sent whole, or is gone.
            if serial not in self._boundaries
        ]
        runs = [(self._runs[n], patch) for n, patch in patches.items() if len(patch) > 1]
        delta = Delta(runs, text, list(self._alerts.values()), self._deleted)
        self._runs, self._boundaries, self._streamed, self._alerts = {}, {}, {}, {}
        self._deleted = []
        return delta

    def _patch(self, run: Run) -> dict[str, Any]:
        now, before = msgspec.structs.astuple(views.summary(run)), self._told.pop(run.n, None)
        if run.status in LIVE_STATUSES:
            self._told[run.n] = now
        else:
            self._told_tools.pop(run.n, None)
        if before is None:
            return dict(zip(_KEYS, now, strict=True))
        changed = zip(_KEYS, now, before, strict=True)
        return {"id": run.id} | {key: value for key, value, old in changed if value != old}

    def _add_boundary(self, patch: dict[str, Any], run: Run, boundary: AnyBoundary) -> None:
        if type(boundary) is Wait:
            return
        told = self._told_tools.setdefault(run.n, set())
        if boundary.end is not None:
            patch.setdefault("closed", []).append(boundary.n)
            told.discard(boundary.n)
        elif isinstance(boundary, LlmCall):
            patch.setdefault("llm", []).append(views.live_llm(boundary))
        elif isinstance(boundary, Turn):
            patch.setdefault("turns", []).append(views.live_turn(boundary))
        elif isinstance(boundary, ToolCall):
            tool = views.live_tool(boundary)
            if boundary.n in told:
                tool.args = msgspec.UNSET
            told.add(boundary.n)
            patch.setdefault("tools", []).append(tool)


def _joined(tokens: list[str]) -> str:
    return partial_tail("".join(tokens)) if tokens else ""
