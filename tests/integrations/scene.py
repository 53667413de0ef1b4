"""An agent at work in any framework, and an operator who sends it commands."""

import asyncio
import threading

import pytest

from tests.client.support import PATIENT, View
from tests.support import call as request


class Scene:
    """An agent at work, and an operator."""

    def __init__(self, way, setup, hub, client):
        self._go, self.task = way, None
        self._setup, self.view = setup, View(hub, client)
        self.done, self.working, self.release = [], threading.Event(), threading.Event()

    def start(self, **options):
        def deploy(q: str):
            self.done.append("deploy")
            return "deployed"

        def block(q: str):
            self.working.set()
            self.release.wait(PATIENT)
            return "late"

        async def hang(q: str):
            self.working.set()
            await asyncio.sleep(PATIENT)
            self.done.append("hang")

        async def delegate(q: str):
            await self._go(self._setup(name="helper", tools=[hang]))

        async def run():
            made = self._setup(tools=[deploy, block, hang, delegate], **options)
            try:
                return await self._go(made)
            except BaseException as error:
                return error

        self.task = asyncio.create_task(run())

    async def until(self, probe):
        return await asyncio.to_thread(self.view.hub.wait_for, probe, PATIENT)

    async def wait(self):
        def waits():
            assert self.task is None or not self.task.done(), repr(self.task.result())
            return [wait for run in self.view.live() for wait in run.waits]

        return (await self.until(waits))[0]

    def send(self, action, agent="planner", **fields):
        (run,) = [run for run in self.view.live() if run.agent == agent]
        path = f"/api/runs/{run.id}/commands"
        return request(self.view.hub, "POST", path, json={"action": action, **fields})

    def heard(self, state):
        controls = self.view.client._emitter.sender.commands.runs.values()
        return any(getattr(control, state) for control in list(controls))

    def commands(self):
        return [(c["action"], c["state"], c["reason"]) for c in self.view.run()["commands"]]


@pytest.fixture
async def scene(way, setup, hub, client):
    scene = Scene(way, setup, hub, client)
    yield scene
    scene.release.set()
