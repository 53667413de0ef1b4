"""Finds credentials in text, by their place: after a telling name, in a header or in an address.

Each place has a telling word. A search for that word, which is fast, picks the few spots where the
slower patterns run. Those read a bounded stretch unless they find a credential, and the search
then goes on behind it, so the time is linear in any text.

`unsettled.py` must know how far each finder reads, since streamed text is held back that far.
"""

import re
import string
from collections.abc import Callable, Iterator
from itertools import takewhile

from hub.ingest.masking.key_formats import SHORTEST_KEY, find_keys
from hub.ingest.masking.literals import is_quoted_secret, is_unquoted_secret, stands_in
from hub.ingest.masking.password_flags import GAP, find_password
from hub.ingest.masking.quotes import quoted_values

Span = tuple[int, int]

# Language models, parsers and paged APIs have tokens that are no secret. Whole words only, since
# "admin" ends in "min".
HARMLESS_NAME = re.compile(
    r"(?:^|[^A-Za-z]|(?<=[a-z])(?=[A-Z]))"
    r"(?i:(?:max|min|num|per|(?:next)?page|next|first|last|input|output|stop|[be]os|pad|cursor"
    r"|continuation|unk|sep|cls|mask|start|end|prev|previous|cancel|cancellation)[-_. ]?token)$"
    r"|^(?:OLD)?PWD$"
)
SECRET_WORDS = (
    r"(?:api|access|secret|private|account|master|signing|encryption|subscription)[-_]?key"
    r"|passw(?:or)?d|passphrase|(?:db|smtp|admin|root|user)[-_]?pass|secret|token|pwd|authorization"
)
_SECRET_NAME = re.compile(rf"(?i)(?:{SECRET_WORDS})(?<![a-z]pwd)$")
_NAME_CHARACTERS = string.ascii_letters + string.digits + "_.-"
# How much of a value is read to judge it.
_MAX_JUDGED = 80
_CONTEXT = 100
# Judging a value is slow. No real text has this many harmless places so close together, so from
# there on, the word after each is masked unjudged.
_CROWD, _CROWD_CHARS = 64, 800
_NEXT_WORD = re.compile(r"[ :=]{0,3}(\S*)")

_OPERATOR = re.compile(r"""(\\?["']\]?)?( {0,40}(?::=|=>|[:=])[ \t]{0,40})(?:[bru]?(\\?["']))?""")
_FLAG_GAP = re.compile(rf"""{GAP}(\\?["'])?""")
_QUOTED = quoted_values(shortest=4, not_first=r"\s),;")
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
_COOKIES = re.compile(r"""[^\s;"'\\]+(?:; ?[^\s;"'=]+=[^\s;"'\\]*)*+""")
_USER = re.compile(r"""[^\s/:@"']{0,200}:([^\s/"']{1,4000})@""")
WEBHOOK_ADDRESS = (
    r"hooks\.slack(?:-gov)?\.com/(?:services|workflows|triggers)/(?:[A-Z0-9]{1,30}/){1,3}"
    r"|(?:\w{1,10}\.)?discord(?:app)?\.com/api/(?:v[0-9]{1,2}/)?webhooks/[0-9]{1,30}/"
    r"|[\w.-]{1,80}\.office\.com/webhook\w{0,2}/[\w@-]{1,80}/IncomingWebhook/"
    r"|open\.(?:feishu\.cn|larksuite\.com)/open-apis/bot/v2/hook/"
    r"|qyapi\.weixin\.qq\.com/cgi-bin/webhook/send\?key="
)
_WEBHOOK = re.compile(rf"(?:{WEBHOOK_ADDRESS})([\w/-]{{16,}})")
_SIGNATURE_NAME = re.compile(r"(?i)(?:[?&;]|amz-|goog-)sig(?:nature)?=$")
_SIGNATURE = re.compile(r"[\w%+/=~-]{20,}")
_WEBHOOK_SECRET = re.compile(r"whsec_[\w+/=-]{16,}")
# The first line alone is common in code that reads keys, so a body must follow it. Its lines may be
# numbered, quoted or indented. A key with no last line ends where its body does.
_BASE64 = "[A-Za-z0-9+/=]"
_LINE_BREAK = r"(?:\s|\\[rn]){1,40}+"
_FULL_LINE = rf"(?<!{_BASE64})(?=[a-z0-9+/]{{0,39}}[A-Z]){_BASE64}{{40,}}+"
_SHORT_LINE = rf"{_LINE_BREAK}(?:{_BASE64}{{16,}}+|MI{_BASE64}++)"
PRIVATE_KEY = re.compile(
    r"(?s)-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
    rf"(?:{_SHORT_LINE}|(?:(?!-----).){{0,200}}?{_FULL_LINE})++"
    rf"(?:(?P<end>.{{0,200}}?-----END [A-Z ]{{0,47}}-----)|(?:{_LINE_BREAK}{_BASE64}++)?\s?\Z)?"
)
# No more than this stands between two parts of a key.
PRIVATE_KEY_GAP = 270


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
        pattern = _QUOTED[gap[1]] if gap[1] else _FLAG_VALUE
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
        value = _head(_QUOTED[quote], text, start)
        if _CONCATENATION.match(value):
            return None
        if closing_quote and before.rstrip("\"' ").endswith("?"):
            return None
        return _whole(_QUOTED[quote], text, start) if is_quoted_secret(name, value) else None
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
    return _whole(PRIVATE_KEY, text, start) if start >= 0 else None


