"""What holds for any sequence of events, connections, restarts and time."""

import asyncio
import json
import random

import msgspec
import pytest

from hub.cli.display.mirror import Mirror
from hub.engine import records, timers, views
from hub.engine.calls.boundaries import all_open
from hub.engine.checkpoints import Checkpoint
from hub.engine.engine import Engine
from hub.outputs.broadcast.live import LiveFeed, LiveFilter
from hub.wire.alerts import Matchers, NewSilence
from hub.wire.events import NATIVE_TYPES
from hub.wire.frames import Limits
from hub.wire.live import LIVE_STATUSES
from tests.engine.bench import DAY, HOUR, MINUTE, SECOND, Bench, as_json, packed, rule

SEEDS = range(150)
POLICY = {
    "slow_default": 3 * SECOND,
    "slow_floor": 10,
    "limits": Limits(open_boundaries=8, live_runs=12, value_bytes=256),
    "rules": (
        rule("spend_exceeded", cost_usd=0.5, window=MINUTE),
        rule("budget_exceeded", duration=MINUTE, tokens=50, action="cancel"),
        rule("tool_unusual", min_samples=1, after=5, multiplier=1),
        rule("tool_loop", repeats=2, action="pause"),
        rule("tool_slow", action="cancel_call"),
    ),
}
TYPES = [
    # The posted types belong to no run.
    *(name for name in NATIVE_TYPES if not name.startswith("posted_")),
    *("token", "tool_start", "tool_end", "llm_start", "run_start") * 3,
    *("agentfootprint.pause.request", "agentfootprint.pause.resume", "misspelt"),
]


def random_event(rng, sources, run_ids, agents):
    def maybe(chance, *choices):
        return rng.choice(choices) if rng.random() < chance else None

    call_id = rng.choice("ab")
    kind = rng.choice(TYPES)
    meta = {
        "runId": rng.choice(run_ids),
        "agent": maybe(0.5, *agents),
        "sessionId": maybe(0.4, "s1", "s2"),
        "parentRunId": maybe(0.1, *run_ids),
        "parentSource": maybe(0.1, *sources),
        "resumesRunId": maybe(0.3, "*", *run_ids),
        "concurrent": maybe(0.3, True),
        "branch": maybe(0.2, "left"),
        "runtimeStageId": maybe(0.2, "a"),
        "wallClockMs": maybe(0.5, 0, 5, 5.5, 9000, 2**48),
        "labels": maybe(0.1, {"k": "1"}, {"k": "2"}),
    }
    payload = {
        "toolCallId": maybe(0.6, call_id) if kind.startswith("wait") else call_id,
        "waitId": maybe(0.4, "x", "y"),
        "questionPayload": {"toolCallId": maybe(0.7, call_id)},
        "toolName": rng.choice(["search", "fetch"]),
        "turnIndex": maybe(0.3, 1),
        "content": rng.choice(["a ", "", "\ud83c", "\udf31", "é" * 200, "sk-", "a1" * 8]),
        "thinking": maybe(0.2, True),
        "args": maybe(0.7, 1, {"a": 2**70}, {"a": "x" * 3000}),
        "error": maybe(0.2, True, "boom"),
        "status": "refused" if kind == "command_result" else maybe(0.5, "failed", "cancelled"),
        "durationMs": maybe(0.4, 0, 7.5, 2**48),
        "slowAfterMs": maybe(0.2, 0, 50),
        "controls": maybe(0.8, ["cancel", "cancel_call", "pause", "answer"]),
        "commandId": f"hub-c{rng.randrange(5)}",
        "denied": maybe(0.1, True),
        "notDispatched": maybe(0.05, True),
        "usage": maybe(0.5, {"input": 30}, {"input": 2**48}),
        "model": maybe(0.5, "listed"),
        "costUsd": 0.1,
        "provisional": maybe(0.5, True),
        "background": maybe(0.5, True),
        "untimed": maybe(0.5, True),
        "everyMs": rng.choice([0, 5000]),
        "decisionId": "d",
        "task": "t",
        "reasoning": "r",
        "decisionType": "rollback",
        "outcome": "success",
    }
    return {"type": kind, "payload": payload, "meta": meta}


def random_steps(rng, sources=("w1", "w2"), agents=("x", "y"), count=120):
    """Functions that each do one thing to a bench."""
    for step in range(count):
        source, roll = rng.choice(sources), rng.random()
        if roll < 0.7:
            run_ids = [f"r{step // 20 + n}" for n in range(3)]
            events = [random_event(rng, sources, run_ids, agents) for _ in range(rng.randint(1, 4))]
            options = {"socket": rng.random() < 0.8, "sent_at_ms": rng.choice([None, None, 9500])}
            yield lambda b, e=events, s=source, o=options: b.send(*e, source=s, **o)
        elif roll < 0.8:
            yield lambda b, s=source: b.join(s)
        elif roll < 0.86:
            yield lambda b, s=source, clean=roll < 0.83: b.leave(s, clean)
        else:
            ms = rng.choice([1, SECOND, 4 * SECOND, 40 * SECOND, 6 * MINUTE, 2 * HOUR])
            yield lambda b, ms=ms: b.advance(ms)


