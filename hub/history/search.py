"""Full-text search: how text is indexed, and how anything a person types becomes a query."""

import re
import unicodedata
from contextlib import suppress
from itertools import islice
from typing import Any

import msgspec

from hub.history.sql import decode

# How much of a tool's arguments or result is indexed: of each string, and of all of them.
_MAX_STRING_CHARS = 2000
_MAX_VALUE_CHARS = 8000
_MAX_MEMBERS = 1000
# These scripts put no spaces between words, so each character is indexed as a word of its own.
_UNSPACED = re.compile(
    "([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
    "\U00020000-\U000323af])"
)
# Marks that writers may leave out. The vowel signs of Indic scripts and Thai, and the voicing marks
# of kana, make another word, so they stay.
_ACCENTS = re.compile(
    "[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\ufe20-\ufe2f\u0483-\u0489"
    "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7"  # Hebrew
    "\u0610-\u061a\u0640\u064b-\u065f\u0670\u06d6-\u06ed\u0730-\u074a"  # Arabic and Syriac
    "\u093c\u09bc\u0a3c\u0abc\u0b3c\u0cbc"  # The nukta
    "\u00ad\u200c\u200d\ufe00-\ufe0f]"  # Invisible ones
)
# Letters whose accent Unicode does not set apart.
_STROKED = {"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "\u0131": "i", "æ": "ae", "œ": "oe"}
_HAS_WORD = re.compile(r"[^\W_]")
_MIN_BASE64_CHARS = 256
_BASE64 = re.compile(rf"(?:data:[^,]{{0,100}},)?[A-Za-z0-9+/]{{{_MIN_BASE64_CHARS}}}")


def indexable(text: str) -> str:
    """The text without differences of width, case or accent. SQLite folds ASCII's case itself."""
    text = text.replace("\0", " ")
    if text.isascii():
        return text
    # The sign would become "TM", and join the word before it.
    text = unicodedata.normalize("NFKD", text.replace("™", " ")).casefold()
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", text))
    for letter, plain in _STROKED.items():
        text = text.replace(letter, plain)
    return _UNSPACED.sub(r" \1 ", text)


def values_in(value: Any) -> str:
    """The strings and numbers in a value, shallowest first. JSON in a string counts as JSON."""
    found: list[str] = []
    # It grows as it is read.
    waiting, room = [value], _MAX_VALUE_CHARS
    for item in waiting:
        kind = type(item)
        if kind is str and item[:1] in "{[":
            with suppress(msgspec.DecodeError, RecursionError):
                kind = type(item := decode(item))
        if kind is str:
            if len(item) < _MIN_BASE64_CHARS:
                found.append(item)
            elif not _BASE64.match(item):
                found.append(item := item[: min(room, _MAX_STRING_CHARS)])
            else:
                continue
            if (room := room - len(item)) <= 0:
                break
        elif kind is dict or kind is list:
            waiting += islice(item.values() if kind is dict else item, _MAX_MEMBERS - len(waiting))
        elif kind is int or kind is float:
            found.append(str(item))
    return "\n".join(found)


def phrases(typed: str) -> list[str]:
    """One quoted FTS5 phrase for each word, all of which a run must have. `*` ends a prefix."""
    words = [word for word in dict.fromkeys(typed.split()) if _HAS_WORD.search(word)]
    return [
        '"' + indexable(word).replace('"', '""') + '"' + "*" * word.endswith("*") for word in words
    ]
