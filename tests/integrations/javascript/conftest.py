"""The tests of a module share a hub, and each has a source of its own."""

import pytest

from tests.client.link import link  # noqa: F401
from tests.hubs import ThreadHub
from tests.ingest.dialects.runtimes import live
from tests.integrations.javascript.node import Node
from tests.support import call


@pytest.fixture(scope="module")
def hub():
    with ThreadHub() as started:
        yield started


@pytest.fixture
def source(request):
    return request.node.name


@pytest.fixture
def node(require, hub, source, tmp_path):
    return Node(require("node"), hub, source, tmp_path)


class Operator:
    def __init__(self, hub, source):
        self.hub, self.source = hub, source

    def sees(self, found):
        return self.hub.wait_for(lambda: next(filter(found, self._live()), None), 60)

    def commands(self, run, action, **fields):
        """Gives the command once the producer has settled it."""
        path = f"/api/runs/{run['id']}/commands"
        response = call(self.hub, "POST", path, json={"action": action, **fields})
        assert response.status_code == 202, response.text

        def settled():
            command = self.hub.get(f"/api/commands/{response.json()['id']}")
            return command["state"] in ("applied", "refused") and command

        return self.hub.wait_for(settled, 60)

    def answers(self, reason, action, **fields):
        run = self.sees(lambda run: [wait["reason"] for wait in run["waits"]] == [reason])
        command = self.commands(run, action, waitId=run["waits"][0]["waitId"], **fields)
        assert command["state"] == "applied"
        return run

    def _live(self):
        return live(self.hub, source=self.source)


@pytest.fixture
def operator(hub, source):
    return Operator(hub, source)
