"""How commands reach a running hub: `--url`, `--token`, and failures as plain sentences."""

import atexit
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Annotated, Any, TypeVar, cast
from urllib.parse import quote

import httpx2
import msgspec
from cyclopts import Parameter

from hub.cli.terminal import one_line
from hub.client._address import DEFAULT_URL, Failover, HubError, Query
from hub.wire.base import InvalidInputError
from hub.wire.decode import repair

T = TypeVar("T")
# A backup or a test of slow targets can take a while before its first byte.
_TIMEOUT = httpx2.Timeout(300, connect=10)
_HEALTH_SECONDS = 3
_HTTP_ERRORS = (httpx2.RequestError, httpx2.InvalidURL, UnicodeError)


@Parameter(name="*", group="Hub")
@dataclass(frozen=True, kw_only=True)
class Remote:
    """A command takes these options by declaring `remote: Remote = LOCAL`.

    Its requests leave out query values that are None, and raise `HubError` when they fail.
    """

    url: Annotated[
        str, Parameter(env_var="HUB_URL", help="The hub's address, or a cluster's, with commas.")
    ] = DEFAULT_URL
    token: Annotated[
        str | None, Parameter(env_var="HUB_TOKEN", help="The hub's token, if it has one.")
    ] = field(default=None, repr=False)

    @cached_property
    def failover(self) -> Failover:
        """Of several addresses, it starts at the first that is healthy."""
        try:
            failover = Failover(self.url, self.token or "")
        except ValueError as error:
            raise InvalidInputError(f"Check --url and --token: {error}.") from None
        for address in failover.addresses if len(failover.addresses) > 1 else ():
            with suppress(*_HTTP_ERRORS):
                if (
                    _http(address.use_proxy)
                    .get(f"{address.url}/healthz", headers=address.headers, timeout=_HEALTH_SECONDS)
                    .is_success
                ):
                    break
            failover.failed()
        failover.succeeded()
        return failover

    @property
    def base_url(self) -> str:
        return self.failover.current.url

    @property
    def headers(self) -> dict[str, str]:
        return self.failover.current.headers

    def get(self, path: str, shape: type[T], /, **query: object) -> T:
        return cast(T, self.request("GET", path, shape, None, **query))

    def request(
        self, method: str, path: str, shape: Any = None, body: object = None, /, **query: object
    ) -> Any:
        """The answer as a `shape`, if one is given."""
        with self.stream(method, path, query, body) as response:
            content = response.read()
        try:
            return shape and msgspec.json.decode(content, type=shape)
        except msgspec.DecodeError as error:
            raise HubError(
                f"{self.base_url} did not answer as a hub would: {one_line(str(error))}"
            ) from error

    def each(self, path: str, key: str, shape: type[T], /, **query: object) -> Iterator[T]:
        """Every item of a paged list, fetching pages as they are needed."""
        fields: Any = [(key, list[shape]), ("next", str | None)]  # type: ignore[valid-type]
        page_shape: Any = msgspec.defstruct("Page", fields)
        while True:
            page = self.get(path, page_shape, **query)
            yield from getattr(page, key)
            if page.next is None:
                return
            query["cursor"] = page.next

    @contextmanager
    def stream(
        self, method: str, path: str, query: Query, body: object = None
    ) -> Iterator[httpx2.Response]:
        """A successful response, with its body still to be read."""
        address = self.failover.current
        url, content = address.http_url(path, query), repair(msgspec.to_builtins(body))
        try:
            with _http(address.use_proxy).stream(
                method, url, headers=address.headers, json=content
            ) as response:
                if not response.is_success:
                    raise address.refusal(response.status_code, response.read())
                yield response
        except _HTTP_ERRORS as error:
            raise self.unreachable(error) from error

    def unreachable(self, cause: Exception) -> HubError:
        reason = one_line(str(cause)).rstrip(".") or type(cause).__name__
        return HubError(
            f"Cannot reach a hub at {self.base_url} ({reason}): "
            "start one with `livehub serve`, or give its address with --url"
        )


LOCAL = Remote()


def segment(text: str) -> str:
    """Text as one step of a URL's path, whatever it holds."""
    return quote(text, safe="", errors="replace").replace(".", "%2E")


@cache
def _http(use_proxy: bool) -> httpx2.Client:
    """One client for all of a command's requests, so that they share a connection."""
    client = httpx2.Client(timeout=_TIMEOUT, trust_env=use_proxy)
    atexit.register(client.close)
    return client
