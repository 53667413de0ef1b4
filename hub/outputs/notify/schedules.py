"""Decides what to send when. Nothing here waits or reads a clock.

A worker drives either schedule in the same way:

- `add` hands it changes, up to `room`.
- `take` gives what to send in one attempt, if one is due. `next_at` says when one will be.
- `hurry` makes all that waits due at once.
- `report` tells it how an attempt went. It answers when the next is due, or None if there is none.
"""

import random
from dataclasses import dataclass

from hub.engine.policy import MINUTE, SECOND
from hub.outputs.notify.transport import Failure, Notification

_FIRST_RETRY = 5 * SECOND
_MAX_RETRY = 5 * MINUTE
_MAX_IN_FLIGHT = 8
_MAX_OWN_FAILURES = 12
_GATHER = SECOND
_BETWEEN_MESSAGES = 15 * SECOND


def backoff(failures: int) -> int:
    longest = min(_FIRST_RETRY << min(failures - 1, 10), _MAX_RETRY)
    return round(longest * random.uniform(0.85, 1.15))


@dataclass(slots=True)
class _Retry:
    due: int = 0
    failed_at: int = 0
    # How many changes the receiver had accepted when this one last failed.
    accepted_then: int | None = None
    # Failures that came while the receiver was accepting other changes.
    own_failures: int = 0


class WebhookSchedule:
    """Each change is one request, with its own retries. Changes of one alert keep their order,
    or those of one incident if the target is grouped.

    A status code cannot tell a receiver that is down from one that cannot handle a certain change.
    So a failure counts against a change only if another was accepted since its last attempt.
    A receiver that accepts nothing therefore loses nothing.
    """

    WINDOW = 1000

    def __init__(self, paused_until: int = 0, *, is_grouped: bool = False) -> None:
        self._is_grouped = is_grouped
        # The receiver has asked not to be called before this.
        self.paused_until = paused_until
        # Each alert's changes, in order. The first of each is either waiting or being sent.
        self._queues: dict[str | int, list[Notification]] = {}
        self._waiting: dict[Notification, _Retry] = {}
        self._sending: dict[Notification, _Retry] = {}
        self._accepted = 0
        # The changes that have failed since one was accepted. With many, the receiver is down,
        # and gets one probe at a time.
        self._failing: set[Notification] = set()
        self._probes = self._probe_at = 0

    @property
    def room(self) -> int:
        return self.WINDOW - sum(map(len, self._queues.values()))

    @property
    def _down(self) -> bool:
        return len(self._failing) >= _MAX_IN_FLIGHT

    def add(self, items: list[Notification], now: int) -> None:
        for item in items:
            queue = self._queues.setdefault(self._queue_key(item), [])
            queue.append(item)
            if len(queue) == 1:
                self._waiting[item] = _Retry()

    def hurry(self) -> None:
        self.paused_until = self._probe_at = 0
        for retry in self._waiting.values():
            retry.due = 0

    def next_at(self) -> int | None:
        if not self._waiting or len(self._sending) >= (1 if self._down else _MAX_IN_FLIGHT):
            return None
        due = self._probe_at if self._down else min(s.due for s in self._waiting.values())
        return max(due, self.paused_until)

    def take(self, now: int) -> list[Notification]:
        waiting = self._waiting
        if (at := self.next_at()) is None or at > now:
            return []
        if self._down:
            # The newest untried change is the least likely to share the others' fault.
            item = min(waiting, key=lambda item: (waiting[item].failed_at, -item.n))
            self._probes += 1
        else:
            item = next(item for item, retry in waiting.items() if retry.due <= now)
        self._sending[item] = waiting.pop(item)
        return [item]

    def report(self, items: list[Notification], failure: Failure | None, now: int) -> int | None:
        (item,) = items
        retry = self._sending.pop(item)
        if failure is None:
            self._note_recovery()
            self._settle(item)
            return None
        if failure.pause_ms:
            self.paused_until = max(self.paused_until, now + failure.pause_ms)
        elif retry.accepted_then not in (None, self._accepted):
            retry.own_failures += 1
        # A window full of changes that the receiver objects to would shut out all the rest.
        blocks_others = self.room <= 0 and retry.own_failures > 0 and failure.bad_content
        if retry.own_failures >= _MAX_OWN_FAILURES or blocks_others:
            self._settle(item)
            return None
        retry.failed_at, retry.accepted_then = now, self._accepted
        retry.due = now + backoff(item.attempts)
        self._waiting[item] = retry
        if not failure.bad_content:
            self._failing.add(item)
        self._probe_at = now + backoff(self._probes + 1)
        return max(retry.due, self.paused_until, self._probe_at if self._down else 0)

    def _note_recovery(self) -> None:
        """What failed only because the receiver was down need not sit out its backoff."""
        self._accepted += 1
        for item in self._failing:
            if (retry := self._waiting.get(item)) and not retry.own_failures:
                retry.due = min(retry.due, retry.failed_at + _FIRST_RETRY)
        self._failing.clear()
        self._probes = 0

    def _settle(self, item: Notification) -> None:
        self._failing.discard(item)
        queue = self._queues[self._queue_key(item)]
        queue.remove(item)
        if queue:
            self._waiting[queue[0]] = _Retry()
        else:
            del self._queues[self._queue_key(item)]

    def _queue_key(self, item: Notification) -> str | int:
        if item.alert is None:
            return item.n
        return (item.alert.incident_id or "") if self._is_grouped else item.alert.id


class ChatSchedule:
    """All that is waiting goes in one message, with a pause between messages."""

    WINDOW = 5000

    def __init__(self, paused_until: int = 0) -> None:
        self.paused_until = paused_until
        self._waiting: list[Notification] = []
        self._sending = self._failures = self._due = 0

    @property
    def room(self) -> int:
        return self.WINDOW - len(self._waiting) - self._sending

    def add(self, items: list[Notification], now: int) -> None:
        if items and not self._waiting:
            self._due = max(self._due, now + _GATHER)
        self._waiting += items

    def hurry(self) -> None:
        self.paused_until = self._due = 0

    def next_at(self) -> int | None:
        return max(self._due, self.paused_until) if self._waiting and not self._sending else None

    def take(self, now: int) -> list[Notification]:
        if (at := self.next_at()) is None or at > now:
            return []
        items, self._waiting, self._sending = self._waiting, [], len(self._waiting)
        return items

    def report(self, items: list[Notification], failure: Failure | None, now: int) -> int | None:
        self._sending = 0
        if failure is None:
            self._failures, self._due = 0, now + _BETWEEN_MESSAGES
            return None
        self._failures += 1
        self._waiting[:0] = items
        if failure.pause_ms:
            self.paused_until = now + failure.pause_ms
        self._due = max(now + backoff(self._failures), self.paused_until)
        return self._due
