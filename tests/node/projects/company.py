"""A hub that several teams share, and a way to call it as one of them."""

import contextlib

from tests.support import call, socket

ROOT_TOKEN = "root-0123456789abcdefghij"


def secret(name):
    """Long enough never to wait behind wrong tokens."""
    return f"{name}-0123456789abcdefghij"


def token(name, role, *projects, more=""):
    listed = f"projects = {list(projects)}\n" if projects else ""
    return (
        f"[[tokens]]\nname = '{name}'\ntoken = '{secret(name)}'\nrole = '{role}'\n{listed}{more}\n"
    )


def two_teams(top="", billing="", search=""):
    return (
        f"{top}\n[projects.billing]\n{billing}\n[projects.search]\n{search}\n"
        + token("root", "admin")
        + token("ana", "admin", "billing")
        + token("sam", "admin", "search")
    )


def start_with(start_hub, folder, text, *flags, **options):
    path = folder / "hub.toml"
    path.write_text(text)
    hub = start_hub("--config", path, *flags, **options)
    hub.config = path
    return hub


def reload(hub, text):
    hub.config.write_text(text)
    return As(hub, "root").call("POST", "/api/reload")


class As:
    """The holder of a named token, or of none, at a project's address."""

    def __init__(self, hub, name, project=None):
        self.hub, self.prefix = hub, f"/p/{project}" if project else ""
        self.headers = {"Authorization": f"Bearer {secret(name)}"} if name else {}

    def call(self, method, path, **options):
        return call(self.hub, method, self.prefix + path, headers=self.headers, **options)

    def get(self, path, **params):
        return self.call("GET", path, params=params).raise_for_status().json()

    def post(self, path, body=None):
        return self.call("POST", path, json=body).raise_for_status().json()

    def send(self, *events, source="test"):
        answer = self.post(f"/api/events?source={source}", events)
        assert answer["rejected"] == []

    def run_ids(self):
        return sorted(run["runId"] for run in self.get("/api/runs")["runs"])

    @contextlib.contextmanager
    def socket(self, path):
        with socket(self.hub, self.prefix + path, additional_headers=self.headers) as ws:
            yield ws
