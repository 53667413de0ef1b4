"""Who may do what, on a hub with tokens."""

import re
import secrets
import stat
from urllib.parse import urlencode

import pytest
from starlette.routing import Mount, WebSocketRoute

from hub.node.access.checks import Access
from hub.node.app import routed_app
from hub.node.node import Node
from hub.node.routes.pages import VIEWS
from hub.settings import Settings
from hub.testing import Hub
from tests.node.clients import (
    SECURED,
    bearer,
    browser,
    cookie_of,
    from_elsewhere,
    named_tokens,
    request,
    status_of,
    stored_bytes,
)
from tests.node.clients import TOKENS as FLAG_TOKENS
from tests.support import tool_start

# The policy is written out here, so that a route which names the wrong role fails too.
OPEN = {
    "GET /auth/login",
    "GET /auth/callback",
    "GET /healthz",
    "GET /sign-in",
    "POST /sign-in",
    "POST /sign-out",
    "GET /api/whoami",
}
SENDING = {
    "GET /api/blocks/held",
    "HEAD /api/blocks/held",
    "WS /ws/ingest",
    "WS /ws/ag-ui",
    "POST /api/events",
    "GET /api/commands/pending",
    "HEAD /api/commands/pending",
    "GET /api/commands/unclaimed",
    "HEAD /api/commands/unclaimed",
    "POST /api/commands/{id}/claim",
    "POST /api/ag-ui",
    "POST /v1/traces",
    "POST /hooks/claude-code",
    "POST /hooks/codex",
    "POST /hooks/gemini-cli",
    "POST /hooks/opencode",
    "POST /v1/logs",
    "POST /api/decisions",
    "POST /api/decisions/{id}/outcome",
    "POST /api/tool-executions",
}
OPERATING = {
    "POST /api/incidents/{id}/acknowledge",
    "POST /api/rules",
    "POST /api/rules/try",
    "PUT /api/rules/{id}",
    "DELETE /api/rules/{id}",
    "POST /api/blocks",
    "DELETE /api/blocks/{id}",
    "POST /api/alerts/{id}/acknowledge",
    "POST /api/silences",
    "POST /api/runs/{id}/commands",
    "POST /api/commands/{id}/offer",
    "POST /api/otlp-export/resend",
    "DELETE /api/silences/{id}",
}
FOR_ADMINS = {"/api/audit", "/api/backup"}
TOKENS = {**FLAG_TOKENS, "operator": "on-call-token"}
GRANTS = {"ingest": ["ingest"], "read": ["read"], "operator": ["read", "operator"], "admin": TOKENS}


def role_for(method, path):
    if path in ("/api/blocks/preview", "/api/markdown"):
        return "read"
    if f"{method} {path}" in OPERATING:
        return "operator"
    if f"{method} {path}" in SENDING:
        return "ingest"
    return "read" if method in ("GET", "HEAD", "WS") and path not in FOR_ADMINS else "admin"


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    named = named_tokens(tmp_path_factory.mktemp("tokens"), **{"on-call": "operator"})
    with Hub(*SECURED, *named) as hub:
        yield hub


@pytest.fixture(scope="module")
def routes():
    return routed_app(Node(Settings(), Access(Settings(), "127.0.0.1"))).routes


def socket_paths(routes):
    return {route.path for route in routes if isinstance(route, WebSocketRoute)}


def guarded(routes):
    sockets = socket_paths(routes)
    for route in routes:
        if isinstance(route, WebSocketRoute):
            yield "WS", route.path_format
        elif not isinstance(route, Mount) and route.path not in sockets:
            for method in sorted(route.methods):
                if f"{method.replace('HEAD', 'GET')} {route.path_format}" not in OPEN:
                    yield method, route.path_format


def sign_in(hub, role, wanted="", **options):
    form = {"token": TOKENS.get(role, role), "next": wanted}
    return request(hub, "POST", "/sign-in", data=form, **options)


def test_only_static_files_are_mounted_outside_the_route_table(routes):
    assert [route.path for route in routes if isinstance(route, Mount)] == ["/static"]
    assert {f"{method} {path}" for method, path in guarded(routes)} > SENDING


