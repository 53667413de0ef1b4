"""Two teams on the hub that docs/guides/deploy.md sets up. Every part is real.

Their agents have the same name and source, so only the project tells them apart.
"""

import contextlib
import os
import signal
import ssl
import subprocess
import sys
from types import SimpleNamespace

import httpx2
import psutil
import pytest
import trustme
from playwright.sync_api import expect

from hub.testing import Hub
from tests.browser.agents import button, live_runs, needs
from tests.browser.chromium import DESKTOP
from tests.browser.conftest import PATIENCE_MS
from tests.cli.commands import clean_environment
from tests.deploy import guide
from tests.hubs import InProject
from tests.outputs.notify.receiver import Receiver
from tests.provider import SECRET, running_provider, sign_in_as
from tests.support import PATIENCE, ROOT, free_ports

ADMIN = "the-admin-token-of-this-test"
PEOPLE = {"ana": "billing", "ben": "support"}
ACCOUNTS = {
    name: {"email": f"{name}@example.com", "email_verified": True, "groups": [group]}
    for name, group in PEOPLE.items()
}
# Once approved, each agent's tool says so, and hangs until its input closes.
PYTHON_AGENT = """
import sys
from hub.client import Client

hub = Client(source="worker")

@hub.tool(needs_approval=True)
def deploy(to):
    print("deploying", flush=True)
    sys.stdin.read()

with hub.run("deployer"):
    deploy("billing-servers")
"""
NODE_AGENT = """
import { text } from "node:stream/consumers";
import { connect } from "./static/livehub.mjs";

const hub = connect({ source: "worker" });
async function deploy() {
  console.log("deploying");
  await text(process.stdin);
}
await hub.run({ agent: "deployer" }, (run) =>
  run.tool("deploy", { to: "support-servers" }, deploy, { needsApproval: true }),
);
await hub.flush(60000);
"""


def token_of(team):
    return f"the-ingest-token-of-{team}"


@pytest.fixture
def company(require, tmp_path):
    (port,) = free_ports(1)
    url = f"https://127.0.0.1:{port}"
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "authority.pem")
    certificate = authority.issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path(tmp_path / "fullchain.pem")
    certificate.private_key_pem.write_to_path(tmp_path / "key.pem")
    with contextlib.ExitStack() as stack:
        provider = stack.enter_context(running_provider(require("node")))
        provider.serve(url, accounts=ACCOUNTS)
        webhooks = {team: stack.enter_context(Receiver()) for team in PEOPLE.values()}
        filled = {
            "https://hub.example.com": url,
            "https://id.example.com": provider.issuer,
            'client-secret = "…"': f'client-secret = "{SECRET}"',
        }
        for team, receiver in webhooks.items():
            filled[f"https://{team}.example.com"] = receiver.url
            filled[f'{team}-agents"\ntoken = "…"'] = f'{team}-agents"\ntoken = "{token_of(team)}"'
        settings = tmp_path / "hub.toml"
        settings.write_text(guide.example("toml", filled | {"…": ADMIN}))
        flags = ("--config", settings, "--slow-default", "200ms", "--lost-after", "2m")
        hub = stack.enter_context(Hub(*flags, env={"HUB_TOKEN": ADMIN}))
        places = {
            "443": f"127.0.0.1:{port}",
            "/etc/ssl/livehub": tmp_path,
            "http://127.0.0.1:8700": hub.url,
        }
        server = guide.example("nginx", places)
        stack.enter_context(guide.running_nginx(require("nginx"), tmp_path, port, server))
        yield SimpleNamespace(
            url=url,
            hub=hub,
            settings=settings,
            webhooks=webhooks,
            authority=str(tmp_path / "authority.pem"),
        )


