"""Decides what to send when. Nothing here waits or reads a clock."""

import random
from dataclasses import dataclass
from typing import Protocol

from hub.engine.policy import MINUTE, SECOND
from hub.notify.outbox import Item
from hub.notify.transport import Failure

_FIRST_RETRY = 5 * SECOND
_LONGEST_RETRY = 5 * MINUTE
_AT_ONCE = 8
_MOST_STRIKES = 12
_GATHER = SECOND
_BETWEEN_MESSAGES = 15 * SECOND


def backoff(failures: int) -> int:
    longest = min(_FIRST_RETRY << min(failures - 1, 10), _LONGEST_RETRY)
    return round(longest * random.uniform(0.85, 1.15))


class Schedule(Protocol):
    # Until when the receiver asked to be left alone.
    paused_until: int

    @property
    def room(self) -> int:
        """How many more changes it will take in hand."""

    def add(self, items: list[Item], now: int) -> None: ...

    def next_at(self) -> int | None:
        """When `take` will next give something, unless an attempt ends first."""

    def take(self, now: int) -> list[Item]:
        """What to send in one attempt, if one is due."""

    def report(self, items: list[Item], failure: Failure | None, now: int) -> int | None:
        """Hear how an attempt went, and say when the next is, if there will be one."""


@dataclass(slots=True)
class _Standing:
    due: int = 0
    failed_at: int = 0
    # How many changes the receiver had accepted when this one last failed.
    accepted_then: int | None = None
    strikes: int = 0


class OneByOne:
    """Each change is a request with retries of its own. Only one alert's changes keep their order.

    A status does not tell a receiver that is down from one that chokes on a single change. What
    it does with the others does: a failure is a strike against a change only if another was
    accepted since its last try. So a receiver that accepts nothing loses nothing.
    """

    WINDOW = 1000

    def __init__(self, paused_until: int = 0) -> None:
        self.paused_until = paused_until
        # Each alert's changes, in order. The first of each is either waiting or being sent.
        self._queues: dict[str | int, list[Item]] = {}
        self._waiting: dict[Item, _Standing] = {}
        self._sending: dict[Item, _Standing] = {}
        self._held = self._accepted = 0
        # The changes that have failed since one was accepted. With many, the receiver is down,
        # and gets one probe at a time.
        self._failing: set[Item] = set()
        self._probes = self._probe_at = 0

    @property
    def room(self) -> int:
        return self.WINDOW - self._held

    @property
    def _down(self) -> bool:
        return len(self._failing) >= _AT_ONCE

    def add(self, items: list[Item], now: int) -> None:
        self._held += len(items)
        for item in items:
            queue = self._queues.setdefault(_subject(item), [])
            queue.append(item)
            if len(queue) == 1:
                self._waiting[item] = _Standing()

    def next_at(self) -> int | None:
        if not self._waiting or len(self._sending) >= (1 if self._down else _AT_ONCE):
            return None
        due = self._probe_at if self._down else min(s.due for s in self._waiting.values())
        return max(due, self.paused_until)

    def take(self, now: int) -> list[Item]:
        waiting = self._waiting
        if (at := self.next_at()) is None or at > now:
            return []
        if self._down:
            # The newest untried change is the least likely to share the others' fault.
            item = min(waiting, key=lambda item: (waiting[item].failed_at, -item.n))
            self._probes += 1
        else:
            item = next(item for item, standing in waiting.items() if standing.due <= now)
        self._sending[item] = waiting.pop(item)
        return [item]

    def report(self, items: list[Item], failure: Failure | None, now: int) -> int | None:
        (item,) = items
        standing = self._sending.pop(item)
        if failure is None:
            self._note_recovery()
            self._settle(item)
            return None
        if failure.pause_ms:
            self.paused_until = max(self.paused_until, now + failure.pause_ms)
        elif standing.accepted_then not in (None, self._accepted):
            standing.strikes += 1
        # A window full of changes that the receiver objects to would shut out all the rest.
        crowding = self.room <= 0 and standing.strikes > 0 and failure.about_content
        if standing.strikes >= _MOST_STRIKES or crowding:
            self._settle(item)
            return None
        standing.failed_at, standing.accepted_then = now, self._accepted
        standing.due = now + backoff(item.attempts)
        self._waiting[item] = standing
        if not failure.about_content:
            self._failing.add(item)
        self._probe_at = now + backoff(self._probes + 1)
        return max(standing.due, self.paused_until, self._probe_at if self._down else 0)

    def _note_recovery(self) -> None:
        """What failed only because the receiver was down need not sit out its backoff."""
        self._accepted += 1
        for item in self._failing:
            if (standing := self._waiting.get(item)) and not standing.strikes:
                standing.due = min(standing.due, standing.failed_at + _FIRST_RETRY)
        self._failing.clear()
        self._probes = 0

    def _settle(self, item: Item) -> None:
        self._held -= 1
        self._failing.discard(item)
        queue = self._queues[_subject(item)]
        queue.remove(item)
        if queue:
            self._waiting[queue[0]] = _Standing()
        else:
            del self._queues[_subject(item)]


def _subject(item: Item) -> str | int:
    return item.alert.id if item.alert else item.n


class Grouped:
    """All that is waiting goes in one message, and messages keep their distance."""

    WINDOW = 5000

    def __init__(self, paused_until: int = 0) -> None:
        self.paused_until = paused_until
        self._waiting: list[Item] = []
        self._sending = self._failures = self._due = 0

    @property
    def room(self) -> int:
        return self.WINDOW - len(self._waiting) - self._sending

    def add(self, items: list[Item], now: int) -> None:
        if items and not self._waiting:
            self._due = max(self._due, now + _GATHER)
        self._waiting += items

    def next_at(self) -> int | None:
        return self._due if self._waiting and not self._sending else None

    def take(self, now: int) -> list[Item]:
        if (at := self.next_at()) is None or at > now:
            return []
        items, self._waiting, self._sending = self._waiting, [], len(self._waiting)
        return items

    def report(self, items: list[Item], failure: Failure | None, now: int) -> int | None:
        self._sending = 0
        if failure is None:
            self._failures, self._due = 0, now + _BETWEEN_MESSAGES
            return None
        self._failures += 1
        self._waiting[:0] = items
        self._due = now + backoff(self._failures)
        return self._due
