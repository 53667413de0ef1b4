import codecs
import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hub.cli.transfer.eventfile import Broken, Found, read_events
from hub.wire.base import InvalidInputError

EVENTS = [
    {
        "type": "turn_start",
        "payload": {"userPrompt": 'Grüße 🌱 "}],\u2028'},
        "meta": {"runId": "r"},
    },
    {
        "type": "tool_start",
        "payload": {"args": [{"a": [True, -1.5e3]}, {}]},
        "meta": {"runId": "r"},
    },
    {"type": "run_end", "meta": {"runId": "r", "wallClockMs": 1798187879720}},
]
LINES = "".join(json.dumps(event, ensure_ascii=False) + "\n" for event in EVENTS)
FORMS = {
    "lines": LINES.encode(),
    "escaped": "\n".join(map(json.dumps, EVENTS)).encode(),
    "bom": codecs.BOM_UTF8 + LINES.encode(),
    "joined files with boms": ("\ufeff" + LINES.replace("\n", "\n\ufeff")).encode(),
    "crlf": LINES.replace("\n", "\r\n").encode(),
    "blank lines": ("\n\n" + LINES.replace("\n", "\n \t\n")).encode(),
    "utf-16": LINES.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be without a bom": LINES.encode("utf-16-be"),
    "utf-32": LINES.encode("utf-32"),
    "pretty": "\n".join(json.dumps(event, indent=2) for event in EVENTS).encode(),
    "array": json.dumps(EVENTS).encode(),
    "pretty array": json.dumps(EVENTS, indent=4).encode(),
    "an array a line": "\n".join(json.dumps([event]) for event in EVENTS).encode(),
}


def read(data, size=1 << 20):
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    return [item for group in read_events(chunks) for item in group]


def kinds(items):
    return [(item.line, type(item)) for item in items]


@pytest.mark.parametrize("size", [1, 7, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events(form, size):
    items = read(FORMS[form], size)
    assert [json.loads(item.text) for item in items] == EVENTS
    assert [item.at_ms for item in items] == [None, None, 1798187879720]


def test_text_passes_through_unchanged():
    line = rb'{"a":NaN, "b":-Infinity,"c":1.10,"d":"\ud83d \u0000","e":' + b"9" * 5000 + b"}"
    assert read(line, 3) == [Found(1, line)]


@pytest.mark.parametrize("size", [1, 1 << 20])
def test_a_line_cut_anywhere_costs_only_itself(size):
    good = json.dumps(EVENTS[1])
    for cut in range(1, len(good)):
        items = read(f"{good}\n{good[:cut]}\n{good}\n{good}\n{good[:cut]}".encode(), size)
        assert kinds(items) == [(1, Found), (2, Broken), (3, Found), (4, Found), (5, Broken)], cut


@pytest.mark.parametrize("size", [1, 1 << 20])
@pytest.mark.parametrize("as_array", [False, True])
def test_a_broken_pretty_event_is_one_refusal(as_array, size):
    pretty = json.dumps(EVENTS, indent=2) if as_array else FORMS["pretty"].decode()
    first, broken, last = read(pretty.replace('"tool_start"', "tool_start").encode(), size)
    assert [json.loads(item.text) for item in (first, last)] == [EVENTS[0], EVENTS[2]]
    assert broken.reason == f"invalid JSON: expecting value on line {broken.line + 1}"
    assert "tool_start" in pretty.split("\n")[broken.line]


@pytest.mark.parametrize("noise", ["starting up", "[INFO] ready", "2026-03-01 ready", "# note"])
def test_a_log_line_among_events_is_one_refusal(noise):
    assert kinds(read(f"{{}}\n{noise}\n{{}}".encode())) == [(1, Found), (2, Broken), (3, Found)]


def test_an_element_that_is_no_object_spares_its_neighbours():
    assert [item.text for item in read(b"[{}, 12, null, {}]", 1)] == [b"{}", b"12", b"null", b"{}"]


def test_nesting_too_deep_for_python_is_left_to_the_hub():
    line = b'{"a":' + b"[" * 50_000 + b"]" * 50_000 + b"}"
    assert [item.text for item in read(line + b"\n{}", 4096)] == [line, b"{}"]


def test_bytes_that_are_not_utf8_are_marked():
    assert read(b'{"a":"caf\xe9"}') == [Found(1, '{"a":"caf\ufffd"}'.encode(), repaired=True)]


@pytest.mark.parametrize(
    ("start", "cause"), [(b"\x1f\x8b\x08\0", "compressed"), (b"SQLite format 3\0", "not a text")]
)
def test_a_binary_file_is_one_refusal(start, cause):
    with pytest.raises(InvalidInputError, match=cause):
        read(start + b"\nand\nso on")


def test_an_event_comes_out_before_the_next_chunk_is_asked_for():
    def pipe():
        yield b'{"n":1}\n'
        raise AssertionError("read too far")

    assert next(read_events(pipe())) == [Found(1, b'{"n":1}')]


def test_an_array_on_one_line_is_not_held_in_memory():
    chunk = (b'{"text":"' + b"x" * 1000 + b'"},') * 50
    tracemalloc.start()
    try:
        count = sum(map(len, read_events([b"[", *[chunk] * 400, b"{}]"])))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert count == 20_001
    assert peak < len(chunk) * 40


@settings(derandomize=True, deadline=None, database=None)
@given(st.text(alphabet='{}[]",:\\ \nae1', max_size=40), st.integers(1, 9))
def test_events_after_any_noise_are_found(noise, size):
    items = read(f'{{"n":0}}\n{noise}\n{{"n":1}}\n{{"n":2}}\n'.encode(), size)
    texts = [item.text for item in items if isinstance(item, Found)]
    assert (texts[0], texts[-2:]) == (b'{"n":0}', [b'{"n":1}', b'{"n":2}'])
