"""Reads an error's text: which line says why, and which errors are the same one.

Two errors share a fingerprint if they differ only in ids, numbers and stack frames. HTTP statuses
and exit codes count as words. The work is bounded, however long the text is.
"""

import hashlib
import re
from functools import lru_cache
from http import HTTPStatus
from typing import NamedTuple

from hub.parsing.units import clip_middle

_TEXT_CHARS = 16_000
_LINE_CHARS = 1000
_REASON_CHARS = 300
# A run's summary cuts the middle out of a long error, so only the ends can be compared.
_LINES_AT_EACH_END = 3
_COMPARED_CHARS = 500

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_PYTHON_FRAME = re.compile(r'\s+File ".*", line \d+')
_NOISE = re.compile(
    r"Traceback \(most recent call last\)|During handling of the above|The above exception was"
    r"|\s+at \S|\s*For (more|further) information|Node\.js v\d|\W*$"
)
# A line that says that something failed, and leaves the reason to another.
_HEADING = re.compile(
    r"(\w*(error|exception): )?(command failed|exit(ed with)? (code|status)|process exited)"
    r"|.*(:|non-zero exit status \d+\.?)$",
    re.IGNORECASE,
)
_NAMED_ERROR = re.compile(
    r"(E\s+)?[\w.]*(Error|Exception)\b( \[\w+\])?: \S"
    r"|.*\b(?i:error|fatal|panic)(\[\w+\]| \w+\d)?: \S"
)
_TROUBLE = re.compile(
    r"error|\berr\b|fail|denied|refused|not found|no such|cannot|can't|could not|unable|invalid"
    r"|missing|required|timed out",
    re.IGNORECASE,
)
_MESSAGE_FIELD = re.compile(r"""["']message["']: ?(["'])((?:\\.|(?!\1)[^\\])+)\1""")

_STATUS_PREFIX = re.compile(r"\A\w+Error: (?:Error code: )?([45]\d\d) (?:- )?(?=[A-Z])")

_PHRASES = "|".join(
    f"{status.value}\\W{{1,3}}{re.escape(status.phrase)}" for status in HTTPStatus if status >= 300
)
_UNIT = (
    r"(?:[mnµu]?s|[mhd]|secs?|mins?|(?:milli)?seconds?|minutes?|hours?|days?"
    r"|[kmgt]i?b|bytes?|tokens?|rows?|items?|times?|attempts?|errors?)\b"
)
_STATUS = re.compile(
    rf"""(?:
        (?:status|status.?code|http(?:/[\d.]+)?)\W{{1,4}}(?=[1-5])
        | (?:^\W?|(?:code|error|exception|failed|failed\ with|returned|responded|responded\ with
            |response|answered|got|received|upstream|api)\W{{1,4}}|\((?=\d+\)))(?=[45])
        | \b(?={_PHRASES}|[45]\d\d\W{{1,3}}(?:overloaded|rate.limit|client\ error|server\ error
            |unavailable|error|status|response|from\b))
    )(\d\d\d)(?![\w%]|[.,:-]\d|\ {_UNIT})""",
    re.IGNORECASE | re.VERBOSE,
)
_EXIT_CODE = re.compile(
    r"(?:\bexit(?:ed)?(?: with)?(?:[ _-]?(?:code|status))?|return[ _]?code|\bsignal)"
    r"[\"':=( ]{1,4}(-?\d{1,10})\b",
    re.IGNORECASE,
)

