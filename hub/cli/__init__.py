"""The `livehub` command. Each subcommand is one module, imported only when it is used."""

import os
import sys

from cyclopts import App

from hub import __version__
from hub.client import HubError
from hub.wire.base import InvalidInputError

# Each is the function or `App` of that name, in the module of that name.
_COMMANDS = {
    "serve": "Run the hub.",
    "demo": "Run a hub with simulated agents.",
    "send": "Send events from a file or a pipe.",
    "connect": "Point another program at the hub.",
    "top": "Watch live runs in the terminal.",
    "runs": "List runs.",
    "show": "Show one run.",
    "stats": "Show tool and decision statistics.",
    "alerts": "List, follow or test alerts.",
    "silence": "Add, list or remove silences.",
    "export": "Write history to files.",
    "backup": "Copy a running hub's data.",
    "delete": "Delete a run.",
    "timing": "Export or import tool timing.",
}


def main() -> None:
    app = App(name="livehub", help="A real-time event hub for AI agents.", version=__version__)
    for place, (name, summary) in enumerate(_COMMANDS.items()):
        app.command(f"hub.cli.{name}:{name}", name=name, help=summary, sort_key=place)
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
