"""Serves one target until cancelled. All that it must remember is in the log."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from hub.engine.records import Delivered
from hub.engine.state import Progress
from hub.notify.outbox import Feed, Item, Outbox
from hub.notify.schedules import Grouped, OneByOne, Schedule
from hub.notify.targets import Target
from hub.notify.transport import Transport

logger = logging.getLogger(__name__)

_MOST_A_TAKE = 500


class Courier:
    def __init__(
        self,
        target: Target,
        transport: Transport,
        feed: Feed,
        progress: Progress,
        save: Callable[[Delivered], Awaitable[object]],
        clock: Callable[[], int],
    ) -> None:
        self._target, self._transport, self._feed = target, transport, feed
        self._save, self._clock = save, clock
        self._outbox = Outbox(target, feed, progress)
        kind = OneByOne if target.kind == "webhook" else Grouped
        self._schedule: Schedule = kind(progress.paused_until)
        self._may_send, self._has_room, self._has_news = (asyncio.Event() for _ in range(3))
        self._complained = False

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_filled())
            group.create_task(self._keep_saved())
            while True:
                self._may_send.clear()
                while items := self._schedule.take(self._clock()):
                    group.create_task(self._attempt(items))
                at = self._schedule.next_at()
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(None if at is None else (at - self._clock()) / 1000):
                        await self._may_send.wait()

    async def _keep_filled(self) -> None:
        outbox, schedule = self._outbox, self._schedule
        while True:
            if not outbox.has_more:
                await self._feed.wait_past(outbox.through)
                if not outbox.has_more:
                    return  # The hub is stopping.
            while schedule.room <= 0:
                self._has_room.clear()
                await self._has_room.wait()
            schedule.add(await outbox.take(min(schedule.room, _MOST_A_TAKE)), self._clock())
            self._may_send.set()
            self._has_news.set()
            await asyncio.sleep(0)

    async def _keep_saved(self) -> None:
        while True:
            await self._has_news.wait()
            self._has_news.clear()
            if record := self._outbox.unsaved(self._schedule.paused_until):
                await self._save(record)

    async def _attempt(self, items: list[Item]) -> None:
        failure = await self._transport.send([self._outbox.letter(item) for item in items])
        now, error = self._clock(), failure.reason if failure else None
        for item in items:
            item.attempts += 1
        retry_at = self._schedule.report(items, failure, now)
        for item in items:
            self._outbox.note(item, error, now, retry_at)
        self._log(items[0], error, retry_at)
        self._may_send.set()
        self._has_news.set()
        self._has_room.set()

    def _log(self, item: Item, error: str | None, retry_at: int | None) -> None:
        label = self._target.label
        if error and retry_at is None:
            logger.error("Gave up on alert change %d for %s: %s.", abs(item.n), label, error)
        elif error and not self._complained:
            logger.warning("Cannot deliver to %s: %s. Retrying.", label, error)
        elif self._complained and not error:
            logger.info("Delivering to %s again.", label)
        self._complained = error is not None
