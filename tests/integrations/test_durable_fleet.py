"""The real frameworks, with checkpoints on disk, in replicas that are killed at random."""

import functools
import multiprocessing
import os
import time
from pathlib import Path

import pytest

from hub.client import Operator, default_client
from tests.client.durable_fleet import Fleet, check_fleet
from tests.client.support import PATIENT
from tests.integrations import durable_replica, replaying

_forking = multiprocessing.get_context("forkserver")


class Replica(_forking.Process):
    """With as much of `Popen`'s interface as the fleet uses."""

    def poll(self):
        return self.exitcode

    def wait(self, timeout=None):
        self.join(timeout)
        return self.exitcode

    returncode = property(poll)


class ForkedFleet(Fleet):
    """The frameworks take seconds to load, so each replica is a fork of a process that has them."""

    def spawn(self, *jobs):
        _forking.set_forkserver_preload([durable_replica.__name__, __name__])
        replica = Replica(target=durable_replica.main, args=(self.env, jobs))
        replica.start()
        return replica


@pytest.mark.process
def test_200_approvals_in_three_frameworks_survive_kills(start_hub, tmp_path):
    check_fleet(start_hub, durable_replica.__name__, tmp_path, kind=ForkedFleet)


def one_step(env, job, command_id):
    """Ask about three calls, or take their answers. The first worker dies with one call ended."""
    os.environ.update(env)
    os.chdir(env["FLEET_FOLDER"])
    client, first = default_client(), not Path("effects").read_text()

    def take_effect(name, amount):
        while first and name != "quick":
            (run,) = Operator().live()
            if name == "slow" and len(run.tools) == 2:
                os._exit(0)
            time.sleep(0.02)
        with Path("effects").open("a") as effects:
            effects.write(f"{name} {amount}\n")

    durable_replica.take_effect = take_effect
    if job.startswith("unsaved"):
        names = durable_replica.example(0)
        names["resume"] = functools.partial(names["resume"], durability="exit")
    if command_id is None:
        turn = [("refund", {"job": name, "amount": 1}) for name in ("quick", "slow", "slower")]
        durable_replica.call(job, "ask", job, replaying.prompt(turn))
    else:
        with client.claim(command_id) as claim:
            durable_replica.call(job, "go_on", claim)
    assert client.flush(PATIENT)


@pytest.mark.process
@pytest.mark.parametrize("job", ["langgraph-0", "unsaved-0", "agents-1", "pydantic-2"])
def test_only_the_calls_that_a_person_offers_again_run_again(start_hub, tmp_path, job):
    hub = start_hub("--lost-after", "300ms")
    fleet, operator = Fleet(hub, "", tmp_path), Operator(hub.url)
    _forking.set_forkserver_preload([durable_replica.__name__, __name__])

    def step(command_id=None):
        replica = Replica(target=one_step, args=(fleet.env, job, command_id), daemon=True)
        replica.start()
        assert replica.wait(6 * PATIENT) == 0

    step()
    (run,) = operator.live()
    quick, slow, slower = (operator.approve(run.id, wait.wait_id).id for wait in run.waits)
    step(quick)
    hub.wait_for(lambda: hub.get(f"/api/commands/{slow}")["stuck"], PATIENT)
    operator.offer_again(slow)
    assert hub.get("/api/commands/unclaimed", agent="billing")["commands"] == []
    operator.offer_again(slower)
    step(slow)
    assert sorted(fleet.ran()) == [("quick", "1"), ("slow", "1"), ("slower", "1")]
    done = hub.get(f"/api/runs/{run.id}")
    assert done["status"] == "completed"
    assert job == "langgraph-0" or "not run again" in done["output"]
