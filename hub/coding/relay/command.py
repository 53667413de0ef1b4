"""How an agent's settings call the hook, and the files that its relay uses."""

import hashlib
import itertools
import shlex
import sys
from pathlib import Path

import platformdirs

import hub.relay

# Each holds the value of the Authorization header.
TOKEN_FILE = "token"
TOKEN_VARIABLE = "LIVEHUB_AUTHORIZATION"
# The same as a whole header line, for curl.
HEADER_FILE = "header"
LOG_FILE = "relay.log"
# How long a hook waits for the hub's answer while the program shows no prompt of its own.
BLOCKING_SECONDS = 60

_SCRIPT = Path(hub.relay.__file__).with_name("hook.py")
# The query tells a command that Livehub wrote from a user's own that posts to the same route.
_CURL_MARK = "?from=livehub-connect"


def state_folder() -> Path:
    return platformdirs.user_state_path("livehub", appauthor=False) / "connect"


def spool_folder(program: str, url: str) -> Path:
    """The same for a user's and a project's settings, so that a program sees one hook, not two."""
    digest = hashlib.sha256(url.encode()).hexdigest()[:8]
    return state_folder() / f"{program}-{digest}"


def printed_spool_folder(shared: Path, token: str) -> Path:
    """One for each token, so that printing settings never changes the token of those in use."""
    folders = (shared.with_name(f"{shared.name}-printed-{n}") for n in itertools.count(1))
    files = (folder / TOKEN_FILE for folder in folders)
    return next(file for file in files if not file.exists() or file.read_text() == token).parent


def hook_arguments(url: str, folder: Path) -> list[str]:
    # Without -S, Python spends longer on its site packages than the whole hook takes.
    return [sys.executable, "-I", "-S", str(_SCRIPT), url, str(folder)]


def hook_command(url: str, folder: Path, *options: str) -> str:
    """A line for any shell. It holds no token, since other accounts can see a command line.

    The test keeps the hook silent after Livehub is uninstalled: Python would exit with 2, which
    agents read as "block this call". `exec` makes the agent the hook's parent process.
    """
    arguments = [*hook_arguments(url, folder), *options]
    installed = shlex.join(["test", "-x", sys.executable, "-a", "-f", str(_SCRIPT)])
    return f"{installed} && exec {shlex.join(arguments)}; true"


def curl_command(url: str, folder: Path) -> str:
    """For Windows, which has curl. Git Bash and PowerShell both read this line the same way."""
    arguments = ["-H", f"@{(folder / HEADER_FILE).as_posix()}", "--data-binary", "@-"]
    # The two shells differ in how they escape an apostrophe.
    quoted = (f'"{one}"' if "'" in one else f"'{one}'" for one in [*arguments, url + _CURL_MARK])
    return f"curl.exe -s -f -m 2 {' '.join(quoted)}; exit 0"


def is_hook_command(command: str) -> bool:
    """Whether any installation of Livehub wrote it."""
    return "/hub/relay/hook.py" in command or _CURL_MARK in command