def test_a_plain_request_to_a_socket_is_only_told_to_upgrade(hub, routes):
    for path in socket_paths(routes):
        for role in (None, "admin"):
            assert status_of(hub, "GET", path, bearer(role)) == 426
            assert status_of(hub, "POST", path, bearer(role)) == 405


@pytest.mark.parametrize("how", ["token", "cookie"])
def test_every_route_lets_in_its_role_and_no_other(hub, routes, how):
    if how == "token":
        callers = {role: bearer(TOKENS.get(role)) for role in (None, "wrong", *TOKENS)}
    else:
        callers = {role: cookie_of(sign_in(hub, role)) for role in ("admin", "operator", "read")}
    faults = []
    for method, path in guarded(routes):
        for role, headers in callers.items():
            # Each guess is new and from a new address, so that none is slowed down.
            guess = {**bearer(secrets.token_hex()), **from_elsewhere()} if role == "wrong" else {}
            status = status_of(hub, method, path.replace("{id}", "x"), headers | guess)
            if role_for(method, path) in GRANTS.get(role, ()):
                right = status not in (303, 401, 403) and status < 500
            else:
                right = status == (403 if role in TOKENS else 303 if path in VIEWS else 401)
            if not right:
                faults.append((method, path, role, status))
    assert faults == []


def test_no_route_serves_another_site_s_page_that_rides_on_the_cookie(hub, routes):
    headers = {**cookie_of(sign_in(hub, "admin")), "Origin": "http://127.0.0.1:1"}
    for method, path in guarded(routes):
        assert status_of(hub, method, path.replace("{id}", "x"), headers) == 403, path


@pytest.mark.parametrize("path", ["/healthz", "/sign-in", "/static/app.js"])
def test_what_needs_no_token(hub, path):
    assert status_of(hub, "GET", path, {}) == 200


@pytest.mark.parametrize("path", ["%2e%2e/pyproject.toml", "..%2fpyproject.toml", "a%00", "css"])
def test_static_files_stay_inside_their_folder(hub, path):
    assert status_of(hub, "GET", f"/static/{path}", {}) == 404


def test_a_refusal_says_what_is_expected(hub):
    unknown = request(hub, "GET", "/api/live")
    assert unknown.json() == {"error": "a token is needed; send Authorization: Bearer TOKEN"}
    assert unknown.headers["www-authenticate"] == "Bearer"
    lesser = request(hub, "GET", "/api/live", headers=bearer("ingest"))
    assert lesser.json() == {"error": "this token may only send; this needs the read role"}


@pytest.mark.parametrize(
    "header",
    [b"Bearer", b"Bearer admin-Zq8", b"Bearer \xff\xfe", b"Basic admin-Zq81", b"admin-Zq81"],
)
def test_a_token_that_is_nearly_right_is_wrong(hub, header):
    assert status_of(hub, "GET", "/api/live", {"Authorization": header}) == 401


def test_a_token_works_from_any_origin_and_under_any_name(hub):
    headers = {"Authorization": f"bearer {TOKENS['read']}", "Origin": "https://app.example"}
    assert status_of(hub, "GET", "/api/live", {**headers, "Host": "hub.example"}) == 200


def test_signing_in_leads_back_to_the_wanted_page_and_signing_out_ends_it(hub):
    with browser(hub.url, follow_redirects=True) as client:
        form = client.get("/runs/a-1?tab=events")
        assert form.url.path == "/sign-in"
        wanted = re.search(r'name="next" value="(.*?)"', form.text)[1]
        page = client.post("/sign-in", data={"token": TOKENS["read"], "next": wanted})
        assert str(page.url) == f"{hub.url}/runs/a-1?tab=events"
        assert 'data-role="read"' in page.text
        assert client.post("/sign-out").url.path == "/sign-in"
        assert client.get("/api/live").status_code == 401


@pytest.mark.parametrize("token", ["", "wrong", "ingest"])
def test_a_token_that_cannot_read_gets_no_cookie(hub, token):
    answer = sign_in(hub, token)
    assert (answer.status_code, answer.headers.get("set-cookie")) == (401, None)
    assert 'role="alert"' in answer.text


