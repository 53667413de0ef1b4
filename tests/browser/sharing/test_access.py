"""Signing in, roles, and a proxy's prefix."""

import re
import select
import socket
import socketserver
import threading
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

import httpx2
import pytest
from playwright.sync_api import expect
from websockets import ConnectionClosedError

from hub.node.access import sessions
from hub.settings.tokens import Token
from tests.browser.agents import Agent, forgive
from tests.support import socket as hub_socket

ADMIN, READER = "admin-token-for-this-test", "reader-token-for-this-test"


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.get_by_role("button", name="Sign in").click()


def test_a_reader_may_only_look_and_a_lost_session_leads_to_sign_in(start_hub, page, complaints):
    hub = start_hub("--token", ADMIN, "--read-token", READER)
    failure = Agent(hub, "planner").event("error.fatal", error="Out of credit")
    headers = {"Authorization": f"Bearer {ADMIN}"}
    httpx2.post(f"{hub.url}/api/events", json=failure, headers=headers).raise_for_status()

    page.goto(f"{hub.url}/alerts")
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_be_visible()
    sign_in(page, READER)
    expect(page.get_by_role("button", name="Acknowledge")).to_be_disabled()

    page.get_by_role("button", name="Sign out").click()
    sign_in(page, ADMIN)
    page.get_by_role("button", name="Acknowledge").click()
    expect(page.get_by_role("button", name="Acknowledged")).to_be_visible()

    page.get_by_role("link", name="Connect", exact=True).click()
    expect(page.get_by_text("HUB_TOKEN")).to_be_visible()
    page.context.clear_cookies()
    sign_in(page, ADMIN)
    expect(page).to_have_url(f"{hub.url}/connect")
    forgive(complaints, "401")


def test_signing_out_ends_every_tab_and_socket_at_once(start_hub, page, complaints, tmp_path):
    # However long the test takes, the wait must raise no alert.
    settings = tmp_path / "hub.toml"
    settings.write_text('[[rules]]\nkind = "input_needed"\nafter = "1h"\n')
    hub = start_hub("--token", ADMIN, "--read-token", READER, "--config", settings)
    steerable = Agent(hub, "planner").send("run_start", controls=["cancel", "answer"])
    steerable.send("wait_start", waitId="w", ask="approval", reason="May I?")
    wrong = {"Authorization": "Bearer wrong"}
    httpx2.post(f"{hub.url}/api/events?source=laptop", json=[], headers=wrong)

    page.goto(f"{hub.url}/history?q=bob@example.com")
    sign_in(page, READER)
    expect(page.get_by_role("searchbox")).to_have_value("bob@example.com")
    page.goto(f"{hub.url}/connect/?with=curl")
    expect(page).to_have_url(f"{hub.url}/connect?with=curl")
    expect(page.get_by_role("list", name="Refused events")).to_contain_text(
        re.compile("laptop.*the token is wrong")
    )

    other = page.context.new_page()
    other.goto(hub.url)
    expect(other.get_by_role("group", name="Approval")).to_contain_text("May I?")
    expect(other.get_by_role("button", name=re.compile("Approve|Cancel|Review"))).to_have_count(0)
    other.keyboard.press("p")
    (cookie,) = page.context.cookies()
    headers = {"Cookie": f"{cookie['name']}={cookie['value']}"}
    with (
        hub_socket(hub, "/ws/alerts", additional_headers=headers) as held,
        httpx2.stream("GET", f"{hub.url}/api/alerts/stream", headers=headers) as stream,
    ):
        page.get_by_role("button", name="Sign out").click()
        expect(other.get_by_label("Token")).to_be_visible()
        assert_is_closed(held)
        assert b"data:" not in stream.read()
    forgive(complaints, "401", "WebSocket connection")


def test_an_operator_steers_runs_under_its_own_name(start_hub, page, tmp_path):
    token, settings = "operator-token-for-this-test", tmp_path / "hub.toml"
    settings.write_text(f'[[tokens]]\nname = "on-call"\ntoken = "{token}"\nrole = "operator"\n')
    hub = start_hub("--token", ADMIN, "--config", settings)
    agent = Agent(hub, "planner").send("run_start", controls=["answer"])
    page.goto(agent.send("wait_start", waitId="w", ask="approval").url)
    sign_in(page, token)
    page.get_by_role("button", name="Approve").click()
    expect(page.get_by_role("list", name="Actions")).to_contain_text("By on-call at")


def test_a_socket_ends_with_its_cookie(start_hub, monkeypatch):
    hub = start_hub("--token", ADMIN)
    (name,) = httpx2.post(f"{hub.url}/sign-in", data={"token": ADMIN}).cookies
    monkeypatch.setattr(sessions, "TOKEN_SECONDS", 3)
    cookie = f"{name}={sessions.for_token(Token('admin', ADMIN, 'admin'))}"
    with hub_socket(hub, "/ws/live", additional_headers={"Cookie": cookie}) as held:
        assert_is_closed(held)


def assert_is_closed(held):
    deadline = time.monotonic() + 30
    with pytest.raises(ConnectionClosedError, match="access has ended"):
        while time.monotonic() < deadline:
            held.recv(30)


@contextmanager
def proxy(hub, strip, port=0):
    """Serves the hub under /hub/, and nothing outside it."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            upstream = socket.create_connection(("127.0.0.1", urlsplit(hub.url).port))
            with upstream, suppress(OSError):
                while True:
                    ready = select.select([self.request, upstream], [], [])[0][0]
                    data = ready.recv(65536)
                    if not data or re.match(rb"(GET|POST) /(?!hub/)", data):
                        return
                    if ready is upstream:
                        self.request.sendall(data)
                    else:
                        upstream.sendall(
                            re.sub(rb"^(\w+) /hub/", rb"\1 /", data) if strip else data
                        )

    with socketserver.ThreadingTCPServer(("127.0.0.1", port), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}/hub"
        finally:
            server.shutdown()


@pytest.mark.parametrize("strip", [True, False])
def test_pages_sockets_and_links_work_under_a_prefix(start_hub, page, strip):
    hub = start_hub(*([] if strip else ["--public-url", "http://127.0.0.1/hub"]))
    agent = Agent(hub, "planner").send("llm_start")
    with proxy(hub, strip) as url:
        page.goto(f"{url}/")
        page.get_by_role("link", name="planner").click()
        expect(page).to_have_url(re.compile(f"^{url}/runs/"))
        page.reload()
        expect(page.locator(".link-state")).to_have_text("Connected")
        agent.send("token", content="Through the proxy")
        expect(page.get_by_text("Through the proxy").first).to_be_visible()
        page.get_by_role("link", name="Connect", exact=True).click()
        expect(page.locator("pre").last).to_contain_text(f'Client("{url}")')
        page.close()
