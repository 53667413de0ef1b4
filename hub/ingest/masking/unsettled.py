"""Finds where the end of a text could still turn out to be a credential, or part of one.

This mirrors `credentials.py`, and must allow for all that its finders read ahead. A test splits
every known example at every place, and fails if the two drift apart.
"""

import re

from hub.ingest.masking.credentials import (
    PRIVATE_KEY,
    PRIVATE_KEY_GAP,
    SECRET_WORDS,
    WEBHOOK_ADDRESS,
)
from hub.ingest.masking.escapes import Unescaped, may_have_escape, unescaped, unfinished_escape
from hub.ingest.masking.key_formats import SHORTEST_KEY, unfinished_key
from hub.ingest.masking.own_patterns import compile_linear, with_beginnings
from hub.ingest.masking.password_flags import PROGRAM_NAMES, may_take_password
from hub.ingest.masking.quotes import UNCLOSED

_SIGN = r"""(?:\\?["']\]?)? {0,40}(?::=|=>|[:=])[ \t]{0,40}"""
_GAP = r"""(?:\\?["'], ?| {1,3})"""
_QUOTED = r"""[bru]?\\?["']"""
# What follows a value can show that it is code or prose.
_AFTER = r"""(?:\s{0,80}| {1,3}(?:or?|if?|as?|and?))"""

# The group that matches is the part to hold back. They read lower-case text to its end.
_PLACES = [
    rf"""(?:{SECRET_WORDS}){_SIGN}[bru]?(?:{UNCLOSED})""",
    rf"""(?:{SECRET_WORDS}){_SIGN}((?:[^\s"'&\\,;]+{_AFTER})?|[bru]?\\)""",
    rf"""(?:{SECRET_WORDS}){_SIGN}([a-z]+(?:-[a-z]+)+(?: [a-z]+)? [a-z]?)""",
    rf"""authorization{_SIGN}(?:{_QUOTED})?([a-z]{{1,20}} {{1,3}}[\w.~+/=-]*)""",
    rf"""--[\w.-]*(?:{SECRET_WORDS}){_GAP}(?:{UNCLOSED}|([^\s"'\\]*))""",
    r"""bearer {1,3}(\S*)""",
    r"""cookie: ?((?:[^\s;"']*; ?)*[^\s;"']*)""",
    r"""://[^\s/:@"']*:([^\s/"']*)""",
    rf"""://(?i:{WEBHOOK_ADDRESS})([\w/?-]*)""",
    r"""whsec_([\w+/=-]*)""",
    r"""sig(?:nature)?=([\w%+/=~?-]*)""",
]
_PLACE = compile_linear(rf"(?:{'|'.join(_PLACES)})\z")
_FLAG = compile_linear(
    rf"""[ "'](-[a-z]{{0,4}}[upaw]|--(?:proxy-)?user)"""
    rf"""(?:=|{_GAP})?(?:{UNCLOSED}|([^\s"'\\;`]*))\z"""
)
_KEY_HEADER = re.compile(r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_START_OF_HEADER = re.compile("(?=-)" + with_beginnings(_KEY_HEADER.pattern, r"\Z") + r"\Z")
_LONGEST_HEADER = 70
# Every credential that is known by its place has one of these before it.
_TELLING = (
    rf"""(?:{SECRET_WORDS})(?:{_SIGN}|{_GAP})|bearer|cookie:|://|sig(?:nature)?=|-----|whsec_"""
    r"""|[ "']-(?:[a-z]{0,4}[upaw]|-user|-proxy-user)"""
)
_TELLING_OR_LONG = compile_linear(rf"{_TELLING}|[\w-]{{{SHORTEST_KEY}}}")
_LEADS_UP = compile_linear(rf"""(?:{_TELLING})\S*[\s"'\\]*\z""")
_ANY_TELLING = compile_linear(_TELLING)
# The end of one credential may announce the next. Telegram's keys follow any six digits.
_ANNOUNCEMENT = re.compile(
    rf"(?:(?:--)?(?i:(?:{SECRET_WORDS}|cookie|bearer)[:=]?)|\b(?:{PROGRAM_NAMES})"
    r"|ya29|AQ|SG|[0-9]{6})\Z"
)
_LONGEST_ANNOUNCEMENT = 20
TO_ZEROS = str.maketrans("123456789", "0" * 9)


def _lowered(text: str) -> bytes:
    return text.encode("ascii", "replace").lower()


def is_plain(text: str) -> bool:
    """True only if it holds no credential, and nothing that leads up to one."""
    return _TELLING_OR_LONG.search(_lowered(text)) is None and not may_have_escape(text)


def leads_up_to_credential(text: str) -> bool:
    """Whether it ends in something, such as `password=`, that a credential may follow."""
    plain = unescaped(text)
    return any(
        _LEADS_UP.search(_lowered(each)) for each in ([text, plain.text] if plain else [text])
    )


def announcement(secret: str) -> str:
    """The end of a credential, if it may announce another, and so must outlast the mask."""
    found = _ANNOUNCEMENT.search(secret, max(1, len(secret) - _LONGEST_ANNOUNCEMENT))
    if found is None:
        return ""
    return found[0].translate(TO_ZEROS) if found[0].isdigit() else found[0]


def runs_into_another(secret: str) -> bool:
    """Whether a credential has taken in what leads up to another, with nothing between them."""
    is_private_key = secret.startswith("-----BEGIN")
    return not is_private_key and _ANY_TELLING.search(_lowered(secret[1:])) is not None


def unfinished_format(text: str, start: int) -> int:
    """Where a key may have begun, or else the end. Plain text has nothing else unsettled."""
    key = unfinished_key(text, start)
    return min(key, _unfinished_private_key(text, start)) if text.find("-", start) >= 0 else key


def unsettled_from(text: str, start: int = 0) -> int:
    """Whatever text comes next, it changes nothing about the masks before this position.

    No key is looked for before `start`.
    """
    cut = _unsettled_as_written(text, start)
    if may_have_escape(text):
        plain = Unescaped(text[: unfinished_escape(text)])
        cut = min(cut, plain.to_written(_unsettled_as_written(plain.text, plain.to_plain(start))))
    return cut


def _unsettled_as_written(text: str, start: int) -> int:
    lowered, starts = _lowered(text), [unfinished_format(text, start)]
    if place := _PLACE.search(lowered):
        starts.append(place.start(place.lastindex))
    flag = _FLAG.search(lowered)
    if flag and may_take_password(text, flag.start(1)):
        starts.append(flag.start(flag.lastindex))
    return min(starts)


def _unfinished_private_key(text: str, position: int) -> int:
    while header := _KEY_HEADER.search(text, position):
        key = PRIVATE_KEY.match(text, header.start())
        position = (key or header).end()
        if not (key and key["end"]) and len(text) - position < PRIVATE_KEY_GAP:
            return header.start()
    begun = _START_OF_HEADER.search(text, max(position, len(text) - _LONGEST_HEADER))
    return begun.start() if begun else len(text)
