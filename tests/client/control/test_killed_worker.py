"""A real worker that is killed while it awaits approval, and ones that only seem to be."""

import contextlib
import secrets
import subprocess
import sys

import pytest

from hub.client import CommandConflictError, Operator
from hub.testing import Hub
from tests.support import PATIENCE

WORKER = """
import sys
from hub.client import Client

with Client(sys.argv[1], source=sys.argv[2], control=True) as hub, hub.run(sys.argv[3]):
    print(hub.tool(needs_approval=True)(lambda: True)())
"""


@pytest.fixture(scope="module")
def hub():
    with Hub("--lost-after", "2s") as shared:
        yield shared


@contextlib.contextmanager
def worker(url, source):
    """Gives the process, and its agent's name."""
    agent = secrets.token_hex(4)
    command = [sys.executable, "-c", WORKER, url, source, agent]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, agent
        finally:
            process.kill()


def run_once(hub, agent, status):
    def probe():
        return hub.get("/api/runs", agent=agent, status=status)["runs"]

    (run,) = hub.wait_for(probe, PATIENCE)
    run = hub.get(f"/api/runs/{run['id']}")
    return run["id"], run["waits"][0]


def test_a_killed_worker_s_wait_closes_though_another_shares_its_source(hub):
    operator = Operator(hub.url)
    with worker(hub.url, "pool") as (killed, first), worker(hub.url, "pool") as (alive, second):
        run, wait = run_once(hub, first, "waiting")
        other_run, other_wait = run_once(hub, second, "waiting")
        killed.kill()
        killed.wait()
        # On a slow machine, the process may count as gone already.
        with contextlib.suppress(CommandConflictError):
            answer = operator.result(operator.approve(run, wait["waitId"]), timeout=PATIENCE)
            assert (answer.state, "went away" in answer.reason) == ("expired", True)
        _, wait = run_once(hub, first, "lost")
        assert (wait["answerable"], wait["processGone"]) == (False, True)
        with pytest.raises(CommandConflictError, match="process is gone"):
            operator.approve(run, wait["waitId"])
        operator.approve(other_run, other_wait["waitId"])
        assert alive.communicate(timeout=PATIENCE)[0] == "True\n"


def test_after_a_crash_of_the_hub_only_the_worker_that_returns_can_be_answered(hub):
    with worker(hub.url, "w1") as (killed, first), worker(hub.url, "w2") as (alive, second):
        run_once(hub, first, "waiting")
        run_once(hub, second, "waiting")
        hub.kill()
        killed.kill()
        hub.start()
        assert run_once(hub, first, "lost")[1]["processGone"]
        run, wait = run_once(hub, second, "waiting")
        Operator(hub.url).approve(run, wait["waitId"])
        assert alive.communicate(timeout=PATIENCE)[0] == "True\n"
