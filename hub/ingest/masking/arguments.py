"""Masks a tool's arguments so that whoever approves the call still sees what it does.

A model can dress a command up as a credential. So here a mask stops at anything that a shell
would act on: an operator, a substitution, a quote, a new line, a further word or a path. What
comes after stays readable, but for pieces that are credentials themselves.
"""

import re
from collections.abc import Iterable, Iterator

from hub.ingest.masking.credentials import Span, find_credentials
from hub.ingest.masking.escapes import unescaped
from hub.ingest.masking.literals import is_generated
from hub.ingest.masking.redact import MASK, Redactor, apply_masks

# What stands between operators. `$` and `\` count as operators.
_PIECE = re.compile(r"""(?:[^\s;&|<>(){}`$\\"']|[ \t])+""")
_WORD = re.compile(r"\S+")
# Further words that are no flag, path, pattern or comment.
_PLAIN_WORDS = re.compile(r"(?: +\w[\w.,:@!?+=/%~-]*+)*+ *")
_PATH = re.compile(r"(?:~|\.{0,2})/")
_ASSIGNMENT = re.compile(r" ?[\w.-]+=(\S+)")
_MIXED = re.compile(r"(?=.*[0-9])(?=.*[a-z])(?=.*[A-Z])[\w!@#%^*+]+=*")
_COOKIES = re.compile(r"[\w.-]+=[^\s;]*(?:; ?[\w.-]+=[^\s;]*)*;?")
_QUOTE = re.compile(r"""["']""")
_OPERATOR = re.compile(r"[;&|<>]")
_SUBSTITUTION = re.compile(r"\$[({]|`|[<>]\(")

_STRING = re.compile(r"""(?s)'[^']*'?|"(?:[^"\\]|\\.)*+"?|\\.|(?<!\S)#[^\n]*""")
# After these, quotes say little about where a command ends.
_READ_TWICE = re.compile(r"<<|\$'|\b(?:eval|ssh|watch|su)\b")

_KEY_FRAME = re.compile(r"-----(?:BEGIN|END) [A-Z ]{0,47}-----|\\[rn]|[\r\n]")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]+=*|=[A-Za-z0-9+/]{4}")
_KEY_PART = re.compile(r"(?:\\[rn])?([A-Za-z0-9+/]{16,}=*)")


class ArgumentRedactor(Redactor):
    """With `pending`, the call is known to await approval, and no operator is ever hidden.

    Otherwise a value that is surely one literal, such as `{"password": "p&ss;1"}`, is masked whole
    if it has no space or substitution.
    """

    masks_values_whole = False

    def __init__(self, patterns: Iterable[str], *, enabled: bool, pending: bool) -> None:
        super().__init__(patterns, enabled=enabled)
        self._pending = pending

    def _masked(self, text: str) -> str:
        if not self.credentials(text) and not self.own_secrets(text):
            return text
        quoted = _starts_of_strings(text)
        spans = list(self._hidden_in(text, quoted))
        if plain := unescaped(text):
            # To a shell, an escaped quote starts no string.
            spans += plain.as_written(self._hidden_in(plain.text, set(map(plain.to_plain, quoted))))
        return apply_masks(text, spans)

    def _hidden_in(self, text: str, quoted: set[int]) -> Iterator[Span]:
        for span in find_credentials(text):
            # A shell may see the string end at a quote that the search went past.
            quote = _QUOTE.search(text, *span)
            is_broken = quote and _OPERATOR.search(text, quote.end(), span[1])
            yield from self._hidden(text, span, span[0] in quoted and not is_broken)
        for span in self._own_as_written(text):
            yield from self._hidden(text, span, True)

    def secret(self, text: str) -> str:
        spans = list(self._hidden(text, (0, len(text)), True))
        return MASK if spans == [(0, len(text))] else self.text(apply_masks(text, spans))

    def _hidden(self, text: str, span: Span, is_literal: bool) -> Iterator[Span]:
        start, end = span
        secret = text[start:end]
        if secret.startswith("-----BEGIN "):
            yield from _of_private_key(text, span)
        elif is_literal and not self._pending and _is_one_value(secret):
            yield span
        else:
            for piece in _PIECE.finditer(text, start, end):
                if piece.start() == start:
                    yield from _of_first_piece(text, piece.span(), is_literal)
                else:
                    yield from _of_later_piece(text, piece.span())


def _starts_of_strings(text: str) -> set[int]:
    """Where the text inside quotes begins, if a shell would surely read it so."""
    if _READ_TWICE.search(text):
        return set()
    outer = [match for match in _STRING.finditer(text) if match[0][0] in "'\""]
    inner = [each for match in outer for each in _STRING.finditer(text, *_inside(match))]
    return {match.start() + 1 for match in outer + inner if match[0][0] in "'\""}


def _inside(string: re.Match[str]) -> Span:
    return string.start() + 1, string.end() - 1


def _is_one_value(secret: str) -> bool:
    is_whole = _WORD.fullmatch(secret) or _COOKIES.fullmatch(secret)
    return bool(is_whole) and not _SUBSTITUTION.search(secret)


def _of_first_piece(text: str, piece: Span, is_literal: bool) -> Iterator[Span]:
    start, end = piece
    word = _WORD.search(text, start, end)
    if not word:
        return
    # In `password= reboot`, the variable is empty and the word is a command.
    is_command = text.endswith("= ", 0, start) and not text.endswith(" = ", 0, start)
    if (is_command or _PATH.match(word[0])) and not is_generated(word[0][:80]):
        return
    if is_literal and _PLAIN_WORDS.fullmatch(text, word.end(), end):
        yield word.start(), start + len(text[start:end].rstrip())
    else:
        yield word.span()
        yield from _credentials_in(text, (word.end(), end))


def _of_later_piece(text: str, piece: Span) -> Iterator[Span]:
    """Keeps what could name a command, a file or a variable."""
    if _MIXED.fullmatch(text, *piece):
        yield piece
    elif assignment := _ASSIGNMENT.fullmatch(text, *piece):
        yield from _of_first_piece(text, assignment.span(1), False)
    else:
        yield from _credentials_in(text, piece)


def _credentials_in(text: str, piece: Span) -> Iterator[Span]:
    """The search skips the inside of what it has found, so a piece that shows needs its own."""
    offset = piece[0]
    for start, end in find_credentials(text[offset : piece[1]]):
        word = _WORD.match(text, offset + start, offset + end)
        if word and not _PATH.match(word[0]):
            yield word.span()


def _of_private_key(text: str, span: Span) -> Iterator[Span]:
    """All of it, if each line is a key's. Otherwise only the lines that are."""
    lines = filter(None, _KEY_FRAME.split(text[span[0] : span[1]]))
    if all(map(_is_line_of_key, lines)):
        yield span
    else:
        parts = _KEY_PART.finditer(text, *span)
        yield from (part.span(1) for part in parts if _is_line_of_key(part[1]))


def _is_line_of_key(line: str) -> bool:
    """A path can be spelt in base64's letters too, but it has few capitals."""
    has_capitals = sum(map(str.isupper, line)) * 6 >= len(line)
    return bool(_KEY_LINE.fullmatch(line)) and (has_capitals or line.endswith("="))
