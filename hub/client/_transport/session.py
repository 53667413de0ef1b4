"""The producer's side of the ingest protocol, without I/O.

Its owner moves bytes: it writes `frame(batch)` for each batch from `seal`, hands every message from
the hub to `receive`, and writes all of `unacknowledged` again after reconnecting. A batch keeps its
epoch and number when it is written again, so the hub applies each event once. No frame exceeds the
limit that the hub gave in its `hello`.
"""

import os
from collections import deque
from dataclasses import dataclass

import msgspec

from hub.client._encoding.events import Json, strip_encoded, to_json
from hub.client._transport.buffer import EventBuffer
from hub.wire.blocks import Confirmation
from hub.wire.frames import Limits

# Taking a batch holds the buffer's lock, so a small one keeps the agent's worst wait short.
_MAX_BATCH_BYTES = 128 * 1024
_MAX_UNACKNOWLEDGED_BYTES = 2 * 1024 * 1024
_ENVELOPE_BYTES = 256


@dataclass(slots=True)
class SealedBatch:
    seq: int
    events: bytes
    count: int
    dropped: int
    # The buffer's position that this batch reaches.
    through: int
    blocks: Confirmation | None = None


class IngestSession:
    def __init__(self, buffer: EventBuffer) -> None:
        self.buffer = buffer
        self.limits = Limits()
        self.unacknowledged: deque[SealedBatch] = deque()
        self.acknowledged_seq = 0
        self.acknowledged_through = 0
        self.epoch = os.urandom(8).hex()
        self._seq = 0
        self._drops_reported = 0
        self._sealed_through = 0
        # The next batch is due even if it is empty: its epoch tells the hub which process is back.
        self.reconnected = False
        # What this hub has been told of the blocks that the process holds.
        self.confirmed: Confirmation | None = None

    @property
    def max_event_bytes(self) -> int:
        return self.limits.frame_bytes - _ENVELOPE_BYTES

    def seal(self, blocks: Confirmation | None = None) -> SealedBatch | None:
        """The next batch, unless there is nothing to say or too much is unacknowledged."""
        if blocks is not None and blocks != self.confirmed:
            # In a batch of its own, so that it waits behind no event and overfills no frame.
            self.confirmed = blocks
            self._seq += 1
            batch = SealedBatch(self._seq, b"", 0, 0, self._sealed_through, blocks)
            self.unacknowledged.append(batch)
            return batch
        if sum(len(batch.events) for batch in self.unacknowledged) >= _MAX_UNACKNOWLEDGED_BYTES:
            return None
        events, through = self.buffer.take(min(_MAX_BATCH_BYTES, self.max_event_bytes))
        if events and len(events[0]) > self.max_event_bytes:
            events = [strip_encoded(events[0])]
        dropped = self.buffer.dropped - self._drops_reported
        if not (events or dropped or self.reconnected) and through == self._sealed_through:
            return None
        self.reconnected = False
        self._drops_reported += dropped
        self._sealed_through = through
        self._seq += 1
        batch = SealedBatch(self._seq, b",".join(events), len(events), dropped, through)
        self.unacknowledged.append(batch)
        return batch

    def frame(self, batch: SealedBatch, sent_at_ms: float | None = None) -> bytes:
        """With `sent_at_ms`, the hub takes the events' age as time spent in the buffer."""
        if len(batch.events) > self.max_event_bytes:
            # The hub's limit has shrunk. It would close the socket on this batch every time.
            self.buffer.count_dropped(batch.count)
            batch.events, batch.count = b"", 0
        sent_at = b'"sentAtMs":%.3f,' % sent_at_ms if sent_at_ms else b""
        dropped = b'"dropped":%d,' % batch.dropped if batch.dropped else b""
        blocks = b'"blocks":%b,' % to_json(batch.blocks) if batch.blocks else b""
        fields = (self.epoch.encode(), batch.seq, sent_at, dropped, blocks, batch.events)
        return b'{"epoch":"%b","seq":%d,%b%b%b"events":[%b]}' % fields

    def receive(self, message: str | bytes) -> Json:
        """Apply a `hello` or an `ack`. The owner gets every frame, and skips unknown types."""
        frame = msgspec.json.decode(message, type=Json)
        if frame.get("type") == "hello":
            self.limits = msgspec.convert(frame.get("limits"), Limits)
            self.confirmed = None
        elif frame.get("type") == "ack":
            self.acknowledge(frame["seq"])
        return frame

    def acknowledge(self, seq: int) -> None:
        while self.unacknowledged and self.unacknowledged[0].seq <= seq:
            batch = self.unacknowledged.popleft()
            self.acknowledged_seq, self.acknowledged_through = batch.seq, batch.through
