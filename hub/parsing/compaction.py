"""Lets a model's input refer to an earlier one instead of repeating it.

`InputCompactor` leaves out the values that an earlier input of the conversation had. The clients
use it to spare the wire, and the hub to spare its log.
"""

import hashlib
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import msgspec

from hub.wire.events import InputRef
from hub.wire.inputs import Input, split_input

_MAX_CONVERSATIONS = 1000
_MAX_DIGESTS = 200_000
# Parallel branches of one conversation each find their own last input among these.
_INPUTS_A_CONVERSATION = 4
_encode = msgspec.json.Encoder().encode

# A place in the new list, a place in the old one, and how many items are the same from there on.
Range = tuple[int, int, int]


def digest(encoded: bytes) -> bytes:
    return hashlib.sha256(encoded).digest()[:16]


def shared_ranges(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Range]:
    """The stretches of `new` that `old` has too, in linear time."""
    places: dict[Hashable, list[int]] = {}
    for place in reversed(range(len(old))):
        places.setdefault(old[place], []).append(place)
    ranges: list[Range] = []
    at = floor = 0
    while at < len(new):
        found = places.get(new[at], [])
        while found and found[-1] < floor:
            found.pop()
        if not found:
            at += 1
            continue
        start, count = found[-1], 1
        room = min(len(old) - start, len(new) - at)
        while count < room and old[start + count] == new[at + count]:
            count += 1
        ranges.append((at, start, count))
        # A lone match may be chance, such as a second "ok", and must not skip what precedes it.
        at, floor = at + count, start + count if count > 1 else floor
        found.pop()
    return ranges


def outside(ranges: Sequence[Range], length: int) -> list[int]:
    """The places in the new list that no range covers."""
    places: list[int] = []
    end = 0
    for at, _, count in (*ranges, (length, 0, 0)):
        places += range(end, at)
        end = at + count
    return places


class _Sent(NamedTuple):
    id: str
    parts: dict[str, bytes]
    messages: list[bytes]


class InputCompactor:
    """Remembers digests of recent inputs, in bounded memory. It is not thread-safe."""

    def __init__(self) -> None:
        self._conversations: dict[Hashable, list[_Sent]] = {}
        self._digests = 0

    def forget(self) -> None:
        """Call this when an earlier input may not have been stored. The next ones go whole."""
        self._conversations, self._digests = {}, 0

    def compact(self, conversation: Hashable, input: Input) -> tuple[Input, InputRef]:
        """What is new in an input, and the reference that gives the rest."""
        parts, messages = split_input(input)
        part_digests = {name: digest(_encode(part)) for name, part in parts.items()}
        digests = [digest(_encode(message)) for message in messages or ()]
        this = _Sent(digest(_encode(part_digests) + b"".join(digests)).hex(), part_digests, digests)
        earlier = self._remember(conversation, this)
        if not earlier:
            return input, InputRef(this.id)
        wanted = {*digests, *part_digests.values()}
        base = max(
            earlier, key=lambda s: len(wanted.intersection([*s.messages, *s.parts.values()]))
        )
        same = [name for name in parts if base.parts.get(name) == part_digests[name]]
        ranges = shared_ranges(base.messages, digests)
        new = {name: part for name, part in parts.items() if name not in same}
        if messages is not None:
            new["messages"] = [messages[place] for place in outside(ranges, len(messages))]
        return new, InputRef(this.id, base.id if same or ranges else None, same, ranges)

    def _remember(self, conversation: Hashable, this: _Sent) -> list[_Sent]:
        """Note an input, and return those before it, newest first."""
        earlier = self._conversations.pop(conversation, [])
        kept = self._conversations[conversation] = [this, *earlier[: _INPUTS_A_CONVERSATION - 1]]
        self._digests += _size(kept) - _size(earlier)
        while len(self._conversations) > _MAX_CONVERSATIONS or self._digests > _MAX_DIGESTS:
            self._digests -= _size(self._conversations.pop(next(iter(self._conversations))))
        return earlier


def _size(inputs: list[_Sent]) -> int:
    return sum(len(sent.messages) + len(sent.parts) for sent in inputs)
