"""Three hubs on three NATS servers, under load, while one thing after another fails."""

import collections
import contextlib
import itertools
import os
import signal
import threading

from hub.client import Client
from tests.cluster.servers import (
    PATIENCE,
    health,
    healthy,
    healthy_hubs,
    lease_holder,
    three_servers,
    until,
    whole_state,
)
from tests.outputs.notify.receiver import SECRET, Receiver
from tests.support import only_run, send_batch, socket, tool_start


class Agent(threading.Thread):
    """Numbers its events, and fails a run with every twentieth."""

    def __init__(self, name, hubs):
        super().__init__(name=name)
        self.client = Client(",".join(hub.url for hub in hubs), source=name)
        self.enough, self.sent, self.failed = threading.Event(), 0, 0

    def run(self):
        for n in itertools.count():
            self.client.emit("step", {"n": n}, meta={"runId": "steps", "concurrent": True})
            if n % 20 == 0:
                meta = {"runId": f"f{n}", "agent": f"{self.name}-{n}"}
                self.client.emit("error.fatal", {"error": "boom"}, meta=meta)
                self.failed += 1
            self.sent += 1
            if self.enough.wait(0.01):
                return

    def finish(self):
        self.enough.set()
        self.join()
        self.client.close()


def paged(hub, path, key, **filters):
    items, cursor = [], ""
    while cursor is not None:
        page = hub.get(path, limit=500, cursor=cursor, **filters)
        items, cursor = items + page[key], page["next"]
    return items


def test_nothing_is_lost_or_repeated(nats_program, tmp_path):
    with contextlib.ExitStack() as stack:
        # While the gate is shut, a webhook is received but never confirmed.
        gate = threading.Event()
        receiver = stack.enter_context(Receiver(lambda _: 204 if gate.is_set() else None))
        servers = stack.enter_context(three_servers(nats_program, tmp_path))
        flags = ["--nats", ",".join(server.url for server in servers), "--lost-after", "1s"]
        flags += ["--copies", "3"]
        flags += ["--webhook", receiver.url, "--webhook-secret", SECRET]
        hubs = stack.enter_context(healthy_hubs(3, *flags))
        assert until(servers[0].stream)["config"]["num_replicas"] == 3
        agents = [Agent(f"agent{n}", hubs[n:] + hubs[:n]) for n in range(3)]
        for agent in agents:
            agent.start()
            stack.callback(agent.finish)

        def all_is_flowing():
            for agent in agents:
                assert agent.client.flush(PATIENCE)
            delivered = len(receiver.accepted)
            until(lambda: len(receiver.accepted) > delivered)

        # The lease holder dies during a webhook, with a timer and a source of its own.
        victim = lease_holder(hubs)
        hubs.remove(victim)
        unconfirmed = until(lambda: receiver.requests)[0]
        with socket(victim, "/ws/ingest?source=orphan") as orphan:
            send_batch(orphan, 1, [tool_start(slowAfterMs=500)])
            victim.kill()
        gate.set()
        all_is_flowing()
        until(lambda: unconfirmed.id in {request.id for request in list(receiver.accepted)})
        until(lambda: only_run(hubs[0], source="orphan")["status"] == "lost")

        until(lambda: next((server for server in servers if server.leads()), None)).kill()
        all_is_flowing()

        # The next holder freezes for long enough to be given up, with a source that stays.
        frozen = healthy(lease_holder(hubs))
        (other,) = (hub for hub in hubs if hub is not frozen)

        def connected():
            return {s["name"] for s in other.get("/api/sources")["sources"] if s["connected"]}

        with socket(frozen, "/ws/ingest?source=loyal"):
            until(lambda: "loyal" in connected())
            os.kill(frozen.pid, signal.SIGSTOP)
            try:
                lease_holder([other])
                until(lambda: "loyal" not in connected())
            finally:
                os.kill(frozen.pid, signal.SIGCONT)
            assert health(frozen)["leaseHolder"] is False
            healthy(frozen)
            # On a slow machine the freeze may have been so long that it sent the source away.
            with socket(frozen, "/ws/ingest?source=loyal"):
                until(lambda: "loyal" in connected())
        all_is_flowing()

        for agent in agents:
            agent.enough.set()
            agent.join()
            assert agent.client.flush(PATIENCE)
            assert agent.client.dropped == 0
            agent.finish()
        until(lambda: not connected())
        until(lambda: other.get("/api/deliveries")["targets"][0]["behind"] == 0)
        until(lambda: whole_state(frozen, tmp_path / "a") == whole_state(other, tmp_path / "b"))

        for hub, agent in itertools.product(hubs, agents):
            run = only_run(hub, source=agent.name, runId="steps")
            events = paged(hub, f"/api/runs/{run['id']}/events", "events")
            steps = [event for event in events if event["type"] == "step"]
            assert [step["payload"] for step in steps] == [{"n": n} for n in range(agent.sent)]
        assert paged(frozen, "/api/runs", "runs") == paged(other, "/api/runs", "runs")
        alerts = paged(other, "/api/alerts", "alerts")
        assert alerts == paged(frozen, "/api/alerts", "alerts")
        assert len({(alert["kind"], alert["agent"]) for alert in alerts}) == len(alerts)
        assert collections.Counter(alert["kind"] for alert in alerts) == {
            "run_failed": sum(agent.failed for agent in agents),
            "tool_slow": 1,
            "source_lost": 1,
        }

        # A webhook may come twice, but always under one id.
        ids = collections.defaultdict(set)
        for request in receiver.requests:
            alert = request.verified()["alert"]
            ids[alert["id"], alert["state"]].add(request.id)
        assert {id for id, _ in ids} == {alert["id"] for alert in alerts}
        assert all(len(used) == 1 for used in ids.values())
        assert all("Traceback" not in hub.log for hub in hubs)
