"""Every frame form, every reply, and the inputs that break monitors, over HTTP and a socket."""

import codecs
import json
import socket as tcp
import time

import pytest
from websockets.exceptions import ConnectionClosed

from tests.hubs import ThreadHub
from tests.node.clients import request, stored_bytes
from tests.support import DATA, event, only_run, receive, send_batch, socket, tool_end, tool_start

SLOW_MS = 300
CALL = [tool_start(args={"q": "tidés 😀 \u2028"}), tool_end(result="high")]
LINES = [json.dumps(item, ensure_ascii=False) for item in CALL]
CLEAN = "\n".join(LINES) + "\n"
FORMS = {
    "json lines": CLEAN,
    "binary": CLEAN.encode(),
    "array": json.dumps(CALL),
    "sorted keys": json.dumps(CALL, sort_keys=True),
    "batch": json.dumps({"epoch": "k", "seq": 1, "sentAtMs": 1, "events": CALL}),
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "byte-order mark as text": "\ufeff" + CLEAN,
    "two marked files": "".join(f"\ufeff{line}\r\n" for line in LINES),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\n\t\n"),
    "utf-16": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 big-endian": codecs.BOM_UTF16_BE + CLEAN.encode("utf-16-be"),
    "utf-16 unmarked": CLEAN.encode("utf-16-le"),
    "pretty-printed": "\n".join(json.dumps(item, indent=2) for item in CALL),
    "pretty-printed utf-16": "\r\n".join(json.dumps(c, indent=2) for c in CALL).encode("utf-16"),
}


@pytest.fixture(scope="module")
def hub():
    with ThreadHub("--slow-default", f"{SLOW_MS}ms", "--lost-after", "200ms") as hub:
        yield hub


@pytest.fixture
def source(request):
    return request.node.name.replace(" ", "-")


@pytest.fixture(params=["http", "socket"])
def deliver(request, hub, source):
    """Sends a frame, and gives the refusals as {index: reason} once it is applied."""
    if request.param == "http":
        yield lambda frame: by_index(post(hub, source, frame).json()["rejected"])
        return
    with socket(hub, f"/ws/ingest?source={source}") as ws:

        def over_the_socket(frame):
            ws.send(frame)
            ws.send(json.dumps({"epoch": "fence", "seq": 99, "events": []}))
            replies = []
            while (reply := receive(ws, "ack", "rejected")) != {"type": "ack", "seq": 99}:
                replies.append(reply)
            return by_index(reply for reply in replies if reply["type"] == "rejected")

        yield over_the_socket


def post(hub, source, content, **options):
    return request(hub, "POST", f"/api/events?source={source}", content=content, **options)


def by_index(refusals):
    return {refusal["index"]: refusal["reason"] for refusal in refusals}


def sample(name):
    return (DATA / "inputs" / f"{name}.jsonl").read_bytes()


def alerts(hub, source):
    return hub.get("/api/alerts", agent=source, kind="tool_slow")["alerts"]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_result(hub, source, deliver, form):
    assert deliver(FORMS[form]) == {}
    (call,) = only_run(hub, source=source)["calls"]
    assert (call["args"], call["result"]) == (CALL[0]["payload"]["args"], "high")


@pytest.mark.parametrize("indent", [None, 4])
def test_one_event_with_numbers_for_ids_and_null_for_absent(hub, source, deliver, indent):
    meta = {"sessionId": None, "branch": None, "labels": {"try": 2}}
    assert deliver(json.dumps(tool_start(7, run=2**70, meta=meta), indent=indent)) == {}
    run = only_run(hub, source=source)
    assert (run["runId"], run["labels"]) == (str(2**70), {"try": "2"})
    assert run["calls"][0]["toolCallId"] == "7"


def test_odd_values(hub, source, deliver):
    assert deliver(sample("odd-values")) == {}
    (call,) = only_run(hub, source=source)["calls"]
    assert call["args"] == {
        "account": 118204937561203457,
        "huge": 18446744073709551617,
        "ratio": "NaN",
        "cap": "Infinity",
    }
    assert call["result"] == "left\x00right \ufffd end"


