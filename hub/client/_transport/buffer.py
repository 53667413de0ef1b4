"""The bounded buffer between the agent's threads and the sender's. It does no I/O.

`put` never blocks for longer than one `take`, and memory stays under `capacity`. Events come out in
the order that they went in, and each one that is dropped is counted.
"""

import threading
from collections import deque

# What Python spends on holding one event, besides its bytes.
_OVERHEAD_BYTES = 128

# An event's position, its bytes, and the position of the start that it ends (or 0).
_Entry = tuple[int, bytes, int]


class EventBuffer:
    """Events in order. When it is full, tokens go first and then the oldest other events.

    The end of something whose start has been sent goes last of all: without it, the hub would
    show a call as hanging.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        # Re-entrant, because a finalizer or a signal handler may send in the middle of `put`.
        self._lock = threading.RLock()
        self._tokens: deque[_Entry] = deque()
        self._events: deque[_Entry] = deque()
        self._protected_ends: deque[_Entry] = deque()
        self._size = 0
        self.last_put = 0
        self.last_taken = 0
        self.dropped = 0

    def __bool__(self) -> bool:
        return self._size > 0

    def put(self, data: bytes, token: bool = False, ends: int = 0) -> int:
        """Add an event, and return its position."""
        with self._lock:
            self.last_put = position = self.last_put + 1
            (self._tokens if token else self._events).append((position, data, ends))
            self._size += len(data) + _OVERHEAD_BYTES
            if self._size > self.capacity:
                self._make_room()
        return position

    def take(self, limit: int) -> tuple[list[bytes], int]:
        """The oldest events, up to `limit` bytes but at least one, and the position reached."""
        taken: list[bytes] = []
        with self._lock:
            tokens = self._tokens
            while tokens or self._events or self._protected_ends:
                others = self._protected_ends or self._events
                queue = tokens if tokens and (not others or tokens[0] < others[0]) else others
                position, data, _ = queue[0]
                limit -= len(data) + 1
                if taken and limit < 0:
                    return taken, self.last_taken
                queue.popleft()
                self._size -= len(data) + _OVERHEAD_BYTES
                self.last_taken = position
                taken.append(data)
            return taken, self.last_put

    def count_dropped(self, count: int) -> None:
        with self._lock:
            self.dropped += count

    def _make_room(self) -> None:
        while self._size > self.capacity:
            queue = self._tokens or self._events or self._protected_ends
            entry = queue.popleft()
            if queue is self._events and 0 < entry[2] <= self.last_taken:
                self._protected_ends.append(entry)
            else:
                self._size -= len(entry[1]) + _OVERHEAD_BYTES
                self.dropped += 1
