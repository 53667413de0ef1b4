"""static/livehub.mjs, under Node, as the hub serves it."""

import contextlib
import json
import queue
import socket

import pytest
from websockets import ConnectionClosed

from hub.testing import Hub
from tests.ingest.dialects.runtimes import RECORDINGS, live, model_calls, runs, tools
from tests.integrations.javascript.node import eventually, finish, proxy, scripted_hub
from tests.support import call, only_run


@pytest.fixture(scope="module")
def hub():
    with Hub("--lost-after", "500ms", "--ping-interval", "100ms") as started:
        yield started


@pytest.fixture
def start(node):
    return node.start


@pytest.fixture
def run(node):
    return node.run


def test_it_forwards_agentfootprint_and_flushes_at_exit(run, hub, source):
    folder = RECORDINGS / "agentfootprint"
    events = ",".join((folder / "tool-loop.jsonl").read_text().strip().split("\n"))
    run(f"""
        import {{ EventEmitter }} from "node:events";
        const runner = new EventEmitter();
        runner.on("*", hub.send);
        for (const event of [{events}]) runner.emit("*", event);
    """)
    expected = json.loads((folder / "tool-loop.expected.json").read_text())["runs"]
    found = [
        (r["runId"], r["status"], [list(t) for t in tools(r)]) for r in runs(hub, source=source)
    ]
    assert found == [(r["runId"], r["status"], r["tools"]) for r in expected]
    tokens = sum(call["tokens"] for r in runs(hub, source=source) for call in model_calls(r))
    assert tokens == events.count('"agentfootprint.stream.token"') > 2


def test_any_value_can_be_sent_and_is_copied_at_once(run, hub, source):
    said = run("""
        const args = { big: 2n ** 70n, nan: NaN, when: new Date(0), error: new TypeError("no"),
          bytes: Buffer.alloc(3), map: new Map([["a", new Set([1])]]),
          get bad() { throw Error("x") } };
        args.self = args;
        call("odd", args);
        args.big = "changed";
        let wide = ["x".repeat(1000)];
        for (let level = 0; level < 50; level++) wide = [wide, wide];
        call("wide", wide);
        call("long", "y".repeat(30_000_000));
        hub.send(null);
        emit("tool_start", {});
        emit("llm_start");
        for (const content of ["\\ud83c", "\\udf0a"]) emit("token", { content });
        emit("llm_end");
        report({ flushed: await hub.flush(60_000), dropped: hub.dropped });
    """)
    assert (said["flushed"], said["dropped"]) == (True, 1)
    assert any("toolCallId is required" in warning for warning in said["warnings"])
    (found,) = runs(hub, source=source)
    odd, _, long, answer = found["calls"]
    assert odd["args"] == {
        "big": "1180591620717411303424",
        "nan": "NaN",
        "when": "1970-01-01T00:00:00.000Z",
        "error": "TypeError: no",
        "bytes": "[3 bytes]",
        "map": {"a": [1]},
        "bad": "[unreadable: Error: x]",
        "self": "[circular]",
    }
    assert long["args"].endswith("[cut: 30000000 bytes in all]")
    assert (tools(found), answer["content"]) == ([("search", "ok")] * 3, "🌊")


@pytest.mark.parametrize("state", ["absent", "stalled", "misspelt"])
def test_the_program_finishes_without_a_hub(run, state):
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if state == "stalled":
            server.listen()
        url = "http://[" if state == "misspelt" else f"127.0.0.1:{server.getsockname()[1]}"
        script = 'call("c1"); report({ flushed: await hub.flush(200) });'
        assert run(script, url=url, exitTimeoutMs=100)["flushed"] is False


def test_it_fails_over_between_addresses(run, hub, source):
    with socket.socket() as absent:
        absent.bind(("127.0.0.1", 0))
        run('call("c1");', url=f"127.0.0.1:{absent.getsockname()[1]}, {hub.url}")
    assert [found["toolCalls"] for found in hub.get("/api/runs", source=source)["runs"]] == [1]


def test_history_is_complete_after_the_hub_is_killed(start):
    script = """
        call("before");
        report({ flushed: await hub.flush(60_000) });
        await once(process.stdin, "data");
        call("during");
        emit("run_end");
        report({ flushed: await hub.flush(100) });
    """
    with Hub() as hub, start(script, url=hub.url) as node:
        assert json.loads(node.stdout.readline())["flushed"]
        hub.kill()
        node.stdin.write(b"go")
        node.stdin.close()
        assert not json.loads(node.stdout.readline())["flushed"]
        hub.start()
        assert node.wait(60) == 0
        (found,) = runs(hub)
        assert [call["toolCallId"] for call in found["calls"]] == ["before", "during"]
        assert found["status"] == "completed"


def test_a_batch_whose_answer_was_lost_counts_once(run, hub, source):
    numbers = []

    def lose_the_first_answer(body, forward):
        numbers.append(json.loads(body)["seq"])
        answer = forward()
        return answer if len(numbers) > 1 else (502, b"<h1>Bad gateway</h1>")

    with proxy(hub, lose_the_first_answer) as url:
        run('for (let n = 0; n < 50; n++) call("same id");', url=url)
    assert numbers == [1, 1]
    assert [found["toolCalls"] for found in runs(hub, source=source)] == [50]


