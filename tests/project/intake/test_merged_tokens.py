"""Tokens that are merged before the log count exactly as if they had not been."""

import json

from websockets.sync.client import connect

from hub.engine import records
from hub.wire.events import Meta
from tests.engine.bench import Bench
from tests.support import PATIENCE, event


def test_a_resend_that_overlaps_what_is_stored_counts_each_token_once():
    bench = Bench()
    bench.send(event("llm_start"), event("token", content="a"), epoch="e", seq=1)
    bench.send(event("token", content="b"), epoch="e", seq=2)
    stream = records.TokenStream(Meta("r1"), False, ["a", "b", "c", "d"], [1, 2, 3, 3])
    merged = records.MergedTokens("w1", "e", 3, [stream])
    assert bench.apply(merged) is None
    assert bench.apply(merged).highest_seq == 3
    (call,) = bench.run()["llm"]
    assert (call["partial"], call["tokens"], bench.engine.state.counters.events) == ("abcd", 4, 5)


def test_a_flood_with_repeats_and_other_events_gives_each_call_its_text(hub):
    def token(run, text, **payload):
        return event("token", run, {"concurrent": True}, content=text, **payload)

    frames = [[event("llm_start", run, {"concurrent": True}) for run in "ab"]]
    for n in range(3000):
        frames.append([token("a", f"{n} "), token("b", f"{n},", thinking=n % 2 == 0)])
        if n == 1500:
            frames.append([event("llm_end", "a"), event("llm_start", "a")])
    numbered = [json.dumps({"epoch": "e", "seq": n, "events": f}) for n, f in enumerate(frames, 1)]
    with connect(f"{hub.ws_url}/ws/ingest?source=w1", max_queue=None) as socket:
        for frame in [*numbered[:2000], *numbered[1000:]]:
            socket.send(frame)
        while json.loads(socket.recv(PATIENCE)).get("seq") != len(frames):
            pass
        a, b = (run["llm"][0] for run in hub.get("/api/live")["runs"])
        ended = hub.get(f"/api/runs/{hub.get('/api/runs', runId='a')['runs'][0]['id']}")["calls"][0]
    assert ended["content"] == "".join(f"{n} " for n in range(1501))
    assert (a["partial"], a["tokens"]) == ("".join(f"{n} " for n in range(1501, 3000)), 1499)
    assert b["thinking"] == "".join(f"{n}," for n in range(0, 3000, 2))
    assert (b["partial"], b["tokens"]) == ("".join(f"{n}," for n in range(1, 3000, 2)), 3000)
    assert hub.get("/api/sources")["sources"][0]["events"] == sum(map(len, frames))
