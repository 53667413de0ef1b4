"""The reader's two paths agree, and the order of keys never matters."""

import json
from itertools import permutations

import pytest

from hub.ingest.clean import Cleaner
from hub.ingest.masking.redact import Redactor
from hub.ingest.reader import FrameReader
from hub.wire.events import RunStart
from hub.wire.frames import Limits
from tests.support import call, tool_end, tool_start

read = FrameReader(Cleaner(Limits(), Redactor())).read
META = {"runId": "r"}
START = {"type": "run_start", "meta": META}


def in_every_order(fields):
    """As UTF-8, which can take the fast path, and as UTF-16, which cannot."""
    texts = [json.dumps(dict(order)) for order in permutations(fields.items())]
    return [read(text.encode(encoding)) for text in texts for encoding in ("utf-8", "utf-16")]


@pytest.mark.parametrize("more", [{"events": []}, {"events": [START] * 2, "seq": 4}, {"events": 1}])
def test_an_event_with_a_batchs_fields_is_an_event(more):
    for frame in in_every_order(START | more):
        assert [type(event) for event in frame.events] == [RunStart]
        assert (frame.accepted, frame.numbering.seq) == (1, None)


@pytest.mark.parametrize("more", [{}, {"type": "batch"}, {"meta": META}, {"dropped": None}])
def test_a_batch_with_other_fields_is_a_batch(more):
    for frame in in_every_order({"epoch": "k", "seq": 4, "events": [START] * 2} | more):
        assert (frame.accepted, frame.numbering.epoch, frame.numbering.seq) == (2, "k", 4)


def test_an_event_with_no_meta_is_not_taken_for_an_empty_batch():
    for frame in in_every_order({"type": "run_start", "events": []}):
        assert [refusal.reason for refusal in frame.refusals] == ["meta.runId is required"]


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_every_encoding_gives_the_same_events(mark, encoding):
    text = json.dumps({**START, "payload": {"name": "tidés 😀"}}, ensure_ascii=False)
    (event,) = read((mark + text).encode(encoding)).events
    assert event.payload.name == "tidés 😀"


def test_a_word_that_is_not_allowed_is_answered_with_those_that_are():
    frame = read(json.dumps({"type": "run_end", "payload": {"status": "done"}, "meta": META}))
    assert frame.refusals[0].reason.endswith("; expected one of cancelled, completed, failed")


@pytest.mark.parametrize("key", ["paylod", "pyaload", "payloads", "Payload", "paiload"])
def test_an_event_whose_payload_is_misspelt_is_refused(key):
    for frame in in_every_order({"type": "error.fatal", key: {"error": "boom"}, "meta": META}):
        reasons = [refusal.reason for refusal in frame.refusals]
        assert (frame.events, reasons) == ([], [f"{key} is not a field: did you mean payload?"])


@pytest.mark.parametrize(
    ("payload", "meta", "named"),
    [
        ({"eror": "boom"}, {}, ["payload.eror"]),
        ({"usage": {"ouput": 3}, "cost_usd": 1}, {}, ["payload.cost_usd", "payload.usage.ouput"]),
        ({}, {"sesionId": "s"}, ["meta.sesionId"]),
        ({"error": "boom", "errors": 2, "colour": "red"}, {"host": "a"}, []),
    ],
)
def test_a_slip_inside_an_event_is_named_in_every_form_of_frame(payload, meta, named):
    end = {"type": "llm_end", "payload": payload, "meta": META | meta}
    lines = f"{json.dumps(START)}\n{json.dumps(end)}"
    for text in (lines, json.dumps([START, end]), json.dumps({"seq": 1, "events": [START, end]})):
        frame = read(text)
        assert (len(frame.events), frame.refused) == (2, 0)
        assert [cause.reason.split()[0] for cause in frame.causes] == named


def test_the_answer_and_the_list_of_sources_name_a_slip(hub):
    body = [tool_start(), tool_end(eror="boom")]
    answer = call(hub, "POST", "/api/events", json=body).json()
    slip = "payload.eror is not a field: did you mean error?"
    assert answer == {"accepted": 2, "rejected": [], "notices": [f"in tool_end, {slip}"]}
    listed = hub.get("/api/sources")
    assert [(one["reason"], one["accepted"]) for one in listed["refused"]] == [(slip, True)]
    assert listed["sources"][0]["refused"] == 0
