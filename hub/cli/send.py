"""`livehub send`: events from a file or a pipe."""

import os
import sys
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from io import FileIO
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from rich.progress import DownloadColumn

from hub.cli.eventfile import Broken, Found, read_events
from hub.cli.options import Flag
from hub.cli.remote import LOCAL, Remote
from hub.cli.terminal import counted, progress, say
from hub.cli.uplink import Uplink
from hub.dialects import agentfootprint
from hub.wire.base import InvalidInputError
from hub.wire.events import NATIVE_TYPES
from hub.wire.frames import Notice

_CHUNK_BYTES = 256 * 1024
# The hub lists at most this many refusals in one answer.
_BATCH_EVENTS = 1000
_MOST_DOUBTS = 10


def send(
    file: Annotated[str, Parameter(allow_leading_hyphen=True)],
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
        _opened(file) as stream,
        Uplink(remote, name) as uplink,
        closing(_chunks(stream)) as chunks,
    ):
        sender = _Sender(uplink)
        groups = read_events(chunks)
        try:
            for group in _paced(groups) if pace else groups:
                for start in range(0, len(group), _BATCH_EVENTS):
                    sender.send(group[start : start + _BATCH_EVENTS])
        except BaseException:
            if sender.accepted or sender.refused:
                say(f"Stopped after line {sender.last_line:,}. {sender.summary}", stderr=True)
            raise
    say(sender.summary)
    if sender.refused:
        raise SystemExit(1)


@contextmanager
def _opened(file: str) -> Iterator[FileIO]:
    # Unbuffered, so that a read returns whatever a pipe holds.
    try:
        stream = FileIO(sys.stdin.fileno(), closefd=False) if file == "-" else FileIO(file)
    except OSError as error:
        raise InvalidInputError(f"Cannot read {file!r}: {error.strerror}.") from None
    with stream:
        yield stream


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


def _doubt(event: Found) -> str | None:
    """What is probably a mistake, though the hub takes it."""
    if event.repaired:
        return "is not UTF-8. Such bytes are sent as U+FFFD: save the file as UTF-8."
    name = event.type
    if (
        isinstance(name, str)
        and name
        and name not in NATIVE_TYPES
        and not name.startswith(agentfootprint.PREFIX)
    ):
        return f"has the unknown type {name[:80]!r}, which changes no state."
    return None


class _Sender:
    """Keeps the count of what was taken, and says by line what was not."""

    def __init__(self, uplink: Uplink) -> None:
        self._uplink = uplink
        self._doubts: set[str] = set()
        self.accepted = self.refused = self.last_line = 0

    @property
    def summary(self) -> str:
        return f"{counted(self.accepted, 'event')} accepted, {self.refused:,} refused."

    def send(self, items: list[Found | Broken]) -> None:
        events = [item for item in items if isinstance(item, Found)]
        refused = self._deliver(events) if events else []
        self.accepted += len(events) - len(refused)
        for line, reason in sorted([*refused, *(i for i in items if isinstance(i, Broken))]):
            self.refused += 1
            say(f"line {line}: {reason}", stderr=True)
        for event in events:
            if (
                (doubt := _doubt(event))
                and doubt not in self._doubts
                and len(self._doubts) < _MOST_DOUBTS
            ):
                self._doubts.add(doubt)
                say(f"Warning: line {event.line} {doubt}", stderr=True)
        self.last_line = items[-1].line

    def _deliver(self, events: list[Found]) -> list[Broken]:
        texts = b",".join(event.text for event in events)
        if len(texts) > self._uplink.room:
            if len(events) == 1:
                reason = f"at {len(texts):,} bytes it is over the hub's limit"
                return [Broken(events[0].line, reason)]
            half = len(events) // 2
            return self._deliver(events[:half]) + self._deliver(events[half:])
        reasons: dict[int | None, str] = {}
        for answer in self._uplink.send(texts):
            if isinstance(answer, Notice):
                say(f"The hub advises: {answer.message}", stderr=True)
            else:
                reasons[answer.index] = answer.reason
        # A refusal without an index is of the whole batch.
        return [
            Broken(event.line, why)
            for index, event in enumerate(events)
            if (why := reasons.get(index, reasons.get(None)))
        ]
