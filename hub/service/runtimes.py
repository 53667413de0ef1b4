"""Feeds the hub from the dialects that need state, which it keeps for them as memos."""

import asyncio
import contextlib
import hashlib
import json
import secrets
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from typing import Any

from hub.dialects import ag_ui, ag_ui_body, claude_code, otlp
from hub.dialects.memo import read_memo, write_memo
from hub.dialects.otlp_body import read_export
from hub.dialects.reader import Frame
from hub.log import UnavailableError
from hub.service.hub import Hub
from hub.wire.base import InvalidInputError
from hub.wire.frames import IngestResult, Refusal
from hub.wire.spans import Json, Span

Memos = dict[str, str | None]


def _key(dialect: str, *names: str | None) -> str:
    """Short, and free of what producers wrote."""
    return f"{dialect}:{hashlib.sha256(json.dumps(names).encode()).hexdigest()[:24]}"


@contextlib.asynccontextmanager
async def _holding(hub: Hub, keys: Iterable[str]) -> AsyncIterator[Memos]:
    async with contextlib.AsyncExitStack() as held:
        # In one order everywhere, so that two requests cannot wait for each other.
        yield {
            key: await held.enter_async_context(hub.ingest.dialect_state(key))
            for key in sorted(set(keys))
        }


async def take_hook(hub: Hub, body: bytes) -> None:
    """Claude Code is never told of a problem, so an operator is."""
    try:
        hook = claude_code.read_hook(body)
        key = _key(claude_code.SOURCE, hook.session_id)
        async with hub.ingest.dialect_state(key) as saved:
            session = read_memo(saved, claude_code.Session) or claude_code.Session()
            events = claude_code.translate(hook, session, secrets.token_hex(8))
            memo = None if hook.hook_event_name == "SessionEnd" else write_memo(session)
            await hub.ingest.commit_objects(claude_code.SOURCE, events, {key: memo})
    except (InvalidInputError, UnavailableError) as error:
        hub.ingest.note_refused(claude_code.SOURCE, str(error))


async def take_traces(hub: Hub, body: bytes, form: str | None, source: str | None) -> list[str]:
    """Store an OTLP export. Returns a reason for each span that was refused."""
    # Even a small one: the first loads the protobuf library.
    export = await asyncio.to_thread(read_export, body, form)
    if export.refusals:
        hub.ingest.note_refused(source or otlp.SOURCE, export.refusals[0])
    by_source: dict[str, dict[str, list[Span]]] = defaultdict(lambda: defaultdict(list))
    for service, span in export.spans:
        name = source or (service or otlp.SOURCE)[: hub.settings.max_id]
        by_source[name][_key(otlp.SOURCE, name, span.trace_id)].append(span)
    refused: dict[str, str] = {}
    for name, traces in by_source.items():
        async with _holding(hub, traces) as saved:
            caused, memos = await hub.ingest.offload(len(body), _translate_traces, traces, saved)
            if not memos:
                continue
            result = await hub.ingest.commit_objects(name, [event for _, event in caused], memos)
        for refusal in result.rejected:
            if refusal.index is not None:
                refused.setdefault(caused[refusal.index][0].run_id, refusal.reason)
    return [*export.refusals, *refused.values()]


def _translate_traces(
    traces: dict[str, list[Span]], saved: Memos
) -> tuple[list[tuple[Span, Json]], Memos]:
    caused: list[tuple[Span, Json]] = []
    memos: Memos = {}
    for key, spans in traces.items():
        events, memo = otlp.translate(spans, saved[key])
        if memo is not None:
            caused += events
            memos[key] = memo
    return caused, memos


class AgUiStream:
    """One request's or one socket's AG-UI events.

    One that does not begin with a run continues what its source and stream name last left open.
    """

    def __init__(self, hub: Hub, source: str, agent: str | None, name: str | None) -> None:
        self._hub, self._source, self._agent = hub, source, agent
        self._key = _key(ag_ui.SOURCE, source, name)
        self._stream: ag_ui.Stream | None = None
        self._has_memo = False
        self._taken = 0
        self.result = IngestResult(0, [])

    async def ingest(self, data: bytes) -> None:
        """Store the next part of a request, and add it to `result`."""
        async with self._translating(data) as (done, count):
            stored = await self._hub.ingest.commit_objects(
                self._source, done.events, self._memos(done)
            )
        if done.refusals:
            self._hub.ingest.note_refused(self._source, next(iter(done.refusals.values())))
        refusals = done.in_order_sent(stored.rejected)
        self.result.accepted += count - len(refusals)
        self.result.rejected += [Refusal(self._taken + i, why) for i, why in refusals.items()]
        del self.result.rejected[ag_ui.MOST_REFUSALS :]
        self.result.notices = stored.notices or self.result.notices
        self._taken += count

    async def frame(self, data: bytes) -> Frame:
        """A socket's next frame. Only a run's start or end waits for the disk."""
        before = self._open_runs()
        async with self._translating(data) as (done, _):
            if done.paused or self._open_runs() != before:
                # The socket holds its own state, so it can go on without the memos.
                with contextlib.suppress(UnavailableError):
                    await self._hub.ingest.commit_objects(self._source, [], self._memos(done))
        native = await self._hub.ingest.offload(
            len(data), self._hub.ingest.reader.read_objects, done.events
        )
        origins = [done.origins[index] for index in native.indexes or ()]
        frame = Frame(native.events, native.numbering, indexes=origins)
        for index, reason in done.in_order_sent(native.refusals).items():
            frame.refuse(index, reason)
        return frame

    def _open_runs(self) -> list[str]:
        return [run.meta["runId"] for run in self._stream.runs] if self._stream else []

    @contextlib.asynccontextmanager
    async def _translating(self, data: bytes) -> AsyncIterator[tuple[ag_ui.Translation, int]]:
        values: list[Any] = await self._hub.ingest.offload(len(data), ag_ui_body.read_events, data)
        continues = self._stream is None and bool(values) and not ag_ui.starts_run(values[0])
        threads = {self._thread_key(thread): thread for thread in ag_ui.started_threads(values)}
        async with _holding(self._hub, [*threads, self._key] if continues else threads) as saved:
            if continues:
                self._stream = read_memo(saved[self._key], ag_ui.Stream)
                self._has_memo = self._stream is not None
            stream = self._stream or ag_ui.Stream()
            self._stream = stream if values else self._stream
            runs = ((thread, read_memo(saved[key], ag_ui.Run)) for key, thread in threads.items())
            paused = {thread: run for thread, run in runs if run}
            done = await self._hub.ingest.offload(
                len(data), ag_ui.translate, values, stream, paused, self._agent
            )
            yield done, len(values)

    def _memos(self, done: ag_ui.Translation) -> Memos:
        memos: Memos = {
            self._thread_key(thread): write_memo(run) if run else None
            for thread, run in done.paused.items()
        }
        is_open = bool(self._open_runs())
        # A whole run leaves alone what another request of this source has left open.
        if is_open or self._has_memo:
            memos[self._key] = write_memo(self._stream) if is_open else None
        self._has_memo = is_open
        return memos

    def _thread_key(self, thread: str) -> str:
        """By runner, as the hub finds a run to resume."""
        return _key("ag-ui-thread", self._agent or self._source, thread)
