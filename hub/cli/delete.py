"""`livehub delete`: removes a run for good."""

from hub.cli.remote import LOCAL, Remote, segment
from hub.cli.show import find_run
from hub.cli.terminal import say


def delete(run: str, /, *, remote: Remote = LOCAL) -> None:
    """Delete a run that is no longer live, with its decisions and alerts.

    Parameters
    ----------
    run
        An id from `livehub runs`, or the runId that the agent gave.
    """
    found = find_run(remote, run)
    remote.request("DELETE", f"/api/runs/{segment(found.id)}")
    say(f"Deleted run {found.id} of {found.agent}.")
