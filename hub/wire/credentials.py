"""Finds credentials in text, by their place: after a telling name, in a header or in an address.

Each place has a telling word. A search for that word, which is fast, picks the few spots where the
slower patterns run. Those read a bounded stretch unless they find a credential, and the search
then goes on behind it, so the time is linear in any text.
"""

import re
import string
from collections.abc import Callable

from hub.wire.key_formats import SHORTEST_KEY, find_keys
from hub.wire.literals import is_quoted_secret, is_unquoted_secret, stands_in

Span = tuple[int, int]

# Language models, parsers and paged APIs have tokens that are no secret. Whole words only, since
# "admin" ends in "min".
HARMLESS_NAME = re.compile(
    r"(?:^|[^A-Za-z]|(?<=[a-z])(?=[A-Z]))"
    r"(?i:(?:max|min|num|per|(?:next)?page|next|first|last|input|output|stop|[be]os|pad|cursor"
    r"|continuation|unk|sep|cls|mask|start|end|prev|previous|cancel|cancellation)[-_. ]?token)$"
    r"|^(?:OLD)?PWD$"
)
_SECRET_NAME = re.compile(
    r"(?i)(?:(?:api|access|secret|private|account|master|signing|encryption|subscription)[-_]?key"
    r"|passw(?:or)?d|passphrase|(?:db|smtp|admin|root|user)[-_]?pass|secret|token"
    r"|(?<![a-z])pwd|authorization)$"
)
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
# How much of a value is read to judge it.
_MAX_JUDGED = 80
_CONTEXT = 100

_OPERATOR = re.compile(r"""(\\?["']\]?)?( {0,40}(?::=|=>|[:=])[ \t]{0,40})([bru]?\\?["'])?""")
_FLAG_GAP = re.compile(r""" {1,3}(\\?["'])?""")
_QUOTED = re.compile(r"""(?![\s),;])[^"'\\\r\n]{4,}""")
_UNQUOTED = re.compile(r"""(?![=>])[^\s"'&\\,;]{4,}""")
_CONCATENATION = re.compile(r"[+.][\w$.]+(?:[)(\[;,]|[+.]$)")
_FLAG_VALUE = re.compile(r"""[^\s"'\\]{4,}""")
# What follows a flag in help and in prose: another flag, a placeholder or a word.
_NO_FLAG_VALUE = re.compile(
    r"[-(]|(?:[A-Z]+|[a-z]{1,5}|options?|arguments?|parameters?|instead)[.,:;)`\]]{0,3}$"
)
_TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{4,}")
_SCHEME = re.compile(r"(?i)(?:bearer|basic|token|digest) {1,3}|([a-z]{1,20} )?")
# A bearer token has a digit or punctuation inside; "bearer instruments" has not.
_BEARER = re.compile(r"(?i)(?<![a-z].{7}) {0,2}(?=[a-z]{0,200}+(?:[0-9_=+-]|\.\w))(?=\S{8})")
_COOKIE = re.compile(r" ?(?=[\w-]{1,100}=([^\s;\"']{1,200}))")
_COOKIES = re.compile(r"""[^\r\n"']+""")
_USER = re.compile(r"""[^\s/:@"']{0,200}:([^\s/"']{1,4000})@""")
_WEBHOOK = re.compile(
    r"(?:hooks\.slack(?:-gov)?\.com/(?:services|workflows|triggers)/(?:[A-Z0-9]{1,30}/){1,3}"
    r"|(?:\w{1,10}\.)?discord(?:app)?\.com/api/(?:v[0-9]{1,2}/)?webhooks/[0-9]{1,30}/"
    r"|[\w.-]{1,80}\.office\.com/webhook\w{0,2}/[\w@-]{1,80}/IncomingWebhook/"
    r"|open\.(?:feishu\.cn|larksuite\.com)/open-apis/bot/v2/hook/"
    r"|qyapi\.weixin\.qq\.com/cgi-bin/webhook/send\?key=)([\w/-]{16,})"
)
_SIGNATURE_NAME = re.compile(r"(?i)(?:[?&;]|amz-|goog-)sig(?:nature)?=$")
_SIGNATURE = re.compile(r"[\w%+/=~-]{20,}")
_WEBHOOK_SECRET = re.compile(r"whsec_[\w+/=-]{16,}")
# The first line alone is common in code that reads keys, so a body must follow it.
_PRIVATE_KEY = re.compile(
    r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    r"(?=(?:\s|\\[rn]){1,40}[A-Za-z0-9+/=]{3,200}+(?:[\r\n\\]|\Z)|.{0,200}?[A-Za-z0-9+/]{40})"
    r".*?(?:-----END [A-Z ]{0,47}-----|\Z)"
)


