"""The `livehub` command. Each subcommand is one module, imported only when it is used."""

import os
import sys

from cyclopts import App

from hub import __version__
from hub.wire.base import InvalidInputError

_COMMANDS = {
    "serve": "hub.cli.serve:serve",
    "demo": "hub.cli.demo:demo",
    "send": "hub.cli.send:send",
    "connect": "hub.cli.connect:app",
    "top": "hub.cli.top:top",
    "runs": "hub.cli.runs:runs",
    "show": "hub.cli.show:show",
    "stats": "hub.cli.stats:stats",
    "alerts": "hub.cli.alerts:alerts",
    "silence": "hub.cli.silence:silence",
    "export": "hub.cli.export:export",
    "backup": "hub.cli.backup:backup",
    "delete": "hub.cli.delete:delete",
    "timing": "hub.cli.timing:timing",
}


def main() -> None:
    app = App(name="livehub", help="A real-time event hub for AI agents.", version=__version__)
    for name, target in _COMMANDS.items():
        app.command(target, name=name)
    try:
        app(sys.argv[1:])
    except InvalidInputError as error:
        sys.exit(f"livehub: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader has gone, as `head` does. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
