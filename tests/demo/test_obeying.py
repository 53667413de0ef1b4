"""The simulated agents obey commands and blocks."""

import random

import pytest

from hub.demo.agent import ANSWER_WITHIN_MS
from hub.demo.fleet import Fleet
from hub.demo.roles import ROLES
from hub.wire.blocks import HeldBlock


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

    def block(self, effect="deny", **matchers):
        """Replaces the last block. Returns a function that gives what an agent has sent since."""
        for source in self.fleet.sources:
            self.fleet.hold(source, [HeldBlock("b", matchers, effect, "Not now")], self.now_ms)
        start = len(self.cues)
        return lambda agent: [cue for cue in self.cues[start:] if cue.meta.get("agent") == agent]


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


def test_the_refunds_outlast_a_cancel_and_stop_only_while_they_are_blocked():
    stage = Stage()
    stage.send("cancel", stage.until("refund-clerk", "tool_start"))
    since = stage.block(toolName="something_else")
    stage.play(30_000)
    assert sum("result" in end for end in payloads(since("refund-clerk"), "tool_end")) > 5

    since = stage.block(toolName="issue_refund")
    stage.play(60_000)
    started = [start["toolCallId"] for start in payloads(since("refund-clerk"), "tool_start")]
    ends = {end["toolCallId"]: end for end in payloads(since("refund-clerk"), "tool_end")}
    assert len(started) > 3
    assert {(ends[id]["denied"], ends[id]["error"]) for id in started} == {(True, "Not now")}
    assert not any(end.get("denied") for end in payloads(since("docs-indexer"), "tool_end"))


@pytest.mark.parametrize("then", ["approve", "deny", "approve once it is denied"])
@pytest.mark.parametrize("matchers", [{"toolName": "issue_refund"}, {"model": "claude-haiku*"}])
def test_a_block_that_asks_holds_each_call_for_an_answer(matchers, then):
    stage = Stage()
    since = stage.block("ask", agent="refund-clerk", **matchers)
    wait = stage.until("refund-clerk", "wait_start")
    if then == "approve once it is denied":
        stage.block("deny", **matchers)
    stage.play(30_000)
    assert since("refund-clerk")[-1] is wait
    after = stage.send(then.split()[0], wait)
    stage.play(30_000)
    ends = payloads(after(), "tool_end" if "toolName" in matchers else "llm_end")
    assert sum(not end.get("denied") for end in ends) == (then == "approve")
    assert after()[-1].type == ("wait_start" if then == "approve" else "run_end")


def test_a_parent_goes_on_when_its_sub_agent_is_blocked():
    stage = Stage()
    since = stage.block(agent="source-checker")
    stage.play(30_000)
    assert payloads(since("source-checker"), "llm_end")[0]["denied"]
    assert "I may not call" in payloads(since("research-lead"), "tool_end")[0]["result"]
    assert payloads(since("research-lead"), "run_end")[0]["status"] == "completed"


@pytest.mark.parametrize("seed", range(3))
def test_no_order_of_commands_and_blocks_breaks_the_fleet(seed):
    stage, rng = Stage(seed), random.Random(seed)
    actions = ["pause", "resume", "resume", "cancel_call", "approve", "deny", "answer", "cancel"]
    stage.play(3_000)
    for _ in range(1500):
        recent = [cue for cue in stage.cues[-400:] if cue.type.endswith("_start")]
        action, about = rng.choice(actions), rng.choice(recent)
        if action != "cancel_call" or "toolCallId" in about.payload:
            stage.send(action, about, "text")
        if rng.random() < 0.05:
            stage.block(rng.choice(["ask", "deny"]), agent=rng.choice(["*-c*", "r*", "nobody"]))
        stage.play(rng.choice([0, 40, 400]))
    results = [result["commandId"] for result in payloads(stage.cues, "command_result")]
    assert len(results) == len(set(results)) > 500
    ended = set()
    for cue in stage.cues:
        assert cue.meta["runId"] not in ended or cue.type == "command_result", cue
        ended |= {cue.meta["runId"]} if cue.type == "run_end" else set()
