"""A call's tokens reach the hub in order, and are masked there as one text."""

import pytest

from hub.client import Client
from tests.client.support import View, calls
from tests.hubs import ThreadHub


def test_a_hub_s_own_patterns_reach_across_batches():
    with ThreadHub("--redact-pattern", r"card (?P<secret>\d[\d ]+\d)") as hub:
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
def test_the_hub_gets_every_token(shared_hub, content):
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
    assert [call["tokens"] for call in calls(stored, "llm")] == [203 + len(key), 200]
    events = shared_hub.get(f"/api/runs/{stored['id']}/events")["events"]
    streamed = {True: "", False: ""}
    for payload in (event["payload"] for event in events if event["type"] == "token"):
        streamed[payload.get("thinking", False)] += payload["content"]
    whole = {False: "a " * 200 + "🌊 [redacted]", True: "b " * 200}
    assert streamed == (whole if content else {True: "", False: ""})
