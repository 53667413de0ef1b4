"""Who did what, and when."""

from hub.wire.base import Frozen, Wire


class AuditEntry(Frozen, frozen=True):
    at_ms: int
    # A token's name, or a person's e-mail address.
    by: str
    # Plain text such as `command.approve`, so that a newer hub's actions break no reader.
    action: str
    # The id of what it was done to, or the project's name. It is never what a run holds.
    target: str


class AuditList(Wire):
    entries: list[AuditEntry]
    next: str | None
