"""Adds what a run uses to the totals of its ancestors, so that each run's totals are always ready.

A child may be linked to its parent late, and either may have ended by then. Its totals so far are
added at that moment, and each later change as it happens, so every call counts once.
"""

from hub.engine.context import FoldContext
from hub.engine.state import Run, Totals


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
