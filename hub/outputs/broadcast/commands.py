"""Brings pending commands to their sources. It keeps no queue: the engine's state is the queue."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from itertools import islice

from hub.engine.changes import Changes
from hub.engine.control.commands import CommandStore
from hub.engine.sources.permissions import permits
from hub.wire.commands import Command, CommandFrame

_MAX_UNCLAIMED = 100
Batches = AsyncGenerator[list[CommandFrame], None]


class CommandFeed:
    def __init__(self, store: CommandStore) -> None:
        self._store = store
        # By source. Workers, who follow the answers to durable waits, are under None.
        self._followers: dict[str | None, set[asyncio.Event]] = {}
        self._closed = False

    def publish(self, changes: Changes) -> None:
        for command in changes.commands.values():
            source = command.claimed_by if command.durable else command.source
            for changed in self._followers.get(source, ()):
                changed.set()
        if self._store.durable and any(change.waits for change in changes.runs.values()):
            # An answer also becomes ready when the last wait that it goes together with ends.
            for changed in self._followers.get(None, ()):
                changed.set()

    def close(self) -> None:
        """End every `follow`, so that no request keeps the hub from stopping."""
        self._closed = True
        for changed in set().union(*self._followers.values()):
            changed.set()

    def follow(self, source: str, *, claimed: bool = False) -> Batches:
        """The source's pending commands, oldest first, and then the new ones as they come.

        With `claimed`, they include the answers that it has claimed and is not stuck with.
        """

        def pending() -> Iterable[Command]:
            yield from self._store.pending_by_source.get(source, {}).values()
            if claimed:
                claims = self._store.claimed.get(source, {}).values()
                yield from (command for command in claims if not command.stuck)

        return self._follow(source, pending)

    def follow_unclaimed(self, agent: str | None, sources: Sequence[str]) -> Batches:
        """The oldest answers that a worker could claim, with a token limited to `sources`."""

        def is_wanted(command: Command) -> bool:
            run, _ = self._store.wait_of(command)
            is_own = agent in (None, run.agent) and permits(sources, run.host)
            return is_own and self._store.is_ready(command)

        def unclaimed() -> Iterable[Command]:
            return islice(filter(is_wanted, self._store.durable.values()), _MAX_UNCLAIMED)

        return self._follow(None, unclaimed)

    async def _follow(self, source: str | None, find: Callable[[], Iterable[Command]]) -> Batches:
        changed, sent = asyncio.Event(), set[str]()
        self._followers.setdefault(source, set()).add(changed)
        try:
            while not self._closed:
                changed.clear()
                pending = {command.id: command for command in find()}
                new = [self._store.frame_of(each) for id, each in pending.items() if id not in sent]
                sent = set(pending)
                if new:
                    yield new
                await changed.wait()
        finally:
            self._followers[source].discard(changed)
            if not self._followers[source]:
                del self._followers[source]