def test_one_bad_event_costs_only_itself(hub, source, deliver):
    refused = deliver(sample("one-bad-among-good"))
    assert refused.pop(3).startswith("invalid JSON")
    assert refused == {1: "payload.toolName is required", 2: "meta.runId is required"}
    run = only_run(hub, source=source)
    assert (len(run["turns"]), [call["toolCallId"] for call in run["calls"]]) == (1, ["c4"])


def test_a_repeated_end_counts_once(hub, source, deliver):
    assert deliver(sample("repeated-end")) == {}
    run = only_run(hub, source=source)
    assert (len(run["calls"]), run["usage"]["input"], run["usage"]["output"]) == (1, 90_000, 40)


def test_an_abandoned_run_is_interrupted_and_its_timer_never_fires(hub, source, deliver):
    assert deliver(sample("abandoned-run")) == {}
    assert only_run(hub, source=source, runId="first")["status"] == "interrupted"
    (live,) = hub.get("/api/live", source=source)["runs"]
    assert (live["runId"], live["partial"]) == ("second", "fresh")
    # Timers fire in order, so by the time this one has, the first would have.
    deliver(json.dumps(tool_start(run="second")))
    assert [alert["runId"] for alert in hub.wait_for(lambda: alerts(hub, source))] == ["second"]


def test_a_slow_clock_does_not_hurry_the_alert(hub, source, deliver):
    before = time.time() * 1000
    assert deliver(sample("slow-clock")) == {}
    (alert,) = hub.wait_for(lambda: alerts(hub, source))
    # The hub's clock counts whole milliseconds from its own start.
    assert alert["firedAtMs"] >= before + SLOW_MS - 50


def test_credentials(hub, source, deliver):
    assert deliver(sample("credentials")) == {}
    assert only_run(hub, source=source)["calls"][0]["args"]["max_tokens"] == 200
    assert b"example-value" not in stored_bytes(hub)


def test_progress_does_not_hold_off_the_slow_alert(hub, source, deliver):
    deliver(json.dumps(tool_start()))
    progress = json.dumps(event("tool_progress", toolCallId="c1", message="still here"))
    (alert,) = hub.wait_for(lambda: deliver(progress) or alerts(hub, source), 30)
    assert alert["state"] == "firing"


def test_a_five_megabyte_result_is_visibly_cut_and_closes_its_call(hub, source, deliver):
    assert deliver(json.dumps([tool_start(), tool_end(result="x" * 5_000_000)])) == {}
    (call,) = only_run(hub, source=source)["calls"]
    assert call["outcome"] == "ok"
    assert call["result"].endswith("x… [cut: 5000000 bytes in all]")
    assert 250 * 1024 < len(call["result"].encode()) <= 256 * 1024


def test_a_duplicate_is_not_applied_but_a_new_epoch_is(hub, source, deliver):
    sent = [
        ("a", 1, "1"),
        ("a", 5, "2"),
        ("a", 5, "x"),
        ("a", 3, "x"),
        ("b", 1, "3"),
        ("a", 2, "x"),
    ]
    deliver(json.dumps(event("llm_start")))
    for epoch, seq, text in sent:
        batch = {"epoch": epoch, "seq": seq, "events": [event("token", content=text)]}
        assert deliver(json.dumps(batch)) == {}
    assert hub.get("/api/live", source=source)["runs"][0]["partial"] == "123"


@pytest.mark.parametrize(
    ("frame", "index", "reason"),
    [
        ("{not json", None, "invalid JSON"),
        (b"\xff\x01\xfe", None, "invalid JSON"),
        ("[7]", 0, "an event is a JSON object"),
        ('{"meta": {"runId": "r"}}', 0, "type is required"),
        ('{"seq": 1}', None, "events is required"),
        ('{"seq": 0, "events": []}', None, "seq: expected int >= 1"),
        (json.dumps(event("run_end", status="lost")), 0, "payload.status: expected completed"),
    ],
)
def test_what_cannot_be_read_is_refused_and_the_next_frame_is_taken(deliver, frame, index, reason):
    assert reason in deliver(frame)[index]
    assert deliver(CLEAN) == {}


def test_http_answers_400_only_when_nothing_was_accepted(hub, source):
    mixed = post(hub, source, sample("one-bad-among-good"))
    assert (mixed.status_code, mixed.json()["accepted"]) == (200, 2)
    bad = post(hub, source, json.dumps(event("token")))
    assert (bad.status_code, bad.json()["accepted"]) == (400, 0)
    assert bad.json()["error"] == "payload.content is required"
    assert post(hub, source, "[]").json() == {"accepted": 0, "rejected": []}


