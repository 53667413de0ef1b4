"""`livehub mcp`: lets a coding agent read the hub."""

from importlib.util import find_spec

from hub.cli.remote import LOCAL, Remote
from hub.wire.base import InvalidInputError


def mcp(*, remote: Remote = LOCAL) -> None:
    """Serve MCP on standard input and output, with tools that only read the hub."""
    if find_spec("mcp") is None:
        raise InvalidInputError("This command needs the MCP SDK: install Livehub's mcp extra.")
    from hub.cli.mcp.server import Server

    Server(remote).run("stdio")
