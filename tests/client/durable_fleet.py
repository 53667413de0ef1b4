"""Replicas take durable approvals while they and the hub are killed at random.

To try a runtime, write a module that ends by calling `serve`, and pass its name to `check_fleet`.
tests/client/durable_replica.py is one.
"""

import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from hub.client import Operator

AGENT = "billing"
ASKED, EDITED = 40, 25
_PATIENCE = 120


def serve(ask, work):
    """`ask(job)` leaves a run of `AGENT`, with the job as its session, waiting on one call.

    That call has the arguments `job` and `amount=ASKED`, and its tool calls `take_effect`.
    `work()` is the worker loop. Checkpoints go in `folder()`.
    """
    jobs = sys.argv[1:]
    for job in jobs:
        ask(job)
    if not jobs:
        work()


def folder():
    return Path(os.environ["FLEET_FOLDER"])


def take_effect(job, amount):
    _die_if_marked(f"{job}-before")
    with (folder() / "effects").open("a") as effects:
        effects.write(f"{job} {int(amount)}\n")
    _die_if_marked(f"{job}-after")
    time.sleep(0.01)


def _die_if_marked(name):
    """Kills from outside seldom fall on either side of the effect, where they matter most."""
    mark = folder() / f"die-{name}"
    if mark.exists():
        mark.unlink()
        os.kill(os.getpid(), signal.SIGKILL)


class Fleet:
    def __init__(self, hub, module, path):
        self.hub, self.effects = hub, path / "effects"
        self.effects.touch()
        self.command = [sys.executable, "-m", module]
        self.env = {**os.environ, "HUB_URL": hub.url, "FLEET_FOLDER": str(path)}
        self.replicas = []

    def spawn(self, *jobs):
        root = Path(__file__).parents[2]
        return subprocess.Popen([*self.command, *jobs], env=self.env, cwd=root)

    def start(self, count):
        self.replicas += [self.spawn() for _ in range(count)]

    def kill(self, index):
        self.replicas[index].kill()
        self.replicas[index].wait()

    def replace_the_dead(self):
        for index, replica in enumerate(self.replicas):
            if replica.poll() is not None:
                assert replica.returncode == -signal.SIGKILL, "a replica has exited by itself"
                self.replicas[index] = self.spawn()

    def stop(self):
        for replica in self.replicas:
            replica.kill()
            replica.wait()
        self.replicas = []

    def ran(self):
        return [tuple(line.split()) for line in self.effects.read_text().splitlines()]

    def pending(self):
        """The answers that are not settled, by job."""
        runs = Operator(self.hub.url).live()
        return {run.session_id: each for run in runs for each in run.pending_commands}

    def wait_until_all_that_is_left_is_stuck(self):
        def is_quiet():
            time.sleep(0.1)
            self.replace_the_dead()
            return all(command.stuck for command in self.pending().values())

        self.hub.wait_for(is_quiet, _PATIENCE)


def check_fleet(
    start_hub, module, path, *, jobs=200, replica_kills=6, hub_kills=2, seed=1, kind=Fleet
):
    """The test must be marked `process`. Two more replicas die inside a tool."""
    fleet = kind(start_hub("--lost-after", "1s"), module, path)
    try:
        _check(fleet, jobs, ["replica"] * replica_kills + ["hub"] * hub_kills, seed)
    finally:
        fleet.stop()


def _check(fleet, count, kills, seed):
    hub, chance = fleet.hub, random.Random(seed)
    operator = Operator(hub.url)
    assert fleet.spawn(*(f"job-{n}" for n in range(count))).wait(_PATIENCE) == 0
    runs = operator.live()
    assert Counter(run.status for run in runs) == {"waiting": count}
    fleet.start(3)

    approved, chance_of_denial, chance_of_edit = {}, 0.25, 0.3
    before, after = (run.session_id for run in chance.sample(runs, 2))
    marks = [
        fleet.effects.with_name(f"die-{name}") for name in (f"{before}-before", f"{after}-after")
    ]
    for mark in marks:
        mark.touch()
    # Answers come in bursts, and each kill follows one while the replicas are working on it.
    chance.shuffle(kills)
    for burst, victim in enumerate(kills):
        for run in runs[burst :: len(kills)]:
            (wait,) = run.waits
            if chance.random() < chance_of_denial and run.session_id not in (before, after):
                operator.deny(run.id, wait.wait_id, "no")
                continue
            is_edited = chance.random() < chance_of_edit and wait.editable
            operator.approve(run.id, wait.wait_id, args={"amount": EDITED} if is_edited else None)
            approved[run.session_id] = str(EDITED if is_edited else ASKED)
        time.sleep(chance.uniform(0, 0.02))
        if victim == "hub":
            hub.kill()
            hub.start()
        else:
            fleet.kill(chance.randrange(3))
        fleet.replace_the_dead()
    fleet.wait_until_all_that_is_left_is_stuck()
    fleet.stop()
    fleet.wait_until_all_that_is_left_is_stuck()

    ran, stuck = fleet.ran(), fleet.pending()
    assert len(ran) == len(dict(ran)), "a call ran twice"
    assert set(ran) <= set(approved.items()), "a denied call ran, or one with the wrong amount"
    not_run = approved.keys() - dict(ran).keys()
    assert not_run <= stuck.keys(), "an approved call has neither run nor is shown as stuck"
    alerts = hub.get("/api/alerts", kind="answer_stuck", state="firing", limit=count)["alerts"]
    assert {alert["sessionId"] for alert in alerts} == stuck.keys()
    listed = hub.get("/api/runs", agent=AGENT, limit=2 * count)["runs"]
    assert {run["id"] for run in listed} == {run.id for run in runs}, "a run was split in two"

    assert before in not_run and after in stuck

    # An operator checks what has taken effect, and offers the rest again.
    for mark in marks:
        mark.unlink(missing_ok=True)
    for job in not_run:
        operator.offer_again(stuck[job].id)
    fleet.start(1)
    hub.wait_for(lambda: not_run <= dict(fleet.ran()).keys(), _PATIENCE)
    assert sorted(fleet.ran()) == sorted(approved.items())
