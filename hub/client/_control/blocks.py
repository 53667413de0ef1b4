"""The blocks that one process holds, and what it can truthfully say that it enforces.

The sender's thread swaps in each new set whole, and confirms it only afterwards. So a call that is
checked after the hub has the confirmation sees that set. A set stays while the hub is away, and
each block in it ends by this process's own clock.
"""

import time
from collections.abc import Collection

import msgspec

from hub.client._control.monitor import POLL_SECONDS, Monitor
from hub.client._encoding.events import Json
from hub.wire.block_index import BlockIndex
from hub.wire.blocks import ABILITIES, MAX_EXCEPTED_TOOLS, BlockSet, Confirmation

# How long the first call waits to learn the blocks.
FIRST_SET_SECONDS = 2.0
_MAX_SEEN_TOOLS = 10_000


class HeldBlocks:
    def __init__(self, source: str, *, expected: bool) -> None:
        """`expected` says whether a hub may yet send a set."""
        self.index = BlockIndex((), source, 0)
        self._source = source
        self._version: str | None = None
        self._expected = expected
        self._expected_until: float | None = None
        self._monitor = Monitor()
        # What this process cannot do. They only grow, so threads need no lock to share them.
        self._lacking: set[str] = set()
        self._excepted_tools: set[str] = set()
        # The tools whose calls it has opened itself, and so can stop.
        self.seen_tools: set[str] = set()

    def inherit(self, parent: "HeldBlocks") -> None:
        """A forked child holds its parent's blocks until it has a set of its own."""
        self.index = parent.index.for_source(self._source)
        self._lacking, self._excepted_tools = parent._lacking, parent._excepted_tools

    # The sender's thread

    def receive(self, frame: Json | None) -> None:
        """None is from the `hello` of a hub that has no blocks at all."""
        blocks = msgspec.convert(frame, BlockSet) if frame else BlockSet("", [])
        if not (blocks.behind and (self._version or self.index)):
            self.index = BlockIndex(blocks.blocks, self._source, time.monotonic())
            self._version = blocks.version or None
        self.stop_expecting()

    def stop_expecting(self) -> None:
        self._expected = False
        self._monitor.notify()

    @property
    def confirmation(self) -> Confirmation | None:
        if self._version is None:
            return None
        enforces = tuple(each for each in ABILITIES if each not in self._lacking)
        return Confirmation(self._version, enforces, tuple(sorted(self._excepted_tools.copy())))

    # The agent's threads and tasks

    def limit(self, enforces: Collection[str], except_tools: Collection[str] = ()) -> None:
        self._lacking.update(each for each in ABILITIES if each not in enforces)
        if len(self._excepted_tools.union(except_tools)) > MAX_EXCEPTED_TOOLS:
            self._lacking.update(("deny_tool", "ask_tool"))
        else:
            self._excepted_tools.update(except_tools)

    def note_tool(self, name: str) -> None:
        if len(self.seen_tools) < _MAX_SEEN_TOOLS:
            self.seen_tools.add(name)

    def wait_for_first(self) -> None:
        if self._expected:
            self._monitor.wait(self._is_known)

    async def wait_for_first_async(self) -> None:
        if self._expected:
            await self._monitor.wait_async(self._is_known)

    def _is_known(self) -> bool:
        now = time.monotonic()
        # The monitor looks only now and then, which must not take the wait past its limit.
        self._expected_until = self._expected_until or now + FIRST_SET_SECONDS - POLL_SECONDS
        if now >= self._expected_until:
            self._expected = False
        return not self._expected
