"""Where the hubs are, and how long to wait before trying them again."""

import copy
import logging
import os
import random
from collections.abc import Mapping, Sequence
from urllib.parse import urlencode, urlsplit

DEFAULT_URL = "http://127.0.0.1:8700"
_SCHEMES = {"http": "http", "https": "https", "ws": "http", "wss": "https"}
_FIRST_DELAY = 0.1
_LONGEST_DELAY = 5.0

log = logging.getLogger("hub.client")
# At DEBUG, websockets would write the token and every frame into the agent's own log.
socket_log = logging.getLogger("hub.client.socket")
socket_log.setLevel(logging.CRITICAL)


class HubError(Exception):
    """The hub could not be reached, or refused a request."""


class Addresses:
    """The hubs of one cluster. `current` stays the same until it fails."""

    def __init__(self, url: str | Sequence[str] | None, token: str | None) -> None:
        if url is None:
            url = os.environ.get("HUB_URL", "").strip() or DEFAULT_URL
        given = url.split(",") if isinstance(url, str) else url
        self.urls = [_base_url(each.strip()) for each in given if each.strip()]
        if not self.urls:
            raise ValueError(f"no hub address was given; expected one such as {DEFAULT_URL}")
        token = (os.environ.get("HUB_TOKEN", "") if token is None else token).strip()
        if not (token.isascii() and token.isprintable()):
            raise ValueError("the hub's token must be printable ASCII")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        self.failures = 0
        self._index = 0

    @property
    def current(self) -> str:
        return self.urls[self._index]

    def socket_url(self, path: str, query: Mapping[str, str]) -> str:
        return f"ws{self.current.removeprefix('http')}{path}?{urlencode(query)}"

    def copy(self) -> "Addresses":
        return copy.copy(self)

    def succeeded(self) -> None:
        self.failures = 0

    def failed(self) -> float:
        """Move to the next hub. Returns the seconds to wait first: none until all have failed."""
        self.failures += 1
        self._index = (self._index + 1) % len(self.urls)
        rounds, rest = divmod(self.failures, len(self.urls))
        if rest:
            return 0.0
        delay = min(_FIRST_DELAY * 2.0 ** min(rounds - 1, 16), _LONGEST_DELAY)
        # Not the shared generator: an agent may have seeded it, and count on its sequence.
        return delay * random.SystemRandom().uniform(0.5, 1.0)


def _base_url(text: str) -> str:
    parts = urlsplit(text if "://" in text else f"http://{text}")
    if "@" in parts.netloc or parts.query:
        raise ValueError("a hub's address takes no credentials and no query; use HUB_TOKEN")
    try:
        valid = parts.scheme in _SCHEMES and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        raise ValueError(f"{text!r} is not a hub's address; expected one such as {DEFAULT_URL}")
    return f"{_SCHEMES[parts.scheme]}://{parts.netloc}{parts.path.rstrip('/')}"
