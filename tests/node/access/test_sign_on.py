"""Single sign-on, against a real provider."""

import html
import re
from urllib.parse import parse_qs

import pytest
from websockets import ConnectionClosedError

from hub.settings import load_settings
from hub.wire.base import InvalidInputError
from tests.hubs import ThreadHub
from tests.node.clients import bearer, browser, request, status_of
from tests.provider import ACCOUNTS, running_provider
from tests.support import PATIENCE, event, socket

ROOT = "root-token-for-these-tests"
PROJECTS = "[projects.billing]\n[projects.search]\n"
SRE = '[[members]]\ngroup = "sre"\nrole = "operator"\nprojects = ["billing"]\n'
STAFF = '[[members]]\nemail = "*@Example.com"\nrole = "read"\nprojects = ["billing", "search"]\n'
SILENCE = {"matchers": {"kind": "*"}, "durationMs": 1000}


@pytest.fixture(scope="module")
def provider(require):
    with running_provider(require("node")) as provider:
        yield provider


@pytest.fixture(scope="module")
def shared(provider, tmp_path_factory):
    path = tmp_path_factory.mktemp("sign-on") / "hub.toml"
    path.write_text(provider.settings + PROJECTS + SRE + STAFF)
    with ThreadHub("--token", ROOT, "--config", path) as hub:
        yield hub


@pytest.fixture
def hub(shared, provider):
    provider.serve(shared.url)
    return shared


@pytest.fixture
def client(hub):
    with browser(hub.url) as client:
        yield client


def sign_in(provider, client, account="ana", start="/auth/login"):
    return client.get(provider.callback_for(client, account, start))


def assert_refused(client, answer, status, reason):
    assert answer.status_code == status
    assert reason in html.unescape(re.search('role="alert">(.*?)</p>', answer.text)[1])
    assert client.get("/api/projects").status_code == 401


def test_the_request_has_pkce_and_a_new_state_and_nonce_and_no_secret(hub, client):
    first, second = (
        parse_qs(client.get("/auth/login").headers["location"].partition("?")[2]) for _ in range(2)
    )
    for name in ("state", "nonce", "code_challenge"):
        assert first.pop(name) != second.pop(name)
    assert first == {
        "response_type": ["code"],
        "client_id": ["livehub"],
        "redirect_uri": [f"{hub.url}/auth/callback"],
        "scope": ["openid email groups"],
        "code_challenge_method": ["S256"],
    }


def test_the_way_back_from_another_site_works_and_its_cookies_are_guarded(provider, client):
    assert "SameSite=lax" in client.get("/auth/login").headers["set-cookie"]
    headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}
    answer = client.get(provider.callback_for(client, "ana"), headers=headers)
    attributes = set(answer.headers.get_list("set-cookie")[0].split("; ")[1:])
    assert attributes == {"HttpOnly", "SameSite=lax", "Max-Age=43200", "Path=/"}
    assert client.get(answer.next_request.url, headers=headers).status_code == 200


def test_each_member_gives_its_role_in_its_own_projects_alone(hub, provider, client):
    assert sign_in(provider, client).headers["location"] == "../p/billing/"
    identity = client.get("/p/billing/api/whoami").json()
    assert (identity["name"], identity["role"]) == ("ana@example.com", "operator")
    assert client.post("/p/billing/api/silences", json=SILENCE).json()["by"] == "ana@example.com"
    assert client.post("/p/search/api/silences", json=SILENCE).status_code == 403
    assert client.get("/p/search/api/live").status_code == 200
    assert client.get("/api/live").status_code == 403
    assert client.post("/p/billing/api/events", json=[event("run_start")]).status_code == 403
    client.post("/sign-out")

    def audited(prefix):
        answer = request(hub, "GET", f"{prefix}/api/audit?limit=3", headers=bearer(ROOT))
        return [(entry["by"], entry["action"]) for entry in answer.json()["entries"]]

    actions = ("sign_out", "silence.add", "sign_in")
    assert audited("/p/billing") == [("ana@example.com", action) for action in actions]
    assert audited("") == []


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ({"claims": {"iss": "https://other.example"}}, "iss"),
        ({"claims": {"aud": "another-client"}}, "aud"),
        ({"claims": {"exp": 1_000_000_000}}, "expired"),
        ({"claims": {"nonce": "another"}}, "nonce"),
        ({"claims": {"sub": "ben"}}, "sub does not match"),
        ({"fault": "signature"}, "bad_signature"),
        ({"fault": "unsigned"}, "not accepted"),
    ],
)
def test_a_wrong_id_token_is_refused(hub, provider, client, fault, reason):
    provider.serve(hub.url, **fault)
    assert_refused(client, sign_in(provider, client), 401, reason)


