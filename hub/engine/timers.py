"""Deadlines, in a heap. A key has at most one."""

import heapq
from collections.abc import Iterable, Iterator

from hub.engine.state import TimerKey

# At equal times they fire in this order: a lost source's calls raise no alert of their own.
SOURCE, RUN, TOOL, LLM, ALERT, SILENCE, COMMAND, BLOCK, INCIDENT = range(9)
# The name of a run's second timer, which is for the processes behind its waits.
WAITS = "waits"


class Timers:
    def __init__(self, saved: Iterable[tuple[int, TimerKey]] = ()) -> None:
        # Each key's entry in the heap, so that a checkpoint lists them without making any.
        self._due = {key: (at, key) for at, key in saved}
        self._rebuild()

    def __iter__(self) -> Iterator[tuple[int, TimerKey]]:
        return iter(self._due.values())

    def set(self, key: TimerKey, at: int) -> None:
        entry = self._due[key] = at, key
        heapq.heappush(self._heap, entry)
        # Cancelled entries stay in the heap until they outnumber the rest.
        if len(self._heap) > 2 * len(self._due) + 1024:
            self._rebuild()

    def no_later_than(self, key: TimerKey, at: int) -> None:
        """For deadlines that keep moving back: the owner sets the next one when this fires."""
        entry = self._due.get(key)
        if entry is None or at < entry[0]:
            self.set(key, at)

    def cancel(self, key: TimerKey) -> None:
        self._due.pop(key, None)

    def hold_until(self, at: int) -> None:
        self._due |= {key: (at, key) for due, key in self if due < at and key[0] < ALERT}
        self._rebuild()

    def delay_sources(self, ms: int) -> None:
        self._due |= {key: (due + ms, key) for due, key in self if key[0] == SOURCE}
        self._rebuild()

    def next_deadline(self) -> int | None:
        heap = self._heap
        while heap and self._due.get(heap[0][1]) is not heap[0]:
            heapq.heappop(heap)
        return heap[0][0] if heap else None

    def pop_due(self, now: int) -> TimerKey | None:
        at = self.next_deadline()
        if at is None or at > now:
            return None
        _, key = heapq.heappop(self._heap)
        del self._due[key]
        return key

    def _rebuild(self) -> None:
        self._heap = list(self)
        heapq.heapify(self._heap)
