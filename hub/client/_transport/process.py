"""What happens to every client when its process forks or exits."""

import atexit
import os
import socket
import sys
import weakref
from pathlib import PurePath
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hub.client._transport.sender import EventSender

# A sender's thread keeps it here for as long as it has work.
senders: "weakref.WeakSet[EventSender]" = weakref.WeakSet()


def program_name() -> str:
    path = PurePath(sys.argv[0] if sys.argv else "")
    name = path.parent.name if path.stem == "__main__" else path.stem
    return name if name and not name.startswith("-") else "python"


def unique_source(prefix: str | None = None) -> str:
    # Containers reuse host names and process ids. A restarted one must not pass for the old.
    return f"{prefix or socket.gethostname()}-{os.getpid()}-{os.urandom(4).hex()}"


def _at_exit() -> None:
    stopping = list(senders)
    for sender in stopping:
        sender.stop()
    for sender in stopping:
        sender.join()


def _in_forked_child() -> None:
    for sender in list(senders):
        sender.abandon_after_fork()
    senders.clear()


# Registered on import, so that it runs after the exit handlers that the agent adds later.
atexit.register(_at_exit)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_forked_child)
