"""Merges the tokens that one socket sends while the log is busy, call by call.

A token then costs two list appends here, and the log and the fold handle each call once. Nothing
is held back for this: frames merge only for as long as they would have waited for the log anyway.
"""

from msgspec.structs import replace

from hub.engine.records import EventBatch, MergedTokens, Record, TokenStream
from hub.ingest.frame import ParsedFrame
from hub.project.intake.batches import PART_EVENTS
from hub.wire.events import Token

_MAX_BYTES = 1024 * 1024
_MAX_STREAMS = 1000
# A merged token has one time, so those that sat in their producer's buffer keep their own.
_MAX_AGE_MS = 1000


def can_merge(frame: ParsedFrame) -> bool:
    numbers = frame.numbering
    is_numbered = numbers.seq is not None and numbers.epoch
    is_whole = not (
        numbers.dropped or numbers.blocks or frame.refused or frame.causes or frame.ignored
    )
    if not is_numbered or not is_whole or len(frame.events) > PART_EVENTS:
        return False
    for event in frame.events:
        if type(event) is not Token or event.payload.count != 1:
            return False
        if event.meta.source is not None or event.meta.recorded_at_ms is not None:
            return False
    first = frame.events[0].meta.wall_clock_ms if frame.events else None
    return not (first and numbers.sent_at_ms and numbers.sent_at_ms - first > _MAX_AGE_MS)


class TokenMerger:
    """Starts as one batch of tokens that is waiting for the log, and takes in later ones."""

    def __init__(self, first: EventBatch, weight: int) -> None:
        self._first, self._weight = first, weight
        self._streams: dict[tuple[str, str, str, bool], TokenStream] = {}
        self._seq, self._room = first.seq or 0, _MAX_BYTES

    def add(self, frame: ParsedFrame, size: int) -> bool:
        """False if the frame must be a record of its own."""
        seq = frame.numbering.seq or 0
        follows = frame.numbering.epoch == self._first.epoch and seq > self._seq
        fits = size <= self._room and len(self._streams) + len(frame.events) <= _MAX_STREAMS
        if not (follows and fits):
            return False
        if self._seq == self._first.seq:
            self._take(self._first.events, self._seq)  # type: ignore[arg-type]
        self._take(frame.events, seq)  # type: ignore[arg-type]
        self._seq, self._room = seq, self._room - size
        return True

    def seal(self) -> tuple[Record, int]:
        """The record and its weight. Nothing can be added afterwards."""
        first, self._room = self._first, -1
        # Let go of the tokens now: they are freed fastest while they are still in the CPU's cache.
        self._first = replace(first, events=[])
        if self._seq == first.seq:
            return first, self._weight
        streams, self._streams = list(self._streams.values()), {}
        merged = MergedTokens(first.source, first.epoch, self._seq, streams, first.sent_at_ms)
        return merged, 2 * len(streams) + sum(len(stream.texts) for stream in streams) // 8

    def _take(self, tokens: list[Token], seq: int) -> None:
        streams = self._streams
        for token in tokens:
            meta, payload = token.meta, token.payload
            key = meta.run_id, meta.branch, meta.runtime_stage_id, payload.thinking
            stream = streams.get(key)
            if stream is None:
                stream = streams[key] = TokenStream(meta, payload.thinking, [], [])
            stream.texts.append(payload.content)
            stream.seqs.append(seq)
