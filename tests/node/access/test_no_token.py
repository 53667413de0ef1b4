"""A hub that was given no token: it serves this machine alone, or makes one."""

import stat

import pytest

from hub.node.access.checks import needs_own_token
from hub.settings import Settings
from hub.settings.tokens import Token
from hub.testing import Hub
from tests.node.clients import bearer, request, status_of
from tests.support import free_ports

WAYS_IN = [("GET", "/"), ("GET", "/api/live"), ("POST", "/api/events")]
SOCKETS = [("WS", "/ws/live"), ("WS", "/ws/alerts"), ("WS", "/ws/ingest")]


@pytest.fixture(scope="module")
def hub():
    with Hub() as hub:
        yield hub


def statuses(hub, ways, headers):
    return {status_of(hub, method, path, headers) for method, path in ways}


@pytest.mark.parametrize(
    "host", ["localhost", "LOCALHOST:1", "127.0.0.1:1", "[::1]:1", "a.localhost"]
)
def test_loopback_names_are_served(hub, host):
    assert statuses(hub, WAYS_IN, {"Host": host}) == {200}


@pytest.mark.parametrize(
    "host",
    [
        "rebound.example",
        "localhost.example",
        "127.0.0.1.example",
        "a@localhost",
        "0.0.0.0",
        "[",
        "",
    ],
)
def test_other_names_are_refused(hub, host):
    assert statuses(hub, WAYS_IN, {"Host": host}) == {403}


def test_a_rebound_page_is_refused_though_its_origin_matches(hub):
    headers = {"Host": "rebound.example", "Origin": "http://rebound.example", **bearer("any")}
    assert "the Host must be localhost" in request(hub, "GET", "/api/live", headers=headers).text


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1"])
def test_no_other_page_can_read_or_feed_it(hub, origin):
    assert statuses(hub, WAYS_IN + SOCKETS, {"Origin": origin, **bearer("any")}) == {403}


def test_its_own_page_can(hub):
    assert statuses(hub, WAYS_IN + SOCKETS, {"Origin": hub.url}) == {200, 101}


@pytest.mark.parametrize(("use", "status"), [("document", 200), ("image", 403), ("iframe", 403)])
def test_another_site_may_link_to_it_and_no_more(hub, use, status):
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": use}
    assert status_of(hub, "GET", "/api/live", headers) == status


def test_a_proxy_does_not_make_a_stranger_local(hub):
    stranger = {"X-Forwarded-For": "127.0.0.1, 192.0.2.7"}
    assert statuses(hub, WAYS_IN + SOCKETS, stranger) == {403}
    assert statuses(hub, WAYS_IN, {"X-Forwarded-For": "::1"}) == {200}


@pytest.mark.parametrize(
    ("address", "given", "needed"),
    [
        ("127.0.0.1", {}, False),
        ("::1", {"public_url": "http://localhost/hub"}, False),
        ("0.0.0.0", {}, True),
        ("::", {}, True),
        ("192.0.2.7", {}, True),
        ("0.0.0.0", {"token": "given"}, False),
        ("127.0.0.1", {"public_url": "https://hub.example"}, True),
        ("127.0.0.1", {"read_token": "given"}, True),
    ],
)
def test_when_a_hub_makes_a_token(address, given, needed):
    assert needs_own_token(Settings(**given), address) is needed


@pytest.mark.process
def test_a_made_token_is_printed_kept_and_enforced(start_hub):
    hub = start_hub("--public-url", "https://hub.example:443/", "--port", *free_ports(1))
    file = hub.data / "token"
    token = file.read_text()
    assert len(token) >= 32
    assert token in hub.log
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    hub.stop()
    hub.start()
    assert status_of(hub, "GET", "/api/live", {}) == 401
    assert status_of(hub, "GET", "/api/live", bearer(token)) == 200
    public_page = {"Origin": "https://hub.example"}
    signed_in = request(hub, "POST", "/sign-in", data={"token": token}, headers=public_page)
    assert signed_in.status_code == 303


def test_a_named_token_counts_as_its_flag_would():
    for role, needed in (("admin", False), ("operator", True)):
        assert needs_own_token(Settings(tokens=(Token("a", "x", role),)), "127.0.0.1") is needed


def test_a_program_can_tell_that_the_hub_has_no_tokens(hub):
    identity = request(hub, "GET", "/api/whoami", headers={"Authorization": "Bearer any"}).json()
    assert identity == {"secured": False, "name": "admin", "role": "admin", "sources": None}
