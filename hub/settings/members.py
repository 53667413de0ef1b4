"""Single sign-on: the `[oidc]` table, and the `[[members]]` who may use it."""

import importlib
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from hub.engine.policy import matches
from hub.network.hosts import is_local
from hub.parsing import values
from hub.settings import formats
from hub.settings.tokens import Grant
from hub.wire.base import InvalidInputError

MEMBER_ROLES = ("read", "operator", "admin")


@dataclass(frozen=True)
class Oidc:
    issuer: str
    client_id: str
    client_secret: str = field(repr=False)
    # With none, the hub asks for `email`, and for `groups` if the provider has that scope.
    scopes: tuple[str, ...] = ()
    groups_claim: str = "groups"


@dataclass(frozen=True)
class Member:
    """Everyone in a group, or everyone whose verified address fits a pattern."""

    grant: Grant
    group: str | None = None
    email: str | None = None

    def __post_init__(self) -> None:
        if (self.group is None) == (self.email is None):
            raise InvalidInputError("expected either a group or an email")

    def includes(self, verified_email: str | None, groups: Collection[str]) -> bool:
        if self.email is None:
            return self.group in groups
        return verified_email is not None and matches(_lower(self.email), _lower(verified_email))


def _lower(address: str) -> str:
    """ASCII alone: `str.lower` would turn the Kelvin sign of another domain into a k."""
    return address.encode().lower().decode()


def read_issuer(value: object) -> str:
    issuer = formats.web_address(value)
    parts = urlsplit(issuer)
    if parts.scheme != "https" and not is_local(parts.hostname or ""):
        raise InvalidInputError("expected https://, since the client secret is sent there")
    if parts.query or parts.fragment or "@" in parts.netloc or "/.well-known/" in parts.path:
        raise InvalidInputError("expected the issuer alone, such as https://id.example/realms/main")
    return issuer


def read_email_pattern(value: object) -> str:
    pattern = values.text(value)
    # Without the @, "*example.com" would let in the owner of notexample.com.
    if pattern != "*" and not re.fullmatch(r"[^@\s]+@[^@\s]+", pattern):
        raise InvalidInputError('expected an address, or a pattern such as "*@example.com"')
    return pattern


def read_scopes(value: object) -> tuple[str, ...]:
    if not isinstance(value, list) or not value:
        raise InvalidInputError('expected a list, such as ["email", "groups"]')
    return tuple(map(formats.token, value))


def check_sign_on(oidc: Oidc | None, members: Sequence[Member]) -> None:
    if oidc is None and members:
        raise InvalidInputError("[[members]] need an [oidc] table, which says where they sign in")
    if oidc is None:
        return
    try:
        # Now, or the first sign-in would hold up the event loop while it loads.
        importlib.import_module("authlib.integrations.starlette_client")
    except ImportError:
        raise InvalidInputError("[oidc] needs Authlib; install Livehub's oidc extra") from None
