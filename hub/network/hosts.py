"""What a host's name says about where it is."""

import ipaddress


def is_local(host: str) -> bool:
    """A loopback address or `localhost`, which no proxy can reach."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
