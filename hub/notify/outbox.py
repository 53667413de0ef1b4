"""What one target is still owed: every alert change after its cursor, and some before it.

The cursor passes a change once it has been taken in hand. Until the change is settled its number
stays on a durable list, so that one that keeps failing holds up no other.
"""

import logging
from collections import deque
from dataclasses import dataclass
from typing import Protocol

from hub.engine.changes import AlertChange
from hub.engine.records import Delivered
from hub.engine.state import Progress
from hub.notify.targets import Target
from hub.notify.transport import Letter
from hub.wire.alerts import Alert, Delivery

logger = logging.getLogger(__name__)


class Feed(Protocol):
    @property
    def head(self) -> int: ...

    def cursor(self, n: int) -> str: ...

    def firing(self) -> list[AlertChange]: ...

    async def wait_past(self, n: int) -> None: ...

    async def after(self, n: int) -> list[AlertChange] | None: ...


@dataclass(eq=False, slots=True)
class Item:
    """A change in hand. Without an alert, it stands for changes that are no longer kept."""

    n: int
    alert: Alert | None
    attempts: int = 0


class Outbox:
    def __init__(self, target: Target, feed: Feed, progress: Progress) -> None:
        self._target, self._feed = target, feed
        self.through = self._saved_through = progress.through
        self._earlier = deque(sorted(progress.owed.items()))
        self._read_ahead: list[AlertChange] = []
        self._known: dict[int, Alert] = dict(feed.firing()) if progress.owed else {}
        self._taken: set[int] = set()
        self._settled: list[int] = []
        self._deliveries: list[Delivery] = []

    @property
    def has_more(self) -> bool:
        return bool(self._earlier) or self.through < self._feed.head

    def letter(self, item: Item) -> Letter:
        cursor = self._feed.cursor(abs(item.n))
        return Letter(f"{'msg' if item.alert else 'gap'}_{cursor}", cursor, item.alert)

    async def take(self, most: int) -> list[Item]:
        """The next changes that the target wants, oldest first."""
        if self._earlier:
            return await self._take_earlier(most)
        changes = self._read_ahead or await self._feed.after(self.through)
        if changes is None:
            items = await self._cross_gap()
        else:
            items, self._read_ahead = [Item(*change) for change in changes[:most]], changes[most:]
            self.through += len(items)
        items = [item for item in items if item.alert is None or self._target.wants(item.alert)]
        self._taken.update(item.n for item in items)
        return items

    async def _take_earlier(self, most: int) -> list[Item]:
        known = self._known
        items: list[Item] = []
        for _ in range(min(most, len(self._earlier))):
            n, attempts = self._earlier.popleft()
            if n > 0 and n not in known:
                known.update(await self._feed.after(n - 1) or ())
            alert = known.pop(n, None)
            if self._target.wants(alert) if alert else all(item.alert for item in items):
                items.append(Item(n, alert, attempts))
            else:
                self._settled.append(n)
        if not self._earlier:
            known.clear()
        return items

    async def _cross_gap(self) -> list[Item]:
        """Move on to the oldest change that is kept, and take along what is still firing."""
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
        firing = [Item(*change) for change in self._feed.firing() if start < change.n <= low]
        # A negative number cannot be mistaken for a change's own.
        return [Item(-low, None), *firing]

    def note(self, item: Item, error: str | None, now: int, retry_at: int | None) -> None:
        """Record an attempt. Without `retry_at`, it was the last."""
        if retry_at is None:
            self._taken.discard(item.n)
            self._settled.append(item.n)
        if item.alert is not None:
            self._deliveries.append(
                Delivery(
                    self._target.id,
                    item.n,
                    item.alert.id,
                    item.alert.state,
                    "delivered" if error is None else "failed" if retry_at is None else "retrying",
                    item.attempts,
                    now,
                    error,
                    retry_at,
                )
            )

    def unsaved(self, paused_until: int) -> Delivered | None:
        """The record of all that has happened since the last one."""
        if self.through == self._saved_through and not (self._settled or self._deliveries):
            return None
        record = Delivered(
            self._target.id,
            self.through,
            self._deliveries,
            sorted(self._taken),
            self._settled,
            paused_until,
        )
        self._saved_through = self.through
        self._taken, self._settled, self._deliveries = set(), [], []
        return record
