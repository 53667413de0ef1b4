"""Readers for the server's own kinds of setting: paths, sizes, addresses, secrets and patterns."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import SplitResult, urlsplit

from hub.ingest.masking.own_patterns import OwnPattern
from hub.parsing.units import parse_size
from hub.parsing.values import text
from hub.wire.base import InvalidInputError


def path(value: object) -> Path:
    name = text(value)
    # A Windows path in double quotes has lost its backslashes: "C:\temp" holds a tab.
    if any(character < " " for character in name):
        raise InvalidInputError(f"expected a path with no control characters, got {name!r}")
    try:
        os.fsencode(name)
        return Path(name).expanduser()
    except UnicodeEncodeError:
        raise InvalidInputError(f"this locale cannot spell {name!a}; use a UTF-8 one") from None
    except RuntimeError:
        raise InvalidInputError(f"there is no home folder for {name!r}") from None


def size(least: int) -> Callable[[object], int]:
    def read(value: object) -> int:
        amount = parse_size(str(value))
        if amount < least:
            raise InvalidInputError(f"expected at least {least} bytes, got {value!r}")
        return amount

    return read


def token(value: object) -> str:
    # The value stays out of the message: it is a secret.
    if not isinstance(value, str) or not re.fullmatch("[!-~]+", value.strip()):
        raise InvalidInputError("expected printable ASCII text with no spaces")
    return value.strip()


def _url(address: str, schemes: tuple[str, ...]) -> SplitResult | None:
    """The parts of an address that has one of these schemes and a host."""
    try:
        parts = urlsplit(address)
        usable = parts.scheme in schemes and parts.hostname and parts.port != 0
    except ValueError:
        return None
    return parts if usable and address.isprintable() and " " not in address else None


def web_address(value: object) -> str:
    address = text(value)
    if not _url(address, ("http", "https")):
        raise InvalidInputError("expected an address that starts with http:// or https://")
    return address


def header(value: object) -> tuple[str, str]:
    # The value stays out of the message: it is a secret.
    found = re.fullmatch(r"([A-Za-z0-9_.-]+) *[=:] *([ -~]+)", text(value))
    if not found:
        raise InvalidInputError("expected NAME=VALUE, in printable ASCII")
    return found[1], found[2]


def chat_address(value: object) -> str:
    address = text(value)
    if not re.match("[A-Za-z][A-Za-z0-9]{0,31}://", address):
        raise InvalidInputError("expected an apprise address, such as ntfy://topic")
    return web_address(address) if re.match("(?i)https?:", address) else address


def signing_secret(value: object) -> str:
    secret = token(value)
    key = secret.removeprefix("whsec_").rstrip("=")
    if not re.fullmatch("[A-Za-z0-9+/]+", key) or len(key) % 4 == 1:
        raise InvalidInputError(
            "expected whsec_ and then base64, such as `openssl rand -base64 32` prints"
        )
    return f"whsec_{key}{'=' * (-len(key) % 4)}"


def nats_addresses(value: object) -> str:
    # The value stays out of the message: it may hold a password.
    addresses = [address.strip() for address in text(value).split(",")]
    for address in addresses:
        parts = _url(address, ("nats", "tls"))
        if not parts or parts.path.strip("/") or parts.query or parts.fragment:
            raise InvalidInputError(
                "expected nats://HOST:PORT or tls://HOST:PORT, with any password percent-encoded"
            )
    return ",".join(addresses)


def stream_name(value: object) -> str:
    name = text(value)
    if not re.fullmatch("[A-Za-z0-9_-]{1,32}", name):
        raise InvalidInputError(f"expected up to 32 letters, digits, - or _, got {name!r}")
    return name


def pattern(value: object) -> str:
    try:
        compiled = OwnPattern(text(value))
    except UnicodeError:
        raise InvalidInputError("expected a regular expression in valid UTF-8") from None
    if compiled.matches_empty_text:
        raise InvalidInputError(f"{value!r} matches empty text, and so would mask everywhere")
    return text(value)
