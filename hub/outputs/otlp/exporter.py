"""Posts each ended run to a collector, until it is taken or given up.

- No run is forgotten. The cursor passes a run only in the record that logs it as taken or as given
  up. So both survive a crash, and any node of a cluster can go on from them.
- No run blocks the rest. A batch that fails is halved, and waits behind the others.
- Every attempt reads history again, so a run that has been deleted is not sent. One request is in
  memory at a time, so a dead collector delays nothing and costs nothing.
"""

import asyncio
import logging
import random
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from hub.engine.records import Exported, Record
from hub.engine.state import State
from hub.history.query.runs import endings
from hub.outputs.otlp import spans
from hub.outputs.otlp.collector import Answer, Collector
from hub.settings import ProjectSettings
from hub.wire.base import InvalidInputError

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_FIRST_RETRY_SECONDS = 0.5
_MAX_RETRY_SECONDS = 30
# Paces refusals, so that a collector's bad moment gives up a few runs and not a whole backlog.
_REFUSAL_PAUSE_SECONDS = 0.25
_MAX_QUEUED_RUNS = 200
# How often a run may fail alone, with other requests taken in between, before it is given up.
_MAX_FAILURES = 5

Read = Callable[..., Awaitable[Any]]
Commit = Callable[[Record], Awaitable[object]]


@dataclass(eq=False)
class _QueuedRun:
    ending: endings.Ending
    is_resend: bool = False
    # The spans that have had a final answer, and so are left out of the next attempt.
    answered: set[bytes] = field(default_factory=set)
    rejected_spans: int = 0
    # Why the collector lacks some of it, or may.
    problem: str | None = None
    failures: int = 0
    # How many requests the collector had taken when this run last failed.
    failed_at: int | None = None


class Exporter:
    def __init__(
        self,
        settings: ProjectSettings,
        state: State,
        read: Read,
        commit: Commit,
        clock: Callable[[], int],
    ) -> None:
        self._settings, self._state = settings, state
        self._read, self._commit, self._clock = read, commit, clock

    async def run(self) -> None:
        """It may be cancelled at any time, and run again on any node."""
        while True:
            try:
                collector = await asyncio.to_thread(Collector, self._settings, self._clock)
                async with collector:
                    # Once this is applied, so is all the progress that anyone logged before it.
                    await self._commit(Exported(error=self._state.export.error))
                    content = self._settings.otlp_export_content
                    await _Queue(collector, content, self._state, self._read, self._commit).run()
            except InvalidInputError as error:
                logger.warning("Cannot export runs over OTLP: %s.", error)
                await self._commit(Exported(error=str(error)))
            except Exception:
                logger.exception("The OTLP export stopped, and will start again.")
                await self._commit(Exported(error="the hub failed to export; its log says why"))
            await asyncio.sleep(_MAX_RETRY_SECONDS)


