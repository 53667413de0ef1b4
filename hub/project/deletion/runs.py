"""Deletes runs. It answers only once their text is in no file of this hub's data folder."""

import asyncio

from hub.engine.records import DeleteRuns, RunName
from hub.history.erase import deletion
from hub.history.keys import number_in
from hub.history.query.filters import RunFilter
from hub.project.deletion import dialect_state as dialect_deletion
from hub.project.intake.ingest import Ingest
from hub.project.pipeline.pipeline import Pipeline
from hub.wire.base import ConflictError
from hub.wire.history import Deletion

# Few enough that folding one record holds nobody up.
_RUNS_A_RECORD = 200
# An idle client reads its socket twice a second, and an input may be on its way by then.
_IN_FLIGHT_SECONDS = 1


class Deletions:
    def __init__(self, pipeline: Pipeline, ingest: Ingest) -> None:
        self._pipeline, self._ingest = pipeline, ingest

    async def delete_one(self, id: str, *, by: str) -> None:
        """Delete a run and its descendants, unless any of them is live."""
        chosen = await self._pipeline.read(deletion.by_number, number_in(id))
        if chosen.live:
            which = "the run" if id in chosen.live else f"its descendant {chosen.live[0]}"
            raise ConflictError(f"{which} is live; end it before you delete the run")
        if await self._delete(chosen.runs, by) < len(chosen.runs):
            raise ConflictError("the run or a descendant became live again, and was kept")

    async def delete_matching(
        self, wanted: RunFilter, *, by: str, dry_run: bool = False
    ) -> Deletion:
        chosen = await self._pipeline.read(deletion.by_filter, wanted)
        deleted = len(chosen.runs) if dry_run else await self._delete(chosen.runs, by)
        return Deletion(deleted, len(chosen.live) + len(chosen.runs) - deleted)

    async def _delete(self, runs: list[RunName], by: str) -> int:
        if not runs:
            return 0
        await self._stop_references_to(runs)
        await self._clear_dialect_state(runs)
        deleted = len(runs)
        for at in range(0, len(runs), _RUNS_A_RECORD):
            deleted -= await self._commit(DeleteRuns(runs[at : at + _RUNS_A_RECORD], by=by))
        await self._pipeline.eraser.erase()
        return deleted

    async def _stop_references_to(self, runs: list[RunName]) -> None:
        numbers = [number_in(run.id) for run in runs]
        latest = await self._pipeline.read(deletion.latest_inputs, numbers)
        self._pipeline.inputs.forget()
        if self._pipeline.inputs.withdraw(latest):
            await asyncio.sleep(_IN_FLIGHT_SECONDS)

    async def _clear_dialect_state(self, runs: list[RunName]) -> None:
        state = self._pipeline.engine.state
        ids = {run.id for run in runs}
        # A dialect's state names no source, and another source's run may have the same run id.
        in_use = {name for run in state.runs.values() if run.id not in ids for _, name in run.names}
        run_ids = {run.run_id for run in runs} - in_use
        states = {key: text for kept in state.dialect_state.values() for key, text in kept.items()}
        keys = sorted(await asyncio.to_thread(dialect_deletion.keys_naming, states, run_ids))
        for at in range(0, len(keys), _RUNS_A_RECORD):
            async with self._ingest.dialect_state(keys[at : at + _RUNS_A_RECORD]) as saved:
                changed = {
                    key: text and dialect_deletion.without_runs(key, text, run_ids)
                    for key, text in saved.items()
                }
                await self._commit(DeleteRuns([], changed))

    async def _commit(self, record: DeleteRuns) -> int:
        """Returns how many of its runs were kept."""
        receipt = await self._pipeline.apply(record)
        return len(receipt.refusals)
