"""Projects move between four nodes, under load, while one thing after another fails."""

import contextlib
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

from hub.client import Client, Denied, HubError, Operator
from hub.testing import Hub
from tests.cluster.links import Links
from tests.cluster.servers import PATIENCE, health, placement, settled, three_servers, until
from tests.cluster.test_failures import paged
from tests.cluster.test_joining import SMALL, fill
from tests.hubs import InProject
from tests.support import call, free_ports, only_run

PROJECTS = ("default", "a", "b")


class Team:
    """An agent that counts, asks and tries a blocked tool, and two people who answer at once."""

    def __init__(self, project, urls):
        self.project = project
        urls = [f"{url}/p/{project}" for url in urls]
        self._operators = [Operator(each, token="") for each in (urls, urls[::-1])]
        self._operators[0].block(tool="deploy")
        self.client = Client(urls, token="", source="agent", control=True)
        until(lambda: self._operators[0].blocks()[0].enforced_by)
        self.steps, self.deploys, self.answers, self.taken = 0, 0, [], set()
        self._enough = threading.Event()
        self._agents = [
            threading.Thread(target=job, daemon=True) for job in (self._count, self._ask)
        ]
        self._people = [
            threading.Thread(target=self._answer, args=[n], daemon=True) for n in (0, 1)
        ]
        for thread in (*self._agents, *self._people):
            thread.start()

    def _count(self):
        while not self._enough.wait(0.1):
            self.client.emit("step", {"n": self.steps}, meta={"runId": "steps", "concurrent": True})
            self.steps += 1

    def _ask(self):
        with self.client.run("asker") as run:
            while not self._enough.is_set():
                self.answers.append(run.ask("Go on?", timeout=None))
                with contextlib.suppress(Denied), run.tool_call("deploy"):
                    self.deploys += 1

    def _answer(self, person):
        operator, tries = self._operators[person], 0
        while self._agents[1].is_alive():
            with contextlib.suppress(HubError):
                for run in operator.live(agent="asker"):
                    for wait in run.waits:
                        tries += 1
                        operator.answer(run.id, wait.wait_id, f"{person} {tries}")
                        self.taken.add(f"{person} {tries}")
            self._agents[1].join(0.4)

    def finish(self):
        self._enough.set()
        for thread in (*self._agents, *self._people):
            thread.join(PATIENCE)

    def check(self, hub):
        project = InProject(hub, self.project)
        run = only_run(project, runId="steps")
        events = paged(project, f"/api/runs/{run['id']}/events", "events")
        steps = [each["payload"]["n"] for each in events if each["type"] == "step"]
        assert steps == list(range(self.steps))
        run = only_run(project, agent="asker")
        texts = [answer.text for answer in self.answers]
        assert [wait["answer"] for wait in run["waits"]] == texts
        assert [(c["text"], c["state"]) for c in run["commands"]] == [(t, "applied") for t in texts]
        assert self.taken <= set(texts)
        assert self.deploys == 0


def test_nothing_is_lost_or_doubled_while_projects_move(newest_nats_program, tmp_path):
    (tmp_path / "hub.toml").write_text("".join(f"[projects.{name}]\n" for name in PROJECTS[1:]))
    with contextlib.ExitStack() as stack:
        links = stack.enter_context(Links())
        servers = stack.enter_context(three_servers(newest_nats_program, tmp_path, links))
        hubs, ports = [], free_ports(4)
        for port in ports:
            # Only the node that will be cut off pays for links.
            ways = [server.url for server in servers]
            if port == ports[2]:
                ways = [f"nats://127.0.0.1:{links.add(server.port, port)}" for server in servers]
            flags = ["--nats", ",".join(ways), "--config", tmp_path / "hub.toml", *SMALL]
            hubs.append(stack.push(Hub(*flags, "--port", port, "--lost-after", "10m")))
        killed, frozen, cut_off, added = hubs
        with ThreadPoolExecutor() as pool:
            list(pool.map(Hub.start, hubs[:3]))
        settled(hubs[:3])
        urls = [f"http://127.0.0.1:{port}" for port in ports]
        teams = [Team(name, urls[n:] + urls[:n]) for n, name in enumerate(PROJECTS)]
        for team in teams:
            stack.callback(team.client.close)
            stack.callback(team.finish)
        # From now on, this one can move only by its snapshot.
        fill(killed, servers[0], "livehub")

        def all_go_on():
            wanted = {team: len(team.answers) + 2 for team in teams}
            until(lambda: all(len(team.answers) >= count for team, count in wanted.items()))

        added.start()
        killed.kill()
        all_go_on()

        name = health(frozen)["node"]
        os.kill(frozen.pid, signal.SIGSTOP)
        try:
            all_go_on()
            until(lambda: all(name not in nodes for nodes in placement(added).values()))
        finally:
            os.kill(frozen.pid, signal.SIGCONT)

        with links.cutting_off(ports[2]):
            all_go_on()
            settled([frozen, added])
            assert health(cut_off)["status"] == "unavailable"
            assert call(cut_off, "GET", "/api/runs").status_code == 503

        leader = until(lambda: next((server for server in servers if server.leads()), None))
        with links.cutting_off(leader.name):
            killed.start()
            until(lambda: any(server.leads() for server in servers if server is not leader))
            all_go_on()

        where = settled(hubs)
        for team in teams:
            team.finish()
            assert team.client.flush(PATIENCE)
            assert team.client.dropped == 0
        for hub in hubs:
            for team in teams:
                team.check(hub)
            held = {project for project, nodes in where.items() if health(hub)["node"] in nodes}
            until(lambda hub=hub, held=held: len(list(hub.data.rglob("history.db"))) == len(held))
            assert "Traceback" not in hub.log, hub.log
        assert any("from its snapshot" in hub.log for hub in hubs)
