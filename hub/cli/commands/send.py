"""`livehub send`: events or OTLP traces, from a file or a pipe."""

import gzip
import os
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from io import BufferedReader, FileIO, RawIOBase
from pathlib import Path
from typing import Any

from rich.progress import DownloadColumn

from hub.cli.display.terminal import progress, say
from hub.cli.options import FileName, Flag
from hub.cli.remote import LOCAL, Remote
from hub.cli.transfer.eventfile import OTHER_SIGNAL, TRACES, Broken, Found, read_events
from hub.cli.transfer.files import open_input
from hub.cli.transfer.ingest import IngestConnection
from hub.cli.transfer.numbering import Numbering
from hub.cli.transfer.traces import TraceSender, is_protobuf
from hub.ingest.dialects import agentfootprint
from hub.parsing.units import counted
from hub.wire.base import InvalidInputError
from hub.wire.events import NATIVE_TYPES

_CHUNK_BYTES = 256 * 1024
# The hub lists at most this many refusals in one answer.
_MAX_BATCH_EVENTS = 1000
_MAX_WARNINGS = 10
_GZIP = b"\x1f\x8b"


def send(
    file: FileName,
    /,
    *,
    source: str | None = None,
    pace: Flag = False,
    remote: Remote = LOCAL,
) -> None:
    """Send events or OTLP traces from a file, or from standard input.

    Parameters
    ----------
    file
        JSON Lines, an array or pretty-printed events; or OTLP, as JSON or protobuf.
        It may be compressed with gzip. `-` is standard input.
    source
        The source to send as. By default, the file's name without its extension, or a
        trace's own `service.name`.
    pace
        Keep the recorded gaps between events, instead of sending them at once.
    """
    name = source or ("stdin" if file == "-" else Path(file).stem)
    with open_input(file) as raw, ExitStack() as stack:
        is_pipe = not raw.seekable()

        # Traces need no socket, which would show as a source of its own.
        @cache
        def connection() -> IngestConnection:
            return stack.enter_context(IngestConnection(remote, name, is_pipe=is_pipe))

        if is_pipe:
            connection()
        tally = _Tally(connection, TraceSender(remote, source))
        try:
            with _contents(raw) as stream:
                _send_all(stream, tally, pace=pace)
        except BaseException:
            if tally.last_line:
                say(f"Stopped after line {tally.last_line:,}. {tally.summary}", stderr=True)
            raise
    say(tally.summary)
    if tally.refused or tally.traces.refused:
        raise SystemExit(1)


def _send_all(stream: BufferedReader | gzip.GzipFile, tally: "_Tally", *, pace: bool) -> None:
    if is_protobuf(stream.peek(_CHUNK_BYTES)):
        tally.traces.send_protobuf(stream)
        return
    groups = read_events(iter(partial(stream.read1, _CHUNK_BYTES), b""))
    for group in _paced(groups) if pace else groups:
        for start in range(0, len(group), _MAX_BATCH_EVENTS):
            tally.send(group[start : start + _MAX_BATCH_EVENTS])


@contextmanager
def _contents(raw: FileIO) -> Iterator["BufferedReader[Any] | gzip.GzipFile"]:
    """What a file holds, unpacked, with a bar that shows how much has been read."""
    with progress(DownloadColumn(), hidden=raw.isatty()) as bar:
        task = bar.add_task("Sending", total=os.fstat(raw.fileno()).st_size or None)
        stream = BufferedReader(_Counted(raw, partial(bar.advance, task)), _CHUNK_BYTES)
        try:
            yield gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == _GZIP else stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InvalidInputError(f"This gzip file is damaged: {error}.") from None


class _Counted(RawIOBase):
    def __init__(self, raw: FileIO, advance: Callable[[int], None]) -> None:
        self._raw, self._advance = raw, advance

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._raw.readinto(buffer) or 0
        self._advance(count)
        return count


def _paced(groups: Iterable[list[Found | Broken]]) -> Iterator[list[Found | Broken]]:
    """The same events, each held until as long after the first as it was recorded."""
    first: tuple[float, float] | None = None
    for group in groups:
        ready: list[Found | Broken] = []
        for item in group:
            if isinstance(item, Found) and item.at_ms is not None:
                first = first or (time.monotonic(), item.at_ms)
                due = first[0] + (item.at_ms - first[1]) / 1000
                if due > time.monotonic():
                    yield ready
                    ready = []
                while (left := due - time.monotonic()) > 0:
                    time.sleep(min(left, 3600))
            ready.append(item)
        yield ready


def _warning(event: Found) -> str | None:
    """What is probably a mistake, though the hub takes it."""
    if event.repaired:
        return "is not UTF-8. Such bytes are sent as U+FFFD: save the file as UTF-8."
    name = event.type
    if name == OTHER_SIGNAL:
        return "holds logs or metrics. Only traces are sent."
    if (
        name not in ("", TRACES)
        and name not in NATIVE_TYPES
        and not name.startswith(agentfootprint.PREFIX)
    ):
        return f"has the unknown type {name[:80]!r}, which changes no state."
    return None


class _Tally:
    """Sends events, counts those that the hub took, and names the line of each that it refused."""

    def __init__(self, connection: Callable[[], IngestConnection], traces: TraceSender) -> None:
        self._connection, self.traces = connection, traces
        self._numbering = Numbering()
        self._warnings: set[str] = set()
        self.accepted = self.repeated = self.refused = self.last_line = 0

    @property
    def summary(self) -> str:
        repeated = f"{self.repeated:,} already there, " if self.repeated else ""
        events = f"{counted(self.accepted, 'event')} accepted, {repeated}{self.refused:,} refused."
        if not (self.traces.requests or self.traces.refused):
            return events
        return (
            f"{events} {self.traces.summary}"
            if self.accepted or self.repeated or self.refused
            else self.traces.summary
        )

    def send(self, items: list[Found | Broken]) -> None:
        found = [item for item in items if isinstance(item, Found)]
        for item in found:
            if item.type == TRACES:
                self.traces.send_json(item.line, item.text)
        events = [item for item in found if item.type not in (TRACES, OTHER_SIGNAL)]
        events = list(map(self._numbering.numbered, events))
        refused = list(self._connection().store(events)) if events else []
        repeated = self._connection().take_repeated() if events else 0
        self.repeated += repeated
        self.accepted += len(events) - len(refused) - repeated
        for line, reason in sorted([*refused, *(i for i in items if isinstance(i, Broken))]):
            self.refused += 1
            say(f"line {line}: {reason}", stderr=True)
        for event in found:
            warning = _warning(event)
            if warning and warning not in self._warnings and len(self._warnings) < _MAX_WARNINGS:
                self._warnings.add(warning)
                say(f"Warning: line {event.line} {warning}", stderr=True)
        self.last_line = items[-1].line
