import random
from collections import Counter

import msgspec
import pytest

from hub.demo.fleet import Fleet
from hub.demo.past import past_runs
from hub.demo.roles import ROLES
from hub.demo.script import DISCONNECT
from hub.wire.events import NativeEvent

DAY_MS = 86_400_000
ONE_OF_EACH = len(ROLES)


def fleet(agents=ONE_OF_EACH, seed=0):
    return Fleet(agents, random.Random(seed))


def test_only_the_two_deliberate_mistakes_are_not_valid_events():
    mistakes = set()
    for _, cue in fleet().due(300_000):
        try:
            msgspec.convert(
                {"type": cue.type, "payload": cue.payload, "meta": cue.meta}, NativeEvent
            )
        except msgspec.ValidationError:
            mistakes.add((cue.meta["agent"], cue.type))
    assert mistakes == {
        ("price-watcher", "tool_strat"),
        ("price-watcher", "tool_start"),
        ("test-fixer", DISCONNECT),
    }


@pytest.mark.parametrize("seed", range(5))
def test_the_first_twenty_seconds_have_every_scene(seed):
    cues = [cue for _, cue in fleet(seed=seed).due(18_000)]
    types = {cue.type for cue in cues}
    assert types >= {"token", "wait_start", "error.fatal", "decision_outcome", DISCONNECT}
    assert any("parentRunId" in cue.meta for cue in cues)
    slow = next(c.payload for c in cues if c.payload.get("toolName") == "query_warehouse")
    assert slow["toolCallId"] in [c.payload["toolCallId"] for c in cues if c.type == "tool_end"]


def test_one_model_fails_for_several_agents_and_then_works_again():
    agents = fleet()
    failures = [c for _, c in agents.due(100_000) if c.type == "llm_end" and "error" in c.payload]
    assert {c.meta["agent"] for c in failures} == {"help-chat", "mail-sorter", "travel-planner"}
    assert len({cue.payload["error"] for cue in failures}) > 20
    later = [cue for _, cue in agents.due(160_000) if cue.meta["agent"] == "help-chat"]
    assert {cue.type for cue in later} & {"run_end", "error.fatal"} == {"run_end"}


def test_the_fleet_never_runs_out():
    agents = fleet()
    for _ in agents.due(600_000):
        pass
    assert {cue.meta["agent"] for _, cue in agents.due(720_000)} >= {r.agent for r in ROLES}


@pytest.mark.parametrize("agents", [0, 3, 200])
def test_each_agent_has_a_session_of_its_own(agents):
    assert len({cue.meta["sessionId"] for _, cue in fleet(agents).due(6_000)}) == agents


def test_the_past_is_spread_over_the_last_day_and_has_ended():
    runs = list(past_runs(2 * DAY_MS, random.Random(0)))
    starts = [events[0]["meta"]["recordedAtMs"] for events in runs]
    assert starts == sorted(starts)
    assert {(start - DAY_MS) // (DAY_MS // 8) for start in starts} == set(range(8))
    assert max(events[-1]["meta"]["recordedAtMs"] for events in runs) < 2 * DAY_MS
    assert set(Counter(events[-1]["type"] for events in runs)) == {"run_end", "error.fatal"}


def test_the_new_version_fails_far_more_often_than_the_old():
    runs, failures = Counter(), Counter()
    for events in past_runs(2 * DAY_MS, random.Random(0)):
        version = events[0]["meta"]["labels"]["version"]
        runs[version] += 1
        failures[version] += events[-1]["type"] == "error.fatal"
    assert min(runs["1.4.2"], runs["1.5.0"]) > 150
    assert failures["1.4.2"] < 8 < 20 < failures["1.5.0"]
