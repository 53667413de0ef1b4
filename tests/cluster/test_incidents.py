from tests.cluster.servers import healthy_hubs, lease_holder, until
from tests.outputs.notify.receiver import Receiver, failure, recovery
from tests.outputs.notify.test_incidents import grouped, settings, settled


def test_an_incident_and_what_is_held_of_it_survive_a_failover(own_nats, tmp_path):
    with (
        Receiver() as receiver,
        healthy_hubs(2, "--nats", own_nats.url, *settings(tmp_path, receiver)) as hubs,
    ):
        victim = lease_holder(hubs)
        (other,) = (hub for hub in hubs if hub is not victim)
        victim.send([failure("a"), failure("b")])
        until(lambda: settled(victim))
        victim.send([recovery("a")])
        victim.kill()
        other.send([failure("c"), recovery("b"), recovery("c")])
        until(lambda: len(grouped(receiver)) == 2)
        first, last = grouped(receiver)
        assert (last["id"], last["state"], last["alerts"]) == (first["id"], "resolved", 3)
