"""AG-UI over HTTP and a socket, as JSON, JSON Lines or server-sent events.

Two things are saved. The runs that a stream leaves open are saved by source and stream name, and a
request or socket that does not begin with a run continues them. A run that waits for a person is
saved by thread, and the thread's next run resumes it.
"""

import contextlib
import re
import secrets
from collections.abc import AsyncIterator
from typing import Any

from hub.ingest.dialects.ag_ui.events import Translator, started_threads, starts_run
from hub.ingest.dialects.ag_ui.run import OpenRun, Stream
from hub.ingest.dialects.base import Dialect, SourceQuery, state_key
from hub.ingest.frame import MAX_REFUSALS, ParsedFrame
from hub.parsing.decode import Json, read_values, to_text
from hub.wire.base import UnavailableError
from hub.wire.frames import Refusal

_SSE_FIELD = re.compile(rb"\s{0,64}(?:data|event|id|retry)?:")


class AgUiQuery(SourceQuery):
    agent: str | None = None
    stream: str | None = None


class AgUi(Dialect):
    """Take AG-UI events, as JSON, JSON Lines or server-sent events."""

    name = "ag-ui"
    path, socket_path = "/api/ag-ui", "/ws/ag-ui"
    query_type = AgUiQuery
    takes = list[Json]

    _stream: Stream | None = None
    _stream_is_saved = False
    # How many events came in the earlier parts of this request.
    _offset = 0

    async def receive(self, data: bytes) -> None:
        async with self._translating(data) as (frame, paused):
            stored = await self.commit(frame, len(data), paused | self._stream_state())
        self.result.accepted += stored.accepted
        listed = [refusal for refusal in stored.rejected if refusal.index is not None]
        self.result.rejected += [Refusal(self._offset + (r.index or 0), r.reason) for r in listed]
        del self.result.rejected[MAX_REFUSALS:]
        self.result.notices = stored.notices or self.result.notices
        self._offset += frame.accepted + frame.refused

    async def receive_early(self, pending: bytearray, new: int) -> None:
        """Server-sent events are applied as they come. Any other form waits for its end."""
        start = max(0, len(pending) - new - 3)
        end = max(pending.rfind(b"\n\n", start), pending.rfind(b"\r\n\r\n", start))
        if end >= 0 and _SSE_FIELD.match(pending):
            await self.receive(bytes(pending[:end]))
            del pending[: end + 2]

    async def read(self, data: bytes | str) -> ParsedFrame:
        """A socket holds its own state, so only a run's start or end waits for the disk."""
        before = self._open_run_ids()
        data = data.encode() if isinstance(data, str) else data
        async with self._translating(data) as (frame, paused):
            if paused or self._open_run_ids() != before:
                # In an outage the socket must stay open, and can go on from what it holds.
                with contextlib.suppress(UnavailableError):
                    await self.commit(ParsedFrame(), 0, paused | self._stream_state())
        return frame

    @contextlib.asynccontextmanager
    async def _translating(self, data: bytes) -> AsyncIterator[tuple[ParsedFrame, Json]]:
        """Gives the events and the changed states of paused runs, and holds their keys."""
        values = await self.hub.offload(len(data), read_events, data)
        threads = {self._thread_key(thread): thread for thread in started_threads(values)}
        kinds: dict[str, type] = dict.fromkeys(threads, OpenRun)
        if self._stream is None and values and not starts_run(values[0]):
            kinds[self._stream_key()] = Stream
        async with self.hold(kinds) as saved:
            if continued := saved.pop(self._stream_key(), None):
                self._stream, self._stream_is_saved = continued, True
            stream = self._stream or Stream()
            self._stream = stream if values else self._stream
            paused = {threads[key]: run for key, run in saved.items() if run}
            translator = Translator(stream.runs, paused, self.query.agent, secrets.token_hex(8))
            frame = await self.parse(len(data), values, translator.translate)
            yield frame, {self._thread_key(thread): run for thread, run in paused.items()}

    def _open_run_ids(self) -> list[str]:
        return [run.meta.run_id for run in self._stream.runs] if self._stream else []

    def _stream_state(self) -> Json:
        was_saved, self._stream_is_saved = self._stream_is_saved, bool(self._open_run_ids())
        if self._stream_is_saved:
            return {self._stream_key(): self._stream}
        # A whole run leaves alone what another request of this source has left open.
        return {self._stream_key(): None} if was_saved else {}

    def _stream_key(self) -> str:
        return state_key(self.name, self.source, self.query.stream)

    def _thread_key(self, thread: str) -> str:
        """By agent and thread, which is how the engine finds a run to resume.

        A token that is limited to some sources has threads of its own, out of the others' way.
        """
        return state_key("ag-ui-thread", self.query.agent or self.source, thread, *self.hub.sources)


def read_events(data: bytes) -> list[Any]:
    """The values in a frame or a body, with `Unreadable` for broken ones."""
    data = to_text(data).encode()
    if not _SSE_FIELD.match(data):
        return read_values(data)
    values: list[Any] = []
    lines: list[bytes] = []
    for line in [*data.splitlines(), b""]:
        if line.startswith(b"data:"):
            lines.append(line[5:])
        elif lines and not line.strip():
            text, lines = b"\n".join(lines).strip(), []
            values += read_values(text) if text != b"[DONE]" else []
    return values
