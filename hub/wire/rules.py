"""Alert rules as the API shows them, and what trying one on history gives."""

from typing import Annotated, Any, Literal

import msgspec

from hub.wire.base import MAX_NUMBER, Wire


class ListedRule(Wire):
    id: str
    origin: Literal["file", "api"]
    # A `[[rules]]` table, as it was written.
    rule: dict[str, Any]
    # Who last set it, if that was through the API.
    by: str | None


class RuleList(Wire):
    rules: list[ListedRule]


class NewRule(Wire):
    rule: dict[str, Any]


class RuleKey(Wire):
    name: str
    # As a person would write it. Null if the key has none.
    default: str | None
    takes: Literal["pattern", "duration", "number", "switch", "choice", "text"]
    choices: list[str]


class RuleKind(Wire):
    kind: str
    keys: list[RuleKey]
    replayable: bool


class RuleKindList(Wire):
    kinds: list[RuleKind]


class RuleToTry(Wire):
    rule: dict[str, Any]
    last_ms: Annotated[int, msgspec.Meta(ge=1, le=MAX_NUMBER)] = 7 * 86_400_000
    # The id of a rule whose place it takes.
    replaces: str | None = None


class ReplayProgress(Wire):
    # From 0 to 1.
    progress: float


class ReplayResult(Wire):
    # The alerts of the rule's kind that the period would have raised.
    fired: int
    # The latest runs that they are about, newest first.
    runs: list[str]
    # How many of that kind the period really raised, and how many runs history holds of it.
    really_fired: int
    runs_in_period: int
