"""Sets blocks in a hub, and reads who enforces them."""

import itertools
from typing import Annotated

import pytest
from pydantic import AfterValidator

from hub.client import Client
from tests.client.support import PATIENT, calls
from tests.integrations.person import Person
from tests.support import call

COMMENT = "Not during the audit"


class Blocker:
    """Its blocks are about one source, so that tests can share a hub."""

    def __init__(self, hub, source):
        self.hub, self.source = hub, source

    def add(self, effect="deny", **matchers):
        matchers["source"] = self.source
        body = {"matchers": matchers, "effect": effect, "comment": COMMENT}
        response = call(self.hub, "POST", "/api/blocks", json=body)
        assert response.status_code == 201, response.text
        return response.json()["id"]

    def end(self, id):
        assert call(self.hub, "DELETE", f"/api/blocks/{id}").is_success

    def until_listed(self, id, under):
        """Returns the block once the source is in that list of it."""

        def listed():
            blocks = self.hub.get("/api/blocks")["blocks"]
            return next((b for b in blocks if b["id"] == id and self.source in b[under]), None)

        return self.hub.wait_for(listed, PATIENT)

    def confirmed(self, effect="deny", **matchers):
        id = self.add(effect, **matchers)
        self.until_listed(id, "enforcedBy")
        return id

    def assert_enforces_all_but(self, tool):
        """A later block's confirmation shows that the source has had its say on an earlier one."""
        excepted = self.add(toolName=tool)
        self.confirmed(toolName="another")
        self.until_listed(excepted, "notEnforcedBy")


@pytest.fixture
def client(shared_hub):
    with Client(shared_hub.url, token="", agent="tester", control=True) as client:
        yield client


@pytest.fixture
def blocker(shared_hub, client):
    return Blocker(shared_hub, client.source)


@pytest.fixture
def person(shared_hub, client):
    return Person(shared_hub, client.source)


@pytest.fixture
def ran():
    return []


@pytest.fixture
def refund(ran):
    tickets = itertools.count(1)

    # Its validation never gives the same value twice.
    def refund(q: Annotated[str, AfterValidator(lambda q: f"{q} {next(tickets)}")], cents: int = 5):
        ran.append({"q": q, "cents": cents})
        return "refunded"

    return refund


def denied(run, kind):
    return [call["error"] for call in calls(run, kind) if call.get("denied")]
