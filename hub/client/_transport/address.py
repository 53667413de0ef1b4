"""Where the hubs are, which one to try next, and what a refusal means.

The client and the command line both read `HUB_URL` here, so an address that works in one works in
the other. `Address.url` never holds credentials, so it is safe to print.
"""

import base64
import logging
import os
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import SplitResult, quote, unquote_to_bytes, urlencode, urlsplit

import msgspec

from hub.wire.base import Problem

DEFAULT_URL = "http://127.0.0.1:8700"
_SCHEMES = {"http": "http", "https": "https", "ws": "http", "wss": "https"}
_PROXY_SIGN_IN = "the proxy wants a user and a password, as in http://USER:PASSWORD@proxy:3128"
_MIN_DELAY = 0.1
_MAX_DELAY = 5.0

# A value of None leaves its name out.
Query = Mapping[str, object]

log = logging.getLogger("hub.client")


class HubError(Exception):
    """The hub could not be reached, or refused a request."""


class RefusedError(HubError):
    """The hub, or whatever is at its address, answered with an error status."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status
        # Whether asking again would get the same answer. 408 and 429 only mean "not now".
        self.final = 400 <= status < 500 and status not in (408, 429)
        # A token may be refused for a moment, as while a hub restarts with new ones.
        self.is_about_token = status in (401, 403, 429)


@dataclass(frozen=True)
class Address:
    """One hub, and the headers that authorize a request to it."""

    url: str
    headers: dict[str, str] = field(repr=False)

    def http_url(self, path: str, query: Query) -> str:
        given = {name: value for name, value in query.items() if value is not None}
        # Arguments that are not valid in the locale's encoding arrive with lone surrogates.
        encoded = urlencode(given, doseq=True, errors="replace")
        return f"{self.url}{path}?{encoded}".removesuffix("?")

    def socket_url(self, path: str, query: Query) -> str:
        return "ws" + self.http_url(path, query).removeprefix("http")

    def refusal(self, status: int, body: bytes | bytearray) -> RefusedError:
        try:
            reason = msgspec.json.decode(body, type=Problem).error.rstrip(".")
        except (msgspec.DecodeError, UnicodeError):
            reason = _PROXY_SIGN_IN if status == 407 else "not as a hub would answer"
        reason = "".join(char if char.isprintable() else " " for char in reason[:1000])
        return RefusedError(f"{self.url} answered HTTP {status}: {reason}", status)


class Failover:
    """The addresses of one cluster. `current` stays the same until it fails.

    `url` defaults to `HUB_URL` and `token` to `HUB_TOKEN`. A bad one raises `ValueError`.
    """

    def __init__(self, url: str | Sequence[str] | None, token: str | None) -> None:
        if url is None:
            url = os.environ.get("HUB_URL", "").strip() or DEFAULT_URL
        token = (os.environ.get("HUB_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the hub's token must be printable ASCII")
        listed = url.split(",") if isinstance(url, str) else url
        given = [each.strip() for each in listed if each.strip()]
        # An empty list is refused as an empty address is.
        self.addresses = [_parse(each, token) for each in given or [""]]
        self.failures = 0
        self._index = 0

    @property
    def current(self) -> Address:
        return self.addresses[self._index]

    def detours(self, advertised: Sequence[str]) -> list[Address]:
        """Where else a project may be held, when the current hub says that it does not hold it."""
        current, found = self.current, []
        for url in advertised:
            with suppress(ValueError):
                address = Address(_parse(url, "").url, current.headers)
                # The token must not leave TLS because a hub said so.
                if address.url.startswith("https:") or current.url.startswith("http:"):
                    found.append(address)
        listed = [each for each in self.addresses if each is not current]
        # So that the clients of one cluster do not all choose the same holder.
        random.SystemRandom().shuffle(listed)
        return found + listed

    def succeeded(self) -> None:
        self.failures = 0

    def failed(self) -> float:
        """Move to the next hub. Returns the seconds to wait first: none until all have failed."""
        self.failures += 1
        self._index = (self._index + 1) % len(self.addresses)
        rounds, rest = divmod(self.failures, len(self.addresses))
        if rest:
            return 0.0
        delay = min(_MIN_DELAY * 2.0 ** min(rounds - 1, 16), _MAX_DELAY)
        # Not the shared generator: an agent may have seeded it, and count on its sequence.
        return delay * random.SystemRandom().uniform(0.5, 1.0)


def basic_auth(url: SplitResult) -> str:
    """The header value that signs in with a URL's user and password."""
    pair = unquote_to_bytes(f"{url.username}:{url.password or ''}")
    return f"Basic {base64.b64encode(pair).decode()}"


def _parse(text: str, token: str) -> Address:
    """A query and a fragment are dropped, since the address is often copied from a browser."""
    with suppress(ValueError):
        parts = urlsplit(text if "://" in text else f"http://{text}")
        credentials, _, host = parts.netloc.rpartition("@")
        if parts.scheme in _SCHEMES and parts.hostname and parts.port != 0 and host.isprintable():
            path = quote(parts.path.rstrip("/"), safe="/%:@!$&'()*+;=")
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            if credentials:
                headers = {"Authorization": basic_auth(parts)}
            return Address(f"{_SCHEMES[parts.scheme]}://{host}{path}", headers)
    # It is not repeated, because nothing tells which part of a broken address is a password.
    raise ValueError(f"the hub's address is not valid; expected one such as {DEFAULT_URL}")
