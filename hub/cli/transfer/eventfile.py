"""Cuts a file or pipe into events as it arrives, keeping each one's text and its line number.

Brackets and commas between events are skipped like white space. That one rule reads JSON Lines,
arrays of any length and pretty-printed events alike, holding one event at a time. A broken event
costs only itself: reading goes on at the next line, or at the next block if it is pretty-printed.
"""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from hub.parsing.decode import Unreadable, read_values
from hub.wire.base import MAX_NUMBER, InvalidInputError

MAX_VALUE_BYTES = 64 * 1024 * 1024
# The `type` of what an OTLP file holds, by a key that it has. A collector may mix its signals.
TRACES, OTHER_SIGNAL = "OTLP traces", "OTLP logs or metrics"
_OTLP_KEYS = {
    **dict.fromkeys(("resourceSpans", "resource_spans", "batches", "trace", "result"), TRACES),
    # Jaeger's own format, which the hub refuses with advice.
    "data": TRACES,
    **dict.fromkeys(("resourceLogs", "resourceMetrics"), OTHER_SIGNAL),
}
_BETWEEN_EVENTS = re.compile(r"[\s\ufeff\x1a\[\],]*")
_OPENS_BLOCK = re.compile(r"\{[ \t\r]*\n")
_ENDS_ELEMENT = re.compile(r"\s*[,\]]")
_NEXT_LINE = re.compile("\n")
_INVALID_BYTE = re.compile("[\udc80-\udcff]")
# No pipe that is watched as it goes has a pretty-printed value this large.
_LARGE_BLOCK_CHARS = 1024 * 1024
# No literal or escape is longer, so an error further than this from the end is a real one.
_MAX_LITERAL_CHARS = 12
# Only times are read from the values, and as floats no integer is too long.
_decode = json.JSONDecoder(parse_int=float).raw_decode


class Found(NamedTuple):
    line: int
    text: bytes
    at_ms: float | None = None
    type: str = ""
    # Some of its bytes were not UTF-8, and are now U+FFFD.
    repaired: bool = False


class Broken(NamedTuple):
    line: int
    reason: str


def read_events(chunks: Iterable[bytes]) -> Iterator[list[Found | Broken]]:
    """For each chunk, the events that it completes."""
    splitter = _Splitter()
    for text in _decoded(iter(chunks)):
        yield list(splitter.feed(text))
    yield list(splitter.feed("\n", last=True))


def _decoded(chunks: Iterator[bytes]) -> Iterator[str]:
    head = b""
    for chunk in chunks:
        head += chunk
        if len(head) >= 4:
            break
    if head.startswith((b"\x1f\x8b", b"PK\x03\x04")):
        raise InvalidInputError("This is a compressed file: unpack it, or pipe it to `send -`.")
    encoding = json.detect_encoding(head)
    if encoding == "utf-8" and b"\0" in head[:256] and not head.lstrip().startswith((b"{", b"[")):
        raise InvalidInputError("This is not a text file: expected events as JSON.")
    errors = "surrogateescape" if encoding.startswith("utf-8") else "replace"
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    yield decoder.decode(head)
    yield from map(decoder.decode, chunks)
    yield decoder.decode(b"", final=True)


