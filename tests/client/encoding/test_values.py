import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import uuid
from collections import namedtuple

import msgspec
import pydantic
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hub.client._encoding.events import encode_value
from hub.client._encoding.values import describe, snapshot

LIMIT = 4096


@dataclasses.dataclass
class Login:
    user: str
    password: str = dataclasses.field(repr=False)


class Order(pydantic.BaseModel, extra="allow"):
    on: datetime.date
    key: pydantic.SecretStr
    internal: int = pydantic.Field(default=1, exclude=True)


class Point(msgspec.Struct):
    x: int


class Colour(enum.StrEnum):
    RED = "red"


class Text(str):
    def __str__(self):
        return self


class BrokenRepr(Exception):
    def __repr__(self):
        raise RuntimeError("no")

    __str__ = __repr__


class BrokenEverything:
    def __getattribute__(self, name):
        raise RuntimeError("no")

    def __repr__(self):
        return None


CASES = {
    "dataclass": (Login("ann", "hunter2"), {"user": "ann"}),
    "pydantic": (
        Order(on="2030-01-02", key="hunter2", more=[1]),
        {"on": "2030-01-02", "key": "SecretStr('**********')", "more": [1]},
    ),
    "struct": (Point(1), {"x": 1}),
    "namedtuple": (namedtuple("Pair", "a b")(1, 2), {"a": 1, "b": 2}),
    "enum": (Colour.RED, "red"),
    "str subclass": ({Text("k"): Text("v")}, {"k": "v"}),
    "text bytes": (b"caf\xc3\xa9", "café"),
    "binary bytes": (bytearray(b"\xff\x00"), r"b'\xff\x00'"),
    "datetime": (datetime.datetime(2030, 1, 2, 3, 4), "2030-01-02T03:04:00"),
    "decimal": (decimal.Decimal("1.10"), "1.10"),
    "uuid": (uuid.UUID(int=1), "00000000-0000-0000-0000-000000000001"),
    "path": (pathlib.PurePosixPath("/a/b"), "/a/b"),
    "set": (frozenset({3}), [3]),
    "odd keys": ({1: "a", "1": "b", None: "c"}, {"1": "a", "1 (1)": "b", "None": "c"}),
    "not finite": ([float("nan"), float("-inf")], ["NaN", "-Infinity"]),
    "large integer": (2**100, 2**100),
    "vast integer": (1 << 20_000, "<an integer of 20001 bits>"),
    "half a character": ("a\ud83db", "a\ufffdb"),
    "broken repr": ([BrokenRepr(), 1], ["<unreadable BrokenRepr>", 1]),
    "broken everything": ([BrokenEverything()], ["<unreadable BrokenEverything>"]),
}


@pytest.mark.parametrize("name", CASES)
def test_values_become_json(name):
    value, expected = CASES[name]
    assert json.loads(msgspec.json.encode(snapshot(value, LIMIT))) == expected


def test_a_cycle_is_marked_and_a_shared_value_is_not():
    shared = [1]
    value = {"a": shared, "b": shared}
    value["self"] = value
    assert snapshot(value, LIMIT) == {"a": [1], "b": [1], "self": "[cycle]"}


def test_an_iterator_is_not_consumed():
    numbers = iter([1, 2])
    assert "list_iterator" in snapshot(numbers, LIMIT)
    assert list(numbers) == [1, 2]


def test_an_exception_that_cannot_be_printed_keeps_its_name():
    assert describe(BrokenRepr()).startswith("BrokenRepr")


def nested(depth, width):
    value = "x"
    for _ in range(depth):
        value = [value] * width
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: "x" * 10**6,
        lambda: "é" * 10**6,
        lambda: b"\xc3\xa9" * 10**6,
        lambda: list(range(10**5)),
        lambda: {str(n): "y" * 50 for n in range(10**4)},
        lambda: nested(500, 1),
        lambda: nested(40, 10),
    ],
)
def test_large_values_are_visibly_cut(make):
    encoded = msgspec.json.encode(snapshot(make(), LIMIT))
    assert b"[cut: " in encoded
    assert len(encoded) < 1.25 * LIMIT


def test_short_fields_survive_beside_a_large_one():
    assert snapshot({"body": "x" * 10**6, "status": "ok"}, LIMIT)["status"] == "ok"


@settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(
    st.recursive(
        st.none() | st.floats() | st.integers() | st.binary() | st.text(st.characters()),
        lambda inner: st.lists(inner) | st.dictionaries(st.text(st.characters()), inner),
        max_leaves=10,
    )
)
def test_any_snapshot_survives_strict_json(value):
    copied = snapshot(value, LIMIT)
    assert json.loads(msgspec.json.encode(copied)) == copied


@settings(deadline=None, suppress_health_check=[HealthCheck.too_slow])
@given(
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters()),
        lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
        max_leaves=10,
    )
)
def test_a_value_that_is_not_copied_is_sent_as_its_copy_would_be(value):
    assert json.loads(bytes(encode_value(value, LIMIT))) == snapshot(value, LIMIT)


def test_a_cycle_and_a_large_plain_value_are_still_marked():
    cycle = []
    cycle += [cycle, cycle]
    assert json.loads(bytes(encode_value(cycle, LIMIT))) == ["[cycle]", "[cycle]"]
    for large in (["é" * 1000] * 3, {"k" * LIMIT: 1}, [1.0e-300] * 400):
        sent = bytes(encode_value(large, LIMIT))
        assert len(sent) <= LIMIT
        assert b"[cut: " in sent
