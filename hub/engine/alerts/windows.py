"""Sums over a sliding window of time, for the rules that look at many runs.

A window is a list of steps, oldest first. A step is the time of its end, and then the amounts that
were added in it. It is a sixtieth of the window long, so an amount leaves at most that much late.
A rule keeps one window for each key, such as a spender or a tool, in a table of bounded size.
"""

from collections.abc import Callable
from typing import TypeVar

from hub.engine.state import trim
from hub.wire.base import Number

Step = list[Number]
Window = list[Step]
T = TypeVar("T")

_STEPS = 60


def use(table: dict[str, T], key: str, new: Callable[[], T], limit: int) -> T:
    """A key's entry. Past the limit, the keys that were used longest ago are forgotten."""
    entry = table[key] = table.pop(key) if key in table else new()
    trim(table, limit)
    return entry


def slide(window: Window, now: int, length: int) -> list[Step]:
    """Take out the steps that have left the window, and return them."""
    left = []
    while window and window[0][0] + length <= now:
        left.append(window.pop(0))
    return left


def current_step(window: Window, now: int, length: int, amounts: int = 1) -> Step:
    """The step to add to, from its index 1."""
    if not window or window[-1][0] <= now:
        size = -(-length // _STEPS)
        window.append([now - now % size + size, *[0] * amounts])
    return window[-1]


def total(window: Window) -> Number:
    """The sum of the first amount."""
    return round(sum(step[1] for step in window), 9)


def holds_until(window: Window, length: int, condition: Callable[..., bool]) -> int | None:
    """When a condition on the sums stops holding, if nothing is added. None if it does not hold."""
    sums = [sum(column) for column in zip(*window, strict=True)][1:]
    until = None
    for end, *amounts in window:
        if not condition(*(round(each, 9) for each in sums)):
            break
        until = int(end) + length
        sums = [each - amount for each, amount in zip(sums, amounts, strict=True)]
    return until
