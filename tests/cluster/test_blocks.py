import pytest

from hub.client import Client, Denied, Operator
from tests.cluster.servers import healthy_hubs, until


def test_a_block_reaches_another_nodes_source_and_holds_through_failover(nats, stream):
    with healthy_hubs(2, "--nats", nats.url, "--nats-stream", stream) as (first, second):
        operator = Operator(second.url, token="")

        def confirmed():
            return all(block.enforced_by == ["worker"] for block in operator.blocks())

        with Client([first.url, second.url], token="", source="worker", control=True) as client:
            deploy = operator.block(tool="deploy")
            until(confirmed)
            first.kill()
            with pytest.raises(Denied):
                client.tool_call("deploy")

            # Only a client that has moved to the second node can confirm this one.
            operator.block(tool="refund")
            until(confirmed)
            for tool in ("deploy", "refund"):
                with pytest.raises(Denied):
                    client.tool_call(tool)
            assert operator.blocks()[1].id == deploy.id
