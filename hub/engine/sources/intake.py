"""Folds a producer's batch: once only, and one event at a time.

The receipt is exact. Each event that it lists was refused, and every other one was applied, even
if the hub itself failed on one of them.
"""

from bisect import bisect_right
from collections.abc import Iterable

from msgspec.structs import replace

from hub.engine.calls import boundaries, streaming
from hub.engine.calls.boundaries import key_of
from hub.engine.calls.handlers import HANDLERS
from hub.engine.changes import DecisionChange, PostedExecution, Receipt
from hub.engine.context import FoldContext
from hub.engine.control import claims, edits, issuing, presence
from hub.engine.policy import DAY
from hub.engine.records import LAST_PART, EventBatch, MergedTokens
from hub.engine.runs import admission, lifecycle, reopening, unaddressed
from hub.engine.runs.index import runner_of
from hub.engine.sources import members, permissions
from hub.engine.state import Link, Moment, Run, Source, State, Unknown, join_key, trim
from hub.ingest import refusals
from hub.parsing.units import clip
from hub.wire import events
from hub.wire.base import InvalidInputError
from hub.wire.events import Event, Other, Token
from hub.wire.status import RefusedEvent

_NO_USAGE = (
    "a call of the model {model!r} reported no usage, so its tokens and cost are unknown: "
    "send usage with llm_end. For a stream, ask the provider for it, with stream_usage=True "
    "in LangChain or include_usage in the OpenAI and OpenAI Agents SDKs"
)
# No buffer holds an event this long: more likely, one of the two times is in seconds.
_OLDEST_MS = 7 * DAY
_MAX_EPOCHS = 20_000
_MAX_DIALECT_KEYS = 10_000
_MAX_UNKNOWN_TYPES = 200
_MAX_UNKNOWN_SOURCES = 20
HUB_FAILED = "the hub failed to apply it; its log says why"
_NO_RUNS: dict[str, Run] = {}
_STARTS = (events.TurnStart, events.LlmStart, events.ToolStart)
_ENDS = frozenset({events.RunEnd, events.Fatal})
_MAY_NEED_NO_RUN = frozenset(
    {events.PostedDecision, events.PostedExecution, events.Heartbeat, events.YourTurnEnd}
    | {events.Pause, events.Resume, Other, events.CommandResult}
)
_CONCURRENT_RUNS = (
    "run {run_id!r} was reset by a newer run of the same agent, but is still working: "
    "give concurrent runs their own meta.sessionId, or set meta.concurrent to true"
)
_NO_EPOCH = (
    "a batch with no epoch was skipped, because its source has used that seq before: "
    "send a new random epoch whenever you start counting"
)


def apply_batch(ctx: FoldContext, batch: EventBatch) -> Receipt | None:
    state = ctx.state
    source = state.sources.get(batch.source) or members.source_named(ctx, batch.source)
    epoch = join_key(batch.source, batch.epoch)
    if source.unverified and batch.socket:
        lifecycle.source_verified(ctx, source, same_process=epoch in state.seqs)
        if batch.epoch and not state.replays_old_entry:
            reopening.process_returned(ctx, source, batch.epoch)
    if batch.seq is not None and not _is_new(state.seqs, epoch, (batch.seq, batch.part)):
        notices = [] if batch.epoch or batch.part != LAST_PART else [_NO_EPOCH]
        return Receipt(_last_whole_batch(state, epoch), notices=notices)
    misspelt = _slips_to_tell(state, batch) if batch.causes else None
    _note_batch(state, source, batch)
    if batch.blocks is not None:
        ctx.blocks.confirm(source, batch.epoch if batch.socket else None, batch.blocks)
    if batch.media:
        ctx.tracker.changes.media |= batch.media
    ctx.sources, ctx.epoch = batch.sources, batch.epoch
    receipt = _apply_events(ctx, source, batch)
    if misspelt:
        receipt = receipt or Receipt()
        receipt.notices += misspelt
    # Timers are set only now, since most calls that began in the batch have also ended in it.
    for run in list(ctx.runs_to_arm.values()):
        if run.waits:
            presence.on_events(ctx, run)
    while ctx.runs_to_arm or ctx.calls_to_arm:
        try:
            _arm_touched(ctx)
        except Exception as error:
            receipt = receipt or Receipt()
            receipt.error = error
    return receipt


