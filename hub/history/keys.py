"""How ids, durations and costs become the integers that history finds rows by."""

import math

# A search row's id is its run's `n` above these bits, and its place in the run below them.
SEARCH_BITS = 28
BUCKETS_A_DOUBLING = 16
# Every time zone's days begin on a quarter of an hour.
QUARTER_MS = 15 * 60 * 1000


def bucket_of(duration: float) -> int:
    """Buckets are 4.4% wide. Bucket 0 holds everything under a millisecond."""
    return 0 if duration < 1 else int(math.log2(duration) * BUCKETS_A_DOUBLING) + 1


def number_in(id: str) -> int:
    """The serial number that ends the id of a run, alert, incident or command, or else 0."""
    digits = id.rpartition("-")[2].removeprefix("a").removeprefix("c").removeprefix("i")
    return int(digits) if digits.isascii() and digits.isdigit() and len(digits) < 11 else 0


def sort_key(amount: float | None, scale: float) -> int:
    """A whole number, so that a cursor holds it exactly. Unknown comes below zero."""
    return 0 if amount is None else min(1 + round(amount * scale), 2**62)
