"""One ingest socket: frames go into the log without waiting, and answers come back in order."""

import asyncio
from collections import deque
from collections.abc import Sequence

import msgspec

from hub.engine.changes import Receipt
from hub.engine.records import LAST_PART, UNKNOWN_EPOCH
from hub.ingest.frame import Numbering, ParsedFrame
from hub.project.intake import batches
from hub.project.intake.tokens import TokenMerger, can_merge
from hub.project.pipeline.pipeline import Pipeline
from hub.project.pipeline.sequencer import ENTRY_WEIGHT
from hub.wire.base import UnavailableError
from hub.wire.frames import Ack, InputMissing, Notice, Rejected, Repeated

# One entry on its way to disk and one being folded. Past this the socket is not read, so a
# flood waits in its own buffers and not ahead of everyone else.
_WINDOW = 2 * ENTRY_WEIGHT
_MERGED_BYTES_A_WEIGHT = 1024
_MAX_REPLIES = 2000
_LOOK_SECONDS = 0.25
# For a socket whose frames are not numbered, and so continue no earlier socket's.
_NO_EPOCH = "-"

Reply = Ack | Rejected | Repeated | Notice | InputMissing


class _Part(msgspec.Struct, gc=False):
    """What is needed to answer a record. Not its events, which can be freed."""

    epoch: str
    seq: int | None
    is_last: bool
    weight: int
    # Where its events stood in their frame. None for tokens of several frames.
    indexes: Sequence[int] | None


class Producer:
    def __init__(
        self,
        source: str,
        pipeline: Pipeline,
        sources: tuple[str, ...],
        held: "dict[tuple[str, str], Producer]",
    ) -> None:
        self.source, self._sources = source, sources
        self._pipeline, self._held = pipeline, held
        self._replaced = False
        # The epoch that this socket is counted under, and whether it has had several.
        self._epoch, self._mixes_epochs = UNKNOWN_EPOCH, False
        self._unapplied: deque[_Part] = deque()
        # The latest part, if it holds only tokens. More can join it until the log takes it.
        self._merger: TokenMerger | None = None
        self._weight = 0
        self._has_room = asyncio.Event()
        # A producer that never reads loses its oldest answers, and nothing else.
        self._replies: deque[Reply] = deque(maxlen=_MAX_REPLIES)
        self._has_replies = asyncio.Event()
        self._ack: Ack | None = None
        self._ack_epoch = ""
        serial = pipeline.engine.state.boundary_count
        pipeline.inputs.add_socket(source, self._ask_for_whole_input, serial)
        pipeline.sockets.open(source)

    def close(self, *, clean: bool) -> None:
        """`clean` means that the producer chose to leave."""
        clean = clean and not self._pipeline.closing
        self._pipeline.sockets.close(self.source, self._epoch, clean=clean)
        self._pipeline.inputs.remove_socket(self.source, self._ask_for_whole_input)

    def _ask_for_whole_input(self) -> None:
        self._reply(InputMissing())

    async def submit(self, frame: ParsedFrame, size: int) -> None:
        self._note_epoch(frame.numbering)
        for refusal in frame.refusals:
            self._reply(Rejected(frame.numbering.seq, refusal.index, refusal.reason))
        if frame.repeated:
            self._reply(Repeated(frame.numbering.seq, frame.repeated))
        # Under an access token that is limited by source, each event is checked by itself.
        only_tokens = not self._sources and can_merge(frame)
        if only_tokens and self._merger is not None and self._merger.add(frame, size):
            latest = self._unapplied[-1]
            latest.seq, latest.indexes = frame.numbering.seq, None
            weight = size // _MERGED_BYTES_A_WEIGHT
            latest.weight += weight
            self._weight += weight
            return
        self._merger = None
        for batch, weight, indexes in batches.split(frame, self.source, size, True, self._sources):
            if self._weight > _WINDOW or self._pipeline.write_problem:
                await self._wait_for_room(batch.epoch)
            if only_tokens:
                self._merger = TokenMerger(batch, weight)
                self._pipeline.sequencer.submit_growing(self._merger.seal, self._applied)
            else:
                await self._pipeline.prepare(batch)
                self._pipeline.sequencer.submit(batch, self._applied, None, weight)
            self._weight += weight
            is_last = batch.part == LAST_PART
            self._unapplied.append(_Part(batch.epoch, batch.seq, is_last, weight, indexes))

    def _note_epoch(self, numbering: Numbering) -> None:
        """The first frame shows whose socket this is. One with several epochs could be anyone's."""
        is_bare = numbering.seq is None and self._epoch == UNKNOWN_EPOCH
        epoch = numbering.epoch or (_NO_EPOCH if is_bare else self._epoch)
        if epoch != self._epoch and not self._mixes_epochs:
            self._mixes_epochs = self._epoch not in (UNKNOWN_EPOCH, _NO_EPOCH)
            before = self._epoch
            self._epoch = UNKNOWN_EPOCH if self._mixes_epochs else epoch
            self._pipeline.sockets.move(self.source, before, self._epoch)

    async def _wait_for_room(self, epoch: str) -> None:
        """Raises `UnavailableError` if the producer gives up on this socket during an outage.

        Its close cannot be seen behind the frames that are waiting. But a producer that comes
        back with the same epoch sends those again, so its earlier socket can be dropped.
        """
        key = self.source, epoch
        # Without history, the log could take the frame, but an ack promises that reads show it.
        while self._weight > _WINDOW or self._pipeline.write_problem:
            if epoch and self._pipeline.write_problem and not self._replaced:
                earlier = self._held.get(key, self)
                if earlier is not self:
                    earlier._replaced = True
                self._held[key] = self
            if self._replaced:
                raise UnavailableError("this producer has connected again")
            self._has_room.clear()
            looking = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._has_room.set)
            await self._has_room.wait()
            looking.cancel()
        self._held.pop(key, None)

    def _applied(self, receipt: Receipt | None) -> None:
        epoch, seq, is_last, weight, indexes = msgspec.structs.astuple(self._unapplied.popleft())
        if self._weight > _WINDOW:
            self._has_room.set()
        self._weight -= weight
        if self._pipeline.inputs.take_unresolved(self.source):
            self._ask_for_whole_input()
        if receipt is not None:
            self._pipeline.inputs.forget()
            for index, reason in receipt.refusals:
                self._reply(Rejected(seq, None if indexes is None else indexes[index], reason))
            for message in receipt.notices:
                self._reply(Notice(message))
        if seq is None or not is_last:
            return
        seq = seq if receipt is None else max(seq, receipt.highest_seq)
        if self._ack is not None and epoch == self._ack_epoch:
            # Acks are cumulative, so one that has not gone out yet can stand for this too.
            self._ack.seq = seq
        else:
            ack = Ack(seq)
            self._reply(ack)
            self._ack, self._ack_epoch = ack, epoch

    def _reply(self, reply: Reply) -> None:
        self._ack = None
        self._replies.append(reply)
        self._has_replies.set()

    async def next_reply(self) -> Reply:
        while not self._replies:
            self._has_replies.clear()
            await self._has_replies.wait()
        reply = self._replies.popleft()
        if reply is self._ack:
            self._ack = None
        return reply
