"""Says how far a quoted value goes: to the quote that closes it, or else to the end of its line."""

import re


def _character(opening: str) -> str:
    """One character of a value. The other kind of quote, or an escaped one, does not end it."""
    plain = rf"[^{opening[-1]}\\\r\n]"
    if len(opening) == 1:
        return rf"(?:{plain}|\\[^\r\n])"
    # The string is itself inside a string, so its own escapes are escaped again.
    return rf"(?:{plain}|\\\\(?:\\[^\r\n]|{plain}))"


_OPENINGS = ('"', "'", '\\"', "\\'")
# An opening quote, and in a group what has come of the value so far.
UNCLOSED = "|".join(rf"{re.escape(each)}({_character(each)}*\\{{0,3}})" for each in _OPENINGS)


def quoted_values(shortest: int = 1, not_first: str = "") -> dict[str, re.Pattern[str]]:
    """For each opening quote, the pattern of the value that follows it."""
    # In `"password='" + a`, the next quote shows that no value has begun.
    start = rf"""(?!\\?["'][\s+.,)]|[{not_first}\n])"""
    # A last line break is left out, as it is where a private key is known by its format.
    more = r"""(?!\\n["'])"""
    return {
        each: re.compile(f"{start}(?:{more}{_character(each)}){{{shortest},}}+")
        for each in _OPENINGS
    }
