"""The dashboard's pages, and signing in to them."""

import mimetypes
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qs, quote

from starlette.requests import HTTPConnection, Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from hub import __version__
from hub.node.access.callers import Caller
from hub.node.access.checks import CHALLENGE, SESSION_SECONDS, Access, caller_of
from hub.node.http.addresses import has_prefix, project_name, way_to_project, way_to_root
from hub.node.http.bodies import read_bytes
from hub.node.http.routing import Routes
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


def _render(request: Request, name: str, status: int = 200, **values: object) -> Response:
    ways = {"base": way_to_project(request), "root": way_to_root(request)}
    page = _templates().get_template(name).render(version=__version__, **ways, **values)
    return HTMLResponse(page, status)


async def view(request: Request) -> Response:
    access: Access = request.app.state.access
    caller = caller_of(request)
    return _render(
        request,
        "index.html",
        project=project_name(request),
        has_projects=_readable(request, caller) != [DEFAULT_PROJECT],
        who=caller.name,
        role=caller.role_in(project_name(request)),
        secured=await access.needs_token(request),
        alert_kinds=ALERT_KINDS,
    )


for path in VIEWS:
    routes.add("GET", path, "read", any_query=True)(view)


def _readable(request: Request, caller: Caller) -> list[str]:
    return [name for name in request.app.state.node.names if caller.may("read", name)]


async def guide_outsider(request: Request, status: int) -> Response | None:
    """For a browser that opened a project which is not its person's, the way to those that are."""
    access: Access = request.app.state.access
    caller = await access.identify(request)
    if caller is None or "text/html" not in request.headers.get("accept", ""):
        return None
    own = _readable(request, caller)
    if not own:
        return None
    if not has_prefix(request) and request.scope["path"] in ("/", "/projects"):
        first_view = "projects" if len(own) > 1 else ""
        return RedirectResponse(f"./p/{own[0]}/{first_view}", 303)
    secured = await access.needs_token(request)
    # Relative to the page's <base>, which is the project's root.
    hub_root = "../../" if has_prefix(request) else "./"
    return _render(
        request, "no_project.html", status, who=caller.name, secured=secured, hub_root=hub_root
    )


def _sign_in_form(request: Request, status: int, wanted: str, error: str | None = None) -> Response:
    access: Access = request.app.state.access
    token_file = None if access.secured else access.token_file
    form = _render(request, "sign_in.html", status, error=error, next=wanted, token_file=token_file)
    form.headers.update(CHALLENGE if status == 401 else {})
    return form


def ask_for_token(request: Request) -> Response:
    query = request.scope["query_string"].decode("latin-1")
    wanted = request.scope["path"][1:] + (f"?{query}" if query else "")
    if not request.app.state.access.secured:
        # Nobody expects a sign-in here, so a program too is told plainly that it was refused.
        return _sign_in_form(request, 401, _own_page(wanted))
    return RedirectResponse(f"{way_to_project(request)}sign-in?next={quote(wanted, safe='')}", 303)


def without_last_slash(connection: HTTPConnection) -> Response | None:
    """The way to a view whose address was typed with a slash at its end."""
    path, query = connection.scope["path"], connection.scope["query_string"].decode("latin-1")
    wanted = _own_page(path[1:-1] + (f"?{query}" if query else ""))
    if connection.scope["type"] == "http" and path.endswith("/") and wanted:
        return RedirectResponse(way_to_project(connection) + wanted, 303)
    return None


def _own_page(wanted: str) -> str:
    return wanted if _OWN_PAGE.fullmatch(wanted) else ""


@routes.add("GET", "/sign-in", "none", any_query=True)
async def sign_in_page(request: Request) -> Response:
    wanted = _own_page(request.query_params.get("next", ""))
    caller = await request.app.state.access.identify(request)
    if caller is not None and caller.may_somewhere("read"):
        return RedirectResponse(f"./{wanted}", 303)
    return _sign_in_form(request, 200, wanted)


@routes.add("POST", "/sign-in", "none", any_query=True)
async def sign_in(request: Request) -> Response:
    access: Access = request.app.state.access
    form = parse_qs((await read_bytes(request, 16_384)).decode(errors="replace"))
    wanted = _own_page(form.get("next", [""])[0])
    token = await access.try_token(request, form.get("token", [""])[0].strip())
    if token is None or not Caller.of(token).may_somewhere("read"):
        error = "That token is not right." if token is None else "That token can only send events."
        return _sign_in_form(request, 401, wanted, error)
    response = RedirectResponse(f"./{wanted}", 303)
    over_tls = request.headers.get("origin", "").startswith("https:")
    # With no path, the cookie covers the folder of this page: the hub's root, prefix and all.
    response.set_cookie(
        access.cookie,
        access.session_for(token),
        max_age=SESSION_SECONDS,
        path=None,
        secure=over_tls or request.url.scheme == "https",
        httponly=True,
        samesite="lax",
    )
    return response


@routes.add("POST", "/sign-out", "none", any_query=True)
async def sign_out(request: Request) -> Response:
    request.app.state.node.streams.end(request)
    response = RedirectResponse("./sign-in", 303)
    response.set_cookie(request.app.state.access.cookie, max_age=0, path=None, httponly=True)
    return response
