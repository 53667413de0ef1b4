"""`livehub runs`: a list of runs."""

from itertools import islice
from typing import Literal

from hub.cli.display.tables import print_runs
from hub.cli.display.terminal import print_list
from hub.cli.options import EVERY_RUN, AsJson, Limit, RunFilter
from hub.cli.remote import LOCAL, Remote
from hub.wire.live import RunSummary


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
