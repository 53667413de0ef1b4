"""The simulated agents obey commands."""

import random

import pytest

from hub.demo.agent import ANSWER_WITHIN_MS
from hub.demo.fleet import Fleet
from hub.demo.roles import ROLES


class Stage:
    def __init__(self, seed=0):
        self.fleet, self.now_ms, self.cues = Fleet(len(ROLES), random.Random(seed)), 0, []
        self.commands = 0

    def play(self, ms):
        self.now_ms += ms
        self.cues += [cue for _, cue in self.fleet.due(self.now_ms)]

    def until(self, agent, type):
        """The agent's first cue of this type, as soon as it has been sent."""
        while not (
            found := [c for c in self.cues if (c.meta.get("agent"), c.type) == (agent, type)]
        ):
            assert self.now_ms < 60_000
            self.play(40)
        return found[0]

    def send(self, action, about, text=None):
        """Returns a function that gives what the run has sent since."""
        self.commands += 1
        run_id, start = about.meta["runId"], len(self.cues)
        command = {"id": f"c{self.commands}", "action": action, "runId": run_id, "text": text}
        command |= {key: about.payload.get(key) for key in ("waitId", "toolCallId")}
        # Twice, as after a reconnection.
        for _ in range(2):
            self.cues += [cue for _, cue in self.fleet.obey(command, self.now_ms)]
        return lambda: [cue for cue in self.cues[start:] if cue.meta["runId"] == run_id]


def payloads(cues, type):
    return [cue.payload for cue in cues if cue.type == type]


def statuses(cues):
    return [payload["status"] for payload in payloads(cues, "command_result")]


@pytest.mark.parametrize("action", ["approve", "deny", None])
def test_the_release_goes_out_only_if_it_is_approved(action):
    stage = Stage()
    wait = stage.until("release-manager", "wait_start")
    stage.play(60_000)
    since = stage.send(action or "resume", wait, "Not on a Friday")
    stage.play(30_000 if action else ANSWER_WITHIN_MS)
    assert statuses(since()) == ["applied" if action else "refused"]
    (ended,) = payloads(since(), "wait_end")
    assert ended["answer"] == {"approve": "approved", "deny": "denied", None: None}[action]
    call, *later = payloads(since(), "tool_end")
    assert call["toolCallId"] == wait.payload["toolCallId"]
    assert (call.get("denied", False), not later) == (action != "approve",) * 2
    assert since()[-1].type == "run_end"


def test_a_question_takes_an_answer_and_no_approval():
    stage = Stage()
    wait = stage.until("code-reviewer", "wait_start")
    since = stage.send("approve", wait)
    stage.send("answer", wait, "Tests")
    stage.play(30_000)
    assert statuses(since()) == ["refused", "applied"]
    assert [end["answer"] for end in payloads(since(), "wait_end")] == ["Tests"]


def test_the_runaway_is_still_looping_after_a_minute_and_stops_at_once():
    stage = Stage()
    start = stage.until("docs-indexer", "run_start")
    stage.play(60_000)
    since = stage.send("cancel", start)
    stage.play(60_000)
    assert [cue.type for cue in since()] == ["command_result", "run_end"]
    assert since()[-1].payload["status"] == "cancelled"
    assert [c.type for c in stage.cues if c.meta.get("agent") == "docs-indexer"].count(
        "run_start"
    ) > 1


def test_a_pause_holds_before_the_next_call_and_is_confirmed_only_then():
    stage = Stage()
    speaking = stage.until("docs-indexer", "token")
    since = stage.send("pause", speaking)
    assert since() == []
    stage.play(600_000)
    assert [cue.type for cue in since()][-3:] == ["llm_end", "wait_start", "command_result"]
    since = stage.send("resume", speaking)
    stage.play(1_000)
    assert [cue.type for cue in since()][:3] == ["command_result", "wait_end", "tool_start"]


def test_a_run_goes_on_when_its_hanging_call_is_given_up():
    stage = Stage()
    call = stage.until("support-triage", "tool_start")
    since = stage.send("cancel_call", call)
    stage.play(120_000)
    ends = [
        e for e in payloads(since(), "tool_end") if e["toolCallId"] == call.payload["toolCallId"]
    ]
    assert [end["error"] for end in ends] == ["An operator gave it up"]
    assert since()[-1].payload["status"] == "completed"


@pytest.mark.parametrize("parent_first", [True, False])
def test_a_sub_agent_stops_with_its_parent(parent_first):
    stage = Stage()
    runs = [stage.until(agent, "run_start") for agent in ("research-lead", "source-checker")]
    sent = [stage.send("cancel", run) for run in runs[:: 1 if parent_first else -1]]
    stage.play(30_000)
    assert [statuses(since()) for since in sent] == [["applied"]] * 2
    for run in runs:
        own = [cue for cue in stage.cues if cue.meta["runId"] == run.meta["runId"]]
        assert [end["status"] for end in payloads(own, "run_end")] == ["cancelled"]


@pytest.mark.parametrize("seed", range(3))
def test_no_order_of_commands_breaks_the_fleet(seed):
    stage, rng = Stage(seed), random.Random(seed)
    actions = ["pause", "resume", "resume", "cancel_call", "approve", "deny", "answer", "cancel"]
    stage.play(3_000)
    for _ in range(1500):
        recent = [cue for cue in stage.cues[-400:] if cue.type.endswith("_start")]
        action, about = rng.choice(actions), rng.choice(recent)
        if action != "cancel_call" or "toolCallId" in about.payload:
            stage.send(action, about, "text")
        stage.play(rng.choice([0, 40, 400]))
    results = [result["commandId"] for result in payloads(stage.cues, "command_result")]
    assert len(results) == len(set(results)) > 500
    ended = set()
    for cue in stage.cues:
        assert cue.meta["runId"] not in ended or cue.type == "command_result", cue
        ended |= {cue.meta["runId"]} if cue.type == "run_end" else set()
