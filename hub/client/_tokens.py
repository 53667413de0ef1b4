"""Encodes a model call's tokens, and merges those that go in one batch. It does no I/O.

Merging happens on the sender's thread, after the buffer, which therefore holds and drops tokens one
by one. A token never passes another event of its run, and never joins text to thinking. The hub
stores the same text, with the same masks, as it would from single tokens.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import msgspec

from hub.client._encode import Json, to_json

_START = b'{"type":"token","meta":'
_THINKING = b'"thinking":true,'
_CONTENT = b'"content":"'
_END = b'"}}'
# The hub starts a new stored event at longer text, which could part a credential from its name.
_MAX_MERGED_BYTES = 256
# The hub masks each event as it comes. If it masked the start of a credential, it could no longer
# recognise the rest. Every credential has one of these, so no merged text may have one.
_MIGHT_BE_MASKED = re.compile(rb"[:=]|--|whsec_|[Bb]earer|BEARER|[\w-]{19}")


def token_templates(meta: Json) -> tuple[bytes, bytes]:
    """A model call's token and thinking token, each with `%b` in place of its text."""
    needed = {
        key: meta[key] for key in ("runId", "runtimeStageId", "concurrent", "branch") if key in meta
    }
    start = _START + to_json(needed).replace(b"%", b"%%") + b',"payload":{'
    return start + b'"content":%b}}', start + _THINKING + b'"content":%b}}'


def encode_half_characters(text: str) -> bytes:
    """The hub joins a character that is split over two tokens. Only escapes can carry a half."""
    return json.dumps(text).encode()


@dataclass(slots=True)
class _Stream:
    """Tokens of one call and one kind, with no other event of their run between them."""

    # What each of them has before its content.
    head: bytes
    # Each one's text, with its JSON escapes.
    texts: list[bytes]

    def events(self) -> Iterator[bytes]:
        for texts in _mergeable(self.texts):
            count = b'"count":%d,' % len(texts) if len(texts) > 1 else b""
            yield b"".join((self.head, count, _CONTENT, *texts, _END))


def merge_tokens(events: list[bytes]) -> list[bytes]:
    """The same events, with those made from `token_templates` merged call by call."""
    ordered: list[bytes | _Stream] = []
    streams: dict[bytes, _Stream] = {}
    calls_by_run: dict[str | None, list[bytes]] = {}
    for event in events:
        if not event.startswith(_START):
            ordered.append(event)
            if streams:
                for call in calls_by_run.pop(_run_of(event), ()):
                    streams.pop(call, None)
            continue
        head, _, rest = event.partition(_CONTENT)
        call = head.removesuffix(_THINKING)
        stream = streams.get(call)
        if stream is None or stream.head != head:
            stream = streams[call] = _Stream(head, [])
            ordered.append(stream)
            calls_by_run.setdefault(_run_of(call + b"}}"), []).append(call)
        stream.texts.append(rest.removesuffix(_END))
    merged: list[bytes] = []
    for item in ordered:
        merged += item.events() if isinstance(item, _Stream) else [item]
    return merged


def _mergeable(texts: list[bytes]) -> Iterator[list[bytes]]:
    """Splits the texts, in order, into groups that can each be one event."""
    joined, offsets = b"".join(texts), [0, *accumulate(map(len, texts))]
    start = 0
    while start < len(texts):
        limit = offsets[start] + _MAX_MERGED_BYTES
        if found := _MIGHT_BE_MASKED.search(joined, offsets[start], limit):
            limit = found.end() - 1
        end = max(start + 1, bisect_right(offsets, limit) - 1)
        yield texts[start:end]
        start = end


class _Meta(msgspec.Struct, rename="camel"):
    run_id: str | int


class _Event(msgspec.Struct):
    meta: _Meta


_decode_event = msgspec.json.Decoder(_Event).decode


def _run_of(event: bytes) -> str | None:
    """None for an event that names no run, as `emit` can send."""
    try:
        return str(_decode_event(event).meta.run_id)
    except msgspec.DecodeError:
        return None
