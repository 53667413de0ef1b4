"""Each project has its own stream, on every hub."""

import nats as nats_client

from tests.node.projects.company import As, reload, start_with, two_teams
from tests.support import tool_start


async def stream_names(server):
    async with await nats_client.connect(server.url) as client:
        return {info.config.name for info in await client.jetstream().streams_info()}


async def test_any_hub_answers_for_a_project_and_a_reload_adds_one(
    start_hub, tmp_path, nats, stream
):
    flags = "--nats", nats.url, "--nats-stream", stream
    hubs = [start_with(start_hub, tmp_path, two_teams(), *flags) for _ in range(2)]
    for hub in hubs:
        assert reload(hub, two_teams() + "[projects.new]").status_code == 200
    for project in ("default", "billing", "search", "new"):
        one, other = (As(hub, "root", project) for hub in hubs)
        for caller in (one, other):
            caller.hub.wait_for(lambda each=caller: each.call("GET", "/healthz").is_success, 30)
        one.send(tool_start(run=project))
        assert other.run_ids() == [project]
    assert await stream_names(nats) >= {stream, f"{stream}_billing", f"{stream}_new"}
