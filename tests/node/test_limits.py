"""Each limit, at its edge and past it."""

import gzip
import json
import re
import socket as tcp
import sys
import zlib
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from websockets.exceptions import ConnectionClosed

from hub.testing import Hub
from tests.node.clients import request
from tests.support import (
    PATIENCE,
    event,
    only_run,
    receive,
    send_batch,
    socket,
    tool_end,
    tool_start,
)

FRAME = 256 * 1024
MIB = 2**20
ONE = json.dumps(event("run_end")).encode()
ALONE = {"concurrent": True}


@pytest.fixture(scope="module")
def hub():
    with Hub("--max-frame", "256KiB", "--max-value", "2KiB", "--max-open", "3") as hub:
        yield hub


def post(hub, content, encoding="identity", path="/api/events"):
    return request(hub, "POST", path, content=content, headers={"Content-Encoding": encoding})


def reasons(answer):
    return [refusal["reason"] for refusal in answer["rejected"]]


@pytest.mark.parametrize(
    ("encoding", "pack"),
    [
        ("identity", bytes),
        ("identity", lambda body: iter([body[:9], body[9:]])),
        ("gzip", gzip.compress),
        ("deflate", zlib.compress),
    ],
    ids=["plain", "chunked", "gzip", "deflate"],
)
def test_a_body_one_byte_over_the_limit_gets_413(hub, encoding, pack):
    assert post(hub, pack(ONE.ljust(FRAME)), encoding).json()["accepted"] == 1
    refused = post(hub, pack(ONE.ljust(FRAME + 1)), encoding)
    assert refused.status_code == 413
    assert f"limit of {FRAME} bytes" in refused.json()["error"]


@pytest.mark.parametrize(
    "path", ["/api/decisions", "/api/tool-executions", "/api/silences", "/api/ag-ui", "/sign-in"]
)
def test_other_routes_cap_their_bodies_too(hub, path):
    assert post(hub, gzip.compress(b" " * (FRAME + 1)), "gzip", path).status_code == 413


@pytest.mark.parametrize(
    ("body", "encoding", "status"),
    [
        (ONE, "gzip", 400),
        (gzip.compress(ONE, mtime=0)[:-4], "gzip", 400),
        (gzip.compress(ONE, mtime=0) + b"more", "gzip", 400),
        (ONE, "br", 415),
    ],
    ids=["not gzip", "cut short", "trailing", "unknown"],
)
def test_a_broken_encoding_is_named(hub, body, encoding, status):
    answer = post(hub, body, encoding)
    assert answer.status_code == status
    assert "gzip" in answer.json()["error"]


def test_a_frame_over_the_limit_closes_with_1009_and_is_shown(hub):
    with socket(hub, "/ws/ingest?source=big") as ws:
        ws.send(json.dumps({"seq": 1, "events": []}).ljust(FRAME))
        assert receive(ws, "ack")["seq"] == 1
        with pytest.raises(ConnectionClosed) as closed:
            ws.send(ONE.ljust(FRAME + 1))
            ws.recv(PATIENCE)
    assert closed.value.rcvd.code == 1009
    hub.wait_for(lambda: any(r["source"] == "big" for r in hub.get("/api/sources")["refused"]))


def test_a_sender_still_learns_why_when_it_is_far_over(hub):
    with socket(hub, "/ws/ingest?source=far") as ws, pytest.raises(ConnectionClosed) as closed:
        ws.send(ONE)
        ws.send(bytes(8 * MIB))
        receive(ws, "ack")
    assert closed.value.rcvd.code == 1009
    hub.wait_for(lambda: hub.get("/api/runs", source="far")["runs"])
    # This client closes each connection, and reads nothing until it has sent all.
    assert "over the limit" in hub.send([event("token", content="x" * 8 * MIB)])["error"]
    assert "Traceback" not in hub.log


def test_headers_that_never_end_are_cut_off(hub):
    with tcp.create_connection(("127.0.0.1", urlsplit(hub.url).port), PATIENCE) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nX-Long: " + b"a" * 70_000)
        assert connection.recv(1000).startswith(b"HTTP/1.1 400")


def test_large_values_are_cut_with_their_true_size(hub):
    events = [
        event("turn_start", userPrompt="é" * 5000),
        tool_start(args={"file": "a.txt", "text": "x" * 70_000}),
        tool_end(result=[0] * 5000),
    ]
    assert hub.send(events, "cut")["accepted"] == 3
    run = only_run(hub, source="cut")
    assert run["turns"][0]["userPrompt"].endswith("é… [cut: 10000 bytes in all]")
    (call,) = run["calls"]
    assert call["args"]["file"] == "a.txt"
    assert call["args"]["text"].endswith("x… [cut: 70000 bytes in all]")
    assert call["result"].endswith("… [cut: 10001 bytes in all]")


