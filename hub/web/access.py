"""Who may do what: tokens, the browser's cookie, and the checks that keep web pages out."""

import hashlib
import hmac
import time
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from hub.settings import Settings
from hub.web.routing import Role
from hub.wire.hosts import is_local

SESSION_SECONDS = 30 * 24 * 3600
_CHALLENGE = {"www-authenticate": "Bearer"}
_MAY = {"admin": "do everything", "ingest": "only send", "read": "only read"}


def is_loopback(host: str | None) -> bool:
    return host is not None and (is_local(host) or host.endswith(".localhost"))


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname if "@" not in host else None
    except ValueError:
        return None


def _digest(text: str) -> bytes:
    return hashlib.sha256(text.encode(errors="replace")).digest()


def _check_local(connection: HTTPConnection) -> None:
    if not is_loopback(_host_name(connection.headers.get("host", ""))):
        raise HTTPException(
            403, "with no token set, the Host must be localhost or a loopback address"
        )
    # A proxy on this machine connects from loopback, whoever it speaks for.
    for header in connection.headers.getlist("x-forwarded-for"):
        if not all(is_loopback(address.strip()) for address in header.split(",")):
            raise HTTPException(
                403, "with no token set, the hub serves this machine alone; set --token"
            )


class Access:
    def __init__(self, settings: Settings, hub_name: str) -> None:
        given: dict[Role, str | None] = {
            "admin": settings.token,
            "ingest": settings.ingest_token,
            "read": settings.read_token,
        }
        self._keys = {role: _digest(token) for role, token in given.items() if token}
        self.secured = bool(self._keys)
        # Browsers share cookies between ports, so each hub's has its own name.
        self.cookie = f"livehub_{hub_name}"
        public = urlsplit(settings.public_url or "")
        # As a browser writes it: without the scheme's own port.
        usual_port = ":443" if public.scheme == "https" else ":80"
        self._public_origin = f"{public.scheme}://{public.netloc.removesuffix(usual_port)}".lower()

    def role_of(self, token: str) -> Role | None:
        """Digests are compared, all of them, so the time taken says nothing of any token."""
        digest = _digest(token)
        matching = [role for role, key in self._keys.items() if hmac.compare_digest(digest, key)]
        return matching[0] if matching else None

    def session_for(self, role: Role) -> str:
        """A cookie that holds no token, and dies when the role's token changes."""
        claim = f"{role}.{int(time.time()) + SESSION_SECONDS}"
        return f"{claim}.{self._sign(role, claim)}"

    def _sign(self, role: Role, claim: str) -> str:
        return hmac.new(self._keys[role], claim.encode(errors="replace"), "sha256").hexdigest()

    def role_in(self, cookie: str) -> Role | None:
        claim, _, signature = cookie.rpartition(".")
        name, _, expiry = claim.partition(".")
        for role in self._keys:
            signed = hmac.compare_digest(_digest(signature), _digest(self._sign(role, claim)))
            if signed and name == role and int(expiry) > time.time():
                return role
        return None

    def check(self, connection: HTTPConnection, needed: Role) -> Role:
        """The caller's role, if that is enough."""
        headers = connection.headers
        scheme, _, token = headers.get("authorization", "").partition(" ")
        # A page cannot add this header by itself, so its origin matters only without it.
        by_token = self.secured and scheme.lower() == "bearer"
        if not by_token:
            self._check_origin(connection)
        if not self.secured:
            _check_local(connection)
            return "admin"
        cookie = connection.cookies.get(self.cookie, "")
        role = self.role_of(token.strip()) if by_token else self.role_in(cookie)
        if needed == "none":
            return role or "none"
        if role is None:
            problem = "the token is wrong" if by_token else "a token is needed"
            raise HTTPException(401, f"{problem}; send Authorization: Bearer TOKEN", _CHALLENGE)
        if role not in ("admin", needed):
            raise HTTPException(403, f"this token may {_MAY[role]}; this needs the {needed} role")
        return role

    def _check_origin(self, connection: HTTPConnection) -> None:
        headers = connection.headers
        origin = headers.get("origin", "").lower()
        if origin:
            same_host = origin.partition("://")[2] == headers.get("host", "").lower()
            foreign = not same_host and origin != self._public_origin
        else:
            # An image or a script has no Origin. Another site may link to the hub, and no more.
            elsewhere = headers.get("sec-fetch-site") in ("cross-site", "same-site")
            is_link = connection.scope.get("method") == "GET" and (
                headers.get("sec-fetch-dest") == "document"
            )
            foreign = elsewhere and not is_link
        if foreign:
            raise HTTPException(
                403,
                "the request comes from another site's page; behind a proxy, "
                "pass the Host header on or set --public-url",
            )