def test_a_batch_that_is_too_large_is_split(run, hub, source):
    script = 'call("a"); call("b", "x".repeat(5000)); call("c"); await hub.flush(60_000); report();'
    with proxy(hub, lambda body, forward: forward() if len(body) < 2000 else (413, b"")) as url:
        assert run(script, url=url)["dropped"] == 1
    assert [call["toolCallId"] for call in runs(hub, source=source)[0]["calls"]] == ["a", "c"]


def test_a_full_buffer_drops_tokens_first_and_tells_the_hub(run, hub, source):
    script = """
        call("first");
        emit("llm_start");
        for (let n = 0; n < 2000; n++) emit("token", { content: "x" });
        emit("llm_end");
        report();
    """
    dropped = run(script, bufferBytes=20_000)["dropped"]
    (found,) = runs(hub, source=source)
    assert dropped > 1500
    assert (tools(found), model_calls(found)[0]["tokens"]) == ([("search", "ok")], 2000 - dropped)
    assert [s["dropped"] for s in hub.get("/api/sources")["sources"] if s["name"] == source] == [
        dropped
    ]


def test_a_calls_tokens_are_merged_and_keep_their_order_and_times(run, hub, source):
    script = """
        hub.send({ type: "heartbeat", payload: { everyMs: 1000 }, meta: { runId: "a" } });
        await hub.flush(60_000);
        const start = Date.now() - 5000;
        const at = (ms, runId, type, payload) =>
          hub.send({ type, payload, meta: { runId, concurrent: true, wallClockMs: start + ms } });
        const token = (ms, runId, content, thinking) =>
          at(ms, runId, "token", { content, thinking });
        for (const runId of "ab") at(0, runId, "llm_start");
        for (const n of [1, 2, 3]) for (const runId of "ab") token(n * 10, runId, `${n} `);
        at(40, "a", "llm_progress");
        for (const runId of "ab") token(50, runId, "4 ");
        for (const content of ["H", "m"]) token(60, "a", content, true);
        for (const content of ["\\ud83c", "\\udf0a"]) token(70, "a", content);
        for (const content of [" pass", "word", "=", "sword", "fish9"]) token(2000, "b", content);
        for (const runId of "ab") at(3000, runId, "llm_end");
    """
    bodies = []

    def record_and_forward(socket):
        socket.send(json.dumps({"type": "hello"}))
        with contextlib.suppress(ConnectionClosed):
            for batch in map(json.loads, socket):
                bodies.append(batch["events"])
                hub.send(batch["events"], source)
                socket.send(json.dumps({"type": "ack", "seq": batch["seq"]}))

    with scripted_hub(record_and_forward) as url:
        run(script, url=url)
    sent = bodies[1]
    start = sent[0]["meta"]["wallClockMs"]
    assert [
        (e["meta"]["runId"], e["meta"]["wallClockMs"] - start, *e.get("payload", {}).values())
        for e in sent[2:-2]
    ] == [
        ("a", 10, "1 "),
        ("b", 10, "1 "),
        ("a", 30, "2 3 ", 2),
        ("b", 50, "2 3 4 ", 3),
        ("a", 40),
        ("a", 50, "4 "),
        ("a", 60, "Hm", True, 2),
        ("a", 70, "🌊", 2),
        ("b", 2000, " password=swordfish9", 5),
    ]
    found = {each["runId"]: model_calls(each)[0] for each in runs(hub, source=source)}
    assert {name: (c["content"], c["tokens"], c["firstTokenMs"]) for name, c in found.items()} == {
        "a": ("1 2 3 4 🌊", 8, 10),
        "b": ("1 2 3 4  password=[redacted]", 9, 10),
    }


def test_it_sends_its_token_and_says_when_that_is_wrong(run):
    script = """
        call("c1");
        while (!warnings.length && !(await hub.flush(50)));
        report();
    """
    with Hub("--token", "all-access-secret") as hub:
        (warning,) = run(script, url=hub.url, token="wrong", exitTimeoutMs=0)["warnings"]
        assert "401" in warning
        assert run(script, url=hub.url, token="all-access-secret")["warnings"] == []


def status(hub, source):
    return [found["status"] for found in hub.get("/api/runs", source=source)["runs"]]


HANGS = """
    emit("tool_start", { toolCallId: "c1", toolName: "search" });
    await released();
    emit("tool_end", { toolCallId: "c1" });
"""


def test_a_killed_process_is_lost_and_one_that_exits_is_done(node, hub, source):
    with node.start(HANGS) as process:
        eventually(lambda: status(hub, source) == ["running"])
        process.kill()
    eventually(lambda: status(hub, source) == ["lost"])
    node.run(HANGS, source=f"{source} exits")
    eventually(lambda: status(hub, f"{source} exits") == ["completed"])


