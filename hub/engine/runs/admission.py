"""Gives an event for an unknown run id its run: a new one, or a waiting one that it continues."""

from hub.engine.calls import streaming
from hub.engine.calls.handlers import HANDLERS
from hub.engine.context import FoldContext
from hub.engine.control import claims, durable
from hub.engine.runs import lifecycle, totals, unfinished
from hub.engine.runs.index import digest_key, runner_of
from hub.engine.sources.permissions import permits, permits_parent
from hub.engine.state import Link, Moment, Run, Source, join_key, trim
from hub.wire.base import MAX_LABELS, InvalidInputError
from hub.wire.events import Event, Meta, Other, RunStart, RunStartPayload, WaitEnd, WaitPayload

_LATEST = "*"
_MAX_ALIASES = 1000
_MAX_ORPHANS = 10_000
_MAX_SIBLINGS = 1000
_MAX_SECRETS = 100


def admit(ctx: FoldContext, source: Source, event: Event, at: int, link: Link) -> Run:
    meta = event.meta
    start = event.payload if isinstance(event, RunStart) else RunStartPayload()
    state, agent = ctx.state, meta.agent or source.name
    runner = runner_of(source.name, agent, meta.session_id)
    name_digest = digest_key(join_key(source.name, meta.run_id))
    was_deleted = name_digest in state.deleted
    guarded = not (meta.concurrent or meta.parent_run_id or was_deleted)
    previous = ctx.runs.current.get(runner) if guarded else None
    if previous is not None and not permits(ctx.sources, previous.host):
        # It runs beside the other source's run, which it may neither reset nor replace.
        guarded, previous = False, None
    continued = _continued_by(ctx, source, meta, runner, previous)
    if continued is None and start.unfinished == "continue" and meta.session_id:
        continued = unfinished.take_crashed(ctx, runner)
    if continued is not None:
        lifecycle.note_event(ctx, continued, link)
        answers = start.answers if isinstance(start.answers, dict) else {}
        _continue(ctx, continued, source, meta, at, answers)
        return continued
    is_unknown = type(event) is Other and not event.expected and not state.replays_old_entry
    awaits_guard = is_unknown and previous is not None
    if awaits_guard:
        guarded, previous = False, None
    if start.unfinished == "cancel" and meta.session_id and not guarded:
        unfinished.cancel_paused(ctx, runner, at)
    limit = state.policy.limits.live_runs
    frees_a_place = previous is not None and previous.status != "lost"
    if len(state.runs) - len(ctx.runs.lost) - frees_a_place >= limit:
        raise InvalidInputError(f"the hub already has {limit} live runs, which is the limit")
    if previous is not None:
        lifecycle.reset(ctx, previous)
    state.run_count += 1
    run = Run(
        n=state.run_count,
        id=f"{state.hub_id}-{state.run_count}",
        source=source.name,
        run_id=meta.run_id,
        agent=agent,
        runner=runner,
        host=source.name,
        started_at=at,
        last=Moment(at, 0),
        last_seen=state.now,
        link=link,
        session_id=meta.session_id or None,
        guarded=guarded,
        awaits_guard=awaits_guard,
        imported=meta.recorded_at_ms is not None,
        controls=state.deleted.get(name_digest) or (),
    )
    ctx.runs.add(run)
    lifecycle.arm(ctx, run)
    describe(ctx, run, source, meta)
    _claim_orphans(ctx, run)
    return run


def guard_late(ctx: FoldContext, run: Run, meta: Meta) -> None:
    """Its first known event has come, so the run-id guard does what it put off."""
    run.awaits_guard = False
    if run.end is not None or meta.concurrent or meta.parent_run_id or run.parent_key:
        return
    if (meta.agent or run.agent, meta.session_id or run.session_id) != (run.agent, run.session_id):
        # It turns out to be another runner's.
        return
    previous = ctx.runs.current.get(run.runner)
    if previous is not None and not permits(ctx.sources, previous.host):
        return
    if previous is not None:
        lifecycle.reset(ctx, previous)
    ctx.runs.update(run, guarded=True)


def describe(ctx: FoldContext, run: Run, source: Source, meta: Meta) -> None:
    """Take from an event what its run's earlier ones left out."""
    if meta.labels and not meta.labels.items() <= run.labels.items():
        _set_labels(ctx, run, run.labels | meta.labels)
    if meta.session_id and run.session_id is None:
        _rename(ctx, run, session_id=meta.session_id)
    if meta.agent and run.agent == run.source != meta.agent:
        _rename(ctx, run, agent=meta.agent)
    if meta.parent_run_id and run.parent_key is None:
        name = meta.parent_source or source.name, meta.parent_run_id
        if permits_parent(ctx.runs, ctx.sources, name[0], meta):
            _set_parent(ctx, run, *name)
        else:
            _wait_for_parent(ctx, run, _unproven_key(name, meta.parent_secret or ""))
        run.parent_tool_call_id = meta.parent_tool_call_id


def add_secret(ctx: FoldContext, parent: Run, digest: str) -> None:
    """A run has given out headers. Children that showed their secret before this now join it."""
    if digest not in parent.secret_digests:
        parent.secret_digests = (*parent.secret_digests[1 - _MAX_SECRETS :], digest)
    name = parent.names[-1]
    key = _unproven_key(name, digest)
    for child_name in ctx.state.orphans.pop(key, ()):
        child = ctx.runs.find(*child_name)
        if child is not None and child.parent_key == key:
            _set_parent(ctx, child, *name)


