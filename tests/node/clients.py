"""What the tests of the web layer share."""

import itertools

import httpx2
from websockets.exceptions import InvalidStatus

from tests.support import NO_CERTIFICATES, PATIENCE, socket

TOKENS = {"admin": "admin-Zq81", "ingest": "ingest-Lw52", "read": "read-Pv93"}
SECURED = (
    *("--token", TOKENS["admin"]),
    *("--ingest-token", TOKENS["ingest"]),
    *("--read-token", TOKENS["read"]),
)


def named_tokens(folder, **tokens):
    """The flags for a file of named tokens. Each is its role, or the rest of its table."""
    tables = [
        f"[[tokens]]\nname = '{name}'\ntoken = '{name}-token'\n"
        + (rest if "=" in rest else f"role = '{rest}'")
        for name, rest in tokens.items()
    ]
    (path := folder / "tokens.toml").write_text("\n".join(tables))
    return "--config", path


def from_elsewhere(numbers=itertools.count(1)):  # noqa: B008
    """As a proxy would pass on a request from an address that has not been seen before."""
    return {"X-Forwarded-For": "10.0.{}.{}".format(*divmod(next(numbers), 256))}


def browser(base_url, **options):
    """A client that keeps cookies."""
    return httpx2.Client(
        base_url=base_url, trust_env=False, timeout=PATIENCE, verify=NO_CERTIFICATES, **options
    )


def request(hub, method, path, **options):
    with browser(hub.url) as client:
        return client.request(method, path, **options)


def bearer(role):
    return {"Authorization": f"Bearer {TOKENS.get(role, role)}"} if role else {}


def cookie_of(response):
    return {"Cookie": response.headers["set-cookie"].partition(";")[0]}


def status_of(hub, method, path, headers):
    """The status alone, so that a stream need not end. A socket that opens gives 101."""
    if method != "WS":
        with browser(hub.url) as client, client.stream(method, path, headers=headers) as response:
            return response.status_code
    try:
        with socket(hub, path, additional_headers=headers):
            return 101
    except InvalidStatus as refusal:
        return refusal.response.status_code


def stored_bytes(hub):
    return b"".join(path.read_bytes() for path in hub.data.rglob("*") if path.is_file())
