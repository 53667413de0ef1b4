"""Folds a producer's batch: once only, and one event at a time."""

from hub.engine import boundaries, pauses, streaming
from hub.engine.admission import Admission
from hub.engine.boundaries import key_of
from hub.engine.changes import Receipt
from hub.engine.handlers import HANDLERS, SUMMARY_CHARS
from hub.engine.lifecycle import Lifecycle
from hub.engine.policy import DAY
from hub.engine.records import LAST_PART, EventBatch
from hub.engine.registry import Registry
from hub.engine.sources import Sources
from hub.engine.state import Moment, Run, Source, Unknown, pair, trim
from hub.engine.world import World, moment_at
from hub.wire import events
from hub.wire.base import InvalidInputError
from hub.wire.events import Event, Token
from hub.wire.status import RefusedEvent
from hub.wire.units import clip

# No buffer holds an event this long: more likely, one of the two times is in seconds.
_OLDEST_MS = 7 * DAY
_MAX_EPOCHS = 20_000
_MAX_MEMOS = 10_000
_MAX_UNKNOWN_TYPES = 200
_MAX_REFUSED = 100
_NO_RUNS: dict[str, Run] = {}
_STARTS = (events.TurnStart, events.LlmStart, events.ToolStart)
_CONCURRENT_RUNS = (
    "run {run_id!r} was reset by a newer run of the same agent, but is still working: "
    "give concurrent runs their own meta.sessionId, or set meta.concurrent to true"
)
_NO_EPOCH = (
    "a batch with no epoch was skipped, because its source has used that seq before: "
    "send a new random epoch whenever you start counting"
)


