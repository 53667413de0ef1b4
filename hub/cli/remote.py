"""How commands reach a running hub: `--url`, `--token`, and failures as plain sentences."""

import atexit
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from http.client import HTTPResponse, IncompleteRead
from typing import Annotated, Any, TypeVar, cast
from urllib.parse import quote

import msgspec
from cyclopts import Parameter

from hub.cli.display.terminal import one_line
from hub.client._transport.address import DEFAULT_URL, Failover, HubError, Query
from hub.client._transport.http import HTTP_ERRORS, Connection, request
from hub.parsing.decode import repair
from hub.wire.base import InvalidInputError

T = TypeVar("T")
# A backup or a test of slow targets can take a while before its first byte.
_TIMEOUT_SECONDS = 300
_HEALTH_SECONDS = 3
_CHUNK_BYTES = 65_536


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
        if len(failover.addresses) == 1:
            return failover
        for address in failover.addresses:
            with suppress(*HTTP_ERRORS, HubError):
                request(address, "/healthz", {}, timeout=_HEALTH_SECONDS)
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

    @contextmanager
    def for_one_task(self) -> Iterator["Remote"]:
        """A copy with a connection of its own. It chooses a healthy address anew."""
        remote = replace(self)
        connection = remote._connection
        atexit.unregister(connection.close)
        with closing(connection):
            yield remote

    def get(self, path: str, shape: type[T], /, **query: object) -> T:
        return cast(T, self.request("GET", path, shape, None, **query))

    def request(
        self, method: str, path: str, shape: Any = None, body: object = None, /, **query: object
    ) -> Any:
        """The answer as a `shape`, if one is given."""
        with self._reaching():
            content = self._send(method, path, query, body).read()
        try:
            return shape and msgspec.json.decode(content, type=shape)
        except msgspec.DecodeError as error:
            raise HubError(
                f"{self.base_url} did not answer as a hub would: {one_line(str(error))}"
            ) from error

    def lines(self, method: str, path: str, body: object, /, **query: object) -> Iterator[Any]:
        """Each line of an answer in JSON Lines, as it arrives."""
        with self._reaching():
            for line in self._send(method, path, query, body):
                yield msgspec.json.decode(line)

    def each(self, path: str, key: str, shape: type[T], /, **query: object) -> Iterator[T]:
        """Every item of a paged list, fetching pages as they are needed."""
        fields: Any = [(key, list[shape]), ("next", str | None)]  # type: ignore[valid-type]
        for page in self.pages(path, msgspec.defstruct("Page", fields), **query):
            yield from getattr(page, key)

    def pages(self, path: str, shape: type[T], /, **query: object) -> Iterator[T]:
        """Each page of a list, fetched when it is needed. `shape` has a `next`."""
        while True:
            page: Any = self.get(path, shape, **query)
            yield page
            if page.next is None:
                return
            query["cursor"] = page.next

    def upload(self, path: str, body: bytes, content_type: str, query: Query) -> bytes:
        with self._reaching():
            send = self._connection.send
            return send("POST", path, query, body, _TIMEOUT_SECONDS, content_type).read()

    def download(self, path: str, query: Query) -> tuple[int | None, Iterator[bytes]]:
        """The size of an answer, if it is known, and its body as it arrives."""
        with self._reaching():
            response = self._send("GET", path, query, None)

        def chunks() -> Iterator[bytes]:
            with self._reaching():
                while chunk := response.read(_CHUNK_BYTES):
                    yield chunk
                # Read in parts, a body that was cut short ends as a whole one does.
                if response.length:
                    raise IncompleteRead(b"", response.length)

        return response.length, chunks()

    @cached_property
    def _connection(self) -> Connection:
        """One for all of a command's requests."""
        connection = Connection(self.failover.current)
        atexit.register(connection.close)
        return connection

    def _send(self, method: str, path: str, query: Query, body: object) -> HTTPResponse:
        content = None if body is None else msgspec.json.encode(repair(msgspec.to_builtins(body)))
        return self._connection.send(method, path, query, content, _TIMEOUT_SECONDS)

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except HTTP_ERRORS as error:
            self._connection.close()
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
