"""Brings pending commands to their sources. It keeps no queue: the engine's state is the queue."""

import asyncio
from collections.abc import AsyncGenerator

from hub.engine.changes import Changes
from hub.engine.control.commands import CommandStore
from hub.wire.commands import CommandFrame


class CommandFeed:
    def __init__(self, store: CommandStore) -> None:
        self._store = store
        self._followers: dict[str, set[asyncio.Event]] = {}
        self._closed = False

    def publish(self, changes: Changes) -> None:
        for command in changes.commands.values():
            for changed in self._followers.get(command.source, ()):
                changed.set()

    def close(self) -> None:
        """End every `follow`, so that no request keeps the hub from stopping."""
        self._closed = True
        for changed in set().union(*self._followers.values()):
            changed.set()

    async def follow(self, source: str) -> AsyncGenerator[list[CommandFrame], None]:
        """The source's pending commands, oldest first, and then the new ones as they come."""
        changed, sent = asyncio.Event(), set[str]()
        self._followers.setdefault(source, set()).add(changed)
        try:
            while not self._closed:
                changed.clear()
                pending = self._store.pending_by_source.get(source, {})
                new = [self._store.frame_of(each) for id, each in pending.items() if id not in sent]
                sent = set(pending)
                if new:
                    yield new
                await changed.wait()
        finally:
            self._followers[source].discard(changed)
            if not self._followers[source]:
                del self._followers[source]
