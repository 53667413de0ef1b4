"""Dead hubs and deaf clusters, on the engine alone, with a fake clock."""

import itertools
import json

import pytest

from hub.engine.engine import Engine
from hub.engine.records import (
    Configure,
    ConnectedSources,
    Entry,
    EventBatch,
    NodeHeartbeat,
    SourceConnected,
    Tick,
)
from hub.ingest.clean import Cleaner
from hub.ingest.masking.redact import Redactor
from hub.ingest.reader import FrameReader
from hub.settings import Settings
from tests.support import tool_start

SETTINGS = Settings(lost_after=30_000)


class Cluster:
    def __init__(self):
        self.engine, self.now = Engine(), 1_000_000
        self._serials = itertools.count(1)
        self.log(Configure("hub", SETTINGS.policy), NodeHeartbeat("a"), NodeHeartbeat("b"))

    def log(self, *records):
        self.engine.begin(Entry(self.now, "writer", next(self._serials), list(records)))
        return [self.engine.apply(record) for record in records]

    def beat(self, seconds, *nodes):
        for _ in range(seconds):
            self.now += 1000
            self.log(*map(NodeHeartbeat, nodes), Tick())

    def start_tool(self, node, slow_after=600_000):
        reader = FrameReader(Cleaner(SETTINGS.limits, Redactor((), enabled=False)))
        events = reader.read(json.dumps(tool_start(slowAfterMs=slow_after))).events
        self.log(SourceConnected(node, "worker"), EventBatch("worker", events, socket=True))

    @property
    def alerts(self):
        return [firing.alert.kind for firing in self.engine.state.firing.values()]

    @property
    def connected(self):
        return self.engine.state.sources["worker"].nodes


@pytest.fixture
def cluster():
    return Cluster()


def test_the_sources_of_a_dead_hub_are_lost_if_they_stay_away(cluster):
    cluster.start_tool("a")
    cluster.beat(5, "b")
    assert cluster.connected == ["a"]
    cluster.beat(30, "b")
    assert (cluster.connected, cluster.alerts) == ([], [])
    cluster.beat(1, "b")
    assert cluster.alerts == ["source_lost"]


def test_a_source_that_moved_to_another_hub_is_not_lost(cluster):
    cluster.start_tool("a")
    cluster.log(SourceConnected("b", "worker"))
    cluster.beat(60, "b")
    assert (cluster.connected, cluster.alerts) == (["b"], [])


def test_a_hub_that_was_given_up_is_asked_for_its_sources(cluster):
    assert cluster.log(NodeHeartbeat("a")) == [None]
    cluster.beat(6, "b")
    assert cluster.log(NodeHeartbeat("a"))[0].sources_wanted


@pytest.mark.parametrize(
    "record", [SourceConnected("a", "worker"), ConnectedSources("a", ["worker"])]
)
def test_the_last_words_of_a_dead_hub_do_not_keep_a_source_connected(cluster, record):
    cluster.beat(6, "b")
    cluster.log(record)
    cluster.beat(1, "b")
    assert cluster.connected == []


def test_a_hub_that_starts_beside_others_holds_up_no_timer(cluster):
    cluster.start_tool("a", slow_after=2000)
    cluster.log(NodeHeartbeat("c"), ConnectedSources("c", []))
    cluster.beat(2, "a", "b", "c")
    assert cluster.alerts == ["tool_slow"]


@pytest.mark.parametrize(("outage", "grace"), [(8, 8), (3600, 30)])
def test_after_an_outage_nobody_is_dead_and_producers_can_catch_up(cluster, outage, grace):
    cluster.start_tool("a", slow_after=2000)
    cluster.now += outage * 1000
    cluster.log(Tick(), NodeHeartbeat("b"))
    cluster.beat(grace - 1, "a", "b")
    assert (cluster.connected, cluster.alerts) == (["a"], [])
    cluster.beat(1, "a", "b")
    assert cluster.alerts == ["tool_slow"]


def test_the_first_hub_back_after_all_have_left_gives_grace(cluster):
    cluster.start_tool("a", slow_after=2000)
    cluster.log(NodeHeartbeat("a", leaving=True), NodeHeartbeat("b", leaving=True))
    assert cluster.connected == []
    cluster.now += 60_000
    cluster.log(NodeHeartbeat("c"), Tick())
    cluster.beat(29, "c")
    assert cluster.alerts == []
    cluster.beat(1, "c")
    assert cluster.alerts == ["source_lost"]


def test_a_single_hub_on_a_clusters_checkpoint_has_no_other_members(cluster):
    cluster.start_tool("a")
    cluster.engine = Engine(cluster.engine.checkpoint())
    cluster.log(ConnectedSources("local", [], grace=True))
    assert (cluster.connected, cluster.engine.state.members) == ([], {})
