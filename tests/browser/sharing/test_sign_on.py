"""Single sign-on in a browser, against a real provider."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.agents import forgive
from tests.browser.sharing.test_access import proxy
from tests.node.clients import bearer, request
from tests.provider import running_provider, sign_in_as
from tests.support import event, free_ports

ROOT = "root-token-for-these-tests"
MEMBERS = """
[projects.billing]

[[members]]
group = "sre"
role = "operator"
projects = ["billing"]
"""


@pytest.fixture(scope="module")
def provider(require):
    with running_provider(require("node")) as provider:
        yield provider


@pytest.fixture
def settings(provider, tmp_path):
    (path := tmp_path / "hub.toml").write_text(provider.settings + MEMBERS)
    return path


@pytest.mark.parametrize("strip", [True, False])
def test_a_deep_link_survives_sign_in_behind_a_proxy(
    start_hub, provider, settings, page, complaints, strip
):
    (port,) = free_ports(1)
    url = f"http://127.0.0.1:{port}/hub"
    hub = start_hub("--token", ROOT, "--config", settings, "--public-url", url)
    provider.serve(url)
    events = [
        event("run_start", controls=["answer"]),
        event("wait_start", waitId="w", ask="approval"),
    ]
    request(hub, "POST", "/p/billing/api/events", json=events, headers=bearer(ROOT))
    (run,) = request(hub, "GET", "/p/billing/api/runs", headers=bearer(ROOT)).json()["runs"]
    link = f"{url}/p/billing/runs/{run['id']}"
    with proxy(hub, strip, port):
        page.goto(link)
        sign_in_as(page, "ana")
        expect(page).to_have_url(link)
        page.get_by_role("button", name="Approve").click()
        expect(page.get_by_role("list", name="Actions")).to_contain_text("By ana@example.com at")
        (cookie,) = (c for c in page.context.cookies() if c["name"].startswith("livehub"))
        assert (cookie["path"], cookie["httpOnly"]) == ("/hub", True)

        page.get_by_role("button", name="Sign out").click()
        expect(page.get_by_role("link", name="single sign-on")).to_be_visible()
        copied = {"Cookie": f"{cookie['name']}={cookie['value']}"}
        assert request(hub, "GET", "/p/billing/api/live", headers=copied).status_code == 401
        page.close()
    forgive(complaints, "401", "WebSocket connection")


def test_a_stranger_can_change_account_and_a_removed_member_s_page_leaves(
    start_hub, provider, settings, page, complaints
):
    hub = start_hub("--token", ROOT, "--config", settings)
    provider.serve(hub.url)
    page.goto(f"{hub.url}/p/billing/alerts")
    sign_in_as(page, "eve")
    expect(page.get_by_role("alert")).to_have_text(re.compile("eve@.* is not a member"))
    page.get_by_role("link", name="Use another account").click()
    page.get_by_label("Account").fill("ana")
    page.get_by_role("button", name="Continue").click()
    expect(page).to_have_url(f"{hub.url}/p/billing/alerts")
    expect(page.locator(".link-state")).to_have_text("Connected")

    settings.write_text(provider.settings + "[projects.billing]")
    request(hub, "POST", "/api/reload", headers=bearer(ROOT)).raise_for_status()
    expect(page.get_by_role("link", name="single sign-on")).to_be_visible()
    forgive(complaints, "401", "403", "WebSocket connection")
