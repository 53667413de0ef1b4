"""What a settings writer is given, and what it gives."""

import re
import shutil
import subprocess
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from hub.coding.relay.command import hook_command
from hub.wire.base import InvalidInputError

Version = tuple[int, ...]

_VERSION_SECONDS = 30


@dataclass
class Connection:
    """Where one program should report to."""

    program: str
    base_url: str
    headers: dict[str, str]
    spool: Path
    # None if the program was not found.
    version: Version | None
    # Whether the hub may block its tools, and answer its permission requests.
    control: bool = False
    windows: bool = False
    # What the person should be told about these settings.
    notes: list[str] = field(default_factory=list)

    @property
    def hook_url(self) -> str:
        return f"{self.base_url}/hooks/{self.program}"

    @property
    def command(self) -> str:
        return hook_command(self.hook_url, self.spool)

    @property
    def hold_command(self) -> str:
        return hook_command(self.hook_url, self.spool, "--hold")

    @property
    def start_command(self) -> str:
        """With control, for the start of a session."""
        return hook_command(self.hook_url, self.spool, "--blocks")

    @property
    def check_command(self) -> str:
        """With control, for the hook that can refuse a tool call."""
        return hook_command(self.hook_url, self.spool, "--blocks", "--check")

    def known_hooks(self, since: Mapping[str, Version], assumed: Version) -> list[str]:
        """The hooks that this version has. An unknown name makes some programs warn at start."""
        version = self.version or assumed
        if left_out := [name for name in since if since[name] > version]:
            needed = ".".join(map(str, max(since.values())))
            why = "is older" if self.version else "was not found (give it with --program-version)"
            self.notes.append(
                f"Left out {', '.join(left_out)}: all hooks need version {needed}, and the "
                f"installed version {why}. Run this again after an upgrade."
            )
        return [name for name in since if since[name] <= version]


@dataclass(frozen=True)
class Program:
    name: str
    title: str
    # The command that tells its version, if its settings depend on that.
    executable: str | None
    # The user's own settings file.
    default_path: Callable[[], Path]
    # Both take the file's text, which is "" for no file, and give its new text.
    add: Callable[[str, Connection], str]
    remove: Callable[[str], str]
    # Whether a hook can answer its permission prompts.
    takes_answers: bool = True


def parse_version(text: str) -> Version:
    if not (found := re.search(r"(\d{1,9})\.(\d{1,9})\.(\d{1,9})", text)):
        raise InvalidInputError(f"A version looks like 2.1.0, not {text!r}.")
    return tuple(map(int, found.groups()))


def installed_version(executable: str) -> Version | None:
    if (path := shutil.which(executable)) is None:
        return None
    try:
        printed = subprocess.run(
            [path, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_VERSION_SECONDS,
            check=True,
        )
        return parse_version(printed.stdout.decode(errors="replace"))
    except (OSError, subprocess.SubprocessError, InvalidInputError):
        return None
