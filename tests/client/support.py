"""Fixtures for the tests of the client and of the integrations."""

import os
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from hub.client import Client, Reader
from hub.testing import Hub

ROOT = Path(__file__).parents[2]
PATIENT = 30
# These libraries report to their vendors, or fetch from them, unless they are told not to.
NO_TELEMETRY = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_MODE": "PRODUCTION",
    "AWS_EC2_METADATA_DISABLED": "true",
    "HF_HUB_OFFLINE": "1",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "PYDANTIC_AI_NO_BANNER": "1",
}


class View:
    """What a hub knows of one client's source."""

    def __init__(self, hub, client):
        self.hub = hub
        self.client = client

    def runs(self):
        """The source's runs in full, oldest first, once everything sent has been stored."""
        assert self.client.flush(PATIENT)
        listed = self.hub.get("/api/runs", source=self.client.source, limit=200)["runs"]
        return [self.hub.get(f"/api/runs/{run['id']}") for run in reversed(listed)]

    def run(self):
        (only,) = self.runs()
        return only

    def live(self):
        assert self.client.flush(PATIENT)
        return Reader(self.hub.url).live(source=self.client.source)

    def status(self):
        assert self.client.flush(PATIENT)
        sources = self.hub.get("/api/sources")["sources"]
        return next(each for each in sources if each["name"] == self.client.source)

    def await_slow_alert(self):
        def firing():
            alerts = self.hub.get("/api/alerts", kind="tool_slow", state="firing")["alerts"]
            return next((each for each in alerts if each["source"] == self.client.source), None)

        return self.hub.wait_for(firing, timeout=PATIENT)

    def assert_settled(self):
        """Nothing is left open, and the hub took every event."""
        assert self.live() == []
        assert self.status()["refused"] == 0
        assert all(call["outcome"] for run in self.runs() for call in run["calls"])


def calls(run, kind):
    return [call for call in run["calls"] if call["kind"] == kind]


def tools(run):
    return [(call["toolName"], call["outcome"]) for call in calls(run, "tool")]


def run_python(url, *args, code=None, **env):
    """Run a program that reports to `url`, and return the finished process."""
    command = [sys.executable, *(["-c", textwrap.dedent(code)] if code else []), *args]
    done = subprocess.run(
        command,
        env={**os.environ, **NO_TELEMETRY, "HUB_URL": url, "HUB_TOKEN": "", **env},
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=150,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="session")
def shared_hub(tmp_path_factory):
    # An error rate spans runs, so one test's failures would raise an alert in another's.
    settings = tmp_path_factory.mktemp("shared") / "hub.toml"
    settings.write_text('[[rules]]\nkind = "error_rate"\nenabled = false\n')
    with Hub("--config", settings, "--slow-default", "300ms") as hub:
        yield hub


@pytest.fixture
def client(shared_hub):
    with Client(shared_hub.url, token="", agent="tester") as client:
        yield client


@pytest.fixture
def view(shared_hub, client):
    return View(shared_hub, client)


@pytest.fixture
def absent_url():
    """A port that this test holds, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
def stalled_url():
    """A port that takes connections and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as held:
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
