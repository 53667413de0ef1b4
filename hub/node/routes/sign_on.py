"""Single sign-on: sends a browser to the provider, and takes it back.

What the hub must remember in between is in a cookie that is named after the `state`. So only the
browser that began a sign-in can finish it, it may do so on any node, and strangers cost no memory.
"""

import logging
import secrets

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from hub.node.access import sessions
from hub.node.http.routing import Routes
from hub.node.node import Node
from hub.node.routes.sign_in import form, let_in, public_path, set_cookie, wanted_page
from hub.settings.members import Oidc

logger = logging.getLogger(__name__)

routes = Routes()
_ATTEMPT_SECONDS = 15 * 60
# Each tab may have one under way. More, or longer ones, would pass a proxy's limit on headers.
_MAX_ATTEMPTS = 4
_MAX_LINK_CHARS = 600


class _Attempt(msgspec.Struct, array_like=True):
    nonce: str
    verifier: str
    wanted: str


@routes.add("GET", "/auth/login", "none", any_query=True)
async def login(request: Request, node: Node) -> Response:
    settings = _oidc_of(node)
    from hub.node.access import oidc

    wanted = wanted_page(request, request.query_params.get("next", ""))
    if len(wanted) > _MAX_LINK_CHARS:
        wanted = wanted.partition("?")[0][:_MAX_LINK_CHARS]
    state = secrets.token_urlsafe(16)
    attempt = _Attempt(secrets.token_urlsafe(16), secrets.token_urlsafe(32), wanted)
    parameters = {"state": state, "nonce": attempt.nonce, "code_verifier": attempt.verifier}
    if "again" in request.query_params:
        # Or the provider would return the same account without asking.
        parameters["prompt"] = "login"
    try:
        async with node.access.provider_turns:
            url = await oidc.authorization_url(settings, _callback_url(request, node), **parameters)
    except HTTPException as error:
        return _refusal(request, node, error, wanted)
    response = RedirectResponse(url, 302)
    _set_attempt(request, node, response, _cookie_name(node, state), attempt)
    # Browsers send the oldest cookies first.
    earlier = [name for name in request.cookies if name.startswith(_cookie_name(node, ""))]
    for name in earlier[: 1 - _MAX_ATTEMPTS]:
        _set_attempt(request, node, response, name, None)
    return response


@routes.add("GET", "/auth/callback", "none", any_query=True)
async def callback(request: Request, node: Node) -> Response:
    settings = _oidc_of(node)
    name = _cookie_name(node, request.query_params.get("state", ""))
    attempt = sessions.unpack(request.cookies.get(name, ""), _Attempt)
    if attempt is None:
        problem = "That sign-in has expired, or began in another browser or at another address."
        return form(request, node, 400, "", provider_error=problem)
    wanted = wanted_page(request, attempt.wanted)
    try:
        person = await _person(request, node, settings, attempt)
        members = node.settings.members
        caller = person.as_caller(members)
        if caller is None:
            raise HTTPException(403, _why_no_member(person))
        cookie = sessions.for_person(person, settings, members)
        response = await let_in(request, node, caller, wanted, cookie, sessions.PERSON_SECONDS)
    except HTTPException as error:
        response = _refusal(request, node, error, wanted)
    _set_attempt(request, node, response, name, None)
    return response


async def _person(
    request: Request, node: Node, settings: Oidc, attempt: _Attempt
) -> sessions.Person:
    from hub.node.access import oidc

    query = request.query_params
    if query.get("iss", settings.issuer) != settings.issuer:
        raise HTTPException(401, "The answer came from another issuer.")
    if "error" in query:
        reason = f"{query['error']}: {query.get('error_description', '')}".removesuffix(": ")
        raise HTTPException(403, f"The provider refused the sign-in ({reason[:300]}).")
    if not query.get("code"):
        raise HTTPException(400, "The provider sent no code.")
    async with node.access.provider_turns:
        return await oidc.redeem(
            settings,
            _callback_url(request, node),
            query["code"],
            nonce=attempt.nonce,
            verifier=attempt.verifier,
        )


def _why_no_member(person: sessions.Person) -> str:
    problem = f"{person.email} is not a member of this hub."
    if person.email_verified:
        return problem
    return f"{problem} The provider has not verified the address, so only groups count."


def _refusal(request: Request, node: Node, error: HTTPException, wanted: str) -> Response:
    logger.warning("A sign-in failed: %r", error.detail)
    return form(request, node, error.status_code, wanted, provider_error=error.detail)


def _oidc_of(node: Node) -> Oidc:
    if node.settings.oidc is None:
        raise HTTPException(404, "this hub has no single sign-on; its settings have no [oidc]")
    return node.settings.oidc


def _callback_url(request: Request, node: Node) -> str:
    root = node.settings.public_url or str(request.base_url)
    return f"{root.rstrip('/')}/auth/callback"


def _cookie_name(node: Node, state: str) -> str:
    return f"{node.access.cookie}_login_{state}"


def _set_attempt(
    request: Request, node: Node, response: Response, name: str, attempt: _Attempt | None
) -> None:
    value, seconds = ("", 0) if attempt is None else (sessions.pack(attempt), _ATTEMPT_SECONDS)
    set_cookie(request, response, name, value, seconds, f"{public_path(node)}/auth")
