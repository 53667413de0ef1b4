"""`livehub timing`: carries an agent's learned tool durations from one place to another."""

import msgspec
from cyclopts import App

from hub.cli.display.terminal import one_line, print_json, say
from hub.cli.options import FileName
from hub.cli.remote import LOCAL, Remote
from hub.cli.transfer.files import open_input
from hub.parsing.decode import to_text
from hub.parsing.units import counted
from hub.wire.base import InvalidInputError
from hub.wire.decisions import Timing

timing = App(name="timing", help="Export or import the tool durations that thresholds come from.")


@timing.command(name="export")
def export_timing(agent: str, /, *, remote: Remote = LOCAL) -> None:
    """Print an agent's tool timing as JSON.

    Parameters
    ----------
    agent
        The agent's name.
    """
    print_json(remote.get("/api/timing", dict[str, Timing], agent=agent))


@timing.command(name="import")
def import_timing(agent: str, file: FileName, /, *, remote: Remote = LOCAL) -> None:
    """Give an agent tool timing that was measured elsewhere.

    Parameters
    ----------
    agent
        The agent's name.
    file
        JSON as `timing export` prints it. `-` is standard input.
    """
    try:
        with open_input(file) as stream:
            tools = msgspec.json.decode(to_text(stream.readall(), "strict"), type=dict[str, Timing])
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InvalidInputError(
            f"{file!r} is not tool timing ({one_line(str(error))}): expected JSON such as "
            '{"search": {"min": 5, "max": 90, "sum": 140, "n": 4}}.'
        ) from None
    remote.request("PUT", "/api/timing", None, tools, agent=agent)
    say(f"Imported the timing of {counted(len(tools), 'tool')} for {agent}.")
