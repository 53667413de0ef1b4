"""`livehub runs`: a list of runs."""

from itertools import islice
from typing import Literal

from hub.cli.display.terminal import Cell, cost, duration, moment, print_list, print_table, state
from hub.cli.options import EVERY_RUN, AsJson, Limit, RunFilter
from hub.cli.remote import LOCAL, Remote
from hub.wire.live import RunSummary

_HEADERS = ("id", "started", "status", "*agent", ">took", ">tools", ">cost", "*prompt")


def runs(
    *,
    sort: Literal["newest", "oldest", "cost", "duration"] = "newest",
    limit: Limit = 20,
    json: AsJson = False,
    only: RunFilter = EVERY_RUN,
    remote: Remote = LOCAL,
) -> None:
    """List runs.

    Parameters
    ----------
    sort
        Which come first: by cost, the dearest with their sub-agents; by duration, the longest.
    """
    wanted = limit + 1
    listed = remote.each(
        "/api/runs", "runs", RunSummary, **only.query(), sort=sort, limit=min(wanted, 200)
    )
    found = list(islice(listed, wanted))
    empty = "No runs yet." if only == EVERY_RUN else "No runs match."
    print_list("runs", found, limit, json, print_runs, empty)


def print_runs(found: list[RunSummary]) -> None:
    print_table(_HEADERS, map(_row, found))


def _row(run: RunSummary) -> list[Cell]:
    return [
        run.id,
        moment(run.started_at_ms),
        state(run.status),
        run.agent,
        duration(run.duration_ms),
        str(run.tool_calls),
        cost(run.total_cost_usd, run.unpriced_calls),
        run.prompt or run.name,
    ]
