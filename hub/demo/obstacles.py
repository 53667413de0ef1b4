"""Rewrites the rest of a job when its next call meets a block or an outage."""

from collections.abc import Iterable
from typing import Any

from hub.demo.script import Cue
from hub.wire.blocks import HeldBlock

_FAILS_AFTER_MS = 900


def name_of(start: Cue) -> str:
    """The tool or the model that this cue calls."""
    return str(start.payload.get("toolName") or start.payload.get("model", ""))


def why(block: HeldBlock) -> str:
    return block.comment or "It is blocked"


def denied(start: Cue, block: HeldBlock, rest: Iterable[Cue]) -> list[Cue]:
    """What follows the start of a call that a block denies."""
    if start.type == "tool_start":
        end = _after(start, "tool_end", toolCallId=start.payload["toolCallId"])
    else:
        end = _after(start, "llm_end")
    end.payload.update(denied=True, error=why(block))
    return [end, *giving_up(start, rest)]


def approval(start: Cue, block: HeldBlock, rest: Iterable[Cue]) -> list[Cue]:
    """The wait that a block puts before a call runs."""
    ids = {"waitId": f"block-{start.offset_ms}-{name_of(start)}"}
    if start.type == "tool_start":
        ids = {"waitId": f"block-{start.payload['toolCallId']}"}
        ids["toolCallId"] = start.payload["toolCallId"]
    reason = block.comment or f"Call {name_of(start)}?"
    wait = _after(start, "wait_start", **ids, ask="approval", reason=reason)
    return [wait._replace(if_denied=tuple(giving_up(start, rest))), _after(start, "wait_end")]


def failed(start: Cue, error: str) -> list[Cue]:
    """What follows the start of a model call that fails, in a run that has no parent."""
    later = start._replace(offset_ms=start.offset_ms + _FAILS_AFTER_MS)
    # A refused request costs nothing, and the integrations say so too.
    refused = _after(later, "llm_end", error=error, costUsd=0)
    return [refused, _after(later, "error.fatal", error=error)]


def giving_up(start: Cue, rest: Iterable[Cue]) -> list[Cue]:
    """The run ends without this call. If it has a parent, that goes on."""
    words = f"I may not call {name_of(start)}, so I have left this job for a person."
    ending = [
        _after(start, "turn_end", finalContent=words),
        _after(start, "run_end", status="completed", outcome=words),
    ]
    call_id = start.meta.get("parentToolCallId")
    if call_id is None:
        return ending
    for cue in rest:
        if cue.payload.get("toolCallId") == call_id:
            ending.append(cue._replace(payload={"toolCallId": call_id, "result": words}))
        elif cue.meta["runId"] != start.meta["runId"]:
            ending.append(cue)
    return ending


def _after(cue: Cue, type: str, /, **payload: Any) -> Cue:
    return Cue(cue.offset_ms, type, payload, cue.meta)
