"""`livehub send`: events from a file or a pipe."""

import os
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from io import FileIO
from pathlib import Path

from rich.progress import DownloadColumn

from hub.cli.display.terminal import progress, say
from hub.cli.options import FileName, Flag
from hub.cli.remote import LOCAL, Remote
from hub.cli.transfer.eventfile import Broken, Found, read_events
from hub.cli.transfer.files import open_input
from hub.cli.transfer.ingest import IngestConnection
from hub.ingest.dialects import agentfootprint
from hub.parsing.units import counted
from hub.wire.events import NATIVE_TYPES

_CHUNK_BYTES = 256 * 1024
# The hub lists at most this many refusals in one answer.
_MAX_BATCH_EVENTS = 1000
_MAX_WARNINGS = 10


def send(
    file: FileName,
    /,
    *,
    source: str | None = None,
    pace: Flag = False,
    remote: Remote = LOCAL,
) -> None:
    """Send events from a file, or from standard input.

    Parameters
    ----------
    file
        JSON Lines, an array or pretty-printed events. `-` is standard input.
    source
        The source to send as. By default, the file's name without its extension.
    pace
        Keep the recorded gaps between events, instead of sending them at once.
    """
    name = source or ("stdin" if file == "-" else Path(file).stem)
    with (
        open_input(file) as stream,
        IngestConnection(remote, name, is_pipe=not stream.seekable()) as connection,
        closing(_chunks(stream)) as chunks,
    ):
        tally = _Tally(connection)
        groups = read_events(chunks)
        try:
            for group in _paced(groups) if pace else groups:
                for start in range(0, len(group), _MAX_BATCH_EVENTS):
                    tally.send(group[start : start + _MAX_BATCH_EVENTS])
        except BaseException:
            if tally.accepted or tally.refused:
                say(f"Stopped after line {tally.last_line:,}. {tally.summary}", stderr=True)
            raise
    say(tally.summary)
    if tally.refused:
        raise SystemExit(1)


def _chunks(stream: FileIO) -> Generator[bytes]:
    with progress(DownloadColumn(), hidden=stream.isatty()) as bar:
        task = bar.add_task("Sending", total=os.fstat(stream.fileno()).st_size or None)
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk
            bar.advance(task, len(chunk))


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
    if name and name not in NATIVE_TYPES and not name.startswith(agentfootprint.PREFIX):
        return f"has the unknown type {name[:80]!r}, which changes no state."
    return None


class _Tally:
    """Sends events, counts those that the hub took, and names the line of each that it refused."""

    def __init__(self, connection: IngestConnection) -> None:
        self._connection = connection
        self._warnings: set[str] = set()
        self.accepted = self.refused = self.last_line = 0

    @property
    def summary(self) -> str:
        return f"{counted(self.accepted, 'event')} accepted, {self.refused:,} refused."

    def send(self, items: list[Found | Broken]) -> None:
        events = [item for item in items if isinstance(item, Found)]
        refused = list(self._connection.store(events))
        self.accepted += len(events) - len(refused)
        for line, reason in sorted([*refused, *(i for i in items if isinstance(i, Broken))]):
            self.refused += 1
            say(f"line {line}: {reason}", stderr=True)
        for event in events:
            warning = _warning(event)
            if warning and warning not in self._warnings and len(self._warnings) < _MAX_WARNINGS:
                self._warnings.add(warning)
                say(f"Warning: line {event.line} {warning}", stderr=True)
        self.last_line = items[-1].line
