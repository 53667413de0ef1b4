"""Cuts a frame into log records, and weighs each by the work it will be."""

from collections.abc import Sequence

from msgspec.structs import replace

from hub.engine.changes import Receipt
from hub.engine.records import LAST_PART, EventBatch
from hub.ingest.frame import ParsedFrame
from hub.wire.events import Event, Token
from hub.wire.frames import Refusal

PART_EVENTS = 256
_EVENT_WEIGHT = 8
_BYTES_A_WEIGHT = 512


# A record, its weight, and where each of its events stood in the frame.
Part = tuple[EventBatch, int, Sequence[int]]


def split(
    frame: ParsedFrame, source: str, size: int, socket: bool, sources: tuple[str, ...] = ()
) -> list[Part]:
    events, numbers = frame.events, frame.numbering
    indexes = frame.indexes or range(len(events))
    last = EventBatch(
        source, events, socket, numbers.epoch, numbers.seq, LAST_PART, numbers.sent_at_ms
    )
    last.sources = sources
    parts: list[Part] = []
    if len(events) > PART_EVENTS:
        *cuts, rest = (slice(n, n + PART_EVENTS) for n in range(0, len(events), PART_EVENTS))
        size //= len(cuts) + 1
        for number, cut in enumerate(cuts):
            batch = replace(last, events=events[cut], part=number)
            parts.append((batch, _weight(batch.events, size), indexes[cut]))
        last.events, indexes = events[rest], indexes[rest]
    last.ignored, last.blocks = frame.ignored, numbers.blocks
    if frame.refused or frame.causes or numbers.dropped:
        last.dropped, last.refused = numbers.dropped, frame.refused
        last.causes = tuple(frame.causes)
    parts.append((last, _weight(last.events, size), indexes))
    for place, files in frame.media.items():
        batch = parts[place // PART_EVENTS][0]
        batch.media = batch.media or {}
        batch.media |= files
    return parts


def _weight(events: list[Event], size: int) -> int:
    weight = 2 + size // _BYTES_A_WEIGHT
    for event in events:
        weight += 1 if type(event) is Token else _EVENT_WEIGHT
    return weight


def refusals(indexes: Sequence[int], receipt: Receipt) -> list[Refusal]:
    """What the engine refused of one part, numbered as the producer sent it."""
    return [Refusal(indexes[index], reason) for index, reason in receipt.refusals]
