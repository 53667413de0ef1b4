"""Keeps web pages out: a browser sends any site's requests with its cookies, and from loopback."""

from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection

from hub.network.hosts import is_local


def is_loopback(host: str | None) -> bool:
    return host is not None and (is_local(host) or host.endswith(".localhost"))


def origin_of(url: str) -> str:
    """As a browser writes it: without the scheme's own port."""
    parts = urlsplit(url)
    usual_port = ":443" if parts.scheme == "https" else ":80"
    return f"{parts.scheme}://{parts.netloc.removesuffix(usual_port)}".lower()


def check_origin(connection: HTTPConnection, public_origin: str) -> None:
    headers = connection.headers
    origin = headers.get("origin", "").lower()
    if origin:
        same_host = origin.partition("://")[2] == headers.get("host", "").lower()
        foreign = not same_host and origin != public_origin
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


def check_local(connection: HTTPConnection) -> None:
    """For a hub with no token, where a site could point its own name at loopback."""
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


def _host_name(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname if "@" not in host else None
    except ValueError:
        return None
