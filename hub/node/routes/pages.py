"""The dashboard's pages."""

import mimetypes
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from hub import __version__
from hub.node.access.checks import caller_of
from hub.node.http.addresses import has_prefix, project_name, way_to_project, way_to_root
from hub.node.http.routing import Routes
from hub.node.node import Node
from hub.project import ALERT_KINDS
from hub.settings.tokens import DEFAULT_PROJECT

if TYPE_CHECKING:
    import jinja2

routes = Routes()
VIEWS = (
    "/",
    "/runs/{id}",
    "/history",
    "/usage",
    "/errors",
    "/session",
    "/tools",
    "/decisions",
    "/alerts",
    "/connect",
    "/projects",
    "/audit",
)

# A wheel carries the assets inside the package; a checkout has them beside it.
_PACKAGE = Path(__file__).resolve().parents[2]
ASSETS = _PACKAGE / "_assets" if (_PACKAGE / "_assets").is_dir() else _PACKAGE.parent

# Some systems' own tables call these plain text, and browsers then refuse to run them.
mimetypes.add_type("text/javascript", ".js")
mimetypes.add_type("text/javascript", ".mjs")
_ANY_VIEW = "|".join(path[1:].replace("{id}", r"[\w-]+") for path in VIEWS)
_OWN_PAGE = re.compile(rf"(?:{_ANY_VIEW})(?:\?[!-~]*)?", re.ASCII)


@cache
def _templates() -> "jinja2.Environment":
    import jinja2

    return jinja2.Environment(loader=jinja2.FileSystemLoader(ASSETS / "templates"), autoescape=True)


def render(request: Request, name: str, status: int = 200, **values: object) -> Response:
    ways = {"base": way_to_project(request), "root": way_to_root(request)}
    page = _templates().get_template(name).render(version=__version__, **(ways | values))
    return HTMLResponse(page, status)


async def view(request: Request, node: Node) -> Response:
    caller = caller_of(request)
    return render(
        request,
        "index.html",
        project=project_name(request),
        # A cluster's nodes are shown with its projects.
        has_projects=node.cluster is not None or caller.readable(node.names) != [DEFAULT_PROJECT],
        who=caller.name,
        role=caller.role_in(project_name(request)),
        secured=await node.access.needs_token(request),
        alert_kinds=ALERT_KINDS,
    )


for path in VIEWS:
    routes.add("GET", path, "read", any_query=True)(view)


async def guide_outsider(request: Request, status: int) -> Response | None:
    """For a browser that opened a project which is not its person's, the way to those that are."""
    node: Node = request.app.state.node
    caller = await node.access.identify(request)
    if caller is None or "text/html" not in request.headers.get("accept", ""):
        return None
    own = caller.readable(node.names)
    if not own:
        return None
    if not has_prefix(request) and request.scope["path"] in ("/", "/projects"):
        first_view = "projects" if len(own) > 1 else ""
        return RedirectResponse(f"./p/{own[0]}/{first_view}", 303)
    secured = await node.access.needs_token(request)
    # Relative to the page's <base>, which is the project's root.
    hub_root = "../../" if has_prefix(request) else "./"
    return render(
        request, "no_project.html", status, who=caller.name, secured=secured, hub_root=hub_root
    )


def without_last_slash(connection: HTTPConnection) -> Response | None:
    """The way to a view whose address was typed with a slash at its end."""
    path, query = connection.scope["path"], connection.scope["query_string"].decode("latin-1")
    wanted = own_page(path[1:-1] + (f"?{query}" if query else ""))
    if connection.scope["type"] == "http" and path.endswith("/") and wanted:
        return RedirectResponse(way_to_project(connection) + wanted, 303)
    return None


def own_page(wanted: str) -> str:
    return wanted if _OWN_PAGE.fullmatch(wanted) else ""