def _slips_to_tell(state: State, batch: EventBatch) -> list[str]:
    """Each answer names its misspelt fields. A socket's notices go to a log, so once is enough."""
    told = {(old.type, old.reason) for old in state.refused if old.source == batch.source}
    return [
        f"in {cause.type}, {cause.reason}"
        for cause in batch.causes
        if cause.accepted and not (batch.socket and (cause.type, cause.reason) in told)
    ]


def _apply_events(ctx: FoldContext, source: Source, batch: EventBatch) -> Receipt | None:
    state, now = ctx.state, ctx.state.now
    link = Link.SOCKET if batch.socket and source.nodes else Link.HTTP
    by_source, sent_at = ctx.runs.by_source, batch.sent_at_ms
    receipt = None
    for index, event in enumerate(batch.events):
        meta = event.meta
        at = now
        if meta.recorded_at_ms is not None:
            at = min(now, meta.recorded_at_ms)
        elif sent_at and meta.wall_clock_ms and 0 < sent_at - meta.wall_clock_ms < _OLDEST_MS:
            at = now - int(sent_at - meta.wall_clock_ms)
        try:
            if batch.sources:
                permissions.check_event(ctx.runs, batch.sources, batch.source, meta)
            if type(event) is Token and meta.source is None:
                state.counters.tokens += event.payload.count
                run = by_source.get(batch.source, _NO_RUNS).get(meta.run_id)
                # The short way, for a token that causes no transition.
                if run and run.link is link and run.status != "lost":
                    call = run.llm.get(key_of(meta.branch, meta.runtime_stage_id))
                    if call is not None:
                        run.last_seen = now
                        streaming.add_token(ctx, run, call, event.payload, at, meta.wall_clock_ms)
                        continue
            if meta.source and meta.source != batch.source:
                notice = _apply(ctx, members.source_named(ctx, meta.source), event, at, Link.HTTP)
            else:
                notice = _apply(ctx, source, event, at, link)
            if notice is not None:
                receipt = receipt or Receipt()
                receipt.notices.append(notice)
        except Exception as error:
            receipt = receipt or Receipt()
            reason = str(error)
            if not isinstance(error, InvalidInputError):
                receipt.error = receipt.error or error
                reason = HUB_FAILED
            receipt.refusals.append((index, reason))
            about = _type_name(event), meta.run_id, meta.agent
            _note_refused(state, source, 1, [RefusedEvent(0, "", reason, 1, *about)])
    return receipt


def _arm_touched(ctx: FoldContext) -> None:
    """Set the timers of what is still open. If a rule raises, another call does the rest."""
    while ctx.runs_to_arm:
        _, run = ctx.runs_to_arm.popitem()
        if run.end is None:
            lifecycle.arm(ctx, run)
    while ctx.calls_to_arm:
        run, call = ctx.calls_to_arm.pop()
        if call.end is None and run.status != "lost":
            ctx.rules.arm_call(run, call)


def _last_whole_batch(state: State, epoch: str) -> int:
    seq, part = state.seqs.get(epoch, (0, LAST_PART))
    return seq if part == LAST_PART else seq - 1


def apply_merged(ctx: FoldContext, merged: MergedTokens) -> Receipt | None:
    """Some of its batches may be stored already, through a socket that the producer gave up."""
    stored = _last_whole_batch(ctx.state, join_key(merged.source, merged.epoch))
    tokens: list[Event] = []
    folded_away = 0
    for stream in merged.streams:
        new = stream.texts[bisect_right(stream.seqs, stored) :]
        if new:
            payload = events.TokenPayload("".join(new), stream.thinking, len(new))
            tokens.append(Token(stream.meta, payload))
            folded_away += len(new) - 1
    batch = EventBatch(merged.source, tokens, True, merged.epoch, merged.seq)
    batch.sent_at_ms = merged.sent_at_ms
    receipt = apply_batch(ctx, batch)
    ctx.state.counters.events += folded_away
    ctx.state.sources[merged.source].events += folded_away
    return receipt


