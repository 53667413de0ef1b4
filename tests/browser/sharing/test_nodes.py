"""The page of a cluster."""

from playwright.sync_api import expect

from tests.cluster.fixtures import nats, nats_program, stream  # noqa: F401
from tests.cluster.servers import health, settled
from tests.support import tool_start


def test_any_node_shows_the_nodes_and_a_project_that_is_elsewhere(
    start_hub,
    page,
    nats,  # noqa: F811
    stream,  # noqa: F811
    tmp_path,
):
    (tmp_path / "hub.toml").write_text("[projects.billing]\n")
    flags = "--nats", nats.url, "--nats-stream", stream, "--config", tmp_path / "hub.toml"
    hubs = [start_hub(*flags, "--copies", "1") for _ in range(2)]
    (holder,) = settled(hubs, copies=1)["default"]
    (other,) = (hub for hub in hubs if health(hub)["node"] != holder)
    other.send([tool_start(meta={"agent": "far-away"})])
    page.goto(other.url)
    expect(page.get_by_text("far-away").first).to_be_visible()

    page.goto(f"{other.url}/projects")
    projects, nodes = (page.get_by_role("table", name=name) for name in ("Projects", "Nodes"))
    expect(projects.get_by_role("row").filter(has_text="default")).to_contain_text(holder)
    row = nodes.get_by_role("row").filter(has_text=health(other)["node"])
    expect(row).to_contain_text("Up")
    expect(row).to_contain_text("billing")
    page.goto("about:blank")
