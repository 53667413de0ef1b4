"""`livehub runs`: a list of runs."""

from itertools import islice

from hub.cli.options import EVERY_RUN, AsJson, Limit, RunFilter
from hub.cli.remote import LOCAL, Remote
from hub.cli.terminal import Cell, dollars, duration, moment, print_json, print_table, say, state
from hub.wire.live import RunSummary

_HEADERS = ("id", "started", "status", "*agent", ">took", ">tools", ">cost", "*prompt")


def runs(
    *, limit: Limit = 20, json: AsJson = False, only: RunFilter = EVERY_RUN, remote: Remote = LOCAL
) -> None:
    """List runs, newest first."""
    wanted = limit + 1
    listed = remote.each("/api/runs", "runs", RunSummary, **only.query(), limit=min(wanted, 200))
    found = list(islice(listed, wanted))
    if json:
        print_json({"runs": found[:limit]})
    elif not found:
        say("No runs yet." if only == EVERY_RUN else "No runs match.")
    else:
        print_runs(found[:limit])
        if len(found) > limit:
            say("There are more: raise --limit to see them.", stderr=True)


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
        dollars(run.cost_usd),
        run.prompt or run.name,
    ]
