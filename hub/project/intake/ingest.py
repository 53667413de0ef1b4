"""Takes producers' frames into the log: reads and cleans them, and answers once they are stored."""

import asyncio
import contextlib
import copy
from collections.abc import AsyncIterator, Callable, Collection
from typing import ParamSpec, Self, TypeVar
from weakref import WeakValueDictionary

import msgspec

from hub.engine.records import EventBatch
from hub.engine.sources import permissions
from hub.history.query.runs.imports import known_traces
from hub.ingest import refusals
from hub.ingest.clean import Cleaner
from hub.ingest.frame import ParsedFrame
from hub.ingest.masking.redact import Redactor
from hub.ingest.reader import FrameReader
from hub.parsing.units import clip
from hub.project.intake import batches, imports
from hub.project.intake.block_feed import blocks_for
from hub.project.intake.producer import Producer
from hub.project.intake.state_cleaner import StateCleaner
from hub.project.pipeline.pipeline import Pipeline
from hub.settings import ProjectSettings
from hub.wire.base import ForbiddenError
from hub.wire.blocks import BlockSet
from hub.wire.frames import IngestResult, Limits
from hub.wire.status import RefusedEvent

P = ParamSpec("P")
T = TypeVar("T")
# What a dialect wants kept, by key. None deletes a key.
DialectState = dict[str, str | None]

# Larger frames are read in a thread, so that timers and viewers go on meanwhile.
_LARGE_FRAME = 128 * 1024
# Larger ones are read one at a time, since each takes many times its size in memory.
_HUGE_FRAME = 1024 * 1024


class Ingest:
    def __init__(self, settings: ProjectSettings, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        redactor = Redactor(settings.redact_pattern, enabled=settings.redact)
        self.cleaner = Cleaner(settings.limits, redactor)
        self._reader = FrameReader(self.cleaner)
        state_limits = Limits(value_bytes=settings.max_frame, depth=200)
        self._state_cleaner = StateCleaner(state_limits, redactor)
        # By source and epoch, the latest socket that an outage is holding up.
        self._held: dict[tuple[str, str], Producer] = {}
        self._reading_huge = asyncio.Lock()
        # Kept in memory, since a sender with no access must not be able to write to the log.
        self.denied: list[RefusedEvent] = []
        self._locks: WeakValueDictionary[tuple[str, ...], asyncio.Lock] = WeakValueDictionary()
        self.sources: tuple[str, ...] = ()

    def limited_to(self, sources: tuple[str, ...]) -> Self:
        """The same way in, for a token that may write only as sources that match these patterns."""
        if not sources:
            return self
        limited = copy.copy(self)
        limited.sources = sources
        return limited

    def now(self) -> int:
        return self._pipeline.clock()

    def check_source(self, source: str) -> None:
        """Raise `ForbiddenError` unless the token may write as this source."""
        try:
            permissions.check_source(self.sources, source)
        except ForbiddenError as error:
            self.note_refused(source, str(error))
            raise

    async def offload(
        self, size: int, work: Callable[P, T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Do work on input of this size: at once if it is small, and else in a thread."""
        if size <= _LARGE_FRAME:
            return work(*args, **kwargs)
        async with self._reading_huge if size > _HUGE_FRAME else contextlib.nullcontext():
            return await asyncio.to_thread(work, *args, **kwargs)

    async def read_frame(self, data: bytes | str) -> ParsedFrame:
        frame = await self.offload(len(data), self._reader.read, data)
        if frame.events and frame.events[-1].meta.recorded_at_ms is not None:
            await imports.drop_repeats(self._pipeline, frame)
        return frame

    def connect(self, source: str) -> Producer:
        return Producer(source, self._pipeline, self.sources, self._held)

    async def commit_frame(
        self, source: str, frame: ParsedFrame, size: int, state: DialectState | None = None
    ) -> IngestResult:
        """Store a frame that came over HTTP, and a dialect's state in the same record."""
        self.check_source(source)
        parts = batches.split(frame, source, size, False, self.sources)
        parts[-1][0].dialect_state = state or None
        # By index, so that what the producer sent is refused once, however many events it gave.
        refused = {refusal.index: refusal for refusal in frame.refusals}
        notices = []
        # A later batch must not overtake an earlier one's parts, which would then be duplicates.
        numbered = frame.numbering.seq is not None
        lock = self._lock("batch", source, frame.numbering.epoch)
        async with lock if numbered else contextlib.nullcontext():
            for number, (batch, weight, indexes) in enumerate(parts):
                await self._pipeline.prepare(batch)
                # Once one part is in, the rest must follow, or a retry would repeat it.
                receipt = await self._pipeline.commit(
                    batch, retry_on_outage=number > 0, weight=weight
                )
                if receipt is not None:
                    self._pipeline.inputs.forget()
                    for refusal in batches.refusals(indexes, receipt):
                        refused.setdefault(refusal.index, refusal)
                    notices += receipt.notices
        accepted = frame.accepted - (len(refused) - len(frame.refusals))
        rejected = sorted(refused.values(), key=lambda r: (r.index is None, r.index))
        missing = self._pipeline.inputs.take_unresolved(source)
        return IngestResult(
            max(0, accepted),
            rejected,
            notices or None,
            input_missing=missing,
            repeated=frame.repeated,
        )

    @contextlib.asynccontextmanager
    async def dialect_state(self, keys: Collection[str]) -> AsyncIterator[DialectState]:
        """What dialects last stored under these keys. Others who want one wait their turn."""
        with contextlib.ExitStack() as held:
            # In one order everywhere, so that two requests cannot wait for each other.
            for key in sorted(keys):
                lock = self._lock("dialect", key)
                await lock.acquire()
                held.callback(lock.release)
            if keys:
                await self._pipeline.sync()
            kept = self._pipeline.engine.state.dialect_state
            yield {key: kept.get(key.partition(":")[0], {}).get(key) for key in keys}

    async def known_traces(self, source: str, trace_ids: list[str]) -> set[str]:
        """Those of a source's traces that history has a run of."""
        return await self._pipeline.read(known_traces, source, trace_ids)

    async def blocks(self, source: str) -> BlockSet:
        """A source's blocks, with all that any node of a cluster has acknowledged."""
        await self._pipeline.sync()
        return blocks_for(self._pipeline, source)

    def note_refused(self, source: str, reason: str) -> None:
        """Show an operator that something was refused before it became events."""
        if self._pipeline.problem is None:
            if not permissions.permits(self.sources, source):
                # Not even a refusal may count against another's source.
                source = self.sources[0]
            cause = RefusedEvent(0, "", self.cleaner.text(reason[:500]))
            self._pipeline.sequencer.submit(EventBatch(source, [], refused=1, causes=(cause,)))

    def note_denied(self, source: str, reason: str) -> None:
        """Show an operator that a sender was turned away for its token or its origin."""
        source = self.cleaner.text(clip(source, refusals.NAME_CHARS))
        refusals.keep(self.denied, RefusedEvent(self._pipeline.clock(), source, reason))

    def _lock(self, *name: str) -> asyncio.Lock:
        return self._locks.setdefault(name, asyncio.Lock())

    def mask_json(self, text: str) -> str:
        """A dialect's state, with the credentials in it masked."""
        return msgspec.json.encode(self._state_cleaner.value(msgspec.json.decode(text))).decode()
