"""Finds unknown keys that are one slip from a missing one, as `eror` is from `error`.

Unknown keys are dropped, so such a slip would turn a failure into a success in silence. So would a
key that tells of a failure where the event has no such field, and those are found too.
"""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, Union

import msgspec

from hub.parsing.decode import DECODE_ERRORS, as_object
from hub.wire.events import NATIVE_TYPES, Meta, Usage

_ENVELOPE = ("type", "payload", "meta")
_OF_FAILURE = frozenset({"error", "exception", "failed", "isError", "is_error"})
_LONGEST_KEY = 40
# Of one object, no more keys than this are looked at.
_MAX_KEYS = 100
_PAYLOADS = {name: kind.__annotations__["payload"] for name, kind in NATIVE_TYPES.items()}


@cache
def _keys_of(kind: type[msgspec.Struct]) -> tuple[str, ...]:
    return kind.__struct_encode_fields__


def _is_one_slip(key: str, known: str) -> bool:
    """One letter added, lost, wrong or swapped, or the same words in another style."""
    key, known = key.lower().replace("_", "").replace("-", ""), known.lower()
    while key and key[0] == known[:1]:
        key, known = key[1:], known[1:]
    is_swap = key[:2] == known[:2][::-1] and key[2:] == known[2:]
    return is_swap or key[1:] == known[1:] or key[1:] == known or key == known[1:]


@lru_cache(maxsize=4096)
def _near(key: str, known: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(name for name in known if _is_one_slip(key, name))


def _in_object(fields: Any, known: tuple[str, ...], path: str = "") -> Iterator[str]:
    if not isinstance(fields, dict) or len(fields) > _MAX_KEYS:
        return
    for key in fields:
        if key not in known and len(key) <= _LONGEST_KEY:
            missing = [name for name in _near(key, known) if name not in fields]
            if missing:
                yield f"{path}{key} is not a field: did you mean {missing[0]}?"
            elif (
                path == "payload."
                and key in _OF_FAILURE
                and fields[key]
                and _is_lost(fields, known)
            ):
                yield f"{path}{key} is not a field of this event, so it records no failure"


def _is_lost(fields: dict[str, Any], known: tuple[str, ...]) -> bool:
    """Whether the field that would record a failure is missing or empty."""
    return "error" not in known or not fields.get("error")


def at_top(event: Any) -> str | None:
    """A slip that loses a whole part of the event."""
    return next(_in_object(event, _ENVELOPE), None)


def inside(event: Any) -> list[str]:
    """The slips in the `payload` and `meta` of a native event."""
    name = as_object(event).get("type")
    if not isinstance(name, str) or name not in _PAYLOADS:
        return []
    payload = event.get("payload")
    return [
        *_in_object(payload, _keys_of(_PAYLOADS[name]), "payload."),
        *_in_object(as_object(payload).get("usage"), _keys_of(Usage), "payload.usage."),
        *_in_object(event.get("meta"), _keys_of(Meta), "meta."),
    ]


def _outline(kind: type[msgspec.Struct], **parts: Any) -> Any:
    """A struct with the same keys, that refuses any other and skips over the values."""
    fields = [(key, parts.get(key, msgspec.Raw), None) for key in _keys_of(kind)]
    config = kind.__struct_config__
    return msgspec.defstruct(
        kind.__name__,
        fields,
        tag_field=config.tag_field,
        tag=config.tag,
        forbid_unknown_fields=True,
        gc=False,
    )


def _event_outline() -> Any:
    meta, usage = _outline(Meta), _outline(Usage) | None
    outlines = (
        _outline(kind, meta=meta, payload=_outline(_PAYLOADS[name], usage=usage))
        for name, kind in NATIVE_TYPES.items()
    )
    return Union[tuple(outlines)]  # noqa: UP007 (its members are not known until it runs)


_EVENT = _event_outline()
_BATCH: Any = msgspec.defstruct("Batch", [("events", list[_EVENT])], gc=False)  # type: ignore[valid-type]
_check_batch = msgspec.json.Decoder(_BATCH | list[_EVENT]).decode  # type: ignore[valid-type]
_check_lines = msgspec.json.Decoder(_EVENT).decode_lines


def has_unknown_keys(data: bytes | str, *, is_lines: bool) -> bool:
    """For a frame that is otherwise well formed. It builds no value, so it is quick."""
    try:
        (_check_lines if is_lines else _check_batch)(data)
    except DECODE_ERRORS:
        return True
    return False
