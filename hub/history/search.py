"""Full-text search: how text is indexed, and how anything a person types becomes a query."""

import re

_MAX_WORDS = 16
# These scripts put no spaces between words, so each character is indexed as a word of its own.
_UNSPACED = re.compile("([\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af])")
_HAS_WORD = re.compile(r"[^\W_]")


def indexable(text: str) -> str:
    text = text.replace("\0", " ")
    return text if text.isascii() else _UNSPACED.sub(r" \1 ", text)


def phrases(typed: str) -> list[str]:
    """One quoted FTS5 phrase for each word, all of which a run must have. `*` ends a prefix."""
    words = [word for word in dict.fromkeys(typed.split()) if _HAS_WORD.search(word)]
    return [
        '"' + indexable(word).replace('"', '""') + '"' + "*" * word.endswith("*")
        for word in words[:_MAX_WORDS]
    ]
