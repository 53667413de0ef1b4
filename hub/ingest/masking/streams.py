"""Masks text that comes in pieces, just as if it had come whole.

Text goes on at once, unless what comes next could make it part of a credential. Then it is held
back until that is settled. The work for each character is bounded, however the text is split.
"""

import string
from functools import lru_cache

import msgspec

from hub.ingest.masking.credentials import Span
from hub.ingest.masking.decoys import conceal
from hub.ingest.masking.escapes import may_have_escape
from hub.ingest.masking.key_formats import LONG_WORD, SHORTEST_KEY, unfinished_key
from hub.ingest.masking.password_flags import PROGRAM_REACH
from hub.ingest.masking.redact import MASK, Redactor, apply_masks, merged
from hub.ingest.masking.unsettled import (
    announcement,
    is_plain,
    leads_up_to_credential,
    unfinished_format,
    unsettled_from,
)

# As far back as any finder looks from a credential.
_CONTEXT = PROGRAM_REACH + 100
# A telling name and its operator fit in this.
_NEAR = 80
# A real credential is read again with each piece. One that goes on and on, or a crowd of telling
# words, runs up a debt. Text is then read, and shown, only as often as new text pays for. These
# count characters.
_SHORT_HOLD = 256
_COST_OF_A_READ = 500
_REPAID_A_CHARACTER = 2
_MAX_DEBT = 100_000
_TELLING_WORDS = (
    *("key", "token", "pass", "pwd", "secret", "authorization", "bearer", "cookie:", "://"),
    *("sig=", "signature=", " -u", " -p", " -a", " -w", "-----begin"),
)
_CROWD = 16
# Past this, a credential loses its middle, which is masked anyway, and other text goes on.
_MAX_HELD = 32 * 1024
_KEPT_ENDS = 4096
_WORD_CHARACTERS = string.ascii_letters + string.digits
# Turns each letter and digit into `w`, and each telling sign into `:`.
_TO_OUTLINE = bytes.maketrans(
    f"{_WORD_CHARACTERS}=_-".encode(), b"w" * len(_WORD_CHARACTERS) + b":::"
)
_LONGEST_CACHED = 64
_MAX_RECENT = 100


class Stream(msgspec.Struct, omit_defaults=True, gc=False):
    """What must be remembered between pieces. It is stored in checkpoints."""

    # The end of what has gone on, with its masks.
    context: str = ""
    # Prose that follows the context. It gathers here, since copying the context is slow.
    recent: str = ""
    held: str = ""
    # Held text that began as one letter, such as the `s` of `sk-`. That is far more often a word
    # than a key, and is no secret, so viewers see it ahead of the rest.
    preview: str = ""
    # Whether the context ends in something, such as `password=`, that a credential may follow.
    watchful: bool = False
    debt: int = 0


def feed(redactor: Redactor, stream: Stream, piece: str) -> str:
    """Take the next piece, and return the text that can now be shown."""
    if not (stream.held or stream.watchful or stream.debt or redactor.own):
        # The short way, for prose: nothing here is a credential, or leads up to one.
        recent = stream.recent
        before = recent if " " in recent else stream.context[-SHORTEST_KEY:] + recent
        seam = before[-SHORTEST_KEY:].rpartition(" ")[2] + piece
        is_prose = _is_short_prose if len(seam) <= _LONGEST_CACHED else _is_prose
        if is_prose(seam):
            stream.recent = recent + piece
            if len(recent) + len(piece) > _MAX_RECENT:
                _extend_context(stream)
            return piece
    _extend_context(stream)
    held = stream.held
    stream.held += piece
    stream.debt = max(0, stream.debt - _REPAID_A_CHARACTER * len(piece))
    is_long = _SHORT_HOLD < len(held) < _MAX_HELD and not redactor.own
    must_wait = stream.debt > _MAX_DEBT and len(held) < _MAX_HELD + _KEPT_ENDS
    if must_wait or (is_long and piece.isascii() and piece.isalnum()):
        return ""
    return _release(redactor, stream, is_last=False)


def _extend_context(stream: Stream) -> None:
    stream.context, stream.recent = (stream.context + stream.recent)[-_CONTEXT:], ""


