import json

from hub.client._batches import Batches
from hub.client._outbox import _OVERHEAD, Outbox


def outbox_for(count):
    return Outbox(count * (_OVERHEAD + 1))


def drain(outbox):
    return b"".join(outbox.take(10**6)[0])


def test_tokens_and_other_events_keep_their_order():
    outbox = outbox_for(10)
    for letter in "AbcDe":
        outbox.put(letter.encode(), token=letter.islower())
    assert drain(outbox) == b"AbcDe"
    assert not outbox


def test_tokens_go_first_and_then_the_oldest_events():
    outbox = outbox_for(3)
    for letter in "AbcDE":
        outbox.put(letter.encode(), token=letter.islower())
    assert outbox.dropped == 2
    outbox.put(b"F")
    assert (drain(outbox), outbox.dropped) == (b"DEF", 3)


def test_the_end_of_a_call_that_the_hub_has_seen_outlasts_newer_events():
    outbox = outbox_for(3)
    seen = outbox.put(b"(")
    drain(outbox)
    unseen = outbox.put(b"[")
    outbox.put(b")", ends=seen)
    outbox.put(b"]", ends=unseen)
    for letter in "ABCD":
        outbox.put(letter.encode())
    assert drain(outbox) == b")CD"


def test_a_batch_is_resent_unchanged_and_reports_each_drop_once():
    outbox = outbox_for(2)
    batches = Batches(outbox)
    for digit in "123":
        outbox.put(digit.encode())
    first = batches.seal(10**6)
    outbox.put(b"4")
    second = batches.seal(10**6)
    sent, again, later = (json.loads(batches.frame(b, 10**6)) for b in (first, first, second))
    assert (sent["seq"], sent["events"], sent["dropped"]) == (1, [2, 3], 1)
    assert {**again, "sentAtMs": 0} == {**sent, "sentAtMs": 0}
    assert (later["seq"], later["events"], "dropped" in later) == (2, [4], False)
    assert batches.seal(10**6) is None
    batches.acknowledge(2)
    assert not batches.unacknowledged
    assert batches.acknowledged_through == outbox.last_put


def test_batches_stop_while_too_many_are_unacknowledged():
    outbox = Outbox(10**8)
    batches = Batches(outbox)
    for _ in range(100):
        outbox.put(b"1" * 100_000)
    while batches.seal(10**6):
        pass
    assert len(batches.unacknowledged) < 25
    batches.acknowledge(5)
    assert batches.seal(10**6)


def test_no_frame_exceeds_the_hubs_limit():
    outbox = Outbox(10**6)
    batches = Batches(outbox)
    payload = {"toolCallId": "c", "result": "x" * 5000}
    event = json.dumps({"type": "tool_end", "payload": payload, "meta": {}}).encode()
    outbox.put(event)
    stripped = json.loads(batches.frame(batches.seal(1000), 1000))
    assert stripped["events"][0]["payload"] == {"toolCallId": "c"}

    outbox.put(event)
    sealed_for_a_larger_limit = batches.seal(10**6)
    assert json.loads(batches.frame(sealed_for_a_larger_limit, 1000))["events"] == []
    assert outbox.dropped == 1
