"""Keeps a short list of refused events, in which repeats are counted."""

from typing import Any

from msgspec.structs import replace

from hub.ingest.clean import Cleaner
from hub.parsing.decode import Unreadable, as_text, repair
from hub.parsing.units import clip
from hub.wire.status import RefusedEvent

_MAX_KEPT = 100
_EXCERPT_CHARS = 1000
NAME_CHARS = 200


def keep(refused: list[RefusedEvent], new: RefusedEvent) -> None:
    """Add to a list that is oldest first, in place of an earlier one of the same cause."""
    for index, old in enumerate(refused):
        if (old.source, old.reason, old.type) == (new.source, new.reason, new.type):
            new = replace(new, count=new.count + refused.pop(index).count)
            break
    refused.append(new)
    del refused[:-_MAX_KEPT]


def describe(value: Any, reason: str, cleaner: Cleaner) -> RefusedEvent:
    """What can be told of a value that is not a valid event. The fold adds its time and source."""
    if isinstance(value, Unreadable):
        return RefusedEvent(0, "", reason)
    # A dialect may have left half characters in it, to join them to the next piece.
    value = repair(value)
    meta = value.get("meta") if isinstance(value, dict) else None
    names = type_of(value), _name(meta, "runId"), _name(meta, "agent")
    type, run_id, agent = (name and cleaner.text(name) for name in names)
    excerpt = clip(as_text(cleaner.value(value)), _EXCERPT_CHARS)
    return RefusedEvent(0, "", reason, 1, type, run_id, agent, excerpt)


def type_of(value: Any) -> str | None:
    return _name(value, "type")


def _name(fields: Any, key: str) -> str | None:
    name = fields.get(key) if isinstance(fields, dict) else None
    return clip(str(name), NAME_CHARS) if isinstance(name, str | int) else None
