"""Blocks: as people set and list them, and as sources hold and confirm them."""

from collections.abc import Mapping
from typing import Annotated, Literal, get_args

import msgspec

from hub.wire.base import MAX_NUMBER, Frozen, Wire

Effect = Literal["deny", "ask"]
Ability = Literal["deny_tool", "ask_tool", "deny_model", "ask_model"]
ABILITIES: tuple[Ability, ...] = get_args(Ability)
# The matchers are these, and `LABEL` followed by a label's name.
MATCHERS = ("agent", "source", "toolName", "model")
LABEL = "label:"
# The matcher that names each kind of call.
NAMED_BY = {"tool": "toolName", "model": "model"}
MAX_EXCEPTED_TOOLS = 100
# The one reason for not enforcing a block that passes by itself, in a moment.
UNCONFIRMED = "it has not confirmed this block yet"
# In the error that a blocked call raises. By these words the hub knows what else it has stopped.
DENIED_BY_A_BLOCK = "denied by a block"
_ShortText = Annotated[str, msgspec.Meta(max_length=64)]
_Name = Annotated[str, msgspec.Meta(max_length=1024)]


def as_glob(pattern: str) -> str:
    """For `fnmatch` and SQLite: `*` stands for any text, and every other character for itself."""
    return pattern.replace("[", "[[]").replace("?", "[?]")


def kinds_covered(matchers: dict[str, str]) -> list[str]:
    """`tool`, `model` or both. A block that names neither covers both."""
    return [kind for kind, key in NAMED_BY.items() if key in matchers] or list(NAMED_BY)


def matchers_of(
    tool: str | None,
    model: str | None,
    agent: str | None,
    source: str | None,
    labels: Mapping[str, object] | None,
) -> dict[str, str]:
    """The matchers for those of these that are given."""
    named = {"toolName": tool, "model": model, "agent": agent, "source": source}
    matchers = {key: value for key, value in named.items() if value is not None}
    return matchers | {LABEL + name: str(value) for name, value in (labels or {}).items()}


class NewBlock(Wire, omit_defaults=True, forbid_unknown_fields=True):
    matchers: dict[str, str]
    effect: Effect = "deny"
    duration_ms: Annotated[int, msgspec.Meta(ge=1, le=MAX_NUMBER)] | None = None
    comment: str = ""


class Enforcement(Frozen, frozen=True, kw_only=True):
    """The connected sources that a block is about."""

    enforced_by: list[str]
    not_enforced_by: list[str]
    # Why each of `not_enforced_by` does not.
    reasons: dict[str, str]
    # How many there are of each. Live state lists only the first few.
    enforcing: int
    not_enforcing: int


class Block(Enforcement, frozen=True, kw_only=True):
    id: str
    matchers: dict[str, str]
    effect: Effect
    comment: str
    # A token's or a person's name, or `rule:KIND`.
    by: str
    created_at_ms: int
    ends_at_ms: int | None
    # For a rule's block, the oldest of the alerts that keep it in force.
    alert_id: str | None


class BlockList(Wire):
    blocks: list[Block]


class CoveredCalls(Wire):
    # `tool` or `model`.
    kind: str
    name: str
    calls: int


class Coverage(Enforcement, frozen=True, kw_only=True):
    """What a block would cover, if it were set now."""

    # The live runs that it would apply to, and the agents that have the most of them.
    live_runs: int
    agents: list[str]
    # Matching calls that have begun already, which it would not stop.
    open_calls: int
    # The calls of about the last hour that it would have covered, and the commonest of those.
    since_ms: int
    recent_calls: int
    recent: list[CoveredCalls]


class HeldBlock(Frozen, frozen=True, omit_defaults=True):
    """All that a source needs to enforce a block."""

    id: str
    matchers: dict[str, str]
    effect: str
    comment: str
    # From when it was sent, so that the two clocks need not agree.
    ends_in_ms: int | None = None
    # The matchers in which `*` stands for itself, because a rule took them from a run.
    literal: tuple[str, ...] = ()


class BlockSet(Wire, tag="blocks", omit_defaults=True):
    """Every block that is about one source. It replaces the set before it."""

    version: str
    blocks: list[HeldBlock]
    # This hub is behind its log. A source that holds a set already keeps that one.
    behind: bool = False


class Confirmation(Frozen, frozen=True, omit_defaults=True):
    """A batch's word that its sender holds a set, and what it can do about the blocks in it."""

    # Null from a sender that asks the hub before each call.
    version: _ShortText | None
    # Plain text, so that a newer client's abilities do not cost it the batch.
    enforces: Annotated[tuple[_ShortText, ...], msgspec.Meta(max_length=16)]
    # The tools that it cannot stop all the same, such as those that a model's provider runs.
    # `*` stands for some whose names it does not know.
    except_tools: Annotated[tuple[_Name, ...], msgspec.Meta(max_length=MAX_EXCEPTED_TOOLS)] = ()
    # With no socket, these tell apart the processes that share a source, and say that one has gone.
    sender: _Name | None = None
    left: bool = False