def check_invariants(bench):
    state = bench.engine.state
    armed = {key for _, key in bench.engine.context.timers}
    for n, change in bench.runs.items():
        run = bench.stored(change)
        if run is None:
            # A newer run has taken its name.
            assert change.summary.ended_at_ms is not None
            continue
        assert views.run_change(run).summary == change.summary
        own = {key[0] for key in armed if key[1] == n}
        if run.end is not None:
            assert (all_open(run), own, run.alerts, n in state.runs) == ([], set(), {}, False)
        elif run.status == "lost":
            assert own == {timers.RUN}
            # Its sub-agents may still be spending.
            assert set(run.alerts) <= {"budget_exceeded"} or "quiet" in run.end_reason
        else:
            assert timers.RUN in own
            assert run.status == (
                "waiting" if run.waits else "running" if all_open(run) else "idle"
            )
            assert set(run.alerts.values()) <= set(state.firing)
            for call in run.calls:
                scopes = {wait.scope for wait in run.waits.values()}
                held = "*" in scopes or (call.key in scopes and run.tools.get(call.key) is call)
                assert (call.paused is not None) == held
    for boundary in bench.spans.values():
        assert boundary.span.outcome is not None or boundary.run in state.runs


@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_raises_nothing_is_left_open_and_everything_ends(seed):
    rng, bench = random.Random(seed), Bench(**POLICY)
    for step in random_steps(rng):
        step(bench)
        if rng.random() < 0.03:
            bench.restart(down_for=rng.choice([0, HOUR]))
        if rng.random() < 0.02:
            silence = NewSilence(Matchers(agent="x"), MINUTE)
            bench.apply(records.AddSilence(str(rng.random()), silence))
        check_invariants(bench)
    bench.advance(30 * DAY)
    state = bench.engine.state
    assert (state.runs, state.firing, bench.engine.next_deadline()) == ({}, {}, None)
    assert (state.pending_commands, bench.engine.context.commands.pending_by_source) == ({}, {})
    told = {}
    for alert in bench.announced:
        told.setdefault(alert.id, []).append(alert.state)
    assert all(states == ["firing", "resolved"] for states in told.values())


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_a_checkpoint_and_the_tail_give_the_same_state(seed):
    # Some seeds leave large arguments whole, which makes them parts of their own.
    rng, bench = random.Random(seed), Bench(**POLICY | ({"limits": Limits()} if seed % 2 else {}))
    replica = [Engine(bench.engine.checkpoint())]

    def follow(entry, changes):
        replica[0].begin(entry)
        replica[0].apply(records.decode_entry(records.encode_entry(entry)).records[0])
        assert replica[0].take_changes().announced == changes.announced
        # The hub does part of a checkpoint's work ahead of it.
        bench.engine.checkpointer.encode_runs(rng.sample(range(20), 5))
        if rng.random() < 0.2:
            bench.engine.checkpoint()
            replica[0] = Engine(Checkpoint.unpack(packed(replica[0].checkpoint())))

    bench.listeners.append(follow)
    for step in random_steps(rng):
        step(bench)
    assert json.loads(packed(replica[0].checkpoint())) == json.loads(
        packed(bench.engine.checkpoint())
    )


@pytest.mark.parametrize("seed", SEEDS[:40])
def test_changes_name_every_run_that_changed_and_never_change_afterwards(seed):
    bench, before, handed_on = Bench(**POLICY), {}, []

    def check(entry, changes):
        now = {n: msgspec.json.encode(run) for n, run in bench.engine.state.runs.items()}
        changed = {n for n in now.keys() | before.keys() if now.get(n) != before.get(n)}
        assert changed <= {*changes.runs, *(text.run.n for text in changes.streamed.values())}
        before.clear()
        before.update(now)
        handed_on.append((changes, msgspec.json.encode(changes)))

    bench.listeners.append(check)
    for step in random_steps(random.Random(seed)):
        step(bench)
    assert all(msgspec.json.encode(changes) == then for changes, then in handed_on)


@pytest.mark.parametrize("seed", SEEDS[:60])
def test_runners_never_affect_each_other(seed):
    def story(bench):
        """All that befell the runs of source w1, without the ids that count hub-wide."""
        stored = filter(None, map(bench.stored, bench.runs.values()))
        runs = [as_json(views.live_run(run)) for run in stored if run.source == "w1"]
        alerts = [
            (a.kind, a.state, a.message, a.fired_at_ms) for a in bench.announced if a.source == "w1"
        ]
        return [run | dict.fromkeys(("id", "parentId", "pendingCommands")) for run in runs], sorted(
            alerts
        )

    policy = POLICY | {"limits": Limits()}
    alone, crowded = Bench(**policy), Bench(**policy)
    noise = random.Random(-seed - 1)
    for step in random_steps(random.Random(seed), sources=("w1",)):
        step(alone)
        step(crowded)
        run_ids = [f"r{noise.randrange(8)}"]
        crowded.send(random_event(noise, ("w2",), run_ids, ("z",)), source="w2")
    assert story(crowded) == story(alone)


@pytest.mark.parametrize("seed", SEEDS[:100])
async def test_a_snapshot_and_its_deltas_equal_the_later_snapshot(seed):
    rng, bench = random.Random(seed), Bench(**POLICY)
    feed = LiveFeed(bench.engine, lambda: bench.now, lambda: (None, None))
    bench.listeners.append(lambda entry, changes: feed.publish(changes))
    steps = list(random_steps(rng))
    for step in steps[:20]:
        step(bench)
    wanted = rng.choice([LiveFilter(), LiveFilter(), LiveFilter("w1"), LiveFilter(agent="x")])
    mirror = Mirror()
    with feed.watch(wanted) as viewer:
        for step in steps[20:]:
            step(bench)
            if rng.random() < 0.4:
                feed.flush()
                while viewer.needs_snapshot or viewer.queued_bytes:
                    mirror.apply(json.loads(await asyncio.wait_for(viewer.next_frame(), 30)))
                state = json.loads(await feed.state(wanted))
                assert mirror.runs == {run["id"]: run for run in state["runs"]}
                assert mirror.alerts == {alert["id"]: alert for alert in state["alerts"]}
                assert all(run["status"] in LIVE_STATUSES for run in state["runs"])
