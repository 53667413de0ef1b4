"""The two reasons for which the hub ends a run only because nothing was going on in it.

They are read from `end_reason`, which every release has stored, in state and in history.
"""

IDLE = "it was idle"
SOURCE_LEFT = "its source left"


def is_inferred(end_reason: str | None) -> bool:
    """Whether an end with this reason is a guess, which the run's producer can prove wrong."""
    return end_reason is not None and (end_reason == SOURCE_LEFT or end_reason.startswith(IDLE))
