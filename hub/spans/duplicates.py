"""Tells when two spans side by side are one model call, traced by two instrumentations.

Each span is paired at most once, so two real calls that look alike still count as two.
"""

import zlib

import msgspec

from hub.spans.reading import Span

# Duplicates start together, so only this many calls can come between them.
_MAX_RECENT = 32
# Two real calls hardly ever both start and end this close together.
_TOGETHER_NS = 20_000_000
_ADRIFT_NS = 5_000_000_000


class SeenCall(msgspec.Struct, array_like=True):
    """What is compared. It is saved, so text is kept as a checksum, which is 0 for none."""

    span_id: str
    parent_id: str | None
    start_ns: int
    end_ns: int
    instrumentation: int
    response: int
    answer: int
    tokens: int

    @classmethod
    def of(cls, span: Span) -> "SeenCall":
        usage = span.usage
        return cls(
            span.span_id,
            span.parent_id,
            span.start_ns,
            span.end_ns,
            _checksum(span.instrumentation),
            _checksum(span.response_id),
            _checksum(span.answer_outline),
            _checksum(f"{usage.get('input')} {usage.get('output')}" if usage else None),
        )


def _checksum(text: str | None) -> int:
    return zlib.crc32(text.encode(errors="replace")) if text else 0


def pair(span: Span, recent: list[SeenCall]) -> SeenCall | None:
    """The earlier call that this one repeats. If there is none, this one joins `recent`."""
    call = SeenCall.of(span)
    same = [earlier for earlier in recent if _is_same(earlier, call)]
    if not same:
        recent.append(call)
        del recent[:-_MAX_RECENT]
        return None
    nearest = min(same, key=lambda earlier: abs(earlier.start_ns - call.start_ns))
    recent.remove(nearest)
    return nearest


def _is_same(a: SeenCall, b: SeenCall) -> bool:
    overlap = a.start_ns <= b.end_ns and b.start_ns <= a.end_ns
    if a.response and b.response:
        # Some servers give many responses one id.
        return a.response == b.response and overlap
    if a.instrumentation == b.instrumentation or (a.tokens and b.tokens and a.tokens != b.tokens):
        return False
    siblings = a.parent_id == b.parent_id
    same_answer = a.answer != 0 and a.answer == b.answer
    if not overlap:
        # LlamaIndex can date a stream's span before the request that it makes.
        return siblings and same_answer and abs(a.start_ns - b.start_ns) < _ADRIFT_NS
    together = max(abs(a.start_ns - b.start_ns), abs(a.end_ns - b.end_ns)) < _TOGETHER_NS
    return siblings or same_answer or together or (a.tokens != 0 and a.tokens == b.tokens)