def test_the_cookie_is_hidden_from_scripts_and_other_sites_and_holds_no_token(hub):
    cookie = sign_in(hub, "admin").headers["set-cookie"]
    assert set(cookie.split("; ")[1:]) == {"HttpOnly", "SameSite=lax", "Max-Age=2592000"}
    assert TOKENS["admin"] not in cookie


@pytest.mark.parametrize(
    "headers",
    [{"X-Forwarded-Proto": "https"}, {"Origin": "https://hub.example", "Host": "hub.example"}],
)
def test_the_cookie_is_secure_behind_tls(hub, headers):
    assert "; Secure" in sign_in(hub, "admin", headers=headers).headers["set-cookie"]


def test_a_program_can_ask_what_its_token_is(hub):
    def whoami(headers):
        return request(hub, "GET", "/api/whoami", headers=headers).json()

    nobody = {"secured": True, "name": None, "role": None, "sources": None}
    assert whoami({}) == nobody
    assert whoami(bearer("ingest")) == nobody | {"name": "ingest", "role": "ingest"}
    on_call = nobody | {"name": "on-call", "role": "operator"}
    assert whoami(bearer("on-call-token")) == whoami(cookie_of(sign_in(hub, "operator"))) == on_call
    assert whoami(bearer("wrong"))["error"].startswith("the token is wrong")


def test_another_site_cannot_sign_a_browser_in_or_out(hub):
    foreign = {"Origin": "https://other.example"}
    assert sign_in(hub, "admin", headers=foreign).status_code == 403
    assert status_of(hub, "POST", "/sign-out", foreign) == 403


@pytest.mark.parametrize(
    "wanted",
    [
        "https://other.example/",
        "//other.example",
        "/\\other.example",
        "javascript:alert(1)",
        "../other-app",
        "api/backup",
        "history\r\nSet-Cookie: a=b",
        '"><script>',
    ],
)
def test_next_leads_to_the_hub_s_own_pages_alone(hub, wanted):
    signed_in = sign_in(hub, "read", wanted)
    assert signed_in.headers["location"] == "./"
    path = f"/sign-in?{urlencode({'next': wanted})}"
    assert 'name="next" value=""' in request(hub, "GET", path).text
    assert request(hub, "GET", path, headers=cookie_of(signed_in)).headers["location"] == "./"


def test_pages_cannot_be_framed_cached_or_made_to_run_inline_scripts(hub):
    headers = request(hub, "GET", "/", headers=bearer("read")).headers
    policy = headers["content-security-policy"].split("; ")
    assert {"frame-ancestors 'none'", "script-src 'self'"} < set(policy)
    assert (headers["cache-control"], headers["x-content-type-options"]) == ("no-store", "nosniff")
    assert "access-control-allow-origin" not in headers


def test_no_token_reaches_the_log_or_the_data_folder(hub):
    for role, token in TOKENS.items():
        sign_in(hub, role)
        assert status_of(hub, "GET", f"/api/live?token={token}", {}) == 401
        assert status_of(hub, "WS", f"/ws/live?token={token}", {}) == 401
        status_of(hub, "WS", f"/ws/ingest?source=w&token={token}", bearer(role))
        status_of(hub, "GET", f"/{token}", bearer(role))
    hub.send([tool_start(run="logged", slowAfterMs=1)])
    hub.wait_for(lambda: "logged" in hub.log)
    written = hub.log.encode() + stored_bytes(hub)
    assert [token for token in TOKENS.values() if token.encode() in written] == []
    assert "ERROR" not in hub.log


def test_the_data_folder_and_its_files_are_private(hub):
    hub.send([tool_start()])
    with browser(hub.url) as client:
        assert client.get("/api/backup", headers=bearer("admin")).status_code == 200
    # The backup's scratch file goes a moment after its last byte is sent.
    hub.wait_for(lambda: not list(hub.data.glob("backup-*")))
    paths = [hub.data, *hub.data.rglob("*")]
    assert "history.db-wal" in {path.name for path in paths}
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []
