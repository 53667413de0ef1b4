"""A browser's session, and the signed cookie that holds it.

A cookie says who signed in, and never what they may do: each request looks that up in today's
settings. It is signed with the token that was typed in, or with the provider's client secret. So it
works on every node that has the same settings, and dies when that secret changes.
"""

import base64
import hashlib
import hmac
import secrets
import time
from collections.abc import Collection, Iterable, Sequence
from typing import Annotated, NamedTuple, TypeVar

import msgspec

from hub.node.access.callers import Caller
from hub.settings.members import Member, Oidc
from hub.settings.tokens import Token

T = TypeVar("T")

TOKEN_SECONDS = 30 * 24 * 3600
# The hub does not hear when the provider removes someone, so a person's session is short.
PERSON_SECONDS = 12 * 3600
# How far another node's clock may be ahead.
_SKEW_SECONDS = 60
# Browsers keep 4 KB of a cookie, and nginx takes 4 KB for all of an answer's headers.
_GROUPS_BYTES = 1500


class Person(msgspec.Struct, frozen=True):
    """What the provider said of someone when they signed in."""

    email: str
    # None if the provider did not say.
    email_verified: bool | None
    groups: tuple[str, ...]

    def as_caller(self, members: Sequence[Member]) -> Caller | None:
        """None if they match no member."""
        verified = self.email if self.email_verified else None
        grants = tuple(each.grant for each in members if each.includes(verified, self.groups))
        return Caller(self.name, grants, is_person=True) if grants else None

    @property
    def name(self) -> str:
        # Or anyone in a group could act under a colleague's address.
        return f"{self.email} (unverified)" if self.email_verified is False else self.email


class Session(msgspec.Struct, frozen=True, omit_defaults=True):
    id: Annotated[str, msgspec.Meta(max_length=32)]
    name: str
    expires_at: Annotated[int, msgspec.Meta(ge=0, le=2**53)]
    person: Person | None = None


class SignedIn(NamedTuple):
    session: Session
    # What the cookie was signed with.
    secret: str
    # None for a person who is no member any more.
    caller: Caller | None


def for_token(token: Token) -> str:
    return _seal(_new_session(token.name, TOKEN_SECONDS), _token_key(token))


def for_person(person: Person, oidc: Oidc, members: Sequence[Member]) -> str:
    groups = _groups_to_keep(person.groups, {member.group for member in members})
    kept = msgspec.structs.replace(person, groups=groups)
    return _seal(_new_session(person.name, PERSON_SECONDS, kept), _person_key(oidc))


def read(
    cookie: str, tokens: Iterable[Token], oidc: Oidc | None, members: Sequence[Member]
) -> SignedIn | None:
    """None unless the hub signed this cookie, and it has not expired."""
    claim = cookie.partition(".")[0]
    session = unpack(claim, Session)
    if session is None:
        return None
    # Whoever holds a token can sign any time, and a sign-out is remembered until then.
    seconds_left = session.expires_at / 1000 - time.time()
    if not 0 < seconds_left <= TOKEN_SECONDS + _SKEW_SECONDS:
        return None
    if session.person is not None:
        if oidc is None or not _is_signed(cookie, _person_key(oidc)):
            return None
        return SignedIn(session, oidc.client_secret, session.person.as_caller(members))
    for token in tokens:
        if token.name == session.name and _is_signed(cookie, _token_key(token)):
            return SignedIn(session, token.token, Caller.of(token))
    return None


def pack(value: msgspec.Struct) -> str:
    """As text that a cookie holds without quotes."""
    return base64.urlsafe_b64encode(msgspec.json.encode(value)).decode().rstrip("=")


def unpack(text: str, kind: type[T]) -> T | None:
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(text + "=="), type=kind)
    except (ValueError, msgspec.DecodeError, RecursionError):
        return None


def _new_session(name: str, seconds: int, person: Person | None = None) -> Session:
    return Session(secrets.token_urlsafe(12), name, int((time.time() + seconds) * 1000), person)


def _groups_to_keep(groups: Sequence[str], named: Collection[str | None]) -> tuple[str, ...]:
    """Those that members name, and as many others as fit, since a reload may name them."""
    kept, size = [], 0
    for group in sorted(set(groups), key=lambda group: (group not in named, group)):
        size += len(msgspec.json.encode(group)) + 1
        if group in named or size <= _GROUPS_BYTES:
            kept.append(group)
    return tuple(kept)


def _token_key(token: Token) -> bytes:
    return _key("token", token.role, token.token)


def _person_key(oidc: Oidc) -> bytes:
    return _key("person", oidc.issuer, oidc.client_id, oidc.client_secret)


def _key(*parts: str) -> bytes:
    return hashlib.sha256(msgspec.json.encode(parts)).digest()


def _seal(session: Session, key: bytes) -> str:
    claim = pack(session)
    return f"{claim}.{_signature(claim, key)}"


def _signature(claim: str, key: bytes) -> str:
    return hmac.new(key, claim.encode(), "sha256").hexdigest()


def _is_signed(cookie: str, key: bytes) -> bool:
    claim, _, signature = cookie.partition(".")
    return hmac.compare_digest(signature.encode(), _signature(claim, key).encode())
