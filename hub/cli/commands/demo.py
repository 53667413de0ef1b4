"""`livehub demo`: a hub on a scratch folder, with a simulated fleet."""

import logging
import random
import secrets
import signal
import socket
import sys
import tempfile
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from cyclopts.validators import Number

from hub.cli.launch import run_hub
from hub.demo.driver import drive, prepare
from hub.demo.receiver import webhook_receiver
from hub.demo.roles import ROLES
from hub.engine.policy import SECOND
from hub.settings import Settings
from hub.settings.tables import read_rule

_ONE_OF_EACH = len(ROLES)
# Far shorter than the defaults, so that every kind of alert comes within seconds.
_RULES = (
    {"kind": "tool_unusual", "min-samples": 10},
    {"kind": "input_needed", "after": "8s"},
    {"kind": "llm_stalled", "after": "8s"},
    {"kind": "budget_exceeded", "agent": "incident-responder", "tokens": 150_000},
    {"kind": "run_failed", "recover-after": "15s"},
)


def demo(
    *,
    agents: Annotated[int, Parameter(validator=Number(gte=0, lte=2000))] = _ONE_OF_EACH,
    port: Annotated[int | None, Parameter(validator=Number(gte=0, lte=65535))] = None,
    browser: bool = True,
) -> None:
    """Run a hub with simulated agents, and open its dashboard.

    Parameters
    ----------
    agents
        How many agents to simulate.
    port
        The port. By default 8700 if it is free, else any.
    browser
        Open the dashboard in a browser.
    """

    async def simulate(url: str) -> None:
        rng = random.Random()
        try:
            await prepare(url, rng)
            print(
                "The agents are simulated: no model is called and no tool is run. "
                "They obey: approve the release-manager's call, stop the looping docs-indexer, "
                "and block issue_refund, which keeps paying the same refund. "
                "A model is about to go down, and its failures will be one incident. "
                "Ctrl-C stops the demo and deletes its data.",
                flush=True,
            )
            if browser:
                # Some browsers do not return until they are closed.
                threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
            await drive(url, agents, rng)
        except Exception:
            logging.getLogger("hub").exception("The simulated fleet has stopped")

    if sys.platform != "win32":
        # Closing the terminal should clear the scratch folder away too.
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    with (
        tempfile.TemporaryDirectory(prefix="livehub-demo-", ignore_cleanup_errors=True) as folder,
        webhook_receiver() as pager,
    ):
        # Not from the environment: simulated alerts must never reach a real pager or cluster.
        settings = Settings(
            port=_free_port() if port is None else port,
            data=Path(folder),
            slow_default=30 * SECOND,
            slow_floor=10 * SECOND,
            lost_after=6 * SECOND,
            max_size=500_000_000,
            rules=tuple(map(read_rule, _RULES)),
            webhook=(pager,),
            webhook_secret=f"whsec_{secrets.token_hex(16)}",
        )
        run_hub(settings, alongside=simulate, demo=True)


def _free_port() -> int:
    """The usual port if it is free, so that other commands need no `--url`."""
    with suppress(OSError), socket.create_server((Settings.host, Settings.port)):
        return Settings.port
    return 0
