"""Delivers to one target until cancelled.

All its progress is in the log, so it can be cancelled at any moment and started again on any node.
Reading changes, sending them and saving progress are separate tasks, so none waits for another.
"""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable

from hub.engine.alerts.summaries import as_of
from hub.engine.records import Delivered
from hub.engine.state import Progress
from hub.outputs.broadcast.alerts import AlertFeed
from hub.outputs.notify.backlog import Backlog
from hub.outputs.notify.schedules import ChatSchedule, WebhookSchedule
from hub.outputs.notify.transport import Notification, Transport
from hub.settings.targets import Target

logger = logging.getLogger(__name__)

_MAX_READ = 500
# While changes wait, the worker looks this often for a retry that was asked for, on any node.
_RETRY_CHECK_MS = 250
# While changes are held for an incident, it looks this often for those that are due.
_RELEASE_CHECK_MS = 250


class DeliveryWorker:
    def __init__(
        self,
        target: Target,
        transport: Transport,
        feed: AlertFeed,
        progress: Progress,
        save: Callable[[Delivered], Awaitable[object]],
        clock: Callable[[], int],
    ) -> None:
        self._target, self._transport, self._feed = target, transport, feed
        self._save, self._clock = save, clock
        self._backlog = Backlog(target, feed, progress)
        self._schedule: WebhookSchedule | ChatSchedule = ChatSchedule(progress.paused_until)
        if target.kind == "webhook":
            self._schedule = WebhookSchedule(progress.paused_until, is_grouped=target.is_grouped)
        self._may_send, self._has_room, self._needs_save = (asyncio.Event() for _ in range(3))
        self._failing = False
        self._progress, self._retries = progress, progress.retries

    async def run(self) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._keep_filled())
            group.create_task(self._keep_saved())
            while True:
                self._may_send.clear()
                if self._retries != self._progress.retries:
                    self._retries = self._progress.retries
                    self._schedule.hurry()
                while items := self._schedule.take(self._clock()):
                    group.create_task(self._attempt(items))
                at = self._schedule.next_at()
                wait = None if at is None else min(at - self._clock(), _RETRY_CHECK_MS) / 1000
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(wait):
                        await self._may_send.wait()

    async def _keep_filled(self) -> None:
        backlog, schedule = self._backlog, self._schedule
        released_at = 0
        while True:
            if self._clock() - released_at >= _RELEASE_CHECK_MS:
                released_at = self._clock()
                backlog.release(released_at)
                self._needs_save.set()
            if not backlog.has_more:
                if self._feed.closed:
                    return
                timeout = _RELEASE_CHECK_MS / 1000 if backlog.grouping.held else None
                await self._feed.wait_past(backlog.through, timeout)
                continue
            while schedule.room <= 0:
                self._has_room.clear()
                await self._has_room.wait()
            items = await backlog.take(min(schedule.room, _MAX_READ), self._clock())
            schedule.add(items, self._clock())
            self._may_send.set()
            self._needs_save.set()
            await asyncio.sleep(0)

    async def _keep_saved(self) -> None:
        while True:
            await self._needs_save.wait()
            self._needs_save.clear()
            if record := self._backlog.unsaved(self._schedule.paused_until):
                await self._save(record)

    async def _attempt(self, items: list[Notification]) -> None:
        head = self._feed.head
        await self._bring_up_to_date(items)
        failure = await self._transport.send(items)
        now, error = self._clock(), failure.reason if failure else None
        for item in items:
            item.attempts += 1
        retry_at = self._schedule.report(items, failure, now)
        for item in items:
            self._backlog.note(item, error, now, retry_at)
            if failure is None and item.incident is not None:
                self._backlog.grouping.note_told(item.incident.id, now, head)
        self._log(items[0], error, retry_at)
        self._may_send.set()
        self._needs_save.set()
        self._has_room.set()

    async def _bring_up_to_date(self, items: list[Notification]) -> None:
        """An incident may have grown while a change waited, and a run may have been deleted."""
        ids = {item.alert.incident_id or "" for item in items if item.alert}
        incidents = await self._feed.incidents(ids) if self._target.is_grouped else None
        for item in items:
            if item.alert is not None:
                item.alert = self._feed.sendable(item.alert)
            if item.alert is not None and incidents is not None:
                item.incident = as_of(item.alert, incidents.get(item.alert.incident_id or ""))

    def _log(self, item: Notification, error: str | None, retry_at: int | None) -> None:
        label = self._target.label
        if error and retry_at is None:
            logger.error("Gave up on alert change %d for %s: %s.", abs(item.n), label, error)
        elif error and not self._failing:
            logger.warning("Cannot deliver to %s: %s. Retrying.", label, error)
        elif self._failing and not error:
            logger.info("Delivering to %s again.", label)
        self._failing = error is not None
