"""Keeps credentials out of the log and checkpoints, while the text around them is still coming.

A mask at the edge of a piece would hide from `streams.feed` that the credential goes on in the
piece beside it. So there it becomes a decoy: made-up text that `feed` takes for a credential, and
masks together with the rest. A value that more text could show to be code is left as it is.
"""

import re
from collections import Counter
from typing import Any

from hub.ingest.masking.credentials import SECRET_WORDS, Span
from hub.ingest.masking.escapes import unfinished_escape
from hub.ingest.masking.literals import cannot_become_code
from hub.ingest.masking.own_patterns import OwnPattern, with_beginnings
from hub.ingest.masking.password_flags import PROGRAM_NAMES
from hub.ingest.masking.redact import (
    MASK,
    SHORTEST_SECRET,
    Redactor,
    apply_masks,
    is_in_mask,
    merged,
)
from hub.ingest.masking.unsettled import TO_ZEROS, announcement, runs_into_another, unsettled_from
from hub.wire.events import SplitToken, Token

# The first goes on over letters, digits, `_` and `-`, and the second over `+`, `/` and `=` too.
_WORD_DECOY = "hf_" + "0Redacted0" * 4
_BASE64_DECOY = "sk-0Redacted0Redacted0=0"
# For what came before a piece, when that is not known. After this, the most counts as code.
_UNKNOWN = "("
_TOKENS = (Token, SplitToken)
_NOT_PROSE = re.compile(r"[0-9A-Z:=_-]")
_KEY_LINE = re.compile(r"(?<!\\)[A-Za-z0-9+/]{16,}")
_PREFIX_CHARS = 4
# A credential may run into what announces the next one, which must stay legible.
_ANNOUNCES = rf"(?:--)?(?i:{SECRET_WORDS}|cookie|bearer|whsec)=?|-----BEGIN|ya29|AQ|SG|[0-9]{{6}}"
_NAME_BEGUN = re.compile("(?:" + with_beginnings(_ANNOUNCES, r"\Z") + r")\Z")
_PROGRAM_BEGUN = re.compile(r"\W(" + with_beginnings(PROGRAM_NAMES, r"\Z") + r")\Z")


def conceal_tokens(redactor: Redactor, events: list[Any]) -> None:
    """Conceal, in place, what the tokens of one frame spell out, call by call."""
    text = "".join([event.payload.content for event in events if type(event) in _TOKENS])
    if len(text) < SHORTEST_SECRET or not (redactor.own or _NOT_PROSE.search(text)):
        return
    # Most frames have one short token for each run, and that alone can spell nothing.
    events_of = Counter([event.meta.run_id for event in events])
    # After any other event, the same names may stand for another call.
    calls: dict[object, list[Any]] = {}
    others = 0
    for event in events:
        meta = event.meta
        if type(event) not in _TOKENS:
            others += 1
        elif events_of[meta.run_id] > 1 or len(event.payload.content) >= SHORTEST_SECRET:
            call = others, meta.source, meta.run_id, meta.branch, meta.runtime_stage_id
            calls.setdefault((call, event.payload.thinking), []).append(event.payload)
    for tokens in calls.values():
        text = "".join([token.content for token in tokens])
        if len(text) >= SHORTEST_SECRET and (concealed := conceal(redactor, text)) != text:
            at = 0
            for token in tokens:
                token.content, at = concealed[at : at + len(token.content)], at + len(token.content)
            tokens[-1].content += concealed[at:]


