"""Which call a run's failure came from. Alerts and history both ask here, so that they agree."""

from collections.abc import Sequence, Set
from typing import NamedTuple

from msgspec.structs import replace

from hub.engine.alerts.causes import NO_WORDS, Cause, cause_of
from hub.parsing.errors import read_error

# Shorter words, such as "error", are part of too many unrelated errors.
_MIN_QUOTED_CHARS = 10


class Blame(NamedTuple):
    cause: Cause
    # The earlier failure that the run has only passed on, or put into words.
    origin: Cause | None = None


def blame(
    error: str | None,
    failures: Sequence[Cause],
    *,
    last: Cause | None,
    shortened: Cause | None,
    cut_short: Set[Cause],
) -> Blame:
    """A call that failed in other words is not blamed: the run may have handled that.

    `failures` are those of its calls and sub-agents, latest first. A sub-agent's has no `error`.
    `last` is that of its last call, and `shortened` one whose error the run kept only the ends of.
    `cut_short` has the calls that were open as it failed.
    """
    if shortened is not None:
        return Blame(shortened, shortened)
    own = cause_of(None, error)
    same = [each for each in failures if each.fingerprint == own.fingerprint]
    if same:
        # A sub-agent's failure comes first: the tool that ran it only passed the error on.
        origin = min(same, key=lambda each: each.error is not None)
        return Blame(_in_words_of(own, origin), origin)
    for failure in failures:
        if error and failure.error and _is_wrapped_in(error, failure.error, failure is last):
            return Blame(failure, failure)
    if last is not None and error is None:
        return Blame(last, last)
    if last is not None and last.error == NO_WORDS:
        return Blame(_in_words_of(own, last), last)
    if len(cut_short) == 1:
        return Blame(_in_words_of(own, *cut_short))
    return Blame(own)


def _in_words_of(own: Cause, blamed: Cause) -> Cause:
    return replace(blamed, error=own.error, fingerprint=own.fingerprint)


def _is_wrapped_in(error: str, reason: str, is_last_call: bool) -> bool:
    """Whether a run's error passes on a call's, as in `RetryError: gave up: 529 overloaded`."""
    words = reason.partition(": ")[2] or reason
    if len(words) >= _MIN_QUOTED_CHARS and words in error:
        return True
    status = read_error(reason).http_status
    return is_last_call and status is not None and status == read_error(error).http_status
