import json

from hub.client._encoding.events import now_ms
from hub.client._transport.buffer import _OVERHEAD_BYTES, EventBuffer
from hub.client._transport.session import IngestSession
from hub.wire.frames import Limits


def buffer_for(count):
    return EventBuffer(count * (_OVERHEAD_BYTES + 1))


def drain(buffer):
    return b"".join(buffer.take(10**6)[0])


def test_tokens_and_other_events_keep_their_order():
    buffer = buffer_for(10)
    for letter in "AbcDe":
        buffer.put(letter.encode(), token=letter.islower())
    assert drain(buffer) == b"AbcDe"
    assert not buffer


def test_tokens_go_first_and_then_the_oldest_events():
    buffer = buffer_for(3)
    for letter in "AbcDE":
        buffer.put(letter.encode(), token=letter.islower())
    assert buffer.dropped == 2
    buffer.put(b"F")
    assert (drain(buffer), buffer.dropped) == (b"DEF", 3)


def test_the_end_of_a_call_that_the_hub_has_seen_outlasts_newer_events():
    buffer = buffer_for(3)
    seen = buffer.put(b"(")
    drain(buffer)
    unseen = buffer.put(b"[")
    buffer.put(b")", ends=seen)
    buffer.put(b"]", ends=unseen)
    for letter in "ABCD":
        buffer.put(letter.encode())
    assert drain(buffer) == b")CD"


def test_a_batch_is_resent_unchanged_and_reports_each_drop_once():
    buffer = buffer_for(2)
    session = IngestSession(buffer)
    for digit in "123":
        buffer.put(digit.encode())
    first = session.seal()
    buffer.put(b"4")
    second = session.seal()
    sent, again, later = (json.loads(session.frame(b, now_ms())) for b in (first, first, second))
    assert (sent["seq"], sent["events"], sent["dropped"]) == (1, [2, 3], 1)
    assert {**again, "sentAtMs": 0} == {**sent, "sentAtMs": 0}
    assert (later["seq"], later["events"], "dropped" in later) == (2, [4], False)
    assert session.seal() is None
    session.acknowledge(2)
    assert not session.unacknowledged
    assert session.acknowledged_through == buffer.last_put


def test_batches_stop_while_too_many_are_unacknowledged():
    buffer = EventBuffer(10**8)
    session = IngestSession(buffer)
    for _ in range(100):
        buffer.put(b"1" * 100_000)
    while session.seal():
        pass
    assert len(session.unacknowledged) < 25
    session.acknowledge(5)
    assert session.seal()


def test_a_call_too_large_for_a_frame_says_that_its_arguments_were_cut():
    session = IngestSession(buffer := EventBuffer(10**6))
    session.limits = Limits(frame_bytes=1000)
    buffer.put(json.dumps({"type": "tool_start", "payload": {"args": "x" * 5000}}).encode())
    (event,) = json.loads(session.frame(session.seal()))["events"]
    assert event["payload"] == {"args": "… [cut: 5047 bytes in all]"}


def test_no_frame_exceeds_the_hubs_limit():
    buffer = EventBuffer(10**6)
    session = IngestSession(buffer)
    payload = {"toolCallId": "c", "result": "x" * 5000}
    event = json.dumps({"type": "tool_end", "payload": payload, "meta": {}}).encode()
    session.limits = Limits(frame_bytes=1000)
    buffer.put(event)
    stripped = json.loads(session.frame(session.seal()))
    assert stripped["events"][0]["payload"] == {"toolCallId": "c"}

    buffer.put(event)
    session.limits = Limits()
    sealed_for_a_larger_limit = session.seal()
    session.receive('{"type": "hello", "limits": {"frameBytes": 1000}}')
    assert json.loads(session.frame(sealed_for_a_larger_limit))["events"] == []
    assert buffer.dropped == 1
