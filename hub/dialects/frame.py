"""What reading one frame or body gives: events that are fit to log, and refusals."""

from collections.abc import Callable, Iterable, Sequence
from typing import Annotated, Any

import msgspec

from hub.wire.base import Count, Frozen, InvalidInputError, Millis
from hub.wire.clean import Cleaner
from hub.wire.convert import check_event
from hub.wire.decode import readable
from hub.wire.events import Event
from hub.wire.frames import Refusal

MAX_REFUSALS = 1000


class Numbering(Frozen, frozen=True):
    epoch: Annotated[str, msgspec.Meta(max_length=256)] = ""
    seq: Annotated[int, msgspec.Meta(ge=1, le=2**53)] | None = None
    sent_at_ms: Millis | None = None
    dropped: Count = 0


UNNUMBERED = Numbering()


class ParsedFrame(msgspec.Struct, gc=False):
    events: list[Event] = []
    numbering: Numbering = UNNUMBERED
    # These two count what the producer sent. Each of those may give any number of `events`.
    accepted: int = 0
    refused: int = 0
    refusals: list[Refusal] = []
    # Where each event stood in the frame, if that is not where it stands in `events`.
    indexes: list[int] | None = None
    # What was well formed, but meant nothing to the hub.
    ignored: int = 0

    def refuse(self, index: int | None, reason: str) -> None:
        self.refused += 1
        if self.refused <= MAX_REFUSALS:
            self.refusals.append(Refusal(index, reason))
        elif self.refused == MAX_REFUSALS + 1:
            self.refusals.append(Refusal(None, "more were refused; the first 1,000 are listed"))


def unreadable_frame(error: InvalidInputError, numbering: Numbering = UNNUMBERED) -> ParsedFrame:
    return ParsedFrame([], numbering, refused=1, refusals=[Refusal(None, str(error))])


def translate_each(
    values: Sequence[Any], translate: Callable[[Any], Iterable[Event]], cleaner: Cleaner
) -> ParsedFrame:
    """Translate each value, then validate, limit and mask the events that it gives.

    A value is refused if `translate` raises `InvalidInputError` or gives a bad event. Its good
    events still count, because the dialect's state already reflects them.
    """
    indexes: list[int] = []
    frame = ParsedFrame(indexes=indexes)
    for index, value in enumerate(values):
        events: list[Event] = []
        reason = None
        try:
            events.extend(translate(readable(value)))
        except InvalidInputError as error:
            reason = str(error)
        for event in events:
            try:
                cleaner.event(checked := check_event(event))
                frame.events.append(checked)
                indexes.append(index)
            except InvalidInputError as error:
                reason = reason or str(error)
        if reason:
            frame.refuse(index, cleaner.text(reason) if frame.refused < MAX_REFUSALS else "")
    frame.accepted = len(values) - frame.refused
    return frame
