"""`livehub runs`: a list of runs."""

from typing import Literal

from rich.text import Text

from hub.cli.display.tables import print_runs
from hub.cli.display.terminal import Cell, moment, print_list, print_table, say, state
from hub.cli.options import EVERY_RUN, AsJson, Limit, RunFilter
from hub.cli.remote import LOCAL, Remote
from hub.wire.history import ListedRun, Match, RunList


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
    query = only.query() | {"sort": sort, "limit": min(wanted, 200)}
    found: list[ListedRun] = []
    is_behind = False
    for page in remote.pages("/api/runs", RunList, **query):
        found += page.runs
        is_behind |= bool(page.index_behind)
        if len(found) >= wanted:
            break
    empty = "No runs yet." if only == EVERY_RUN else "No runs match."
    print_list("runs", found, limit, json, _print_found if only.search else print_runs, empty)
    if is_behind:
        say("The search index is behind, so runs may be missing. Try again shortly.", stderr=True)


def _print_found(found: list[ListedRun]) -> None:
    print_table(
        ("id", "started", "status", "*agent", ">call", "*match"),
        (row for run in found for row in _rows_of(run)),
    )


def _rows_of(run: ListedRun) -> list[list[Cell]]:
    """A row for each match. Only the first names the run."""
    about: list[Cell] = [run.id, moment(run.started_at_ms), state(run.status), run.agent]
    rows = []
    for match in run.matches or [Match(None, "")]:
        rows.append([*about, None if match.n is None else str(match.n), match.snippet])
        about = [Text()] * len(about)
    return rows
