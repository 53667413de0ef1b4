"""Who is calling, by a token or a browser's cookie, and whether they may use a route."""

import asyncio
import contextlib
import hashlib
import re
import secrets
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from hub import storage
from hub.node.access import peers, sessions
from hub.node.access.callers import Caller
from hub.node.access.origins import check_local, check_origin, is_loopback, origin_of
from hub.node.access.session_log import SessionLog
from hub.node.access.sessions import SignedIn
from hub.node.access.throttle import Throttle
from hub.node.http.addresses import has_prefix, project_name
from hub.node.http.routing import Endpoint
from hub.settings import Settings
from hub.settings.tokens import DEFAULT_PROJECT, Grant, Token
from hub.wire.base import InvalidInputError
from hub.wire.status import TokenRole

TOKEN_FILE = "token"
_ID_FILE = "hub-id"
_PROVIDER_TURNS = 16
CHALLENGE = {"www-authenticate": "Bearer"}
_MAY = {
    "ingest": "only send",
    "read": "only read",
    "operator": "only read, acknowledge, silence, block, change rules and send commands",
}
# The account that runs a hub with no tokens.
_LOCAL = Caller("admin", (Grant("admin"),))


class OutsiderError(HTTPException):
    """The caller has no role in the project, so the project must not hear of it either."""


