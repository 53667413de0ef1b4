"""A query parameter that a route does not take is refused, never ignored."""

import re

import pytest

from hub.node.app import API, ENDPOINTS
from tests.hubs import ThreadHub
from tests.node.clients import status_of
from tests.support import call, tool_start

LENIENT = [e for e in ENDPOINTS if e not in API or e.path.startswith(("/hooks/", "/v1/"))]


@pytest.fixture(scope="module")
def hub():
    with ThreadHub() as hub:
        yield hub


def status(hub, endpoint, query):
    path = re.sub(r"\{.*?\}", "1", endpoint.path)
    return status_of(hub, endpoint.method, f"{path}?{query}", {})


def test_every_route_and_socket_refuses_one(hub):
    for endpoint in ENDPOINTS:
        if endpoint not in LENIENT:
            assert status(hub, endpoint, "userId=nobody") == 400, endpoint.path


def test_pages_hooks_and_otlp_take_any(hub):
    for endpoint in LENIENT:
        assert status(hub, endpoint, "utm_source=mail") == status(hub, endpoint, ""), endpoint.path


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("/api/runs?session_id=s", "no query parameter 'session_id'; the nearest is 'sessionId'"),
        ("/api/runs?limit=1&AGENT=", "no query parameter 'AGENT'; the nearest is 'agent'"),
        ("/api/runs?userId=nobody", "no query parameter 'userId'; the nearest is 'runId'"),
        ("/api/agents?limit=1", "no query parameter 'limit'; it takes none"),
        ("/api/runs?label=a:1&label=b:2&agent=a&agent=b", "agent is given more than once"),
    ],
)
def test_the_refusal_names_it_and_the_nearest(hub, path, said):
    assert said in call(hub, "GET", path).json()["error"]


def test_a_name_that_begins_with_an_underscore_is_ignored(hub):
    assert call(hub, "GET", "/api/runs?_=17&_cache=no").status_code == 200


def test_a_sender_that_never_reads_its_answer_is_listed(hub):
    assert call(hub, "POST", "/api/events?sorce=w1", json=tool_start()).status_code == 400
    assert "'sorce'; the nearest is 'source'" in hub.get("/api/sources")["refused"][0]["reason"]
    assert hub.get("/api/runs")["runs"] == []
