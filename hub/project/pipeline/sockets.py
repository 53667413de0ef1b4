"""Counts this node's ingest sockets, and logs which sources and processes have one."""

from collections import Counter
from collections.abc import Callable

from hub.engine.records import (
    UNKNOWN_EPOCH,
    EpochsChanged,
    Record,
    SourceConnected,
    SourceDisconnected,
)


class Sockets:
    def __init__(self, node: str, submit: Callable[[Record], object]) -> None:
        self._node, self._submit = node, submit
        # How many sockets each source has, by epoch.
        self._counts: dict[str, Counter[str]] = {}

    def total(self) -> int:
        return sum(counts.total() for counts in self._counts.values())

    def epochs(self) -> dict[str, list[str]]:
        return {source: list(counts) for source, counts in self._counts.items()}

    def open(self, source: str) -> None:
        if source in self._counts:
            self.move(source, None, UNKNOWN_EPOCH)
        else:
            self._counts[source] = Counter([UNKNOWN_EPOCH])
            self._submit(SourceConnected(self._node, source))

    def close(self, source: str, epoch: str, *, clean: bool) -> None:
        if self._counts[source].total() > 1:
            self.move(source, epoch, None)
        else:
            del self._counts[source]
            self._submit(SourceDisconnected(self._node, source, clean))

    def move(self, source: str, before: str | None, after: str | None) -> None:
        """Count one socket under another epoch. None is for one that is not open."""
        counts, record = self._counts[source], EpochsChanged(self._node, source)
        if after is not None:
            counts[after] += 1
            record.came = after if counts[after] == 1 else None
        if before is not None:
            counts[before] -= 1
            if not counts[before]:
                del counts[before]
                record.went, record.closed = before, after is None
        if record.came is not None or record.went is not None:
            self._submit(record)
