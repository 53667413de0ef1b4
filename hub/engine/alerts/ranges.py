"""A set of whole numbers in bounded space, as sorted ranges that include both their ends."""

from collections.abc import Iterable

Ranges = list[tuple[int, int]]

MAX_RANGES = 10_000


def union(ranges: Ranges, more: Iterable[tuple[int, int]]) -> Ranges:
    """Past `MAX_RANGES`, close ranges are joined. The set then gains numbers, but loses none."""
    joined = _join(sorted([*ranges, *more]), distance=1)
    distance = 1
    while len(joined) > MAX_RANGES:
        distance *= 2
        joined = _join(joined, distance)
    return joined


def without(ranges: Ranges, numbers: Iterable[int]) -> Ranges:
    descending = sorted(numbers, reverse=True)
    kept: Ranges = []
    for first, last in ranges:
        while descending and descending[-1] <= last:
            number = descending.pop()
            if number > first:
                kept.append((first, number - 1))
            first = max(first, number + 1)
        if first <= last:
            kept.append((first, last))
    return kept


def _join(ranges: Ranges, distance: int) -> Ranges:
    joined: Ranges = []
    for first, last in ranges:
        if joined and first - joined[-1][1] <= distance:
            joined[-1] = (joined[-1][0], max(joined[-1][1], last))
        else:
            joined.append((first, last))
    return joined
