"""Takes runs out of the state, with all that it holds of their content elsewhere."""

from msgspec.structs import replace

from hub.engine.changes import Receipt
from hub.engine.context import FoldContext
from hub.engine.control import issuing
from hub.engine.records import DeleteRuns, RunName
from hub.engine.runs import lifecycle
from hub.engine.runs.idleness import is_inferred
from hub.engine.state import State
from hub.wire.live import LIVE_STATUSES


def delete(ctx: FoldContext, record: DeleteRuns) -> Receipt:
    """The receipt refuses each run that has become live again since it was chosen."""
    receipt, deleted = Receipt(), []
    for index, name in enumerate(record.runs):
        run, ended = ctx.runs.by_id(name.id), ctx.runs.find(name.source, name.run_id)
        if run is not None and run.status in LIVE_STATUSES:
            receipt.refusals.append((index, f"the run is {run.status}"))
            continue
        if run is not None:
            lifecycle.end_by_hub(ctx, run, "interrupted", "it was deleted")
        elif ended and ended.id == name.id and ended.held and is_inferred(ended.end_reason):
            # If its client went on, it would do so in a new run that it does not hold.
            issuing.release(ctx.commands, ended, [])
        deleted.append(name)
        ctx.audit(record.by, "run.delete", name.id)
    ids = {name.id for name in deleted}
    _drop_commands(ctx, ids)
    forget(ctx, deleted)
    ctx.alerts.on_runs_deleted(ids)
    ctx.tracker.changes.deleted += deleted
    for key, text in record.dialect_state.items():
        kept = ctx.state.dialect_state.get(key.partition(":")[0], {})
        if text is None:
            kept.pop(key, None)
        else:
            kept[key] = text
    return receipt


def _drop_commands(ctx: FoldContext, ids: set[str]) -> None:
    """A cancel stays, without its text, since the run's process may still be working."""
    for command in list(ctx.state.pending_commands.values()):
        if command.run not in ids:
            continue
        if command.action == "cancel":
            ctx.commands.drop_text(command)
        else:
            ctx.commands.expire(command.id, "the run was deleted")


def forget(ctx: FoldContext, runs: list[RunName]) -> None:
    """Forget those of these runs that have ended."""
    state = ctx.state
    ended = [name for name in runs if ctx.runs.by_id(name.id) is None]
    names: set[tuple[str, str | None]] = set()
    for name in ended:
        run = ctx.runs.find(name.source, name.run_id)
        if run is None:
            names.add((name.source, name.run_id))
            if name.controls:
                ctx.runs.note_deleted((name.source, name.run_id), name.controls)
        elif run.id == name.id:
            names.update(run.names)
            ctx.runs.delete(run)
            if run.host in state.sources:
                state.sources[run.host].resting.pop(run.latest_run_id, None)
            _forget_orphan(state, run.parent_key or "", (run.source, run.run_id))
    ids = {name.id for name in ended}
    ctx.rules.on_runs_forgotten(ids)
    state.expired_commands = {id: c for id, c in state.expired_commands.items() if c.run not in ids}
    for key, reports in list(state.responses.items()):
        if any(report.run in names for report in reports):
            del state.responses[key]
    for index, refused in enumerate(state.refused):
        if (refused.source, refused.run_id) in names:
            state.refused[index] = replace(refused, run_id=None, excerpt=None)


def _forget_orphan(state: State, parent_key: str, name: tuple[str, str]) -> None:
    siblings = state.orphans.get(parent_key, [])
    if name in siblings:
        siblings.remove(name)
    if not siblings:
        state.orphans.pop(parent_key, None)
