"""A node takes a project up, and removes its copy, only once that is safe."""

import asyncio
import contextlib
from types import SimpleNamespace

import pytest

from hub.log.jetstream import Broker, Bucket, Connection
from hub.node.cluster.holding import Holding
from hub.node.cluster.roster import Copy, Member, Placement, Report, Roster

LEAVING_AT = 10
WHOLE = Copy("whole", "log")


@pytest.mark.parametrize(
    ("other", "revision", "is_alive", "lets_go"),
    [
        (WHOLE, LEAVING_AT + 1, True, True),
        (WHOLE, LEAVING_AT - 1, True, False),
        (WHOLE, LEAVING_AT + 1, False, False),
        (Copy("copying"), LEAVING_AT + 1, True, False),
        (Copy("leaving", "log"), LEAVING_AT + 1, True, False),
        (Copy("whole", "another log"), LEAVING_AT + 1, True, False),
        (Copy("whole", "log", since_ms=1), LEAVING_AT + 1, True, False),
    ],
)
def test_each_new_holder_must_have_all_that_it_has(other, revision, is_alive, lets_go):
    roster, let_go = Roster(), []
    roster.placement = Placement(projects={"p": ["ready", "other"]})
    roster.members = {
        id: Member(id, Report(id, "1", 0, 2, {"p": copy}), *facts)
        for id, copy, *facts in (
            ("ready", WHOLE, LEAVING_AT + 2, True),
            ("other", other, revision, is_alive),
        )
    }
    supervisor = SimpleNamespace(let_go=lambda: let_go.append("p"))
    Holding(roster, "old").let_go({"p": supervisor}, {"p": Copy("leaving", "log")}, LEAVING_AT)
    assert bool(let_go) == lets_go


async def test_one_node_at_a_time_opens_a_project_that_has_no_holder(nats, stream):
    async with contextlib.AsyncExitStack() as stack:
        nodes = {}
        for id in "abc":
            connection, roster = Connection(Broker((nats.url,)), id), Roster()
            stack.push_async_callback(connection.close)
            await connection.open()
            nodes[id] = roster, Bucket(connection, stream, None, roster.on_value)
            await nodes[id][1].open()

        async def report(id, state):
            roster, bucket = nodes[id]
            return await roster.report(bucket, id, Report(id, "1", 2**50, 2, {"p": Copy(state)}))

        async def may_open(id):
            roster, bucket = nodes[id]
            return await roster.may_open(bucket, "p", id, await report(id, "none"))

        answers = dict(zip(nodes, await asyncio.gather(*map(may_open, nodes)), strict=True))
        (first,) = (id for id in nodes if answers[id])
        second, third = nodes.keys() - {first}
        await report(first, "copying")
        assert not await may_open(second)
        await report(first, "failed")
        assert await may_open(second)
        assert not await may_open(third)
        await report(second, "whole")
        assert await may_open(third)
