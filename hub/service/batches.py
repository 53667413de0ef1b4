"""Cuts a frame into log records, and weighs each by the work it will be."""

from collections.abc import Iterator

from hub.dialects.reader import Frame
from hub.engine.changes import Receipt
from hub.engine.records import LAST_PART, Batch
from hub.wire.events import Token
from hub.wire.frames import Refusal

_PART_EVENTS = 256
_EVENT_WEIGHT = 8
_BYTES_A_WEIGHT = 512
_REASONS_KEPT = 5


def split(frame: Frame, source: str, size: int, *, socket: bool) -> Iterator[tuple[Batch, int]]:
    events, numbering = frame.events, frame.numbering
    count = len(events)
    for start in range(0, count or 1, _PART_EVENTS):
        part = events if count <= _PART_EVENTS else events[start : start + _PART_EVENTS]
        batch = Batch(source, part, socket, numbering.epoch, numbering.seq)
        batch.sent_at_ms = numbering.sent_at_ms
        if start + _PART_EVENTS < count:
            batch.part = start // _PART_EVENTS
        elif frame.refused or numbering.dropped:
            batch.dropped, batch.refused = numbering.dropped, frame.refused
            batch.reasons = tuple(refusal.reason for refusal in frame.refusals[:_REASONS_KEPT])
        weight = 2 + size * len(part) // ((count or 1) * _BYTES_A_WEIGHT)
        for event in part:
            weight += 1 if type(event) is Token else _EVENT_WEIGHT
        yield batch, weight


def refusals(frame: Frame, batch: Batch, receipt: Receipt) -> list[Refusal]:
    """What the engine refused of one part, numbered as the producer sent it."""
    last = max(0, len(frame.events) - 1) // _PART_EVENTS
    start = (last if batch.part == LAST_PART else batch.part) * _PART_EVENTS
    indexes = frame.indexes or range(len(frame.events))
    return [Refusal(indexes[start + index], reason) for index, reason in receipt.refusals]