class Intake:
    def __init__(
        self, world: World, registry: Registry, lifecycle: Lifecycle, sources: Sources
    ) -> None:
        self._world = world
        self._registry = registry
        self._lifecycle = lifecycle
        self._sources = sources
        self._admission = Admission(world, registry, lifecycle)

    def apply(self, batch: EventBatch) -> Receipt | None:
        world = self._world
        state, now = world.state, world.state.now
        source = state.sources.get(batch.source) or self._sources.get(batch.source)
        epoch = pair(batch.source, batch.epoch)
        if source.unproven and batch.socket:
            self._sources.prove(source, same_process=epoch in state.seqs)
        if batch.seq is not None and not _is_new(state.seqs, epoch, (batch.seq, batch.part)):
            seq, part = state.seqs[epoch]
            notices = [] if batch.epoch or batch.part != LAST_PART else [_NO_EPOCH]
            return Receipt(seq if part == LAST_PART else seq - 1, notices=notices)
        by_source, sent_at = self._registry.by_source, batch.sent_at_ms
        attached = batch.socket and bool(source.nodes)
        runs, add_token = by_source.get(batch.source, _NO_RUNS), streaming.add_token
        receipt = None
        tokens = 0
        for index, event in enumerate(batch.events):
            meta = event.meta
            at = now
            if meta.recorded_at_ms is not None:
                at = min(now, meta.recorded_at_ms)
            elif sent_at and 0 < (age := sent_at - (meta.wall_clock_ms or sent_at)) < _OLDEST_MS:
                at = now - int(age)
            if type(event) is Token and meta.source is None:
                tokens += 1
                run = runs.get(meta.run_id)
                # The short way, for a run that needs nothing else done to it.
                if run and run.attached is attached and not run.stranded and run.status != "lost":
                    call = run.llm.get(key_of(meta.branch, meta.runtime_stage_id))
                    if call is not None:
                        run.last_seen = now
                        add_token(world, run, call, event.payload, at, meta.wall_clock_ms)
                        continue
            try:
                if meta.source and meta.source != batch.source:
                    notice = self._apply(self._sources.get(meta.source), event, at, False)
                else:
                    notice = self._apply(source, event, at, attached)
            except InvalidInputError as error:
                receipt = receipt or Receipt()
                receipt.refusals.append((index, str(error)))
                self._note_refused(source, 1, (str(error),))
            else:
                if notice is not None:
                    receipt = receipt or Receipt()
                    receipt.notices.append(notice)
            runs = by_source.get(batch.source, _NO_RUNS)
        state.totals.tokens += tokens
        self._count(source, batch)
        return receipt

    def _count(self, source: Source, batch: EventBatch) -> None:
        state = self._world.state
        if batch.events:
            state.totals.events += len(batch.events)
            source.events += len(batch.events)
            source.last_event_at = state.now
            source.last_event_type = _TYPE_NAMES.get(type(batch.events[-1])) or _name(batch)
        if batch.dropped or batch.refused:
            source.dropped += batch.dropped
            self._note_refused(source, batch.refused, batch.reasons)
        if batch.dialect_state:
            for key, text in batch.dialect_state.items():
                memos = state.dialect_state.setdefault(key.partition(":")[0], {})
                memos.pop(key, None)
                if text is not None:
                    memos[key] = text
                trim(memos, _MAX_MEMOS)

    def _note_refused(self, source: Source, count: int, reasons: tuple[str, ...]) -> None:
        state = self._world.state
        source.refused += count
        state.totals.refused += count
        state.refused += (RefusedEvent(state.now, source.name, reason) for reason in reasons)
        del state.refused[:-_MAX_REFUSED]

    def _apply(self, source: Source, event: Event, at: int, attached: bool) -> str | None:
        """Apply one event, and return a notice for its producer, if any."""
        world, registry, kind = self._world, self._registry, type(event)
        if type(event) is events.Pause or type(event) is events.Resume:
            wait = pauses.place(registry, source, event)
            return None if wait is None else self._apply(source, wait, at, attached)
        meta = event.meta
        if type(event) is events.Other and event.names_no_run:
            aside = pauses.place_aside(registry, source, event)
            return None if aside is None else self._apply(source, aside, at, attached)
        run = registry.find(source.name, meta.run_id) or self._admission.admit(source, meta, at)
        run.last_seen = world.state.now
        if run.end is None and (run.stranded or run.attached != attached or run.status == "lost"):
            self._reattach(run, attached)
        if type(event) is Token or type(event) is events.SplitToken:
            key = key_of(meta.branch, meta.runtime_stage_id)
            if self._stream(run, key, event, at):
                return None
            event = streaming.as_whole_token(event) if type(event) is events.SplitToken else event
        elif type(event) is events.Other and not event.expected:
            self._note_unknown(source, event.name)
        if run.streaming:
            streaming.save_chunks(world, run)
        world.changes.runs[run.n] = run
        if meta.agent or meta.session_id or meta.labels or meta.parent_run_id:
            self._admission.describe(run, source, meta)
        moment = moment_at(run, at, meta.wall_clock_ms)
        if moment.offset < run.first_offset:
            run.first_offset = moment.offset
        handler = HANDLERS.get(kind)
        world.remember(run, at, (handler and handler(world, run, event, moment)) or event)
        if run.end is not None:
            return self._after_the_end(source, run, event, moment)
        run.last = moment
        if type(event) is events.RunEnd or type(event) is events.Fatal:
            self._end(run, event, moment)
        else:
            self._lifecycle.settle(run, moment)
        return None

    def _reattach(self, run: Run, attached: bool) -> None:
        run.stranded = False
        if run.status == "lost":
            self._lifecycle.revive(run)
        if run.attached is not attached:
            run.attached = attached
            self._lifecycle.arm(run)

    def _stream(self, run: Run, key: str, event: Token | events.SplitToken, at: int) -> bool:
        if (call := run.llm.get(key)) is None:
            return False
        if isinstance(event, Token):
            streaming.add_token(self._world, run, call, event.payload, at, event.meta.wall_clock_ms)
        else:
            streaming.add_split_token(self._world, run, call, event, at)
        return True

    def _end(self, run: Run, event: events.RunEnd | events.Fatal, moment: Moment) -> None:
        self._note_ending(run, event)
        status = event.payload.status if isinstance(event, events.RunEnd) else "failed"
        if status == "failed":
            self._world.totals(run).errors += 1
        if status != "lost":
            self._lifecycle.end(run, status, moment)
        elif run.status == "running":
            self._lifecycle.lose(run.host, [run], "was lost before the export")

    def _note_ending(self, run: Run, event: events.RunEnd | events.Fatal) -> None:
        if isinstance(event, events.RunEnd):
            if outcome := event.payload.outcome:
                run.outcome = clip(outcome, 4 * SUMMARY_CHARS)
                self._world.make_searchable(run, outcome)
        elif isinstance(error := event.payload.error, str) and run.error is None:
            run.error = clip(error, 4 * SUMMARY_CHARS)
            self._world.make_searchable(run, error)

    def _after_the_end(self, source: Source, run: Run, event: Event, moment: Moment) -> str | None:
        boundaries.interrupt_all(self._world, run, moment)
        if isinstance(event, events.RunEnd | events.Fatal):
            self._note_ending(run, event)
        run.late_starts += isinstance(event, _STARTS)
        self._registry.retire(run)
        if run.was_reset and run.late_starts > 1 and not source.advised:
            source.advised = True
            return _CONCURRENT_RUNS.format(run_id=clip(run.run_id, 100))
        return None

    def _note_unknown(self, source: Source, name: str) -> None:
        state = self._world.state
        before = state.unknown.pop(name, None)
        state.unknown[name] = Unknown(before.count + 1 if before else 1, source.name, state.now)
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


def _name(batch: EventBatch) -> str:
    last = batch.events[-1]
    return last.name if isinstance(last, events.Other) else ""
