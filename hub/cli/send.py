"""`livehub send`: events from a file or a pipe."""

import os
import secrets
import sys
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from io import FileIO
from pathlib import Path
from typing import Annotated

import httpx2
from cyclopts import Parameter
from rich.progress import DownloadColumn

from hub.cli.eventfile import Broken, Found, read_events
from hub.cli.options import Flag
from hub.cli.remote import LOCAL, Api, Remote, query_text
from hub.cli.terminal import counted, progress, say
from hub.dialects import agentfootprint
from hub.wire.base import InvalidInputError
from hub.wire.events import NATIVE_TYPES
from hub.wire.frames import IngestResult

_CHUNK_BYTES = 256 * 1024
# The hub lists at most this many refusals in one answer.
_BATCH_EVENTS = 1000
_RETRY_FOR_S = 30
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
    with _opened(file) as stream, remote.connect() as api, closing(_chunks(stream)) as chunks:
        sender = _Sender(api, name)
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
    """Posts numbered batches, so that one can be sent again and still count once."""

    def __init__(self, api: Api, source: str) -> None:
        self._api = api
        self._source = query_text(source)
        self._epoch = secrets.token_hex(8).encode()
        self._seq = 0
        self._has_answered = False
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
        self._seq += 1
        texts = b",".join(event.text for event in events)
        response = self._post(
            b'{"epoch":"%b","seq":%d,"events":[%b]}' % (self._epoch, self._seq, texts)
        )
        if response.status_code == 413:
            if len(events) == 1:
                return [
                    Broken(events[0].line, f"at {len(texts):,} bytes it is over the hub's limit")
                ]
            half = len(events) // 2
            return self._deliver(events[:half]) + self._deliver(events[half:])
        if response.status_code != 400 or b'"rejected"' not in response.content:
            self._api.check(response)
        result = self._api.read(response, IngestResult)
        for notice in result.notices or ():
            say(f"The hub advises: {notice}", stderr=True)
        reasons = {refusal.index: refusal.reason for refusal in result.rejected}
        # A refusal without an index is of the whole batch.
        whole = None if result.accepted else reasons.get(None)
        return [
            Broken(event.line, reason)
            for index, event in enumerate(events)
            if (reason := reasons.get(index, whole))
        ]

    def _post(self, body: bytes) -> httpx2.Response:
        """Once the hub has answered, a restart of it is waited out."""
        give_up_at = time.monotonic() + (_RETRY_FOR_S if self._has_answered else 0)
        while True:
            try:
                response = self._api.client.post(
                    "/api/events", params={"source": self._source}, content=body
                )
            except httpx2.TransportError:
                if time.monotonic() >= give_up_at:
                    raise
            else:
                if response.status_code not in (502, 503, 504) or time.monotonic() >= give_up_at:
                    self._has_answered = True
                    return response
            time.sleep(0.25)
