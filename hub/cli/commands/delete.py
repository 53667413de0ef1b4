"""`livehub delete`: removes runs for good."""

import sys

from hub.cli.display.terminal import confirmed, say
from hub.cli.lookup import find_run
from hub.cli.options import EVERY_RUN, Flag, RunFilter
from hub.cli.remote import LOCAL, Remote, segment
from hub.parsing.units import counted
from hub.wire.base import InvalidInputError
from hub.wire.history import Deletion


def delete(
    run: str | None = None,
    /,
    *,
    yes: Flag = False,
    only: RunFilter = EVERY_RUN,
    remote: Remote = LOCAL,
) -> None:
    """Erase a run, or all that the filters choose, with their sub-agents, decisions and alerts.

    Parameters
    ----------
    run
        An id from `livehub runs`, or the runId that the agent gave.
    yes
        Delete what the filters choose without asking.
    """
    if (run is None) == (only == EVERY_RUN):
        raise InvalidInputError("Name one run, or give filters such as --label userId:u1.")
    if run is None:
        _delete_matching(remote, only.query(), ask=not yes)
        return
    found = find_run(remote, run)
    remote.request("DELETE", f"/api/runs/{segment(found.id)}")
    say(f"Deleted run {found.id} of {found.agent}.")


def _delete_matching(remote: Remote, query: dict[str, object], *, ask: bool) -> None:
    planned: Deletion = remote.request("DELETE", "/api/runs", Deletion, **query, dryRun="true")
    say(f"That is {counted(planned.deleted, 'run')}, counting sub-agents.")
    done = planned
    if planned.deleted:
        if ask:
            _confirm()
        done = remote.request("DELETE", "/api/runs", Deletion, **query)
        say(f"Deleted {counted(done.deleted, 'run')}.")
    if done.skipped:
        say(f"Kept {counted(done.skipped, 'live run')}. Run this again when nothing is live.")


def _confirm() -> None:
    if not sys.stdin.isatty():
        raise InvalidInputError("Nothing was deleted. Add --yes to delete without being asked.")
    if not confirmed("Delete for good?"):
        raise InvalidInputError("Nothing was deleted.")