def _flag(text: str, end: int) -> Span | None:
    return find_password(text, end - 1)


_Finder = Callable[[str, int], Span | None]


def _name(word: str) -> str:
    """What must follow this word: a value, or a space if it ends a flag."""
    flag = "|".join(f"(?<=[-_]{start}{word})" for start in ("", "api", "access"))
    sign = r"""(?:\\?["']\]?)? {0,40}(?::=|=>|[:=](?!=))"""
    return rf"(?={sign}[ \t]{{0,40}}\S{{3}}|(?={GAP})(?:{flag}))"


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
    _search(("[ \"']", "-", "(?=[upaw]|[a-z]{1,4}u\\b|-user|-proxy-user)", _flag)),
]


def might_hold_one(text: str) -> bool:
    """Every credential needs one of these marks. On prose, a pattern is five times slower."""
    if ":" in text or "=" in text or "-" in text or "\\" in text:
        return True
    # One search finds both "Bearer" and "bearer".
    if "whsec_" in text or "earer" in text or "BEARER" in text:
        return True
    if len(text) < SHORTEST_KEY:
        return False
    return max(map(len, text.split() or [""])) >= SHORTEST_KEY


def find_credentials(text: str, start: int = 0) -> list[Span]:
    """Where each credential starts and ends, in no order. They may overlap.

    Those that end before `start` may be left out.
    """
    if not might_hold_one(text):
        return []
    # One byte for each character, so that a position in it is one in the text.
    lowered = text.encode("ascii", "replace").lower()
    spans = list(find_keys(text, lowered))
    for pattern, finders in _SEARCHES:
        if first := pattern.search(lowered):
            spans += _find_by(first, finders, text, start)
    return spans


def _find_by(
    first: re.Match[bytes], finders: list[_Finder], text: str, start: int
) -> Iterator[Span]:
    pattern, lowered, position = first.re, first.string, first.start()
    if start:
        # Of the places before the start, only the last can have its value after it.
        earlier = takewhile(lambda hit: hit.end() <= start, pattern.finditer(lowered, position))
        position = max((hit.start() for hit in earlier), default=position)
    harmless: list[int] = []
    while hit := pattern.search(lowered, position):
        position = hit.end()
        is_crowded = len(harmless) >= _CROWD and position - harmless[-_CROWD] < _CROWD_CHARS
        if is_crowded:
            word = _NEXT_WORD.match(text, position)
            span = word.span(1) if word and word[1] else None
        else:
            span = finders[(hit.lastindex or 1) - 1](text, position)
        if is_crowded or not span:
            harmless.append(position)
        if span:
            yield span
            position = max(position, span[1])
