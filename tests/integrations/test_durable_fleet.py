"""The real frameworks, with checkpoints on disk, in replicas that are killed at random."""

import multiprocessing

import pytest

from tests.client.durable_fleet import Fleet, check_fleet
from tests.integrations import durable_replica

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
