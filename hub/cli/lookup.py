"""Finds the run that a person has named."""

from collections.abc import Sequence

from hub.cli.display.terminal import one_line
from hub.cli.remote import Remote, segment
from hub.client._transport.address import RefusedError
from hub.wire.base import InvalidInputError
from hub.wire.history import RunDetail, RunList
from hub.wire.live import LIVE_STATUSES, RunSummary

_UNENDED = ",".join(sorted({*LIVE_STATUSES, "lost"}))


def find_run(remote: Remote, name: str, *, by_agent: bool = False, live: bool = False) -> RunDetail:
    """The run with this hub id, else the only one with this runId.

    With `live`, a runId prefers runs that have not ended. `by_agent` finds those by agent too.
    """
    if not name:
        raise InvalidInputError("Give a run's id: `livehub runs` lists them.")
    # A hub id has no slash, and with one the path could name another route.
    if "/" not in name and name != "histogram":
        try:
            return remote.get(f"/api/runs/{segment(name)}", RunDetail)
        except RefusedError as error:
            if error.status != 404:
                raise

    def listed(**query: str) -> Sequence[RunSummary]:
        return remote.get("/api/runs", RunList, limit=10, **query).runs

    key = "runId"
    found = listed(runId=name, status=_UNENDED) if live else []
    if not found:
        found = listed(runId=name)
    if by_agent and not found:
        found, key = listed(agent=name, status=_UNENDED), "agent"
    if not found:
        nor = ", and no live run has that agent" if by_agent else ""
        raise InvalidInputError(f"No run has the id {name!r}{nor}: `livehub runs` lists them.")
    if len(found) > 1:
        choices = ", ".join(one_line(f"{run.id} (from {run.source})", 80) for run in found)
        raise InvalidInputError(f"Several runs have the {key} {name!r}. Give one of: {choices}.")
    return remote.get(f"/api/runs/{segment(found[0].id)}", RunDetail)