def conceal(redactor: Redactor, piece: str, before: str = _UNKNOWN) -> str:
    """The piece without the credentials that can be recognised in it already."""
    text, start = before + piece, len(before)
    for pattern in redactor.own:
        text = _without_matches(pattern, text, start)
    # Half an escape may be the start of a closing quote, which a decoy must not swallow.
    spans = redactor.credentials(text[: unfinished_escape(text)], start)
    if not spans:
        return text[start:]
    # The first word may belong to something earlier.
    first_word, settled = len(text.split(maxsplit=1)[0]), unsettled_from(text)
    hidden = {}
    for begin, end in merged(spans):
        secret = text[begin:end]
        is_inside = first_word < begin and end <= settled and not announcement(secret)
        # What follows a private key with no last line may be more of it.
        is_known = cannot_become_code(secret) and "-----BEGIN" not in text[settled:begin]
        # After a hyphen in the first word, it may be the middle of a key that a decoy would end.
        is_entangled = runs_into_another(secret) or (begin < first_word and text[begin - 1] == "-")
        if begin >= start and is_inside:
            hidden[begin, end] = MASK
        elif begin >= start and is_known and not is_entangled:
            hidden[begin, end] = _decoy(redactor, text, (begin, end))
    return apply_masks(text, hidden)[start:]


def _decoy(redactor: Redactor, text: str, span: Span) -> str:
    start, end = span
    secret = text[start:end]
    if secret.startswith("-----BEGIN"):
        # With no last line, the key may have taken in the start of another, which must stay known.
        last_word = len(secret) - len(secret.split()[-1])
        return _KEY_LINE.sub(lambda line: _blank(line, last_word), secret)
    if secret.startswith("sk_") and secret[3:].isalnum():
        # This may be the end of another prefix, such as `gsk_`.
        return "sk_" + "0Redacted0" * 4 + _name_begun(secret)
    if text.endswith(("ya29.", "ya29.c."), 0, start):
        # Google's tokens go on over dots, which would end any other format.
        return "0Redacted0" * 3 + _name_begun(secret)
    if secret.startswith("whsec_"):
        # Unlike other formats, this one is found in the middle of a word.
        return "whsec_" + "0Redacted0" * 2 + _name_begun(secret)
    with_slash = redactor.credentials(text[max(0, start - 20) : end] + "/")
    is_base64 = any(last > min(start, 20) + len(secret) for _, last in with_slash)
    return (_BASE64_DECOY if is_base64 else _WORD_DECOY) + _name_begun(secret)


def _blank(line: re.Match[str], last_word: int) -> str:
    kept = line[0][:_PREFIX_CHARS] if line.start() >= last_word else ""
    return kept.ljust(len(line[0]), "A")


def _name_begun(secret: str) -> str:
    """What a decoy must end in, since this end of a credential may come to announce another."""
    found = _NAME_BEGUN.search(secret[-20:])
    name = found[0] if found else ""
    program = _PROGRAM_BEGUN.search(secret[-20:])
    if program and len(program[0]) > len(name):
        return f"-{program[1]}"
    return announcement(secret) or (name.translate(TO_ZEROS) if name.isdigit() else name)


def _without_matches(pattern: OwnPattern, text: str, start: int) -> str:
    """A match becomes made-up text that matches too. Failing that, a settled one is masked."""
    # A pattern may ask for the edge of a word, so it must match whatever is beside the piece.
    before = "a" if text[:start] == _UNKNOWN else text[:start]
    padded = f"{before}{text[start:]}a"
    matches = list(pattern.matches(padded, start))
    if not matches:
        return text
    sure = {match.start for match in matches}
    found = [match for match in pattern.matches(text, start) if match.start in sure]
    secrets = {(begin, end): text[begin:end] for _, begin, end, _ in found}
    decoys = {span: secret.translate(pattern.decoy_letters) for span, secret in secrets.items()}
    if list(pattern.matches(apply_masks(padded, decoys), start)) != matches:
        decoys = secrets
    settled = pattern.unfinished_from(text, start)
    for (begin, end), secret in secrets.items():
        is_settled = (start < begin and end <= settled) or secret == pattern.source
        if decoys[begin, end] == secret and is_settled and not is_in_mask(text, begin, end):
            decoys[begin, end] = MASK
    return apply_masks(text, decoys)
