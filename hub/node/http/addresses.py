"""A project's place in the hub's addresses: `/p/NAME/…`, or no prefix for `default`."""

import re

from starlette.requests import HTTPConnection
from starlette.types import Scope

from hub.settings.tokens import DEFAULT_PROJECT

_PREFIXED = re.compile("/p/([^/]+)(/.*)", re.DOTALL)
NAMED = "named_project"
# In the scope of a connection that another node has let in and sent on.
FORWARDED = "livehub.forwarded"


def take_off_prefix(scope: Scope) -> None:
    """Leave the path that the routes know, and keep the name that came before it."""
    found = _PREFIXED.fullmatch(scope["path"])
    if found:
        scope[NAMED], scope["path"] = found.groups()


def has_prefix(connection: HTTPConnection) -> bool:
    return NAMED in connection.scope


def project_name(connection: HTTPConnection) -> str:
    """The project that a request asks for, which may not exist."""
    return str(connection.scope.get(NAMED, DEFAULT_PROJECT))


def prefix_of(connection: HTTPConnection) -> str:
    return f"/p/{project_name(connection)}" if has_prefix(connection) else ""


def way_to_project(connection: HTTPConnection) -> str:
    """The way up to the project's first page. Relative addresses work under any proxy's prefix."""
    return _way_up(connection.scope["path"])


def way_to_root(connection: HTTPConnection) -> str:
    return _way_up(prefix_of(connection) + connection.scope["path"])


def _way_up(path: str) -> str:
    return "../" * (path.count("/") - 1) or "./"