def _is_prose(words: str) -> bool:
    """Every credential has a telling sign, a long word, an escape or `bearer` in or before it."""
    outline = words.encode("ascii", "replace").translate(_TO_OUTLINE)
    if b":" in outline or LONG_WORD in outline or "earer" in words or "EARER" in words:
        return False
    return unfinished_key(words) == len(words) and not may_have_escape(words)


_is_short_prose = lru_cache(maxsize=16384)(_is_prose)


def _is_ordinary(text: str) -> bool:
    """False for a crowd of telling words, or for one word that fills all of the context."""
    lowered = text.lower()
    is_crowded = sum(map(lowered.count, _TELLING_WORDS)) > _CROWD
    return not is_crowded and (len(text) < _CONTEXT or " " in text or "\n" in text)


def flush(redactor: Redactor, stream: Stream) -> str:
    """No more will come, so return the rest."""
    return _release(redactor, stream, is_last=True) if stream.held else ""


def mask_unfinished(redactor: Redactor, text: str) -> str:
    """Mask the start of a text, but leave what is still unsettled for when the rest has come."""
    own = [(m.start, m.end) for pattern in redactor.own for m in pattern.matches(text)]
    cut = min([unsettled_from(text), *(each.unfinished_from(text, 0) for each in redactor.own)])
    cut = _before_any(cut, redactor.credentials(text) + own)
    return redactor.text(text[:cut]) + text[cut:]


def _before_any(cut: int, spans: list[Span]) -> int:
    """The cut, moved back until it is inside none of the spans."""
    for start, end in sorted(spans, reverse=True):
        if start < cut < end:
            cut = start
    return cut


def _with_announcements(text: str, spans: list[Span]) -> str:
    """The text masked, but for any end of a credential that says what the next word is."""
    masks = {(start, end): MASK + announcement(text[start:end]) for start, end in merged(spans)}
    return apply_masks(text, masks)


def _release(redactor: Redactor, stream: Stream, *, is_last: bool) -> str:
    text, shown = stream.context + stream.held, len(stream.context)
    plain = not stream.watchful and is_plain(text[max(0, shown - _NEAR) :])
    found = [] if plain else redactor.credentials(text, shown)
    credentials = [span for span in found if span[1] > shown]
    own = [match for pattern in redactor.own for match in pattern.matches(text, shown)]
    secrets = credentials + redactor.secrets_of(text, own)
    # A key that began before this word would have been held.
    word = len(stream.context.rstrip(_WORD_CHARACTERS))
    cut = len(text)
    if not is_last:
        cut = unfinished_format(text, word) if plain else unsettled_from(text, word)
        for pattern in redactor.own:
            cut = min(cut, pattern.unfinished_from(text, shown))
        cut = max(shown, _before_any(cut, [*credentials, *((m.start, m.end) for m in own)]))
    held = text[cut:]
    if len(held) > _MAX_HELD:
        head, tail = cut + _KEPT_ENDS, len(text) - _KEPT_ENDS
        if any(start <= head and tail <= end for start, end in secrets):
            held = text[cut:head] + text[tail:]
        else:
            cut, held = len(text), ""
    spans = [(max(0, start - shown), end - shown) for start, end in secrets if start < cut]
    released = apply_masks(text[shown:cut], spans) if cut > shown else ""
    remembered = _with_announcements(text[shown:cut], spans) if spans and released else released
    stream.context = (stream.context + remembered)[-_CONTEXT:]
    if held and any(start >= cut for start, _ in secrets):
        held = conceal(redactor, held, stream.context)
    stream.held = held
    if (held and secrets) or len(held) > _SHORT_HOLD or not (plain or _is_ordinary(text)):
        # A private key is long by right, and quick to read.
        discount = 8 if held.startswith("-----BEGIN") else 1
        stream.debt += (_COST_OF_A_READ + len(held)) // discount
    stream.watchful = not plain and leads_up_to_credential(stream.context)
    if released or not stream.preview:
        is_letter = len(held) == 1 and held.isalpha() and unfinished_key(text, word) == cut
        stream.preview = held if is_letter and not stream.watchful else ""
    return released
