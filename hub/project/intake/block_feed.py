"""Brings each source the blocks that it must hold. The engine's state is the only queue."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator

from hub.engine.changes import Changes
from hub.project.pipeline.pipeline import Pipeline
from hub.wire.blocks import BlockSet

_BEHIND_POLL_SECONDS = 0.05


def blocks_for(pipeline: Pipeline, source: str) -> BlockSet:
    blocks = pipeline.engine.context.blocks.set_for(source, pipeline.clock())
    blocks.behind = _is_behind(pipeline)
    return blocks


def _is_behind(pipeline: Pipeline) -> bool:
    """Its state may then lack a block that sources hold, and must not drop."""
    return not pipeline.ready.is_set() or pipeline.topology.problem() is not None


class BlockFeed:
    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        # Replaced at each change, so that all who wait on it wake.
        self._changed = asyncio.Event()
        self._closed = False

    def publish(self, changes: Changes) -> None:
        if changes.blocks_changed:
            self._changed.set()
            self._changed = asyncio.Event()

    def close(self) -> None:
        """End every `follow`, so that no request keeps the hub from stopping."""
        self._closed = True
        self._changed.set()

    async def follow(self, source: str, version: str | None) -> AsyncGenerator[BlockSet, None]:
        """The source's set, whenever its version is not the one that the source last had."""
        while not self._closed:
            if _is_behind(self._pipeline):
                await asyncio.sleep(_BEHIND_POLL_SECONDS)
            elif self._pipeline.engine.context.blocks.version == version:
                await self._changed.wait()
            else:
                blocks = blocks_for(self._pipeline, source)
                version = blocks.version
                yield blocks

    async def next_set(self, source: str, version: str | None, seconds: float) -> BlockSet:
        """As soon as its version differs, or when the time is up."""
        await self._pipeline.sync()
        async with contextlib.aclosing(self.follow(source, version)) as sets:
            with contextlib.suppress(TimeoutError, StopAsyncIteration):
                async with asyncio.timeout(seconds):
                    return await anext(sets)
        return blocks_for(self._pipeline, source)
