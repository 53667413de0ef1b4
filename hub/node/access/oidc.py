"""The hub's side of OpenID Connect's authorization code flow. This needs the `oidc` extra.

Authlib makes the requests, and checks the ID token's signature, issuer, audience, time and nonce.
Nothing of the provider's is cached. Sign-ins are rare, and so a new key works at once, and a
withdrawn one never.
"""

import asyncio
import contextlib
import re
import ssl
from collections.abc import AsyncIterator, Mapping
from functools import cache
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import StarletteIntegration, StarletteOAuth2App
from joserfc.errors import JoseError
from starlette.exceptions import HTTPException

from hub.network.proxies import proxy_for
from hub.node.access.sessions import Person
from hub.settings.members import Oidc

_TIMEOUT_SECONDS = 10
_CLOCK_SKEW_SECONDS = 30
# With no colon or space, an address cannot pass for a rule's or a token's name in history.
_ADDRESS = re.compile(r"[^@\s:]{1,64}@[^@\s:]{1,255}")


async def authorization_url(oidc: Oidc, callback: str, **parameters: str) -> str:
    """`parameters` has the `state`, the `nonce` and the `code_verifier`."""
    async with _provider(oidc) as provider:
        has_groups = "groups" in provider.server_metadata.get("scopes_supported", ())
        usual = ("email", "groups") if has_groups else ("email",)
        scope = " ".join(dict.fromkeys(["openid", *(oidc.scopes or usual)]))
        request = await provider.create_authorization_url(callback, scope=scope, **parameters)
        return str(request["url"])


async def redeem(oidc: Oidc, callback: str, code: str, *, nonce: str, verifier: str) -> Person:
    """Who the provider says that the holder of this code is."""
    async with _provider(oidc) as provider:
        token = await provider.fetch_access_token(callback, code=code, code_verifier=verifier)
        claims = await provider.parse_id_token(token, nonce, leeway=_CLOCK_SKEW_SECONDS)
        if claims is None:
            raise HTTPException(401, "The provider sent no ID token.")
        more: Mapping[str, Any] = {}
        is_whole = {"email", "email_verified", oidc.groups_claim} <= claims.keys()
        if not is_whole and "userinfo_endpoint" in provider.server_metadata:
            # Given the ID token's claims, Authlib checks that the answer is about the same person.
            more = await provider.userinfo(token={**token, "userinfo": claims})
    return _person(claims, more, oidc.groups_claim)


def _person(claims: Mapping[str, Any], more: Mapping[str, Any], groups_claim: str) -> Person:
    email = claims.get("email", more.get("email"))
    if not isinstance(email, str) or not _ADDRESS.fullmatch(email) or not email.isprintable():
        raise HTTPException(403, "The provider gave no e-mail address for this account.")
    # What one answer says of its address is no proof for another address.
    about_it = [each for each in (claims, more) if each.get("email") == email]
    said = [each["email_verified"] for each in about_it if "email_verified" in each]
    # Some providers send it as text.
    verified = said[0] in (True, "true") if said else None
    given = claims.get(groups_claim, more.get(groups_claim))
    groups = given if isinstance(given, list) else [given]
    return Person(email, verified, tuple(group for group in groups if isinstance(group, str)))


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()


@contextlib.asynccontextmanager
async def _provider(oidc: Oidc) -> AsyncIterator[StarletteOAuth2App]:
    """Each failure in the block becomes an `HTTPException` with a sentence for the person."""
    provider = StarletteOAuth2App(
        StarletteIntegration("oidc"),
        client_id=oidc.client_id,
        client_secret=oidc.client_secret,
        issuer=oidc.issuer,
        server_metadata_url=f"{oidc.issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "code_challenge_method": "S256",
            "verify": _tls(),
            "proxy": proxy_for(oidc.issuer),
            "trust_env": False,
            "timeout": None,
        },
    )
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            metadata = await provider.load_server_metadata()
            if metadata.get("token_endpoint_auth_methods_supported") == ["client_secret_post"]:
                provider.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
            yield provider
    except (AuthlibBaseError, JoseError) as error:
        raise HTTPException(401, f"The sign-in was not accepted ({error}).") from None
    except TimeoutError:
        raise _unavailable(oidc, f"it took over {_TIMEOUT_SECONDS} s") from None
    except httpx2.HTTPStatusError as error:
        raise _unavailable(oidc, f"it answered {error.response.status_code}") from None
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise _unavailable(oidc, str(error) or type(error).__name__) from None
    except (ValueError, TypeError, LookupError, AttributeError, RuntimeError):
        # Authlib takes the shape of the provider's answers on trust.
        raise _unavailable(oidc, "its answer is not OpenID Connect") from None


def _unavailable(oidc: Oidc, cause: str) -> HTTPException:
    return HTTPException(503, f"The hub cannot use the provider at {oidc.issuer}: {cause}.")
