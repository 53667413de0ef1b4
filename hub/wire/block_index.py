"""Finds the block that decides a call. The client and the hub share it, so they cannot disagree.

The time that a lookup takes hardly grows with the number of blocks. Each block is filed under one
of its matchers, and only those whose filed matcher fits the call are tested in full.
"""

import copy
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import translate
from typing import NamedTuple

from hub.wire.blocks import LABEL, NAMED_BY, HeldBlock, as_glob, kinds_covered


class _Entry(NamedTuple):
    block: HeldBlock
    ends_at: float
    exact: dict[str, str]
    patterns: dict[str, re.Pattern[str]]

    def fits(self, call: Mapping[str, str]) -> bool:
        for key, value in self.exact.items():
            if call.get(key) != value:
                return False
        for key, pattern in self.patterns.items():
            if key not in call or not pattern.match(call[key]):
                return False
        return True


def _entry(block: HeldBlock, kind: str, now: float) -> _Entry:
    ends_at = math.inf if block.ends_in_ms is None else now + block.ends_in_ms / 1000
    entry = _Entry(block, ends_at, {}, {})
    for key, value in block.matchers.items():
        if key in NAMED_BY.values() and key != NAMED_BY[kind]:
            continue
        if "*" in value and key not in block.literal:
            entry.patterns[key] = re.compile(translate(as_glob(value)))
        else:
            entry.exact[key] = value
    return entry


class _OneKind:
    """The blocks that cover tool calls, or those that cover model calls."""

    def __init__(self, entries: list[_Entry]) -> None:
        self._unconditional: list[_Entry] = []
        self._by_value: dict[tuple[str, str], list[_Entry]] = defaultdict(list)
        by_pattern: dict[str, list[tuple[str, _Entry]]] = defaultdict(list)
        uses = Counter(pair for entry in entries for pair in entry.block.matchers.items())
        for entry in entries:
            pairs = [(key, entry.block.matchers[key]) for key in (*entry.exact, *entry.patterns)]
            if not pairs:
                self._unconditional.append(entry)
                continue
            # The matcher that fewest others share rules out the most.
            key, value = min(pairs, key=lambda pair: (pair[1] == "*", uses[pair]))
            if key in entry.exact:
                self._by_value[key, value].append(entry)
            else:
                by_pattern[key].append((entry.patterns[key].pattern, entry))
        # For each matcher, one expression that fits a value if any of its patterns does.
        self._by_pattern = {
            key: (re.compile("|".join(text for text, _ in filed)), [entry for _, entry in filed])
            for key, filed in by_pattern.items()
        }

    def candidates(self, call: Mapping[str, str]) -> list[_Entry]:
        found = list(self._unconditional)
        for key, value in call.items():
            found += self._by_value.get((key, value), ())
            filed = self._by_pattern.get(key)
            if filed is not None and filed[0].match(value):
                found += filed[1]
        return found


class BlockIndex:
    """It never changes, so threads share it without a lock. Times are seconds on any one clock."""

    def __init__(self, blocks: Iterable[HeldBlock], source: str, now: float) -> None:
        self.source = source
        entries: dict[str, list[_Entry]] = {kind: [] for kind in NAMED_BY}
        for block in blocks:
            for kind in kinds_covered(block.matchers):
                entries[kind].append(_entry(block, kind, now))
        self._kinds = {kind: _OneKind(some) for kind, some in entries.items() if some}

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def for_source(self, source: str) -> "BlockIndex":
        """The same blocks, ending at the same times, as another source holds them."""
        index = copy.copy(self)
        index.source = source
        return index

    def find(
        self, kind: str, name: str, agent: str, labels: Mapping[str, str], now: float
    ) -> HeldBlock | None:
        """`kind` is `tool` or `model`. A block that denies beats one that asks."""
        blocks = self._kinds.get(kind)
        if blocks is None:
            return None
        call = {NAMED_BY[kind]: name, "agent": agent, "source": self.source}
        for label, value in labels.items():
            call[LABEL + label] = value
        asking = None
        for entry in blocks.candidates(call):
            if now < entry.ends_at and entry.fits(call):
                if entry.block.effect != "ask":
                    return entry.block
                asking = asking or entry.block
        return asking
