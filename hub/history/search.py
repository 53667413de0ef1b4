"""Full-text search: how text is indexed, and how anything a person types becomes a query."""

import re
import unicodedata
from contextlib import suppress
from typing import Any

import msgspec

from hub.history.sql import decode

# Stands for a run itself, among the items of the index. `write/index.py` explains those.
THE_RUN = 0
_SNIPPET_CHARS = 160
_SNIPPET_LEAD = 40
# Folding is slow, so it skips the long stretches that are plain ASCII.
_NEEDS_FOLDING = re.compile(r"[^\x00-\x7f].{0,400}[^\x00-\x7f]*", re.DOTALL)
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
_TOKEN = re.compile(r"[^\W_]+")
_MIN_BASE64_CHARS = 256
_BASE64 = re.compile(rf"(?:data:[^,]{{0,100}},)?[A-Za-z0-9+/]{{{_MIN_BASE64_CHARS},}}")


def indexable(text: str) -> str:
    """The text without differences of width, case or accent. SQLite folds ASCII's case itself."""
    text = text.replace("\0", " ")
    return text if text.isascii() else _NEEDS_FOLDING.sub(_folded, text)


def _folded(stretch: re.Match[str]) -> str:
    # The sign would become "TM", and join the word before it.
    text = unicodedata.normalize("NFKD", stretch[0].replace("™", " ")).casefold()
    text = unicodedata.normalize("NFC", _ACCENTS.sub("", text))
    for letter, plain in _STROKED.items():
        text = text.replace(letter, plain)
    return _UNSPACED.sub(r" \1 ", text)


def values_in(value: Any) -> str:
    """The strings and numbers in a value, shallowest first. JSON in a string counts as JSON."""
    if type(value) is str and len(value) < _MIN_BASE64_CHARS and value[:1] not in "{[":
        return value
    found: list[str] = []
    # It grows as it is read.
    waiting = [value]
    for item in waiting:
        kind = type(item)
        if kind is str and item[:1] in "{[":
            with suppress(msgspec.DecodeError, RecursionError):
                kind = type(item := decode(item))
        if kind is str:
            encoded = _BASE64.match(item)
            found.append(item[encoded.end() :] if encoded else item)
        elif kind is dict or kind is list:
            waiting += item.values() if kind is dict else item
        elif kind is int or kind is float:
            found.append(str(item))
    return "\n".join(found)


def words(typed: str) -> list[str]:
    return [word for word in dict.fromkeys(typed.split()) if _TOKEN.search(word)]


def phrases(typed: str) -> list[str]:
    """One quoted FTS5 phrase for each word, all of which a run must have. `*` ends a prefix."""
    return [
        '"' + indexable(word).replace('"', '""') + '"' + "*" * word.endswith("*")
        for word in words(typed)
    ]


class Finder:
    """Finds words in a text as the index does. `static/lib/marks.js` does the same on the page."""

    def __init__(self, sought: list[str]) -> None:
        self._patterns = [pattern for pattern in map(_pattern, sought) if pattern]

    def find(self, text: str) -> tuple[int, str]:
        """How many of the words the text has, and the text around the longest of them."""
        folded = indexable(text).lower()
        hits = [hit for pattern in self._patterns if (hit := pattern.search(folded))]
        if not hits:
            return 0, ""
        longest = max(hits, key=lambda hit: len(hit[0]))
        return len(hits), _around(text, _place_before_folding(text, longest.start()))


def _pattern(word: str) -> re.Pattern[str] | None:
    tokens = _TOKEN.findall(indexable(word).lower())
    if not tokens:
        return None
    # The start is checked after the first token, since `re` finds a leading literal much faster.
    tokens[0] += rf"(?<![^\W_]{tokens[0]})"
    return re.compile(r"[\W_]+".join(tokens) + ("" if word.endswith("*") else r"(?![^\W_])"))


def _place_before_folding(text: str, place: int) -> int:
    if text.isascii():
        return place
    low, high = 0, len(text)
    while high - low > 1:
        middle = (low + high) // 2
        length = len(indexable(text[low:middle]))
        if length <= place:
            low, place = middle, place - length
        else:
            high = middle
    return low


def _around(text: str, place: int) -> str:
    start = max(0, place - _SNIPPET_LEAD)
    end = start + _SNIPPET_CHARS
    lead = text[start:place]
    # Half a word at the start would read as another word.
    if start and (space := re.search(r"\s", lead)):
        lead = lead[space.end() :]
    shown = " ".join((lead + text[place:end]).split())
    return "…" * (start > 0) + shown + "…" * (end < len(text))