def _note_batch(state: State, source: Source, batch: EventBatch) -> None:
    if batch.events:
        state.counters.events += len(batch.events)
        source.events += len(batch.events)
        source.last_event_at = state.now
        source.last_event_type = _type_name(batch.events[-1])
        if not batch.socket and batch.events[-1].meta.recorded_at_ms is None:
            source.posted_at = state.now
    source.ignored += batch.ignored
    if batch.dropped or batch.refused or batch.causes:
        source.dropped += batch.dropped
        _note_refused(state, source, batch.refused, batch.causes)
    for key, text in (batch.dialect_state or {}).items():
        kept = state.dialect_state.setdefault(key.partition(":")[0], {})
        kept.pop(key, None)
        if text is not None:
            kept[key] = text
        trim(kept, _MAX_DIALECT_KEYS)


def _note_refused(state: State, source: Source, count: int, causes: Iterable[RefusedEvent]) -> None:
    source.refused += count
    state.counters.refused += count
    for cause in causes:
        refusals.keep(state.refused, replace(cause, at_ms=state.now, source=source.name))


def _type_name(event: Event) -> str:
    return event.name if type(event) is Other else _TYPE_NAMES[type(event)]


def _apply(ctx: FoldContext, source: Source, event: Event, at: int, link: Link) -> str | None:
    """Apply one event, and return a notice for its producer, if any."""
    kind, meta = type(event), event.meta
    if kind in _MAY_NEED_NO_RUN and _apply_outside_runs(ctx, source, event, at, link):
        return None
    if meta.recorded_place is not None:
        reopening.keep_import_apart(ctx, source.name, event)
    run = ctx.runs.find(source.name, meta.run_id)
    if run is not None and run.end is not None and not ctx.state.replays_old_entry:
        run = reopening.after_end(ctx, run, event, at, link)
    if run is None:
        run = admission.admit(ctx, source, event, at, link)
    elif run.awaits_guard and kind is not Other:
        admission.guard_late(ctx, run, meta)
    if run.link is link and run.status != "lost":
        run.last_seen = ctx.state.now
    else:
        lifecycle.note_event(ctx, run, link)
    if type(event) is Token or type(event) is events.SplitToken:
        if call := run.llm.get(key_of(meta.branch, meta.runtime_stage_id)):
            streaming.add_any_token(ctx, run, call, event, at)
            return None
        event, kind = streaming.without_call(ctx, run, event), Token
    elif type(event) is Other and not event.expected:
        _note_unknown(ctx.state, source, event.name)
    if kind in _ENDS:
        streaming.save_all(ctx, run)
    elif run.streaming or run.strays:
        streaming.save_chunks(ctx, run, keep_strays=kind is Token)
    ctx.tracker.mark(run)
    if meta.agent or meta.session_id or meta.labels or meta.parent_run_id:
        admission.describe(ctx, run, source, meta)
    if run.end is None and not ctx.state.replays_old_entry:
        run.epoch = ctx.epoch
        if run.parent_id is not None or kind is events.RunStart:
            reopening.note_work(ctx, run, event, at)
    moment = run.moment_at(at, meta.wall_clock_ms)
    if moment.offset < run.first_offset:
        run.first_offset = moment.offset
    handler = HANDLERS.get(kind)
    corrected = handler(ctx, run, event, moment) if handler else None
    ctx.tracker.add_event(run, at, corrected or event)
    if type(event) is events.RunStart:
        if event.payload.secret_digest:
            admission.add_secret(ctx, run, event.payload.secret_digest)
        if meta.parent_source and event.payload.controls and not ctx.state.replays_old_entry:
            issuing.cancel_late_child(ctx.commands, run)
    if run.end is not None:
        return _after_the_end(ctx, source, run, event, moment)
    run.last = moment
    if kind in _ENDS:
        lifecycle.end(ctx, run, event, moment)
        return None
    lifecycle.follow_boundaries(ctx, run, moment)
    if type(event) is events.LlmEnd and not event.payload.provisional:
        return _advise_on_usage(source, run)
    return None


