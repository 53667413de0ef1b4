"""Connections to a hub, directly or through the environment's proxy.

The client's sockets, `Reader`, `Operator` and the command line all connect here. It uses the
standard library, so the client needs no HTTP package.
"""

import selectors
import socket
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from urllib.parse import urlsplit

from hub.client._transport.address import Address, HubError, Query, basic_auth
from hub.network.proxies import proxy_for

HTTP_ERRORS = (OSError, HTTPException, UnicodeError)
_CONNECT_TIMEOUT = 10


def proxy_of(address: Address) -> str | None:
    """The URL of the proxy that leads to a hub. It may hold a password."""
    try:
        proxy = proxy_for(address.url)
    except ValueError as error:
        raise HubError(str(error)) from None
    if proxy is not None and not proxy.startswith("http://"):
        variable = f"{urlsplit(address.url).scheme.upper()}_PROXY"
        raise HubError(f"{variable} must be an http:// proxy, or NO_PROXY must name the hub")
    return proxy


def open_stream(address: Address, timeout: float) -> socket.socket:
    """A connected socket, with TLS if the address has it, for a WebSocket to use."""
    return Connection(address, tunnel=True).connect(timeout)


def request(
    address: Address,
    path: str,
    query: Query,
    body: bytes | None = None,
    *,
    timeout: float,
    method: str | None = None,
) -> bytes:
    """On a connection of its own. Without a `method`, it is a GET, or a POST of `body`."""
    method = method or ("GET" if body is None else "POST")
    with closing(Connection(address)) as connection:
        return connection.send(method, path, query, body, timeout).read()


class Connection:
    """Sends one request at a time, and stays open between them."""

    def __init__(self, address: Address, *, tunnel: bool = False) -> None:
        self._address = address
        self._headers = {"User-Agent": "livehub", **address.headers}
        hub, proxy = urlsplit(address.url), urlsplit(proxy_of(address) or "")
        self._proxy = proxy.netloc.rpartition("@")[2]
        # What a request's target leaves out. Only a proxy that forwards needs the whole URL.
        self._origin = f"{hub.scheme}://{hub.netloc}"
        kind = HTTPSConnection if hub.scheme == "https" else HTTPConnection
        if not self._proxy:
            self._http = kind(hub.netloc)
            return
        self._http = kind(proxy.hostname or "", proxy.port or 80)
        sign_in = {} if proxy.username is None else {"Proxy-Authorization": basic_auth(proxy)}
        if tunnel or hub.scheme == "https":
            self._http.set_tunnel(hub.netloc, headers={"Host": hub.netloc, **sign_in})
        else:
            # Many proxies open tunnels to port 443 alone.
            self._origin = ""
            self._headers |= sign_in

    def connect(self, timeout: float) -> socket.socket:
        self._http.timeout = timeout
        try:
            self._http.connect()
        except HTTP_ERRORS as error:
            self.close()
            if not self._proxy:
                raise
            advice = "to go around it, name the hub in NO_PROXY"
            raise ConnectionError(f"through the proxy {self._proxy}: {error}; {advice}") from error
        connected: socket.socket = self._http.sock
        return connected

    def send(
        self,
        method: str,
        path: str,
        query: Query,
        body: bytes | None,
        timeout: float,
        content_type: str = "application/json",
    ) -> HTTPResponse:
        """A successful response, with its body still to be read. Any other raises."""
        if self._http.sock is None or _is_readable(self._http.sock):
            # The other end has closed it while it was idle, or the last answer was left unread.
            self.close()
            self.connect(min(timeout, _CONNECT_TIMEOUT))
        self._http.sock.settimeout(timeout)
        target = self._address.http_url(path, query).removeprefix(self._origin)
        headers = self._headers | ({"Content-Type": content_type} if body else {})
        # A hub that refuses a large body stops reading it, and its answer says why.
        with suppress(BrokenPipeError, ConnectionResetError):
            self._http.request(method, target, body, headers)
        response = self._http.getresponse()
        if not 200 <= response.status < 300:
            raise self._address.refusal(response.status, response.read())
        return response

    def close(self) -> None:
        self._http.close()


def _is_readable(connected: socket.socket) -> bool:
    with selectors.DefaultSelector() as selector:
        selector.register(connected, selectors.EVENT_READ)
        return bool(selector.select(0))