def test_a_silent_process_reconnects_and_shows_that_it_is_the_same(node):
    """Else the hub would take its hanging run for lost."""
    batches = queue.Queue()

    def take_one_batch(socket):
        batches.put(batch := json.loads(socket.recv()))
        socket.send(json.dumps({"type": "ack", "seq": batch["seq"]}))

    with scripted_hub(take_one_batch) as url, node.start(HANGS, url=url):
        first, second = batches.get(timeout=60), batches.get(timeout=60)
    assert (len(first["events"]), second["events"], second["epoch"]) == (1, [], first["epoch"])


def test_a_crash_is_still_reported_as_the_run_s_failure(node, hub, source):
    script = """
        process.on("uncaughtException", () => process.exit(1));
        await hub.run({}, async () => {
          await hub.flush(60_000);
          throw new RangeError("no tide");
        });
    """
    with node.start(script) as process:
        assert process.wait(60) == 1
    eventually(lambda: status(hub, source) == ["failed"])
    assert runs(hub, source=source)[0]["error"] == "RangeError: no tide"


def test_a_connection_that_is_no_longer_kept_closes_its_socket(node, hub, source):
    script = """
        const event = { type: "run_start", meta: { runId: "r1" } };
        const { send } = connect({ source: `${hub.source} kept` });
        send(event);
        connect({ source: hub.source }).send(event);
        setInterval(() => gc(), 20).unref();
        await released();
        send(event);
    """
    with node.start(script):
        eventually(lambda: status(hub, source) == ["completed"])
        eventually(lambda: status(hub, f"{source} kept") == ["idle"])


def test_a_batch_over_the_socket_s_limit_is_split(run):
    script = (
        'call("a"); call("b", "x".repeat(99_000)); call("c"); await hub.flush(60_000); report();'
    )
    with Hub("--max-frame", "64KB") as hub:
        assert run(script, url=hub.url)["dropped"] == 1
        assert [call["toolCallId"] for call in runs(hub)[0]["calls"]] == ["a", "c"]


def test_waits_end_one_by_one(node, hub, source):
    script = """
        await hub.run({ prompt: "Ship it?" }, async (run) => {
          const second = run.wait("Second", released);
          await run.wait("First", () => {});
          await run.tool("after first", {}, () => 1);
          await second;
          return "Shipped";
        });
    """
    with node.start(script) as process:
        eventually(
            lambda: [tools(r) for r in runs(hub, source=source)] == [[("after first", "ok")]]
        )
        (waiting,) = live(hub, source=source)
        assert (waiting["status"], [w["reason"] for w in waiting["waits"]]) == (
            "waiting",
            ["Second"],
        )
        finish(process)
    (found,) = runs(hub, source=source)
    assert (found["status"], found["prompt"], found["output"]) == (
        "completed",
        "Ship it?",
        "Shipped",
    )


PICTURES = """
    const signature = Buffer.from("89504e470d0a1a0a", "hex");
    const picture = (fill, size = 2e6) => Buffer.concat([signature, Buffer.alloc(size, fill)]);
"""


def picture(fill, size=2_000_000):
    return b"\x89PNG\r\n\x1a\n" + bytes([fill]) * size


def test_buffers_and_long_base64_are_sent_as_media(run, hub, source):
    run(f"""{PICTURES}
        call("c", {{ shot: picture(1), huge: picture(1, 6e6), notes: Buffer.from("ebb ".repeat(20)),
          mcp: {{ type: "image", mimeType: "image/png", data: picture(2).toString("base64") }} }});
        emit("tool_start", {{ toolCallId: "g", toolName: "t", args: [picture(1)], guarded: true }});
        const messages = [];
        for (let fill = 3; fill < 8; fill++) {{
          await hub.flush(60_000);
          const url = `data:image/png;base64,${{picture(fill).toString("base64")}}`;
          messages.push({{ role: "user", content: [{{ type: "input_image", image_url: url }}] }});
          emit("llm_start", {{ input: {{ messages }} }});
          emit("llm_end");
        }}
    """)

    def content(part):
        return call(hub, "GET", f"/api/media/{part['id']}").content

    (found,) = runs(hub, source=source)
    args, guarded = (each["args"] for each in found["calls"][:2])
    assert [content(args["shot"]), content(args["mcp"])] == [picture(1), picture(2)]
    assert (args["huge"]["bytes"], args["huge"]["id"]) == (6_000_008, None)
    assert (args["notes"], guarded) == ("ebb " * 20, ["[2000008 bytes]"])
    last = hub.get(f"/api/runs/{found['id']}/calls/{found['calls'][-1]['n']}")
    parts = [message["content"][0] for message in last["input"]["messages"]]
    assert list(map(content, parts)) == [picture(fill) for fill in range(3, 8)]


@pytest.mark.parametrize("limit", ["frame", "buffer"])
def test_an_event_is_never_dropped_for_its_media(run, start_hub, limit):
    small = start_hub("--max-frame", "1MiB")
    options = {"bufferBytes": 1_000_000} if limit == "buffer" else {}
    script = PICTURES + 'call("c", [picture(1)]); await hub.flush(60_000); report();'
    assert run(script, url=small.url, **options)["dropped"] == 0
    ((part,),) = (each["args"] for each in only_run(small)["calls"])
    assert (part["type"], part["bytes"]) == ("media", len(picture(1)))
