"""Which proxy, if any, the environment names for an address."""

import ipaddress
from contextlib import suppress
from urllib.parse import quote, unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from hub.wire.base import InvalidInputError

_PORTS = {"http": 80, "https": 443}


def proxy_for(url: str) -> str | None:
    """The proxy's URL, by `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, in either letter case.

    The system's own settings are not read: on macOS, that crashes a process that has forked.
    """
    target, settings = urlsplit(url), getproxies_environment()
    host, given = target.hostname or "", settings.get(target.scheme, "").strip()
    if not given or is_this_machine(host) or _in_networks(host, settings.get("no", "")):
        return None
    if proxy_bypass_environment(f"{host}:{target.port or _PORTS[target.scheme]}", settings):
        return None
    with suppress(ValueError):
        proxy = urlsplit(given if "://" in given else f"http://{given}")
        credentials, _, place = proxy.netloc.rpartition("@")
        if proxy.scheme and proxy.hostname and proxy.port != 0:
            user, _, password = credentials.partition(":")
            sign_in = f"{_quoted(user)}:{_quoted(password)}@" if credentials else ""
            return f"{proxy.scheme}://{sign_in}{place}"
    # It is not repeated, because nothing tells which part of a broken address is a password.
    raise InvalidInputError(
        f"{target.scheme.upper()}_PROXY is not valid; expected one such as http://proxy:3128"
    )


def _quoted(text: str) -> str:
    return quote(unquote(text), safe="")


def is_this_machine(host: str) -> bool:
    """A proxy would take such a host for its own machine."""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rstrip(".").rpartition(".")[2] == "localhost"
    address = getattr(address, "ipv4_mapped", None) or address
    return address.is_loopback or address.is_unspecified


def _in_networks(host: str, no_proxy: str) -> bool:
    """The standard library matches names alone, but clusters list ranges such as 10.0.0.0/8."""
    for entry in no_proxy.split(","):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(entry.strip(" []"), strict=False):
                return True
    return False
