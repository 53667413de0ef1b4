"""Posts each ended run to a collector, at least once.

It follows history and holds one request in memory, so a dead collector delays nothing and costs
nothing. Its cursor is a position in the log, and is logged there once the collector has taken all
before it. So it survives a crash, and any node of a cluster can go on from it.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable
from http.client import responses
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import httpx2

from hub.engine.records import Exported, Record
from hub.engine.state import State
from hub.history import endings
from hub.notify.webhook import explain_failure, retry_after
from hub.otlp_export import spans
from hub.settings import Settings
from hub.wire.hosts import is_local

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_TIMEOUT_SECONDS = 15
_FIRST_RETRY_SECONDS = 0.5
_MAX_RETRY_SECONDS = 30
_RUNS_A_ROUND = 200
_MAX_ANSWER_BYTES = 64 * 1024
_BAD_CONTENT = (400, 413, 422)


class _Answer(NamedTuple):
    # Shown to anyone who may read, so never text that the collector or a library wrote.
    error: str | None = None
    status: int = 0
    pause_ms: int = 0
    rejected: int = 0


class Exporter:
    def __init__(
        self,
        settings: Settings,
        state: State,
        read: Callable[..., Awaitable[Any]],
        commit: Callable[[Record], Awaitable[object]],
        clock: Callable[[], int],
    ) -> None:
        self._settings, self._state = settings, state
        self._read, self._commit, self._clock = read, commit, clock
        url = urlsplit(settings.otlp_export or "")
        self._url = url._replace(path=url.path.rstrip("/") or "/v1/traces").geturl()
        # A proxy's loopback is not this machine's.
        self._may_use_proxy = not is_local(url.hostname or "")

    async def run(self) -> None:
        """It may be cancelled at any time, and run again on any node."""
        headers = httpx2.Headers(self._settings.otlp_export_header)
        headers.update({"content-type": "application/x-protobuf", "user-agent": "livehub"})
        while True:
            try:
                # In a thread, because loading the certificates would hold up the loop.
                client = await asyncio.to_thread(
                    httpx2.AsyncClient, headers=headers, timeout=None, trust_env=self._may_use_proxy
                )
                async with client:
                    await self._follow(client)
            except Exception:
                logger.exception("The OTLP export stopped, and will start again.")
                await self._note_error("the hub failed to export; its log says why")
                await asyncio.sleep(_MAX_RETRY_SECONDS)

    async def _follow(self, client: httpx2.AsyncClient) -> None:
        # Once this is applied, so is all the progress that anyone logged before it.
        await self._commit(Exported(error=self._state.export.error))
        after = endings.past(self._state.export.through)
        while True:
            due, through = await self._read(endings.following, after, _RUNS_A_ROUND)
            reader = spans.SpanReader([each.id for each in due], self._settings.otlp_export_content)
            rejected = 0
            while due and (part := await self._read(reader.take)):
                rejected += await self._deliver(client, part)
            if due:
                after = due[-1]
                await self._commit(Exported(through, len(due), rejected))
            if len(due) < _RUNS_A_ROUND:
                await asyncio.sleep(_POLL_SECONDS)

    async def _deliver(self, client: httpx2.AsyncClient, part: list[spans.SourceSpan]) -> int:
        """Try until the collector has taken or refused each span. Returns how many it refused."""
        body, delay = await asyncio.to_thread(spans.encode_request, part), _FIRST_RETRY_SECONDS
        while (answer := await self._post(client, body)).error is not None:
            # A collector that refuses an empty request too is set up wrongly, and may be put right.
            if answer.status in _BAD_CONTENT and not (await self._post(client, b"")).error:
                if (half := len(part) // 2) == 0:
                    logger.warning(
                        "The collector refuses a span (%s), so it is skipped.", answer.error
                    )
                    return 1
                first = await self._deliver(client, part[:half])
                return first + await self._deliver(client, part[half:])
            await self._note_error(answer.error)
            await asyncio.sleep(max(delay, answer.pause_ms / 1000))
            delay = min(2 * delay, _MAX_RETRY_SECONDS)
        await self._note_error(None)
        return min(answer.rejected, len(part))

    async def _note_error(self, error: str | None) -> None:
        if error == self._state.export.error:
            return
        if error is None:
            logger.info("The OTLP export is working again.")
        else:
            logger.warning("Cannot export runs over OTLP: %s. Retrying.", error)
        await self._commit(Exported(error=error))

    async def _post(self, client: httpx2.AsyncClient, body: bytes) -> _Answer:
        content = b""
        try:
            async with (
                asyncio.timeout(_TIMEOUT_SECONDS),
                client.stream("POST", self._url, content=body) as response,
                contextlib.aclosing(response.aiter_raw()) as chunks,
            ):
                async for chunk in chunks:
                    if len(content := content + chunk) > _MAX_ANSWER_BYTES:
                        break
        except TimeoutError:
            return _Answer(f"no answer in {_TIMEOUT_SECONDS} s")
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
            return _Answer(explain_failure(error) or f"the request failed ({type(error).__name__})")
        if response.is_success:
            return _Answer(rejected=spans.rejected_spans(content))
        status = response.status_code
        pause = retry_after(response.headers.get("retry-after", ""), self._clock())
        return _Answer(f"answered {status} {responses.get(status, '')}".rstrip(), status, pause)
