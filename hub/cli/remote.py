"""How commands reach a running hub: `--url`, `--token`, and failures as plain sentences."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, TypeVar
from urllib.parse import quote, urlencode, urlsplit

import httpx2
import msgspec
from cyclopts import Parameter

from hub.cli.terminal import one_line
from hub.wire.base import InvalidInputError, Problem
from hub.wire.decode import repair
from hub.wire.hosts import is_local

T = TypeVar("T")
DEFAULT_URL = "http://127.0.0.1:8700"
# A backup or a test of slow targets can take a while before its first byte.
_TIMEOUT = httpx2.Timeout(300, connect=10)
_HEALTH_SECONDS = 3


@Parameter(name="*", group="Hub")
@dataclass(frozen=True, kw_only=True)
class Remote:
    """A command takes these options by declaring `remote: Remote = LOCAL`."""

    url: Annotated[
        str, Parameter(env_var="HUB_URL", help="The hub's address, or a cluster's, with commas.")
    ] = DEFAULT_URL
    token: Annotated[
        str | None, Parameter(env_var="HUB_TOKEN", help="The hub's token, if it has one.")
    ] = field(default=None, repr=False)

    @property
    def base_urls(self) -> list[str]:
        """Each address, with a scheme and no trailing slash."""
        given = [url.strip() for url in self.url.split(",") if url.strip()]
        return [_base_url(url) for url in given or [""]]

    @cached_property
    def base_url(self) -> str:
        """Of several, the first that is healthy."""
        urls = self.base_urls
        return urls[0] if len(urls) == 1 else next(filter(_is_healthy, urls), urls[0])

    @property
    def headers(self) -> dict[str, str]:
        token = (self.token or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise InvalidInputError("--token must be printable ASCII text.")
        return {"Authorization": f"Bearer {token}"} if token else {}

    @property
    def is_loopback(self) -> bool:
        return _is_loopback(self.base_url)

    def socket_url(self, path: str, **query: object) -> str:
        given = urlencode(_given(query))
        return "ws" + self.base_url.removeprefix("http") + path + (f"?{given}" if given else "")

    def unreachable(self, cause: Exception) -> InvalidInputError:
        reason = one_line(str(cause)).rstrip(".") or type(cause).__name__
        return InvalidInputError(
            f"Cannot reach a hub at {self.base_url} ({reason}): "
            "start one with `livehub serve`, or give its address with --url."
        )

    def refused(self, status: int, body: bytes) -> "RefusedError":
        try:
            reason = one_line(msgspec.json.decode(body, type=Problem).error).rstrip(".")
        except msgspec.DecodeError:
            return RefusedError(
                status, f"{self.base_url} answered {status}, and not as a hub would."
            )
        hint = " (give one with --token or HUB_TOKEN)" if status == 401 else ""
        return RefusedError(status, f"The hub refused: {reason}{hint}.")

    @contextmanager
    def connect(self) -> Iterator["Api"]:
        with httpx2.Client(
            base_url=self.base_url,
            headers=self.headers,
            timeout=_TIMEOUT,
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=not self.is_loopback,
        ) as client:
            try:
                yield Api(self, client)
            except httpx2.RequestError as error:
                raise self.unreachable(error) from error


LOCAL = Remote()


class RefusedError(InvalidInputError):
    """The hub answered with an error status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True)
class Api:
    """An open connection to a hub. Query values that are None are left out."""

    remote: Remote
    client: httpx2.Client

    def get(self, path: str, shape: type[T], /, **query: object) -> T:
        return self.read(self.request("GET", path, **query), shape)

    def request(
        self, method: str, path: str, body: object = None, /, **query: object
    ) -> httpx2.Response:
        response = self.client.request(
            method,
            path,
            params=_given(query),
            content=None if body is None else _encode(body),
            headers=None if body is None else {"Content-Type": "application/json"},
        )
        self.check(response)
        return response

    def check(self, response: httpx2.Response) -> None:
        if not response.is_success:
            raise self.remote.refused(response.status_code, response.read())

    def read(self, response: httpx2.Response, shape: type[T]) -> T:
        try:
            return msgspec.json.decode(response.content, type=shape)
        except msgspec.DecodeError as error:
            raise InvalidInputError(
                f"{self.remote.base_url} did not answer as a hub would: {one_line(str(error))}."
            ) from error

    def each(self, path: str, key: str, shape: type[T], /, **query: object) -> Iterator[T]:
        """Every item of a paged list, fetching pages as they are needed."""
        page_shape: Any = msgspec.defstruct(
            "Page",
            [(key, list[shape]), ("next", str | None)],  # type: ignore[valid-type]
        )
        cursor = None
        while True:
            page = self.get(path, page_shape, **query, cursor=cursor)
            yield from getattr(page, key)
            if (cursor := page.next) is None:
                return


def _base_url(url: str) -> str:
    try:
        parts = urlsplit(url if "://" in url else f"http://{url}")
        scheme = {"ws": "http", "wss": "https"}.get(parts.scheme, parts.scheme)
        if scheme in ("http", "https") and parts.hostname and parts.port != 0:
            base = f"{scheme}://{parts.netloc}{parts.path.rstrip('/')}"
            httpx2.URL(base)
            return base
    except (ValueError, httpx2.InvalidURL):
        pass
    raise InvalidInputError(f"--url or HUB_URL must be an address like {DEFAULT_URL}, not {url!r}.")


def _is_loopback(url: str) -> bool:
    return is_local(urlsplit(url).hostname or "")


def _is_healthy(url: str) -> bool:
    try:
        answer = httpx2.get(
            f"{url}/healthz", timeout=_HEALTH_SECONDS, trust_env=not _is_loopback(url)
        )
    except httpx2.RequestError:
        return False
    return answer.is_success


def segment(text: str) -> str:
    """Text as one step of a URL's path, whatever it holds."""
    return quote(text, safe="", errors="replace").replace(".", "%2E")


def query_text(value: object) -> str:
    # Arguments that are not valid in the locale's encoding arrive with lone surrogates.
    return str(value).encode(errors="replace").decode()


def _encode(body: object) -> bytes:
    return msgspec.json.encode(repair(msgspec.to_builtins(body)))


def _given(query: dict[str, object]) -> dict[str, str]:
    return {name: query_text(value) for name, value in query.items() if value is not None}
