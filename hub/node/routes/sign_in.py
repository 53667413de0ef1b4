"""The sign-in page, signing in with a token, and signing out."""

import re
from urllib.parse import parse_qs, quote, urlsplit

from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from hub.node.access import sessions
from hub.node.access.callers import Caller
from hub.node.access.checks import CHALLENGE
from hub.node.http.addresses import has_prefix, prefix_of, way_to_root
from hub.node.http.bodies import read_bytes
from hub.node.http.routing import Routes, json_response
from hub.node.node import Node
from hub.node.routes import pages
from hub.settings.tokens import DEFAULT_PROJECT
from hub.wire.base import Problem

routes = Routes()
_IN_A_PROJECT = re.compile("(p/[a-z0-9-]{1,40}/)?(.*)", re.DOTALL)
_NOT_STORED = "this browser has signed out, but the hub cannot store that until its log works again"


def wanted_page(request: Request, given: str) -> str:
    """One of the hub's own pages, from its root. Anything else gives the first page."""
    found = _IN_A_PROJECT.fullmatch(given)
    assert found is not None
    here = re.fullmatch("/(p/[a-z0-9-]{1,40})", prefix_of(request))
    project = found[1] or (f"{here[1]}/" if here else "")
    return project + pages.own_page(found[2])


def form(
    request: Request,
    node: Node,
    status: int,
    wanted: str,
    *,
    token_error: str | None = None,
    provider_error: str | None = None,
) -> Response:
    response = pages.render(
        request,
        "sign_in.html",
        status,
        # Its links lead to the hub's root, since the cookie is for every project.
        base=way_to_root(request),
        next=wanted,
        token_error=token_error,
        provider_error=provider_error,
        has_provider=node.settings.oidc is not None,
        other_account=status == 403,
        token_file=None if node.access.secured else node.access.token_file,
    )
    response.headers.update(CHALLENGE if status == 401 else {})
    return response


def ask_to_sign_in(request: Request) -> Response:
    node: Node = request.app.state.node
    query = request.scope["query_string"].decode("latin-1")
    wanted = wanted_page(request, request.scope["path"][1:] + (f"?{query}" if query else ""))
    if not node.access.secured:
        # Nobody expects a sign-in here, so a program too is told plainly that it was refused.
        return form(request, node, 401, wanted)
    return RedirectResponse(f"{way_to_root(request)}sign-in?next={quote(wanted, safe='')}", 303)


def public_path(node: Node) -> str:
    """The hub's root as browsers see it, with no slash at its end."""
    return quote(urlsplit(node.settings.public_url or "").path.rstrip("/"), safe="/%")


def set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: int, path: str | None
) -> None:
    public_url = request.app.state.node.settings.public_url or ""
    # A form says where it was sent from. The provider's redirect leads to the public address.
    origin = request.headers.get("origin", "") if request.method == "POST" else public_url
    secure = origin.lower().startswith("https:") or request.url.scheme == "https"
    response.set_cookie(
        name, value, max_age=seconds, path=path, secure=secure, httponly=True, samesite="lax"
    )


def _set_session(
    request: Request, node: Node, response: Response, cookie: str, seconds: int
) -> None:
    # With no path, a cookie covers the folder of the page that set it. At the hub's root that is
    # right even under a proxy's prefix that the hub was not told of.
    at_root = not has_prefix(request) and request.scope["path"].count("/") == 1
    path = None if at_root else public_path(node) or "/"
    set_cookie(request, response, node.access.cookie, cookie, seconds, path)


def _go_on(request: Request, node: Node, caller: Caller, wanted: str) -> Response:
    own = caller.readable(node.names)
    if not wanted and own and DEFAULT_PROJECT not in own:
        wanted = f"p/{own[0]}/"
    return RedirectResponse(way_to_root(request) + wanted, 303)


async def let_in(
    request: Request, node: Node, caller: Caller, wanted: str, cookie: str, seconds: int
) -> Response:
    await node.session_log.sign_in(caller)
    response = _go_on(request, node, caller, wanted)
    _set_session(request, node, response, cookie, seconds)
    return response


@routes.add("GET", "/sign-in", "none", any_query=True)
async def sign_in_page(request: Request, node: Node) -> Response:
    wanted = wanted_page(request, request.query_params.get("next", ""))
    caller = await node.access.identify(request)
    if caller is not None and caller.may_somewhere("read"):
        return _go_on(request, node, caller, wanted)
    return form(request, node, 200, wanted)


@routes.add("POST", "/sign-in", "none", any_query=True)
async def sign_in(request: Request, node: Node) -> Response:
    fields = parse_qs((await read_bytes(request, 16_384)).decode(errors="replace"))
    wanted = wanted_page(request, fields.get("next", [""])[0])
    token = await node.access.try_token(request, fields.get("token", [""])[0].strip())
    if token is None:
        return form(request, node, 401, wanted, token_error="That token is not right.")
    caller = Caller.of(token)
    if not caller.may_somewhere("read"):
        return form(request, node, 401, wanted, token_error="That token can only send events.")
    cookie = sessions.for_token(token)
    return await let_in(request, node, caller, wanted, cookie, sessions.TOKEN_SECONDS)


@routes.add("POST", "/sign-out", "none", any_query=True)
async def sign_out(request: Request, node: Node) -> Response:
    response: Response = RedirectResponse(f"{way_to_root(request)}sign-in", 303)
    signed_in = await node.access.try_cookie(request)
    if signed_in is not None and not node.session_log.has_ended(signed_in.session):
        is_stored = await node.session_log.sign_out(signed_in.session, signed_in.caller)
        if not is_stored:
            response = json_response(Problem(_NOT_STORED), 503)
    node.streams.end(request)
    _set_session(request, node, response, "", 0)
    return response
