"""What webhooks and chat services have in common."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from msgspec.structs import replace

from hub.wire.alerts import Alert


class Letter(NamedTuple):
    """One alert change. Without an alert, it says that some changes were not kept."""

    id: str
    cursor: str
    alert: Alert | None


class Failure(NamedTuple):
    # Shown to anyone who may read, so never text that the receiver or a library wrote.
    reason: str
    # How long the receiver asked to be left alone.
    pause_ms: int = 0
    # The receiver is up, and objects to this content.
    about_content: bool = False


class Transport(Protocol):
    async def send(self, letters: Sequence[Letter]) -> Failure | None:
        """Make one attempt, within the target's time-out."""

    async def close(self) -> None:
        """Let go of connections. A later `send` makes new ones."""


def with_absolute_link(alert: Alert, public_url: str | None) -> Alert:
    if public_url is None or alert.link is None:
        return alert
    return replace(alert, link=f"{public_url.rstrip('/')}/{alert.link}")
