"""The page of a hub with several projects, behind a real nginx under /hub/."""

import json
import re
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.browser.agents import Agent, asking, button, commands, forgive, live_runs, needs
from tests.browser.chromium import DESKTOP, PHONE
from tests.deploy import guide
from tests.hubs import InProject
from tests.support import call, free_ports

ADMIN = "the-admin-token-of-this-test"
LONG = "customer-support-europe-and-middle-east"
SETTINGS = f"""
tokens = [
  {{name = "ana", token = "token-of-ana", role = "operator", projects = ["billing"]}},
  {{name = "ben", token = "token-of-ben", role = "read", projects = ["billing", "{LONG}"]}},
]
[projects.billing]
[projects.{LONG}]
"""


@pytest.fixture
def company(start_hub, require, tmp_path, page):
    """The hub is not told of the prefix, so only relative addresses work."""
    settings = tmp_path / "hub.toml"
    settings.write_text(SETTINGS)
    hub = start_hub("--token", ADMIN, "--config", settings)
    (port,) = free_ports(1)
    server = f"server {{ listen 127.0.0.1:{port}; {guide.location('/hub', hub.url + '/')} }}"

    def reload(text):
        settings.write_text(text)
        as_admin(hub, "POST", "/api/reload")

    with guide.running_nginx(require("nginx"), tmp_path, port, server):
        yield SimpleNamespace(
            url=f"http://127.0.0.1:{port}/hub",
            billing=InProject(hub, "billing"),
            support=InProject(hub, LONG),
            reload=reload,
        )
        page.goto("about:blank")


def as_admin(hub, method, path, **options):
    headers = {"Authorization": f"Bearer {ADMIN}"}
    call(hub, method, path, headers=headers, **options).raise_for_status()


def sign_in(page, url, token):
    page.goto(url)
    page.get_by_label("Token").fill(token)
    button(page, "Sign in").click()


def rows(page, table):
    return page.get_by_role("table", name=table).locator("tbody tr")


def test_a_whole_visit_stays_inside_the_project(company, page, complaints):
    agent = asking(company.billing, "biller", {"command": "refund"})
    Agent(company.support, "helper").send("run_start")
    home = f"{company.url}/p/billing"
    requested = []
    sign_in(page, company.url, "token-of-ana")
    expect(page).to_have_url(f"{home}/")
    page.on("request", lambda request: requested.append(request.url))
    expect(page).to_have_title("(1) Live · billing · Livehub")
    expect(button(page, "Signed in as ana")).to_be_visible()
    expect(live_runs(page)).to_have_text([re.compile("biller")])
    button(needs(page), "Approve").click()
    assert company.billing.wait_for(lambda: commands(agent))[0]["by"] == "ana"

    page.goto(f"{home}/runs/{agent.url.rpartition('/')[2]}")
    with page.expect_download() as download:
        page.locator("a[download]").click()
    assert "refund" in json.dumps(json.loads(download.value.path().read_text()))
    views = page.get_by_role("navigation", name="Views").get_by_role("link")
    for view in views.all():
        view.click()
        expect(view).to_have_attribute("aria-current", "page")
        expect(page.locator(".loading")).to_have_count(0)
        links = page.evaluate("[...document.links].map((link) => link.href)")
        assert [link for link in links if not link.startswith(f"{home}/")] == []
    expect(page.locator("pre").filter(has_text=f'Client("{home}")')).to_be_visible()
    outside = {url for url in requested if not url.startswith((f"{home}/", "data:"))}
    assert outside <= {f"{company.url}/api/projects"}

    button(page, "Sign out").click()
    expect(page).to_have_url(f"{company.url}/sign-in?next=p%2Fbilling%2Fconnect")
    sign_in(page, page.url, "token-of-ana")
    expect(page).to_have_url(f"{home}/connect")
    forgive(complaints, "401")