@pytest.mark.parametrize("levels", [64, 65, 500, 990, 100_000])
def test_nesting_past_64_levels_is_cut(hub, levels):
    body = json.dumps(tool_start(args="?")).replace('"?"', "[" * levels + "]" * levels)
    assert post(hub, body, path=f"/api/events?source=deep{levels}").json()["accepted"] == 1
    inside = "" if levels == 64 else '"[cut: nested too deeply]"'
    stored = only_run(hub, source=f"deep{levels}")["calls"][0]["args"]
    assert json.dumps(stored) == "[" * 64 + inside + "]" * 64


@pytest.mark.parametrize(
    ("field", "make"),
    [
        ("meta.runId", lambda id: event("run_end", run=id)),
        ("meta.sessionId", lambda id: event("run_end", meta={"sessionId": id})),
        ("a name in meta.labels", lambda id: event("run_end", meta={"labels": {id: "a"}})),
        ("payload.toolCallId", lambda id: tool_start(id)),
        ("payload.toolName", lambda id: tool_start(name=id)),
        ("type", event),
    ],
)
def test_an_id_has_at_most_1024_characters(hub, field, make):
    assert hub.send([make("é" * 1024)], field)["accepted"] == 1
    refused = hub.send([make("a" * 1025)], field)
    assert reasons(refused) == [f"{field} has 1025 characters; the limit is 1024"]


def test_so_has_a_source(hub):
    assert "limit of 1024 characters" in hub.send([], "s" * 1025)["error"]


def test_a_run_full_of_open_boundaries_takes_more_once_one_closes(hub):
    answer = hub.send([tool_start(f"c{n}") for n in range(4)], "open")
    assert [refusal["index"] for refusal in answer["rejected"]] == [3]
    assert "3" in reasons(answer)[0]
    assert hub.send([tool_end("c0"), tool_start("c3")], "open")["accepted"] == 2


@pytest.mark.parametrize("place", [0, 17, 59])
def test_a_long_id_is_found_anywhere_among_short_tokens(hub, place):
    tokens = [event("token", content="x")] * 60
    tokens[place] = event("token", meta={"branch": "b" * 1025}, content="x")
    (refusal,) = hub.send(tokens, f"among-{place}")["rejected"]
    assert refusal == {
        "index": place,
        "reason": "meta.branch has 1025 characters; the limit is 1024",
    }


def test_a_hub_full_of_live_runs_takes_more_once_one_ends(start_hub):
    hub = start_hub("--max-runs", "2")
    answer = hub.send([event("turn_start", run, ALONE) for run in "abc"])
    assert [refusal["index"] for refusal in answer["rejected"]] == [2]
    assert "2" in reasons(answer)[0]
    assert hub.send([event("run_end", "a"), event("turn_start", "c", ALONE)])["accepted"] == 2


def test_refusals_in_a_long_batch_keep_their_places(start_hub):
    hub = start_hub("--max-runs", "1")
    events = [event("llm_start", "a", ALONE), *[event("token", "a", content="x")] * 699]
    events[5] = "no event"
    for index in (255, 257, 699):
        events[index] = event("token", "one too many", ALONE, content="y")
    with socket(hub, "/ws/ingest") as ws:
        *refusals, _ = send_batch(ws, 1, events)
        assert [refusal["index"] for refusal in refusals] == [5, 255, 257, 699]
        assert only_run(hub)["calls"][0]["tokens"] == 695


def test_only_the_first_thousand_refusals_are_listed(hub):
    answer = hub.send([0] * 5000 + [event("run_end")], "many")
    assert (answer["accepted"], len(answer["rejected"])) == (1, 1001)
    assert "more were refused" in reasons(answer)[-1]


def peak_bytes(hub):
    status = Path(f"/proc/{hub.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+) kB", status)[1]) * 1024


@pytest.mark.process
@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read from /proc")
def test_bodies_made_to_swell_are_refused_before_they_do(start_hub):
    hub = start_hub()
    before = peak_bytes(hub)
    packer = zlib.compressobj(1, wbits=31)
    bomb = b"".join(packer.compress(bytes(MIB)) for _ in range(400)) + packer.flush()
    assert post(hub, bomb, "gzip").status_code == 413
    for unit in (b"[],", b'{"":0},', b"[", b"0,", b"0\n"):
        filling = unit * ((16 * MIB - 200) // len(unit))
        assert "send fewer" in post(hub, b"[" + filling + b"0]").json()["error"]
    nested = json.dumps(tool_end(result=["?"])).replace('"?"', "[]," * 5_000_000 + "0")
    for path in ("/api/events", "/api/tool-executions", "/api/ag-ui"):
        assert "send fewer" in post(hub, nested, path=path).json()["error"]
    # Each would take 400 MB or more if it were built.
    assert peak_bytes(hub) - before < 250 * MIB
    assert post(hub, ONE).json()["accepted"] == 1
