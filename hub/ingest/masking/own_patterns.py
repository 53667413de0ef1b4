"""The patterns of `--redact-pattern`, on RE2, which never backtracks."""

import re
import string
from collections.abc import Iterator
from typing import Any, NamedTuple

import re2

from hub.wire.base import InvalidInputError

# One search takes linear time, but may read far past its match. So once a text has had this many
# matches, each further search looks nearby first.
_FEW_MATCHES = 64
_NEARBY_BYTES = 4096

# Python reads these as counts. RE2 would take them as plain text, and so mask nothing.
_NO_COUNT = re.compile(r"(?<!\\)\{(?:,[0-9]*|[0-9,]*[0-9]{5}[0-9,]*)\}")
_SYNTAX = re.compile(
    r"""(?xs)
      (?P<structure> \(\?(?:P?<\w+>|[a-zA-Z-]*[:)]) | [()|*+?] | \{[0-9]+(?:,[0-9]*)?\} )
    | \\Q(?P<quoted>.*?)(?:\\E|\Z)
    | \[\^?\]?(?:\[:\^?[a-z]+:\]|\\.|[^\]])*\]
    | \\(?:[pPx]\{[^}]*\}|[pP].|x..|[0-7]{1,3}|.)
    | .
    """
)


def with_beginnings(pattern: str, end: str = r"\z") -> str:
    """A pattern that also matches when the text ends partway through a match."""

    def or_end(part: re.Match[str]) -> str:
        if part["structure"]:
            return part[0]
        if part["quoted"] is not None:
            return "".join(f"(?:{re2.escape(letter)}|{end})" for letter in part["quoted"])
        return f"(?:{part[0]}|{end})"

    return _SYNTAX.sub(or_end, pattern)


def compile_linear(pattern: str) -> Any:
    """For UTF-8 bytes."""
    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern.encode(), options)
    except re2.error as error:
        cause = error.args[0].decode(errors="replace")
        raise InvalidInputError(
            f"expected a regular expression in RE2's syntax, but found {cause}. RE2 has no "
            "lookaround or backreferences: match the context too, and put (?P<secret>…) around "
            "the part to mask"
        ) from None


def is_supported(pattern: str) -> bool:
    try:
        OwnPattern(pattern)
    except InvalidInputError:
        return False
    return True


class Match(NamedTuple):
    start: int
    secret_start: int
    secret_end: int
    end: int


class OwnPattern:
    def __init__(self, pattern: str) -> None:
        if count := _NO_COUNT.search(pattern):
            raise InvalidInputError(
                f"expected a regular expression in RE2's syntax, in which {count[0]} repeats "
                "nothing. Give the least count too, and none over 1000"
            )
        self._pattern = compile_linear(pattern)
        self._unfinished = compile_linear(rf"(?:{with_beginnings(pattern)})\z")
        self._secret = self._pattern.groupindex.get(b"secret", 0)
        self.source = pattern
        # Each letter and digit to one of its kind, but for those that the pattern spells out.
        spelt = {part[0].lower() for part in _SYNTAX.finditer(pattern)}
        kinds = {string.digits: "1", string.ascii_lowercase: "a", string.ascii_uppercase: "A"}
        self.decoy_letters = {
            ord(old): new for kind, new in kinds.items() for old in kind if old.lower() not in spelt
        }
        self.matches_empty_text = bool(self._pattern.fullmatch(b""))

    def matches(self, text: str, start: int = 0) -> Iterator[Match]:
        """Each match from `start` on. Its secret is the group of that name, or else all of it."""
        data = text.encode(errors="replace")
        position = counted = len(text[:start].encode(errors="replace"))
        characters, found = start, 0
        while position < len(data) and (match := self._search(data, position, found)):
            found += 1
            position = max(match.end(), match.start() + 1)
            while position < len(data) and data[position] & 0xC0 == 0x80:
                position += 1
            secret = match.span(self._secret)
            places = []
            for offset in (
                match.start(),
                *(secret if secret[0] >= 0 else match.span()),
                match.end(),
            ):
                characters += len(data[counted:offset].decode(errors="ignore"))
                counted = offset
                places.append(characters)
            yield Match(*places)

    def _search(self, data: bytes, position: int, found: int) -> Any:
        if found > _FEW_MATCHES:
            match = self._pattern.search(data, position, position + _NEARBY_BYTES)
            if match and match.end() < position + _NEARBY_BYTES // 2:
                return match
        return self._pattern.search(data, position)

    def unfinished_from(self, text: str, start: int) -> int:
        """The first place from `start` on where more text could make or change a match."""
        data = text.encode(errors="replace")
        match = self._unfinished.search(data, len(text[:start].encode(errors="replace")))
        return len(text) - len(data[match.start() :].decode(errors="ignore"))
