"""A node that does not hold a project answers for it all the same."""

import contextlib
import http.client
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import httpx2
import psutil
import pytest
from websockets import ConnectionClosed, InvalidStatus

from hub import __version__
from hub.client import Client
from hub.client._transport.address import Failover
from tests.cluster.servers import PATIENCE, health, healthy, settled, until
from tests.compat.release import SECOND, run_python, unpack
from tests.hubs import InProject, ThreadHub
from tests.node.clients import browser, cookie_of
from tests.node.projects.company import ROOT_TOKEN, As, secret, token
from tests.outputs.notify.receiver import failure
from tests.support import ROOT, event, free_ports, only_run, receive, send_batch, tool_start

SETTINGS = (
    "[projects.billing]\n"
    + token("ana", "operator", "billing")
    + token("bot", "ingest", "billing", more="sources = ['bot-*']")
    + token("sam", "read")
)


@pytest.fixture(scope="module")
def nodes(nats, tmp_path_factory):
    """`holder` has billing, and `other` has default."""
    path = tmp_path_factory.mktemp("forwarding") / "hub.toml"
    path.write_text(SETTINGS)
    flags = ["--nats", nats.url, "--copies", "1", "--config", path, "--token", ROOT_TOKEN]
    with contextlib.ExitStack() as stack:
        hubs = [
            stack.enter_context(
                ThreadHub(*flags, "--port", port, "--node-url", f"http://127.0.0.1:{port}")
            )
            for port in free_ports(2)
        ]
        (name,) = settled(hubs, copies=1)["billing"]
        holder, other = sorted(hubs, key=lambda hub: health(hub)["node"] != name)
        until(lambda: not (other.data / "projects/billing/history.db").exists())
        yield SimpleNamespace(holder=holder, other=other, root=As(other, "root", "billing"))


def test_large_bodies_pass_both_ways_and_leave_nothing_on_the_way(nodes):
    dice = random.Random(1)
    args = [{"text": " ".join(str(dice.random()) for _ in range(8000))} for _ in range(30)]
    nodes.root.send(*(tool_start(f"c{n}", args=each) for n, each in enumerate(args)), source="big")
    run = only_run(InProject(nodes.holder, "billing"), source="big")
    assert [call["args"] for call in run["calls"]] == args
    assert nodes.root.get(f"/api/runs/{run['id']}") == run
    backup = nodes.root.call("GET", "/api/backup")
    assert len(backup.content) == int(backup.headers["content-length"]) > 1_000_000
    assert nodes.root.call("POST", "/api/events", content=b" " * 17_000_000).status_code == 413
    assert nodes.root.call("GET", "/api/runs/none").status_code == 404
    assert [path.name for path in (nodes.other.data / "projects/billing").glob("*.db*")] == []


def test_sockets_streams_long_polls_and_hooks(nodes):
    root, url = nodes.root, f"{nodes.other.url}/p/billing/api/alerts/stream?agent=streamed"
    with (
        root.socket("/ws/live?source=far") as viewer,
        root.socket("/ws/ingest?source=far") as producer,
        httpx2.stream("GET", url, headers=root.headers, timeout=PATIENCE) as alerts,
        ThreadPoolExecutor() as pool,
    ):
        receive(viewer, "snapshot")
        send_batch(producer, 1, [event("run_start", controls=["cancel"])])
        (run,) = receive(viewer, "delta")["runs"]
        polled = pool.submit(root.get, "/api/commands/pending", source="far", wait="25s")
        command = As(nodes.other, "ana", "billing").post(
            f"/api/runs/{run['id']}/commands", {"action": "cancel"}
        )
        assert command["by"] == "ana"
        assert receive(producer, "command")["id"] == command["id"]
        assert polled.result()["commands"][0]["id"] == command["id"]
        root.send(failure("streamed"))
        assert any("run_failed" in line for line in alerts.iter_lines())
    hook = {"session_id": "hooked", "hook_event_name": "UserPromptSubmit", "prompt": "Hello"}
    assert root.call("POST", "/hooks/claude-code", json=hook).is_success
    assert until(lambda: root.get("/api/runs", sessionId="hooked")["runs"])[0]["prompt"] == "Hello"


def test_what_a_producer_sent_just_before_it_left_is_kept(nodes):
    with nodes.root.socket("/ws/ingest?source=hasty") as ws:
        receive(ws, "hello")
        for n in range(200):
            ws.send(json.dumps(event("run_end", f"r{n}")))
    until(lambda: len(nodes.root.get("/api/runs", source="hasty", limit=500)["runs"]) == 200)


def test_nobody_gains_access_by_being_forwarded(nodes):
    def status(name, method, path, **options):
        return As(nodes.other, name, "billing").call(method, path, **options).status_code

    assert status(None, "GET", "/api/runs") == 401
    assert status("sam", "GET", "/api/runs") == 404
    assert status("bot", "GET", "/api/runs") == 403
    assert status("ana", "GET", "/api/backup") == 403
    assert status("bot", "POST", "/api/events?source=bot-1", json=event("run_end")) == 200
    assert status("bot", "POST", "/api/events?source=other", json=event("run_end")) == 403
    bot = As(nodes.other, "bot", "billing")
    with pytest.raises(InvalidStatus, match="403"), bot.socket("/ws/ingest?source=other"):
        pass
    assert status("wrong", "POST", "/api/events?source=stranger") == 401
    assert "stranger" in {each["source"] for each in nodes.root.get("/api/sources")["refused"]}
    listed = As(nodes.other, "sam").get("/api/projects")
    assert {name for node in listed["nodes"] for name in node["projects"]} == {"default"}


