"""Blocks in words, for `livehub block` and `livehub top`."""

from collections.abc import Mapping, Sequence

from hub.parsing.units import clip
from hub.wire.blocks import LABEL, NAMED_BY

_MOST_NAMES = 5


def covers(matchers: Mapping[str, str]) -> str:
    """Such as `tool deploy for customer acme`."""
    calls = [f"{kind} {matchers[key]}" for kind, key in NAMED_BY.items() if key in matchers]
    scope = [
        f"{key.removeprefix(LABEL)} {pattern}"
        for key, pattern in matchers.items()
        if key not in NAMED_BY.values() and (pattern != "*" or key.startswith(LABEL))
    ]
    if not scope:
        return " and ".join(calls) or "everything"
    return f"{' and '.join(calls) or 'all calls'} for {', '.join(scope)}"


def some_of(names: Sequence[str], total: int) -> str:
    shown = [clip(name, 60) for name in names[:_MOST_NAMES]]
    rest = f" and {total - len(shown):,} more" if total > len(shown) else ""
    return ", ".join(shown) + rest
