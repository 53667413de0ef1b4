"""Subscribers of a real hub, over both transports, through cuts and restarts."""

import contextlib
import json
import random
from urllib.parse import urlencode

import httpx2
import pytest

from hub.testing import Hub
from tests.outputs.notify.receiver import failure, recovery
from tests.support import PATIENCE, call, socket, tool_start


@contextlib.contextmanager
def by_socket(hub, cursor=None, **filters):
    query = urlencode({"after": cursor or "", **filters})
    with socket(hub, f"/ws/alerts?{query}", max_queue=None) as ws:
        yield iter(lambda: json.loads(ws.recv(PATIENCE)), None)


@contextlib.contextmanager
def by_stream(hub, cursor=None, **filters):
    def frames(lines):
        fields = {}
        for line in lines:
            if line:
                name, _, fields[name] = line.partition(": ")
                continue
            frame = {"type": "heartbeat", "cursor": fields.get("id")}
            frame = json.loads(fields["data"]) if "data" in fields else frame
            assert fields.get("id") == frame.get("cursor")
            fields = {}
            yield frame

    with httpx2.stream(
        "GET",
        hub.url + "/api/alerts/stream",
        params=filters,
        headers={"last-event-id": cursor} if cursor else {},
        timeout=PATIENCE,
        trust_env=False,
        verify=False,  # Nothing to verify on plain HTTP, and loading certificates is slow.
    ) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        yield frames(response.iter_lines())


both_ways = pytest.mark.parametrize("subscribe", [by_socket, by_stream])


def until_heartbeat(frames):
    """A subscriber's first heartbeat follows what it was owed."""
    heard = []
    while (frame := next(frames))["type"] != "heartbeat":
        heard.append(frame)
    return heard, frame["cursor"]


def first_frames(subscribe, hub, cursor=None, **filters):
    with subscribe(hub, cursor, **filters) as frames:
        return until_heartbeat(frames)[0]


def agents(frames):
    return [frame["alert"]["agent"] for frame in frames]


class Flaky:
    """Reads a few frames at a time, and hangs up on the rest."""

    def __init__(self, subscribe, **filters):
        self.subscribe, self.filters = subscribe, filters
        self.cursor, self.heard = None, []

    def visit(self, hub, most):
        """True if it caught up."""
        with self.subscribe(hub, self.cursor, **self.filters) as frames:
            for _ in range(most):
                frame = next(frames)
                self.cursor = frame["cursor"]
                if frame["type"] == "heartbeat":
                    return True
                self.heard.append(frame)
        return False


@pytest.mark.process
def test_a_subscriber_that_is_cut_off_hears_the_same_as_one_that_is_not(hub):
    dice = random.Random(4)
    filters = [{}, {"agent": "agent1"}]
    flaky = [Flaky(way, **filter) for way in (by_socket, by_stream) for filter in filters]
    hub.send([failure(f"early{i}", f"agent{i % 3}") for i in range(12)])
    steady = []
    cursor = None
    for life, restart in enumerate([hub.kill, hub.stop, hub.kill]):
        # This one is there for every change as it happens, and so is never replayed anything.
        with by_socket(hub, cursor) as frames:
            first, _ = until_heartbeat(frames)
            assert len(first) == (0 if life else 12)
            steady += first
            for turn in range(3):
                for subscriber in flaky:
                    subscriber.visit(hub, dice.randint(1, 2))
                agent = f"agent{life}"
                events = [failure(f"run{life}-{turn}-{i}", f"agent{i}") for i in range(3)]
                hub.send([*events, *([recovery(agent)] if turn == 2 else [])])
            hub.send([failure(f"last{life}")])
            while agents(steady[-1:]) != [f"last{life}"]:
                if (frame := next(frames))["type"] == "alert":
                    steady.append(frame)
            cursor = steady[-1]["cursor"]
        restart()
        hub.start()
    assert {frame["alert"]["state"] for frame in steady} == {"firing", "resolved"}
    for subscriber in flaky:
        while not subscriber.visit(hub, dice.randint(1, 15)):
            pass
        expected = [f["alert"] for f in steady if subscriber.filters.items() <= f["alert"].items()]
        assert [frame["alert"] for frame in subscriber.heard] == expected


