"""Describes the keys of each kind of rule, from its options, so that a form can be made of them."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal, get_args, get_type_hints

from hub.engine.alerts.rules import KINDS
from hub.parsing import values
from hub.parsing.units import write_duration
from hub.settings.tables import rule_readers
from hub.wire.base import InvalidInputError
from hub.wire.rules import RuleKey, RuleKind


@cache
def describe_kinds() -> list[RuleKind]:
    described = []
    for kind, rule in KINDS.items():
        types = get_type_hints(type(rule.defaults))
        keys = [
            _key(name, read, types.get(name), getattr(rule.defaults, name, None))
            for name, read in rule_readers(kind).items()
            if name != "kind"
        ]
        described.append(RuleKind(kind, keys, rule.replayable))
    return described


def _key(name: str, read: Callable[[object], Any], type: Any, default: Any) -> RuleKey:
    name = name.replace("_", "-")
    if type is None:
        return RuleKey(name, None, "pattern", [])
    if type is bool:
        return RuleKey(name, str(default).lower(), "switch", [])
    if read in (values.duration, values.positive_duration):
        return RuleKey(name, write_duration(default) if default else None, "duration", [])
    if type in (int, float):
        return RuleKey(name, f"{default:g}" if default else None, "number", [])
    choices = [word for word in _words_of(type) if _is_taken(read, word)]
    takes: Literal["choice", "text"] = "choice" if choices else "text"
    return RuleKey(name, default, takes, choices)


def _words_of(type: Any) -> list[str]:
    """The values of the `Literal`s in a type."""
    if isinstance(type, str):
        return [type]
    return [word for part in get_args(type) for word in _words_of(part)]


def _is_taken(read: Callable[[object], Any], word: str) -> bool:
    try:
        read(word)
    except InvalidInputError:
        return False
    return True