@pytest.mark.parametrize("device", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_one_screen_shows_which_projects_need_attention(company, page):
    sign_in(page, f"{company.url}/projects", "token-of-ben")
    expect(page).to_have_url(f"{company.url}/p/billing/projects")
    projects = rows(page, "Projects")
    expect(projects).to_contain_text(["Nothing needs you"] * 2)

    page.mouse.move(0, 0)
    Agent(company.support, "helper").send("error.fatal", error="Out of credit")
    expect(projects.first).to_contain_text(re.compile(f"{LONG}.*Needs attention"))
    expect(page.get_by_title("Switch project")).to_contain_text("+1")
    projects.first.click()
    expect(page).to_have_url(f"{company.url}/p/{LONG}/")
    expect(needs(page)).to_contain_text("Out of credit")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    expect(button(page, "Signed in as ben")).to_be_in_viewport(ratio=1)

    (alert,) = company.support.get("/api/live")["alerts"]
    as_admin(company.support, "POST", f"/api/alerts/{alert['id']}/acknowledge")
    page.get_by_title("Switch project").click()
    expect(projects).to_contain_text(["Nothing needs you"] * 2)


def test_a_page_follows_a_reload_that_changes_its_access(company, page, complaints):
    sign_in(page, f"{company.url}/p/{LONG}/history", "token-of-ben")
    expect(page.get_by_role("status").filter(has_text="Connected")).to_be_visible()
    company.reload(SETTINGS.replace(f', "{LONG}"]', "]"))
    expect(page).to_have_url(re.compile("/hub/p/billing/"))

    refusals = []
    for name in (LONG, "no-such-project"):
        assert page.goto(f"{company.url}/p/{name}/runs/a-1").status == 404
        refusals.append(page.locator("main").inner_html())
    assert refusals[0] == refusals[1]
    page.get_by_role("link", name="Go to your projects").click()
    expect(page).to_have_url(re.compile("/hub/p/billing/"))
    forgive(complaints, "404")


def test_a_project_that_is_down_says_why_and_shows_no_counts(start_hub, page, complaints, tmp_path):
    folder = tmp_path / "data" / "projects" / "billing"
    folder.mkdir(parents=True)
    (folder / "history.db").write_text("not a database " * 100)
    (tmp_path / "hub.toml").write_text("[projects.billing]\n")
    hub = start_hub("--config", tmp_path / "hub.toml", data=tmp_path / "data")
    page.goto(f"{hub.url}/p/billing/")
    expect(page.get_by_role("alert")).to_contain_text("This project is unavailable")
    page.get_by_title("Switch project").click()
    down = rows(page, "Projects").first
    expect(down).to_contain_text(re.compile("billing.*Unhealthy.*files cannot be used"))
    expect(down.locator(".number")).to_have_text(["–"] * 3)
    page.goto("about:blank")
    forgive(complaints, "503")


def test_an_admin_reads_the_project_s_audit_log(company, page, complaints):
    agent = asking(company.billing, "biller", {})
    run = agent.url.rpartition("/")[2]
    ana = {"Authorization": "Bearer token-of-ana"}
    denial = {"action": "deny", "waitId": "w"}
    path = f"/api/runs/{run}/commands"
    call(company.billing, "POST", path, headers=ana, json=denial).raise_for_status()
    silence = {"matchers": {"kind": "*"}, "durationMs": 10**6}
    as_admin(company.support, "POST", "/api/silences", json=silence)

    sign_in(page, f"{company.url}/p/billing/", ADMIN)
    page.get_by_role("link", name="Audit", exact=True).click()
    entries = rows(page, "Audit log")
    expect(entries).to_contain_text(["Sign in", "Command: deny"])
    expect(entries).to_have_count(2)
    page.get_by_role("link", name="ana", exact=True).click()
    expect(entries).to_have_count(1)
    entries.get_by_role("link", name=run).click()
    expect(page).to_have_url(f"{company.url}/p/billing/runs/{run}")

    page.context.clear_cookies()
    sign_in(page, f"{company.url}/p/billing/audit", "token-of-ana")
    expect(page.get_by_text("Only an admin can read the audit log")).to_be_visible()
    forgive(complaints, "401")


def test_what_the_browser_remembers_is_for_one_project(company, page):
    sign_in(page, f"{company.url}/p/billing/history", "token-of-ben")
    script = """async (value) => {
        const { remembered } = await import(new URL("static/lib/remembered.js", document.baseURI));
        return remembered("livehub.sound", value ?? undefined);
    }"""
    expect(button(page, "Sign out")).to_be_visible()
    page.evaluate(script, True)
    for name, is_on in ((LONG, False), ("billing", True)):
        page.goto(f"{company.url}/p/{name}/history")
        assert page.evaluate(script, None) is is_on


def test_one_person_on_a_laptop_never_meets_the_word(shared, page):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    asking(shared, "planner", {})
    page.goto(shared.url)
    for view in page.get_by_role("navigation", name="Views").get_by_role("link").all():
        view.click()
        expect(view).to_have_attribute("aria-current", "page")
        expect(page.locator(".loading")).to_have_count(0)
        assert "project" not in (page.title() + page.locator("body").aria_snapshot()).lower()
    assert [url for url in requested if "api/projects" in url] == []