@pytest.fixture(scope="module")
def shared():
    with Hub() as hub:
        hub.send([failure("over"), recovery("over"), failure("failed")])
        hub.send([tool_start(meta={"agent": "slow"}, slowAfterMs=1)])
        hub.wait_for(lambda: len(hub.get("/api/live")["alerts"]) == 2, PATIENCE)
        yield hub


@both_ways
@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        ({}, ["failed", "slow"]),
        ({"kind": "tool_slow,tool_loop"}, ["slow"]),
        ({"severity": "critical"}, ["failed"]),
        ({"agent": "slow", "severity": "critical"}, []),
    ],
)
def test_a_new_subscriber_hears_what_is_firing(shared, subscribe, filters, expected):
    assert agents(first_frames(subscribe, shared, **filters)) == expected


@both_ways
@pytest.mark.parametrize("cursor", ["nonsense", "otherhub-1"])
def test_an_unknown_cursor_is_a_gap_and_then_what_is_firing(shared, subscribe, cursor):
    gap, *firing = first_frames(subscribe, shared, cursor)
    assert (gap, agents(firing)) == ({"type": "gap"}, ["failed", "slow"])


def test_a_cursor_older_than_retention_is_a_gap(start_hub):
    hub = start_hub("--retain", "1ms")
    with by_socket(hub) as frames:
        _, cursor = until_heartbeat(frames)
    hub.send([failure("over"), recovery("over"), failure("still")])
    hub.wait_for(lambda: len(hub.get("/api/alerts")["alerts"]) == 1, PATIENCE)
    hub.stop()
    hub.start()
    for subscribe in (by_socket, by_stream):
        gap, *firing = first_frames(subscribe, hub, cursor)
        assert (gap, agents(firing)) == ({"type": "gap"}, ["still"])


@pytest.mark.process
def test_acknowledgements_and_silences_survive_restarts(hub):
    def silence(agent):
        body = {"matchers": {"agent": agent}, "durationMs": 600_000, "comment": "known"}
        answer = call(hub, "POST", "/api/silences", json=body)
        assert answer.status_code == 201
        return answer.json()

    hub.send([failure(agent) for agent in ("first", "seen", "hushed")])
    seen = hub.get("/api/alerts", agent="seen")["alerts"][0]
    seen = call(hub, "POST", f"/api/alerts/{seen['id']}/acknowledge").json()
    assert seen["acknowledgedAtMs"] >= seen["firedAtMs"]
    silences = [silence("hushed"), silence("batch-*")]
    whole = first_frames(by_socket, hub)
    # One that was delivered before its silence is not kept from those who come later.
    assert agents(whole) == ["first", "seen", "hushed"]
    assert whole[2]["alert"]["silenced"]

    for n, restart in enumerate([hub.kill, hub.stop]):
        restart()
        hub.start()
        hub.send([failure(f"batch-{n}")])
        assert hub.get("/api/silences")["silences"] == silences[::-1]
        assert hub.get("/api/alerts", agent="seen")["alerts"] == [seen]
        assert hub.get("/api/alerts", agent=f"batch-{n}")["alerts"][0]["silenced"]
        assert first_frames(by_stream, hub) == whole
        # A cut in the middle of what is firing changes nothing about the rest.
        assert first_frames(by_stream, hub, whole[0]["cursor"]) == whole[1:]

    hub.send([recovery("batch-0"), recovery("hushed")])
    assert call(hub, "DELETE", f"/api/silences/{silences[1]['id']}").status_code == 204
    later = first_frames(by_socket, hub, whole[-1]["cursor"])
    assert [(f["alert"]["agent"], f["alert"]["state"]) for f in later] == [
        ("hushed", "resolved"),
        ("batch-1", "firing"),
    ]


def test_a_cut_in_the_first_set_loses_nothing_when_those_alerts_expire(start_hub):
    hub = start_hub("--retain", "1ms")
    hub.send([failure("a"), failure("b"), failure("over"), recovery("over")])
    whole = first_frames(by_socket, hub)
    hub.wait_for(lambda: len(hub.get("/api/alerts")["alerts"]) == 2, PATIENCE)
    assert first_frames(by_socket, hub, whole[0]["cursor"]) == whole[1:]
