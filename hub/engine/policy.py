"""The settings that shape the fold. They travel in the log, so a replay uses the same ones."""

from fnmatch import fnmatchcase
from functools import lru_cache

import msgspec

from hub.wire.alerts import AlertKind, Severity
from hub.wire.frames import Limits

SECOND, MINUTE, HOUR, DAY = 1000, 60_000, 3_600_000, 86_400_000


class Rule(msgspec.Struct, frozen=True, omit_defaults=True):
    """Tunes one kind of alert for the agents and tools that match. Null leaves a value as it is."""

    kind: AlertKind
    agent: str = "*"
    tool: str = "*"
    enabled: bool | None = None
    severity: Severity | None = None
    after: int | None = None
    first_token_after: int | None = None
    multiplier: float | None = None
    min_samples: int | None = None
    repeats: int | None = None
    window: int | None = None
    cost_usd: float | None = None
    tokens: int | None = None
    duration: int | None = None
    resolve_after: int | None = None


class Tuning(msgspec.Struct, frozen=True):
    """A kind's defaults under all the rules that match. Zero is no limit."""

    severity: Severity
    enabled: bool = True
    after: int = 0
    first_token_after: int = 0
    multiplier: float = 0
    min_samples: int = 0
    repeats: int = 0
    window: int = 0
    cost_usd: float = 0
    tokens: int = 0
    duration: int = 0
    resolve_after: int = 0


DEFAULTS: dict[AlertKind, Tuning] = {
    "tool_slow": Tuning("warning"),
    "tool_unusual": Tuning("info", after=5 * SECOND, multiplier=3, min_samples=20),
    "llm_stalled": Tuning("warning", after=MINUTE, first_token_after=5 * MINUTE),
    "tool_loop": Tuning("warning", repeats=3, window=30),
    "input_needed": Tuning("info", after=30 * SECOND),
    "budget_exceeded": Tuning("warning"),
    "run_failed": Tuning("critical", resolve_after=HOUR),
    "source_lost": Tuning("critical", resolve_after=HOUR),
}


class Price(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """US dollars for a million tokens. Cached tokens cost as much as input unless priced."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None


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
    rules: tuple[Rule, ...] = ()
    prices: tuple[tuple[str, Price], ...] = ()


class RuleBook:
    def __init__(self, rules: tuple[Rule, ...]) -> None:
        self._rules = rules
        self.tuning = lru_cache(maxsize=4096)(self._tuning)

    def _tuning(self, kind: AlertKind, agent: str, tool: str = "") -> Tuning:
        tuning = DEFAULTS[kind]
        for rule in self._rules:
            if rule.kind == kind and matches(rule.agent, agent) and matches(rule.tool, tool):
                given = ((name, getattr(rule, name)) for name in Tuning.__struct_fields__)
                changed = {name: value for name, value in given if value is not None}
                tuning = msgspec.structs.replace(tuning, **changed)
        return tuning


def matches(pattern: str, text: str) -> bool:
    """`*` stands for any text. Every other character stands for itself."""
    return fnmatchcase(text, pattern.replace("[", "[[]").replace("?", "[?]"))
