"""Masks credentials, by the name of their key and by their look inside text."""

import re
from collections.abc import Iterable
from functools import lru_cache

from hub.ingest.masking.credentials import HARMLESS_NAME, Span, find_credentials, might_hold_one
from hub.ingest.masking.escapes import unescaped
from hub.ingest.masking.own_patterns import Match, OwnPattern
from hub.ingest.masking.password_flags import find_password

MASK = "[redacted]"
SHORTEST_SECRET = 8

_SECRET_KEY = re.compile(
    r"(?:(?:api|access|auth|secret|private|signing|encryption|master|subscription)key"
    r"|password|passwd|passphrase|pwd|(?:db|smtp|admin|root|user)pass|secret|token|jwt|bearer"
    r"|authorization|cookie|credential|(?:apikey|password|secret|cookie|credential)s|^auth)"
    r"(?:value|hash|base|header|confirm|confirmation)?[0-9]*$"
)
_LONG_FLAG = re.compile(r"(--(?!no-)[\w.-]{1,100})(=|\Z)")


@lru_cache(maxsize=4096)
def _names_a_secret(key: str) -> bool:
    plain = re.sub(r"[^a-z0-9]", "", key.lower())
    return bool(_SECRET_KEY.search(plain)) and not HARMLESS_NAME.search(key)


def apply_masks(text: str, spans: list[Span] | dict[Span, str]) -> str:
    """Spans that overlap become one mask. A dict gives each span a mask of its own."""
    pieces, done = [], 0
    for start, end in sorted(spans):
        if start >= done:
            pieces += [text[done:start], spans[start, end] if isinstance(spans, dict) else MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def merged(spans: list[Span]) -> list[Span]:
    """In order, with those that overlap made one."""
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start < joined[-1][1]:
            joined[-1] = joined[-1][0], max(joined[-1][1], end)
        else:
            joined.append((start, end))
    return joined


def is_in_mask(text: str, start: int, end: int) -> bool:
    return MASK in text[max(0, end - len(MASK)) : start + len(MASK)]


class Redactor:
    # Whether one mask stands for all of a value under a telling name, whatever it holds.
    masks_values_whole = True

    def __init__(self, patterns: Iterable[str] = (), *, enabled: bool = True) -> None:
        self.enabled = enabled
        self.patterns = tuple(patterns) if enabled else ()
        self.own = [OwnPattern(pattern) for pattern in self.patterns]

    def hides(self, key: str, value: object) -> bool:
        """Whether the value under this key is to be masked whole."""
        if not self.enabled or not _names_a_secret(key[-100:]):
            return False
        if isinstance(value, int | float):
            # A number under "token" is a count; under "password" it is a password.
            return not isinstance(value, bool) and "token" not in key.lower()
        return bool(value)

    def secret_in_item(self, command: str, previous: str, item: str) -> int | None:
        """Where a credential starts in this item of a command line that is given as a list."""
        if not self.enabled:
            return None
        if item.startswith("-"):
            flag = _LONG_FLAG.match(item)
            if flag and self.hides(flag[1], item[flag.end() :]):
                return flag.end()
            line, offset = f"{command} {item}", len(command) + 1
        else:
            if _LONG_FLAG.fullmatch(previous) and self.hides(previous, item):
                return 0
            line, offset = f"{command} {previous} '{item}", len(command) + len(previous) + 3
        span = find_password(line, len(command) + 1)
        return span[0] - offset if span and span[0] >= offset else None

    def text(self, text: str) -> str:
        """Most text is ruled out at a glance."""
        return self._masked(text) if self.own or might_hold_one(text) else text

    def _masked(self, text: str) -> str:
        spans = self.credentials(text) + self.own_secrets(text)
        return apply_masks(text, spans) if spans else text

    def secret(self, text: str) -> str:
        """For text that is a credential from end to end."""
        return MASK

    def credentials(self, text: str, start: int = 0) -> list[Span]:
        if not self.enabled or len(text) < SHORTEST_SECRET:
            return []
        spans = find_credentials(text, start)
        if "\\" in text and (plain := unescaped(text)):
            spans += plain.as_written(find_credentials(plain.text, plain.to_plain(start)))
        return spans

    def own_secrets(self, text: str) -> list[Span]:
        if not self.own:
            return []
        spans = self._own_as_written(text)
        if plain := unescaped(text):
            spans += plain.as_written(self._own_as_written(plain.text))
        return spans

    def _own_as_written(self, text: str) -> list[Span]:
        return self.secrets_of(text, [m for pattern in self.own for m in pattern.matches(text)])

    def secrets_of(self, text: str, matches: list[Match]) -> list[Span]:
        spans = ((match.secret_start, match.secret_end) for match in matches)
        return [span for span in spans if span[0] < span[1] and not is_in_mask(text, *span)]
