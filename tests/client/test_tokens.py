"""A call's tokens that wait for the same batch go as one event."""

import json
import random

import pytest

from hub.client import Client
from hub.client._buffer import EventBuffer
from hub.client._session import IngestSession
from hub.client._tokens import _MIGHT_BE_MASKED, merge_tokens, token_templates
from hub.testing import Hub
from hub.wire.frames import Limits
from hub.wire.redact import Redactor
from tests.client.support import View, calls
from tests.support import ROOT
from tests.wire.credentials import KEY_FORMATS, made_up


def token(text, run="a", stage="1", thinking=False):
    template = token_templates({"runId": run, "runtimeStageId": stage})[thinking]
    return template % json.dumps(text).encode()


def other(run):
    return json.dumps({"type": "tool_start", "payload": {}, "meta": {"runId": run}}).encode()


def merged(*events):
    """Each token's text and count, and None for any other event."""
    payloads = [json.loads(event)["payload"] for event in merge_tokens(list(events))]
    return [(each["content"], each.get("count", 1)) if each else None for each in payloads]


def test_interleaved_calls_merge_apart():
    events = [token(f"{n} ", *call) for n in range(3) for call in ("a1", "a2", "b1")]
    assert merged(*events) == [("0 1 2 ", 3)] * 3


@pytest.mark.parametrize("text", ["x", "\ud83d", '"content":"'])
def test_tokens_pass_only_the_events_of_other_runs(text):
    before, after = [token(text), token("b", "b")], [token("y"), token("b", "b")]
    assert merged(*before, other("a"), *after) == [(text, 1), ("bb", 2), None, ("y", 1)]


def test_an_event_with_no_run_costs_nothing_else():
    assert merged(token("x"), other(None), token("y")) == [("xy", 2), None]


def test_text_and_thinking_keep_their_order():
    events = [token(letter, thinking=letter.isupper()) for letter in "ABcdEf"]
    assert merged(*events) == [("AB", 2), ("cd", 2), ("E", 1), ("f", 1)]


def test_merged_text_fits_the_smallest_limit_that_a_hub_can_have():
    found = merged(*[token("a b ")] * 100, token("c " * 200), token("d"))
    assert found == [("a b " * 64, 64), ("a b " * 36, 36), ("c " * 200, 1), ("d", 1)]


def test_the_hub_can_mask_no_part_of_a_credential_in_merged_text():
    chance, redactor = random.Random(1), Redactor()
    texts = [made_up(template, chance)[0] for template in KEY_FORMATS]
    texts += ["password=swordfish9", "Bearer a1b2c3d4e5", "--token a1b2c3d4", "Cookie: a=b1; c=d2"]
    for text in texts:
        assert redactor.text(text) != text
        found = merged(*map(token, f"Use {text} now"))
        assert "".join(piece for piece, _ in found) == f"Use {text} now"
        assert [piece for piece, _ in found if redactor.text(piece) != piece] == []


def test_the_node_module_avoids_the_same_text():
    module = (ROOT / "static" / "livehub.mjs").read_text(encoding="utf-8")
    assert f"MIGHT_BE_MASKED = /{_MIGHT_BE_MASKED.pattern.decode()}/;" in module


def test_a_merged_batch_is_resent_unchanged_and_dropped_token_by_token():
    session = IngestSession(EventBuffer(10**6), merge=True)
    for _ in range(50):
        session.buffer.put(token("a "), token=True)
    batch = session.seal()
    sent = session.frame(batch)
    session.buffer.put(token("later"), token=True)
    assert session.frame(batch) == sent
    assert [event["payload"]["count"] for event in json.loads(sent)["events"]] == [50]
    session.limits = Limits(frame_bytes=300)
    session.frame(batch)
    assert session.buffer.dropped == 50


def test_a_hub_with_patterns_of_its_own_gets_single_tokens():
    with Hub("--redact-pattern", r"card (?P<secret>\d[\d ]+\d)") as hub:
        with Client(hub.url, token="") as client, client.run(), client.model_call() as call:
            assert client.flush(30)
            with client._emitter.sender.buffer._lock:
                for piece in ("card", " 411", "1"):
                    call.token(piece)
            assert client.flush(30)
            call.token(" 2222")
        (run,) = hub.get("/api/runs")["runs"]
        assert hub.get(f"/api/runs/{run['id']}")["calls"][0]["content"] == "card [redacted]"


@pytest.mark.parametrize("content", [True, False])
def test_the_hub_gets_every_token_in_few_events(shared_hub, content):
    key = "sk-proj-Zq8Lm2Xv7Rt4Yp9Kd3Wn6Bh1Jc5Fs0Ga"
    with Client(shared_hub.url, token="", content=content) as client:
        view = View(shared_hub, client)
        with client.run() as run, run.model_call() as one, run.model_call() as two:
            # While the buffer is locked, the sender's thread cannot take a batch.
            with client._emitter.sender.buffer._lock:
                for _ in range(200):
                    one.token("a ")
                    two.token("b ", thinking=True)
                for piece in ("\ud83c", "\udf0a", " ", *key[:30]):
                    one.token(piece)
            assert client.flush(30)
            for piece in key[30:]:
                one.token(piece)
        stored = view.run()
        assert view.status()["events"] < 25
    assert [call["tokens"] for call in calls(stored, "llm")] == [203 + len(key), 200]
    events = shared_hub.get(f"/api/runs/{stored['id']}/events")["events"]
    streamed = {True: "", False: ""}
    for payload in (event["payload"] for event in events if event["type"] == "token"):
        streamed[payload.get("thinking", False)] += payload["content"]
    whole = {False: "a " * 200 + "🌊 [redacted]", True: "b " * 200}
    assert streamed == (whole if content else {True: "", False: ""})
