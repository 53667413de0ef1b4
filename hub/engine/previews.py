"""Keeps an answer within a budget, by turning its largest values into previews.

Every value up to some size stays whole, and each larger one is cut to that size. The size is the
largest that fits the budget. An item with a preview says so with `previewed`.
"""

from collections.abc import Iterable
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from hub.ingest.clean import Cleaner
from hub.ingest.masking.redact import Redactor
from hub.wire.frames import Limits
from hub.wire.history import LlmSpan, ToolSpan, TurnSpan, WaitSpan
from hub.wire.live import LiveLlm, LiveRun, LiveTool, LiveTurn, LiveWait

T = TypeVar("T", bound=msgspec.Struct)

LIVE_BYTES = 8 * 1024 * 1024
DETAIL_BYTES = 32 * 1024 * 1024
BRIEF_BYTES = 2048
# The mark alone takes about this much.
_SHORTEST = 48
_VALUES: dict[type, tuple[str, ...]] = {
    LiveLlm: ("partial", "thinking"),
    LiveTool: ("args", "progress"),
    LiveTurn: ("user_prompt",),
    LiveWait: ("reason",),
    LlmSpan: ("content", "thinking", "error", "tool_calls"),
    ToolSpan: ("args", "result", "error", "progress"),
    TurnSpan: ("user_prompt", "final_content"),
    WaitSpan: ("reason", "answer"),
}
_encode = msgspec.json.Encoder().encode
_NO_MASKS = Redactor(enabled=False)


def sizes_of(item: msgspec.Struct) -> list[int]:
    return [_size(getattr(item, name)) for name in _VALUES[type(item)]]


def largest_whole(sizes: Iterable[int], budget: int) -> int | None:
    """The size that values must be cut to, or None if they all fit as they are."""
    ascending = sorted(sizes)
    for kept, size in enumerate(ascending):
        share = budget // (len(ascending) - kept)
        if size > share:
            return max(share, _SHORTEST)
        budget -= size
    return None


def within(item: T, limit: int) -> T:
    """The item, or a copy of it with a preview in place of each value over the limit."""
    # Viewers go on appending to streamed text, so that keeps its end.
    cut = _tail if type(item) is LiveLlm else _preview
    values = ((name, getattr(item, name)) for name in _VALUES[type(item)])
    shorter = {name: cut(value, limit) for name, value in values if _size(value) > limit}
    return replace(item, previewed=True, **shorter) if shorter else item


def limit_runs(runs: list[LiveRun], *, brief: bool) -> None:
    """Bring freshly made views of live runs within the budget, in place."""
    lists: list[list[Any]] = [each for r in runs for each in (r.llm, r.tools, r.turns, r.waits)]
    sizes = [size for items in lists for item in items for size in sizes_of(item)]
    limit = largest_whole([*sizes, *(_size(run.partial) for run in runs)], LIVE_BYTES)
    if brief:
        limit = min(limit or BRIEF_BYTES, BRIEF_BYTES)
    if limit is not None:
        for items in lists:
            items[:] = [within(item, limit) for item in items]
        for run in runs:
            run.partial = run.llm[-1].partial if run.llm else ""


def _size(value: Any) -> int:
    if not value:
        return 0
    return len(value if type(value) is msgspec.Raw else _encode(value))


def _preview(value: Any, limit: int) -> Any:
    value = msgspec.json.decode(value) if type(value) is msgspec.Raw else value
    room = limit
    while True:
        preview = Cleaner(Limits(value_bytes=room, depth=200), _NO_MASKS).value(value)
        # JSON's escapes make text longer than it is.
        if (size := _size(preview)) <= limit or room <= _SHORTEST:
            return preview
        room = max(_SHORTEST, min(room - 1, room * limit // size))


def _tail(text: str, limit: int) -> str:
    text = text[-limit:]
    while (size := _size(text)) > limit:
        text = text[max(1, len(text) - len(text) * limit // size) :]
    return text