def caller_of(connection: HTTPConnection) -> Caller:
    """Who was let in, on a route that needs a role."""
    caller: Caller = connection.state.caller
    return caller


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _bearer(connection: HTTPConnection) -> str | None:
    scheme, _, token = connection.headers.get("authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def _remember_id(file: Path, hub_id: str) -> str:
    """`hub_id`, or else the last one, so that a damaged `default` signs nobody out."""
    with contextlib.suppress(OSError, UnicodeError):
        kept = storage.kept_secret(file, hub_id)
        if not hub_id and re.fullmatch("[0-9a-zA-Z]+", kept):
            return kept
        if hub_id != kept:
            file.write_text(hub_id)
    return hub_id


def needs_own_token(settings: Settings, listening_on: str) -> bool:
    """A hub that others can reach, or that has only lesser tokens or members, makes its own."""
    public = settings.public_url and not is_loopback(urlsplit(settings.public_url).hostname)
    exposed = public or not is_loopback(listening_on)
    roles = {token.role for token in settings.all_tokens}
    return "admin" not in roles and bool(exposed or roles or settings.oidc)


class Access:
    def __init__(
        self, settings: Settings, listening_on: str, say: Callable[[str], None] = print
    ) -> None:
        self._say, self._settings = say, settings
        self.is_open = False
        self.secured = bool(settings.all_tokens) or needs_own_token(settings, listening_on)
        self.token_file = (settings.folder / TOKEN_FILE).absolute()
        # By digest, so the time that a lookup takes says nothing of any token.
        self._tokens = {_digest(token.token): token for token in settings.all_tokens}
        self._throttle = Throttle()
        # Anyone can start a sign-in, so only a few at a time may call the provider.
        self.provider_turns = asyncio.Semaphore(_PROVIDER_TURNS)
        self.cookie = "livehub"
        self._public_origin = origin_of(settings.public_url or "")

    def open(self, hub_id: str, session_log: SessionLog) -> None:
        """Call this once the data folder is locked. `hub_id` is empty if `default` is down."""
        # Browsers share cookies between ports, so each hub's has its own name.
        self.cookie = f"livehub_{_remember_id(self._settings.folder / _ID_FILE, hub_id)}"
        self._session_log = session_log
        self.configure(self._settings)
        self.is_open = True

    def configure(self, settings: Settings) -> None:
        """Take new tokens, members and projects. If this raises, nothing has changed."""
        tokens = list(settings.all_tokens)
        # Once secured, always: to remove the last token must not open the hub.
        secured = self.secured or bool(tokens or settings.oidc)
        if not any(token.role == "admin" for token in tokens):
            made = self._kept_token()
            tokens.append(Token("admin", made, "admin"))
            if secured and not (self.secured and _digest(made) in self._tokens):
                self._say(
                    f"No --token is set, so this hub uses the one in {self.token_file}: {made}"
                )
        self._tokens = {_digest(token.token): token for token in tokens}
        self._settings, self.secured = settings, secured

    def _kept_token(self) -> str:
        try:
            return storage.kept_secret(self.token_file, secrets.token_urlsafe(24))
        except (OSError, UnicodeError) as error:
            message = f"cannot keep a token in {self.token_file} ({error}); set --token"
            raise InvalidInputError(message) from None

    async def try_token(self, connection: HTTPConnection, given: str) -> Token | None:
        token = self._tokens.get(_digest(given))
        await self._wait_turn(connection, given, token.token if token else None)
        return token

    async def try_cookie(self, connection: HTTPConnection) -> SignedIn | None:
        """The session in the cookie, even if it has been signed out."""
        cookie = connection.cookies.get(self.cookie)
        if not cookie:
            return None
        signed_in = self._read_cookie(connection)
        # A guesser can sign a cookie with its guess, so cookies wait their turn too.
        await self._wait_turn(
            connection, f"cookie {cookie}", signed_in.secret if signed_in else None
        )
        return signed_in

    async def needs_token(self, connection: HTTPConnection) -> bool:
        return self.secured or not await peers.is_own(connection)

    async def identify(self, connection: HTTPConnection) -> Caller | None:
        """None if the caller sent no token or cookie that is right."""
        if not await self.needs_token(connection):
            return _LOCAL
        given = _bearer(connection)
        if given is not None:
            await self.try_token(connection, given)
        else:
            signed_in = await self.try_cookie(connection)
            if signed_in is not None and signed_in.caller is not None:
                await self._session_log.catch_up(signed_in.caller, project_name(connection))
        # A reload may have come meanwhile.
        return self._caller_now(connection)

    def _read_cookie(self, connection: HTTPConnection) -> SignedIn | None:
        cookie, settings = connection.cookies.get(self.cookie, ""), self._settings
        return sessions.read(cookie, self._tokens.values(), settings.oidc, settings.members)

    def _caller_now(self, connection: HTTPConnection) -> Caller | None:
        given = _bearer(connection)
        if given is not None:
            token = self._tokens.get(_digest(given))
            return None if token is None else Caller.of(token)
        signed_in = self._read_cookie(connection)
        if signed_in is None or self._session_log.has_ended(signed_in.session):
            return None
        return signed_in.caller

    async def identify_if_given(self, connection: HTTPConnection) -> Caller | None:
        """As `identify`, but a wrong token is refused, and so is a stranger to a hub with none."""
        caller = await self.identify(connection)
        if caller is None and (_bearer(connection) is not None or not self.secured):
            raise self._unknown(connection)
        return caller

    async def check(self, connection: HTTPConnection, endpoint: Endpoint) -> None:
        """Refuse a request that may not use a route, and else keep its caller for `caller_of`."""
        needs_token = await self.needs_token(connection)
        # A page cannot add a token by itself, so its origin matters only without one.
        if not needs_token or _bearer(connection) is None:
            check_origin(connection, self._public_origin)
        if not needs_token:
            check_local(connection)
        if endpoint.role == "none":
            return
        caller = await self.identify(connection)
        if caller is None:
            raise self._unknown(connection)
        self._check_role(connection, caller, endpoint)
        connection.state.caller = caller

    def still_allows(self, connection: HTTPConnection, endpoint: Endpoint) -> bool:
        """Whether a connection that was let in may stay. That is no guess, so it never waits."""
        before = caller_of(connection)
        is_local = before is _LOCAL and not self.secured
        caller = before if is_local else self._caller_now(connection)
        if caller is None or caller.sources != before.sources:
            return False
        try:
            self._check_role(connection, caller, endpoint)
        except HTTPException:
            return False
        return True

    def check_project(self, connection: HTTPConnection, caller: Caller) -> TokenRole:
        """The caller's role in the project of the address, if it has one there."""
        name = project_name(connection)
        exists = name == DEFAULT_PROJECT or name in self._settings.projects
        role = caller.role_in(name) if exists else None
        if role is not None:
            return role
        if has_prefix(connection):
            raise OutsiderError(404, "there is no such project, or you may not see it")
        root = (self._settings.public_url or str(connection.base_url)).rstrip("/")
        # A socket's own scheme is ws or wss, and HUB_URL takes http or https.
        root = re.sub("^ws", "http", root)
        own = [f"{root}/p/{name}" for name in self._settings.projects if caller.role_in(name)]
        raise OutsiderError(403, f"{caller.subject} has no role in default; use {' or '.join(own)}")

    def _check_role(self, connection: HTTPConnection, caller: Caller, endpoint: Endpoint) -> None:
        needed = endpoint.role
        if endpoint.in_any_project and not has_prefix(connection):
            role, is_allowed = caller.best_role, caller.may_somewhere(needed)
        else:
            role = self.check_project(connection, caller)
            is_allowed = caller.may(needed, project_name(connection))
        if not is_allowed:
            problem = f"{caller.subject} may {_MAY[role]}; this needs the {needed} role"
            raise HTTPException(403, problem)

    def _unknown(self, connection: HTTPConnection) -> HTTPException:
        if _bearer(connection) is None and connection.cookies.get(self.cookie):
            return HTTPException(401, "this session has ended; sign in again", CHALLENGE)
        problem = "a token is needed" if _bearer(connection) is None else "the token is wrong"
        if not self.secured:
            problem += (
                ": only the account that runs this hub may do without one, "
                f"and it keeps the token for others in {self.token_file}"
            )
        return HTTPException(401, f"{problem}; send Authorization: Bearer TOKEN", CHALLENGE)

    async def _wait_turn(self, connection: HTTPConnection, given: str, secret: str | None) -> None:
        """Holds back whether `given` was right, in which case it stood for `secret`."""
        address = connection.client.host if connection.client else ""
        if secret is None:
            delay = self._throttle.delay_wrong(address, _digest(given))
        else:
            delay = self._throttle.delay_right(address, secret)
        if delay:
            await asyncio.sleep(delay)
