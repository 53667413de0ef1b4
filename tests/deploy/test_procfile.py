"""The Procfile under honcho, as on a dyno: a port from outside, and a disk that does not last."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import httpx2

from hub.testing import Hub
from tests.cli.commands import clean_environment
from tests.cluster.servers import Nats
from tests.support import PATIENCE, ROOT, call, free_ports, tool_start

TOKEN = "the-admin-token-of-this-test"
SIGNED_IN = {"Authorization": f"Bearer {TOKEN}"}
WARNING = "disk is emptied"


@contextlib.contextmanager
def dyno(home, **variables):
    home.mkdir()
    (port,) = free_ports(1)
    tools = Path(sys.executable).parent
    env = clean_environment() | {
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "XDG_DATA_HOME": str(home),
        "DYNO": "web.1",
        "PORT": str(port),
        "WEB_CONCURRENCY": "4",
        "HUB_HOST": "127.0.0.1",
        "HUB_TOKEN": TOKEN,
        **variables,
    }
    hub = SimpleNamespace(url=f"http://127.0.0.1:{port}", output=home / "output")

    def is_well():
        assert process.poll() is None, hub.output.read_text()
        with contextlib.suppress(httpx2.TransportError):
            return call(hub, "GET", "/healthz").status_code == 200

    command = [sys.executable, "-m", "honcho", "--env", os.devnull, "start"]
    with (
        hub.output.open("w") as output,
        subprocess.Popen(command, cwd=ROOT, env=env, stdout=output, stderr=output) as process,
    ):
        try:
            Hub.wait_for(is_well, PATIENCE)
            yield hub
        finally:
            process.terminate()


def test_it_serves_behind_a_router_and_says_that_the_disk_will_not_last(tmp_path):
    router = {"Host": "app.example", "Origin": "https://app.example"}
    router |= {"X-Forwarded-Proto": "https", "X-Forwarded-For": "203.0.113.9"}
    with dyno(tmp_path / "dyno") as hub:
        assert call(hub, "GET", "/api/live", headers=router).status_code == 401
        answer = call(hub, "POST", "/sign-in", headers=router, data={"token": TOKEN})
        assert answer.status_code == 303
        assert "Secure" in answer.headers["set-cookie"]
    assert WARNING in hub.output.read_text()
    assert TOKEN not in hub.output.read_text()


def test_with_nats_a_new_dyno_has_the_runs_of_the_last(require, tmp_path):
    settings = tmp_path / "hub.toml"
    settings.write_text('nats-max-size = "300MB"\n[projects.billing]\n')
    with Nats(require("nats-server"), tmp_path / "nats") as nats:
        variables = {"HUB_NATS": nats.url, "HUB_CONFIG": str(settings)}
        with dyno(tmp_path / "first", **variables) as hub:
            sent = call(hub, "POST", "/p/billing/api/events", headers=SIGNED_IN, json=tool_start())
            sent.raise_for_status()
        with dyno(tmp_path / "second", **variables) as hub:
            Hub.wait_for(
                lambda: call(hub, "GET", "/p/billing/healthz", headers=SIGNED_IN).is_success,
                PATIENCE,
            )
            (run,) = call(hub, "GET", "/p/billing/api/runs", headers=SIGNED_IN).json()["runs"]
    assert (run["runId"], run["status"]) == ("r1", "running")
    assert WARNING not in hub.output.read_text()
