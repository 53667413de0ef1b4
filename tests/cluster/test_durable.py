"""A durable wait's answer on two hubs, one of which is killed."""

from concurrent.futures import ThreadPoolExecutor

from hub.client import Operator
from tests.cluster.servers import healthy_hubs, three_servers, until
from tests.support import call, event, only_run


def test_one_claim_wins_across_nodes_and_outlives_its_node(nats_program, tmp_path):
    with (
        three_servers(nats_program, tmp_path) as servers,
        healthy_hubs(2, "--nats", ",".join(server.url for server in servers)) as hubs,
        ThreadPoolExecutor() as pool,
    ):
        hubs[0].send([event("wait_start", waitId="w", ask="approval", durable=True)])
        command = Operator(hubs[0].url).approve(only_run(hubs[0])["id"], "w")

        def claim(worker, hub):
            return call(
                hub, "POST", f"/api/commands/{command.id}/claim?source=w{worker}"
            ).status_code

        statuses = list(pool.map(claim, range(6), 3 * list(hubs)))
        assert sorted(statuses) == [200, *5 * [409]]
        winner = statuses.index(200)
        hubs[winner % 2].kill()
        survivor = hubs[1 - winner % 2]
        until(lambda: claim(winner, survivor) == 200)
        assert claim(7, survivor) == 409
