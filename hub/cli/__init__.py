"""The `livehub` command. A subcommand's module is imported only when it is used."""

import os
import sys

from cyclopts import App

from hub import __version__
from hub.client import HubError
from hub.wire.base import InvalidInputError

_CONTROL = {
    "cancel": "Ask a run to stop, or to give up one call.",
    "pause": "Ask a run to hold before its next call.",
    "resume": "Ask a paused run to go on.",
    "approve": "Approve what a run is waiting to do.",
    "deny": "Refuse what a run is waiting to do.",
    "answer": "Answer a run's question.",
    "offer": "Let another worker take an answer that is stuck.",
    "end": "Mark a run whose process is gone as interrupted.",
}
# Each is the function or `App` of that name, in the module of that name or in `control`.
_COMMANDS = {
    "serve": "Run the hub.",
    "demo": "Run a hub with simulated agents.",
    "send": "Send events from a file or a pipe.",
    "connect": "Point another program at the hub.",
    "top": "Watch live runs in the terminal.",
    "runs": "List runs.",
    "show": "Show one run.",
    **_CONTROL,
    "stats": "Show cost and tokens, and tool and decision statistics.",
    "errors": "Show what has failed most, and since when.",
    "compare": "Compare two versions side by side.",
    "alerts": "List, follow or test alerts.",
    "rules": "List, add, change, remove or try alert rules.",
    "silence": "Add, list or remove silences.",
    "audit": "List who did what.",
    "block": "Add, list or end blocks, which stop calls before they start.",
    "mcp": "Let a coding agent read the hub, over MCP.",
    "export": "Write history to files.",
    "backup": "Copy a running hub's data.",
    "delete": "Erase a run, or all that filters choose.",
    "projects": "List projects, and what each is doing.",
    "check": "Check a settings file without starting a hub.",
    "reload": "Have a running hub read its settings file again.",
    "timing": "Export or import tool timing.",
}


def main() -> None:
    app = App(name="livehub", help="A real-time event hub for AI agents.", version=__version__)
    for place, (name, summary) in enumerate(_COMMANDS.items()):
        module = "control" if name in _CONTROL else name
        app.command(f"hub.cli.commands.{module}:{name}", name=name, help=summary, sort_key=place)
    try:
        app(sys.argv[1:])
    except InvalidInputError as error:
        sys.exit(f"livehub: {error}")
    except HubError as error:
        hint = " (give one with --token or HUB_TOKEN)" if getattr(error, "status", 0) == 401 else ""
        sys.exit(f"livehub: {error}{hint}.")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
