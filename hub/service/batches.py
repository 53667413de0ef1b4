"""Cuts a frame into log records, and weighs each by the work it will be."""

from msgspec.structs import replace

from hub.dialects.reader import Frame
from hub.engine.changes import Receipt
from hub.engine.records import LAST_PART, Batch
from hub.wire.events import Event, Token
from hub.wire.frames import Refusal

_PART_EVENTS = 256
_EVENT_WEIGHT = 8
_BYTES_A_WEIGHT = 512
_REASONS_KEPT = 5


def split(frame: Frame, source: str, size: int, socket: bool) -> list[tuple[Batch, int]]:
    events, numbers = frame.events, frame.numbering
    last = Batch(source, events, socket, numbers.epoch, numbers.seq, LAST_PART, numbers.sent_at_ms)
    parts = []
    if len(events) > _PART_EVENTS:
        *earlier, last.events = (
            events[start : start + _PART_EVENTS] for start in range(0, len(events), _PART_EVENTS)
        )
        size //= len(earlier) + 1
        for number, part in enumerate(earlier):
            parts.append((replace(last, events=part, part=number), _weight(part, size)))
    if frame.refused or numbers.dropped:
        last.dropped, last.refused = numbers.dropped, frame.refused
        last.reasons = tuple(refusal.reason for refusal in frame.refusals[:_REASONS_KEPT])
    parts.append((last, _weight(last.events, size)))
    return parts


def _weight(events: list[Event], size: int) -> int:
    weight = 2 + size // _BYTES_A_WEIGHT
    for event in events:
        weight += 1 if type(event) is Token else _EVENT_WEIGHT
    return weight


def refusals(frame: Frame, batch: Batch, receipt: Receipt) -> list[Refusal]:
    """What the engine refused of one part, numbered as the producer sent it."""
    last = max(0, len(frame.events) - 1) // _PART_EVENTS
    start = (last if batch.part == LAST_PART else batch.part) * _PART_EVENTS
    indexes = frame.indexes or range(len(frame.events))
    return [Refusal(indexes[start + index], reason) for index, reason in receipt.refusals]
