"""What webhooks and chat services have in common."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from msgspec.structs import replace

from hub.wire.alerts import Alert, Incident

Linked = TypeVar("Linked", Alert, Incident)


@dataclass(eq=False, slots=True)
class Notification:
    """One alert change for one target. Without an alert, it says that some changes expired."""

    # The same at every attempt, so that a receiver can drop repeats.
    id: str
    cursor: str
    alert: Alert | None
    # The change's number. A gap's is negative, so that it cannot be mistaken for a change's.
    n: int = 0
    attempts: int = 0
    # The alert's incident, for a target that is told of those. It is set anew for each attempt.
    incident: Incident | None = None


class Failure(NamedTuple):
    # Shown to anyone who may read, so never text that the receiver or a library wrote.
    reason: str
    # How long the receiver asked not to be called.
    pause_ms: int = 0
    # The receiver is up, and objects to this content.
    bad_content: bool = False


class Transport(Protocol):
    async def send(self, items: Sequence[Notification]) -> Failure | None:
        """Make one attempt, within the target's time-out."""

    async def close(self) -> None:
        """Let go of connections. A later `send` makes new ones."""


def with_absolute_link(item: Linked, public_url: str | None) -> Linked:
    if public_url is None or item.link is None:
        return item
    return replace(item, link=f"{public_url.rstrip('/')}/{item.link}")