def test_only_the_browser_that_began_can_finish_and_only_once(hub, provider, client):
    callback = provider.callback_for(client, "ana")
    wrong_state = callback.copy_set_param("state", "another")
    assert_refused(client, client.get(wrong_state), 400, "expired")
    assert_refused(client, client.get(callback.copy_remove_param("state")), 400, "expired")
    with browser(hub.url) as other:
        assert_refused(other, other.get(callback), 400, "another browser")
        # Ana's code, in another browser's own attempt: its verifier does not fit.
        own = provider.callback_for(other, "eve")
        stolen = own.copy_set_param("code", callback.params["code"])
        assert_refused(other, other.get(stolen), 401, "invalid_grant")
    with browser(hub.url) as fresh:
        callback = provider.callback_for(fresh, "ana")
        assert [fresh.get(callback).status_code for _ in range(2)] == [303, 400]


def test_an_answer_from_another_issuer_is_refused(provider, client):
    callback = provider.callback_for(client, "ana").copy_set_param("iss", "https://other.example")
    assert_refused(client, client.get(callback), 401, "another issuer")


@pytest.mark.parametrize(
    ("account", "reason"),
    [
        (ACCOUNTS["eve"], "eve@elsewhere.example is not a member"),
        ({"email": "eve@example.com", "email_verified": False}, "not verified"),
        ({"email": "eve@example.com", "email_verified": "false"}, "not verified"),
        ({"email": "eve@example.com"}, "not verified"),
        (
            {"email": "eve@notexample.com", "email_verified": True, "groups": ["SRE"]},
            "not a member",
        ),
        ({"email": "eve@elsewhere.example@example.com", "email_verified": True}, "no e-mail"),
        ({"email": "admin", "groups": ["sre"]}, "no e-mail"),
        (None, "access_denied"),
    ],
)
def test_someone_who_matches_no_member_gets_403(hub, provider, client, account, reason):
    provider.serve(hub.url, accounts={"eve": account})
    answer = sign_in(provider, client, "eve")
    assert_refused(client, answer, 403, reason)
    again = html.unescape(re.search('href="(auth/login.*?)"', answer.text)[1])
    assert "prompt=login" in client.get(again).headers["location"]


def test_a_group_does_not_make_an_address_true(hub, provider, client):
    eve = {"email": "ana@example.com", "email_verified": False, "groups": ["sre"]}
    provider.serve(hub.url, accounts={"eve": eve})
    sign_in(provider, client, "eve")
    assert client.get("/api/whoami").json()["name"] == "ana@example.com (unverified)"
    assert client.get("/p/search/api/live").status_code == 404


def test_a_thousand_groups_fit_in_a_cookie(hub, provider, client):
    groups = [f"department-{n}" for n in range(1000)] + ["sre"]
    provider.serve(hub.url, accounts={"ana": ACCOUNTS["ana"] | {"groups": groups}})
    assert len(sign_in(provider, client).headers["set-cookie"]) < 2800
    assert client.get("/p/billing/api/whoami").json()["role"] == "operator"


@pytest.mark.parametrize("change", [{"rotate": True}, {"method": "client_secret_post"}])
def test_a_change_at_the_provider_needs_no_restart(hub, provider, client, change):
    assert sign_in(provider, client).status_code == 303
    provider.serve(hub.url, **change)
    with browser(hub.url) as other:
        assert sign_in(provider, other, "ben").status_code == 303
    assert client.get("/p/billing/api/live").status_code == 200


@pytest.mark.parametrize("fault", ["down", "maintenance"])
def test_a_provider_that_is_down_stops_only_new_sign_ins(hub, provider, client, fault):
    sign_in(provider, client)
    with browser(hub.url) as other:
        callback = provider.callback_for(other, "ben")
        provider.serve(hub.url, fault=fault)
        for address in (callback, "/auth/login"):
            assert_refused(other, other.get(address), 503, f"the provider at {provider.issuer}")
        assert other.post("/sign-in", data={"token": ROOT}).status_code == 303
        assert other.get("/p/billing/api/live").status_code == 200
    assert client.get("/p/billing/api/live").status_code == 200


