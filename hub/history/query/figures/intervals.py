"""99% confidence intervals for the difference between two samples, the second less the first.

A comparison has five measures, so at 99% two alike groups differ in any of them one time in twenty
at most. Both methods take the runs to be independent.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

MIN_FOR_SHARES = 10
MIN_FOR_MEANS = 30
_Z = NormalDist().inv_cdf(0.995)


def of_shares(a: Sequence[float], b: Sequence[float]) -> tuple[float, float]:
    """Newcombe's interval, for zeros and ones. It holds even when a side has no ones."""
    share_a, share_b = fmean(a), fmean(b)
    (low_a, high_a), (low_b, high_b) = _wilson(share_a, len(a)), _wilson(share_b, len(b))
    below = math.hypot(share_b - low_b, high_a - share_a)
    above = math.hypot(high_b - share_b, share_a - low_a)
    return share_b - share_a - below, share_b - share_a + above


def _wilson(share: float, count: int) -> tuple[float, float]:
    """Wilson's interval with a continuity correction, lest one rare failure count as a change."""

    def bound(sign: int) -> float:
        moved = share + sign / (2 * count)
        if not 0 < moved < 1:
            return float(sign > 0)
        spread = _Z * math.sqrt(moved * (1 - moved) / count + (_Z / (2 * count)) ** 2)
        return (moved + _Z**2 / (2 * count) + sign * spread) / (1 + _Z**2 / count)

    return bound(-1), bound(1)


def of_means(a: Sequence[float], b: Sequence[float]) -> tuple[float, float]:
    """A t interval, with the larger of Welch's and the pooled standard error.

    Costs and durations have long tails. A small sample often misses its tail, and by its own spread
    alone, as Welch has it, would then look surely cheaper than a large one.
    """
    mean_a, mean_b = fmean(a), fmean(b)
    squares_a = math.fsum((value - mean_a) ** 2 for value in a)
    squares_b = math.fsum((value - mean_b) ** 2 for value in b)
    welch = squares_a / (len(a) - 1) / len(a) + squares_b / (len(b) - 1) / len(b)
    pooled = (squares_a + squares_b) / (len(a) + len(b) - 2) * (1 / len(a) + 1 / len(b))
    # The first terms of the t distribution's expansion, at the fewest degrees of freedom possible.
    t = _Z + (_Z**3 + _Z) / (4 * (min(len(a), len(b)) - 1))
    # Adding floats leaves a little over, which is no difference.
    margin = max(t * math.sqrt(max(welch, pooled)), 1e-9 * max(mean_a, mean_b))
    return mean_b - mean_a - margin, mean_b - mean_a + margin