def test_a_session_is_audited_and_ended_where_its_project_is(nodes):
    with browser(nodes.other.url) as client:
        cookie = cookie_of(client.post("/sign-in", data={"token": secret("ana")}))
    far, near = As(nodes.other, None, "billing"), As(nodes.holder, None, "billing")
    far.headers = near.headers = cookie
    assert far.call("GET", "/").status_code == 200
    with far.socket("/ws/live") as viewer:
        assert near.call("POST", "/sign-out").status_code == 303
        assert far.call("GET", "/api/live").status_code == 401
        with pytest.raises(ConnectionClosed, match="access has ended"):
            receive(viewer, "never")
    entries = nodes.root.get("/api/audit")["entries"]
    assert [each["action"] for each in entries[:2]] == ["sign_out", "sign_in"]


def test_the_client_goes_to_a_holder_and_a_released_one_is_forwarded(nodes, tmp_path):
    def connected_to(hub):
        port = int(hub.url.rpartition(":")[2])
        return {
            each.laddr
            for each in psutil.Process().net_connections()
            if each.raddr and each.raddr.port == port
        }

    url = f"{nodes.other.url}/p/billing"
    before = connected_to(nodes.holder), connected_to(nodes.other)
    with Client(url, token=secret("bot"), source="bot-new") as client:
        client.emit("run_end", meta={"runId": "direct"})
        assert client.flush(PATIENCE)
        assert len(connected_to(nodes.holder) - before[0]) == 1
        assert not connected_to(nodes.other) - before[1]
    program = """
from hub import __version__
from hub.client import Client
with Client(source="bot-old") as client, client.run("released"):
    assert client.flush(60)
"""
    run_python(unpack(tmp_path, SECOND), "-c", program, HUB_URL=url, HUB_TOKEN=secret("bot"))
    until(lambda: nodes.root.get("/api/runs", agent="released", status="completed")["runs"])


def test_the_node_client_goes_to_a_holder(nodes, require):
    program = f"""
        import {{ subscribe }} from "node:diagnostics_channel";
        import {{ connect }} from "{(ROOT / "static/livehub.mjs").as_uri()}";
        const show = ({{ request }}) => console.log(request.getHeader("host"));
        subscribe("http.client.request.start", show);
        const hub = connect({{ url: process.argv[1], token: process.argv[2], source: "bot-js" }});
        hub.send({{ type: "run_end", meta: {{ runId: "js", agent: "scripted" }} }});
        await hub.flush(60_000);
    """
    command = [require("node"), "--input-type=module", "-e", program]
    command += [f"{nodes.other.url}/p/billing", secret("bot")]
    asked = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True)
    assert [f"http://{host}" for host in asked.stdout.split()][:2] == [
        nodes.other.url,
        nodes.holder.url,
    ]
    until(lambda: nodes.root.get("/api/runs", agent="scripted", status="completed")["runs"])


def test_a_token_is_never_led_out_of_tls():
    failover = Failover("https://a.example,https://b.example", "token")
    detours = failover.detours(["http://c.example", "https://d.example/p/x", "ftp://e.example"])
    assert [each.url for each in detours] == ["https://d.example/p/x", "https://b.example"]


def test_each_node_gives_a_projects_metrics_and_its_own_health(nodes):
    for hub in (nodes.holder, nodes.other):
        caller = As(hub, "root", "billing")
        assert "livehub_events_total" in caller.call("GET", "/metrics").text
        assert caller.get("/healthz")["node"] == health(hub)["node"]
        assert As(hub, "root").call("GET", "/metrics").text.count("TYPE process_cpu_seconds") == 1


def test_the_terminal_shows_where_each_project_is(nodes):
    command = [sys.executable, "-m", "hub", "projects", "--url", nodes.other.url]
    command += ["--token", ROOT_TOKEN]
    shown = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, check=True)
    rows = {words[0]: words[1:] for words in map(str.split, shown.stdout.splitlines()) if words}
    holder = health(nodes.holder)["node"]
    assert holder in rows["billing"]
    assert rows[holder] == ["up", __version__, "billing"]


def test_a_node_that_stops_ends_what_it_forwards_as_a_holder_would(nats, stream, start_hub):
    flags = ["--nats", nats.url, "--nats-stream", stream, "--copies", "1"]
    holder = healthy(start_hub(*flags))
    other = healthy(start_hub(*flags))
    assert settled([holder, other], copies=1) == {"default": [health(holder)["node"]]}
    poll = http.client.HTTPConnection(other.url.removeprefix("http://"), timeout=PATIENCE)
    with contextlib.closing(poll):
        poll.request("GET", "/api/commands/pending?source=far&wait=60s")
        with httpx2.stream("GET", f"{other.url}/api/alerts/stream", timeout=PATIENCE) as alerts:
            other.stop()
            # This raises if the stream is cut off rather than ended.
            alerts.read()
        assert poll.getresponse().status == 503
