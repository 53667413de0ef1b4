"""Checks and masks the arguments that a person has changed in a call.

The agent acts on them, so they are never cut, and are masked only for everyone else.
"""

from typing import Any

import msgspec

from hub.engine.control import waits
from hub.engine.state import Run
from hub.ingest.clean import Cleaner
from hub.ingest.masking.redact import MASK
from hub.parsing.units import clip
from hub.wire.base import InvalidInputError
from hub.wire.commands import NewCommand
from hub.wire.events import Meta, ToolStart, ToolStartPayload

_encode = msgspec.json.Encoder().encode


def masked_edit(cleaner: Cleaner, run: Run | None, new: NewCommand) -> dict[str, Any] | None:
    """The command's `args` as viewers may see them."""
    if not new.args:
        return None
    for name, value in new.args.items():
        text = _encode({name: value})
        if MASK.encode() in text or waits.has_cut(text):
            raise InvalidInputError(
                f"args.{clip(name, 100)} still holds a mask or a cut mark, which the agent would "
                "get in place of the real value. Give the whole value, or leave this argument out"
            )
    wait = waits.find(run, new.wait_id) if run else None
    before = waits.arguments_of(run, wait) if run and wait else {}
    # Whether a value is a secret can depend on the arguments beside it.
    start = ToolStart(Meta("edit"), ToolStartPayload("edit", "edit", before | new.args))
    start.payload.guarded = True
    cleaner.event(start)
    shown = start.payload.args
    if not isinstance(shown, dict) or waits.has_cut(_encode(shown)):
        limits = f"{cleaner.limits.value_bytes} bytes or {cleaner.limits.depth} levels"
        raise InvalidInputError(f"with args, the call would be over the limit of {limits}")
    if not new.args.keys() <= shown.keys():
        raise InvalidInputError("a name in args holds a credential")
    # What replaces a secret is one too, even in a format that masking does not know.
    return {name: MASK if before.get(name) == MASK else shown[name] for name in new.args}
