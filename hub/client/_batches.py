"""Numbers events into batches, and keeps each until the hub acknowledges it. It does no I/O."""

import os
from collections import deque
from dataclasses import dataclass

from hub.client._encode import now_ms, strip_encoded
from hub.client._outbox import Outbox

# Taking a batch holds the outbox's lock, so a small one keeps the agent's worst wait short.
_BATCH_BYTES = 128 * 1024
_WINDOW_BYTES = 2 * 1024 * 1024
_ENVELOPE_BYTES = 256


@dataclass(slots=True)
class Batch:
    seq: int
    events: bytes
    count: int
    dropped: int
    # The place in the outbox's order that this batch reaches.
    through: int


class Batches:
    def __init__(self, outbox: Outbox) -> None:
        self._outbox = outbox
        self._epoch = os.urandom(8).hex().encode()
        self._seq = 0
        self._drops_reported = 0
        self._sealed_through = 0
        self._bytes = 0
        self.unacknowledged: deque[Batch] = deque()
        self.acknowledged_through = 0

    def seal(self, frame_bytes: int) -> Batch | None:
        """The next batch, unless there is nothing to say or too much is on its way."""
        if self._bytes >= _WINDOW_BYTES:
            return None
        room = frame_bytes - _ENVELOPE_BYTES
        events, through = self._outbox.take(min(_BATCH_BYTES, room))
        if events and len(events[0]) > room:
            events = [strip_encoded(events[0])]
        dropped = self._outbox.dropped - self._drops_reported
        if not events and not dropped and through == self._sealed_through:
            return None
        self._drops_reported += dropped
        self._sealed_through = through
        self._seq += 1
        batch = Batch(self._seq, b",".join(events), len(events), dropped, through)
        self.unacknowledged.append(batch)
        self._bytes += len(batch.events)
        return batch

    def frame(self, batch: Batch, frame_bytes: int) -> bytes:
        if len(batch.events) > frame_bytes - _ENVELOPE_BYTES:
            # The hub's limit has shrunk. It would close the socket on this batch every time.
            self._outbox.count_dropped(batch.count)
            self._bytes -= len(batch.events)
            batch.events, batch.count = b"", 0
        dropped = b'"dropped":%d,' % batch.dropped if batch.dropped else b""
        fields = (self._epoch, batch.seq, now_ms(), dropped, batch.events)
        return b'{"epoch":"%b","seq":%d,"sentAtMs":%.3f,%b"events":[%b]}' % fields

    def acknowledge(self, seq: int) -> None:
        while self.unacknowledged and self.unacknowledged[0].seq <= seq:
            batch = self.unacknowledged.popleft()
            self._bytes -= len(batch.events)
            self.acknowledged_through = batch.through
