"""What reading one frame or body gives: events that are fit to log, and refusals."""

from collections.abc import Callable, Iterable
from itertools import islice
from typing import Annotated, Any

import msgspec

from hub.ingest import refusals
from hub.ingest.clean import Cleaner
from hub.ingest.convert import check_event
from hub.ingest.masking.decoys import conceal_tokens
from hub.ingest.media import MediaFiles, clean_and_take_media
from hub.parsing.decode import Json, readable
from hub.wire.base import Count, Frozen, InvalidInputError, Millis
from hub.wire.blocks import Confirmation
from hub.wire.events import Event
from hub.wire.frames import Refusal
from hub.wire.status import RefusedEvent

MAX_REFUSALS = 1000
# Of one frame, the operator is shown this many causes of refusal.
MAX_CAUSES = 10


class Numbering(Frozen, frozen=True):
    epoch: Annotated[str, msgspec.Meta(max_length=256)] = ""
    seq: Annotated[int, msgspec.Meta(ge=1, le=2**53)] | None = None
    sent_at_ms: Millis | None = None
    dropped: Count = 0
    blocks: Confirmation | None = None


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
    # Events of an export that were left out, since the hub has them.
    repeated: int = 0
    # For the operator: the refused and misspelt events, with one entry for each type and reason.
    causes: list[RefusedEvent] = []
    # What was taken out of each event, by its place in `events`.
    media: dict[int, MediaFiles] = {}

    def refuse(self, index: int | None, reason: str) -> None:
        self.refused += 1
        if self.refused <= MAX_REFUSALS:
            self.refusals.append(Refusal(index, reason))
        elif self.refused == MAX_REFUSALS + 1:
            self.refusals.append(Refusal(None, "more were refused; the first 1,000 are listed"))


def unreadable_frame(error: InvalidInputError, numbering: Numbering = UNNUMBERED) -> ParsedFrame:
    frame = ParsedFrame([], numbering, causes=[RefusedEvent(0, "", str(error))])
    frame.refuse(None, str(error))
    return frame


def translate_each(
    values: Iterable[Any], translate: Callable[[Any], Iterable[Event | Json]], cleaner: Cleaner
) -> ParsedFrame:
    """Translate each value, then validate, limit and mask the events that it gives.

    A value is refused if `translate` raises `InvalidInputError` or gives a bad event. Its good
    events still count, because the dialect's state already reflects them.
    """
    indexes: list[int] = []
    frame = ParsedFrame(indexes=indexes)
    causes: dict[tuple[str, str | None], list[Any]] = {}
    for index, value in enumerate(values):
        events: list[Event | Json] = []
        reason = None
        try:
            events.extend(translate(readable(value)))
        except InvalidInputError as error:
            reason = str(error)
        for event in events:
            try:
                checked, size = check_event(event)
                files = clean_and_take_media(checked, cleaner, size <= cleaner.small_bytes)
                if files:
                    frame.media[len(frame.events)] = files
                frame.events.append(checked)
                indexes.append(index)
            except InvalidInputError as error:
                reason = reason or str(error)
        if reason:
            frame.refuse(index, cleaner.text(reason) if frame.refused < MAX_REFUSALS else "")
            causes.setdefault((reason, refusals.type_of(value)), []).append(value)
        else:
            frame.accepted += 1
    conceal_tokens(cleaner.redactor, frame.events)
    for (reason, _), same in islice(causes.items(), MAX_CAUSES):
        cause = refusals.describe(same[-1], cleaner.text(reason), cleaner)
        frame.causes.append(msgspec.structs.replace(cause, count=len(same)))
    return frame
