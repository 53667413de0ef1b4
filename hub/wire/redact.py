"""Masks credentials, by the name of their key and by their look inside text."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from hub.wire.credentials import HARMLESS_NAME, Span, find_credentials

MASK = "[redacted]"
SHORTEST_SECRET = 8

_SECRET_KEY = re.compile(
    r"(?:(?:api|access|auth|secret|private|signing|encryption|master|subscription)key"
    r"|password|passwd|passphrase|pwd|(?:db|smtp|admin|root|user)pass|secret|token|jwt|bearer"
    r"|authorization|cookie|credential|(?:apikey|password|secret|cookie|credential)s|^auth)"
    r"(?:value|hash|base|header|confirm|confirmation)?[0-9]*$"
)
_REST_OF_KEY = re.compile(r"[A-Za-z0-9_-]*")


@lru_cache(maxsize=4096)
def _names_a_secret(key: str) -> bool:
    plain = re.sub(r"[^a-z0-9]", "", key.lower())
    return bool(_SECRET_KEY.search(plain)) and not HARMLESS_NAME.search(key)


def _mask(text: str, spans: list[Span]) -> str:
    """Spans that overlap become one mask."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _mask_own(match: re.Match[str]) -> str:
    """The group named `secret`, else all: other groups are there for the pattern's own sake."""
    start, end = match.span("secret" if match.groupdict().get("secret") else 0)
    mask = MASK if end > start else ""
    return match.string[match.start() : start] + mask + match.string[end : match.end()]


def _without_rests_of_keys(pieces: list[str]) -> Iterator[str]:
    in_key = False
    for piece in pieces:
        rest = _REST_OF_KEY.sub("", piece, count=1) if in_key else piece
        in_key = rest.endswith(MASK) or (in_key and not rest)
        yield rest


class Redactor:
    def __init__(self, patterns: Iterable[str] = (), *, enabled: bool = True) -> None:
        self.enabled = enabled
        self._own = [re.compile(pattern) for pattern in patterns] if enabled else []
        # Text shorter than this needs no look.
        self.shortest = 1 if self._own else SHORTEST_SECRET

    def hides(self, key: str, value: object) -> bool:
        """Whether the value under this key is to be masked whole."""
        if not self.enabled or not _names_a_secret(key[-100:]):
            return False
        if isinstance(value, int | float):
            # A number under "token" is a count; under "password" it is a password.
            return not isinstance(value, bool) and "token" not in key.lower()
        return bool(value)

    def text(self, text: str) -> str:
        if self.enabled and len(text) >= SHORTEST_SECRET and (spans := find_credentials(text)):
            text = _mask(text, spans)
        for pattern in self._own:
            text = pattern.sub(_mask_own, text)
        return text

    def joined(self, pieces: list[str]) -> str:
        """For tokens that were masked one by one. A mask that ends one may hide half of a key."""
        text = "".join(pieces)
        if self.enabled and MASK in text:
            text = "".join(_without_rests_of_keys(pieces))
        return self.text(text)
