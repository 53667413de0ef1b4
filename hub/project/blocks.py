"""Sets, lists, previews and ends blocks."""

import difflib
import secrets

from msgspec.structs import replace

from hub.engine import records
from hub.engine.blocks import enforcement
from hub.history.lanes import report
from hub.history.query import coverage
from hub.ingest.clean import Cleaner
from hub.project.pipeline.pipeline import Pipeline
from hub.wire.base import ConflictError, InvalidInputError
from hub.wire.blocks import LABEL, MATCHERS, Block, Coverage, NewBlock

_MAX_MATCHERS = 16
_MAX_COMMENT_CHARS = 1000
_MAX_NAMES = 10


class Blocks:
    def __init__(self, pipeline: Pipeline, cleaner: Cleaner) -> None:
        self._pipeline, self._cleaner = pipeline, cleaner
        self._context = pipeline.engine.context

    async def in_force(self) -> list[Block]:
        await self._pipeline.sync()
        return enforcement.list_blocks(self._context, self._pipeline.clock())

    async def add(self, new: NewBlock, by: str) -> Block:
        self._check(new)
        masked = replace(new, comment=self._cleaner.text(new.comment))
        receipt = await self._pipeline.apply(records.AddBlock(secrets.token_hex(6), masked, by))
        if receipt.block is None:
            raise ConflictError(receipt.refusals[0][1])
        return enforcement.describe(self._context, receipt.block, self._pipeline.clock())

    async def end(self, id: str, by: str) -> str | None:
        """The id, if a block had it."""
        await self._pipeline.sync()
        if id not in self._context.state.blocks.in_force:
            return None
        await self._pipeline.commit(records.EndBlock(id, by))
        return id

    async def preview(self, new: NewBlock) -> Coverage:
        self._check(new)
        since = coverage.recent_since(self._pipeline.clock())
        recent = await self._pipeline.read(report(coverage.covered_calls), new.matchers, since)
        live = enforcement.live_coverage(self._context, new, self._pipeline.clock())
        calls = sum(each.calls for each in recent)
        return replace(live, since_ms=since, recent_calls=calls, recent=recent[:_MAX_NAMES])

    def _check(self, new: NewBlock) -> None:
        if len(new.matchers) > _MAX_MATCHERS:
            raise InvalidInputError(f"a block takes at most {_MAX_MATCHERS} matchers")
        if len(new.comment) > _MAX_COMMENT_CHARS:
            raise InvalidInputError(f"comment is over {_MAX_COMMENT_CHARS:,} characters")
        longest = self._cleaner.limits.id_chars
        for key, pattern in new.matchers.items():
            if max(len(key), len(pattern)) > longest:
                raise InvalidInputError(f"a matcher is over the limit of {longest} characters")
            if key == LABEL or not (key in MATCHERS or key.startswith(LABEL)):
                near = difflib.get_close_matches(key, MATCHERS, 1)
                hint = f"did you mean {near[0]}?" if near else f"expected {', '.join(MATCHERS)}"
                hint += "" if near else " or label:NAME"
                raise InvalidInputError(f"there is no matcher {key[:100]!r}; {hint}")
            if not pattern:
                raise InvalidInputError(f"the matcher {key} is empty; use * for any")