@pytest.mark.parametrize("kind", ["text/plain", "application/x-www-form-urlencoded", "x/y"])
def test_any_content_type_is_taken_and_the_source_is_http_by_default(hub, kind):
    body = json.dumps(event("run_end", run=kind))
    request(hub, "POST", "/api/events", content=body, headers={"Content-Type": kind})
    assert only_run(hub, runId=kind)["source"] == "http"


def test_hello_gives_a_fresh_source_that_can_be_used_again(hub):
    with socket(hub, "/ws/ingest") as one, socket(hub, "/ws/ingest") as other:
        hello = json.loads(one.recv())
        assert hello["source"] != receive(other, "hello")["source"]
    assert (hello["type"], hello["protocol"]) == ("hello", 1)
    assert hello["limits"] == {
        "frameBytes": 16 * 2**20,
        "valueBytes": 256 * 1024,
        "depth": 64,
        "idChars": 1024,
        "openBoundaries": 10_000,
        "liveRuns": 100_000,
    }
    with socket(hub, f"/ws/ingest?source={hello['source']}") as again:
        assert receive(again, "hello") == hello


def test_a_batch_gets_its_refusals_and_then_the_highest_stored_seq(hub, source):
    with socket(hub, f"/ws/ingest?source={source}") as ws:
        assert send_batch(ws, 7, [*CALL, event("token")]) == [
            {"type": "rejected", "seq": 7, "index": 2, "reason": "payload.content is required"},
            {"type": "ack", "seq": 7},
        ]
        assert only_run(hub, source=source)["calls"][0]["outcome"] == "ok"
        assert send_batch(ws, 3, CALL) == [{"type": "ack", "seq": 7}]


def test_a_repeated_seq_with_no_epoch_is_not_skipped_in_silence(hub, source):
    def notices(**numbering):
        return post(hub, source, json.dumps({**numbering, "events": CALL})).json().get("notices")

    assert [notices(seq=1), notices(seq=1, epoch="k"), notices(seq=1, epoch="k")] == [None] * 3
    assert "no epoch was skipped" in notices(seq=1)[0]


def test_runs_that_reset_each_other_bring_one_notice(hub, source):
    starts = [tool_start(f"c{n}", run=run) for n in range(4) for run in "ab"]
    with socket(hub, f"/ws/ingest?source={source}") as ws:
        notice, _ = send_batch(ws, 1, starts)
        assert "sessionId" in notice["message"]
        assert send_batch(ws, 2, starts) == [{"type": "ack", "seq": 2}]


def test_a_producer_that_dies_loses_its_open_run(hub, source):
    with socket(hub, f"/ws/ingest?source={source}") as ws:
        send_batch(ws, 1, [event("turn_start")])
        ws.socket.shutdown(tcp.SHUT_RDWR)
        with pytest.raises(ConnectionClosed):
            ws.recv()
    hub.wait_for(lambda: only_run(hub, source=source)["status"] == "lost", 30)


def test_only_a_goodbye_completes_an_idle_run_at_once(start_hub):
    hub = start_hub()
    for name in ("dropped", "polite"):
        with socket(hub, f"/ws/ingest?source={name}") as ws:
            send_batch(ws, 1, CALL)
            if name == "dropped":
                ws.socket.shutdown(tcp.SHUT_RDWR)
    hub.wait_for(lambda: not any(s["connected"] for s in hub.get("/api/sources")["sources"]))
    statuses = {run["source"]: run["status"] for run in hub.get("/api/runs")["runs"]}
    assert statuses == {"dropped": "idle", "polite": "completed"}


def test_each_agent_of_a_lost_source_lists_its_alert(hub, source):
    agents = [f"{source}-{n}" for n in range(2)]
    with socket(hub, f"/ws/ingest?source={source}") as ws:
        send_batch(ws, 1, [event("turn_start", name, {"agent": name}) for name in agents])
    (alert,) = hub.wait_for(lambda: hub.get("/api/live", agent=agents[1])["alerts"])
    assert alert["agent"] == agents[0]
    assert hub.get("/api/alerts", agent=agents[1])["alerts"] == [alert]
    assert hub.get("/api/alerts", agent=source)["alerts"] == []