_ID = re.compile(
    rf"""\b[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}\b
    | (?:(?<![a-z])id|(?-i:(?<=[a-z])I[dD]))["']?\ ?[:=]\ ?["']?[\w-]+
    | \b(?:req|msg|call|toolu|chatcmpl|resp|org|proj)[_-](?=[a-z]*(?-i:[A-Z0-9]))[a-z0-9]{{4,}}
    | /tmp\w{{8}}\b
    | (?<![\w.+-])[\w.+-]+@[\w-]+\.[\w.]+
    | (?<=\d)T\d+(?=:)
    | \b(?:\d+[hm])*\d+(?:\.\d+)?\ ?{_UNIT}""",
    re.IGNORECASE | re.VERBOSE,
)
# Only a word with a digit, or a long one, can be an id.
_SUSPECT_WORD = re.compile(r"(?<![A-Za-z0-9])(?:[A-Za-z]*\d[A-Za-z0-9]*|[A-Za-z]{8,})")
_HEX = re.compile(r"(0x)?[0-9a-f]+", re.IGNORECASE)
_NUMBERED_NAME = re.compile(r"[A-Za-z][a-z]{3,}\d+|\w+(Error|Exception)|.{,5}")
_SYLLABLE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_DIGITS = re.compile(r"\d+")
_PLACEHOLDERS = re.compile(r"-?#(?:[-_.,:/+ ]?#)*")


class Error(NamedTuple):
    # One line for people.
    reason: str
    fingerprint: str
    http_status: str | None
    exit_code: str | None


@lru_cache(maxsize=4)  # Several rules ask about each error.
def read_error(text: str) -> Error:
    lines = _telling_lines(text)
    why = _line_that_says_why(lines, is_traceback="Traceback (most recent call last)" in text)
    ends = [*lines[:_LINES_AT_EACH_END], why, *lines[-_LINES_AT_EACH_END:]]
    compared = list(dict.fromkeys(ends))
    statuses = [code for line in compared for code in _STATUS.findall(line)]
    exit_codes = [code for line in compared for code in _EXIT_CODE.findall(line)]
    patterns = [clip_middle(_without_ids(line), _COMPARED_CHARS) for line in compared]
    same = "\n".join([*dict.fromkeys(patterns), *dict.fromkeys(statuses + exit_codes)])
    return Error(
        reason=clip_middle(_without_envelope(why), _REASON_CHARS),
        fingerprint=hashlib.sha256(same.encode(errors="replace")).hexdigest()[:16],
        http_status=statuses[0] if statuses else None,
        exit_code=exit_codes[0] if exit_codes else None,
    )


def _telling_lines(text: str) -> list[str]:
    """All but blank lines, stack frames and boilerplate. There is always one."""
    text = _COLOUR.sub("", clip_middle(text, _TEXT_CHARS))
    lines, in_frame = [], False
    for line in text.splitlines():
        in_frame = bool(_PYTHON_FRAME.match(line)) or (in_frame and line.startswith("    "))
        if not in_frame and not _NOISE.match(line):
            lines.append(line)
    return [" ".join(clip_middle(line, _LINE_CHARS).split()) for line in lines or [text]]


def _line_that_says_why(lines: list[str], *, is_traceback: bool) -> str:
    if len(lines) == 1:
        return lines[0]
    candidates = [line for line in lines if not _HEADING.match(line)] or lines
    if named := [line for line in candidates if _NAMED_ERROR.match(line)]:
        # Python prints the error that escaped last. Compilers and shells print the cause first.
        return named[-1] if is_traceback else named[0]
    fallback = candidates[0] if candidates[0] is lines[0] and not is_traceback else candidates[-1]
    return next(filter(_TROUBLE.search, candidates), fallback)


def _without_envelope(line: str) -> str:
    """An API's status and its own message, from a line that quotes its whole answer."""
    message = _MESSAGE_FIELD.search(line)
    status = message and _STATUS.search(line)
    if message and status:
        return f"{status[1]} {message[2]}"
    return _STATUS_PREFIX.sub(r"\1 ", line)


def _without_ids(line: str) -> str:
    line = _SUSPECT_WORD.sub(_word_or_placeholder, _ID.sub("#", line))
    return _PLACEHOLDERS.sub("#", line)


def _word_or_placeholder(found: re.Match[str]) -> str:
    word = found[0]
    if _HEX.fullmatch(word):
        return "#"
    if word.isalpha():
        # Random letters change case far more often than a name such as `RateLimitError` does.
        return "#" if len(word) < 3.2 * len(_SYLLABLE.findall(word)) else word
    return _DIGITS.sub("#", word) if _NUMBERED_NAME.fullmatch(word) else "#"