class _Splitter:
    def __init__(self) -> None:
        self._text = ""
        self._at = 0
        self._line = 1
        self._column = 0
        # After a broken event: where the next good one may start.
        self._resume_at: re.Pattern[str] | None = None
        self._retry_length = 0

    def feed(self, more: str, *, last: bool = False) -> Iterator[Found | Broken]:
        self._text, self._at = self._text[self._at :] + more, 0
        # Parsing a huge value again for each chunk would take quadratic time.
        is_large_block = len(self._text) > _LARGE_BLOCK_CHARS and _OPENS_BLOCK.match(self._text)
        may_be_whole = last or ("\n" in more and not is_large_block)
        if len(self._text) < self._retry_length and not may_be_whole:
            return
        while self._reach_event() and (item := self._cut(last)):
            yield item
        waiting = len(self._text) - self._at
        self._retry_length = min(2 * waiting, MAX_VALUE_BYTES) if waiting > 65_536 else 0

    def _move_to(self, at: int) -> None:
        lines = self._text.count("\n", self._at, at)
        self._line += lines
        if lines:
            self._column = at - self._text.rfind("\n", self._at, at) - 1
        else:
            self._column += at - self._at
        self._at = at

    def _reach_event(self) -> bool:
        text = self._text
        if self._resume_at:
            match = self._resume_at.search(text, self._at)
            if match is None:
                # The last line's indentation may yet turn out to be a match.
                self._move_to(max(self._at, len(text) - 256))
                return False
            self._move_to(match.start())
            self._resume_at = None
        between = _BETWEEN_EVENTS.match(text, self._at)
        self._move_to(between.end() if between else self._at)
        return self._at < len(text)

    def _cut(self, last: bool) -> Found | Broken | None:
        """The event that starts here, or None until more of it has come."""
        text = self._text
        try:
            value, end = _decode(text, self._at)
        except RecursionError:
            return self._cut_deep_line()
        except json.JSONDecodeError as error:
            near_end = error.pos > len(text) - _MAX_LITERAL_CHARS or "Unterminated" in error.msg
            if not last and near_end and text.find("\n", error.pos) < 0:
                return self._wait()
            return self._skip(self._explain(error))
        if isinstance(value, dict):
            return self._take(end, _time_of(value), _type_of(value))
        if end == len(text):
            return self._wait()
        if _ENDS_ELEMENT.match(text, end):
            return self._take(end)
        return self._skip("an event is a JSON object with type, payload and meta")

    def _cut_deep_line(self) -> Found | Broken | None:
        end = self._text.find("\n", self._at)
        if end < 0:
            return self._wait()
        line = self._text[self._at : end].rstrip(", \t\r")
        value = read_values(line.encode(errors="replace"))[0]
        if isinstance(value, Unreadable):
            return self._skip(value.reason)
        return self._take(self._at + len(line))

    def _take(self, end: int, at_ms: float | None = None, type: str = "") -> Found:
        text, repaired = self._text[self._at : end], 0
        if not text.isascii():
            text, repaired = _INVALID_BYTE.subn("\ufffd", text)
        found = Found(self._line, text.encode(), at_ms, type, bool(repaired))
        self._move_to(end)
        return found

    def _wait(self) -> Broken | None:
        if len(self._text) - self._at < MAX_VALUE_BYTES:
            return None
        return self._skip(f"the event is longer than {MAX_VALUE_BYTES // 2**20} MiB")

    def _skip(self, reason: str) -> Broken:
        if _OPENS_BLOCK.match(self._text, self._at):
            self._resume_at = re.compile(rf"\n[ \t]{{0,{min(self._column, 200)}}}\{{")
        else:
            self._resume_at = _NEXT_LINE
            if self._column > 200:
                reason += "; the rest of the line was skipped"
        return Broken(self._line, reason)

    def _explain(self, error: json.JSONDecodeError) -> str:
        lines_on = self._text.count("\n", self._at, error.pos)
        is_block = _OPENS_BLOCK.match(self._text, self._at)
        cut_short = error.pos >= len(self._text) or self._text[error.pos] in "\r\n"
        if cut_short or (lines_on and not is_block):
            return "invalid JSON: it stops before the event is complete"
        problem = error.msg.removesuffix(" at").lower()
        if lines_on:
            return f"invalid JSON: {problem} on line {self._line + lines_on}"
        return f"invalid JSON: {problem} at character {self._column + error.pos - self._at + 1}"


def _type_of(value: dict[str, object]) -> str:
    name = value.get("type")
    if name is None and "meta" not in value:
        name = next((kind for key, kind in _OTLP_KEYS.items() if key in value), None)
    return name if isinstance(name, str) else ""


def _time_of(event: dict[str, object]) -> float | None:
    meta = event.get("meta")
    if not isinstance(meta, dict):
        return None
    at_ms = meta.get("wallClockMs", meta.get("recordedAtMs"))
    return at_ms if isinstance(at_ms, float) and 0 <= at_ms < MAX_NUMBER else None
