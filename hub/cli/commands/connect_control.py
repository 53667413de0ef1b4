"""What must hold before `connect --control` lets the hub answer for an agent."""

import os

from hub.cli.remote import Remote
from hub.coding.connect.program import Program
from hub.wire.base import InvalidInputError
from hub.wire.commands import PendingCommands
from hub.wire.status import Identity


def check_control(program: Program, remote: Remote) -> None:
    """Raises unless the program takes answers, and its token could not give one."""
    if program.no_control:
        raise InvalidInputError(f"{program.no_control} Connect it without --control.")
    if os.name == "nt":
        raise InvalidInputError("--control works on Linux, macOS and WSL only.")
    identity = remote.get("/api/whoami", Identity)
    if not identity.secured:
        raise InvalidInputError(
            f"The hub at {remote.base_url} has no token, so {program.title} could approve its own "
            "calls. Start it with `livehub serve --ingest-token TOKEN`, with a long random TOKEN, "
            "and give the same one here with --token. The hub then prints an admin token for you "
            "to sign in with."
        )
    if identity.role != "ingest":
        given = f"has the role {identity.role}" if identity.role else "is missing"
        raise InvalidInputError(
            f"--control takes only an ingest token, since {program.title} can read what is stored "
            f"and must not approve its own calls. The token from --token or HUB_TOKEN {given}. "
            "Give the hub's --ingest-token here with --token."
        )
    # The hub refuses this if the token is limited to other sources.
    remote.get("/api/commands/pending", PendingCommands, source=program.name)