class _Queue:
    """The runs that this node is sending, in batches. The rest wait in history."""

    def __init__(
        self, collector: Collector, content: bool, state: State, read: Read, commit: Commit
    ) -> None:
        self._collector, self._content = collector, content
        self._state, self._read, self._commit = state, read, commit
        self._batches: deque[list[_QueuedRun]] = deque()
        self._after = endings.past(state.export.through)
        self._queued_through = self._after.position
        self._requests_taken = 0
        self._delay = _FIRST_RETRY_SECONDS

    async def run(self) -> None:
        while True:
            has_more = await self._refill()
            if self._batches:
                await self._attempt(self._batches.popleft())
            if not self._batches and not has_more:
                await asyncio.sleep(_POLL_SECONDS)

    def _queued(self) -> list[_QueuedRun]:
        return [run for batch in self._batches for run in batch]

    async def _refill(self) -> bool:
        """Put new runs ahead of those that have failed. True if history may have more."""
        queued = self._queued()
        room = _MAX_QUEUED_RUNS - len(queued)
        if room == 0:
            return True
        due, self._queued_through = await self._read(endings.following, self._after, room)
        batch = [_QueuedRun(ending) for ending in due]
        if due:
            self._after = due[-1]
        if self._state.export.resend:
            skip = [run.ending.n for run in queued + batch]
            wanted = self._state.export.resend
            again = await self._read(endings.among, wanted, skip, room - len(batch))
            batch += [_QueuedRun(ending, is_resend=True) for ending in again]
        if batch:
            self._batches.appendleft(batch)
        return len(batch) == room

    async def _attempt(self, batch: list[_QueuedRun]) -> None:
        answer = await self._send(batch)
        if answer is None:
            await self._settle(batch)
        elif answer.outcome == "refused":
            self._batches.extendleft(reversed(_halves(batch)))
        elif answer.outcome == "unavailable":
            self._batches.appendleft(batch)
            await self._back_off(answer)
        elif len(batch) == 1 and self._fails_alone(batch[0]):
            batch[0].problem = answer.error
            await self._settle(batch)
        else:
            self._batches.extend(_halves(batch))
            await self._back_off(answer)

    def _fails_alone(self, run: _QueuedRun) -> bool:
        """Count a failure. In an outage nothing is taken, so no run is given up for it."""
        if run.failed_at != self._requests_taken:
            run.failed_at = self._requests_taken
            run.failures += 1
        return run.failures >= _MAX_FAILURES

    async def _send(self, batch: list[_QueuedRun]) -> Answer | None:
        """Post what has had no final answer. Returns the answer that stopped it, if one did."""
        runs = {run.ending.id: run for run in batch}
        reader = spans.SpanReader(runs, self._content)
        while part := await self._read(reader.take):
            unanswered = [each for each in part if each.span.span_id not in runs[each.run].answered]
            requests = [unanswered] if unanswered else []
            while requests:
                request = requests.pop()
                body = await asyncio.to_thread(spans.encode_request, request)
                answer = await self._collector.post(body)
                if answer.outcome == "taken":
                    self._requests_taken += 1
                    self._delay = _FIRST_RETRY_SECONDS
                    _note_final(answer, request, runs)
                elif answer.outcome != "refused" or len(batch) > 1:
                    return answer
                elif len(request) > 1:
                    requests += reversed(_halves(request))
                else:
                    _note_final(answer._replace(rejected_spans=1), request, runs)
        return None

    async def _settle(self, batch: list[_QueuedRun]) -> None:
        given_up = [run for run in batch if run.problem]
        taken = [run for run in batch if not run.problem]
        waiting = [run.ending.position - 1 for run in self._queued() if not run.is_resend]
        export = self._state.export
        if given_up:
            logger.warning(
                "The OTLP export gave up %d run(s), first %s: %s.",
                len(given_up),
                given_up[0].ending.id,
                given_up[0].problem,
            )
        elif export.error:
            logger.info("The OTLP export is working again.")
        record = Exported(
            through=min([self._queued_through, *waiting]),
            # A run that was deleted while it waited has had no answer.
            runs=sum(1 for run in taken if run.answered),
            rejected_spans=sum(run.rejected_spans for run in batch),
            taken=[run.ending.n for run in taken] if export.given_up or export.resend else [],
            given_up=[run.ending.n for run in given_up],
            reason=given_up[-1].problem if given_up else None,
        )
        await self._commit(record)
        if given_up:
            await asyncio.sleep(_REFUSAL_PAUSE_SECONDS)

    async def _back_off(self, answer: Answer) -> None:
        if answer.error != self._state.export.error:
            logger.warning("Cannot export runs over OTLP: %s. Retrying.", answer.error)
            await self._commit(Exported(error=answer.error))
        await asyncio.sleep(max(self._delay * random.uniform(0.5, 1), answer.pause_ms / 1000))
        self._delay = min(2 * self._delay, _MAX_RETRY_SECONDS)


def _note_final(
    answer: Answer, request: list[spans.SourceSpan], runs: dict[str, _QueuedRun]
) -> None:
    if answer.message:
        logger.warning("The OTLP collector says: %r", answer.message[:500])
    runs[request[0].run].rejected_spans += min(answer.rejected_spans, len(request))
    for each in request:
        runs[each.run].answered.add(each.span.span_id)
        # A partial success does not say which spans were rejected, so each run may lack some.
        if answer.rejected_spans:
            runs[each.run].problem = answer.error or "rejected some spans"


def _halves(items: list[Any]) -> list[list[Any]]:
    middle = len(items) // 2
    return [items[:middle], items[middle:]] if middle else [items]