def _unproven_key(name: tuple[str, str], digest: str) -> str:
    """No run has this key, so a child that waits under it is in nobody's tree."""
    return "?" + join_key(digest, join_key(*name))


def _rename(ctx: FoldContext, run: Run, **fields: object) -> None:
    ctx.runs.update(run, **fields)
    ctx.tracker.changes.renamed.append(run.n)


def _set_parent(ctx: FoldContext, run: Run, source: str, run_id: str) -> None:
    parent, key = ctx.runs.find(source, run_id), join_key(source, run_id)
    if parent is run:
        return
    if parent is None:
        _wait_for_parent(ctx, run, key)
    else:
        ctx.runs.update(run, parent_key=key, guarded=False)
        _adopt(ctx, parent, run)


def _wait_for_parent(ctx: FoldContext, run: Run, key: str) -> None:
    ctx.runs.update(run, parent_key=key, guarded=False)
    siblings = ctx.state.orphans.setdefault(key, [])
    if len(siblings) < _MAX_SIBLINGS:
        siblings.append((run.source, run.run_id))
        trim(ctx.state.orphans, _MAX_ORPHANS)


def _adopt(ctx: FoldContext, parent: Run, child: Run) -> None:
    # Runs that name each other as parents would count each other's calls twice.
    if any(ancestor is child for ancestor in ctx.runs.ancestors_of(parent)):
        return
    ctx.runs.update(child, parent_id=parent.id)
    totals.add_to_ancestors(ctx, child, child.totals)
    if not parent.labels.keys() <= child.labels.keys():
        _set_labels(ctx, child, parent.labels | child.labels)


def _set_labels(ctx: FoldContext, run: Run, labels: dict[str, str]) -> None:
    """Its live descendants inherit those that they lack."""
    for member in ctx.runs.family_of(run):
        merged = labels if member is run else labels | member.labels
        if len(merged) <= MAX_LABELS:
            member.labels = merged
            ctx.tracker.mark(member)


def _claim_orphans(ctx: FoldContext, parent: Run) -> None:
    """Children can arrive before their parent, which has just got the name that they gave."""
    for name in ctx.state.orphans.pop(join_key(*parent.names[-1]), ()):
        child = ctx.runs.find(*name)
        if child is not None and child is not parent:
            _adopt(ctx, parent, child)


def _continued_by(
    ctx: FoldContext, source: Source, meta: Meta, runner: str, previous: Run | None
) -> Run | None:
    if claimed := claims.resumed_by(ctx, source.name, meta):
        return claimed
    if wanted := meta.resumes_run_id:
        waiting = ctx.runs.waiting.get(runner, {})
        own = ctx.runs.by_source.get(source.name, {}).get(wanted)
        if own is not None and own.n in waiting:
            return own
        for _, run in sorted(waiting.items(), reverse=True):
            named = wanted == _LATEST or any(wanted == run_id for _, run_id in run.names)
            if named and permits(ctx.sources, run.host):
                return run
        if meta.session_id is None and (found := _left_by_another(ctx, wanted, meta.agent)):
            return found
    if previous is not None and source.resumes_next_run and previous.status == "waiting":
        source.resumes_next_run = False
        return previous
    return previous if previous is not None and previous.awaits_run_id else None


def _left_by_another(ctx: FoldContext, run_id: str, agent: str | None) -> Run | None:
    """A run with a durable wait can go on in any process, even if it has no session."""
    for waiting in ctx.runs.waiting.values():
        for run in waiting.values():
            if run.latest_run_id != run_id or run.imported or not permits(ctx.sources, run.host):
                continue
            if durable.keeps_open(run) and (run.agent, run.session_id) == (agent, None):
                return run
            # A worker that has settled its claim names the run just as it would have before.
            is_settled = any(wait.durable and wait.confirmed for wait in run.waits.values())
            if is_settled and agent in (None, run.agent):
                return run
    return None


def _continue(
    ctx: FoldContext, run: Run, source: Source, meta: Meta, at: int, answers: dict[str, object]
) -> None:
    """Give a run its new name, and end its waits: to go on, it must have had its answers."""
    if run.host != source.name:
        # Another process has another clock.
        run.wall_zero = None
    aliases = [*run.aliases[1 - _MAX_ALIASES :], (source.name, meta.run_id)]
    _rename(ctx, run, aliases=aliases, host=source.name, awaits_run_id=False)
    _claim_orphans(ctx, run)
    moment = run.moment_at(at, meta.wall_clock_ms)
    streaming.save_chunks(ctx, run)
    for wait in list(run.waits.values()):
        scope = Meta(run.run_id, branch=wait.branch, wall_clock_ms=meta.wall_clock_ms)
        wait_id = wait.producer_id if wait.named else None
        answer = answers.get(wait.producer_id, answers.get("*"))
        event = WaitEnd(scope, WaitPayload(wait.call_id, wait_id=wait_id, answer=answer))
        HANDLERS[WaitEnd](ctx, run, event, moment)
        ctx.tracker.add_event(run, at, event)
    ctx.commands.on_rename(run)
    lifecycle.follow_boundaries(ctx, run, moment)