class Team:
    """A project, with its agent's process, its person's browser and its webhook."""

    def __init__(self, company, person, command, browser, stack):
        self.name, self.email = PEOPLE[person], f"{person}@example.com"
        self.url = f"{company.url}/p/{self.name}"
        self.project = InProject(company.hub, self.name)
        self._webhook = company.webhooks[self.name]
        self._folder = company.hub.data / "projects" / self.name
        env = clean_environment() | {
            "HUB_URL": self.url,
            "HUB_TOKEN": token_of(self.name),
            "HUB_CONTROL": "1",
            "SSL_CERT_FILE": company.authority,
            "NODE_EXTRA_CA_CERTS": company.authority,
        }
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.agent = stack.enter_context(subprocess.Popen(command, cwd=ROOT, env=env, **pipes))
        stack.callback(self.agent.kill)
        context = stack.enter_context(browser.new_context(**DESKTOP, ignore_https_errors=True))
        context.set_default_timeout(PATIENCE_MS)
        self.page = context.new_page()
        self.page.goto(company.url)
        sign_in_as(self.page, person)
        expect(button(self.page, f"Signed in as {self.email}")).to_be_visible()

    def run(self):
        (run,) = Hub.wait_for(lambda: self.project.get("/api/runs")["runs"], PATIENCE)
        return self.project.get(f"/api/runs/{run['id']}")

    def connections(self):
        return {each.laddr for each in psutil.Process(self.agent.pid).net_connections()}

    def heard(self):
        """The alerts that its webhook got, each signed with this project's own secret."""
        secret = (self._folder / "webhook-secret").read_text().strip()
        once_each = {request.id: request for request in self._webhook.requests}
        return [request.verified(secret)["alert"] for request in once_each.values()]

    def approve(self):
        button(needs(self.page), "Approve").click()
        assert self.agent.stdout.readline() == "deploying\n"
        (alert,) = Hub.wait_for(self.heard, PATIENCE)
        assert (alert["kind"], alert["state"]) == ("tool_slow", "firing")
        assert alert["link"].startswith(f"{self.url}/runs/{self.run()['id']}")


def assert_kept_apart(company, own, other):
    expect(own.page.get_by_role("status").filter(has_text="Connected")).to_be_visible()
    expect(live_runs(own.page)).to_have_count(1)
    expect(own.page.locator("main")).to_contain_text(f"{own.name}-servers")
    assert other.name not in own.page.content()

    theirs = f"api/runs/{other.run()['id']}"
    cookies = {cookie["name"]: cookie["value"] for cookie in own.page.context.cookies(own.url)}
    trusting = ssl.create_default_context(cafile=company.authority)
    with httpx2.Client(verify=trusting, trust_env=False, timeout=PATIENCE, cookies=cookies) as http:
        listed = http.get(f"{company.url}/api/projects").json()["projects"]
        assert [project["name"] for project in listed] == [own.name]
        for url in (other.url, own.url):
            assert http.get(f"{url}/{theirs}").status_code == 404
            answer = http.post(f"{url}/{theirs}/commands", json={"action": "cancel"})
            assert answer.status_code == 404
        agent = {"Authorization": f"Bearer {token_of(own.name)}"}
        assert http.post(f"{other.url}/api/events", json=[], headers=agent).status_code == 404


def test_each_sees_and_commands_only_its_own_through_a_reload_and_a_crash(
    company, browser, require
):
    hub = company.hub
    with contextlib.ExitStack() as stack:
        billing = Team(company, "ana", [sys.executable, "-c", PYTHON_AGENT], browser, stack)
        node = [require("node"), "--input-type=module", "-e", NODE_AGENT]
        support = Team(company, "ben", node, browser, stack)
        teams = (billing, support)

        def assert_both_kept_apart():
            assert_kept_apart(company, billing, support)
            assert_kept_apart(company, support, billing)

        for team in teams:
            Hub.wait_for(lambda team=team: team.run()["status"] == "waiting", PATIENCE)
            # A project that was still empty opened at Connect.
            team.page.goto(company.url)
            expect(team.page).to_have_url(f"{team.url}/")
        assert_both_kept_apart()

        connections = [team.connections() for team in teams]
        company.settings.write_text(company.settings.read_text() + "[projects.research]\n")
        os.kill(hub.pid, signal.SIGHUP)
        Hub.wait_for(lambda: len(hub.get("/api/projects")["projects"]) == 4, PATIENCE)
        billing.approve()
        assert all(connections) and [team.connections() for team in teams] == connections
        assert (support.run()["status"], support.heard()) == ("waiting", [])
        assert_both_kept_apart()

        hub.kill()
        for team in teams:
            expect(team.page.get_by_text("The hub cannot be reached")).to_be_visible()
        hub.start()
        assert_both_kept_apart()
        support.approve()

        for team in teams:
            team.agent.stdin.close()
            assert team.agent.wait(PATIENCE) == 0
            Hub.wait_for(lambda team=team: len(team.heard()) >= 2, PATIENCE)
            run = team.run()
            assert run["status"] == "completed"
            heard = [(alert["run"], alert["state"]) for alert in team.heard()]
            assert heard == [(run["id"], "firing"), (run["id"], "resolved")]
            entries = team.project.get("/api/audit")["entries"]
            done = [(each["by"], each["action"]) for each in entries if each["action"] != "reload"]
            assert done == [(team.email, "command.approve"), (team.email, "sign_in")]
        assert hub.get("/api/runs")["runs"] == []
        assert "Traceback" not in hub.log
