"""Masks credentials, by the name of their key and by their look inside text."""

import re
from collections.abc import Iterable
from functools import lru_cache

MASK = "[redacted]"
SHORTEST_SECRET = 8

_SECRET_KEY = re.compile(
    r"(?:(?:api|access|auth|secret|private|signing|encryption|master|subscription)key"
    r"|password|passwd|passphrase|pwd|(?:db|smtp|admin|root|user)pass|secret|token|jwt|bearer"
    r"|authorization|cookie|credential|(?:apikey|password|secret|cookie|credential)s|^auth)"
    r"(?:value|hash|base|header|confirm|confirmation)?[0-9]*$"
)
# Language models and paged APIs have tokens that are no secret. Whole words: "admin" ends in "min".
_HARMLESS_KEY = re.compile(
    r"(?:^|[^A-Za-z]|(?<=[a-z])(?=[A-Z]))"
    r"(?i:(?:max|min|num|per|(?:next)?page|next|first|last|input|output|stop|[be]os|pad|cursor"
    r"|continuation)[-_. ]?token)$|^(?:OLD)?PWD$"
)
_SECRET_NAME = (
    r"(?:api[_-]?key|(?:access|secret|private)[_-]?key|password|passwd|secret"
    r"|(?<!max_)(?<!next_)(?<!page_)(?<!page)token)"
)
_VALUE = r"[A-Za-z0-9._~+/=-]"
_SYMBOL = r"[!@#$%^*?~]"
# What follows a flag in help and in prose: another flag, a variable, a placeholder or a word.
_NO_FLAG_VALUE = (
    r"[-<\[]|\$[({]|(?-i:\$[A-Z_]++|[A-Z]++|[a-z]{1,5}|option|argument|parameter|instead)"
    r"[.,:;)`]{0,3}(?!\S)"
)

# Each pattern masks its last group, and runs only on text that holds one of its lowercase hints.
_PATTERNS: list[tuple[tuple[str, ...], re.Pattern[str]]] = [
    (hints, re.compile(pattern))
    for hints, pattern in (
        (
            ("private key",),
            r"(?s)(-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*?(?:-----END [A-Z ]{0,41}-----|\Z))",
        ),
        (
            ("authorization",),
            rf"(?i)authorization\\?[\"']?\s{{0,3}}[:=]\s{{0,3}}\\?[\"']?"
            # Without a known scheme it takes a digit: "Authorization: pending review" stays.
            r"(?:(?:bearer|basic|token|digest) {1,3}|(?:[a-z]{1,20} )?(?=[a-z_-]{0,99}[0-9]))"
            rf"({_VALUE}{{4,}})",
        ),
        # A bearer token has a digit or punctuation inside; "bearer instruments" has not.
        (("bearer ",), rf"(?i)\bbearer {{1,3}}((?=[a-z]*+(?:[0-9_=+-]|\.\w)){_VALUE}{{8,}})"),
        (("://",), r"://[^\s/:@\"']{0,200}:([^\s/\"']{1,4000})@"),
        (("cookie:",), r"(?i)\bcookie: ?([\w-]{1,100}=[^\r\n\"']+)"),
        (
            ("key", "pass", "secret", "token"),
            rf"(?i){_SECRET_NAME}(?:"
            # A quoted value, name=value, or a value that is no plain word: "token: a word" stays.
            r"\\?[\"']?\s{0,3}[:=]\s{0,3}\\?[\"'](?![\s),;]|\[redacted)([^\"'\\\r\n]{4,})"
            rf"|(?:=|: (?=[a-z]*+(?:[_-]|{_SYMBOL}+\w)|[a-z.]*+[0-9])"
            rf"| = (?=(?:[a-z/+_-]|{_SYMBOL})*+[0-9]))"
            r"((?!\[redacted|=)[^\s\"'&\\,;]{4,}))",
        ),
        (
            ("--",),
            rf"(?i)(?<![\w-])--(?:[a-z]{{1,12}}-){{0,3}}{_SECRET_NAME} {{1,3}}(?!{_NO_FLAG_VALUE})"
            r"(?:\\?[\"'](?![\s$]|\[redacted)([^\"'\\\r\n]{4,})|([^\s\"'\\]{4,}))",
        ),
        (("sk-", "k_live_", "k_test_"), r"\b((?:sk-|[sr]k_(?:live|test)_)[\w-]{16,})"),
        (
            ("ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "glpat-", "hf_", "xox", "whsec_"),
            r"\b((?:gh[posu]_|github_pat_|glpat-|hf_(?=[A-Za-z0-9]{30})|xox[abprs]-|whsec_)"
            r"[\w+/=-]{16,})",
        ),
        (("akia", "asia", "aiza"), r"\b((?:AKIA|ASIA)[A-Z0-9]{16}\b|AIza[\w-]{35})"),
        (("eyj",), r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*)"),
    )
]
# Every pattern above needs one of these, so most short text is done after one search.
_MIGHT_MATCH = re.compile(r"[-_:=]|[Bb]earer|BEARER|A[KS]IA|AIza|eyJ")


@lru_cache(maxsize=4096)
def _names_a_secret(key: str) -> bool:
    plain = re.sub(r"[^a-z0-9]", "", key.lower())
    return bool(_SECRET_KEY.search(plain)) and not _HARMLESS_KEY.search(key)


def _mask_last_group(match: re.Match[str]) -> str:
    start, end = match.span(match.lastindex or 0)
    return match.string[match.start() : start] + MASK + match.string[end : match.end()]


def _mask_own(match: re.Match[str]) -> str:
    """The group named `secret`, else all: other groups are there for the pattern's own sake."""
    start, end = match.span("secret" if match.groupdict().get("secret") else 0)
    mask = MASK if end > start else ""
    return match.string[match.start() : start] + mask + match.string[end : match.end()]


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
        if self.enabled and len(text) >= SHORTEST_SECRET and _MIGHT_MATCH.search(text):
            lowered = text.lower()
            for hints, pattern in _PATTERNS:
                for hint in hints:
                    if hint in lowered:
                        text = pattern.sub(_mask_last_group, text)
                        break
        for pattern in self._own:
            text = pattern.sub(_mask_own, text)
        return text
