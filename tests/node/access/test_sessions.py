"""A browser's session: what its cookie proves, and that signing out ends it for good."""

import asyncio
import time

import httpx2
import pytest
from msgspec.structs import replace

from hub.engine import records, sign_outs
from hub.log import UnavailableError
from hub.node.access import sessions
from hub.settings import Settings
from hub.settings.members import Member, Oidc
from hub.settings.tokens import Grant, Token
from tests.engine.bench import Bench
from tests.node.apps import running_app
from tests.node.clients import cookie_of, named_tokens, request, status_of
from tests.node.projects.company import secret, start_with, two_teams

ANA, BEN = Token("ana", "one", "operator"), Token("ben", "two", "operator")
OIDC = Oidc("https://id.example", "livehub", "secret")
MEMBERS = [Member(Grant("read"), email="*@work.example"), Member(Grant("admin"), group="sre")]
PERSON = sessions.Person("ana@work.example", True, ())


def name_in(cookie, *tokens, oidc=OIDC):
    signed_in = sessions.read(cookie, tokens, oidc, MEMBERS)
    return signed_in and signed_in.caller and signed_in.caller.name


def sign_in(hub, token, prefix=""):
    return cookie_of(request(hub, "POST", f"{prefix}/sign-in", data={"token": token}))


def test_a_session_ends_with_its_secret_or_its_time(monkeypatch):
    of_token, of_person = sessions.for_token(ANA), sessions.for_person(PERSON, OIDC, MEMBERS)
    assert (name_in(of_token, BEN, ANA), name_in(of_person)) == ("ana", "ana@work.example")
    for others in (BEN, Token("ana", "new", "operator"), Token("ana", "one", "admin")):
        assert name_in(of_token, others) is None
    for other in (None, Oidc("https://id.example", "livehub", "new")):
        assert name_in(of_person, oidc=other) is None
    now = time.time()
    monkeypatch.setattr(time, "time", lambda: now + sessions.PERSON_SECONDS + 1)
    assert (name_in(of_token, ANA), name_in(of_person)) == ("ana", None)
    monkeypatch.setattr(time, "time", lambda: now + sessions.TOKEN_SECONDS + 1)
    assert name_in(of_token, ANA) is None


def test_a_changed_cookie_is_refused():
    claim, _, signature = sessions.for_token(ANA).partition(".")
    session = sessions.unpack(claim, sessions.Session)
    changes = [{"name": "ben"}, {"id": "new"}, {"expires_at": 2**50}, {"person": PERSON}]
    forged = [f"{sessions.pack(replace(session, **change))}.{signature}" for change in changes]
    for cookie in (*forged, claim, f"{claim}.é", "", ".", "é", "admin.9999999999.abc"):
        assert name_in(cookie, ANA, BEN) is None


def test_a_token_s_holder_cannot_make_a_longer_session(monkeypatch):
    with monkeypatch.context() as own_signer:
        own_signer.setattr(sessions, "TOKEN_SECONDS", 10 * sessions.TOKEN_SECONDS)
        cookie = sessions.for_token(ANA)
    assert name_in(cookie, ANA) is None


def test_an_address_that_only_looks_the_same_is_no_member():
    assert replace(PERSON, email="Ana@WORK.example").as_caller(MEMBERS)
    assert not replace(PERSON, email="ana@wor\N{KELVIN SIGN}.example").as_caller(MEMBERS)


@pytest.mark.process
def test_a_copied_cookie_is_refused_after_signing_out_and_after_a_kill(start_hub):
    hub = start_hub("--token", "root-token")
    ended, other = sign_in(hub, "root-token"), sign_in(hub, "root-token")
    assert status_of(hub, "POST", "/sign-out", ended) == 303
    for restart in (hub.kill, hub.stop, None):
        assert status_of(hub, "GET", "/api/live", ended) == 401
        assert status_of(hub, "WS", "/ws/live", ended) == 401
        assert status_of(hub, "GET", "/api/live", other) == 200
        if restart:
            restart()
            hub.start()


def test_a_damaged_default_locks_nobody_out_and_lets_no_ended_session_in(start_hub, tmp_path):
    flags = named_tokens(tmp_path, ana="role = 'read'\nprojects = ['billing']\n[projects.billing]")
    hub = start_hub("--token", "root-token", *flags)
    before, staying = (sign_in(hub, "ana-token", "/p/billing") for _ in range(2))
    status_of(hub, "POST", "/p/billing/sign-out", before)
    hub.stop()
    (hub.data / "history.db").write_bytes(b"Not a database")
    hub.start()
    ended, kept = sign_in(hub, "ana-token"), sign_in(hub, "ana-token")
    assert status_of(hub, "POST", "/sign-out", ended) == 303
    cookies = before, ended, staying, kept
    statuses = [status_of(hub, "GET", "/p/billing/api/live", cookie) for cookie in cookies]
    assert statuses == [401, 401, 200, 200]


def test_a_person_is_refused_by_name_and_not_as_a_token(start_hub, tmp_path):
    oidc = "oidc = {issuer = 'https://id.example', client-id = 'livehub', client-secret = 'secret'}"
    members = "members = [{email = '*@work.example', role = 'read', projects = ['billing']}]"
    hub = start_with(start_hub, tmp_path, two_teams(f"{oidc}\n{members}"))
    name = sign_in(hub, secret("root"))["Cookie"].partition("=")[0]
    cookie = {"Cookie": f"{name}={sessions.for_person(PERSON, OIDC, MEMBERS)}"}

    def refusal(path):
        return request(hub, "GET", path, headers=cookie).json()["error"]

    assert (
        refusal("/api/runs") == f"ana@work.example has no role in default; use {hub.url}/p/billing"
    )
    assert refusal("/p/billing/api/audit").startswith("ana@work.example may only read;")
    assert refusal("/p/search/api/runs") == "there is no such project, or you may not see it"
    status_of(hub, "POST", "/sign-out", cookie)
    assert refusal("/p/billing/api/runs") == "this session has ended; sign in again"


async def test_a_sign_out_in_an_outage_says_so_and_is_stored_afterwards(tmp_path, monkeypatch):
    async def fail(data):
        raise UnavailableError("the disk is full")

    async with (
        running_app(Settings(data=tmp_path, token="root-token")) as (app, node),
        httpx2.AsyncClient(transport=httpx2.ASGITransport(app), base_url="http://hub") as client,
    ):
        copied = cookie_of(await client.post("/sign-in", data={"token": "root-token"}))
        with monkeypatch.context() as outage:
            outage.setattr(node.open_projects["default"].pipeline.log, "append", fail)
            answer = await client.post("/sign-out")
        assert (answer.status_code, list(client.cookies)) == (503, [])
        while (await client.get("/api/live", headers=copied)).status_code != 401:
            await asyncio.sleep(0.05)


def test_memory_is_bounded_and_no_ended_session_returns(monkeypatch):
    monkeypatch.setattr(sign_outs, "MAX_SESSIONS_A_NAME", 3)
    bench = Bench()
    state = bench.engine.state
    later = state.now + 60_000
    for n in range(10):
        bench.apply(records.SignOut("ana", f"s{n}", later + n))
    assert len(state.sign_outs["ana"].sessions) == 3
    assert all(sign_outs.has_ended(state, "ana", f"s{n}", later + n) for n in range(10))
    assert not sign_outs.has_ended(state, "ana", "newer", later + 8)
    assert not sign_outs.has_ended(state, "ben", "older", later)
    bench.advance(120_000)
    bench.apply(records.SignOut("ben", "s", later + 600_000))
    assert list(state.sign_outs) == ["ben"]