def _head(pattern: re.Pattern[str], text: str, start: int) -> str:
    """As much of a value as is needed to judge it, or "" if there is none."""
    match = pattern.match(text, start, start + _MAX_JUDGED)
    return match[0] if match else ""


def _whole(pattern: re.Pattern[str], text: str, start: int) -> Span | None:
    match = pattern.match(text, start)
    return match.span() if match else None


def _named(text: str, end: int) -> Span | None:
    """The value that is assigned to, or follows as a flag, the name that ends at `end`."""
    if not _SECRET_NAME.search(text, max(0, end - 16), end):
        return None
    before = text[max(0, end - _CONTEXT) : end]
    name = before[len(before.rstrip(_NAME_CHARACTERS)) :]
    if HARMLESS_NAME.search(name[-24:]):
        return None
    if operator := _OPERATOR.match(text, end):
        return _assigned(text, before.removesuffix(name), name, operator)
    if name.startswith("--") and (gap := _FLAG_GAP.match(text, end)):
        pattern = _QUOTED if gap[1] else _FLAG_VALUE
        value = _head(pattern, text, gap.end())
        if not stands_in(value) and (gap[1] or not _NO_FLAG_VALUE.match(value)):
            return _whole(pattern, text, gap.end())
    return None


def _assigned(text: str, before: str, name: str, operator: re.Match[str]) -> Span | None:
    closing_quote, sign, quote = operator.groups()
    start = operator.end()
    if name.lower().endswith("authorization") and (scheme := _SCHEME.match(text, start)):
        value = _head(_TOKEN, text, scheme.end())
        is_known = scheme[0] and not scheme[1]
        # Without a known scheme it takes a digit: "Authorization: pending review" stays.
        if stands_in(value) or not (is_known or re.search("[0-9]", value)):
            return None
        if scheme[0]:
            return _whole(_TOKEN, text, scheme.end())
    if quote:
        # In `"token=" + a + "b"` the quote ends a string; in `a ? "token" : "b"` nothing is named.
        value = _head(_QUOTED, text, start)
        if _CONCATENATION.match(value):
            return None
        if closing_quote and before.rstrip("\"' ").endswith("?"):
            return None
        return _whole(_QUOTED, text, start) if is_quoted_secret(name, value) else None
    # Without quotes, `a:b` is a path or a scope, and `"a": b` and `a := b` are code.
    if closing_quote or sign == ":" or sign.strip() in (":=", "=>"):
        return None
    value = _head(_UNQUOTED, text, start)
    after = text[start + len(value) : start + len(value) + _CONTEXT]
    is_secret = is_unquoted_secret(before, name, sign, value, after)
    return _whole(_UNQUOTED, text, start) if is_secret else None


def _bearer(text: str, end: int) -> Span | None:
    if not (match := _BEARER.match(text, end)):
        return None
    value = _head(_TOKEN, text, match.end())
    # In prose and in challenges: "a bearer access_token", `Bearer realm="api"`.
    if stands_in(value) or re.fullmatch(r"(?i)[a-z_]+=|[a-z_.-]*token[a-z_.-]*", value):
        return None
    return _whole(_TOKEN, text, match.end())


