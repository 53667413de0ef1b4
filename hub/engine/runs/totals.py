"""Adds what a run uses to the totals of its ancestors, so that each run's totals are always ready.

A child may be linked to its parent late, and either may have ended by then. Its totals so far are
added at that moment, and each later change as it happens, so every call counts once.
"""

from typing import TypeVar

from hub.engine.context import FoldContext
from hub.engine.runs.index import MAX_ANCESTORS
from hub.engine.state import Run, Totals

K = TypeVar("K")


def add(ctx: FoldContext, run: Run, more: Totals) -> None:
    run.totals += more
    if run.parent_id is not None:
        add_to_ancestors(ctx, run, more)
    ctx.rules.on_usage(run)


def add_to_ancestors(ctx: FoldContext, run: Run, more: Totals) -> None:
    # From the top down, so that a budget's alert is about the whole of an overspend.
    for ancestor in reversed(ctx.runs.ancestors_of(run)):
        ancestor.totals += more
        ctx.tracker.mark(ancestor)
        ctx.rules.on_usage(ancestor)


def with_descendants(own: dict[K, Totals], parents: dict[K, K]) -> dict[K, Totals]:
    """The same sums, all at once, for stored runs that have none."""
    totals = {run: Totals() for run in own}
    for run, more in own.items():
        counted: set[K] = set()
        owner = run
        while owner in totals and owner not in counted and len(counted) <= MAX_ANCESTORS:
            totals[owner] += more
            counted.add(owner)
            owner = parents[owner]
    return totals
