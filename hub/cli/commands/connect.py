"""`livehub connect`: point a coding agent at the hub."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

from cyclopts import App

from hub.cli.display.terminal import say
from hub.cli.options import Flag
from hub.cli.remote import LOCAL, Remote
from hub.coding.connect import PROGRAMS, edits
from hub.coding.connect.program import Connection, Program, installed_version, parse_version
from hub.coding.relay.command import HEADER_FILE, TOKEN_FILE, printed_spool_folder, spool_folder
from hub.wire.base import InvalidInputError
from hub.wire.commands import PendingCommands
from hub.wire.status import Identity

_ON_WINDOWS = os.name == "nt"

connect = App(name="connect", help="Point a coding agent at the hub.")


def command_for(program: Program) -> Callable[..., None]:
    def command(
        *,
        write: Flag = False,
        remove: Flag = False,
        control: Flag = False,
        settings: Path | None = None,
        program_version: str | None = None,
        remote: Remote = LOCAL,
    ) -> None:
        """Print the settings that make the program report to the hub.

        Parameters
        ----------
        write
            Merge them into its settings, leaving everything else there as it is.
        remove
            Take them out of its settings.
        control
            Let the hub block its tools and answer its permission prompts. Needs a running hub, and
            its ingest token.
        settings
            The settings file, if not your own: a project's, for example.
        program_version
            The program's version, if it is not on the PATH here. It decides which hooks are set.
        """
        if write and remove:
            raise InvalidInputError("Give --write or --remove, not both.")
        path = (settings or program.default_path()).expanduser()
        if remove:
            _remove(program, path)
            return
        if control:
            _check_control(program, remote)
        connection = _connection(program, program_version, remote)
        connection.control = control
        token = connection.headers.get("Authorization", "")
        if write:
            _write(program, path, connection, token)
        else:
            _print(program, connection, token)
        for note in connection.notes:
            say(note, stderr=True)

    return command


def _check_control(program: Program, remote: Remote) -> None:
    """Raises if the program's own token could approve its calls, or end a block."""
    if _ON_WINDOWS:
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


def _connection(program: Program, version: str | None, remote: Remote) -> Connection:
    if _ON_WINDOWS and program.name != "claude-code":
        raise InvalidInputError(f"{program.title} can be connected on Linux, macOS and WSL only.")
    found = None
    if version:
        found = parse_version(version)
    elif program.executable:
        found = installed_version(program.executable)
    spool = spool_folder(program.name, remote.base_url)
    return Connection(
        program.name, remote.base_url, remote.headers, spool, found, windows=_ON_WINDOWS
    )


def _store_token(connection: Connection, token: str) -> None:
    edits.store_token(connection.spool / TOKEN_FILE, token)
    if connection.windows:
        edits.store_token(connection.spool / HEADER_FILE, f"Authorization: {token}".strip())


def _print(program: Program, connection: Connection, token: str) -> None:
    if token or connection.windows:
        connection.spool = printed_spool_folder(connection.spool, token)
        _store_token(connection, token)
    if token:
        connection.notes.append(f"The hooks read the token from {connection.spool / TOKEN_FILE}.")
    sys.stdout.write(program.add("", connection))


def _write(program: Program, path: Path, connection: Connection, token: str) -> None:
    edit = edits.plan_write(program, path, connection)
    _store_token(connection, token)
    if not edit.apply():
        say(f"{path} already has the hub's settings.")
        return
    say(f"Added the hub's settings to {path}.")
    say(f"New {program.title} sessions will report to {connection.base_url}.")
    if connection.control:
        answers = ", and answer their permission prompts" if program.takes_answers else ""
        say(f"The hub can block their tools{answers}.")
        say("Keep its other tokens from the agent, which can read your files and variables:")
        say("see docs/guides/access.md.")
    if token and token.encode() in (edit.after or b""):
        say("The file now holds the token: keep it out of version control.")


def _remove(program: Program, path: Path) -> None:
    if edits.plan_removal(program, path).apply():
        say(f"Removed the hub's settings from {path}.")
    else:
        say(f"{path} has none of the hub's settings.")


for _program in PROGRAMS:
    connect.command(
        command_for(_program),
        name=_program.name,
        help=f"Print or write the settings that make {_program.title} report to the hub.",
    )