@pytest.mark.parametrize(
    ("start", "page"),
    [
        ("/auth/login?next=p/search/runs/a-1%3Ftab%3Devents", "/p/search/runs/a-1?tab=events"),
        ("/p/search/auth/login?next=alerts", "/p/search/alerts"),
        ("/auth/login?next=//other.example", "/p/billing/"),
        ("/auth/login?next=https://other.example", "/p/billing/"),
        ("/auth/login?next=p/search/../../../other", "/p/search/"),
        ("/auth/login?next=p/search/history%3Fq%3D" + "x" * 5000, "/p/search/history"),
    ],
    ids=range(6),
)
def test_a_sign_in_leads_to_the_hub_s_own_pages_alone(hub, provider, client, start, page):
    assert sign_in(provider, client, start=start).next_request.url == hub.url + page


def test_attempts_in_several_tabs_all_work_and_do_not_pile_up(provider, client):
    callback = provider.callback_for(client, "ana")
    client.get("/auth/login")
    assert client.get(callback).status_code == 303
    for _ in range(6):
        client.get("/auth/login")
    assert len([cookie for cookie in client.cookies.jar if "_login_" in cookie.name]) == 4


def test_a_reload_changes_what_a_person_may_do_at_once(start_hub, provider, tmp_path):
    path = tmp_path / "hub.toml"

    def reload(*tables):
        path.write_text(provider.settings + PROJECTS + "".join(tables))
        request(hub, "POST", "/api/reload", headers=bearer(ROOT)).raise_for_status()

    path.write_text(provider.settings + PROJECTS + SRE + STAFF)
    hub = start_hub("--token", ROOT, "--config", path)
    provider.serve(hub.url)
    with browser(hub.url) as client:
        cookie = {"Cookie": sign_in(provider, client).headers["set-cookie"].partition(";")[0]}
    with socket(hub, "/p/search/ws/live", additional_headers=cookie) as held:
        reload(SRE)
        with pytest.raises(ConnectionClosedError, match="access has ended"):
            while True:
                held.recv(PATIENCE)
    assert status_of(hub, "GET", "/p/search/api/live", cookie) == 404
    assert status_of(hub, "GET", "/p/billing/api/live", cookie) == 200
    reload('[[members]]\ngroup = "staff"\nrole = "admin"\n')
    assert status_of(hub, "GET", "/p/search/api/audit", cookie) == 200
    reload()
    assert status_of(hub, "GET", "/p/billing/api/live", cookie) == 401
    # Signing out counts even then, for the day that the member comes back.
    status_of(hub, "POST", "/sign-out", cookie)
    reload(SRE)
    assert status_of(hub, "GET", "/p/billing/api/live", cookie) == 401


@pytest.mark.parametrize("at_start", [True, False])
def test_a_hub_with_a_provider_is_never_open(start_hub, provider, tmp_path, at_start):
    path = tmp_path / "hub.toml"
    path.write_text(provider.settings if at_start else "")
    hub = start_hub("--config", path)
    if not at_start:
        assert status_of(hub, "GET", "/auth/login", {}) == 404
        path.write_text(provider.settings)
        request(hub, "POST", "/api/reload").raise_for_status()
    assert status_of(hub, "GET", "/api/live", {}) == 401
    assert status_of(hub, "GET", "/api/live", bearer((hub.data / "token").read_text())) == 200


OIDC = '[oidc]\nissuer = "https://id.example"\nclient-id = "a"\nclient-secret = "b"\n'


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (OIDC.replace("https", "http"), "issuer: expected https://"),
        (OIDC.replace('example"', 'example/.well-known/openid-configuration"'), "issuer alone"),
        (OIDC.replace('client-secret = "b"', ""), "client-secret is required"),
        (PROJECTS + SRE, "need an .oidc. table"),
        (OIDC + SRE, "the member 'sre' names the project 'billing'"),
        (OIDC + PROJECTS + SRE + 'email = "*"', "either a group or an email"),
        (OIDC + PROJECTS + STAFF.replace("*@", "*"), "email: expected an address"),
        (OIDC + PROJECTS + SRE.replace("operator", "ingest"), "role: expected"),
    ],
    ids=range(8),
)
def test_a_mistake_in_the_settings_is_named(tmp_path, text, problem):
    (path := tmp_path / "hub.toml").write_text(text)
    with pytest.raises(InvalidInputError, match=problem):
        load_settings({"config": path}, {})
