"""Seeded fuzzing of every way in. scripts/fuzz.py does the same at length."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hub.wire.events import NATIVE_TYPES
from tests.ingest.mutations import KEYS, ODD, SAMPLES, spoil
from tests.ingest.pipeline import DIALECTS, check, native

each_dialect = pytest.mark.parametrize("dialect", DIALECTS)
any_value = st.recursive(
    st.sampled_from(ODD) | st.integers() | st.floats() | st.text(st.characters(), max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner),
    max_leaves=3,
)
odd_fields = st.dictionaries(st.sampled_from([*KEYS, "args", "content"]), any_value, max_size=2)
any_event = st.builds(
    lambda type, payload, meta: {
        "type": type,
        "payload": {"toolCallId": "c1", "toolName": "t", "content": "a", **payload},
        "meta": {"runId": "r1", **meta},
    },
    st.sampled_from([*NATIVE_TYPES, "unknown", "~other", "agentfootprint.pause.resume"]),
    odd_fields,
    odd_fields,
)


@each_dialect
def test_the_samples_reach_the_engine(dialect):
    assert all(check(dialect, sample) > 0 for sample in SAMPLES[dialect])


@each_dialect
@settings(max_examples=120)
@given(seed=st.integers(0, 2**32), changes=st.integers(1, 12))
def test_spoilt_samples(dialect, seed, changes):
    chance = random.Random(seed)
    data = chance.choice(SAMPLES[dialect])
    for _ in range(changes):
        data = spoil(data, chance)
    check(dialect, data)


@each_dialect
@settings(max_examples=40)
@given(data=st.binary() | st.text('[]{}",:\\\n01e-tNu ').map(str.encode))
def test_any_bytes(dialect, data):
    check(dialect, data)


@settings(max_examples=50)
@given(st.lists(any_event, max_size=6))
def test_each_event_is_taken_or_refused_as_it_would_be_alone(events):
    together = check(native, json.dumps(events).encode())
    assert together == sum(next(native(json.dumps(event))).accepted for event in events)