def _cookies(text: str, end: int) -> Span | None:
    match = _COOKIE.match(text, end)
    return _whole(_COOKIES, text, match.end()) if match and not stands_in(match[1]) else None


def _address(text: str, end: int) -> Span | None:
    match = _USER.match(text, end) or _WEBHOOK.match(text, end)
    return match.span(1) if match and not stands_in(match[1][:_MAX_JUDGED]) else None


def _signature(text: str, end: int) -> Span | None:
    is_in_query = _SIGNATURE_NAME.search(text, max(0, end - 20), end)
    return _whole(_SIGNATURE, text, end) if is_in_query else None


def _webhook_secret(text: str, end: int) -> Span | None:
    """This format is base64, whose `+` and `/` can leave it without a long word."""
    return _whole(_WEBHOOK_SECRET, text, end - len("whsec_"))


def _private_key(text: str, end: int) -> Span | None:
    start = text.rfind("-----BEGIN ", max(0, end - 70), end)
    return _whole(_PRIVATE_KEY, text, start) if start >= 0 else None


_Finder = Callable[[str, int], Span | None]


def _name(word: str) -> str:
    """What must follow this word: a value, or a space if it ends a flag."""
    flag = "|".join(f"(?<=[-_]{start}{word})" for start in ("", "api", "access"))
    sign = r"""(?:\\?["']\]?)? {0,40}(?::=|=>|[:=](?!=))"""
    return rf"(?={sign}[ \t]{{0,40}}\S{{3}}|(?= )(?:{flag}))"


def _search(*places: tuple[str, str, str, _Finder]) -> tuple[re.Pattern[bytes], list[_Finder]]:
    """One pattern for places whose words share a letter.

    A place is its word, split where that letter is; what must follow the word; and its finder.
    `re` finds a literal start as fast as `find` does, and a choice of starts eight times slower.
    """
    letter = places[0][1][0]
    choices = (f"{rest[1:]}(?<={head}{rest}){then}()" for head, rest, then, _ in places)
    return re.compile(f"{letter}(?:{'|'.join(choices)})".encode()), [place[3] for place in places]


_SEARCHES = [
    _search(
        ("", "key", _name("key"), _named),
        ("to", "ken", _name("token"), _named),
        ("coo", "kie:", "", _cookies),
        ("private ", "key", "(?: block)?-----", _private_key),
    ),
    _search(
        *(("", word, _name(word), _named) for word in ("password", "passwd", "passphrase", "pwd")),
        ("", "pass", _name("pass"), _named),
    ),
    _search(("se", "cret", _name("secret"), _named), ("whse", "c_", "", _webhook_secret)),
    _search(("authori", "zation", _name("authorization"), _named)),
    _search(("", "bearer ", "", _bearer)),
    _search(("si", "g=", "", _signature), ("si", "gnature=", "", _signature)),
    _search(("", "://", "", _address)),
]


def _might_hold_one(text: str) -> bool:
    """Every credential needs one of these marks. On prose, a pattern is five times slower.

    The Python and Node clients merge only tokens without them: see their `MIGHT_BE_MASKED`.
    """
    if ":" in text or "=" in text or "--" in text:
        return True
    # One search finds both "Bearer" and "bearer".
    if "whsec_" in text or "earer" in text or "BEARER" in text:
        return True
    return len(text) >= SHORTEST_KEY and max(map(len, text.split()), default=0) >= SHORTEST_KEY


def find_credentials(text: str) -> list[Span]:
    """Where each credential starts and ends, in no order. They may overlap."""
    if not _might_hold_one(text):
        return []
    # One byte for each character, so that a position in it is one in the text.
    lowered = text.encode("ascii", "replace").lower()
    spans = list(find_keys(text, lowered))
    for pattern, finders in _SEARCHES:
        position = 0
        while hit := pattern.search(lowered, position):
            position = hit.end()
            if span := finders[(hit.lastindex or 1) - 1](text, position):
                spans.append(span)
                position = max(position, span[1])
    return spans
