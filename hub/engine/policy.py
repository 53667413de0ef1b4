"""The settings that shape the fold. They travel in the log, so a replay uses the same ones."""

import hashlib
from collections import Counter
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from hub.wire.blocks import as_glob
from hub.wire.frames import Limits

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000

# The keys of a rule's table that say what it is about.
_SCOPE_KEYS = ("kind", "agent", "tool", "model", "by")


class RuleTable(msgspec.Struct, frozen=True, omit_defaults=True):
    """One `[[rules]]` table, from the settings file or the API."""

    id: str
    # As the fold reads it: keys have underscores, and durations are milliseconds.
    values: dict[str, Any]
    # As it was given.
    written: dict[str, Any]
    # Who last set it, if that was through the API.
    by: str | None = None


class Price(msgspec.Struct, frozen=True, omit_defaults=True):
    """US dollars for a million tokens. Cached tokens cost as much as input unless priced."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    cache_write_1h: float | None = None
    # Whether a price in the settings beats the list price.
    override: bool = False
    # US dollars for each call, on top.
    request: float = 0
    input_audio: float | None = None
    output_audio: float | None = None
    # US dollars for each search.
    web_search: float | None = None


class Policy(msgspec.Struct, frozen=True):
    slow_alerts: bool = True
    slow_default: int = 120 * SECOND
    slow_floor: int = 120 * SECOND
    slow_min_samples: int = 3
    slow_multiplier: float = 2
    lost_after: int = 30 * SECOND
    silent_after: int = HOUR
    idle_after: int = 10 * MINUTE
    abandon_after: int = 7 * DAY
    redact: bool = True
    redact_pattern: tuple[str, ...] = ()
    limits: Limits = Limits()
    # The `[[rules]]` tables, each with its `kind`. Durations in them are milliseconds.
    # Each also holds itself as the file has it, under `written`.
    rules: tuple[dict[str, Any], ...] = ()
    prices: tuple[tuple[str, Price], ...] = ()

    def rule_tables(self) -> list[RuleTable]:
        """The file's rules. An id follows from what its rule is about, so it outlasts an edit."""
        tables: list[RuleTable] = []
        seen: Counter[str] = Counter()
        for table in self.rules:
            scope = repr([table.get(key) for key in _SCOPE_KEYS])
            seen[scope] += 1
            digest = hashlib.sha256(f"{scope}{seen[scope]}".encode()).hexdigest()
            tables.append(RuleTable(f"file-{digest[:10]}", table, table.get("written", table)))
        return tables


def matches(pattern: str, text: str) -> bool:
    """`*` stands for any text. Every other character stands for itself."""
    return fnmatchcase(text, as_glob(pattern))
