"""Masks text that comes in pieces, just as if it had come whole.

Text goes on at once, unless what comes next could make it part of a credential. Then it is held
back until that is settled. The work for each character is bounded, however the text is split.
"""

import string

import msgspec

from hub.ingest.masking.credentials import Span
from hub.ingest.masking.key_formats import SHORTEST_KEY, may_begin_key, unfinished_key
from hub.ingest.masking.password_flags import PROGRAM_REACH
from hub.ingest.masking.redact import Redactor, apply_masks
from hub.ingest.masking.unsettled import (
    ends_in_name,
    is_plain,
    leads_up_to_credential,
    unfinished_format,
    unsettled_from,
)

# As far back as any finder looks from a credential.
_CONTEXT = PROGRAM_REACH + 100
# A telling name and its operator fit in this.
_NEAR = 80
# Longer held text is read again only as often as its growth pays for.
_SHORT_HOLD = 256
_READS_A_CHARACTER = 64
# Past this, a credential loses its middle, which is masked anyway, and other text goes on.
_MAX_HELD = 32 * 1024
_KEPT_ENDS = 4096


def _outline(byte: int) -> int:
    if chr(byte) in ":=-_":
        return ord("!")
    return ord("w" if chr(byte) in string.ascii_letters + string.digits else " ")


_TO_OUTLINE = bytes(map(_outline, range(256)))
_LONG_WORD = b"w" * SHORTEST_KEY


class Stream(msgspec.Struct, omit_defaults=True, gc=False):
    """What must be remembered between pieces. It is stored in checkpoints."""

    # The end of what has gone on, with its masks.
    context: str = ""
    held: str = ""
    # Held text that began as one letter, such as the `s` of `sk-`. That is far more often a word
    # than a key, and is no secret, so viewers see it ahead of the rest.
    preview: str = ""
    # Whether the context ends in something, such as `password=`, that a credential may follow.
    watchful: bool = False
    # How many characters of held text may be read again.
    credit: int = 0


def feed(redactor: Redactor, stream: Stream, piece: str) -> str:
    """Take the next piece, and return the text that can now be shown."""
    if not (stream.held or stream.watchful or redactor.own):
        # The short way, for prose: nothing here is a credential, or leads up to one.
        seam = stream.context[-SHORTEST_KEY:].rpartition(" ")[2] + piece
        outline = seam.encode().translate(_TO_OUTLINE)
        if not (
            33 in outline  # The byte for "!", which is found faster than a string.
            or outline.find(_LONG_WORD) >= 0
            or "earer" in seam
            or "EARER" in seam
            or (seam[-1:] != " " and may_begin_key(seam[-2 * SHORTEST_KEY :].rpartition(" ")[2]))
        ):
            stream.context = (stream.context + piece)[-_CONTEXT:]
            return piece
    was_long = len(stream.held) > _SHORT_HOLD
    stream.held += piece
    if was_long:
        stream.credit += _READS_A_CHARACTER * len(piece)
        is_word = piece.isascii() and piece.isalnum()
        is_same_word = is_word and len(stream.held) <= _MAX_HELD and not redactor.own
        if is_same_word or stream.credit < len(stream.held):
            return ""
        stream.credit -= len(stream.held)
    return _release(redactor, stream, is_last=False)


def flush(redactor: Redactor, stream: Stream) -> str:
    """No more will come, so return the rest."""
    return _release(redactor, stream, is_last=True) if stream.held else ""


def mask_settled(redactor: Redactor, piece: str) -> str:
    """Mask what is a credential whatever stands before and after this piece.

    This keeps it out of the log. The rest is left to `feed`, which could not recognise a
    credential if part of it were masked already.
    """
    if not redactor.credentials(piece):
        return piece
    # After `(`, more names count as code. The first word may belong to something earlier.
    text = f"({piece}"
    first_word = len(text.split(maxsplit=1)[0])
    spans, settled = redactor.credentials(text), unsettled_from(text)
    inside = [
        (start, end)
        for start, end in spans
        if start > first_word and end <= settled and not ends_in_name(text, end, end)
    ]
    return apply_masks(text, inside)[1:]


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


def _release(redactor: Redactor, stream: Stream, *, is_last: bool) -> str:
    text, shown = stream.context + stream.held, len(stream.context)
    plain = not stream.watchful and is_plain(text[max(0, shown - _NEAR) :])
    found = [] if plain else redactor.credentials(text, shown)
    credentials = [span for span in found if span[1] > shown]
    own = [match for pattern in redactor.own for match in pattern.matches(text, shown)]
    secrets = credentials + redactor.secrets_of(text, own)
    cut = len(text)
    if not is_last:
        cut = unfinished_format(text) if plain else unsettled_from(text)
        for pattern in redactor.own:
            cut = min(cut, pattern.unfinished_from(text, shown))
        # A mask must not take away a name that says what the next word is.
        names = [(start, cut + 1) for start, end in credentials if ends_in_name(text, end, cut)]
        cut = max(shown, _before_any(cut, [*credentials, *names, *((m.start, m.end) for m in own)]))
    held = text[cut:]
    if len(held) > _MAX_HELD:
        head, tail = cut + _KEPT_ENDS, len(text) - _KEPT_ENDS
        if any(start <= head and tail <= end for start, end in secrets):
            held = text[cut:head] + text[tail:]
        else:
            cut, held = len(text), ""
    spans = [(max(0, start - shown), end - shown) for start, end in secrets if start < cut]
    released = apply_masks(text[shown:cut], spans) if cut > shown else ""
    stream.context, stream.held = (stream.context + released)[-_CONTEXT:], held
    if len(held) <= _SHORT_HOLD:
        stream.credit = 0
    stream.watchful = not plain and leads_up_to_credential(stream.context)
    if released or not stream.preview:
        is_letter = len(held) == 1 and held.isalpha() and unfinished_key(text) == cut
        stream.preview = held if is_letter and not stream.watchful else ""
    return released
