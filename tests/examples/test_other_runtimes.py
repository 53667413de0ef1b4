import os
import subprocess
import sys

import pytest

from hub.testing import Hub
from tests.ingest.dialects.runtimes import ROOT, runs, tools

PIPE = '"$0" examples/ag_ui_agent.py | curl -sS -T - -X POST "$HUB_URL/api/ag-ui?agent=guide"'


@pytest.mark.parametrize(
    ("needs", "command", "agent", "tool"),
    [
        ("curl", ["sh", "examples/curl.sh"], "nightly-backup", "copy_files"),
        ("curl", ["sh", "-c", PIPE, sys.executable], "guide", "get_tides"),
        ("node", ["node", "examples/node_agent.mjs"], "node-planner", "get_tides"),
        (None, [sys.executable, "examples/otel_agent.py"], "traced-planner", "get_tides"),
        (None, [sys.executable, "examples/otel_agent.py", "--otlp"], "traced-planner", "get_tides"),
    ],
    ids=["curl", "ag-ui", "node", "span processor", "otlp"],
)
def test_example(shared_hub, require, needs, command, agent, tool):
    if needs:
        require(needs)
    before = len(runs(shared_hub, agent=agent))
    env = os.environ | {"HUB_URL": shared_hub.url, "no_proxy": "127.0.0.1"}
    subprocess.run(command, cwd=ROOT, env=env, check=True, timeout=90)
    (run,) = runs(shared_hub, agent=agent)[before:]
    assert (run["status"], tools(run)) == ("completed", [(tool, "ok")])


@pytest.fixture(scope="module")
def shared_hub():
    with Hub() as hub:
        yield hub
