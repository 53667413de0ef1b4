"""Reads a native frame, in any of its forms, into clean events and refusals.

There are two paths. The fast path decodes a well-formed frame straight to typed events. If anything
in the frame is amiss, the repair path reads all of it again as plain JSON, and then takes or
refuses each event alone. A frame that both can read gives the same events on both, and the order
of an object's keys never matters.
"""

from collections.abc import Iterable
from itertools import islice
from typing import Any

import msgspec

from hub.ingest import refusals, slips
from hub.ingest.clean import MASK_GROWTH, Cleaner
from hub.ingest.convert import read_body, read_event
from hub.ingest.dialects import agentfootprint
from hub.ingest.frame import (
    MAX_CAUSES,
    UNNUMBERED,
    Numbering,
    ParsedFrame,
    translate_each,
    unreadable_frame,
)
from hub.ingest.masking.decoys import conceal_tokens
from hub.ingest.masking.redact import SHORTEST_SECRET
from hub.ingest.media import clean_and_take_media
from hub.parsing import decode
from hub.wire.base import InvalidInputError
from hub.wire.events import Event, NativeEvent, Token


class _Envelope(Numbering, frozen=True, gc=False):
    """A frame's outer object. It is a batch if it has `events` and no `type`."""

    type: Any = msgspec.UNSET
    events: list[NativeEvent] | None = None


_decode_envelope = msgspec.json.Decoder(_Envelope | list[NativeEvent]).decode
_decode_lines = msgspec.json.Decoder(NativeEvent).decode_lines


class FrameReader:
    def __init__(self, cleaner: Cleaner) -> None:
        self._cleaner = cleaner

    def read(self, data: bytes | str) -> ParsedFrame:
        cleaner, size = self._cleaner, len(data)
        try:
            if size > decode.MAX_CONTAINERS:
                decode.check_density(data.encode() if isinstance(data, str) else data)
            frame, is_lines = _read_well_formed(data)
            checks_keys = False
            ids_fit = size <= cleaner.limits.id_chars or self._all_ids_fit(data)
            small = ids_fit and size * MASK_GROWTH <= cleaner.limits.value_bytes
            # A token that is shorter than any credential needs no cleaning, if its ids fit.
            harmless = SHORTEST_SECRET if ids_fit else 0
            for place, event in enumerate(frame.events):
                if type(event) is Token:
                    meta = event.meta
                    if len(event.payload.content) >= harmless or meta.labels or meta.parent_secret:
                        cleaner.event(event, small)
                    continue
                checks_keys = True
                files = clean_and_take_media(event, cleaner, small)
                if files:
                    frame.media[place] = files
            conceal_tokens(cleaner.redactor, frame.events)
            # A frame of tokens alone is spared this. Whatever they need, they must have.
            if checks_keys and slips.has_unknown_keys(data, is_lines=is_lines):
                _refuse_slips(data)
        except (*decode.DECODE_ERRORS, InvalidInputError):
            return self._repair(data.encode() if isinstance(data, str) else data)
        return frame

    def _all_ids_fit(self, data: bytes | str) -> bool:
        """Proves that no id is too long, far faster than measuring each one.

        A string cannot go on past the quote in `meta":`. So if those marks are never further apart
        than the limit of an id, no string in the frame is over that limit.
        """
        mark: Any = 'meta":' if isinstance(data, str) else b'meta":'
        reach, at = self._cleaner.limits.id_chars, 0
        while 0 <= at < len(data) - reach:
            at = data.rfind(mark, at + 1, at + reach)
        return at >= 0

    def read_objects(self, values: list[Any]) -> ParsedFrame:
        """Read decoded events one at a time, so that a bad one costs only itself."""
        frame = translate_each(values, _translate, self._cleaner)
        by_slip: dict[tuple[str, str], list[Any]] = {}
        for index in dict.fromkeys(frame.indexes or ()):
            for slip in slips.inside(values[index]):
                by_slip.setdefault((slip, values[index]["type"]), []).append(values[index])
        for (slip, _), same in islice(by_slip.items(), MAX_CAUSES):
            cause = refusals.describe(same[-1], slip, self._cleaner)
            frame.causes.append(msgspec.structs.replace(cause, count=len(same), accepted=True))
        return frame

    def _repair(self, data: bytes) -> ParsedFrame:
        numbering = UNNUMBERED
        try:
            values = decode.read_values(data)
            if len(values) == 1 and _is_batch(decode.readable(values[0])):
                batch = values[0]
                values, numbering = batch.pop("events", None), read_body(batch, Numbering)
                if not isinstance(values, list):
                    raise InvalidInputError("events is required in a batch, as an array")
                if len(values) > decode.MAX_VALUES:
                    raise InvalidInputError(f"a batch holds at most {decode.MAX_VALUES:,} events")
        except InvalidInputError as error:
            return unreadable_frame(error, numbering)
        return msgspec.structs.replace(self.read_objects(values), numbering=numbering)


def _read_well_formed(data: bytes | str) -> tuple[ParsedFrame, bool]:
    """The frame, and whether it came as lines."""
    try:
        outer = _decode_envelope(data)
    except msgspec.DecodeError:
        outer = None
    if type(outer) is _Envelope and outer.type is msgspec.UNSET and outer.events is not None:
        return ParsedFrame(outer.events, outer, len(outer.events)), False  # type: ignore[arg-type]
    events: list[Any] = outer if type(outer) is list else _decode_lines(data)
    return ParsedFrame(events, UNNUMBERED, len(events)), type(outer) is not list


def _refuse_slips(data: bytes | str) -> None:
    """Raises for a misspelt key. Other unknown keys do not keep a frame off the fast path."""
    values = decode.read_values(data.encode() if isinstance(data, str) else data)
    if len(values) == 1 and _is_batch(decode.readable(values[0])):
        values = values[0]["events"]
    if any(slips.at_top(value) or slips.inside(value) for value in values):
        raise InvalidInputError("a key is misspelt")


def _is_batch(value: Any) -> bool:
    if isinstance(value, dict) and "type" in value:
        # Some producers give their batches a type. Unlike an event, such a batch has no `meta`.
        return bool(value.get("events")) and "meta" not in value
    return isinstance(value, dict) and ("events" in value or "seq" in value)


def _translate(value: Any) -> Iterable[Event]:
    if not isinstance(value, dict):
        raise InvalidInputError("an event is a JSON object with type, payload and meta")
    if str(value.get("type")).startswith(agentfootprint.PREFIX):
        return agentfootprint.translate(value)
    if slip := slips.at_top(value):
        raise InvalidInputError(slip)
    return [read_event(value)]
