"""What is still to be sent to one target: each change after its cursor, and some before it.

The cursor moves past a change as soon as the change is handed to the schedule. From then until it
is delivered or given up, its number is on a list in the log (`owed`). So a change that keeps
failing holds up no other, and a crash loses none, though one may be sent twice.
"""

import logging
from typing import Literal

from hub.engine.changes import AlertChange
from hub.engine.records import Delivered
from hub.engine.state import Progress
from hub.outputs.broadcast.alerts import AlertFeed
from hub.outputs.notify.grouping import Grouping
from hub.outputs.notify.transport import Notification
from hub.settings.targets import Target
from hub.wire.alerts import Alert, Delivery

logger = logging.getLogger(__name__)
_State = Literal["delivered", "retrying", "failed"]


class Backlog:
    def __init__(self, target: Target, feed: AlertFeed, progress: Progress) -> None:
        self._target, self._feed = target, feed
        self.through = self._saved_through = progress.through
        # What was unfinished when this worker started, with the attempts made so far.
        self._owed = dict(progress.owed)
        self._read_ahead: list[AlertChange] = []
        self._taken: set[int] = set()
        self._settled: list[int] = []
        self._attempts: list[Delivery] = []
        self.grouping = Grouping(target.group_interval, feed, progress.held)

    @property
    def has_more(self) -> bool:
        return bool(self._owed) or self.through < self._feed.head

    def _item(self, n: int, alert: Alert | None, attempts: int = 0) -> Notification:
        cursor = self._feed.cursor(abs(n))
        return Notification(f"{'msg' if alert else 'gap'}_{cursor}", cursor, alert, n, attempts)

    def release(self, now: int) -> None:
        """Owe the changes that grouping has held for long enough."""
        due = self.grouping.release(now, self.through)
        self._owed |= dict.fromkeys(due, 0)
        self._taken.update(due)

    async def take(self, limit: int, now: int) -> list[Notification]:
        """The next changes that the target wants, oldest first."""
        if self._owed:
            return await self._take_owed(now)
        changes = self._read_ahead or await self._feed.after(self.through)
        if changes is None:
            changes = await self._cross_gap()
            items = [self._item(-self.through, None)]
        else:
            items, changes, self._read_ahead = [], changes[:limit], changes[limit:]
            self.through += len(changes)
        wanted = [change for change in changes if self._target.wants(change.alert)]
        if self._target.is_grouped:
            wanted = [change for change in wanted if self.grouping.admits(change, now)]
        items += [self._item(n, alert) for n, alert in wanted]
        self._taken.update(item.n for item in items)
        return items

    async def _take_owed(self, now: int) -> list[Notification]:
        """All at once, since the schedule had room for them before."""
        known = dict(self._feed.firing())
        items: dict[object, Notification] = {}
        for n, attempts in sorted(self._owed.items()):
            if n > 0 and n not in known:
                known.update(await self._feed.after(n - 1) or ())
            alert = known.get(n)
            # Changes that have expired meanwhile share one gap. An incident's share one message.
            about: object = None
            if alert is not None:
                about = (alert.incident_id, alert.state) if self._target.is_grouped else n
            if about not in items and (alert is None or self._target.wants(alert)):
                items[about] = self._item(n, alert, attempts)
                if alert is not None and self._target.is_grouped:
                    self.grouping.note_owed(alert, now)
            else:
                self._settled.append(n)
        self._owed.clear()
        return list(items.values())

    async def _cross_gap(self) -> list[AlertChange]:
        """Skip to the oldest change that is kept. Returns the skipped ones that still fire."""
        start, low, high = self.through, self.through + 1, self._feed.head
        while low < high:
            middle = (low + high) // 2
            if await self._feed.after(middle) is None:
                low = middle + 1
            else:
                high = middle
        logger.error(
            "%d alert changes expired before they reached %s.", low - start, self._target.label
        )
        self.through = low
        return [change for change in self._feed.firing() if start < change.n <= low]

    def note(self, item: Notification, error: str | None, now: int, retry_at: int | None) -> None:
        """Record an attempt. Without `retry_at`, it was the last."""
        if retry_at is None:
            self._taken.discard(item.n)
            self._settled.append(item.n)
        if item.alert is not None:
            change = (self._target.id, item.n, item.alert.id, item.alert.state)
            state: _State = "retrying" if retry_at else "failed" if error else "delivered"
            self._attempts.append(Delivery(*change, state, item.attempts, now, error, retry_at))

    def unsaved(self, paused_until: int) -> Delivered | None:
        """The record of all that has happened since the last one."""
        held = self.grouping.take_unsaved()
        if self.through == self._saved_through and not (self._settled or self._attempts or held):
            return None
        news = (self._attempts, sorted(self._taken), self._settled)
        self._saved_through = self.through
        self._taken, self._settled, self._attempts = set(), [], []
        return Delivered(self._target.id, self.through, *news, paused_until, held)
