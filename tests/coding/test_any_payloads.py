"""Whatever comes, in whatever order, gives valid events and leaves nothing open at the end."""

import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st

from hub.coding.relay import reports as relay
from hub.wire.base import InvalidInputError
from tests.coding.replay import Replay, recording
from tests.ingest.dialects.runtimes import any_json

RICHEST = {
    "claude-code": ["subagent-two", "subagent-killed", "tool-timeout", "api-error", "denied"],
    "codex": ["granted", "long-command-polled", "api-error", "denied"],
    "gemini-cli": ["granted", "cancels-and-error"],
    "opencode": ["subagent-question-error", "denied", "escape-tool"],
}
OBSERVATIONS = [
    {"hook_event_name": name, "command": "./ask.sh 1"}
    for name in vars(relay).values()
    if str(name).startswith("livehub.")
]


def payloads_of(program):
    recorded = [
        line["payload"] for name in RICHEST[program] for line in recording(f"{program}/{name}")
    ]
    usual = st.sampled_from(recorded) | st.sampled_from(OBSERVATIONS)
    return st.tuples(st.just(program), st.lists(usual | spoiled(usual), max_size=25))


@st.composite
def spoiled(draw, values):
    """One value somewhere inside is replaced."""
    value = draw(values)
    if not isinstance(value, dict) or not value:
        return draw(any_json)
    key = draw(st.sampled_from(sorted(value)))
    return {**value, key: draw(any_json | spoiled(st.just(value[key])))}


@settings(max_examples=300)
@given(st.one_of(*map(payloads_of, RICHEST)), st.booleans())
def test_any_payloads_leave_nothing_open(case, relayed):
    program, payloads = case
    replay = Replay(program, relayed=relayed)
    for payload in payloads:
        with contextlib.suppress(InvalidInputError):
            replay.take({**payload, "session_id": "s"})
        replay.bench.advance(700)
    replay.hook("SessionEnd").bench.advance(2000)
    assert replay.bench.engine.state.runs == {}
    assert set(replay.firing()) <= {"run_failed"}
