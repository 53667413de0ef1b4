"""A person at the hub, who sends commands to one client's runs, and agents to command."""

import asyncio
import json
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from hub.client import Client, Denied
from tests.client.support import PATIENT, View


class Operator(View):
    def until(self, probe):
        return self.hub.wait_for(probe, PATIENT)

    def find(self, test=lambda run: True, agent="tester"):
        def probe():
            runs = self.hub.get("/api/live", source=self.client.source, agent=agent)["runs"]
            return next(filter(test, runs), None)

        return self.until(probe)

    def send(self, run, action, **fields):
        body = json.dumps({"action": action, **fields}).encode()
        request = urllib.request.Request(f"{self.hub.url}/api/runs/{run['id']}/commands", body)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as answer:
            return json.load(answer)["id"]

    def result(self, id):
        def settled():
            command = self.hub.get(f"/api/commands/{id}")
            return command["state"] in ("applied", "refused") and command

        command = self.until(settled)
        return command["state"], command["reason"]

    def do(self, run, action, **fields):
        return self.result(self.send(run, action, **fields))

    def answer(self, action, **fields):
        run = self.find(lambda run: run["waits"])
        return self.do(run, action, waitId=run["waits"][0]["waitId"], **fields)

    def cancel_call(self):
        run = self.find(lambda run: run["tools"])
        return self.do(run, "cancel_call", toolCallId=run["tools"][0]["toolCallId"])


APPLIED, ABANDONED = ("applied", None), ("applied", "abandoned")


@pytest.fixture
def client(shared_hub):
    with Client(shared_hub.url, token="", agent="tester", control=True) as client:
        yield client


@pytest.fixture
def operator(shared_hub, client):
    return Operator(shared_hub, client)


@pytest.fixture
def release():
    event = threading.Event()
    yield event
    event.set()


@pytest.fixture
def start():
    """Runs an agent in a thread, and gives a function that waits for its result."""
    pool = ThreadPoolExecutor(4)

    def start(agent):
        is_async = asyncio.iscoroutinefunction(agent)
        future = pool.submit(lambda: asyncio.run(agent()) if is_async else agent())
        return lambda: future.result(PATIENT)

    yield start
    pool.shutdown(wait=False)


def deployer(client, kind, **options):
    """An agent whose one tool needs approval, and the list of what it deployed."""
    deployed = []
    tool = client.tool(name="deploy", needs_approval=True, **options)

    async def deploy_async(to):
        deployed.append(to)

    def deploy_generator(to):
        yield deployed.append(to)

    async def deploy_async_generator(to):
        yield deployed.append(to)

    async def drain(items):
        return [each async for each in items]

    deploy = {
        "sync": tool(lambda to: deployed.append(to)),
        "async": lambda to: asyncio.run(tool(deploy_async)(to)),
        "generator": lambda to: list(tool(deploy_generator)(to)),
        "async generator": lambda to: asyncio.run(drain(tool(deploy_async_generator)(to))),
    }[kind]

    def agent():
        with client.run():
            try:
                deploy("production")
            except Denied as denial:
                return str(denial)

    return agent, deployed
