"""Brings back from history the idle runs that the engine has forgotten, should they go on.

The fold looks nothing up, so such a run is logged ahead of the event that needs it, as prices are.
"""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from hub.engine.changes import Changes
from hub.engine.engine import Engine
from hub.engine.records import EventBatch, RecallRuns, RestingRun
from hub.engine.runs.idleness import is_inferred
from hub.engine.state import join_key, trim
from hub.history.query.runs import resting
from hub.log import UnavailableError
from hub.wire.events import Meta, RunStart

# Enough for the runs whose first events are on their way to the fold.
_MAX_CHECKED = 2000
_MAX_SOURCES = 10_000
# No run begins, ends and is forgotten in so short a time.
_CHECK_HOLDS_MS = 1000


class Recall:
    def __init__(
        self, engine: Engine, clock: Callable[[], int], read: Callable[..., Awaitable[Any]]
    ) -> None:
        self._engine, self._clock, self._read = engine, clock, read
        # Most sources end their own runs, so that their new ones need no query.
        self._has_resting: dict[str, bool] = {}
        # For each name, when it was last looked at.
        self._checked: dict[str, int] = {}

    def observe(self, changes: Changes) -> None:
        for run in changes.runs.values():
            if run.summary.end_reason is not None and is_inferred(run.summary.end_reason):
                self._has_resting[run.summary.source] = True
        trim(self._has_resting, _MAX_SOURCES)

    async def needed_by(self, batch: EventBatch) -> RecallRuns | None:
        """The record to log ahead of a batch, if that has events of a forgotten run."""
        state, source = self._engine.state, batch.source
        remembers_all = state.run_count == len(state.runs) + len(state.ended)
        if remembers_all or self._has_resting.get(source) is False:
            return None
        live = self._engine.runs.by_source.get(source, {})
        firsts = {e.meta.run_id: e for e in reversed(batch.events) if e.meta.run_id not in live}
        unknown: dict[str, Meta] = {}
        parents: list[str] = []
        for run_id, event in firsts.items():
            meta = event.meta
            if meta.source is not None or not self._is_unknown(source, run_id):
                continue
            # Most new runs say that they are, and so cost no query.
            if type(event) is not RunStart:
                unknown[run_id] = meta
            parent = meta.parent_run_id if meta.parent_source in (None, source) else None
            if parent and parent not in live and parent not in firsts:
                parents += [parent] if self._is_unknown(source, parent) else []
        wanted = [*unknown, *parents]
        found = await self._find(source, wanted) if wanted else []
        for run_id in (*firsts, *parents):
            self._checked.setdefault(join_key(source, run_id), self._clock())
        trim(self._checked, _MAX_CHECKED)
        for run in found:
            # History does not say whether the guard applied, but the run's events still do.
            own = unknown.get(run.summary.run_id)
            run.guarded = own is not None and not own.concurrent
        return RecallRuns(found) if found else None

    async def run_named(self, source: str, run_id: str) -> RecallRuns | None:
        """The record to log ahead of a command for an ended run, if that run is forgotten."""
        if join_key(source, run_id) in self._engine.state.ended:
            return None
        found = await self._find(source, [run_id])
        return RecallRuns(found) if found else None

    async def _find(self, source: str, run_ids: list[str]) -> list[RestingRun]:
        found: list[RestingRun] = []
        # A history that cannot be read must not stop new runs from being taken.
        with suppress(UnavailableError):
            if source not in self._has_resting:
                self._has_resting.setdefault(source, await self._read(resting.any_of, source))
            if self._has_resting.get(source, True):
                found = await self._read(resting.named, source, run_ids)
        return found

    def _is_unknown(self, source: str, run_id: str) -> bool:
        state, key = self._engine.state, join_key(source, run_id)
        if self._clock() - self._checked.get(key, 0) < _CHECK_HOLDS_MS:
            return False
        self._checked.pop(key, None)
        return state.ended_aliases.get(key, key) not in state.ended