def _apply_outside_runs(
    ctx: FoldContext, source: Source, event: Event, at: int, link: Link
) -> bool:
    """False if the event does belong in the run that it names."""
    meta = event.meta
    match event:
        case events.PostedDecision() | events.PostedExecution():
            log_posted(ctx, event, at)
        case events.Pause() | events.Resume() | Other(names_no_run=True):
            placed = unaddressed.place(ctx.runs, source, event)
            if placed is not None:
                _apply(ctx, source, placed, at, link)
        case events.Heartbeat():
            if run := ctx.runs.by_source.get(source.name, _NO_RUNS).get(meta.run_id):
                lifecycle.note_heartbeat(ctx, run, link, event.payload.every_ms)
        case events.YourTurnEnd():
            runner = runner_of(source.name, meta.agent or source.name, meta.session_id)
            ctx.rules.on_your_turn_end(runner, event.payload.reason)
        case events.CommandResult() if not ctx.state.replays_old_entry:
            edits.withhold_reason(ctx, event.payload)
            if event.payload.command_id in ctx.commands.durable:
                claims.on_result(ctx, source.name, event, at)
                return True
            run = ctx.runs.find(source.name, meta.run_id)
            if ctx.commands.on_stray_result((source.name, meta.run_id), run, event.payload):
                return True
            return run is not None and presence.is_from_bystander(ctx, run, event.payload)
        case _:
            return False
    return True


def _advise_on_usage(source: Source, run: Run) -> str | None:
    if source.told_of_usage or run.imported:
        return None
    call = run.last_llm
    if call is None or not call.model or call.error or call.usage or call.cost is not None:
        return None
    source.told_of_usage = True
    return _NO_USAGE.format(model=clip(call.model, 100))


def log_posted(
    ctx: FoldContext, event: events.PostedDecision | events.PostedExecution, at: int
) -> None:
    id, changes = event.meta.run_id, ctx.tracker.changes
    if isinstance(event, events.PostedDecision):
        changes.decisions.append(DecisionChange(id, at, event.payload))
    else:
        ctx.state.boundary_count += 1
        changes.executions.append(PostedExecution(ctx.state.boundary_count, at, id, event.payload))


def _after_the_end(
    ctx: FoldContext, source: Source, run: Run, event: Event, moment: Moment
) -> str | None:
    """A late event goes into history, but leaves nothing open."""
    boundaries.interrupt_all(ctx, run, moment)
    run.late_starts += isinstance(event, _STARTS)
    if run.was_reset and run.late_starts > 1 and not source.told_of_guard:
        source.told_of_guard = True
        return _CONCURRENT_RUNS.format(run_id=clip(run.run_id, 100))
    return None


def _note_unknown(state: State, source: Source, name: str) -> None:
    before = state.unknown.pop(name, None) or Unknown(0, "", 0)
    before.sources[source.name] = before.sources.pop(source.name, 0) + 1
    trim(before.sources, _MAX_UNKNOWN_SOURCES)
    state.unknown[name] = Unknown(before.count + 1, source.name, state.now, before.sources)
    trim(state.unknown, _MAX_UNKNOWN_TYPES)


def _is_new(seqs: dict[str, tuple[int, int]], epoch: str, this: tuple[int, int]) -> bool:
    last = seqs.pop(epoch, None)
    if last is not None and this <= last:
        seqs[epoch] = last
        return False
    if last is None:
        trim(seqs, _MAX_EPOCHS)
    seqs[epoch] = this
    return True


_TYPE_NAMES: dict[type, str] = {
    **{kind: name for name, kind in events.NATIVE_TYPES.items()},
    events.SplitToken: "token",
    events.Pause: "wait_start",
    events.Resume: "wait_end",
}
