"""Commands on two hubs and three NATS servers, while hubs and servers are killed."""

import collections
import contextlib
import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hub.client import Client, CommandConflictError, HubError, Operator
from tests.cluster.servers import PATIENCE, healthy, healthy_hubs, three_servers, until
from tests.node.clients import bearer, named_tokens
from tests.support import event, only_run, receive, send_batch, socket

AGENTS = 4


@pytest.fixture(scope="module")
def cluster(nats_program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    flags = ["--token", "admin-token"]
    flags += named_tokens(folder, ana="operator", ben="operator", agents="ingest")
    with (
        three_servers(nats_program, folder) as servers,
        healthy_hubs(2, "--nats", ",".join(server.url for server in servers), *flags) as hubs,
    ):
        yield servers, hubs


def restart(*hubs):
    for hub in hubs:
        hub.kill()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda hub: hub.start(), hubs))
    for hub in hubs:
        healthy(hub)


def test_a_command_comes_on_any_node_until_it_is_settled(cluster):
    _, (first, second) = cluster

    def producer(hub):
        return socket(hub, "/ws/ingest?source=roamer", additional_headers=bearer("agents-token"))

    with producer(first) as ws:
        send_batch(ws, 1, [event("run_start", controls=["pause", "cancel"])])
        operator = Operator(second.url, token="ana-token")
        pause = operator.pause(run := only_run(second, source="roamer")["id"])
        frame = receive(ws, "command")
        assert (frame["id"], frame["action"]) == (pause.id, "pause")
        restart(first, second)
    with producer(second) as ws:
        assert receive(ws, "command") == frame
        send_batch(ws, 2, [event("command_result", commandId=pause.id, status="applied")])
    with producer(first) as ws:
        cancel = operator.cancel(run)
        # Commands come oldest first, so the pause would have come before this.
        assert receive(ws, "command")["id"] == cancel.id
    assert first.get(f"/api/commands/{pause.id}")["state"] == "applied"


class Agent(threading.Thread):
    """Asks one question after another, and keeps each answer that it acts on."""

    def __init__(self, name, hubs):
        super().__init__(name=name, daemon=True)
        urls = [hub.url for hub in hubs]
        self.client = Client(urls, token="agents-token", source=name, control=True)
        self.enough, self.answers = threading.Event(), []

    def run(self):
        with self.client.run("asker") as run:
            while not self.enough.is_set():
                self.answers.append(run.ask(f"Question {len(self.answers)}", timeout=None))


class Race(threading.Thread):
    """Two operators, each on one node, answer every open wait at the same moment."""

    def __init__(self, hubs):
        super().__init__(daemon=True)
        self.reader = Operator([hub.url for hub in hubs], token="ana-token")
        self.operators = {
            name: Operator(hub.url, token=f"{name}-token")
            for name, hub in zip(("ana", "ben"), hubs, strict=True)
        }
        self.enough, self.numbers = threading.Event(), itertools.count()
        # What became of each answer, by its text, which no other answer has.
        self.outcomes = {}

    def run(self):
        with ThreadPoolExecutor(2 * AGENTS) as pool:
            while not self.enough.wait(0.02):
                with contextlib.suppress(HubError):
                    tries = [
                        pool.submit(self.answer, name, run.id, wait.wait_id)
                        for run in self.reader.live(agent="asker")
                        for wait in run.waits
                        if wait.answered_by is None
                        for name in self.operators
                    ]
                    self.outcomes |= dict(each.result() for each in tries)

    def answer(self, name, run, wait_id):
        text = f"{name} {next(self.numbers)}"
        try:
            self.operators[name].answer(run, wait_id, text)
        except CommandConflictError:
            return text, "conflict"
        except HubError:
            return text, "unknown"
        return text, "taken"


def test_racing_operators_give_each_wait_one_answer_through_kills(cluster):
    servers, hubs = cluster
    agents = [Agent(f"asker{n}", hubs[:: 1 if n % 2 else -1]) for n in range(AGENTS)]
    race = Race(hubs)

    def all_are_answered(times):
        wanted = [len(agent.answers) + times for agent in agents]
        until(lambda: all(len(a.answers) >= n for a, n in zip(agents, wanted, strict=True)))

    with contextlib.ExitStack() as stack:
        stack.callback(race.join)
        stack.callback(race.enough.set)
        race.start()
        for agent in agents:
            stack.callback(agent.client.close)
            stack.callback(agent.enough.set)
            agent.start()
        all_are_answered(5)
        for hub in hubs:
            hub.kill()
            all_are_answered(2)
            hub.start()
            healthy(hub)
            all_are_answered(5)
        until(lambda: next((server for server in servers if server.leads()), None)).kill()
        all_are_answered(5)
        for agent in agents:
            agent.enough.set()
        for agent in agents:
            agent.join(PATIENCE)
            assert not agent.is_alive()
            assert agent.client.flush(PATIENCE)

    acted_on = set()
    for agent in agents:
        run, same = (only_run(healthy(hub), source=agent.name) for hub in hubs)
        assert run == same
        texts = [answer.text for answer in agent.answers if answer]
        assert [wait["answer"] for wait in run["waits"]] == texts
        assert [(c["waitId"], c["text"], c["by"], c["state"]) for c in run["commands"]] == [
            (wait["waitId"], text, text.split()[0], "applied")
            for wait, text in zip(run["waits"], texts, strict=True)
        ]
        acted_on.update(texts)
    told = collections.defaultdict(set)
    for text, outcome in race.outcomes.items():
        told[outcome].add(text)
    assert told["taken"] <= acted_on <= told["taken"] | told["unknown"]
    # They really did race, and a kill really did cut an operator off.
    assert told["conflict"]
    assert told["unknown"]
    assert all("Traceback" not in hub.log for hub in hubs)
