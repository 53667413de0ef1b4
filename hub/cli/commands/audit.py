"""`livehub audit`: who did what."""

from itertools import islice

from hub.cli.display.terminal import moment, print_list, print_table
from hub.cli.options import AsJson, Limit
from hub.cli.remote import LOCAL, Remote
from hub.wire.audit import AuditEntry


def audit(
    *,
    by: str | None = None,
    action: str | None = None,
    target: str | None = None,
    limit: Limit = 50,
    json: AsJson = False,
    remote: Remote = LOCAL,
) -> None:
    """List the audit log, newest first. This needs an admin token.

    Parameters
    ----------
    by
        A token's name, or a person's e-mail address.
    action
        One such as command.approve, or a family of them, such as command.
    target
        The id of a run, an alert or whatever else was acted on.
    """
    only = {"by": by, "action": action, "target": target}
    wanted = limit + 1
    listed = remote.each("/api/audit", "entries", AuditEntry, **only, limit=wanted)
    empty = "No entries match." if any(only.values()) else "No entries yet."
    print_list("entries", list(islice(listed, wanted)), limit, json, _print_entries, empty)


def _print_entries(entries: list[AuditEntry]) -> None:
    rows = ((moment(entry.at_ms), entry.by, entry.action, entry.target) for entry in entries)
    print_table(("when", "*by", "action", "*target"), rows)
