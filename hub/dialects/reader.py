"""Reads a producer's frame, in any of its forms, into clean events and refusals."""

from typing import Annotated, Any

import msgspec

from hub.dialects import agentfootprint
from hub.wire.base import Count, InvalidInputError, Millis, Wire
from hub.wire.clean import Cleaner
from hub.wire.convert import convert, read_event
from hub.wire.decode import DECODE_ERRORS, Unreadable, as_text, check_density, read_values, repair
from hub.wire.events import Event, NativeEvent, Token
from hub.wire.frames import Refusal

_MOST_REFUSALS = 1000
_MOST_EVENTS = 500_000
_MAY_SWELL = 1_000_000
Seq = Annotated[int, msgspec.Meta(ge=1, le=2**53)]


class Numbering(Wire):
    epoch: Annotated[str, msgspec.Meta(max_length=256)] = ""
    seq: Seq | None = None
    sent_at_ms: Millis | None = None
    dropped: Count = 0


class NumberedBatch(Numbering, kw_only=True):
    events: list[NativeEvent]


class Frame(msgspec.Struct):
    events: list[Event]
    numbering: Numbering
    refusals: list[Refusal] = []
    refused: int = 0
    # Where each event stood in the frame, if that is not where it stands in `events`.
    indexes: list[int] | None = None

    @property
    def accepted(self) -> int:
        return len(self.events if self.indexes is None else set(self.indexes))

    def refuse(self, index: int | None, reason: str) -> None:
        self.refused += 1
        if self.refused <= _MOST_REFUSALS:
            self.refusals.append(Refusal(index, reason))
        elif self.refused == _MOST_REFUSALS + 1:
            self.refusals.append(Refusal(None, "more were refused; the first 1,000 are listed"))


_UNNUMBERED = Numbering()
_decode_batch = msgspec.json.Decoder(NumberedBatch).decode
_decode_events = msgspec.json.Decoder(NativeEvent | list[NativeEvent]).decode
_decode_lines = msgspec.json.Decoder(NativeEvent).decode_lines


class FrameReader:
    def __init__(self, cleaner: Cleaner) -> None:
        self._cleaner = cleaner

    def read(self, data: bytes | str) -> Frame:
        try:
            if len(data) > _MAY_SWELL:
                check_density(data.encode() if isinstance(data, str) else data)
            frame = _read_strictly(data)
            cleaner = self._cleaner
            small = len(data) <= cleaner.small_bytes
            # Most tokens are too short to need cleaning, if their ids are known to fit.
            harmless = cleaner.redactor.shortest if small or self._all_ids_fit(data) else 0
            for event in frame.events:
                if (
                    type(event) is not Token
                    or len(event.payload.content) >= harmless
                    or event.meta.labels
                ):
                    cleaner.event(event, small)
        except (*DECODE_ERRORS, InvalidInputError):
            return self._read_carefully(data.encode() if isinstance(data, str) else data)
        return frame

    def _all_ids_fit(self, data: bytes | str) -> bool:
        """No JSON string goes on past a bare quote, so it is enough that those are never far."""
        mark: Any = 'meta":' if isinstance(data, str) else b'meta":'
        reach, at = self._cleaner.limits.id_chars, 0
        while 0 <= at < len(data) - reach:
            at = data.rfind(mark, at + 1, at + reach)
        return at >= 0

    def read_objects(self, values: list[Any], numbering: Numbering = _UNNUMBERED) -> Frame:
        """Read decoded events one at a time, so that a bad one costs only itself."""
        indexes: list[int] = []
        frame = Frame([], numbering, indexes=indexes)
        for index, value in enumerate(values):
            try:
                events = _translate(value)
                for event in events:
                    self._cleaner.event(event)
            except InvalidInputError as error:
                listed = frame.refused < _MOST_REFUSALS
                frame.refuse(index, self._cleaner.text(str(error)) if listed else "")
            else:
                frame.events += events
                indexes += [index] * len(events)
        return frame

    def _read_carefully(self, data: bytes) -> Frame:
        numbering = _UNNUMBERED
        try:
            values = read_values(data)
            if len(values) == 1 and isinstance(values[0], Unreadable):
                raise InvalidInputError(values[0].reason)
            if len(values) == 1 and _is_batch(values[0]):
                values, numbering = values[0].get("events"), _read_numbering(values[0])
                if not isinstance(values, list):
                    raise InvalidInputError("events is required in a batch, as an array")
                if len(values) > _MOST_EVENTS:
                    raise InvalidInputError(f"a batch holds at most {_MOST_EVENTS:,} events")
        except InvalidInputError as error:
            frame = Frame([], numbering)
            frame.refuse(None, str(error))
            return frame
        return self.read_objects(values, numbering)


def _read_strictly(data: bytes | str) -> Frame:
    if data[2:6] not in ("type", b"type"):
        try:
            batch = _decode_batch(data)
        except msgspec.ValidationError:
            pass
        else:
            return Frame(batch.events, batch)  # type: ignore[arg-type]
    try:
        decoded = _decode_events(data)
    except msgspec.ValidationError:
        raise
    except msgspec.DecodeError:
        decoded = _decode_lines(data)
    return Frame(decoded if isinstance(decoded, list) else [decoded], _UNNUMBERED)


def _is_batch(value: Any) -> bool:
    return isinstance(value, dict) and "type" not in value and ("events" in value or "seq" in value)


def _read_numbering(batch: dict[str, Any]) -> Numbering:
    fields = {k: repair(v) for k, v in batch.items() if k != "events" and v is not None}
    if type(fields.get("epoch")) is int:
        fields["epoch"] = as_text(fields["epoch"])
    return convert(fields, Numbering)


def _translate(value: Any) -> list[Event]:
    if isinstance(value, Unreadable):
        raise InvalidInputError(value.reason)
    if not isinstance(value, dict):
        raise InvalidInputError("an event is a JSON object with type, payload and meta")
    name = value.get("type")
    if isinstance(name, str) and name.startswith(agentfootprint.PREFIX):
        return agentfootprint.translate(value)
    return [read_event(value)]
