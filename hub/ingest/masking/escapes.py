r"""Reads text as it would be without JSON's escapes, such as `\u003d` and `\/`.

JSON often travels inside a string, and many libraries escape the very signs that show a credential.
Masks are found in the plain reading, and put on the text as it was written.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property, lru_cache
from itertools import accumulate

# Each further layer of JSON adds backslashes.
_BACKSLASHES = r"\\(?<!\\\\)\\{0,14}+"
_ESCAPE = re.compile(rf"({_BACKSLASHES}(?:u[0-9a-fA-F]{{4}}|/))")
_BEGUN = re.compile(rf"{_BACKSLASHES}(?:u[0-9a-fA-F]{{0,3}})?\Z")
_LONGEST = 20
_SURROGATES = range(0xD800, 0xE000)


@lru_cache(maxsize=8192)
def _character(escape: str) -> str:
    if escape[-1] == "/":
        return "/"
    code = int(escape[-4:], 16)
    return "\ufffd" if code in _SURROGATES else chr(code)


class Unescaped:
    """The plain reading of a text, and the way between positions in the two."""

    def __init__(self, written: str) -> None:
        # Every second piece is an escape.
        self._written = _ESCAPE.split(written)
        self._plain = self._written.copy()
        self._plain[1::2] = map(_character, self._written[1::2])
        self.text = "".join(self._plain)

    @cached_property
    def _written_starts(self) -> list[int]:
        return list(accumulate(map(len, self._written[:-1]), initial=0))

    @cached_property
    def _plain_starts(self) -> list[int]:
        return list(accumulate(map(len, self._plain[:-1]), initial=0))

    def to_written(self, position: int) -> int:
        return _move(position, self._plain_starts, self._written_starts)

    def to_plain(self, position: int) -> int:
        return _move(position, self._written_starts, self._plain_starts)

    def as_written(self, spans: Iterable[tuple[int, int]]) -> list[tuple[int, int]]:
        return [(self.to_written(start), self.to_written(end)) for start, end in spans]


def _move(position: int, starts: list[int], other_starts: list[int]) -> int:
    """A position inside an escape goes to its start."""
    piece = bisect_right(starts, position) - 1
    return other_starts[piece] + (0 if piece % 2 else position - starts[piece])


def unescaped(text: str) -> Unescaped | None:
    """None if it has no escape."""
    return Unescaped(text) if "\\" in text and _ESCAPE.search(text) else None


def unfinished_escape(text: str) -> int:
    """Where an escape may have begun that reaches the end of the text, or else that end."""
    begun = _BEGUN.search(text, max(0, len(text) - _LONGEST))
    return begun.start() if begun else len(text)


def may_have_escape(text: str) -> bool:
    """Whether it has one, or ends in the start of one."""
    return "\\" in text and (bool(_ESCAPE.search(text)) or unfinished_escape(text) < len(text))
